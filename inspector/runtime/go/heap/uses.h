/* What the machine code tells of closures, and of the globals that have no symbol. */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_USES_H
#define INSPECTOR_RUNTIME_GO_HEAP_USES_H

#include "inspector/runtime/go/heap/heap.h"

/* A word among the globals that code refers to. */
struct go_use {
    uint64_t address;
    uint64_t declaration; /* the instruction with which its package initializes it, or 0 */
    uint64_t user;        /* the most telling other instruction, or 0 */
    enum go_origin origin;
    int user_rank;
    uint64_t descriptor; /* that the code most often names next to it, or 0 */
    uint32_t votes;
};

/* The word must be one that may have a pointer. Returns NULL if no code refers to it. */
const struct go_use *go_find_use(struct go_heap *heap, uint64_t address);

/* The struct of what the closures of the function at CODE capture, or NULL. */
struct go_type *go_find_captured(struct go_heap *heap, uint64_t code);

/* Whether the module's symbols name Go's globals. */
bool go_has_symbols(const struct go_module *module);

void go_uses_destroy(struct go_uses *uses);

#endif
