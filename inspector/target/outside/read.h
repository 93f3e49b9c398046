/* Collects a running process's outside memory. It stops nothing, and reads no file's contents. */
#ifndef INSPECTOR_TARGET_OUTSIDE_READ_H
#define INSPECTOR_TARGET_OUTSIDE_READ_H

#include "inspector/target/outside.h"
#include "inspector/target/system/cgroup.h"
#include "inspector/target/system/mapping.h"

/* TID is a thread of PID that has not exited, and MAPPINGS have their sizes. CGROUP decides whether
 * the tmpfs mounts and the open files are worth a look. If it is NULL, they are left out.
 * Pipes that were just made are measured after a short wait, or else not at all. */
void outside_read(pid_t pid, pid_t tid, const mapping_list *mappings, const struct cgroup *cgroup,
                  bool may_wait, struct outside *out);

/* For several processes: what one of them has open or mapped, and then, once their objects are
 * joined and normalized, what is only in the mounts and the IPC namespace of TID. */
void outside_read_own(pid_t pid, pid_t tid, const mapping_list *mappings,
                      const struct cgroup *cgroup, struct outside *out);
void outside_read_loose(pid_t tid, uint64_t anonymous_bytes, const struct cgroup *cgroup,
                        struct outside *joined);

#endif
