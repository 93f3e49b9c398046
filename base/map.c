#include "base/map.h"

#include "base/budgeted.h"

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 64;
    map->slots = budgeted_allocate_zeroed(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].used)
            *map_probe(map, old.slots[i].key) = old.slots[i];
    map_deinit(&old);
}

void map_put(struct map *map, uint64_t key, uint32_t value)
{
    if (!map->slots || map->count >= map->capacity / 2)
        grow(map);
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->used;
    *slot = (struct map_slot){key, value, true};
}

void map_deinit(struct map *map)
{
    budgeted_free(map->slots, map->capacity * sizeof *map->slots);
    *map = (struct map){0};
}
