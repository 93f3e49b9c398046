/*
 * What the allocators with size classes share. Such an allocator cuts its memory into extents. An
 * extent is a slab of equal slots, one large block, free pages, or the allocator's own records.
 *
 * A walker adds the extents, calls slabs_sort, takes out the blocks that only look used, and calls
 * slabs_finish. That gives the heap its runs, areas and totals.
 */
#ifndef INSPECTOR_HEAP_SLABS_H
#define INSPECTOR_HEAP_SLABS_H

#include "inspector/heap/heap.h"

enum slab_kind { SLAB_SLOTS, SLAB_LARGE, SLAB_FREE, SLAB_METADATA, SLAB_DAMAGED };

/* The names of the two parts of free memory that are not whole pages. */
extern const char slabs_in_caches[], slabs_in_slabs[];

/* A kind of whole free pages, in the allocator's own terms. */
struct free_pages {
    const char *name;  /* "dirty pages" */
    bool is_trimmable; /* by the allocator's own call */
    bool is_released;  /* the allocator has given them back, and keeps only the addresses */
};

struct slab {
    struct range range; /* the whole extent */
    enum slab_kind kind;
    uint32_t arena;                 /* the allocator's own number for it */
    struct range blocks;            /* the slots, or the one large block */
    uint32_t slot_bytes;            /* a multiple of 8 */
    const struct free_pages *pages; /* for SLAB_FREE */

    /* slabs.c keeps these. */
    uint32_t cached_count, internal_count;
    size_t first_word; /* of its bits */
};

/* A walker's own state begins with this, so that the functions below can serve in its table. */
struct slabs {
    struct heap *heap;
    const struct snapshot *snapshot;
    const struct allocator *allocator;
    doubt_list *doubts;
    const char *arena_noun; /* "arena"; or NULL if the allocator has only one */
    bool is_busy;           /* a thread may have been stopped in the middle of changing the heap */

    VECTOR(struct slab) list;
    number_list bits;    /* one for each slot and large block, set while it counts as used */
    range_list internal; /* blocks that the allocator uses itself */
    size_t damage_count;
};

void slabs_init(struct slabs *slabs, struct heap *heap, const struct allocator *allocator,
                const struct heap_request *request);
void slabs_deinit(struct slabs *slabs);

/* Appends each stretch of writable globals, where an allocator has its first records. */
void slabs_list_globals(const struct snapshot *snapshot, range_list *out);

/* All of its blocks count as used at first. The result is valid until the next call. */
struct slab *slabs_add(struct slabs *slabs, struct slab slab);

static inline uint64_t slab_block_bytes(const struct slab *slab)
{
    return slab->kind == SLAB_SLOTS ? slab->slot_bytes : range_size(slab->blocks);
}

static inline uint64_t slab_block_count(const struct slab *slab)
{
    return slab->kind == SLAB_SLOTS ? range_size(slab->blocks) / slab->slot_bytes
                                    : slab->kind == SLAB_LARGE;
}

static inline uint64_t *slabs_bits(const struct slabs *slabs, const struct slab *slab)
{
    return slabs->bits.items + slab->first_word;
}

/* Puts the extents in address order, which slabs_find needs. Any overlap is damage. */
void slabs_sort(struct slabs *slabs);

static inline struct slab *slabs_find(const struct slabs *slabs, uint64_t address)
{
    return RANGE_FIND(&slabs->list, address);
}

/* The used block of SLAB that holds ADDRESS, or an empty range. SLAB may be NULL. */
struct range slabs_used_block(const struct slabs *slabs, const struct slab *slab, uint64_t address);

enum slab_use {
    SLAB_USE_FREE,
    SLAB_USE_CACHED,   /* free, in a cache of a thread or of the allocator */
    SLAB_USE_INTERNAL, /* the allocator's own, and so neither a block nor a root */
};

/* Takes a block out of the used ones. Fails unless a used block of SLAB begins at ADDRESS. */
bool slabs_take(struct slabs *slabs, struct slab *slab, uint64_t address, enum slab_use use);

/* Counts a damaged place, and warns of the first few. The totals become approximate. */
void slabs_report_damage(struct slabs *slabs, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, and it gives the slab up. Its memory is still searched for pointers. */
void slabs_give_up(struct slabs *slabs, struct slab *slab, const char *reason);

struct error *slabs_finish(struct slabs *slabs);

/*
 * Whether the thread may be inside the allocator, whose code is in MODULE. If that is the program
 * itself, or is NULL, this holds for every running thread. The slabs are sorted, and the heap's
 * `metadata` has any locks among the allocator's globals.
 */
bool slabs_may_be_inside(const struct slabs *slabs, const struct module *module,
                         const struct thread *thread);

/* Appends the thread's registers and the top of its stack, where it keeps what it works on. */
void slabs_list_working_words(const struct slabs *slabs, const struct thread *thread,
                              number_list *out);

/* For the allocator's table. */
bool slabs_find_free(const void *state, uint64_t address, struct free_block *out);

#endif
