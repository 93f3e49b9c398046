/* Which allocator serves the target's malloc. */
#ifndef INSPECTOR_HEAP_ALLOCATOR_H
#define INSPECTOR_HEAP_ALLOCATOR_H

#include "inspector/target/snapshot.h"

struct allocator {
    const char *name; /* "glibc", "jemalloc", "tcmalloc", "mimalloc", "musl", "go", "unknown" */
    char version[16]; /* empty if unknown */
    struct module *module; /* that holds it; NULL if none does */
    struct module *libc;   /* glibc, or the program if that is static; else NULL */
    const char *second;    /* another one that the program has built in, or NULL */
    const char *advice;    /* how to look into this one or the second, if whymem cannot */
};

/* A static program comes back as "unknown": only a search for glibc's arena can tell. */
void allocator_detect(const struct snapshot *snapshot, struct allocator *out);

#endif
