/* A part of frame.h. A call pushes the return address, so that is the last word of each frame. */
#include <sys/ucontext.h>

#include "base/registers_x86_64.h"

enum { HAS_LINK_REGISTER = false, RETURN_COLUMN = REGISTER_PC, CODE_ALIGNMENT = 1 };
enum { SIGNAL_FRAME_BYTES = offsetof(ucontext_t, uc_mcontext.fpregs) };

static inline struct rule frame_make_rule(struct frame_layout layout)
{
    uint64_t offset = (uint64_t)layout.offset, saved = (uint64_t)-layout.saved_fp / 8;
    if (offset >> 24 || saved >> 8)
        return (struct rule){.kind = RULE_CUT};
    return (struct rule){.offset = offset, .saved = saved, .kind = layout.kind};
}

static inline struct frame_slots frame_find_slots(struct rule rule, uint64_t end)
{
    return (struct frame_slots){end - 8 * (uint64_t)(rule.saved ? rule.saved : 1), end - 8,
                                rule.saved};
}

/* mov $SYS_rt_sigreturn, %rax; syscall. glibc's unwind tables mark this code themselves. */
static inline bool frame_is_signal_return(uint64_t address)
{
    char code[9];
    return IS_FOR_MUSL && memory_read(&checked_memory, address, sizeof code, code) &&
           memcmp(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", sizeof code) == 0;
}

static inline struct hotspot_position frame_leave_signal(uint64_t sp, uint64_t *link)
{
    const greg_t *saved = AT(ucontext_t, sp).uc_mcontext.gregs;
    *link = 0;
    return (struct hotspot_position){(uint64_t)saved[REG_RIP], (uint64_t)saved[REG_RSP],
                                     (uint64_t)saved[REG_RBP]};
}
