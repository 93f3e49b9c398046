/* The classes that a JVM has loaded, and their fields. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_CLASSES_H
#define INSPECTOR_RUNTIME_HOTSPOT_CLASSES_H

#include "inspector/runtime/hotspot/jvm.h"

/* Appends every class but those of arrays. */
void classes_list(const struct jvm *jvm, class_list *out);

/* "java.util.HashMap$Node", or NULL if that is no class. The caller frees it. */
char *classes_name(const struct jvm *jvm, uint64_t class);

/* Whether a class or a method with this name comes with the JDK. */
bool classes_is_of_jdk(const char *name);

struct class_field {
    uint64_t name, signature; /* symbols */
    uint32_t offset;          /* in an object; for a static field, in the class's own object */
    bool is_static;
};

/* Goes through the fields that one class declares. */
struct field_iterator {
    const struct hotspot *vm;
    uint64_t pool, next;
    uint32_t left;
};

struct field_iterator classes_fields(const struct jvm *jvm, uint64_t class);
bool classes_next_field(struct field_iterator *iterator, struct class_field *out);

/* The offset of the field with this name that the topmost of CLASS's ancestors declares, or 0. */
uint32_t classes_find_field(const struct jvm *jvm, uint64_t class, const char *name);

#endif
