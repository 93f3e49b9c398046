/*
 * ZGC's references. Each has a colour, which tells whether the collector has moved objects since
 * the reference was last used. If so, a forwarding table may have the object's new place.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_ZGC_H
#define INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_ZGC_H

#include "inspector/target/snapshot.h"
#include "symbols/hotspot/layout.h"

enum { ZGC_GRANULE_SHIFT = 21, ZGC_MAX_VIEWS = 3, ZGC_RECENT_TABLES = 4096 };
enum zgc_generation { ZGC_YOUNG, ZGC_OLD, ZGC_GENERATIONS };
enum { ZGC_MAX_PLACES = 1 + ZGC_GENERATIONS };

/* The hash table of the objects that have been moved out of one page. */
struct zgc_forwarding {
    uint64_t key;             /* says which granule this is for; 0 for none */
    uint64_t start;           /* the page's offset in the heap */
    uint64_t entries, length; /* the length is 0 if the page has no table */
    unsigned alignment_shift;
};

struct zgc {
    const struct snapshot *snapshot;
    const struct hotspot *vm;
    bool is_generational;
    bool is_readable; /* its tables were found */

    /* Non-generational ZGC maps the heap three times. An object's address is always given in the
     * first of these views, which has the colour "remapped". */
    uint64_t views[ZGC_MAX_VIEWS];
    unsigned view_count;
    uint64_t offset_mask;

    uint64_t globals, heap, pages;
    uint64_t forwardings[ZGC_GENERATIONS]; /* like `pages`, these have a word for each granule */
    uint64_t inverted_bits; /* flip these in a reference to get the form that x86-64 has */
    uint64_t stale_colours; /* in that form */
    struct zgc_forwarding recent[ZGC_RECENT_TABLES];
};

/* HEAP is the collector's record. The caller frees the result. */
struct zgc *zgc_create(const struct snapshot *snapshot, const struct hotspot *vm, uint64_t heap,
                       bool is_generational);

/* Call this when the memory may have changed, as in the preview of a running process. */
void zgc_refresh(struct zgc *zgc);

/* The current address of the object that REFERENCE leads to. An address is returned as it is. */
uint64_t zgc_follow(struct zgc *zgc, uint64_t reference);

/* Where the object at ADDRESS went when this generation was last collected, or else ADDRESS. */
uint64_t zgc_forward(struct zgc *zgc, enum zgc_generation generation, uint64_t address);

/* Generational ZGC keeps plain addresses in frames, and a colour in the THREAD's record. Returns 0
 * if there is none. */
uint64_t zgc_thread_colour(const struct zgc *zgc, uint64_t thread);

/* Where the object may be whose ADDRESS is in a frame of a thread with this COLOUR, which is 0
 * if it is not known. Returns the number of places. If there are several, one of them is right. */
size_t zgc_follow_in_frame(struct zgc *zgc, uint64_t address, uint64_t colour,
                           uint64_t out[ZGC_MAX_PLACES]);

/* The same place in the view with this number. */
static inline uint64_t zgc_in_view(const struct zgc *zgc, unsigned view, uint64_t address)
{
    return zgc->views[view] | (address & zgc->offset_mask);
}

/* Appends the filled part of each page. Returns false if the pages make no sense. */
bool zgc_find_used(const struct zgc *zgc, range_list *out);

#endif
