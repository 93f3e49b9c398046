/*
 * What the files of this folder share. They read release builds of mimalloc 2 and 3. Everything is
 * found by its shape, so static linking and strip do no harm, and a process may have several
 * copies.
 *
 * A "page" is mimalloc's word for a slab. It is made of slices, and has a record. Version 2 keeps
 * pages in segments, and segments in arenas. Version 3 keeps pages directly in arenas.
 */
#ifndef INSPECTOR_HEAP_MIMALLOC_MIMALLOC_H
#define INSPECTOR_HEAP_MIMALLOC_MIMALLOC_H

#include "inspector/heap/slabs.h"

#define MIMALLOC_SLICE (64 * KIB)
#define MIMALLOC_REMOTE_FLAGS UINT64_C(3) /* in the head of a page's list of remote frees */

struct mimalloc {
    struct slabs slabs;
    VECTOR(struct mimalloc_globals {
        struct range range;
        const struct module *module; /* NULL if the core lacks it */
        bool has_mimalloc;           /* and that copy has been walked */
    }) globals;
    number_list delayed_lists; /* version 2: the first block of each */

    /* A page, or a stretch with free pages. It is damaged unless a thread is changing it. */
    VECTOR(struct mimalloc_suspect {
        struct range range;
        const char *reason;
    }) suspects;
};

static inline uint64_t mimalloc_word(const struct mimalloc *mimalloc, uint64_t address)
{
    return memory_word(&mimalloc->slabs.snapshot->memory, address);
}

/* What a page's record says, in any version. */
struct mimalloc_page {
    struct range range;
    uint64_t first_block, block_bytes;
    uint16_t reserved; /* the blocks that fit */
    uint16_t capacity; /* those that have ever been on a free list */
    uint32_t used;     /* counts the blocks that other threads have freed, too */
    uint64_t free, local_free, remote_free;
};

extern const struct free_pages mimalloc_in_segments, mimalloc_in_collected_segments,
    mimalloc_in_arenas;

bool mimalloc_is_mapped(const struct mimalloc *mimalloc, struct range range);

/* Whether the record agrees with itself. This chooses the layout, and reads no block. */
bool mimalloc_page_is_valid(const struct mimalloc_page *page);

/* Adds a valid page, less the blocks on its lists. */
void mimalloc_add_page(struct mimalloc *mimalloc, const struct mimalloc_page *page);

/* These add nothing for an empty range. */
void mimalloc_add_free(struct mimalloc *mimalloc, struct range range,
                       const struct free_pages *kind);
void mimalloc_add_damaged(struct mimalloc *mimalloc, struct range range);

/* A stretch of an arena that has no page or segment, although the arena says that it is in use. */
void mimalloc_add_claimed(struct mimalloc *mimalloc, struct range range);

/* Memory of a copy whose layout is unknown. It stays unexplained, under mimalloc's name. */
void mimalloc_refuse(struct mimalloc *mimalloc, struct range range);

/* Version 2. */
void mimalloc_walk_segments(struct mimalloc *mimalloc);
void mimalloc_take_delayed(struct mimalloc *mimalloc); /* after slabs_sort */

/* Version 3. */
void mimalloc_walk_page_maps(struct mimalloc *mimalloc);

#endif
