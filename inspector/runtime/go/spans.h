/* The spans of the Go heap, their slots, and the collector's bits for the words in those. */
#ifndef INSPECTOR_RUNTIME_GO_SPANS_H
#define INSPECTOR_RUNTIME_GO_SPANS_H

#include "inspector/runtime/go/go.h"

/* A larger object with pointers has its type before it, or in its span's record. */
enum { GO_LARGEST_WITHOUT_HEADER = 512, GO_LARGEST_SMALL = 32 << 10 };

/* A span with objects. Stacks and free pages have none here. */
struct go_span {
    uint64_t start, slot_bytes, record, used_bits;
    uint64_t pointer_bits; /* in the span, or else the record of its first arena */
    uint32_t reciprocal;   /* of the slot size, as a fraction of 2^32; 0 if there is one slot */
    uint16_t slots, free_index;
    uint8_t header_bytes;
    bool has_pointers, has_specials;
};

struct go_spans {
    VECTOR(struct go_span) list; /* in address order */
    VECTOR(uint32_t) pages;      /* for each page of each arena: its span's index plus one, or 0 */
    uint64_t objects, bytes, span_bytes;
    uint64_t mismatches; /* spans that do not agree with their own counts */
    range_list other;    /* the pages of stacks and of the collector's work */
    uint64_t last_arena_start, last_arena_page;
};

/* They are read on the first call. */
struct go_spans *go_spans(struct go_state *go);
void go_spans_destroy(struct go_spans *spans);

/* The span with the slot that has ADDRESS, or NULL. *START is that of the slot, used or not. */
static ALWAYS_INLINE const struct go_span *go_find_slot(const struct go_state *go, uint64_t address,
                                                        uint64_t *start)
{
    struct go_spans *spans = go->spans;
    if (address - spans->last_arena_start >= GO_ARENA_BYTES) {
        const struct go_arena *arena = RANGE_FIND(&go->arenas, address);
        if (!arena)
            return NULL;
        spans->last_arena_start = arena->range.start;
        spans->last_arena_page =
            (uint64_t)(arena - go->arenas.items) * (GO_ARENA_BYTES / GO_PAGE_BYTES);
    }
    uint32_t number =
        spans->pages.items[spans->last_arena_page + address % GO_ARENA_BYTES / GO_PAGE_BYTES];
    if (!number)
        return NULL;
    const struct go_span *span = &spans->list.items[number - 1];
    uint64_t slot = (address - span->start) * span->reciprocal >> 32;
    *start = span->start + slot * span->slot_bytes;
    return slot < span->slots ? span : NULL;
}

bool go_slot_is_used(struct go_state *go, const struct go_span *span, uint64_t start);

/* Appends the used slots. */
void go_list_used(struct go_state *go, range_list *out);

/* Reads the bits of one object, 64 words at a time. */
struct go_pointers {
    const struct go_span *span;
    uint64_t address, end; /* of the words that are left */
    uint64_t descriptor;   /* that the runtime keeps for it, or 0 */
    uint64_t mask, type_words, pointer_words, phase;
};

/* START is that of a slot. */
struct go_pointers go_pointers_begin(struct go_state *go, const struct go_span *span,
                                     uint64_t start);
/* The bits for the words from the present address on, which must be less than the end. */
uint64_t go_pointers_next(struct go_state *go, struct go_pointers *pointers);

/* The size of the slot that the allocator gives for so many bytes. */
uint64_t go_slot_size(uint64_t bytes);

#endif
