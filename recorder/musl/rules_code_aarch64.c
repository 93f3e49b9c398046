/*
 * musl has no unwind tables. This follows the code from a return address to the function's own
 * return, and tracks the stack pointer. unwind/step_code_aarch64.c does the same for one stack. A
 * rule must hold for every stack, so this reads none.
 */
#include "recorder/frame.h"
#include "recorder/libc.h"
#include "recorder/musl/code_search.h"
#include "unwind/instruction_aarch64.h"

struct path {
    uint64_t pc;
    struct place sp, fp_slot, return_slot; /* a slot is where the register was loaded from */
    bool is_fp_changed, is_return_changed;
    unsigned constant_register; /* a large frame's size is put in a register first */
    int32_t constant;
};

/* A thread's stack may be small. The log's lock guards this. */
static struct path untried[MAX_UNTRIED];

static struct place from_register(const struct path *path, unsigned from, int64_t offset)
{
    if (from == REGISTER_SP)
        return (struct place){path->sp.base, path->sp.offset + (int32_t)offset};
    return (struct place){from == REGISTER_FP && !path->is_fp_changed ? RULE_FP : RULE_CUT,
                          (int32_t)offset};
}

/* SLOT is where the new value comes from, if it is loaded from the stack. */
static void overwrite(struct path *path, unsigned number, struct place slot)
{
    if (number == REGISTER_SP) {
        path->sp.base = RULE_CUT;
    } else if (number == REGISTER_FP) {
        path->is_fp_changed = true;
        path->fp_slot = slot;
    } else if (number == REGISTER_LR) {
        path->is_return_changed = true;
        path->return_slot = slot;
    } else if (number == path->constant_register) {
        path->constant_register = NO_REGISTER;
    }
}

/* Returns false where the path has run into the next function, after a call that never returns. */
static bool run(struct path *path, struct operation in)
{
    const struct place nowhere = {RULE_CUT, 0};
    if (in.kind == OPERATION_LOAD) {
        struct place slot = from_register(path, in.base, in.offset);
        overwrite(path, in.first, slot);
        overwrite(path, in.second, (struct place){slot.base, slot.offset + 8});
    } else if (in.kind == OPERATION_STORE) {
        if (in.base == REGISTER_SP && (in.first == REGISTER_LR || in.second == REGISTER_LR) &&
            path->is_return_changed)
            return false;
    } else if (in.kind == OPERATION_ADD && in.first == REGISTER_SP &&
               (in.second == NO_REGISTER || in.second == path->constant_register)) {
        path->sp = from_register(path, in.base, in.offset + in.factor * path->constant);
    } else if (in.kind == OPERATION_CONSTANT && in.first < REGISTER_X19) {
        path->constant_register = in.first;
        path->constant = (int32_t)in.offset;
    } else {
        overwrite(path, in.kind == OPERATION_CALL ? REGISTER_LR : in.first, nowhere);
    }
    if (in.base == REGISTER_SP)
        path->sp.offset += (int32_t)in.change;
    return true;
}

static bool take_return(const struct path *path, struct rule *out)
{
    struct place end = path->sp;
    if (end.base == RULE_CUT || end.offset < 0 ||
        (path->is_fp_changed && path->fp_slot.base != end.base) ||
        (path->is_return_changed &&
         (path->return_slot.base != end.base || path->return_slot.offset >= end.offset)))
        return false;
    *out = frame_make_rule((struct frame_layout){
        end.base, end.offset, path->is_fp_changed ? path->fp_slot.offset - end.offset : 0,
        path->is_return_changed ? path->return_slot.offset - end.offset : 0});
    return out->kind != RULE_CUT;
}

/* Follows one path, and adds the branches that it does not take to the untried ones. */
static bool reaches_return(const loaded_module *module, struct path *path, size_t *untried_count)
{
    enum { FIRST_VENEER_REGISTER = 16 };
    while (code_search_visit(module, path->pc)) {
        struct operation in = operation_at(&checked_memory, path->pc);
        uint64_t target = path->pc + (uint64_t)in.offset;
        path->pc += 4;
        /* A jump through x16 or x17 is a tail call. One through another register may be a switch.
         */
        if (in.kind == OPERATION_RETURN ||
            (in.kind == OPERATION_JUMP && (in.base & ~1U) == FIRST_VENEER_REGISTER))
            return true;
        if (in.kind == OPERATION_JUMP && in.base == NO_REGISTER) {
            /* Once the frame is gone, a jump is a tail call. */
            if (path->return_slot.base != RULE_CUT && path->sp.offset > path->return_slot.offset)
                return true;
            path->pc = target;
        } else if (in.kind == OPERATION_BRANCH) {
            if (*untried_count < MAX_UNTRIED) {
                untried[*untried_count] = *path;
                untried[(*untried_count)++].pc = target;
            }
        } else if (in.kind == OPERATION_JUMP || in.kind == OPERATION_TRAP || !run(path, in)) {
            break;
        }
    }
    return false;
}

/* A thread's first function passes the result of its last call to exit or pthread_exit. */
static bool ends_thread(const loaded_module *module, uint64_t pc)
{
    const uint32_t widen_result = 0x93407c00; /* sxtw x0, w0 */
    if (frame_has_system_call(pc, SYS_exit))
        return true;
    pc += (uint32_t)memory_word(&checked_memory, pc) == widen_result ? 4 : 0;
    struct operation in = operation_at(&checked_memory, pc);
    return in.kind == OPERATION_CALL && in.base == NO_REGISTER &&
           code_search_is_exit(module, pc + (uint64_t)in.offset);
}

bool libc_make_rule(const loaded_module *module, uint64_t return_address, struct rule *out)
{
    if (ends_thread(module, return_address)) {
        *out = (struct rule){.kind = RULE_FIRST};
        return true;
    }
    /* Where a signal has interrupted the code, the address is 1 past the start of an instruction.
     */
    untried[0] = (struct path){return_address & ~UINT64_C(3), .sp = {RULE_SP, 0},
                               .is_return_changed = return_address % 4 == 0,
                               .constant_register = NO_REGISTER};
    code_search_begin();
    for (size_t count = 1; count;) {
        struct path path = untried[--count];
        if (reaches_return(module, &path, &count) && take_return(&path, out))
            return true;
    }
    return false;
}
