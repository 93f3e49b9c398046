/*
 * The chunks of AdaptiveByteBufAllocator. A chunk for small buffers has equal segments, and a list
 * of the free ones. Any other chunk hands out its bytes in order, counts its buffers, and is reused
 * only when all of them have been released.
 */
#include "inspector/runtime/hotspot/netty/pool.h"

enum { MAX_SEGMENTS = 1 << 16 };

static uint64_t start_of(struct instance buffer)
{
    return (uint32_t)(instance_has(buffer, "startIndex") ? instance_number(buffer, "startIndex")
                                                         : instance_number(buffer, "adjustment"));
}

/* The field has twice the count, or an odd number for none. Later releases have it in a box. */
static int64_t count_references(struct instance object)
{
    struct instance box = instance_field(object, "refCnt");
    int64_t value = box.shape ? instance_number(box, "value") : instance_number(object, "refCnt");
    return value % 2 ? 0 : value / 2;
}

static bool read_segments(struct chunk *chunk)
{
    struct instance list = instance_field(chunk->object, "freeList"),
                    offsets = instance_field(list, "array");
    uint64_t size = (uint32_t)instance_number(chunk->object, "segmentSize");
    uint64_t count = size ? range_size(chunk->range) / size : 0, free_count = 0;
    if (!count || count > MAX_SEGMENTS || instance_length(offsets) < count ||
        instance_length(offsets) > MAX_SEGMENTS)
        return false;
    AUTO_FREE bool *is_free = xcalloc(count, sizeof *is_free);
    uint64_t first = (uint64_t)instance_number(list, "consumerIndex"),
             queued = (uint64_t)instance_number(list, "producerIndex") - first;
    for (uint64_t i = 0; i < MIN(queued, count); i++) {
        uint64_t offset = instance_number_at(offsets, (first + i) % instance_length(offsets));
        if (offset % size == 0 && offset / size < count)
            is_free[offset / size] = true;
    }
    for (uint64_t i = 0; i < count; i++) {
        free_count += is_free[i];
        if (!is_free[i])
            VECTOR_PUSH(&chunk->taken, (struct taken){{i * size, (i + 1) * size}, true});
    }
    /* The pool has one reference, unless it has given the chunk up. */
    uint64_t of_pool = (uint64_t)count_references(chunk->object) - (count - free_count);
    chunk->conflicts += free_count != queued || of_pool > 1;
    return true;
}

static struct range locate_segment(const struct chunk *chunk, struct instance user)
{
    uint64_t start = start_of(user);
    return (struct range){start, start + (uint32_t)instance_number(chunk->object, "segmentSize")};
}

static bool read_in_order(struct chunk *chunk)
{
    uint64_t end = (uint32_t)instance_number(chunk->object, "allocatedBytes");
    if (end)
        VECTOR_PUSH(&chunk->taken, (struct taken){{0, end}, false});
    return instance_has(chunk->object, "allocatedBytes") && instance_has(chunk->object, "refCnt");
}

static struct range locate_in_order(const struct chunk *chunk, struct instance user)
{
    (void)chunk;
    uint64_t start = start_of(user);
    return (struct range){start, start + (uint32_t)MAX(instance_number(user, "maxFastCapacity"),
                                                       instance_number(user, "length"))};
}

/* Whether the pool still has a reference is not recorded, so this may count one buffer too few. */
static struct buffer_count count_in_order(const struct chunk *chunk)
{
    return (struct buffer_count){chunk->object.address, count_references(chunk->object) - 1};
}

bool netty_open_adaptive_chunk(struct chunk *chunk)
{
    static const struct chunk_layout segments = {read_segments, locate_segment, NULL, false},
                                     in_order = {read_in_order, locate_in_order, count_in_order,
                                                 true};
    struct instance object = chunk->object, delegate = instance_field(object, "delegate");
    chunk->layout = ends_with(object.shape->name, "$Chunk")              ? &in_order
                    : ends_with(object.shape->name, "$SizeClassedChunk") ? &segments
                                                                         : NULL;
    /* A released buffer may still point at a chunk whose memory has been freed. */
    return chunk->layout && instance_flag(object, "pooled") && count_references(delegate) > 0 &&
           netty_place_chunk(chunk,
                             instance_has(delegate, "array") ? instance_field(delegate, "array")
                                                             : instance_field(delegate, "buffer"),
                             0, instance_number(object, "capacity"));
}
