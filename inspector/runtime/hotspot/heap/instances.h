/* Reads the fields of objects by their names, for code that knows a library's classes. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_INSTANCES_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_INSTANCES_H

#include "inspector/runtime/hotspot/heap/marking/marking.h"

struct instance_reader {
    struct marking *marking;
    struct map offsets; /* by shape and name */
};

/* A null reference has no shape. Everything that is read from it is zero or null in turn. */
struct instance {
    struct instance_reader *reader;
    uint64_t address;
    const struct shape *shape;
};

struct instance instance_at(struct instance_reader *reader, uint64_t address);

/* Each NAME is a string literal. A field that is missing, or has another type, reads as zero. */
uint32_t instance_offset(struct instance object, const char *name);
bool instance_has(struct instance object, const char *name);
struct instance instance_field(struct instance object, const char *name);
int64_t instance_number(struct instance object, const char *name); /* an int or a long */
bool instance_flag(struct instance object, const char *name);

/* The record of a reference field, or NULL. */
const struct shape_field *instance_find_reference(struct instance object, const char *name);

/* 0 unless it is an array. */
uint32_t instance_length(struct instance array);

/* These give null or zero for an index beyond the array. The number is not sign-extended. */
struct instance instance_element(struct instance array, uint64_t index);
uint64_t instance_number_at(struct instance array, uint64_t index);

#endif
