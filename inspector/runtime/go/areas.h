/* The memory that the Go runtime has mapped: the arenas of its heap, and its own tables. */
#ifndef INSPECTOR_RUNTIME_GO_AREAS_H
#define INSPECTOR_RUNTIME_GO_AREAS_H

#include "inspector/runtime/go/go.h"

void go_find_areas(struct runtime_instance *instance, runtime_area_list *out);

/* Whether these mappings have the vast reservations that the runtime makes when it starts. */
bool go_may_be_in(const mapping_list *mappings);

#endif
