/*
 * A part of frame.h. A function saves the link register right above the frame pointer, or alone.
 * gcc puts them near the start of the frame, and clang near its end.
 */
#include <signal.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "base/registers_aarch64.h"

enum { HAS_LINK_REGISTER = true, RETURN_COLUMN = REGISTER_LR, CODE_ALIGNMENT = 4 };
enum { SIGNAL_FRAME_BYTES = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.pstate) };

static inline struct rule frame_make_rule(struct frame_layout layout)
{
    uint64_t offset = (uint64_t)layout.offset;
    int64_t lowest = layout.saved_fp ? layout.saved_fp : layout.saved_return;
    uint64_t from_end = (uint64_t)-lowest / 8, from_base = (offset + (uint64_t)lowest) / 8;
    if (offset >> 24 || (layout.saved_fp && layout.saved_return != layout.saved_fp + 8) ||
        (from_end >> 8 && from_base >> 8))
        return (struct rule){.kind = RULE_CUT};
    if (!layout.saved_return)
        return (struct rule){.offset = offset,
                             .kind = layout.kind == RULE_SP ? RULE_LEAF : RULE_CUT};
    return (struct rule){.offset = offset,
                         .saved = from_end >> 8 ? from_base : from_end,
                         .kind = layout.kind,
                         .is_from_base = from_end >> 8 != 0,
                         .lacks_fp = !layout.saved_fp};
}

static inline struct frame_slots frame_find_slots(struct rule rule, uint64_t end)
{
    uint64_t distance = 8 * (uint64_t)rule.saved;
    uint64_t lowest = rule.is_from_base ? end - rule.offset + distance : end - distance;
    return (struct frame_slots){lowest, rule.lacks_fp ? lowest : lowest + 8, !rule.lacks_fp};
}

/* Whether ADDRESS has `mov x8, #NUMBER` and `svc #0`. The caller holds the log's lock. */
static inline bool frame_has_system_call(uint64_t address, uint32_t number)
{
    return memory_word(&checked_memory, address) ==
           ((uint64_t)INSTRUCTION_SVC << 32 | 0xd2800008 | number << 5);
}

/* This code has no unwind table, in the vDSO or in musl. */
static inline bool frame_is_signal_return(uint64_t address)
{
    return frame_has_system_call(address, SYS_rt_sigreturn);
}

static inline struct hotspot_position frame_leave_signal(uint64_t sp, uint64_t *link)
{
    const mcontext_t *saved = &AT(ucontext_t, sp + sizeof(siginfo_t)).uc_mcontext;
    *link = saved->regs[REGISTER_LR];
    return (struct hotspot_position){saved->pc, saved->sp, saved->regs[REGISTER_FP]};
}
