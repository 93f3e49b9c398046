/*
 * The allocator's heap as an index of its used blocks. Blocks in arenas cost a bit and a half for
 * each 16 bytes of heap and nothing for each block: their sizes stay in the snapshot's headers.
 */
#ifndef INSPECTOR_HEAP_HEAP_H
#define INSPECTOR_HEAP_HEAP_H

#include "base/bitmap.h"
#include "inspector/heap/allocator.h"
#include "inspector/target/stacks.h"

enum { HEAP_GRANULE = 16, HEAP_MAPPED = -1 };

struct heap_totals {
    uint64_t blocks, bytes; /* used; bytes are usable sizes */
    uint64_t free_blocks, free_bytes, free_resident_bytes;
    uint64_t cached_blocks, cached_bytes; /* the part of the free ones in tcaches and fastbins */
    uint64_t trimmable_bytes;             /* resident, and malloc_trim would give them back */
    uint64_t system_bytes, resident_bytes;
};

struct heap_arena {
    uint64_t address;
    struct heap_totals totals;
};

/* A stretch of an arena that is chunks from end to end. */
struct heap_span {
    struct range range;  /* from the first chunk's header */
    struct range region; /* with the allocator's own records before it, and room to grow after */
    uint32_t arena;
    uint64_t top;     /* the chunk that ends the arena's last span; else 0 */
    uint64_t *starts; /* a bit for each granule: a used block begins there */
    uint32_t *ranks;  /* for each word of those: the blocks in the span before it */
    uint32_t first_block;
    struct heap_totals totals;
};

/* A block that has a mapping to itself. */
struct heap_mapped {
    struct range region, block;
};

struct heap {
    const struct snapshot *snapshot;
    struct allocator allocator;
    char *unreadable; /* why there are no blocks or totals, or NULL if there are */
    bool is_recorded; /* it is unreadable, but the blocks that were recorded stand in as mapped ones
                       */
    bool incomplete;  /* some of it could not be walked, so the totals are approximate */
    bool free_uncertain; /* a free list is broken, so free chunks may pass for used ones */
    string_list warnings;

    VECTOR(struct heap_arena) arenas; /* the main one first */
    VECTOR(struct heap_span) spans;   /* in address order, as are the next two */
    VECTOR(struct heap_mapped) mapped;
    range_list unwalked; /* parts of spans that are damaged or not malloc's */
    range_list foreign;
    struct range own_state; /* what the allocator keeps among the globals */
    struct heap_totals totals, mapped_totals;
    /* Blocks are numbered in address order within the spans, and the mapped ones follow. */
    uint32_t span_block_count, block_count;
};

/* FOREIGN is known not to be malloc's, whatever it looks like. */
struct error *heap_create(struct snapshot *snapshot, const thread_area_list *threads,
                          const range_list *foreign, struct heap **out);
void heap_destroy(struct heap *heap);

/* Why this allocator gives no blocks or totals. The caller frees it. */
char *heap_explain_foreign(const struct allocator *allocator);

/* Whether the thread may have been inside the allocator, or was waiting for an arena's lock. */
bool heap_may_be_in_use_by(const struct heap *heap, const struct thread *thread);

/* The header that the block's first word would lead to, were it a chunk in a fastbin; or 0. */
uint64_t heap_next_in_fastbin(const struct heap *heap, struct range block);

void heap_totals_add(struct heap_totals *sum, const struct heap_totals *more);

struct block {
    struct range range; /* what malloc_usable_size gives */
    uint32_t number;
    int arena; /* or HEAP_MAPPED */
};

/* The used block that holds ADDRESS. */
bool heap_find(const struct heap *heap, struct cursor *cursor, uint64_t address, struct block *out);

/* The free chunk that holds ADDRESS, with its header. */
bool heap_find_free(const struct heap *heap, uint64_t address, struct range *out);

/* Goes through the used blocks by number. Initialize it with heap_iterate. */
struct heap_iterator {
    const struct heap *heap;
    struct cursor cursor;
    size_t span;
    uint64_t word; /* of the span's starts */
};

static inline struct heap_iterator heap_iterate(const struct heap *heap)
{
    return (struct heap_iterator){.heap = heap, .cursor = {.snapshot = heap->snapshot}};
}

/* The block with this number, which is no less than the last one asked for. */
struct block heap_advance(struct heap_iterator *iterator, uint32_t number);

/* The rest is the fast path of heap_find, for the marker. */

/* The end of the block in a span that begins at START. */
static inline uint64_t heap_block_end(struct cursor *cursor, uint64_t start)
{
    uint64_t header = 0;
    cursor_read_word(cursor, start - 8, &header);
    /* A used chunk also has the first word of the next one's header. */
    return start + align_down(header, HEAP_GRANULE) - 8;
}

/* The start of the span's block with this rank, which lies in or before WORD of its starts. */
uint64_t heap_span_select(const struct heap_span *span, uint64_t word, uint32_t rank);

static ALWAYS_INLINE void heap_span_prefetch(const struct heap_span *span, uint64_t address)
{
    uint64_t word = (address - span->range.start) / HEAP_GRANULE / 64;
    __builtin_prefetch(&span->starts[word]);
    __builtin_prefetch(&span->ranks[word]);
}

/* The last block to start at or before ADDRESS, which is in the span. It may end before it. */
static inline bool heap_span_candidate(const struct heap_span *span, uint64_t address,
                                       uint32_t *number, uint64_t *start)
{
    uint64_t granule = (address - span->range.start) / HEAP_GRANULE, word = granule / 64;
    uint64_t bits = span->starts[word] << (63 - granule % 64);
    uint32_t rank = span->ranks[word] + (uint32_t)__builtin_popcountll(bits);
    if (!rank)
        return false;
    *number = span->first_block + rank - 1;
    *start = bits ? span->range.start + (granule - (uint64_t)__builtin_clzll(bits)) * HEAP_GRANULE
                  : heap_span_select(span, word, rank - 1);
    return true;
}

#endif
