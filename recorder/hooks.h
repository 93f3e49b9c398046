/* The hooks that replace the target's functions. Each hook forwards to the original function. */
#ifndef RECORDER_HOOKS_H
#define RECORDER_HOOKS_H

#include "recorder/system.h"

/* Every argument of every hooked function is one word. */
typedef uint64_t hook_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

struct hook {
    const char *name;
    void (*own)(void);
    hook_function **real; /* *real is NULL if the target has no such function */
    bool is_optional;     /* hook it only in malloc's module; other definitions call malloc */
};

/* Each list ends with an entry that has no name. malloc is the first of block_hooks. */
extern const struct hook block_hooks[], other_hooks[];

/* Each hook reads this first. If there is nothing to record, the hook costs only a jump. */
extern enum hook_mode { HOOKS_OFF, HOOKS_FREES_ONLY, HOOKS_SAMPLED, HOOKS_EXACT } hook_mode;

/* The allocator's code, whose mmap calls are not recorded. Empty if it is in the executable. */
extern uint64_t allocator_code_start, allocator_code_end;

/* Begins to record one allocation. FRAME is a CALLERS_FRAME. If it returns true, hooks_end must
 * follow. */
struct origin {
    uint32_t site, tick, recording;
};
bool hooks_begin(const uint64_t *frame, enum recorder_kind kind, uint64_t size, struct origin *out);
void hooks_end(bool is_recorded, uint64_t size);

/* Removes a block and returns it, as blocks_remove does. */
struct recorder_block hooks_forget(uint64_t address);

#define HOOK_ENTRY(name, is_optional) \
    {#name, (void (*)(void))hook_##name, &real_##name, is_optional},

#endif
