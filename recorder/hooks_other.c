/* Mappings, threads and dlclose. These are few enough to be recorded even while blocks are sampled.
 */
#include <sys/mman.h>

#include "recorder/blocks.h"
#include "recorder/hooks.h"
#include "recorder/log.h"
#include "recorder/mappings.h"
#include "recorder/rules.h"

uint64_t allocator_code_start, allocator_code_end;

static hook_function *real_mmap, *real_munmap, *real_mremap, *real_mprotect, *real_pthread_create,
    *real_pthread_setname_np, *real_dlclose;

#define FAILED UINT64_MAX

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return (start + size + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
}

static struct recorder_mapping forget(uint64_t start, uint64_t size)
{
    struct recorder_mapping highest = {0};
    if (LOAD(hook_mode) != HOOKS_OFF && !self.is_inside && start % PAGE_BYTES == 0) {
        self.is_inside = true;
        highest = mappings_remove(start, end_of(start, size));
        self.is_inside = false;
    }
    return highest;
}

static void remember(const uint64_t *frame, uint64_t start, uint64_t size)
{
    struct origin origin;
    if (frame[1] - allocator_code_start >= allocator_code_end - allocator_code_start &&
        hooks_begin(frame, RECORDER_MAPPING, size, &origin))
        hooks_end(mappings_add((struct recorder_mapping){start, end_of(start, size), origin.site,
                                                         origin.tick},
                               origin.recording),
                  size);
}

static uint64_t hook_mmap(uint64_t hint, uint64_t size, uint64_t protection, uint64_t flags,
                          uint64_t fd, uint64_t offset)
{
    uint64_t start = real_mmap(hint, size, protection, flags, fd, offset);
    if (start == FAILED)
        return start;
    forget(start, size);
    if ((int)protection != PROT_NONE)
        remember(__builtin_frame_address(0), start, size);
    __asm__ volatile("");
    return start;
}

static uint64_t hook_munmap(uint64_t start, uint64_t size)
{
    forget(start, size);
    return real_munmap(start, size, 0, 0, 0, 0);
}

static uint64_t hook_mremap(uint64_t old, uint64_t old_size, uint64_t size, uint64_t flags,
                            uint64_t wanted)
{
    uint32_t recording = LOAD(recording_number);
    struct recorder_mapping before = forget(old, old_size);
    uint64_t start = real_mremap(old, old_size, size, flags, wanted, 0);
    if (start != FAILED) {
        forget(start, size);
        if (before.site || (LOAD(hook_mode) != HOOKS_OFF && system_is_readable(start)))
            remember(__builtin_frame_address(0), start, size);
    } else if (before.site) {
        self.is_inside = true;
        before.start = old;
        before.end = end_of(old, old_size);
        hooks_end(mappings_add(before, recording), old_size);
    }
    __asm__ volatile("");
    return start;
}

/* Where the part of the range that is only reserved begins, if it is committed from the start up.
 */
static uint64_t find_reserved(uint64_t start, uint64_t end)
{
    if (!system_is_readable(start))
        return start;
    if (system_is_readable(end - 1))
        return end;
    while (end - start > PAGE_BYTES) {
        uint64_t middle = start + (end - start) / PAGE_BYTES / 2 * PAGE_BYTES;
        *(system_is_readable(middle) ? &start : &end) = middle;
    }
    return end;
}

/* A reservation is charged to whoever commits it. Any other change of protection is no allocation.
 */
static uint64_t hook_mprotect(uint64_t start, uint64_t size, uint64_t protection)
{
    uint64_t end = end_of(start, size);
    bool may_commit = (int)protection != PROT_NONE && size && LOAD(hook_mode) >= HOOKS_SAMPLED;
    uint64_t reserved = may_commit ? find_reserved(start, end) : end;
    uint64_t status = real_mprotect(start, size, protection, 0, 0, 0);
    if ((int)status == 0 && (int)protection == PROT_NONE)
        forget(start, size);
    else if ((int)status == 0 && reserved < end)
        remember(__builtin_frame_address(0), reserved, end - reserved);
    __asm__ volatile("");
    return status;
}

/* libc maps the stack without a call that can be hooked. The inspector sees which threads remain.
 */
static uint64_t hook_pthread_create(uint64_t place, uint64_t attributes, uint64_t function,
                                    uint64_t argument)
{
    /* libc fills in PLACE before the thread starts, and that thread may free it at once. */
    uint64_t status = real_pthread_create(place, attributes, function, argument, 0, 0), thread = 0;
    struct origin origin;
    if ((int)status != 0 || LOAD(hook_mode) == HOOKS_OFF || !system_is_readable(place))
        return status;
    thread = AT(uint64_t, place);
    if (thread % 64 || thread >> 47 || !thread)
        return status;
    hooks_forget(thread);
    if (hooks_begin(__builtin_frame_address(0), RECORDER_THREAD, 0, &origin))
        hooks_end(
            blocks_add(recorder_block_make(thread, 0, origin.site, origin.tick), origin.recording),
            0);
    __asm__ volatile("");
    return status;
}

/* For the threads that will have exited by the time of a snapshot. */
static uint64_t hook_pthread_setname_np(uint64_t thread, uint64_t name)
{
    struct recorder_thread_name record = {system_thread_id(thread), ""};
    uint64_t status = real_pthread_setname_np(thread, name, 0, 0, 0, 0);
    uint32_t recording = __atomic_load_n(&recording_number, __ATOMIC_ACQUIRE);
    if ((int)status != 0 || LOAD(hook_mode) == HOOKS_OFF || self.is_inside)
        return status;
    self.is_inside = true;
    memcpy(record.name, &AT(char, name), strnlen(&AT(char, name), sizeof record.name - 1));
    if (log_begin(recording)) {
        if (!log_is_crowded())
            log_intern(RECORD_THREAD_NAME, &record, sizeof record);
        log_end();
    }
    self.is_inside = false;
    return status;
}

/* Unlike dlopen, it does not care who calls it. */
static uint64_t hook_dlclose(uint64_t handle)
{
    loaded_begin_closing();
    uint64_t status = real_dlclose(handle, 0, 0, 0, 0, 0);
    __atomic_add_fetch(&rules_generation, UINT64_C(1) << 47, __ATOMIC_RELAXED);
    loaded_end_closing();
    return status;
}

/* clang-format off */
const struct hook other_hooks[] = {
    HOOK_ENTRY(mmap, false)
    {"mmap64", (void (*)(void))hook_mmap, &real_mmap, false},
    HOOK_ENTRY(munmap, false)
    HOOK_ENTRY(mremap, false)
    HOOK_ENTRY(mprotect, false)
    HOOK_ENTRY(pthread_create, false)
    HOOK_ENTRY(pthread_setname_np, false)
    HOOK_ENTRY(dlclose, false)
    {0},
};
/* clang-format on */
