/*
 * /proc does not show the call of a running thread, so a stop can land in the middle of a large
 * write or read. The kernel then returns a short count. This has the thread transfer the rest, and
 * return the sum, as if the call had never been interrupted.
 */
#ifndef INSPECTOR_TARGET_INJECT_TRANSFER_H
#define INSPECTOR_TARGET_INJECT_TRANSFER_H

#include <sys/socket.h>

#include "inspector/target/proc.h"

/* What is left of a call. The call reads MESSAGE or VECTORS from wherever the caller puts them. */
struct transfer_rest {
    struct system_call call;
    uint64_t done;
    enum transfer_form { TRANSFER_PLAIN, TRANSFER_VECTORS, TRANSFER_MESSAGE } form;
    VECTOR(struct iovec) vectors; /* the caller's to release */
};

/* Returns whether CALL is a transfer that has ended short with RESULT. If so, fills in *OUT. */
bool transfer_find_rest(pid_t tid, const struct system_call *call, int64_t result,
                        struct transfer_rest *out);

/* Only the answer. */
bool transfer_is_short(pid_t tid, const struct system_call *call, int64_t result);

/* For a thread that the caller has stopped at the end of CALL. It needs no tracer afterwards. */
void transfer_resume(pid_t tid, const struct system_call *call);

#endif
