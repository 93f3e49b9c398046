/* HotSpot's code cache: from a pc to its blob, and to the methods that are inlined there. */
#ifndef SYMBOLS_HOTSPOT_CODE_H
#define SYMBOLS_HOTSPOT_CODE_H

#include "symbols/hotspot/layout.h"

struct hotspot_blob {
    uint64_t address, code;
    uint64_t frame_bytes; /* includes the return address; 0 if the size is not fixed */
    uint64_t method;      /* 0 for a stub */
    char name[64];        /* may be truncated */
};

/* The code heap whose reserved range contains PC, or NULL. */
const struct hotspot_code_heap *hotspot_code_heap_at(const struct hotspot *vm, uint64_t pc);

static inline bool hotspot_is_interpreter(const struct hotspot *vm, uint64_t pc)
{
    return pc - vm->interpreter_start < vm->interpreter_end - vm->interpreter_start;
}

bool hotspot_find_blob(const struct hotspot *vm, uint64_t pc, struct hotspot_blob *out);

/* Whether a frame that returns to PC was deoptimized. Its real pc is then in a stack slot. */
bool hotspot_is_deopt_handler(const struct hotspot *vm, const struct hotspot_blob *blob,
                              uint64_t pc);

/* One method at one bytecode. */
struct hotspot_scope {
    uint64_t method;
    int32_t bytecode; /* its index, or -1 if that is not known */
    uint32_t outer;   /* the offset of the scope that this one is inlined into, or 0 */
    uint64_t locals;  /* the address of the list of where its locals are, or 0 */
};

/* The innermost scope at PC. The compiler records one only where a thread can stop or call. */
bool hotspot_find_scope(const struct hotspot *vm, const struct hotspot_blob *blob, uint64_t pc,
                        struct hotspot_scope *out);

/* Replaces SCOPE with its outer scope, which must exist. */
bool hotspot_outer_scope(const struct hotspot *vm, const struct hotspot_blob *blob,
                         struct hotspot_scope *scope);

#endif
