/* How the objects of each type, and the pointers in them, are named. */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_VIEWS_H
#define INSPECTOR_RUNTIME_GO_HEAP_VIEWS_H

#include "inspector/runtime/go/heap/heap.h"

enum { GO_NEAR_WORDS = 256 };

void go_views_init(struct go_heap *heap);
void go_views_deinit(struct go_heap *heap);

/* These make a view if it is new. The first knows the runtime's own types for maps and channels. */
struct go_view *go_view(struct go_heap *heap, enum go_view_kind kind, struct go_type *type);
struct go_view *go_view_with_noun(struct go_heap *heap, enum go_view_kind kind,
                                  struct go_type *type, const char *noun);
struct go_view *go_view_of_closure(struct go_heap *heap, const char *function,
                                   struct go_type *captured);
struct go_view *go_view_untyped(struct go_heap *heap, const struct go_span *span);

/* What a value of this pointer, slice, string, map, channel or function leads to; or NULL. */
struct go_view *go_view_of_target(struct go_heap *heap, struct go_type *type);
/* What the second word of an interface leads to, by its first word; or NULL. */
struct go_view *go_view_in_interface(struct go_heap *heap, uint64_t word, bool has_methods);

/* Whether this is a type of a map's buckets or groups, which may be NULL. */
bool go_is_bucket(const struct go_type *type);

/* The words of the runtime's headers. Both kinds of map begin with their count of entries. */
enum { GO_MAP_DATA = 16, GO_OLD_MAP_OLD_DATA = 24, GO_SWISS_MAP_TABLES = 24, GO_TABLE_GROUPS = 16 };

static inline bool go_map_is_swiss(const struct go_heap *heap, const struct go_view *view)
{
    return view->type ? starts_with(view->type->name, "map.group")
                      : heap->go->program.release >= 24;
}

/* A small Swiss map has one group, and no directory of tables. */
static inline bool go_map_has_tables(struct go_heap *heap, const struct go_view *view,
                                     uint64_t address)
{
    return go_map_is_swiss(heap, view) && go_heap_word(heap, address + GO_SWISS_MAP_TABLES);
}

struct go_slot *go_find_slot_of_view(struct go_heap *heap, struct go_view *view, uint64_t offset);

/* The view must have a type, and OFFSET must be within that. */
static inline struct go_slot *go_slot_at(struct go_heap *heap, struct go_view *view,
                                         uint64_t offset)
{
    struct go_slot *slot =
        view->near_slots && offset / 8 < GO_NEAR_WORDS ? view->near_slots[offset / 8] : NULL;
    return slot ? slot : go_find_slot_of_view(heap, view, offset);
}

/* For each word of a closure whose type is not known. */
struct go_slot *go_slot_of_captured(struct go_heap *heap, struct go_view *view);

/* The slot's label with another hint. */
uint32_t go_relabel(struct go_heap *heap, struct go_slot *slot, uint64_t hint);

#endif
