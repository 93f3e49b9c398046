/* A thread's frames, across its own stack, its goroutine's, signal handlers and C. */
#ifndef INSPECTOR_RUNTIME_GO_THREADS_H
#define INSPECTOR_RUNTIME_GO_THREADS_H

#include "inspector/runtime/go/goroutines.h"

struct go_threads {
    number_list records;   /* of all that the runtime knows */
    number_list by_thread; /* for each of the snapshot's threads: its record, or 0 */
    struct unwinder *unwinder;
};

/* They are read on the first call. */
struct go_threads *go_threads(struct go_state *go);
void go_threads_destroy(struct go_threads *threads);

/* The thread with this record, or NULL. */
const struct thread *go_thread_of(struct go_state *go, uint64_t record);

/* Replaces the contents of STACK, and appends the Go frames among them to FRAMES. */
void go_walk_thread(struct go_state *go, const struct thread *thread, struct stack *stack,
                    go_frame_list *frames);

#endif
