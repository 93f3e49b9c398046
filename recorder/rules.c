#include "recorder/rules.h"

#include "recorder/frame.h"
#include "recorder/java.h"
#include "recorder/libc.h"
#include "recorder/log.h"
#include "recorder/python.h"

extern char passed_start[] __asm__("__start_passed_through") __attribute__((visibility("hidden")));
extern char passed_end[] __asm__("__stop_passed_through") __attribute__((visibility("hidden")));

static struct rule make_native(uint64_t return_address, const loaded_module *module)
{
    struct rule rule = {
        .kind = HAS_LINK_REGISTER ? RULE_UNSIZED : RULE_FP, .offset = 16, .saved = 2};
    struct recorder_native_frame frame = {return_address, module ? loaded_intern(module) : 0,
                                          false};
    if (frame_is_signal_return(return_address))
        rule = (struct rule){.kind = RULE_SIGNAL};
    else
        frame.has_no_rules = !module || !(rules_from_eh_frame(module, return_address - 1, &rule) ||
                                          libc_make_rule(module, return_address, &rule));
    rule.frame = log_intern(RECORD_NATIVE_FRAME, &frame, sizeof frame);
    return rule.frame && (frame.module || !module) ? rule : (struct rule){.kind = RULE_NO_ROOM};
}

OUT_OF_LINE struct rule rules_make(uint64_t return_address, uint64_t key, uint32_t recording)
{
    struct rule rule = {.kind = RULE_NO_ROOM};
    loaded_module module;
    if (!log_begin(recording))
        return rule;
    if (!loaded_find(return_address - 1, &module)) {
        if (!system_is_readable(return_address))
            rule.kind = RULE_CUT;
        else if (!java_make_rule(return_address, &rule))
            rule = make_native(return_address, NULL);
    } else if (return_address > (uintptr_t)passed_start && return_address < (uintptr_t)passed_end) {
        if (!rules_from_eh_frame(&module, return_address - 1, &rule))
            rule.kind = RULE_CUT;
    } else if (loaded_segment(&module, PT_LOAD, (uintptr_t)&header)) {
        rule.kind = RULE_NESTED;
    } else if (!(loaded_segment(&module, PT_LOAD, return_address - 1)->p_flags & PF_X)) {
        rule.kind = RULE_CUT;
    } else {
        java_check_module(&module);
        python_check_module(&module);
        rule = make_native(return_address, &module);
    }
    rule_cache_store(key, rule);
    log_end();
    return rule;
}
