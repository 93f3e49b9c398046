/* The language runtime that a process is, where whymem cannot look inside it. */
#ifndef INSPECTOR_ANALYSIS_RUNTIME_H
#define INSPECTOR_ANALYSIS_RUNTIME_H

#include "inspector/target/snapshot.h"

struct runtime {
    const char *export;      /* by which it is known */
    const char *heap_advice; /* may be NULL */
    const char *map_flag;    /* what makes its JIT write a perf map */
    const char *heap_owner;  /* the name for its heap and all that this holds; may be NULL */
    bool (*is_heap)(const struct snapshot *snapshot, struct range mapping);
};

/* NULL if it is none that is known. */
const struct runtime *runtime_find(const struct snapshot *snapshot);

/* How to ask a well-known server what it keeps; NULL for any other program. */
const char *runtime_server_advice(const struct snapshot *snapshot);

#endif
