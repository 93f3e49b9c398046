/* Finds a container by its id. Docker, containerd, CRI-O and Podman all name its cgroup after it.
 */
#ifndef INSPECTOR_TARGET_SYSTEM_CONTAINER_H
#define INSPECTOR_TARGET_SYSTEM_CONTAINER_H

#include <sys/types.h>

#include "base/error.h"

/* The id in TEXT, which may begin as "containerd://" does; or NULL if TEXT has no such form. */
const char *container_id_in(const char *text);

/* Finds the oldest process of the one container whose id begins with ID. */
struct error *container_find(const char *id, pid_t *out);

/* Cuts the path of a cgroup down to that of the innermost container on it, if there is one. */
void container_cut_path(char *path);

#endif
