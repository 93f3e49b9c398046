/* Hooks for the malloc family. A block is added after the real call, and removed before it. */
#include "recorder/blocks.h"
#include "recorder/control.h"
#include "recorder/hooks.h"
#include "recorder/python.h"
#include "recorder/sampling.h"
#include "recorder/sites.h"

enum hook_mode hook_mode;

static void count_drop(uint64_t size)
{
    control_note_gap(RECORDER_GAP_UNRECORDED);
    __atomic_add_fetch(&header.dropped_blocks, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&header.dropped_bytes, size, __ATOMIC_RELAXED);
}

bool hooks_begin(const uint64_t *frame, enum recorder_kind kind, uint64_t size, struct origin *out)
{
    if (UNLIKELY(this_thread.is_in_hook)) {
        count_drop(size);
        return false;
    }
    this_thread.is_in_hook = true;
    out->recording = ACQUIRE(recording_number);
    out->site = ACQUIRE(hook_mode) >= HOOKS_SAMPLED && control_tick(&out->tick)
                    ? sites_find(frame, kind, out->recording)
                    : SITE_NESTED;
    if (UNLIKELY(LOAD(python_is_present)) && out->site != SITE_NO_ROOM && out->site != SITE_NESTED)
        out->site = python_extend_site(out->site, out->recording);
    if (LIKELY(out->site != SITE_NO_ROOM && out->site != SITE_NESTED))
        return true;
    hooks_end(out->site == SITE_NESTED, size);
    return false;
}

void hooks_end(bool is_recorded, uint64_t size)
{
    if (UNLIKELY(!is_recorded) && LOAD(hook_mode) != HOOKS_OFF)
        count_drop(size);
    this_thread.is_in_hook = false;
}

struct recorder_block hooks_forget(uint64_t address)
{
    struct recorder_block block = {0};
    if (LIKELY(!this_thread.is_in_hook)) {
        this_thread.is_in_hook = true;
        block = blocks_remove(machine_plain_pointer(address));
        this_thread.is_in_hook = false;
    }
    return block;
}

static inline bool is_wanted(uint64_t size)
{
    enum hook_mode mode = LOAD(hook_mode);
    return mode == HOOKS_EXACT || (mode == HOOKS_SAMPLED && sampling_is_due(size));
}

static inline bool may_be_recorded(uint64_t address)
{
    return LOAD(hook_mode) != HOOKS_OFF &&
           (!LOAD(header.sample_bytes) || LOAD(*blocks_filter_at(machine_plain_pointer(address))));
}

/* FRAME belongs to a function that a hook tail-called, so its caller is the target's code. */
static void record_block(const uint64_t *frame, uint64_t address, uint64_t size)
{
    struct origin origin;
    address = machine_plain_pointer(address);
    if ((LOAD(header.sample_bytes) && !sampling_decide(size)) || !address)
        return;
    blocks_prefetch(address);
    if (hooks_begin(frame, RECORDER_BLOCK, size, &origin))
        hooks_end(
            address % 8 == 0 && !(address >> ADDRESS_BITS) &&
                blocks_add(blocks_make(address, size, origin.site, origin.tick), origin.recording),
            size);
}

/* No lock or flag is held across the real call, because operator new may throw. */
OUT_OF_LINE static uint64_t allocate(uint64_t first, uint64_t second, uint64_t third,
                                     hook_function *real, uint64_t size)
{
    uint64_t address = real(first, second, third, 0, 0, 0);
    record_block(CALLERS_FRAME, address, size);
    __asm__ volatile("");
    return address;
}

OUT_OF_LINE static uint64_t release(uint64_t address, uint64_t second, uint64_t third,
                                    hook_function *real)
{
    /* The allocator will read the block's header. That cache miss can overlap the table lookup. */
    __builtin_prefetch(&AT(char, address - 8));
    if (address)
        hooks_forget(address);
    return real(address, second, third, 0, 0, 0);
}

