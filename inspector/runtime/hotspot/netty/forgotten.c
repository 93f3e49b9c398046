/*
 * The allocators keep no list of some chunks: the adaptive one of those that are full, and the
 * pooled one of those that have one very large buffer. They only count the bytes. If the buffers of
 * such a chunk are dropped, the count exceeds what can be reached.
 */
#include "inspector/runtime/hotspot/netty/pool.h"

enum { MAX_CELLS = 4096 };

static uint64_t sum_of(struct instance adder)
{
    struct instance cells = instance_field(adder, "cells");
    uint64_t sum = (uint64_t)instance_number(adder, "base");
    for (uint32_t i = 0; i < MIN(instance_length(cells), MAX_CELLS); i++)
        sum += (uint64_t)instance_number(instance_element(cells, i), "value");
    return sum;
}

uint64_t netty_unlisted_bytes_counted(struct instance counter)
{
    return sum_of(instance_field(counter, "activeBytesHuge")) +
           sum_of(instance_field(counter, "totalCapacity"));
}

uint64_t netty_unlisted_bytes_of(struct instance chunk)
{
    return (uint32_t)(instance_flag(chunk, "unpooled") ? instance_number(chunk, "chunkSize")
                                                       : instance_number(chunk, "capacity"));
}
