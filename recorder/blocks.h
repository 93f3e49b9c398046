/* The side table of live blocks, by address. Nothing is added to a block itself. */
#ifndef RECORDER_BLOCKS_H
#define RECORDER_BLOCKS_H

#include "recorder/system.h"

enum { BLOCKS_FILTER_BITS = 8 };

extern struct recorder_shard shards[RECORDER_SHARDS];
extern struct recorder_block blocks_recent[RECORDER_RECENT_BLOCKS];

/* Shards go by the MiB. A thread mostly has its part of the heap, and so its lock, to itself. */
static inline size_t blocks_shard_number(uint64_t address)
{
    return (address >> 20) * HASH_FACTOR >> 56;
}

/*
 * A counting filter of each shard's sampled blocks. With it, almost no free needs to search the
 * table. The busy part of a heap uses only a few cache lines of the filter.
 */
extern uint8_t blocks_filter[RECORDER_SHARDS][1 << BLOCKS_FILTER_BITS];

static inline uint8_t *blocks_filter_at(uint64_t address)
{
    return &blocks_filter[blocks_shard_number(address)]
                         [address * HASH_FACTOR >> (64 - BLOCKS_FILTER_BITS)];
}

static inline struct recorder_block blocks_make(uint64_t address, uint64_t size, uint32_t site,
                                                uint32_t tick)
{
    return recorder_block_make(RECORDER_VERSION, address, size, site, tick);
}

/* Prefetches what blocks_add will need for a block at ADDRESS. */
void blocks_prefetch(uint64_t address);

/*
 * RECORDING is the number of the recording that the block's site belongs to. If a free was missed,
 * an older block at the same address may stay for a while. A reader uses the newer block.
 */
bool blocks_add(struct recorder_block block, uint32_t recording);

/* Returns the removed block. Its key is 0 if there was no block at ADDRESS. */
struct recorder_block blocks_remove(uint64_t address);

void blocks_release(void);

#endif
