/* The classes that a JVM has loaded, and their fields. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_CLASSES_H
#define INSPECTOR_RUNTIME_HOTSPOT_CLASSES_H

#include "inspector/runtime/hotspot/jvm.h"

/* Appends all classes except array classes. */
void classes_list(const struct jvm *jvm, class_list *out);

/* Returns a name like "java.util.HashMap$Node", or NULL for no class. The caller frees it. */
char *classes_name(const struct jvm *jvm, uint64_t class);

/* The class that a Class object stands for, or 0. */
uint64_t classes_of_mirror(const struct jvm *jvm, uint64_t mirror);

/* Whether a class or a method with this name comes with the JDK. */
bool classes_is_of_jdk(const char *name);

struct class_field {
    uint64_t name, signature; /* symbols */
    uint32_t offset;          /* in an object; for a static field, in the class's own object */
    bool is_static;
};

/* Iterates over the fields that one class declares. */
struct field_iterator {
    const struct hotspot *vm;
    uint64_t pool, next;
    uint32_t left;
};

struct field_iterator classes_fields(const struct jvm *jvm, uint64_t class);
bool classes_next_field(struct field_iterator *iterator, struct class_field *out);

/* The offset of the named field, or 0. If several superclasses declare it, the topmost wins. */
uint32_t classes_find_field(const struct jvm *jvm, uint64_t class, const char *name);

#endif
