/* What the readers of Netty's pools share. It is private to this folder. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_NETTY_POOL_H
#define INSPECTOR_RUNTIME_HOTSPOT_NETTY_POOL_H

#include "inspector/runtime/hotspot/heap/instances.h"

/* A live ByteBuf, or an entry in a thread's cache. */
struct user {
    uint64_t chunk, object;
    uint32_t step;
    bool is_cache;
    bool may_be_dead; /* a stale word on a stack may have led to it */
};

/* A range of a chunk that is not free, as offsets. */
struct taken {
    struct range range;
    bool is_one_buffer; /* otherwise the pool has no record of the borders within it */
};

struct chunk {
    struct range range;
    struct instance object, array; /* only a chunk of heap buffers has an array */
    uint64_t field;                /* that has the address of any other chunk */
    const struct chunk_layout *layout;
    VECTOR(struct taken) taken; /* by offset */
    uint32_t order;             /* in which marking has reached it */
    uint32_t conflicts;         /* facts that disagree, as they do while a thread changes them */
    uint32_t borderless_users;  /* of the taken ranges that are not one buffer */
    VECTOR(struct pool_part) parts;
};

/* Buffers that lie in ranges without borders can only be counted. */
struct buffer_count {
    uint64_t counter; /* the object that has the count; several chunks may share it */
    int64_t buffers;
};

struct chunk_layout {
    /* Fills in `taken`, and counts conflicts. Returns false if the chunk is not as expected. */
    bool (*read)(struct chunk *chunk);
    /* The offsets of the user's buffer. The range is empty if it has none at the moment. */
    struct range (*locate)(const struct chunk *chunk, struct instance user);
    struct buffer_count (*count)(const struct chunk *chunk);
    bool has_released_space; /* what it calls taken includes buffers that were released */
};

/* These set the range and the layout, or return false for a chunk that is not to be divided. */
bool netty_open_arena_chunk(struct chunk *chunk);
bool netty_open_adaptive_chunk(struct chunk *chunk);

/* Sets the range, given a direct ByteBuffer or a byte array. */
bool netty_place_chunk(struct chunk *chunk, struct instance memory, int64_t offset, int64_t size);

/* The live objects of Netty's classes. */
struct census {
    struct instance_reader reader;
    VECTOR(struct chunk) chunks; /* by address */
    VECTOR(struct user) users;   /* by chunk */
    number_list trackers, detectors;
    uint64_t counted_bytes, found_bytes; /* of chunks that are in no list; see forgotten.c */
};

void netty_take_census(struct census *census);

/* Reads the chunk and fills in its parts. What has no user is lost, until it is judged. */
bool netty_divide_chunk(struct census *census, struct chunk *chunk);

uint64_t netty_unlisted_bytes_counted(struct instance counter);
uint64_t netty_unlisted_bytes_of(struct instance chunk);

/* The threads that may be taking a buffer or giving one back. */
uint32_t netty_count_busy_threads(const struct jvm *jvm);

/* Adds the stacks that Netty's leak detector has kept. */
void netty_add_samples(struct census *census, struct managed_pools *pools);

#endif
