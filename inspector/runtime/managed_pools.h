/*
 * A pool takes large chunks from malloc or from the runtime's heap, and hands out parts of them.
 * A runtime that can read a pool says what has become of each part.
 */
#ifndef INSPECTOR_RUNTIME_MANAGED_POOLS_H
#define INSPECTOR_RUNTIME_MANAGED_POOLS_H

#include "base/range.h"
#include "symbols/symbol.h"

enum part_state {
    PART_HELD,
    PART_CACHED,
    PART_FREE,
    PART_MOVING, /* it has no holder, but a thread may be taking it or giving it back */
    PART_LOST,   /* it was handed out, and no live object can give it back */
    PART_STATE_COUNT
};

/* Neighbouring buffers that are alike make one part. */
struct pool_part {
    struct range range;
    enum part_state state;
    uint32_t step;    /* its holder's or the pool's; 0 if it is lost */
    uint32_t buffers; /* 0 for free space */
    bool has_sizes;   /* the buffers have equal sizes, and fill it */
};

struct pool_chunk {
    struct range range;
    size_t first_part, part_count; /* they cover it, in the order of their addresses */
    uint64_t field; /* the address of the field with its address, unless it is an object */
    bool is_object; /* in the runtime's heap */
};

/* The pool has kept the stacks that took a few of its buffers. */
struct pool_sample {
    uint32_t step; /* of the holder; 0 for lost buffers */
    uint32_t stack;
    uint64_t count;
};

struct pool_stack {
    VECTOR(struct source_frame) frames; /* innermost first */
    size_t leading;                     /* the frame that is most likely the program's own */
};

/* A chunk serves many callers, so the one whose call has opened it is not its cause. */
enum pool_frame { POOL_FRAME_NONE, POOL_FRAME_INSIDE, POOL_FRAME_OPENS_CHUNK };

/* The texts for one kind of pool. */
struct pool_terms {
    const char *name;         /* as an owner */
    const char *buffer;       /* a noun */
    const char *release;      /* the call that gives a buffer back */
    const char *sampler;      /* what keeps the stacks */
    const char *more_samples; /* a sentence on how to get more of them */
    const char *free_advice;  /* sentences on how to make the pool smaller */
};

struct managed_pools {
    const struct pool_terms *terms;   /* NULL if no chunk was divided */
    uint32_t step;                    /* that has the chunks. Its root is the pool */
    VECTOR(struct pool_chunk) chunks; /* by address */
    /* Of chunks that only dropped buffers led to. A collection may have freed them since. */
    uint64_t forgotten_bytes;
    VECTOR(struct pool_part) parts;
    VECTOR(struct pool_sample) samples;
    VECTOR(struct pool_stack) stacks;
};

static inline void managed_pools_deinit(struct managed_pools *pools)
{
    VECTOR_EACH (stack, &pools->stacks)
        VECTOR_DEINIT(&stack->frames);
    VECTOR_DEINIT(&pools->stacks);
    VECTOR_DEINIT(&pools->samples);
    VECTOR_DEINIT(&pools->parts);
    VECTOR_DEINIT(&pools->chunks);
}

#endif
