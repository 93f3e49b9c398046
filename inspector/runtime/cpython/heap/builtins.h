/* The types of CPython and numpy whose own list of members does not say enough. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_BUILTINS_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_BUILTINS_H

#include "inspector/runtime/cpython/heap/heap.h"

struct builtin_field {
    uint16_t offset; /* 0 ends the list */
    enum field_use use;
    const char *name; /* NULL if it adds no step to a path */
    const char *advice;
};

struct builtin {
    const char *names[3]; /* as tp_name has it in any version */
    enum form form;
    bool is_exact; /* the form's code and these fields cover it, so nothing in it is guessed */
    struct builtin_field fields[5];
    unsigned newest;        /* the last minor version that it is for, or 0 */
    bool has_thread_locals; /* in a dict that follows its list of weak references */
    const char *advice;
};

/* NULL if there is no entry. */
const struct builtin *builtins_find(const char *name, unsigned minor);

/* Takes back the advice on bound methods where a few of them only lead to a large collection. */
void builtins_check_advice(struct tracing *tracing);

#endif
