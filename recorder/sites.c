#include "recorder/sites.h"

#include "recorder/frame.h"
#include "recorder/java.h"
#include "recorder/libc.h"
#include "recorder/log.h"
#include "recorder/memo.h"
#include "recorder/python.h"
#include "recorder/rules.h"

struct walk {
    struct hotspot_position at;
    uint64_t low, high; /* between these, memory is known to be readable */
    uint32_t recording;
    uint64_t generation, hash;
    struct rule rule; /* the rule of the last step */
    bool is_in_handler;
    uint64_t link; /* the link register where a signal has interrupted the code, or 0 */
    size_t count;
    struct recorder_stack stack;
    struct trace trace;
};

/* If SP is in the thread's own stack, all of the stack above SP is readable. */
static void begin_at(struct walk *walk, uint64_t sp)
{
    bool is_own = sp - this_thread.stack_start < this_thread.stack_end - this_thread.stack_start;
    walk->low = sp;
    walk->high = is_own ? this_thread.stack_end : sp;
}

/* The size of a coroutine's stack or a signal stack is unknown, so each page is probed. */
OUT_OF_LINE static bool probe_more_pages(struct walk *walk, uint64_t low, uint64_t high)
{
    enum { MAX_FRAME_BYTES = 1 << 20 };
    if (low < walk->low || high - walk->high > MAX_FRAME_BYTES ||
        walk->high == this_thread.stack_end)
        return false;
    for (; walk->high < high; walk->high = (walk->high | (PAGE_BYTES - 1)) + 1)
        if (!system_is_readable(walk->high))
            return false;
    return true;
}

static inline bool can_read(struct walk *walk, uint64_t low, uint64_t size)
{
    return LIKELY(low >= walk->low && low < walk->high && size <= walk->high - low) ||
           probe_more_pages(walk, low, low + size);
}

static bool leave_signal(struct walk *walk)
{
    if (!can_read(walk, walk->at.sp, SIGNAL_FRAME_BYTES))
        return false;
    walk->at = frame_leave_signal(walk->at.sp, &walk->link);
    /* Rules are keyed by return address, so add 1 to the pc of the interrupted instruction. */
    walk->at.pc++;
    begin_at(walk, walk->at.sp);
    walk->is_in_handler = true;
    return system_is_readable(walk->at.sp) && !hotspot_code_heap_at(&java_vm, walk->at.pc);
}

static inline uint64_t return_at(uint64_t slot)
{
    return machine_plain_return(AT(uint64_t, slot));
}

static inline __attribute__((always_inline)) struct rule find_rule(const struct walk *walk)
{
    uint64_t pc = walk->at.pc, key = pc ^ walk->generation;
    struct rule rule;
    if (UNLIKELY(!rule_cache_look_up(key, &rule) || (rule.signature && !java_is_current(pc, rule))))
        rule = rules_make(pc, key, walk->recording);
    return rule;
}

/* Steps out of a frame whose frame pointer leads to the caller's fp and the return address. */
static bool leave_by_pointer(struct walk *walk, uint64_t below)
{
    uint64_t fp = walk->at.fp;
    if (fp - below < walk->at.sp || !can_read(walk, fp - below, below + 16))
        return false;
    walk->at = (struct hotspot_position){return_at(fp + 8), fp + 16, AT(uint64_t, fp)};
    return true;
}

static bool leave_interpreted(struct walk *walk)
{
    struct hotspot_position at = walk->at;
    uint64_t bytecode = hotspot_slot(at.fp, hotspot_bytecode_slot(&java_vm));
    uint64_t method = hotspot_slot(at.fp, HOTSPOT_SLOT_METHOD);
    uint64_t caller_sp = hotspot_slot(at.fp, HOTSPOT_SLOT_CALLER_SP);
    if (!leave_by_pointer(walk, at.fp - bytecode))
        return false;
    walk->rule = java_interpreted_rule(at, walk->recording);
    walk->at.sp = AT(uint64_t, caller_sp);
    if (walk->rule.kind != RULE_INTERPRETED)
        return false;
    trace_fp(&walk->trace);
    trace_word(&walk->trace, bytecode);
    if (java_may_be_unloaded(AT(uint64_t, method)))
        trace_method(&walk->trace, method);
    else if (!java_has_bytecode_at(AT(uint64_t, method), AT(uint64_t, bytecode)))
        trace_word(&walk->trace, method);
    trace_word(&walk->trace, at.fp + 8);
    walk->trace.fp_slot = at.fp;
    walk->trace.sp_slot = caller_sp;
    /* On arm64, an interpreted caller's sp is below all of its room for operands and callees. */
    if (HAS_LINK_REGISTER && walk->at.sp <= at.fp)
        walk->at.sp = at.fp + 16;
    return walk->at.sp > at.fp;
}

