/*
 * The program's types. Most come from the descriptors that reflection uses, which every type has
 * that is allocated with pointers in it. The others come from the DWARF.
 */
#ifndef INSPECTOR_RUNTIME_GO_PROGRAM_TYPES_H
#define INSPECTOR_RUNTIME_GO_PROGRAM_TYPES_H

#include "inspector/runtime/go/program/program.h"

/* As reflect.Kind numbers them. The numbers come before the first. */
enum go_kind {
    GO_NUMBER,
    GO_ARRAY = 17,
    GO_CHANNEL,
    GO_FUNCTION,
    GO_INTERFACE,
    GO_MAP,
    GO_POINTER,
    GO_SLICE,
    GO_STRING,
    GO_STRUCT,
    GO_UNSAFE_POINTER,
};

struct go_field {
    const char *name;
    uint64_t offset;
    struct go_type *type; /* never NULL */
};

struct go_type {
    uint32_t number;
    enum go_kind kind;
    const char *name;             /* "main.Session" */
    uint64_t descriptor;          /* 0 if it has none */
    uint64_t size, pointer_bytes; /* no pointer lies beyond the second */
    bool has_methods;             /* of an interface */
    bool is_direct;               /* an interface holds the value itself, and no pointer to it */

    /* Use go_type_target and go_type_fields for these. */
    bool is_expanded;
    uint32_t debug_type;
    struct go_type *target;
    VECTOR(struct go_field) fields;
};

struct go_types {
    struct go_program *program;
    VECTOR(struct go_type *) list;
    struct map by_descriptor, by_debug_type;
    uint64_t fields_left;
};

/* The beginning of each descriptor. */
struct go_descriptor {
    uint64_t size, pointer_bytes;
    uint32_t hash;
    uint8_t flags, alignment, field_alignment, kind;
    uint64_t equal, mask;
    uint32_t name, pointer_type;
};

void go_types_init(struct go_types *types, struct go_program *program);
void go_types_deinit(struct go_types *types);

bool go_descriptor_is_plausible(const struct go_descriptor *descriptor);
/* The address of its bits, one for each word; or 0 if the runtime builds them only on demand. */
uint64_t go_descriptor_mask(struct go_program *program, const struct go_descriptor *descriptor);

/* These return NULL if there is no such type. A type lives as long as TYPES. */
struct go_type *go_type_at(struct go_types *types, uint64_t address);
struct go_type *go_type_named(struct go_types *types, const char *name);
struct go_type *go_type_from_debug(struct go_types *types, const struct go_module *module,
                                   uint32_t number);
/* What the closures of the function at CODE capture, by the DWARF. It makes a new type each time.
 */
struct go_type *go_type_of_closure(struct go_types *types, const struct go_module *module,
                                   uint64_t code);

/* Whether the compiler has made it for a closure: the address of the code, and the variables. */
static inline bool go_type_is_closure(const struct go_type *type)
{
    return starts_with(type->name, "struct { F uintptr") ||
           starts_with(type->name, "struct { .F uintptr");
}

/* Its name as its descriptor spells it, which go_type_named takes. The caller frees it. */
char *go_type_spelling(struct go_program *program, const struct go_type *type);

/* What a pointer, slice, array or channel has; for a map, its buckets or groups. May be NULL. */
struct go_type *go_type_target(struct go_types *types, struct go_type *type);
/* Fills in the fields of a struct, which are in the order of their offsets. */
void go_type_expand(struct go_types *types, struct go_type *type);
/* TYPE may be NULL. Returns NULL if it has no such field. */
const struct go_field *go_type_field(struct go_types *types, struct go_type *type,
                                     const char *name);

/* The bits for the first 64 words of an endless array of the type. They are 0 if unknown. */
uint64_t go_repeat_mask(struct go_program *program, const struct go_descriptor *descriptor);

#endif
