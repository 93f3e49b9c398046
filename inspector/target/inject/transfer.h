/*
 * /proc does not show a running thread's system call, so a stop can interrupt a large read or
 * write. The kernel then returns a short count. This makes the thread transfer the rest and return
 * the total, as if the call had never been interrupted.
 */
#ifndef INSPECTOR_TARGET_INJECT_TRANSFER_H
#define INSPECTOR_TARGET_INJECT_TRANSFER_H

#include <sys/socket.h>

#include "inspector/target/inject/injector.h"

/* The remaining part of a call. The caller must copy the vectors or message into the target. */
struct transfer_rest {
    struct system_call call;
    uint64_t done;
    enum transfer_form { TRANSFER_PLAIN, TRANSFER_VECTORS, TRANSFER_MESSAGE } form;
    VECTOR(struct iovec) vectors; /* the caller frees them */
};

/* Returns whether CALL is a transfer that has ended short with RESULT. If so, fills in *OUT. */
bool transfer_find_rest(pid_t tid, const struct system_call *call, int64_t result,
                        struct transfer_rest *out);

bool transfer_is_short(pid_t tid, const struct system_call *call, int64_t result);

/* The caller has stopped the thread at the end of CALL. The thread needs no tracer afterwards. */
void transfer_resume(pid_t tid, const struct system_call *call);

/* The size of the message and the vectors that the second call needs on the thread's stack. */
size_t transfer_parts_bytes(const struct transfer_rest *rest);

/* Writes them at PLACE, and gives that call. */
bool transfer_write_parts(const struct injector *injector, const struct transfer_rest *rest,
                          uint64_t place, struct injected_call *out);

/* Sends the thread to the stub, if that is safe. transfer_PROCESSOR.c defines it. */
void transfer_finish(const struct injector *injector, pid_t tid, const struct transfer_rest *rest,
                     struct user_regs_struct registers);

#endif
