/* The side table of live blocks, by address. Nothing is added to a block itself. */
#ifndef RECORDER_BLOCKS_H
#define RECORDER_BLOCKS_H

#include "recorder/system.h"

enum { BLOCKS_FILTER_BITS = 8 };

extern struct recorder_shard shards[RECORDER_SHARDS];
extern struct recorder_block blocks_recent[RECORDER_RECENT_BLOCKS];

/* By the MiB, since a thread mostly has its stretch of the heap, and so the lock, to itself. */
static inline size_t blocks_shard_number(uint64_t address)
{
    return (address >> 20) * HASH_FACTOR >> 56;
}

/*
 * Counts each shard's sampled blocks by a hash, which spares nearly every free the table. The busy
 * part of a heap uses only a few lines of it.
 */
extern uint8_t blocks_filter[RECORDER_SHARDS][1 << BLOCKS_FILTER_BITS];

static inline uint8_t *blocks_filter_at(uint64_t address)
{
    return &blocks_filter[blocks_shard_number(address)]
                         [address * HASH_FACTOR >> (64 - BLOCKS_FILTER_BITS)];
}

/* For the addition of a block at ADDRESS. */
void blocks_prefetch(uint64_t address);

/*
 * RECORDING is the one that its site belongs to. A block at the same address, whose end was missed,
 * may stay for a while: a reader takes the later of the two.
 */
bool blocks_add(struct recorder_block block, uint32_t recording);

/* Returns what was there, whose key is 0 if that was nothing. */
struct recorder_block blocks_remove(uint64_t address);

void blocks_release(void);

#endif
