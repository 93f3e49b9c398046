/* Opens a descriptor inside another namespace. A short-lived thread enters it, so whymem stays. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>

#include "base/file.h"
#include "inspector/target/outside/parts.h"

bool namespace_is_own(pid_t tid, const char *type)
{
    AUTO_FREE char *theirs = file_read_link("/proc/%d/ns/%s", tid, type);
    AUTO_FREE char *own = file_read_link("/proc/self/ns/%s", type);
    /* A kernel without this type of namespace has neither link. */
    return !own || (theirs && strcmp(theirs, own) == 0);
}

struct visit {
    int namespace, result;
    int (*open_there)(void);
};

static void *run_visit(void *context)
{
    struct visit *visit = context;
    if (setns(visit->namespace, 0) == 0)
        visit->result = visit->open_there();
    return NULL;
}

int namespace_open(pid_t tid, const char *type, int (*open_there)(void))
{
    if (namespace_is_own(tid, type))
        return open_there();
    AUTO_FREE char *path = format_text("/proc/%d/ns/%s", tid, type);
    AUTO_CLOSE int namespace = open(path, O_RDONLY | O_CLOEXEC);
    struct visit visit = {namespace, -1, open_there};
    pthread_t thread;
    if (namespace >= 0 && pthread_create(&thread, NULL, run_visit, &visit) == 0)
        pthread_join(thread, NULL);
    return visit.result;
}
