/* Goes through the Python frames of a thread, from the innermost to the outermost. */
#ifndef SYMBOLS_CPYTHON_FRAME_H
#define SYMBOLS_CPYTHON_FRAME_H

#include "symbols/cpython/layout.h"

struct cpython_frame {
    uint64_t address, code;
    int32_t offset; /* of its instruction in the bytecode, in bytes; -1 if it has not started */
    bool is_entry;  /* it is the outermost frame of one call of the evaluation loop, in C */
    /* For an entry frame: an address in the native frame of that call. It is 0 on 3.9. */
    uint64_t native_frame;
};

struct cpython_walk {
    uint64_t next;    /* 0 at the end. If a walk stops before that, frames are missing */
    uint64_t c_frame; /* 3.10 and 3.11: the record on the C stack of the current call */
};

/* THREAD_STATE is the address of a PyThreadState. */
struct cpython_walk cpython_walk_begin(const struct cpython *python, uint64_t thread_state);

/* Returns false at the end, or at something that is no frame. Damaged frames can form a circle, so
 * the caller limits the number of calls. */
bool cpython_walk_next(const struct cpython *python, struct cpython_walk *walk,
                       struct cpython_frame *out);

#endif
