/* The goroutines as roots, in groups, and as the heap's tasks. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_TASKS_H
#define INSPECTOR_RUNTIME_GO_ROOTS_TASKS_H

#include "inspector/runtime/go/heap/heap.h"

/* Groups the goroutines, and keeps the search from passing through their records. */
struct go_tasks *go_tasks_create(struct go_heap *heap);
void go_tasks_destroy(struct go_tasks *tasks);

/* How many goroutines there are, and of how many the frames could not all be found. */
uint64_t go_tasks_count(const struct go_tasks *tasks, uint64_t *incomplete);

/* Keeps the search from the objects that just one goroutine of a large crowd points at. A server
 * has a list of its connections, but their goroutines are why they are still there. */
void go_hold_back_for_crowds(struct go_tasks *tasks);

enum go_task_rank { GO_MAIN_GOROUTINE, GO_OTHER_GOROUTINES, GO_RUNTIME_GOROUTINES };

void go_mark_goroutines(struct go_tasks *tasks, enum go_task_rank rank);
void go_mark_ended_goroutines(struct go_tasks *tasks);

#endif
