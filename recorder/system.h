/*
 * What the recorder needs of the kernel. A hook makes only calls that malloc makes too (mmap,
 * munmap and futex), so a seccomp filter allows them; and it makes them directly, so errno stays.
 */
#ifndef RECORDER_SYSTEM_H
#define RECORDER_SYSTEM_H

#include "base/memory.h"
#include "recorder/format.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OUT_OF_LINE __attribute__((noinline))
#define PAGE_BYTES MIN_PAGE_BYTES
#define PAGE_ALIGNED __attribute__((aligned(PAGE_BYTES)))
#define AT(type, address) (*(type *)(uintptr_t)(address))
/* For what other threads or a snapshot can see at any moment. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t hash_mix(uint64_t left, uint64_t right)
{
    __uint128_t product =
        (__uint128_t)(left ^ HASH_FACTOR) * (right ^ UINT64_C(0xd6e8feb86659fd93));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

extern struct recorder_header header;

/* Counts the recordings. What a hook has found out under one is not stored in the next. */
extern uint32_t recording_number;

/* Initial-exec TLS never allocates, but a library that is loaded late gets only a little. */
extern __thread struct thread_state {
    int64_t bytes_to_sample;
    uint64_t random;
    uint64_t stack_start, stack_end; /* 0 until they are needed */
    uint64_t whole_from;             /* above this, all of the stack was readable */
    uint32_t sampled_recording, probed_recording;
    bool is_inside;    /* so that a signal handler does not wait for its own thread */
    bool is_impatient; /* mmap may be called while the other threads are held by a signal */
    bool is_forking;   /* in the child, a lock may belong to a thread that is gone */
} self __attribute__((tls_model("initial-exec")));

long system_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                 uint64_t fifth);

/* Zeroed pages that count against the cap. Returns 0 beyond it, unless they replace more. */
recorder_area system_map(uint64_t bytes, bool is_shrinking);
void system_unmap(recorder_area area);

/* Zeroes whole pages of the library's own, and gives them back. They stay mapped. */
void system_clear(void *pages, uint64_t bytes);

bool system_is_readable(uint64_t address);

/* Checks each page before it reads. The caller holds the log's lock. */
extern const struct memory careful_memory;
void system_forget_readable(void);

/* An impatient thread has waited for it in vain. Until this is cleared, none waits again. */
extern uint32_t *system_abandoned_lock;

bool system_lock_slowly(uint32_t *lock);

/* Returns false rather than hang the target. */
static inline bool system_lock(uint32_t *lock)
{
    return LIKELY(!__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) || system_lock_slowly(lock);
}

static inline void system_unlock(uint32_t *lock)
{
    STORE(*lock, 0);
}

/* glibc's record of a thread, which is its pthread_t, has had the id here since before 2.17. */
static inline uint32_t system_thread_id(uint64_t thread)
{
    return AT(uint32_t, thread + 720);
}

static inline uint64_t system_thread(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

#endif
