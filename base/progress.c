#include "base/progress.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

#define FIRST_DISPLAY (300 * MILLISECOND)
#define DISPLAY_INTERVAL (100 * MILLISECOND)

static struct {
    progress_display *display;
    const char *task;
    pthread_t thread;
    uint64_t total, next_display;
    atomic_uint_fast64_t done;
    atomic_bool interrupted;
    bool shown;
} state;

void progress_set_display(progress_display *display)
{
    state.display = display;
}

void progress_postpone(void)
{
    state.next_display = clock_now() + FIRST_DISPLAY;
}

void progress_begin(const char *task, uint64_t total)
{
    state.task = task;
    state.thread = pthread_self();
    state.total = MAX(total, 1);
    state.done = 0;
}

bool progress_advance(uint64_t units)
{
    uint64_t done = atomic_fetch_add(&state.done, units) + units;
    if (state.display && state.task && pthread_equal(state.thread, pthread_self()) &&
        clock_now() >= state.next_display) {
        state.display(state.task, (double)MIN(done, state.total) / (double)state.total);
        state.shown = true;
        state.next_display = clock_now() + DISPLAY_INTERVAL;
    }
    return !state.interrupted;
}

struct error *progress_end(void)
{
    if (state.shown)
        state.display(NULL, 1);
    state.shown = false;
    state.task = NULL;
    return state.interrupted ? error_create(ERROR_INTERRUPTED, "interrupted") : NULL;
}

void progress_set_interrupted(bool interrupted)
{
    state.interrupted = interrupted;
}

bool progress_interrupted(void)
{
    return state.interrupted;
}
