#include "base/registers_x86_64.h"
#include "inspector/target/registers.h"

extern const struct processor processor_x86_64;

/* The words of the kernel's struct user_regs_struct. */
enum { WORD_CALL = 15, WORD_CS = 17, WORD_SS = 20, WORD_FS_BASE, WORD_GS_BASE, WORD_COUNT = 27 };
static const uint8_t words[REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                              8,  7,  6,  3, 2,  1,  0, 16};

/* In the xsave area: the SSE registers begin here, and those of AVX-512 end before AMX's tiles. */
enum { XSAVE_FIRST_VECTOR = 160, XSAVE_VECTORS_END = 2688 };

static void take_general(struct thread *thread, const uint8_t *bytes)
{
    uint64_t general[WORD_COUNT];
    memcpy(general, bytes, sizeof general);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        registers_set(&thread->registers, number, general[words[number]]);
    thread->thread_pointer = general[WORD_FS_BASE];
    thread->in_syscall = (int64_t)general[WORD_CALL] >= 0;
    if (general[WORD_GS_BASE])
        VECTOR_PUSH(&thread->other_words, general[WORD_GS_BASE]);
}

static void take_set(struct thread *thread, uint32_t type, struct file_image set)
{
    /* No vector register survives a call, so in a system call they hold only stale pointers. */
    if (type != NT_X86_XSTATE || thread->in_syscall)
        return;
    for (size_t at = XSAVE_FIRST_VECTOR; at + 8 <= MIN(set.size, XSAVE_VECTORS_END); at += 8)
        if (load_word(set.bytes + at))
            VECTOR_PUSH(&thread->other_words, load_word(set.bytes + at));
}

static void give_general(const struct thread *thread, uint64_t *general)
{
    enum { USER_CODE = 0x33, USER_DATA = 0x2b };
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        general[words[number]] = thread->registers.values[number];
    general[WORD_FS_BASE] = thread->thread_pointer;
    general[WORD_CALL] = thread->in_syscall ? 0 : UINT64_MAX;
    general[WORD_CS] = USER_CODE;
    general[WORD_SS] = USER_DATA;
}

const struct register_form register_form_x86_64 = {
    .processor = &processor_x86_64,
    .general_bytes = sizeof(uint64_t[WORD_COUNT]),
    .sets = {{NT_X86_XSTATE, XSAVE_VECTORS_END, false}},
    .take_general = take_general,
    .take_set = take_set,
    .give_general = give_general,
};
