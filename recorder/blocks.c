/*
 * A new block goes into a small array of recent blocks, which stays in the processor's cache. Most
 * blocks are freed while they are there. A displaced block moves to its shard's hash table. That
 * table uses linear probing and is at most two thirds full, so each block costs 24 to 34 bytes.
 */
#include "recorder/blocks.h"

struct recorder_shard shards[RECORDER_SHARDS];
SHARED_TABLE struct recorder_block blocks_recent[RECORDER_RECENT_BLOCKS] PAGE_ALIGNED;
uint8_t blocks_filter[RECORDER_SHARDS][1 << BLOCKS_FILTER_BITS] PAGE_ALIGNED;

struct table {
    struct recorder_block *slots;
    uint64_t capacity;
};

static uint64_t address_of(struct recorder_block block)
{
    return recorder_block_address(RECORDER_VERSION, block);
}

static struct recorder_shard *shard_of(uint64_t address)
{
    return &shards[blocks_shard_number(address)];
}

static struct recorder_block *recent_of(const struct recorder_shard *shard)
{
    return &blocks_recent[(shard - shards) << RECORDER_RECENT_BITS];
}

static struct recorder_block *recent_slot(const struct recorder_shard *shard, uint64_t address)
{
    return recent_of(shard) + (address * HASH_FACTOR >> (64 - RECORDER_RECENT_BITS));
}

static struct table table_of(recorder_area area)
{
    return (struct table){&AT(struct recorder_block, recorder_area_address(area)),
                          recorder_area_bytes(area) / sizeof(struct recorder_block)};
}

static uint64_t home_index(struct table table, uint64_t address)
{
    return (address * HASH_FACTOR >> 32) * table.capacity >> 32;
}

static uint64_t next_index(struct table table, uint64_t index)
{
    return index + 1 == table.capacity ? 0 : index + 1;
}

/* The slot that has ADDRESS, or the empty one where it belongs. A table is never full. */
static uint64_t find(struct table table, uint64_t address)
{
    uint64_t index = home_index(table, address);
    while (table.slots[index].key && address_of(table.slots[index]) != address)
        index = next_index(table, index);
    return index;
}

static void put(struct recorder_block *slot, struct recorder_block block)
{
    STORE(slot->key, 0);
    STORE(slot->rest, block.rest);
    STORE(slot->key, block.key);
}

/* Resizes the shard's table so that it is a little under half full, if the cap allows. */
OUT_OF_LINE static void resize(struct recorder_shard *shard)
{
    recorder_area old_area = shard->blocks;
    uint64_t bytes = shard->count * sizeof(struct recorder_block) * 17 / 8;
    bytes = system_whole_pages(bytes + 1);
    recorder_area area = system_map(bytes, bytes < recorder_area_bytes(old_area));
    if (!area)
        return;
    struct table old = table_of(old_area), table = table_of(area);
    for (uint64_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            table.slots[find(table, address_of(old.slots[i]))] = old.slots[i];
    STORE(shard->blocks, area);
    system_unmap(old_area);
}

/* The caller holds the shard's lock. A counter that reaches its maximum stays there. */
static inline void count_in_filter(uint64_t address, int change)
{
    if (!LOAD(header.sample_bytes))
        return;
    uint8_t *counter = blocks_filter_at(address);
    if (*counter != UINT8_MAX)
        STORE(*counter, (uint8_t)(*counter + change));
}

void blocks_prefetch(uint64_t address)
{
    struct recorder_shard *shard = shard_of(address);
    struct table table = table_of(LOAD(shard->blocks));
    struct recorder_block displaced = {LOAD(recent_slot(shard, address)->key), 0};
    const void *home = table.slots + home_index(table, address_of(displaced));
    __builtin_prefetch(displaced.key ? home : shard, 1);
}

OUT_OF_LINE static bool add_to_table(struct recorder_shard *shard, struct recorder_block block)
{
    if (UNLIKELY(shard->count * UINT64_C(3) >= table_of(shard->blocks).capacity * 2))
        resize(shard);
    struct table table = table_of(shard->blocks);
    if (shard->count * UINT64_C(8) >= table.capacity * 7)
        return false;
    struct recorder_block *slot = &table.slots[find(table, address_of(block))];
    if (slot->key)
        count_in_filter(address_of(block), -1);
    shard->count += !slot->key;
    put(slot, block);
    return true;
}

bool blocks_add(struct recorder_block block, uint32_t recording)
{
    uint64_t address = address_of(block);
    struct recorder_shard *shard = shard_of(address);
    struct recorder_block *place = recent_slot(shard, address);
    if (!system_lock(&shard->lock))
        return false;
    bool is_repeat = address_of(*place) == address;
    bool has_room = recording == LOAD(recording_number) &&
                    (!place->key || is_repeat || add_to_table(shard, *place));
    if (LIKELY(has_room)) {
        if (LIKELY(!is_repeat))
            count_in_filter(address, 1);
        shard->recent_count += !place->key;
        put(place, block);
    }
    system_unlock(&shard->lock);
    return has_room;
}

/* Moves back each later block that a lookup could no longer reach across the gap. */
static void close_gap(struct table table, uint64_t gap)
{
    for (uint64_t index = next_index(table, gap); table.slots[index].key;
         index = next_index(table, index)) {
        uint64_t home = home_index(table, address_of(table.slots[index]));
        /* Unsigned differences compare correctly even where the probe wraps around. */
        if (index - home >= index - gap) {
            put(&table.slots[gap], table.slots[index]);
            gap = index;
        }
    }
    STORE(table.slots[gap].key, 0);
}

OUT_OF_LINE static struct recorder_block remove_from_table(struct recorder_shard *shard,
                                                           uint64_t address)
{
    struct table table = table_of(shard->blocks);
    uint64_t index = table.capacity ? find(table, address) : 0;
    if (!table.capacity || !table.slots[index].key)
        return (struct recorder_block){0};
    struct recorder_block block = table.slots[index];
    close_gap(table, index);
    if (UNLIKELY(--shard->count * UINT64_C(4) + system_page_bytes() / sizeof block <
                 table.capacity))
        resize(shard);
    return block;
}

struct recorder_block blocks_remove(uint64_t address)
{
    struct recorder_shard *shard = shard_of(address);
    struct recorder_block *place = recent_slot(shard, address);
    struct table table = table_of(LOAD(shard->blocks));
    if (address_of((struct recorder_block){LOAD(place->key), 0}) != address)
        __builtin_prefetch(table.slots + home_index(table, address), 1);
    if (!system_lock(&shard->lock))
        return (struct recorder_block){0};
    struct recorder_block block = *place;
    if (address_of(block) == address) {
        STORE(place->key, 0);
        shard->recent_count--;
    } else {
        block = remove_from_table(shard, address);
    }
    if (block.key)
        count_in_filter(address, -1);
    system_unlock(&shard->lock);
    return block;
}

void blocks_release(void)
{
    for (struct recorder_shard *shard = shards; shard < shards + RECORDER_SHARDS; shard++) {
        if (!system_lock(&shard->lock))
            continue;
        recorder_area area = shard->blocks;
        STORE(shard->blocks, 0);
        for (size_t i = 0; shard->recent_count && i < 1 << RECORDER_RECENT_BITS; i++)
            STORE(recent_of(shard)[i].key, 0);
        shard->count = shard->recent_count = 0;
        system_unlock(&shard->lock);
        system_unmap(area);
    }
    system_clear(blocks_recent, sizeof blocks_recent);
    system_clear(blocks_filter, sizeof blocks_filter);
}
