#include "inspector/analysis/team.h"

#include <pthread.h>

#include "base/parallel.h"
#include "base/progress.h"

enum { MOST_HELPERS = 3, LARGEST_GIFT = 1 << 14 };

struct team {
    uint64_t count;
    struct entry *queues[MOST_HELPERS];
    size_t helpers;
    struct search *lead, start; /* each helper begins as a copy of the latter */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned busy, idle;
    size_t gift_count;
    struct entry gift[LARGEST_GIFT];
};

struct team *team_create(struct workspace *workspace, uint64_t count)
{
    struct team *team = xcalloc(1, sizeof *team);
    uint64_t bytes = count * sizeof(struct entry);
    team->count = count;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->changed, NULL);
    while (team->helpers < MIN(parallel_width() - 1, MOST_HELPERS) && bytes <= workspace->budget) {
        void *queue = NULL;
        error_destroy(workspace_allocate(workspace, bytes, &queue));
        if (!queue)
            break;
        team->queues[team->helpers++] = queue;
    }
    return team;
}

void team_destroy(struct team *team, struct workspace *workspace)
{
    while (team && team->helpers)
        workspace_release(workspace, team->queues[--team->helpers]);
    free(team);
}

size_t team_offer(struct team *team, const struct entry *entries, ptrdiff_t direction, size_t count)
{
    pthread_mutex_lock(&team->lock);
    size_t given = team->idle && !team->gift_count ? MIN(count / 2, LARGEST_GIFT) : 0;
    for (size_t i = count - given; i < count; i++)
        team->gift[team->gift_count++] = entries[(ptrdiff_t)i * direction];
    if (given)
        pthread_cond_signal(&team->changed);
    pthread_mutex_unlock(&team->lock);
    return given;
}

/* Returns false once all the work is done. */
static bool wait_for_gift(struct team *team, struct search *member, bool was_busy)
{
    pthread_mutex_lock(&team->lock);
    team->busy -= was_busy;
    team->idle++;
    while (!team->gift_count && team->busy)
        pthread_cond_wait(&team->changed, &team->lock);
    team->idle--;
    bool has_work = team->gift_count;
    for (size_t i = 0; i < team->gift_count; i++)
        search_enqueue(member, team->gift[i]);
    team->gift_count = 0;
    team->busy += has_work;
    if (!has_work)
        pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->lock);
    return has_work;
}

static void take_part(void *context, size_t index)
{
    struct team *team = context;
    struct search helper = team->start, *member = index ? &helper : team->lead;
    if (index) {
        helper.next_level = team->queues[index - 1];
        helper.level = helper.next_level + team->count - 1;
        helper.direction = 1;
        helper.next_count = 0;
    }
    for (bool is_busy = !index || wait_for_gift(team, member, false); is_busy;
         is_busy = wait_for_gift(team, member, true)) {
        search_spread(member);
        /* Only Ctrl-C leaves any. */
        member->next_count = 0;
    }
}

void team_spread(struct team *team, struct search *lead)
{
    lead->lead = team->lead = lead;
    team->start = *lead;
    team->busy = 1;
    parallel_for(team->helpers + 1, take_part, team);
    lead->lead = NULL;
    lead->interrupted |= progress_interrupted();
}
