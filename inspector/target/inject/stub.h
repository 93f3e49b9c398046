/*
 * The code that a borrowed thread runs, and the place for it in the target. stub.c places it.
 * stub_PROCESSOR.c has the code, and knows which registers it takes.
 */
#ifndef INSPECTOR_TARGET_INJECT_STUB_H
#define INSPECTOR_TARGET_INJECT_STUB_H

#include <sys/user.h>

#include "inspector/target/system/mapping.h"

/* The mapping holds the called function's stack. x86-64 saves its vector registers above that. */
#define STUB_STACK_BYTES (256 * KIB)
#define STUB_MAPPING_BYTES (STUB_STACK_BYTES + 64 * KIB)

enum { STUB_DATA_OFFSET = 8, STUB_DATA_BYTES = 48, STUB_MAX_FRAME_BYTES = 4688 };

/* arm64 has no red zone, but Go keeps a frame pointer this close below the stack pointer. */
enum { STUB_SPARED_BYTES = 16 };

struct injected_call {
    uint64_t number, arguments[6];
};

struct injected_function {
    uint64_t address, arguments[2]; /* three more arguments are 0 */
    uint64_t errno_function;        /* __errno_location */
    int fd;                         /* is closed after the call, unless it is -1 */
    uint64_t patience; /* if the call makes no progress for this long, it is left to finish alone */
};

/* The stub restores the thread from this. It lies below the red zone, at the stack pointer. */
struct stub_frame {
    uint64_t address, size;
    uint64_t mask_offset; /* where the first call stores the thread's signal mask */
    _Alignas(16) uint8_t bytes[STUB_MAX_FRAME_BYTES];
};

/* Each entry point begins with a system call, whose registers the tracer sets, and ends at
 * stub_leave. These labels are addresses in whymem's own copy of the stub. */
extern const uint8_t stub_start[], stub_end[];
extern const uint8_t stub_system_call[];
extern const uint8_t stub_clone[];
extern const uint8_t stub_open[]; /* closes the descriptor that its call returns */
/* Calls mmap, then the function on the new stack, keeping errno. Then it unmaps the stack. */
extern const uint8_t stub_function[];
extern const uint8_t stub_leave[];     /* right after the system call of stub_system_call */
extern const uint8_t stub_unblocked[]; /* after the last system call, which unblocks the signals */
/* A separate path, after the call that finishes a transfer. It adds both counts and returns. */
extern const uint8_t stub_transferred[];

/* Why this machine cannot run the stub, or NULL. */
const char *stub_find_obstacle(void);

/* Where the stub can go in the process of thread TID, or 0. */
uint64_t stub_find_place(const struct memory *memory, const mapping_list *mappings, pid_t tid);

/* The functions below need a thread that the caller has stopped. */

/* Writes the stub at PLACE unless it is already there. */
bool stub_install(const struct memory *memory, uint64_t place, pid_t tid);

/* Returns false if the thread has state that the stub cannot restore, such as a shadow stack.
 * RESTART is as in struct tracee. */
bool stub_make_frame(pid_t tid, const struct user_regs_struct *from, int64_t restart,
                     struct stub_frame *out);

/* Lists the system calls that the stub makes from stub_leave on, and returns their count. */
enum { STUB_MAX_LAST_CALLS = 3 };
size_t stub_list_last_calls(pid_t tid, struct injected_call *out);

void stub_set_call(struct user_regs_struct *registers, uint64_t entry, uint64_t frame,
                   const struct injected_call *call);
void stub_set_function(struct user_regs_struct *registers,
                       const struct injected_function *function);

uint64_t stub_pc(const struct user_regs_struct *registers);
int64_t stub_result(const struct user_regs_struct *registers);

#endif
