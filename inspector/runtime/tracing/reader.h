/* Fast reads all over a snapshot, for code that visits every object of a heap. */
#ifndef INSPECTOR_RUNTIME_TRACING_READER_H
#define INSPECTOR_RUNTIME_TRACING_READER_H

#include "inspector/target/snapshot.h"

enum { READER_RECENT = 8192, READER_SHIFT = 18 };

/* Initialize it as {snapshot}. */
struct reader {
    const struct snapshot *snapshot;
    const struct extent *recent[READER_RECENT];
};

/* The copied extent with ADDRESS, or NULL. */
static ALWAYS_INLINE const struct extent *reader_extent(struct reader *reader, uint64_t address)
{
    const struct extent **recent = &reader->recent[(address >> READER_SHIFT) % READER_RECENT];
    if (__builtin_expect(*recent && range_contains((*recent)->range, address), 1))
        return *recent;
    const struct extent *extent = RANGE_FIND(&reader->snapshot->extents, address);
    return extent && extent->bytes ? *recent = extent : NULL;
}

/* The bytes if they were copied in one piece; else NULL. The reads below may still succeed. */
static ALWAYS_INLINE const uint8_t *reader_bytes(struct reader *reader, uint64_t address,
                                                 uint64_t size)
{
    const struct extent *extent = reader_extent(reader, address);
    return extent && size <= extent->range.end - address
               ? extent->bytes + (address - extent->range.start)
               : NULL;
}

/* A number of SIZE bytes, at most 8, at any address. What cannot be read is 0. */
static ALWAYS_INLINE uint64_t reader_number(struct reader *reader, uint64_t address, size_t size)
{
    const uint8_t *bytes = reader_bytes(reader, address, size);
    uint64_t number = 0, slow = 0;
    if (!bytes)
        return memory_read(&reader->snapshot->memory, address, size, &slow) ? slow : 0;
    memcpy(&number, bytes, size);
    return number;
}

static ALWAYS_INLINE uint64_t reader_word(struct reader *reader, uint64_t address)
{
    return reader_number(reader, address, sizeof(uint64_t));
}

#endif
