/* How much memory whymem may take without putting anything at risk of the OOM killer. */
#ifndef INSPECTOR_TARGET_BUDGET_H
#define INSPECTOR_TARGET_BUDGET_H

#include <stdint.h>
#include <sys/types.h>

/*
 * Half of the least that is free: on the machine, or under any limit of a cgroup and those
 * above it. The other half is for a target that is still growing. The cgroup is that of PID,
 * or whymem's if that is 0. PROC is "/proc" but in tests. 0 means that not even symbols fit.
 */
uint64_t budget_available(const char *proc, pid_t pid);

/* Makes the process the OOM killer's first choice. Its later children inherit that. */
void budget_volunteer(pid_t pid);

#endif
