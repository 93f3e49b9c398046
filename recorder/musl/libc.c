#include "recorder/libc.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "recorder/control.h"

/* An older glibc has these in libpthread, and the library must load without that. */
#pragma weak pthread_atfork
#pragma weak pthread_getcpuclockid
#pragma weak pthread_key_create
#pragma weak pthread_key_delete
#pragma weak pthread_setspecific

enum { RECORD_BYTES = 200, MAX_KEYS = 128, OWN_KEYS = (sizeof(struct thread_state) + 7) / 8 };

struct musl_offsets musl_offsets;

/* The id of a thread's clock is made from its tid, so this needs no system call. */
static bool find_tid(void)
{
    clockid_t clock;
    if (pthread_getcpuclockid((pthread_t)system_thread(), &clock) != 0)
        return false;
    /* The offset was 56 before musl 1.2.2. */
    for (musl_offsets.tid = MUSL_LEAST_TID_OFFSET; musl_offsets.tid <= 56; musl_offsets.tid += 8)
        if (system_thread_id(system_thread()) == (uint32_t) ~(clock >> 3))
            return true;
    return false;
}

/* Takes OWN_KEYS keys in a row. */
static bool take_keys(pthread_key_t *first)
{
    pthread_key_t keys[MAX_KEYS];
    size_t count = 0, in_row = 0;
    for (; in_row < OWN_KEYS && count < MAX_KEYS && pthread_key_create(&keys[count], NULL) == 0;
         count++)
        in_row = count && keys[count] == keys[count - 1] + 1 ? in_row + 1 : 1;
    size_t unused = in_row == OWN_KEYS ? count - OWN_KEYS : count;
    for (size_t i = 0; i < unused; i++)
        pthread_key_delete(keys[i]);
    if (in_row == OWN_KEYS)
        *first = keys[unused];
    return in_row == OWN_KEYS;
}

/* The thread's record points at an array with a word for each key. A new thread's are all 0. */
static bool find_values(pthread_key_t key)
{
    musl_offsets.own_values = key * sizeof(void *);
    pthread_setspecific(key, &musl_offsets);
    for (uint64_t offset = 0; offset < RECORD_BYTES && !musl_offsets.values; offset += 8) {
        uint64_t place = AT(uint64_t, system_thread() + offset) + musl_offsets.own_values;
        if (place % 8 == 0 && system_is_readable(place) && AT(void *, place) == &musl_offsets)
            musl_offsets.values = offset;
    }
    pthread_setspecific(key, NULL);
    return musl_offsets.values;
}

bool libc_prepare(void (*before_fork)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_key_t key;
    system_record_bytes = (uintptr_t)__builtin_thread_pointer() - pthread_self();
    if (!find_tid() || !take_keys(&key))
        return false;
    if (find_values(key) && pthread_atfork(before_fork, in_parent, in_child) == 0)
        return true;
    for (pthread_key_t i = 0; i < OWN_KEYS; i++)
        pthread_key_delete(key + i);
    return false;
}

const struct link_map *libc_first_link(void)
{
    return musl_debug->r_map;
}

/* musl's struct pthread has the stack's end, then its size. They are 0 for the main thread. */
OUT_OF_LINE void libc_find_stack(void)
{
    enum { STACK_AFTER_TID = 40 };
    const uint64_t *words = &AT(uint64_t, system_thread() + musl_offsets.tid + STACK_AFTER_TID);
    /* The kernel puts its random bytes above all frames of the main thread. */
    uint64_t end = words[0] ? words[0] : getauxval(AT_RANDOM) & ~UINT64_C(15);
    this_thread.stack_start = end - (words[0] ? words[1] : FIRST_STACK_ROOM);
    this_thread.stack_end = end;
}

/* musl gives a constructor no arguments. */
__attribute__((constructor)) static void initialize(void)
{
    if (&musl_debug)
        control_initialize(environ);
}
