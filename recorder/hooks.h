/* The functions that the recorder stands in for. Each passes on to the one that the target had. */
#ifndef RECORDER_HOOKS_H
#define RECORDER_HOOKS_H

#include "recorder/system.h"

/* Every argument that any of them has is a word. */
typedef uint64_t hook_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

struct hook {
    const char *name;
    void (*own)(void);
    hook_function **real; /* NULL there if the target has no such function */
    bool is_of_allocator; /* only where malloc's own module defines it; else it calls malloc */
};

/* Each ends with one that has no name. The first of all is malloc's. */
extern const struct hook block_hooks[], other_hooks[];

/* What the hooks do. They read it first, and otherwise cost a jump. */
extern enum hook_mode { HOOKS_OFF, HOOKS_FREES_ONLY, HOOKS_SAMPLED, HOOKS_EXACT } hook_mode;

/* malloc's own code, whose calls to mmap are for blocks; of size 0 if it is in the program. */
extern uint64_t allocator_code_start, allocator_code_end;

/*
 * Begins the recording of one thing that the target has called for from FRAME. If it returns true,
 * hooks_end must follow.
 */
struct origin {
    uint32_t site, tick, recording;
};
bool hooks_begin(const uint64_t *frame, enum recorder_kind kind, uint64_t size, struct origin *out);
void hooks_end(bool is_recorded, uint64_t size);

/* Removes a block. It returns what was there, as blocks_remove does. */
struct recorder_block hooks_forget(uint64_t address);

#define HOOK_ENTRY(name, is_of_allocator) \
    {#name, (void (*)(void))hook_##name, &real_##name, is_of_allocator},

#endif
