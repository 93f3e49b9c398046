/* What whymem knows of Go's standard library: its containers, and the usual cures for its leaks. */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_LIBRARY_H
#define INSPECTOR_RUNTIME_GO_HEAP_LIBRARY_H

#include <stdbool.h>

/* A field of one of the library's types. It is left out of paths, unless it is shown. */
struct go_rule {
    const char *type;  /* a pattern for fnmatch */
    const char *field; /* NULL for any */
    const char *noun;  /* if the field has the container's elements */
    bool is_shown;
    const char *advice;
};

/* Whether the type is only a part of one of the library's containers. */
bool go_is_internal_type(const char *type);

/* These return NULL if nothing is known. Each advice reads on from "If so, ". */
const struct go_rule *go_rule_for_field(const char *type, const char *field);
/* NAME is that of the global. Without symbols, it is that of a function which uses the global. */
const char *go_advise_on_global(const char *name);
/* FUNCTION is the one that the goroutines are named after. This never returns NULL. */
const char *go_advise_on_wait(const char *reason, const char *function);

extern const char go_map_advice[], go_slice_advice[], go_buffer_advice[], go_channel_advice[],
    go_small_part_advice[], go_context_advice[], go_mapping_advice[];

#endif
