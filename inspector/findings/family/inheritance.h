/*
 * Tells which of a worker's pages and blocks it has from its parent. The kernel forgets that as
 * soon as it copies a page. So this keeps 64 bytes on each page of the parent: where its blocks
 * begin and end, and a sample of its words.
 */
#ifndef INSPECTOR_FINDINGS_FAMILY_INHERITANCE_H
#define INSPECTOR_FINDINGS_FAMILY_INHERITANCE_H

#include "inspector/findings/model.h"

enum { INHERITANCE_SAMPLES = 16, INHERITANCE_EDGE_BYTES = 16 };

struct page_sketch {
    struct range range;
    uint64_t edges[MIN_PAGE_BYTES / INHERITANCE_EDGE_BYTES / 64];
    uint8_t samples[INHERITANCE_SAMPLES]; /* a hash of each word; 0 for a word that is 0 */
};

/* All zero is empty. */
struct inheritance {
    uint64_t lineage;
    VECTOR(struct page_sketch) pages;
    struct map lost; /* a hash of the place and contents of each small block that it has lost */
};

void inheritance_init(struct inheritance *inheritance, const struct model *parent);
void inheritance_deinit(struct inheritance *inheritance);

/* Whether the process is a fork of that parent, and has not called exec. */
bool inheritance_applies(const struct inheritance *inheritance, const struct snapshot *snapshot);

/* What a worker has in its own pages. All zero is empty. */
struct copies {
    range_list pages; /* that are much like the parent's */
    range_list lost;  /* the stretches that have only lost blocks */
};

/* Leaves out the pages in REPEATED. */
void inheritance_find_copies(const struct inheritance *inheritance, const struct model *worker,
                             const range_list *repeated, struct copies *out);
void copies_deinit(struct copies *copies);

/* Whether a block that the worker has lost was lost before the fork, whatever else is on its page.
 */
bool inheritance_has_lost(const struct inheritance *inheritance, const struct snapshot *worker,
                          const struct copies *copies, struct range block);

/* Whether the parent has a used block or an object at the same place. */
bool inheritance_has_block(const struct inheritance *inheritance, struct range block);

#endif
