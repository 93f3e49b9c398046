#include "inspector/target/system/container.h"

#include "inspector/target/system/cgroup.h"
#include "inspector/target/system/proc.h"

#define HEX_DIGITS "0123456789abcdef"

/* `docker ps` shows 12 digits, and `crictl ps` 13. */
enum { SHORTEST_ID = 12, WHOLE_ID = 64 };

const char *container_id_in(const char *text)
{
    const char *scheme = strstr(text, "://"), *id = scheme ? scheme + strlen("://") : text;
    size_t length = strspn(id, HEX_DIGITS);
    return !id[length] && length >= SHORTEST_ID && length <= WHOLE_ID ? id : NULL;
}

/* The last id in PATH, as in "/docker/ID" or "/cri-containerd-ID.scope"; or NULL. */
static const char *find_id(const char *path)
{
    const char *found = NULL;
    for (const char *at = path; at && *at;) {
        size_t length = strspn(at, HEX_DIGITS), before = strlen("conmon-");
        /* The monitor of CRI-O and Podman has a cgroup of its own, with the same id. */
        bool is_monitor = (size_t)(at - path) >= before && starts_with(at - before, "conmon-");
        found = length == WHOLE_ID && !is_monitor ? at : found;
        at += MAX(length, 1);
    }
    return found;
}

void container_cut_path(char *path)
{
    const char *id = find_id(path);
    if (id)
        path[(size_t)(id - path) + strcspn(id, "/")] = '\0';
}

struct error *container_find(const char *id, pid_t *out)
{
    pid_list all = {0};
    AUTO_FREE char *whole = NULL;
    bool is_ambiguous = false;
    uint64_t oldest = UINT64_MAX;
    proc_list(0, &all);
    VECTOR_EACH (pid, &all) {
        AUTO_FREE char *path = *pid == getpid() ? NULL : cgroup_path_of(*pid);
        const char *found = find_id(path);
        struct proc_stat stat;
        if (!found || !starts_with(found, id) || !proc_read_stat(*pid, &stat) ||
            (stat.state == 'Z' && stat.threads <= 1))
            continue;
        whole = whole ? whole : xstrndup(found, WHOLE_ID);
        is_ambiguous |= !starts_with(found, whole);
        *out = stat.start_time < oldest ? *pid : *out;
        oldest = MIN(oldest, stat.start_time);
    }
    VECTOR_DEINIT(&all);
    if (is_ambiguous)
        return error_create(ERROR_NO_TARGET,
                            "the ids of several containers begin with %s. Give the whole id", id);
    return whole ? NULL
                 : error_create(ERROR_NO_TARGET,
                                "no running container has the id %s, and no process has that name. "
                                "Check the id with `docker ps` or `crictl ps`, and run whymem on "
                                "the container's host",
                                id);
}
