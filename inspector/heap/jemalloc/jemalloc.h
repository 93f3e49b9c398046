/*
 * What the files of this folder share. They read jemalloc 5.1 to 5.3, with 48 bits
 * of address. Everything is found by its shape, so a prefix, static linking and strip do no harm.
 */
#ifndef INSPECTOR_HEAP_JEMALLOC_JEMALLOC_H
#define INSPECTOR_HEAP_JEMALLOC_JEMALLOC_H

#include "inspector/heap/slabs.h"

/* The start of an extent's record, which is extent_t, and edata_t from 5.3. */
struct jemalloc_record {
    uint64_t bits, address, size; /* the size's bits below a page are something else */
};

static inline struct range jemalloc_record_range(const struct jemalloc_record *record,
                                                 uint64_t page)
{
    uint64_t start = align_down(record->address, page);
    return (struct range){start, start + align_down(record->size, page)};
}

/* The radix tree from each page to its extent's record. A process may have several jemallocs. */
struct jemalloc_tree {
    uint64_t root;
    unsigned
        page_shift; /* chosen when jemalloc is built. Debian's has 64 KiB on any arm64 kernel */
    const struct module *module; /* that has the root; NULL if the core lacks it */
};

struct jemalloc {
    struct slabs slabs;
    range_list base_blocks; /* where it keeps its records */
    VECTOR(struct jemalloc_tree) trees;
    number_list miscounted; /* the slabs whose bitmap disagrees with their count */
    VECTOR(struct jemalloc_cache {
        const struct thread *thread;
        struct range stack; /* the pointers of all its bins, with their stale slots */
    }) caches;
};

/* Lists the base blocks and the trees. */
void jemalloc_find(struct jemalloc *jemalloc);

/* An extent as the tree has it. */
struct jemalloc_extent {
    struct jemalloc_record record;
    uint64_t record_address;
    unsigned size_class; /* in the leaf */
};

typedef VECTOR(struct jemalloc_extent) jemalloc_extent_list;

void jemalloc_list_extents(struct jemalloc *jemalloc, const struct jemalloc_tree *tree,
                           jemalloc_extent_list *out);

/* Adds the extents to the slabs. Returns false, and adds none, if no known layout fits them. */
bool jemalloc_add_extents(struct jemalloc *jemalloc, const struct jemalloc_tree *tree,
                          const jemalloc_extent_list *extents);

bool jemalloc_may_be_in_use_by(const struct jemalloc *jemalloc, const struct thread *thread);

/* Takes the blocks in each thread's cache out of the used ones. */
void jemalloc_take_cached(struct jemalloc *jemalloc, const thread_area_list *threads);

#endif
