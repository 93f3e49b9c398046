/* The Go runtime in one snapshot. */
#ifndef INSPECTOR_RUNTIME_GO_GO_H
#define INSPECTOR_RUNTIME_GO_GO_H

#include "inspector/runtime/go/program/functions.h"
#include "inspector/runtime/go/program/types.h"
#include "inspector/runtime/runtime.h"

#define GO_PAGE_BYTES (8 * KIB)
#define GO_ARENA_BYTES (64 * MIB)

struct go_place {
    uint32_t offset, size;
};

/* The fields that are read of the runtime's own structures. Their descriptors give the places. */
enum go_member {
    G_STACK,
    G_DEFER,
    G_THREAD,
    G_SAVED_SP,
    G_SAVED_PC,
    G_SAVED_LINK,
    G_SAVED_SELF,
    G_SAVED_CLOSURE,
    G_CALL_SP,
    G_CALL_PC,
    G_STATUS,
    G_ID,
    G_WAITING_SINCE,
    G_WAIT_REASON,
    G_CREATOR,
    G_ENTRY,
    M_SYSTEM_G,
    M_SIGNAL_G,
    M_CURRENT_G,
    M_ID,
    M_NEXT,
    M_VDSO_SP,
    M_VDSO_PC,
    DEFER_FUNCTION,
    DEFER_NEXT,
    CHANNEL_TYPE,
    SPAN_START,
    SPAN_PAGES,
    SPAN_FREE_INDEX,
    SPAN_SLOTS,
    SPAN_USED_BITS,
    SPAN_MARK_BITS,
    SPAN_USED_COUNT,
    SPAN_CLASS,
    SPAN_STATE,
    SPAN_SLOT_BYTES,
    SPAN_SPECIALS,
    SPECIAL_OFFSET,
    SPECIAL_KIND,
    FIRST_OPTIONAL_MEMBER,
    SPAN_LARGE_TYPE = FIRST_OPTIONAL_MEMBER,
    GO_MEMBER_COUNT
};

/* Where the collector keeps the bits that tell pointers from numbers. */
enum go_bitmap_form {
    GO_BITS_IN_SPANS,    /* from Go 1.22; larger objects have a pointer to their type instead */
    GO_ONE_BIT_IN_ARENA, /* Go 1.20 and 1.21 */
    GO_TWO_BITS_IN_ARENA,
};

struct go_arena {
    struct range range;
    uint64_t record;
};

struct go_state {
    struct go_program program;
    struct go_functions functions;
    struct go_types types;
    struct go_place places[GO_MEMBER_COUNT];

    uint64_t goroutine_list;    /* the address of the slice `allgs` */
    uint64_t arena_table_field; /* of `mheap_.arenas` */
    uint64_t first_span;        /* the record of the span with the first goroutine */
    enum go_bitmap_form form;
    uint64_t spans_offset; /* in an arena's record */
    VECTOR(struct go_arena) arenas;

    /* These are made on first use. */
    struct go_spans *spans;
    struct go_threads *threads;
};

/* The state is apart, because its tables fill as they are read. */
struct go {
    struct runtime_instance base;
    struct go_state *state;
    char title[80];
};

static inline struct go_state *go_of(const struct runtime_instance *instance)
{
    return ((const struct go *)instance)->state;
}

static inline const struct snapshot *go_snapshot(const struct go_state *go)
{
    return go->program.reader.snapshot;
}

static inline uint64_t go_read(struct go_state *go, uint64_t record, enum go_member member)
{
    struct go_place place = go->places[member];
    return place.size == 8 ? go_word(&go->program, record + place.offset)
                           : go_number(&go->program, record + place.offset, MIN(place.size, 8));
}

/* Finds the layouts, the goroutines and the arenas. Returns what is wrong, or NULL. */
const char *go_find_structures(struct go_state *go);

/* The record of the span that ARENA lists for ADDRESS. It may be stale. */
static inline uint64_t go_span_record(struct go_state *go, uint64_t arena, uint64_t address)
{
    return go_word(&go->program,
                   arena + go->spans_offset + 8 * (address % GO_ARENA_BYTES / GO_PAGE_BYTES));
}

#endif
