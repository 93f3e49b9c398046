#include "recorder/control.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>

#include "recorder/blocks.h"
#include "recorder/hooks.h"
#include "recorder/libc.h"
#include "recorder/loaded.h"
#include "recorder/log.h"
#include "recorder/mappings.h"
#include "recorder/patch.h"
#include "recorder/python.h"
#include "recorder/sites.h"

uint32_t recording_number;

static uint64_t first_tick;
static uint32_t control_lock;
static bool is_before_libc;

/* A sanitizer replaces libc's functions, and is not ready yet when the recorder starts. */
extern const char address_sanitizer[] __asm__("__asan_init") __attribute__((weak));
extern const char thread_sanitizer[] __asm__("__tsan_init") __attribute__((weak));
extern const char memory_sanitizer[] __asm__("__msan_init") __attribute__((weak));
extern const char leak_sanitizer[] __asm__("__lsan_init") __attribute__((weak));
extern char globals_end[] __asm__("_end") __attribute__((visibility("hidden")));

/* Before glibc 2.31, clock_gettime crashes until libc's own constructor has found the vDSO. */
static struct timespec read_clock(clockid_t clock)
{
    struct timespec now = {0};
    if (UNLIKELY(is_before_libc))
        system_call(SYS_clock_gettime, (uint64_t)clock, (uintptr_t)&now, 0, 0, 0, 0);
    else
        clock_gettime(clock, &now);
    return now;
}

static uint64_t read_ticks(void)
{
    struct timespec now = read_clock(CLOCK_MONOTONIC_COARSE);
    return (uint64_t)now.tv_sec * RECORDER_TICKS_A_SECOND +
           (uint32_t)now.tv_nsec / (1000000000U / RECORDER_TICKS_A_SECOND);
}

/* Threads may be inside hooks. They lock each table and check recording_number before using it. */
static void stop(void)
{
    STORE(hook_mode, HOOKS_OFF);
    STORE(header.state, RECORDER_STOPPED);
    __atomic_add_fetch(&recording_number, 1, __ATOMIC_SEQ_CST);
    blocks_release();
    mappings_release();
    if (system_lock(&log_lock)) {
        sites_release();
        log_release();
        system_unlock(&log_lock);
    }
}

bool control_tick(uint32_t *tick)
{
    *tick = (uint32_t)(read_ticks() - LOAD(first_tick));
    if (LIKELY(*tick == LOAD(header.last_tick)))
        return true;
    uint32_t deadline = LOAD(header.deadline);
    if (!LOAD(header.is_stuck) && (!deadline || *tick < deadline)) {
        STORE(header.last_tick, *tick);
        return true;
    }
    /* A hook must not take the loader's lock, so the hooks stay in place and only forward calls. */
    if (!__atomic_exchange_n(&control_lock, 1, __ATOMIC_ACQUIRE)) {
        if (LOAD(header.is_stuck) || LOAD(header.deadline) == deadline)
            stop();
        system_unlock(&control_lock);
    }
    return false;
}

