/* A hash map from 64-bit keys to indexes into the caller's array. A zeroed map is empty. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/common.h"

#define MAP_ABSENT UINT32_MAX

struct map_slot {
    uint64_t key;
    uint32_t value;
    bool used;
};

struct map {
    struct map_slot *slots;
    size_t count, capacity; /* the capacity is zero or a power of two */
};

/* The slot that holds KEY, or the free slot where KEY belongs. The capacity must not be 0. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    size_t index = ((key ^ (key >> 29)) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    for (;; index++) {
        struct map_slot *slot = &map->slots[index & (map->capacity - 1)];
        if (!slot->used || slot->key == key)
            return slot;
    }
}

/* The value for KEY, or MAP_ABSENT. */
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    if (!map->count)
        return MAP_ABSENT;
    const struct map_slot *slot = map_probe(map, key);
    return slot->used ? slot->value : MAP_ABSENT;
}

void map_put(struct map *map, uint64_t key, uint32_t value);
void map_deinit(struct map *map);

#endif