/* The caller's sp follows from its fp, which points at the slots that its own rule describes. */
static bool leave_unsized(struct walk *walk)
{
    uint64_t fp = walk->at.fp;
    if (!leave_by_pointer(walk, 0))
        return false;
    trace_fp(&walk->trace);
    trace_word(&walk->trace, fp + 8);
    walk->trace.fp_slot = walk->trace.sp_slot = fp;
    struct rule caller = find_rule(walk);
    if (caller.kind != RULE_SP)
        return true;
    walk->at.sp = walk->at.fp - frame_find_slots(caller, caller.offset).lowest;
    return !caller.lacks_fp && walk->at.sp > fp;
}

/* Only the function that a signal has interrupted can have its return address in a register. */
static bool leave_leaf(struct walk *walk)
{
    if (walk->at.pc % CODE_ALIGNMENT == 0 || !walk->link)
        return false;
    walk->at.pc = machine_plain_return(walk->link);
    walk->at.sp += walk->rule.offset;
    walk->link = 0;
    return true;
}

static void begin_trace(struct walk *walk, bool may_learn)
{
    struct trace *trace = &walk->trace;
    trace->word_count = trace->method_count = trace->blob_count = 0;
    trace->uses_first_fp = false;
    trace->sp = walk->at.sp;
    trace->fp_slot = trace->sp_slot = 0;
    trace->is_unusable = !may_learn;
}

OUT_OF_LINE static bool step_special(struct walk *walk, bool is_traced)
{
    if (!is_traced)
        begin_trace(walk, false);
    struct hotspot_position at = walk->at;
    struct rule rule = walk->rule;
    bool goes_on = (rule.kind == RULE_INTERPRETED && leave_interpreted(walk)) ||
                   (HAS_LINK_REGISTER && rule.kind == RULE_UNSIZED && leave_unsized(walk));
    walk->trace.is_unusable |= !goes_on;
    if (rule.kind == RULE_DEOPTIMIZED && can_read(walk, at.sp + rule.offset, 8)) {
        walk->at.pc = return_at(at.sp + rule.offset);
        return true;
    }
    if (rule.kind == RULE_REALIGNED && leave_by_pointer(walk, rule.offset)) {
        walk->at.sp = AT(uint64_t, at.fp - rule.offset);
        return walk->at.sp > at.fp;
    }
    if (HAS_LINK_REGISTER && rule.kind == RULE_LEAF)
        return leave_leaf(walk);
    return goes_on || (rule.kind == RULE_SIGNAL && leave_signal(walk));
}

static inline bool step_by_offset(struct walk *walk, struct rule rule, bool is_traced)
{
    struct hotspot_position at = walk->at;
    uint64_t end = (rule.kind & 1 ? at.sp : at.fp) + rule.offset;
    struct frame_slots slots = frame_find_slots(rule, end);
    if (is_traced)
        (rule.kind & 1 ? trace_sp : trace_fp)(&walk->trace);
    if (UNLIKELY(end <= at.sp ||
                 !can_read(walk, slots.lowest, slots.return_address + 8 - slots.lowest)))
        return false;
    uint64_t saved = AT(uint64_t, slots.lowest);
    walk->at = (struct hotspot_position){return_at(slots.return_address), end,
                                         slots.has_fp ? saved : at.fp};
    if (is_traced) {
        trace_word(&walk->trace, slots.return_address);
        walk->trace.fp_slot = slots.has_fp ? slots.lowest : walk->trace.fp_slot;
        walk->trace.sp_slot = 0;
    }
    return true;
}

