#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/common.h"

/* Memory bandwidth limits the speed, and a large host needs its cores for other work. */
enum { MAX_WORKERS = 8 };

struct pool {
    size_t count;
    atomic_size_t next;
    void (*job)(void *context, size_t index);
    void *context;
    cpu_set_t cores;
};

static void run_jobs(struct pool *pool)
{
    for (size_t index; (index = atomic_fetch_add(&pool->next, 1)) < pool->count;)
        pool->job(pool->context, index);
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    sched_setaffinity(0, sizeof pool->cores, &pool->cores);
    run_jobs(pool);
    return NULL;
}

size_t parallel_width(void)
{
    cpu_set_t cores = {0};
    sched_getaffinity(0, sizeof cores, &cores);
    return (size_t)MIN(MAX(CPU_COUNT(&cores), 1), MAX_WORKERS);
}

void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context)
{
    struct pool pool = {.count = count, .job = job, .context = context};
    sched_getaffinity(0, sizeof pool.cores, &pool.cores);
    size_t wanted = MIN(count, parallel_width());

    /* Without this affinity, a new thread may wait on its creator's core for many milliseconds. */
    cpu_set_t others = pool.cores;
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);

    pthread_t workers[MAX_WORKERS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&workers[started], &attributes, work, &pool) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    run_jobs(&pool);
    while (started)
        pthread_join(workers[--started], NULL);
}
