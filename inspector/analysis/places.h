/*
 * The shape of what each owner holds. A place stands for all nodes that are reached alike: the
 * entries of one table, say, or the buffers of those entries. Places form a small tree under each
 * owner, into which lists and trees of any length fold.
 */
#ifndef INSPECTOR_ANALYSIS_PLACES_H
#define INSPECTOR_ANALYSIS_PLACES_H

#include "inspector/analysis/types.h"

/* Instead of a pointer's offset, for a holder that looks like an array. */
enum { FIELD_ELEMENT = 0x7fff };
/* The same for a block in a list of free ones, whose contents are dead. */
enum { FIELD_OF_POOL = FIELD_ELEMENT - 1 };

struct tally {
    uint64_t blocks, bytes, resident_bytes; /* the bytes are of blocks and mappings */
    uint64_t mapped_bytes, mapped_resident_bytes;
    uint64_t file_bytes; /* the resident part of the files that Java objects map */
};

/* How a node is reached from a node of the parent place, and what it is. */
struct step_key {
    uint32_t parent, type;
    uint64_t size;
    uint16_t field;
    bool weak;
};

struct place {
    struct step_key key; /* of its first node. An owner's own place has the parent 0 */
    uint32_t owner;
    uint32_t first_child, next_sibling; /* heaviest first; 0 ends the list */
    uint16_t depth, java_depth;         /* the Java steps come first, and have no nodes */
    uint32_t holder_type;               /* of the Java object that it is below, or TYPE_NONE */
    bool folded; /* some of its nodes are reached from it, or from a place below it */
    uint64_t smallest, largest;
    struct tally own, total; /* the total has the places below it too */
};

enum { PLACE_CACHE_SIZE = 1 << 13 };

struct places {
    VECTOR(struct place) list; /* the first is unused; then the owners' own, by number */
    size_t limit;
    struct map children;
    struct place_cache_entry {
        uint64_t key, size;
        uint32_t place;
    } cache[PLACE_CACHE_SIZE];
};

void places_init(struct places *places, size_t owner_count);
void places_deinit(struct places *places);

static inline uint32_t places_of_owner(uint32_t owner)
{
    return owner + 1;
}

static inline unsigned places_native_depth(const struct place *place)
{
    return place->depth - place->java_depth;
}

/* A new place for a Java step, whose LABEL is among the types' names. */
uint32_t places_add_java(struct places *places, uint32_t parent, uint32_t label,
                         uint32_t holder_type);

uint32_t places_find_slowly(struct places *places, const struct step_key *key);

/* The place of a node that is reached this way. */
static inline uint32_t places_find(struct places *places, const struct step_key *key)
{
    uint64_t packed = (uint64_t)key->parent << 40 | (uint64_t)key->type << 16 |
                      (uint64_t)key->field << 1 | key->weak;
    /* Neighbouring sizes get neighbouring entries, which keeps the usual ones in few cache lines.
     */
    uint64_t hash = (packed * UINT64_C(0x9e3779b97f4a7c15) >> 40) + key->size / 16;
    struct place_cache_entry *entry = &places->cache[hash % PLACE_CACHE_SIZE];
    if (entry->key != packed || entry->size != key->size)
        *entry = (struct place_cache_entry){packed, key->size, places_find_slowly(places, key)};
    return entry->place;
}

/* Sums the totals and orders the children, once every node has its place. */
void places_finish(struct places *places);

void tally_add(struct tally *sum, const struct tally *more);

/* "TlsSession", "8,200-byte block", "~ 56-byte block x12,288". The caller frees it. */
char *places_label(const struct place *place, const struct types *types);

/* Appends the labels from below PLACE down to where most of its bytes are, or its resident ones
 * that are not files. */
void places_heaviest_path(const struct places *places, const struct types *types, uint32_t place,
                          bool by_resident, string_list *path);

#endif
