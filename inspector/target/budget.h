/* How much memory whymem may take without putting anything at risk of the OOM killer. */
#ifndef INSPECTOR_TARGET_BUDGET_H
#define INSPECTOR_TARGET_BUDGET_H

#include <stdint.h>

/*
 * Half of the least that is free: on the machine, or under any limit of whymem's cgroup and those
 * above it. The other half is for a target that is still growing. PROC is "/proc" but in tests.
 */
uint64_t budget_available(const char *proc);

#endif
