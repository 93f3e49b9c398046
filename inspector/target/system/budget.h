/* How much memory whymem may take without putting anything at risk of the OOM killer. */
#ifndef INSPECTOR_TARGET_SYSTEM_BUDGET_H
#define INSPECTOR_TARGET_SYSTEM_BUDGET_H

#include <stdint.h>
#include <sys/types.h>

/*
 * Half of the free memory on the machine or under the tightest cgroup limit, whichever is less. The
 * other half is left for a growing target. PID selects the cgroup; 0 means whymem's own. PROC is
 * "/proc" except in tests. A result of 0 means that not even the symbols fit.
 */
uint64_t budget_available(const char *proc, pid_t pid);

/* Makes the process the OOM killer's first choice. Children that it starts later inherit this. */
void budget_volunteer(pid_t pid);

#endif
