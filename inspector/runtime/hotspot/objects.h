/* Reads objects in the Java heap. An address in an object may be stale, so callers must check
 * it. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_OBJECTS_H
#define INSPECTOR_RUNTIME_HOTSPOT_OBJECTS_H

#include "inspector/runtime/hotspot/jvm.h"

/* The object that the field or element at ADDRESS refers to, or 0. */
uint64_t objects_read_reference(const struct jvm *jvm, uint64_t address);

/* The object that a field of the VM's own RECORD refers to, directly or through a handle. */
uint64_t objects_read_root(const struct jvm *jvm, uint64_t record, enum hotspot_item field);

/* 0 if there is no object at that address. */
uint64_t objects_class(const struct jvm *jvm, uint64_t object);

/* Where String keeps its characters. */
struct string_layout {
    uint32_t value, coder;
};

struct string_layout objects_string_layout(const struct jvm *jvm);

/* The start of a String or a char[] as UTF-8, or NULL if it is neither. The caller frees it. */
char *objects_read_text(const struct jvm *jvm, struct string_layout layout, uint64_t object);

#endif
