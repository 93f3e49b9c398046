/* Spreads a search over several cores. */
#include "inspector/ownership/search/search.h"

#include <pthread.h>

#include "base/parallel.h"
#include "base/progress.h"

enum { MOST_HELPERS = 3, LARGEST_SHARE = 1 << 14 };

struct parallel_mark {
    uint64_t count;
    struct entry *queues[MOST_HELPERS];
    size_t helpers;
    struct search *lead, start; /* each helper begins as a copy of `start` */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned busy, idle;
    size_t shared_work_count;
    struct entry shared_work[LARGEST_SHARE];
};

struct parallel_mark *parallel_mark_create(struct workspace *workspace, uint64_t count)
{
    struct parallel_mark *parallel_mark = xcalloc(1, sizeof *parallel_mark);
    uint64_t bytes = count * sizeof(struct entry);
    parallel_mark->count = count;
    pthread_mutex_init(&parallel_mark->lock, NULL);
    pthread_cond_init(&parallel_mark->changed, NULL);
    while (parallel_mark->helpers < MIN(parallel_width() - 1, MOST_HELPERS) &&
           bytes <= workspace->budget) {
        void *queue = NULL;
        error_destroy(workspace_allocate(workspace, bytes, &queue));
        if (!queue)
            break;
        parallel_mark->queues[parallel_mark->helpers++] = queue;
    }
    return parallel_mark;
}

void parallel_mark_destroy(struct parallel_mark *parallel_mark, struct workspace *workspace)
{
    while (parallel_mark && parallel_mark->helpers)
        workspace_release(workspace, parallel_mark->queues[--parallel_mark->helpers]);
    free(parallel_mark);
}

size_t parallel_mark_offer(struct parallel_mark *parallel_mark, const struct entry *entries,
                           ptrdiff_t direction, size_t count)
{
    pthread_mutex_lock(&parallel_mark->lock);
    size_t given = parallel_mark->idle && !parallel_mark->shared_work_count
                       ? MIN(count / 2, LARGEST_SHARE)
                       : 0;
    for (size_t i = count - given; i < count; i++)
        parallel_mark->shared_work[parallel_mark->shared_work_count++] =
            entries[(ptrdiff_t)i * direction];
    if (given)
        pthread_cond_signal(&parallel_mark->changed);
    pthread_mutex_unlock(&parallel_mark->lock);
    return given;
}

/* Returns false once all the work is done. */
static bool wait_for_shared_work(struct parallel_mark *parallel_mark, struct search *member,
                                 bool was_busy)
{
    pthread_mutex_lock(&parallel_mark->lock);
    parallel_mark->busy -= was_busy;
    parallel_mark->idle++;
    while (!parallel_mark->shared_work_count && parallel_mark->busy)
        pthread_cond_wait(&parallel_mark->changed, &parallel_mark->lock);
    parallel_mark->idle--;
    bool has_work = parallel_mark->shared_work_count;
    for (size_t i = 0; i < parallel_mark->shared_work_count; i++)
        search_enqueue(member, parallel_mark->shared_work[i]);
    parallel_mark->shared_work_count = 0;
    parallel_mark->busy += has_work;
    if (!has_work)
        pthread_cond_broadcast(&parallel_mark->changed);
    pthread_mutex_unlock(&parallel_mark->lock);
    return has_work;
}

static void take_part(void *context, size_t index)
{
    struct parallel_mark *parallel_mark = context;
    struct search helper = parallel_mark->start, *member = index ? &helper : parallel_mark->lead;
    if (index) {
        helper.next_level = parallel_mark->queues[index - 1];
        helper.level = helper.next_level + parallel_mark->count - 1;
        helper.direction = 1;
        helper.next_count = 0;
    }
    for (bool is_busy = !index || wait_for_shared_work(parallel_mark, member, false); is_busy;
         is_busy = wait_for_shared_work(parallel_mark, member, true)) {
        search_spread(member);
        /* Entries are left only after Ctrl-C. */
        member->next_count = 0;
    }
}

void parallel_mark_spread(struct parallel_mark *parallel_mark, struct search *lead)
{
    lead->lead = parallel_mark->lead = lead;
    parallel_mark->start = *lead;
    parallel_mark->busy = 1;
    parallel_for(parallel_mark->helpers + 1, take_part, parallel_mark);
    lead->lead = NULL;
    lead->interrupted |= progress_interrupted();
}
