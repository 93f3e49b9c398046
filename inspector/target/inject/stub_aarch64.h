/* What the tracer needs of arm64's stub beside stub.h. */
#ifndef INSPECTOR_TARGET_INJECT_STUB_AARCH64_H
#define INSPECTOR_TARGET_INJECT_STUB_AARCH64_H

#include <stdint.h>

enum { STUB_INSTRUCTION_BYTES = 4 };

/* A word of the frame: the bytes that a transfer had moved before the stub took it over. */
enum { STUB_DONE_OFFSET = 0 };

/* After a call that does nothing, made with the thread's own x0 and x7. */
extern const uint8_t stub_handed_over[];

/* Like stub_transferred, but it makes no system call to return, and overwrites x17 instead. */
extern const uint8_t stub_transferred_to_libc[];

#endif
