/*
 * What the files of this folder share. They read the tcmalloc of gperftools 2.7 to 2.18, with 48
 * bits of address. Everything is found by its shape, so static linking and strip do no harm.
 */
#ifndef INSPECTOR_HEAP_TCMALLOC_TCMALLOC_H
#define INSPECTOR_HEAP_TCMALLOC_TCMALLOC_H

#include "base/map.h"
#include "inspector/heap/slabs.h"

enum { TCMALLOC_MAX_CLASSES = 128, TCMALLOC_ADDRESS_BITS = 48 };

/* Each size class has a CentralFreeList among the globals. These are offsets in it. */
enum {
    CENTRAL_LOCK = 0,
    CENTRAL_CLASS = 8,
    CENTRAL_FULL_SPANS = 32,
    CENTRAL_OTHER_SPANS = 80,
    CENTRAL_BATCHES = 128, /* the transfer cache: the first and last block of each batch */
    CENTRAL_BATCH_COUNT = 1152,
    CENTRAL_BYTES = 1216,
};

/* The record of a run of pages. */
struct tcmalloc_span {
    uint64_t first_page, page_count, next, previous, first_free;
    uint16_t taken_count; /* the blocks that are not in its own list */
    uint8_t size_class;   /* 0 for one large block */
    uint8_t flags;        /* the lowest two bits say which free list it is in */
};

/* One copy of tcmalloc. A program that links one may be started with another preloaded. */
struct tcmalloc_copy {
    struct range globals;
    uint64_t central_lists;
    struct range root; /* of the page map, which has two levels */
    unsigned page_shift, class_count;
    uint32_t sizes[TCMALLOC_MAX_CLASSES];
};

static inline uint64_t tcmalloc_leaf_pages(const struct tcmalloc_copy *copy)
{
    return UINT64_C(1) << (TCMALLOC_ADDRESS_BITS - copy->page_shift + 1) / 2;
}

/* The root, and before it a cache from pages to classes, whose entries can look like addresses. */
static inline struct range tcmalloc_page_tables(const struct tcmalloc_copy *copy)
{
    return range_intersect((struct range){copy->root.start - MIB / 2, copy->root.end},
                           copy->globals);
}

struct tcmalloc {
    struct slabs slabs;
    VECTOR(struct tcmalloc_copy) copies;
    struct map working_words;   /* of the threads that may be inside tcmalloc */
    number_list moving_batches; /* the first block of each batch that a thread may be changing */
    number_list dropped_blocks; /* that tcmalloc itself has leaked */
    range_list records;         /* addresses that are known to be in its chunks of metadata */
};

static inline uint64_t tcmalloc_word(const struct tcmalloc *tcmalloc, uint64_t address)
{
    return memory_word(&tcmalloc->slabs.snapshot->memory, address);
}

/* Lists the copies, and puts their tables in the heap's metadata. */
void tcmalloc_find(struct tcmalloc *tcmalloc);

/* Adds the spans to the slabs, without the blocks in their own free lists. */
void tcmalloc_add_spans(struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy);

/* Takes the blocks in the transfer caches and the thread caches out of the used ones. */
void tcmalloc_take_cached(struct tcmalloc *tcmalloc);

/* Adds the memory that has tcmalloc's own records, and those of its heap profiler. */
void tcmalloc_add_metadata(struct tcmalloc *tcmalloc);

#endif
