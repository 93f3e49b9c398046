/* What a block is, as far as its contents prove it: a C++ class by its vtable, or a string. */
#ifndef INSPECTOR_OWNERSHIP_TYPES_H
#define INSPECTOR_OWNERSHIP_TYPES_H

#include "base/names.h"
#include "inspector/target/snapshot.h"

enum { TYPE_NONE, TYPE_STRING, TYPE_MAPPING, TYPE_FILE, TYPE_FIRST_CLASS };

struct types {
    const struct snapshot *snapshot;
    struct names names;
    struct map by_vtable;
    struct range no_modules; /* the widest stretch without any, where the heaps usually are */
};

struct types *types_create(const struct snapshot *snapshot);
void types_destroy(struct types *types);

uint32_t types_of_block(struct types *types, struct cursor *cursor, struct range block);

/* The same for a block that is all in one piece. */
uint32_t types_of_bytes(struct types *types, const uint8_t *bytes, uint64_t size);

/* The class whose objects hold POINTER as their vtable, or TYPE_NONE. */
uint32_t types_of_vtable(struct types *types, uint64_t pointer);

/* NULL for TYPE_NONE. */
const char *types_name(const struct types *types, uint32_t type);

#endif