static void start(const struct recorder_request *request)
{
    struct timespec now = read_clock(CLOCK_REALTIME_COARSE);
    /* A thread may still be in a hook that it entered during the last recording. */
    STORE(first_tick, read_ticks());
    STORE(header.started, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
    STORE(header.sample_bytes, request->sample_bytes);
    STORE(header.cap_bytes,
          request->cap_bytes < RECORDER_LEAST_CAP ? RECORDER_LEAST_CAP : request->cap_bytes);
    STORE(header.last_tick, 0);
    STORE(header.dropped_blocks, 0);
    STORE(header.dropped_bytes, 0);
    header.paused_ticks = 0;
    header.has_pause_ticks = true;
    __atomic_add_fetch(&recording_number, 1, __ATOMIC_SEQ_CST);
    if (!patch_apply(true))
        control_note_gap(RECORDER_GAP_UNHOOKED);
}

static void control(const struct recorder_request *request)
{
    if (system_lock(&control_lock)) {
        this_thread.is_in_hook = true;
        bool has_expired = header.deadline && read_ticks() - first_tick >= header.deadline;
        if (request->state == RECORDER_STOPPED || has_expired)
            stop();
        if (request->state == RECORDER_STOPPED) {
            patch_apply(false);
        } else if (header.state != RECORDER_STOPPED || request->state == RECORDER_RECORDING) {
            if (header.state == RECORDER_STOPPED)
                start(request);
            uint32_t tick = (uint32_t)(read_ticks() - first_tick);
            header.paused_ticks += header.state == RECORDER_PAUSED ? tick - header.pause_start : 0;
            header.pause_start = tick;
            STORE(header.state, request->state);
            STORE(hook_mode, request->state == RECORDER_PAUSED ? HOOKS_FREES_ONLY
                             : header.sample_bytes             ? HOOKS_SAMPLED
                                                               : HOOKS_EXACT);
        }
        STORE(header.deadline, request->ticks_allowed
                                   ? (uint32_t)(read_ticks() - first_tick) + request->ticks_allowed
                                   : 0);
        if (request->state != RECORDER_RECORDING)
            control_note_gap(RECORDER_GAP_UNRECORDED);
        this_thread.is_in_hook = false;
        system_unlock(&control_lock);
    }
    /* Two whymems' requests can finish out of order. The later one must still see its answer. */
    uint64_t answered = LOAD(header.answered);
    while (answered < request->serial &&
           !__atomic_compare_exchange_n(&header.answered, &answered, request->serial, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
}

static void before_fork(void)
{
    this_thread.is_forking = true;
}

static void after_fork(void)
{
    this_thread.is_forking = false;
}

/* The threads that held locks do not exist in the child. A half-updated table is still usable. */
static void after_fork_in_child(void)
{
    for (struct recorder_shard *shard = shards; shard < shards + RECORDER_SHARDS; shard++)
        if (shard->lock)
            shard->lock = 0;
    log_lock = mappings_lock = control_lock = 0;
    loaded_reset_after_fork();
    python_reset_after_fork();
    this_thread.is_forking = false;
}

/* Reads a number with an optional k, m or g from the environment, or returns FALLBACK. */
static uint64_t read_size(char **environment, const char *name, uint64_t fallback)
{
    for (size_t length = strlen(name); environment && *environment; environment++) {
        const char *at = *environment + length;
        uint64_t size = 0;
        if (strncmp(*environment, name, length) != 0 || *at++ != '=')
            continue;
        for (; *at >= '0' && *at <= '9' && !(size >> 36); at++)
            size = 10 * size + (uint64_t)(*at - '0');
        uint64_t divisor = 1;
        for (at += *at == '.'; *at >= '0' && *at <= '9'; at++)
            if (divisor < 1000 && !(size >> 20))
                size = 10 * size + (uint64_t)(*at - '0'), divisor *= 10;
        int unit = at[*at == ' '] | ' ';
        size = (size << (unit == 'k' ? 10 : unit == 'm' ? 20 : unit == 'g' ? 30 : 0)) / divisor;
        return size && !(size >> 40) ? size : fallback;
    }
    return fallback;
}

/*
 * The library was loaded through a descriptor that is about to close. A debugger would open
 * whatever file reuses that number, so the path is replaced. If two whymems have injected at once,
 * another copy already has the new name.
 */
static int rename_self(loaded_module *module, size_t size, void *is_second)
{
    (void)size;
    if (!loaded_segment(module, PT_LOAD, (uintptr_t)&header))
        *(bool *)is_second |= strncmp(module->dlpi_name, RECORDER_FILE, sizeof RECORDER_FILE) == 0;
    else if (strlen(module->dlpi_name) >= strlen(RECORDER_FILE))
        memcpy((char *)module->dlpi_name, RECORDER_FILE, sizeof RECORDER_FILE);
    return 0;
}

void control_initialize(char **environment)
{
    struct recorder_request request = header.request;
    bool is_second = false;
    if (request.serial)
        dl_iterate_phdr(rename_self, &is_second);
    else if (address_sanitizer || thread_sanitizer || memory_sanitizer || leak_sanitizer)
        return;
    if (is_second || !patch_prepare() ||
        !libc_prepare(before_fork, after_fork, after_fork_in_child))
        return;
    header.is_preloaded = !request.serial;
    header.gaps = request.serial ? RECORDER_GAP_UNRECORDED : 0;
    if (header.is_preloaded)
        request = (struct recorder_request){
            0, read_size(environment, RECORDER_SAMPLE_VARIABLE, 0),
            read_size(environment, RECORDER_CAP_VARIABLE, RECORDER_DEFAULT_CAP),
            .state = RECORDER_RECORDING};
    header.self = header.globals = (uintptr_t)&header;
    header.globals_end = (uintptr_t)globals_end;
    header.control = (uintptr_t)control;
    header.shards = (uintptr_t)shards;
    header.recent = (uintptr_t)blocks_recent;
    header.chunks = (uintptr_t)log_chunks;
    system_kernel_page_bytes = getauxval(AT_PAGESZ);
    sites_prepare();
    STORE(header.magic, RECORDER_MAGIC);
    is_before_libc = header.is_preloaded && !IS_FOR_MUSL;
    control(&request);
    is_before_libc = false;
}
