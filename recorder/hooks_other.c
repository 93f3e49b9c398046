/* Hooks for mappings, threads and dlclose. These calls are rare, so they are never sampled. */
#include <sys/mman.h>

#include "recorder/blocks.h"
#include "recorder/hooks.h"
#include "recorder/log.h"
#include "recorder/mappings.h"
#include "recorder/python.h"
#include "recorder/rules.h"

uint64_t allocator_code_start, allocator_code_end;

static hook_function *real_mmap, *real_munmap, *real_mremap, *real_mprotect, *real_pthread_create,
    *real_thrd_create, *real_pthread_setname_np, *real_dlclose;

#define FAILED UINT64_MAX

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return system_whole_pages(start + size);
}

static struct recorder_mapping forget_mapping(uint64_t start, uint64_t size)
{
    struct recorder_mapping highest = {0};
    if (LOAD(hook_mode) != HOOKS_OFF && !this_thread.is_in_hook &&
        start % system_page_bytes() == 0) {
        this_thread.is_in_hook = this_thread.waits_briefly = true;
        highest = mappings_remove(start, end_of(start, size));
        this_thread.is_in_hook = this_thread.waits_briefly = false;
    }
    return highest;
}

static void record_mapping(const uint64_t *frame, uint64_t start, uint64_t size)
{
    struct origin origin;
    bool waited_briefly = this_thread.waits_briefly;
    this_thread.waits_briefly = true;
    if (frame[1] - allocator_code_start >= allocator_code_end - allocator_code_start &&
        hooks_begin(frame, RECORDER_MAPPING, size, &origin))
        hooks_end(mappings_add((struct recorder_mapping){start, end_of(start, size), origin.site,
                                                         origin.tick},
                               origin.recording),
                  size);
    this_thread.waits_briefly = waited_briefly;
}

static uint64_t hook_mmap(uint64_t hint, uint64_t size, uint64_t protection, uint64_t flags,
                          uint64_t fd, uint64_t offset)
{
    uint64_t start = real_mmap(hint, size, protection, flags, fd, offset);
    if (start == FAILED)
        return start;
    forget_mapping(start, size);
    if ((int)protection != PROT_NONE && LOAD(hook_mode) >= HOOKS_SAMPLED)
        record_mapping(CALLERS_FRAME, start, size);
    __asm__ volatile("");
    return start;
}

static uint64_t hook_munmap(uint64_t start, uint64_t size)
{
    forget_mapping(start, size);
    python_before_unmapping();
    return real_munmap(start, size, 0, 0, 0, 0);
}

static uint64_t hook_mremap(uint64_t old, uint64_t old_size, uint64_t size, uint64_t flags,
                            uint64_t wanted)
{
    uint32_t recording = LOAD(recording_number);
    struct recorder_mapping before = forget_mapping(old, old_size);
    uint64_t start = real_mremap(old, old_size, size, flags, wanted, 0);
    if (start != FAILED) {
        forget_mapping(start, size);
        if (LOAD(hook_mode) >= HOOKS_SAMPLED)
            record_mapping(CALLERS_FRAME, start, size);
    } else if (before.site) {
        this_thread.is_in_hook = true;
        before.start = old;
        before.end = end_of(old, old_size);
        hooks_end(mappings_add(before, recording), old_size);
    }
    __asm__ volatile("");
    return start;
}

/*
 * A range is charged to the caller that first makes it writable. The range is not read to see if it
 * was only reserved, as that would fault its pages in. A range made read-only is already in use.
 */
static uint64_t hook_mprotect(uint64_t start, uint64_t size, uint64_t protection)
{
    uint32_t recording = LOAD(recording_number);
    uint64_t status = real_mprotect(start, size, protection, 0, 0, 0);
    if (!(protection & PROT_READ) && start < this_thread.stack_end &&
        start + size > this_thread.readable_from)
        this_thread.readable_from = this_thread.stack_end;
    if ((int)status != 0 || !size || LOAD(hook_mode) < HOOKS_SAMPLED)
        return status;
    if (protection & PROT_WRITE) {
        record_mapping(CALLERS_FRAME, start, size);
    } else if ((int)protection != PROT_NONE && !this_thread.is_in_hook) {
        this_thread.is_in_hook = this_thread.waits_briefly = true;
        mappings_add((struct recorder_mapping){start, end_of(start, size), 0, 0}, recording);
        this_thread.is_in_hook = this_thread.waits_briefly = false;
    }
    __asm__ volatile("");
    return status;
}

/* libc maps stacks without a call that can be hooked. The inspector checks which threads remain. */
static void record_thread(const uint64_t *frame, uint64_t place)
{
    /* libc fills in PLACE before the thread starts, and the new thread may free it at once. */
    struct origin origin;
    if (LOAD(hook_mode) == HOOKS_OFF || !system_is_readable(place))
        return;
    uint64_t thread = AT(uint64_t, place);
    if (thread % THREAD_ALIGNMENT || thread >> ADDRESS_BITS || !thread)
        return;
    hooks_forget(thread);
    if (hooks_begin(frame, RECORDER_THREAD, 0, &origin))
        hooks_end(blocks_add(blocks_make(thread, 0, origin.site, origin.tick), origin.recording),
                  0);
}

#define THREAD_HOOK(name)                                                                       \
    PASSED_THROUGH static uint64_t hook_##name(uint64_t place, uint64_t second, uint64_t third, \
                                               uint64_t fourth)                                 \
    {                                                                                           \
        uint64_t status = real_##name(place, second, third, fourth, 0, 0);                      \
        if ((int)status == 0)                                                                   \
            record_thread(CALLERS_FRAME, place);                                                \
        __asm__ volatile("");                                                                   \
        return status;                                                                          \
    }

THREAD_HOOK(pthread_create)
THREAD_HOOK(thrd_create)

/* Records the name, because the thread may have exited by the time of a snapshot. */
static uint64_t hook_pthread_setname_np(uint64_t thread, uint64_t name)
{
    struct recorder_thread_name record = {system_thread_id(thread), ""};
    uint64_t status = real_pthread_setname_np(thread, name, 0, 0, 0, 0);
    uint32_t recording = ACQUIRE(recording_number);
    if ((int)status != 0 || LOAD(hook_mode) == HOOKS_OFF || this_thread.is_in_hook)
        return status;
    this_thread.is_in_hook = true;
    memcpy(record.name, &AT(char, name), strnlen(&AT(char, name), sizeof record.name - 1));
    if (log_begin(recording)) {
        if (!log_is_crowded())
            log_intern(RECORD_THREAD_NAME, &record, sizeof record);
        log_end();
    }
    this_thread.is_in_hook = false;
    return status;
}

/* dlclose can be wrapped because, unlike dlopen, it does not depend on its caller. */
PASSED_THROUGH static uint64_t hook_dlclose(uint64_t handle)
{
    loaded_begin_closing();
    python_before_closing();
    uint64_t status = real_dlclose(handle, 0, 0, 0, 0, 0);
    python_after_closing();
    __atomic_add_fetch(&rule_cache_generation, UINT64_C(1) << ADDRESS_BITS, __ATOMIC_RELEASE);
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
    HOOK_ENTRY(thrd_create, false)
    HOOK_ENTRY(pthread_setname_np, false)
    HOOK_ENTRY(dlclose, false)
    {0},
};
/* clang-format on */
