/* The language runtime that a process is, where whymem cannot look inside it. */
#ifndef INSPECTOR_ANALYSIS_RUNTIME_H
#define INSPECTOR_ANALYSIS_RUNTIME_H

#include "inspector/target/snapshot.h"

struct runtime {
    const char *export;      /* by which it is known */
    const char *heap_advice; /* may be NULL */
    const char *map_flag;    /* what makes its JIT write a perf map */
};

/* NULL if it is none that is known. */
const struct runtime *runtime_find(const struct snapshot *snapshot);

#endif