OUT_OF_LINE static uint64_t resize(uint64_t old, uint64_t size, uint64_t third, hook_function *real)
{
    uint32_t recording = LOAD(recording_number);
    struct recorder_block block =
        old && may_be_recorded(old) ? hooks_forget(old) : (struct recorder_block){0};
    uint64_t address = real(old, size, third, 0, 0, 0);
    if (!address && size && block.key) {
        this_thread.is_in_hook = true;
        hooks_end(blocks_add(block, recording), recorder_block_size(RECORDER_VERSION, block));
    } else if (is_wanted(size)) {
        record_block(CALLERS_FRAME, address, size);
    }
    __asm__ volatile("");
    return address;
}

/*
 * musl's calloc and memalign call its other functions through their hooks. A block that was not
 * sampled must not get a second chance there, so the outer hook keeps its frame on the stack.
 */
static inline __attribute__((always_inline)) uint64_t keep_frame(uint64_t result)
{
    if (IS_FOR_MUSL)
        __asm__ volatile("");
    return result;
}

#define DECLARE(name)                  \
    static hook_function *real_##name; \
    static uint64_t hook_##name(uint64_t first, uint64_t second, uint64_t third)

#define ALLOCATOR(name, size)                                                            \
    DECLARE(name)                                                                        \
    {                                                                                    \
        return is_wanted(size) ? allocate(first, second, third, real_##name, size)       \
                               : keep_frame(real_##name(first, second, third, 0, 0, 0)); \
    }

#define RELEASER(name)                                                              \
    DECLARE(name)                                                                   \
    {                                                                               \
        return may_be_recorded(first) ? release(first, second, third, real_##name)  \
                                      : real_##name(first, second, third, 0, 0, 0); \
    }

#define RESIZER(name)                                     \
    DECLARE(name)                                         \
    {                                                     \
        return resize(first, second, third, real_##name); \
    }

/* clang-format off */
/* All variants of new and delete (array, sized, aligned, nothrow), and other optional functions. */
#define EACH_OPTIONAL_ALLOCATOR(X)                                                   \
    X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t)                  \
    X(_ZnwmSt11align_val_t) X(_ZnamSt11align_val_t)                                  \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)      \
    X(mallocx) X(valloc) X(pvalloc)
#define EACH_OPTIONAL_RELEASER(X)                                                    \
    X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm)                                        \
    X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t)                                  \
    X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t)                                \
    X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t)                              \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)    \
    X(dallocx) X(sdallocx) X(cfree) X(free_sized) X(free_aligned_sized)
#define SIZE_FIRST(name) ALLOCATOR(name, first)
#define OPTIONAL_ENTRY(name) HOOK_ENTRY(name, true)

SIZE_FIRST(malloc)
ALLOCATOR(calloc, first * second)
ALLOCATOR(memalign, second)
ALLOCATOR(aligned_alloc, second)
RELEASER(free)
RESIZER(realloc)
RESIZER(rallocx)
EACH_OPTIONAL_ALLOCATOR(SIZE_FIRST)
EACH_OPTIONAL_RELEASER(RELEASER)
/* clang-format on */

DECLARE(posix_memalign)
{
    uint64_t status = real_posix_memalign(first, second, third, 0, 0, 0);
    if ((int)status == 0 && is_wanted(third))
        record_block(CALLERS_FRAME, AT(uint64_t, first), third);
    __asm__ volatile("");
    return status;
}

/* glibc's reallocarray calls realloc, but the versions in tcmalloc and mimalloc do not. */
DECLARE(reallocarray)
{
    uint64_t size;
    return __builtin_mul_overflow(second, third, &size)
               ? real_reallocarray(first, second, third, 0, 0, 0)
               : resize(first, size, 0, real_realloc);
}

/* clang-format off */
const struct hook block_hooks[] = {
    HOOK_ENTRY(malloc, false)
    HOOK_ENTRY(free, false)
    HOOK_ENTRY(calloc, false)
    HOOK_ENTRY(realloc, false)
    HOOK_ENTRY(memalign, false)
    HOOK_ENTRY(aligned_alloc, false)
    HOOK_ENTRY(posix_memalign, false)
    OPTIONAL_ENTRY(reallocarray)
    OPTIONAL_ENTRY(rallocx)
    EACH_OPTIONAL_ALLOCATOR(OPTIONAL_ENTRY)
    EACH_OPTIONAL_RELEASER(OPTIONAL_ENTRY)
    {0},
};
/* clang-format on */
