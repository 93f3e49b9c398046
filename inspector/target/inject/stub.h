/* The code that a borrowed thread runs, and the place for it in the target. */
#ifndef INSPECTOR_TARGET_INJECT_STUB_H
#define INSPECTOR_TARGET_INJECT_STUB_H

#include "inspector/target/mapping.h"

/* A function's stack, and above it the room for the vector registers. */
#define STUB_STACK_BYTES (256 * KIB)
#define STUB_MAPPING_BYTES (STUB_STACK_BYTES + 64 * KIB)

enum { STUB_DATA_BYTES = 48 };

/* It lies just below the thread's red zone, and the stack pointer points at it. */
struct stub_frame {
    uint64_t mask; /* of signals: the thread's own */
    uint8_t data[STUB_DATA_BYTES];
    uint64_t registers[15], flags, pc;
};

/*
 * Each entry begins with a system call, whose registers the tracer sets. All lead to stub_leave.
 * The entries and the other labels are addresses in whymem's own copy.
 */
extern const uint8_t stub_start[], stub_end[];
extern const uint8_t stub_system_call[];
extern const uint8_t stub_clone[];
/* After mmap, it calls r15(data, r13) on the new stack, unmaps that, and closes r14. */
extern const uint8_t stub_function[];
extern const uint8_t stub_leave[];
extern const uint8_t stub_unblocked[]; /* after the last system call, which unblocks the signals */
/* Apart from those: just after a call that finishes a transfer. It adds up, and goes back. */
extern const uint8_t stub_transferred[];

/* Where the stub can go in the process of thread TID, or 0. */
uint64_t stub_find_place(const struct memory *memory, const mapping_list *mappings, pid_t tid);

/* Writes it at PLACE unless it is there already. The caller has stopped the thread. */
bool stub_install(const struct memory *memory, uint64_t place, pid_t tid);

#endif