/* Unwinds one frame, and returns whether there is another. */
static inline __attribute__((always_inline)) bool step(struct walk *walk, bool is_traced)
{
    uint64_t pc = walk->at.pc;
    struct rule rule = find_rule(walk);
    if (is_traced && rule.signature)
        trace_blob(&walk->trace, pc - (uint32_t)rule.signature);
    walk->rule = rule;
    unsigned kind = rule.kind;
    bool goes_on = LIKELY(kind - RULE_SP <= RULE_WRAPPER - RULE_SP)
                       ? step_by_offset(walk, rule, is_traced)
                       : kind != RULE_FIRST && kind != RULE_CUT && step_special(walk, is_traced);
    walk->stack.frames[walk->count] = (uint32_t)walk->rule.frame;
    walk->count += walk->rule.frame != 0;
    walk->hash = hash_mix(walk->hash, walk->rule.frame);
    return goes_on;
}

OUT_OF_LINE static uint32_t find_site(struct walk *walk, struct recorder_site site)
{
    struct recorder_stack *stack = &walk->stack;
    /* A signal handler that interrupted a hook does not count as a nested call. */
    if (walk->rule.kind >= RULE_NESTED + walk->is_in_handler)
        return walk->rule.kind == RULE_NESTED ? SITE_NESTED : SITE_NO_ROOM;
    stack->is_cut = walk->rule.kind != RULE_FIRST;
    uint64_t hash = hash_mix(walk->hash, (uint64_t)stack->is_cut << 32) * HASH_FACTOR;
    uint32_t reference = memo_get(hash);
    if (reference || !log_begin(walk->recording))
        return reference;
    site.stack =
        log_intern(RECORD_STACK, stack, sizeof stack->is_cut + walk->count * sizeof *stack->frames);
    site.tid = log_is_crowded() ? 0 : site.tid;
    reference = site.stack ? log_intern(RECORD_SITE, &site, sizeof site) : 0;
    memo_put(hash, reference);
    log_end();
    return reference;
}

OUT_OF_LINE static uint32_t walk_the_rest(struct walk *walk, struct recorder_site site,
                                          bool may_learn)
{
    struct hotspot_position start = walk->at;
    struct trace *trace = &walk->trace;
    uint64_t hash = walk->hash;
    begin_trace(walk, may_learn);
    for (int steps = 1; steps < RECORDER_MAX_FRAMES && step(walk, true);)
        steps++;
    uint32_t reference = find_site(walk, site);
    if (!trace->is_unusable && reference != SITE_NO_ROOM && reference != SITE_NESTED)
        memo_learn(start, hash, trace, reference);
    return reference;
}

/* The memo reads offsets from other walks, so there must be no guard page above SP. */
OUT_OF_LINE static bool probe_stack(uint64_t sp, uint32_t recording)
{
    if (this_thread.probed_recording != recording)
        this_thread.readable_from = this_thread.stack_end;
    this_thread.probed_recording = recording;
    while (this_thread.readable_from > sp && system_is_readable(this_thread.readable_from - 1))
        this_thread.readable_from = (this_thread.readable_from - 1) & ~(PAGE_BYTES - 1);
    return this_thread.readable_from <= sp;
}

uint32_t sites_find(const uint64_t *frame, enum recorder_kind kind, uint32_t recording)
{
    if (UNLIKELY(!this_thread.stack_end))
        libc_find_stack();
    struct recorder_site site = {0, system_thread_id(system_thread()), kind};
    struct walk walk;
    walk.at = (struct hotspot_position){frame[1], machine_callers_sp(frame), frame[0]};
    walk.recording = recording;
    walk.generation = LOAD(rule_cache_generation);
    walk.hash = ((uint64_t)recording << 26 ^ site.tid << 2 ^ kind) + walk.generation * HASH_FACTOR;
    walk.count = 0;
    walk.is_in_handler = false;
    if (HAS_LINK_REGISTER)
        walk.link = 0;
    begin_at(&walk, walk.at.sp);
    /* The second frame tells far more stacks apart than the first, so the memo starts there. */
    if (!step(&walk, false))
        return find_site(&walk, site);
    bool is_own = walk.high == this_thread.stack_end && walk.at.sp + 8 <= walk.high &&
                  (LIKELY(walk.at.sp >= this_thread.readable_from &&
                          this_thread.probed_recording == recording) ||
                   probe_stack(walk.at.sp, recording));
    uint32_t reference = is_own ? memo_recall(walk.at, walk.hash) : 0;
    return LIKELY(reference) ? reference : walk_the_rest(&walk, site, is_own);
}

void sites_prepare(void)
{
    memo_prepare();
}

void sites_release(void)
{
    STORE(python_is_present, false);
    memo_release();
    system_clear(rule_cache, sizeof rule_cache);
}
