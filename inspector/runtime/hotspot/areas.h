/* The parts of the address space that a JVM has mapped for itself. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_AREAS_H
#define INSPECTOR_RUNTIME_HOTSPOT_AREAS_H

#include "inspector/runtime/hotspot/classes.h"

/* Finds the heap, code cache, metaspace and some small areas, in address order. */
void jvm_areas_find(const struct jvm *jvm, const class_list *classes, runtime_area_list *out);

/* Adds the collector's tables, whose positions are inferred. None overlaps FOREIGN. */
void jvm_areas_add_tables(const struct runtime_instance *instance, const range_list *foreign,
                          runtime_area_list *areas);

/* Appends the resident pages of ZGC's heap that an earlier view also maps. Normalizes OUT. */
void jvm_areas_find_repeats(const struct snapshot *snapshot, range_list *out);

#endif
