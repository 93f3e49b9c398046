/* What a block is, as far as its contents prove it: a C++ class by its vtable, or a string. */
#ifndef INSPECTOR_OWNERSHIP_TYPES_H
#define INSPECTOR_OWNERSHIP_TYPES_H

#include "base/names.h"
#include "inspector/target/snapshot.h"

enum { TYPE_NONE, TYPE_STRING, TYPE_MAPPING, TYPE_FILE, TYPE_FIRST_CLASS };

/* What the DWARF says that a block has. */
struct block_type {
    uint32_t name, type; /* among the names, and in the DWARF */
    uint32_t offset;     /* of the first object */
    uint64_t size;       /* of each */
    bool is_array;
};

struct types {
    const struct snapshot *snapshot;
    struct names names;
    struct map by_vtable;
    struct range no_modules; /* the widest stretch without any, where the heaps usually are */

    /* The typed walk fills these in. */
    VECTOR(struct block_type) of_blocks;
    struct map block_type_numbers; /* from 1 */
    struct map classes;            /* from a vtable to its type in the DWARF, or 0 */
    struct map containers;         /* from a link's type and place to the type around it, or 0 */
};

struct types *types_create(const struct snapshot *snapshot);
void types_destroy(struct types *types);

uint32_t types_of_block(struct types *types, struct cursor *cursor, struct range block);

/* The same for a block that is all in one piece. */
uint32_t types_of_bytes(struct types *types, const uint8_t *bytes, uint64_t size);

/* The parts of that which change nothing, so that any thread may call them. */
bool types_is_string(const uint8_t *bytes, uint64_t size);

static inline bool types_may_be_vtable(const struct types *types, uint64_t word)
{
    return word && !(word >> 56) && !range_contains(types->no_modules, word);
}

/* The class whose objects hold POINTER as their vtable, or TYPE_NONE. */
uint32_t types_of_vtable(struct types *types, uint64_t pointer);

/* The whole name of that class, or NULL. The caller frees it. */
char *types_name_vtable(const struct snapshot *snapshot, uint64_t pointer);

/* NULL for TYPE_NONE. */
const char *types_name(const struct types *types, uint32_t type);

#endif
