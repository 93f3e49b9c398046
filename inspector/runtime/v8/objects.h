/* Reads single objects. Each function takes any address, 0 included. */
#ifndef INSPECTOR_RUNTIME_V8_OBJECTS_H
#define INSPECTOR_RUNTIME_V8_OBJECTS_H

#include "inspector/runtime/v8/vm.h"

/* What a map says about its objects. */
struct v8_kind {
    enum v8_form form;
    uint16_t type;
    uint16_t size; /* 0 if it varies */
};

/* Its form is FORM_NONE unless MAP is a map. */
struct v8_kind v8_kind_of_map(struct v8 *vm, uint64_t map);

static inline struct v8_kind v8_kind_of(struct v8 *vm, uint64_t object)
{
    return v8_kind_of_map(vm, v8_field(vm, object, 0));
}

/* OBJECT if it has this form, or else 0. */
static inline uint64_t v8_as(struct v8 *vm, uint64_t object, enum v8_form form)
{
    return v8_kind_of(vm, object).form == form ? object : 0;
}

uint64_t v8_variable_size(struct v8 *vm, uint64_t object, struct v8_kind kind);

static inline uint64_t v8_size(struct v8 *vm, uint64_t object, struct v8_kind kind)
{
    return kind.size ? kind.size : v8_variable_size(vm, object, kind);
}

/* The characters of a string. Of one that is still in pieces, these are only the first piece. */
struct v8_text {
    uint64_t data;
    uint32_t length;
    bool is_wide;
};

struct v8_text v8_text_of(struct v8 *vm, uint64_t string);

/* Reads up to CAPACITY characters from FROM on, and returns their number. */
size_t v8_text_read(struct v8 *vm, struct v8_text text, size_t from, size_t capacity,
                    uint16_t *out);

/* The start of the string in UTF-8, or NULL if it is empty or no string. The caller frees it. */
char *v8_string(struct v8 *vm, uint64_t string);
bool v8_string_is(struct v8 *vm, uint64_t string, const char *wanted);

static inline bool v8_map_is_dictionary(struct v8 *vm, uint64_t map)
{
    return v8_number(vm, map + V8_MAP_MORE_FLAGS, 4) >> 21 & 1;
}

static inline bool v8_map_is_of_prototype(struct v8 *vm, uint64_t map)
{
    return v8_number(vm, map + V8_MAP_MORE_FLAGS, 4) >> 20 & 1;
}

enum { V8_MAX_DESCRIPTORS = 1 << 10 };

static inline uint32_t v8_map_descriptor_count(struct v8 *vm, uint64_t map)
{
    return (v8_number(vm, map + V8_MAP_MORE_FLAGS, 4) >> 10) % V8_MAX_DESCRIPTORS;
}

/* Fields are numbered through the object itself, and then through its array of properties. */
struct v8_descriptor {
    uint64_t key;
    int field; /* -1 if the map has the value itself */
};

struct v8_descriptor v8_map_descriptor(struct v8 *vm, uint64_t map, uint32_t index);

/* Where an object has its own property with this name, or 0. */
uint64_t v8_property_slot(struct v8 *vm, uint64_t object, const char *name);

static inline uint64_t v8_property(struct v8 *vm, uint64_t object, const char *name)
{
    return v8_field(vm, v8_property_slot(vm, object, name), 0);
}

#endif
