/* Finds the perf map that names a snapshot's JIT code. */
#ifndef INSPECTOR_TARGET_JIT_MAP_H
#define INSPECTOR_TARGET_JIT_MAP_H

#include "inspector/target/snapshot.h"
#include "inspector/target/system/process.h"

/* Uses the process's own perf map, if it has one that can be trusted. */
void jit_map_find(struct snapshot *snapshot, const struct process *process);

/* Uses the perf map that the user has named, instead of any other. */
struct error *jit_map_open(struct snapshot *snapshot, const char *path);

#endif
