/* Converts a thread's registers from and to the kernel's formats. */
#ifndef INSPECTOR_TARGET_REGISTERS_H
#define INSPECTOR_TARGET_REGISTERS_H

#include <sys/user.h>

#include "inspector/target/snapshot.h"
#include "inspector/target/system/proc.h"

/* System call results that only a tracer sees. The kernel turns each into a restart or EINTR. */
enum {
    RESULT_RESTART = -512,
    RESULT_RESTART_UNLESS_HANDLER = -514, /* EINTR only if a signal handler runs */
    RESULT_RESTART_BY_KERNEL = -516,      /* the thread goes on with restart_syscall */
};

static inline bool result_is_restart(int64_t result)
{
    return result <= RESULT_RESTART && result >= RESULT_RESTART_BY_KERNEL;
}

/* On every processor, NT_PRSTATUS has the general registers at this offset. */
enum { REGISTERS_IN_STATUS = 112, MAX_GENERAL_WORDS = 34, MAX_REGISTER_SETS = 3 };

/* Registers beside the general ones. A core has a note of this type, and ptrace a request. */
struct register_set {
    uint32_t type;
    size_t bytes; /* the most that is read of it */
    bool is_live_in_syscall;
};

typedef void register_set_writer(void *context, uint32_t type, const void *bytes, size_t size);

/* The formats of one processor. They are all built in, so that any core can be read anywhere. */
struct register_form {
    const struct processor *processor;
    size_t general_bytes;
    struct register_set sets[MAX_REGISTER_SETS];

    void (*take_general)(struct thread *thread, const uint8_t *general);
    /* Call it after take_general. It ignores a type that it does not know. */
    void (*take_set)(struct thread *thread, uint32_t type, struct file_image set);
    /* Optional. See registers_settle. */
    void (*settle)(const struct memory *memory, struct thread *thread);

    /* GENERAL is all zero. */
    void (*give_general)(const struct thread *thread, uint64_t *general);
    /* Optional. Writes the other sets that gdb needs. */
    void (*give_sets)(const struct snapshot *snapshot, const struct thread *thread,
                      register_set_writer *put, void *context);
};

const struct register_form *register_form_of(const struct processor *processor);

/* Sets `in_syscall` on a processor where only the code at the pc tells. */
void registers_settle(const struct memory *memory, struct thread *thread);

/* The caller has stopped the thread with ptrace. On failure the registers stay unknown. */
void registers_fetch(struct thread *thread);

/* These get and set one note's worth of a stopped thread's registers. Getting returns the size. */
size_t registers_get_set(pid_t tid, uint32_t type, void *out, size_t size);
bool registers_set_set(pid_t tid, uint32_t type, const void *bytes, size_t size);

static inline bool registers_get_general(pid_t tid, struct user_regs_struct *out)
{
    return registers_get_set(tid, NT_PRSTATUS, out, sizeof *out) == sizeof *out;
}

static inline bool registers_set_general(pid_t tid, const struct user_regs_struct *general)
{
    return registers_set_set(tid, NT_PRSTATUS, general, sizeof *general);
}

#endif
