/* The code that a borrowed thread runs, and the place for it in the target. */
#ifndef INSPECTOR_TARGET_INJECT_STUB_H
#define INSPECTOR_TARGET_INJECT_STUB_H

#include "inspector/target/mapping.h"

/* The mapping holds the called function's stack and, above it, the saved vector registers. */
#define STUB_STACK_BYTES (256 * KIB)
#define STUB_MAPPING_BYTES (STUB_STACK_BYTES + 64 * KIB)

enum { STUB_DATA_BYTES = 48 };

/* The frame lies just below the thread's red zone, and the stack pointer points at it. */
struct stub_frame {
    uint64_t mask; /* the thread's original signal mask */
    uint8_t data[STUB_DATA_BYTES];
    uint64_t registers[15], flags, pc;
};

/* Each entry point begins with a system call, whose registers the tracer sets, and ends at
 * stub_leave. These labels are addresses in whymem's own copy of the stub. */
extern const uint8_t stub_start[], stub_end[];
extern const uint8_t stub_system_call[];
extern const uint8_t stub_clone[];
extern const uint8_t stub_open[]; /* closes the descriptor that its call returns */
/* Calls mmap, then r15(r12, r13, 0, 0, 0) on the new stack. It keeps errno, whose address rbp()
 * returns. Then it unmaps the stack and closes r14. */
extern const uint8_t stub_function[];
extern const uint8_t stub_leave[];
extern const uint8_t stub_unblocked[]; /* after the last system call, which unblocks the signals */
/* A separate path, after the call that finishes a transfer. It adds both counts and returns. */
extern const uint8_t stub_transferred[];

/* Where the stub can go in the process of thread TID, or 0. */
uint64_t stub_find_place(const struct memory *memory, const mapping_list *mappings, pid_t tid);

/* Writes the stub at PLACE unless it is already there. The caller has stopped the thread. */
bool stub_install(const struct memory *memory, uint64_t place, pid_t tid);

#endif
