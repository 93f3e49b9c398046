/*
 * The recorder's interface to the kernel. Hooks make only system calls that malloc also makes
 * (mmap, munmap and futex), so seccomp filters allow them. They bypass libc, so errno does not
 * change.
 */
#ifndef RECORDER_SYSTEM_H
#define RECORDER_SYSTEM_H

#include "base/memory.h"
#include "recorder/format.h"
#include "recorder/machine.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OUT_OF_LINE __attribute__((noinline))
#define PAGE_BYTES MIN_PAGE_BYTES /* the kernel's own may be larger; see system_page_bytes */
#define PAGE_ALIGNED __attribute__((aligned(LARGEST_PAGE_BYTES)))
#define ADDRESS_BITS RECORDER_ADDRESS_BITS(RECORDER_VERSION)
#define AT(type, address) (*(type *)(uintptr_t)(address))
/*
 * Use these for data that other threads or a snapshot can see at any moment. On arm64, a later load
 * can overtake LOAD. Use ACQUIRE if the value is what makes other data safe to read.
 */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t hash_mix(uint64_t left, uint64_t right)
{
    __uint128_t product =
        (__uint128_t)(left ^ HASH_FACTOR) * (right ^ UINT64_C(0xd6e8feb86659fd93));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

extern struct recorder_header header __attribute__((visibility("hidden")));

/* Numbers the recordings, so that a hook never stores data from one recording in the next. */
extern uint32_t recording_number;

/* `this_thread` is this thread's. It begins as zeros, and must stay small. */
struct thread_state {
    int64_t bytes_to_sample;
    uint64_t random;
    uint64_t stack_start, stack_end; /* 0 until they are needed */
    uint64_t readable_from;          /* above this, all of the stack was readable */
    uint32_t sampled_recording, probed_recording;
    bool is_in_hook;    /* so that a signal handler does not deadlock its thread */
    bool waits_briefly; /* mmap may be called while a signal holds the other threads */
    bool is_forking;    /* in the child, a lock may belong to a thread that is gone */
};

/* The sizes of the C library's struct pthread and of a page. They are set before any hook runs. */
extern uint64_t system_record_bytes, system_kernel_page_bytes;

/* This thread's pthread_t. */
static inline uint64_t system_thread(void)
{
    return (uintptr_t)__builtin_thread_pointer() -
           (IS_RECORD_BELOW_POINTER ? system_record_bytes : 0);
}

static inline uint64_t system_page_bytes(void)
{
    return LARGEST_PAGE_BYTES == PAGE_BYTES ? PAGE_BYTES : system_kernel_page_bytes;
}

static inline uint64_t system_whole_pages(uint64_t bytes)
{
    return (bytes + system_page_bytes() - 1) & -system_page_bytes();
}

#ifdef FOR_MUSL
enum { IS_FOR_MUSL = true };

/* Offsets in musl's struct pthread, and in the thread's array of pthread_setspecific values. */
extern struct musl_offsets {
    uint64_t tid, values, own_values;
} musl_offsets;

/* musl has no initial-exec TLS for a library that is loaded late, so this takes a few keys. */
#define this_thread         \
    AT(struct thread_state, \
       AT(uint64_t, system_thread() + musl_offsets.values) + musl_offsets.own_values)
#define TID_OFFSET musl_offsets.tid
#define THREAD_ALIGNMENT 8
/* The large tables exist once. A reader of version 1 accepts less than 4 MiB of globals. */
#define SHARED_TABLE extern
#else
enum { IS_FOR_MUSL = false };

/* Initial-exec TLS never allocates, but a library that is loaded late gets only a few bytes. */
extern __thread struct thread_state this_thread __attribute__((tls_model("initial-exec")));
#define TID_OFFSET GLIBC_TID_OFFSET
#define THREAD_ALIGNMENT GLIBC_RECORD_ALIGNMENT
#define SHARED_TABLE
#endif

long system_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                 uint64_t fifth, uint64_t sixth);

/* Maps whole zeroed pages. Returns 0 if they would exceed the cap, unless they replace more. */
recorder_area system_map(uint64_t bytes, bool is_shrinking);
void system_unmap(recorder_area area);

/* Zeroes whole pages of the library's data and returns them to the kernel. They stay mapped. */
void system_clear(void *pages, uint64_t bytes);

bool system_is_readable(uint64_t address);

/* Tries a write that changes nothing. Returns 0, -EFAULT, or another error if it cannot tell. */
long system_try_write(uint64_t address);

/* Checks each page before it reads. The caller holds the log's lock. */
extern const struct memory checked_memory;
void system_forget_readable(void);

/* A lock on which a short wait has timed out. Until this is cleared, short waits fail at once. */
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

/* A pthread_t points to the C library's struct pthread. */
static inline uint32_t system_thread_id(uint64_t thread)
{
    return AT(uint32_t, thread + TID_OFFSET);
}

#endif
