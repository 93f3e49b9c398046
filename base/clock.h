/* Time as nanoseconds on the monotonic clock. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* Nanoseconds since 1970. Use it for times that are saved or compared with a file's time. */
static inline uint64_t clock_calendar(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec clock_timespec(uint64_t duration)
{
    return (struct timespec){(time_t)(duration / SECOND), (long)(duration % SECOND)};
}

/* A signal ends the sleep early. */
static inline void clock_sleep(uint64_t duration)
{
    struct timespec time = clock_timespec(duration);
    nanosleep(&time, NULL);
}

#endif
