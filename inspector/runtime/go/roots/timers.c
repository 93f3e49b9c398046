#include "inspector/runtime/go/roots/timers.h"

#include "inspector/runtime/go/heap/library.h"
#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"

enum { MAX_PROCESSORS = 1 << 16 };

struct search {
    struct go_heap *heap;
    const struct go_type *type;
    uint64_t id_offset;
};

static bool is_processor_list(void *context, uint64_t address, uint64_t list)
{
    const struct search *search = context;
    struct go_heap *heap = search->heap;
    uint64_t count = go_heap_word(heap, address + 8), start;
    if (!count || count > MAX_PROCESSORS || count > go_heap_word(heap, address + 16) ||
        !go_guess(&heap->tracing, list))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t record = go_heap_word(heap, list + 8 * i);
        const struct go_span *span = go_find_slot(heap->go, record, &start);
        if (!span || span->slot_bytes != go_slot_size(search->type->size + span->header_bytes) ||
            go_number(&heap->go->program, record + search->id_offset, 4) != i)
            return false;
    }
    return true;
}

void go_find_processors(struct go_heap *heap, number_list *out)
{
    struct go_type *type = go_type_named(&heap->go->types, "runtime.p");
    const struct go_field *id = go_type_field(&heap->go->types, type, "id");
    uint64_t slice = id ? go_find_global(&heap->go->program, is_processor_list,
                                         &(struct search){heap, type, id->offset})
                        : 0;
    for (uint64_t i = 0; slice && i < go_heap_word(heap, slice + 8); i++)
        VECTOR_PUSH(out, go_heap_word(heap, go_heap_word(heap, slice) + 8 * i));
}

struct timer_layout {
    uint64_t list, stride, function, argument, period;
};

/* Go 1.23 has moved the list into a struct, and keeps each timer's time next to it. */
static bool read_layout(struct go_types *types, struct timer_layout *out)
{
    struct go_type *timer = go_type_named(types, "runtime.timer");
    const struct go_field *list = go_type_field(types, go_type_named(types, "runtime.p"), "timers"),
                          *function = go_type_field(types, timer, "f"),
                          *argument = go_type_field(types, timer, "arg"),
                          *period = go_type_field(types, timer, "period");
    if (!list || !function || !argument || !period)
        return false;
    const struct go_field *inner = go_type_field(types, list->type, "heap");
    const struct go_type *element = go_type_target(types, inner ? inner->type : list->type);
    *out = (struct timer_layout){list->offset + (inner ? inner->offset : 0),
                                 element ? element->size : 8, function->offset, argument->offset,
                                 period->offset};
    return true;
}

static const struct go_source *find_function(struct go_heap *heap, uint64_t address)
{
    return go_source_of_entry(&heap->go->functions,
                              go_heap_word(heap, go_heap_word(heap, address)));
}

/* CALLED is the function that was given to AfterFunc, or NULL. */
static void begin_root(struct go_heap *heap, const struct go_source *called, bool is_ticker)
{
    bool is_context = called && starts_with(called->function, "context.");
    AUTO_FREE char *place = called ? go_source_describe(called) : NULL;
    AUTO_FREE char *name = is_context  ? xstrdup("contexts that wait for their deadline")
                           : called    ? concat("timers that call ", place, NULL)
                           : is_ticker ? xstrdup("tickers from time.NewTicker or time.Tick")
                                       : xstrdup("timers from time.After or time.NewTimer");
    tracing_begin_root(&heap->tracing, MANAGED_STATIC, name);
    go_note_container(
        heap, UINT32_MAX,
        is_context ? go_context_advice
        : called   ? "call Stop on each timer from time.AfterFunc when it is no longer needed. "
                     "Until it fires, it keeps its function and all that this has captured."
        : is_ticker
            ? "call Stop on each ticker, usually with defer. Before Go 1.23, a ticker that is not "
              "stopped is never freed, and neither is one from time.Tick."
            : "use one time.NewTimer with Reset and Stop in place of time.After in a loop. Before "
              "Go 1.23, each timer stays until it fires.");
}

void go_mark_timers(struct go_heap *heap, const number_list *processors)
{
    struct go_types *types = &heap->go->types;
    struct timer_layout layout;
    CLEANUP(map_deinit) struct map positions = {0};
    if (!read_layout(types, &layout))
        return;
    uint32_t labels[2];
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        const struct go_view *view =
            go_view(heap, VIEW_ONE, go_type_named(types, i ? "time.Ticker" : "time.Timer"));
        labels[i] = go_relabel(heap, &heap->direct_slot, view ? view->number : 0);
    }
    VECTOR_EACH (processor, processors) {
        uint64_t at = go_heap_word(heap, *processor + layout.list),
                 count = go_heap_word(heap, *processor + layout.list + 8);
        for (; count && tracing_may_read(&heap->tracing, 8); count--, at += layout.stride) {
            uint64_t timer = go_heap_word(heap, at), object = go_guess(&heap->tracing, timer);
            if (!object || tracing_is_marked(&heap->tracing, object))
                continue;
            const struct go_source *function = find_function(heap, timer + layout.function);
            if (!function || !starts_with(function->function, "time."))
                continue;
            const struct go_source *called = strcmp(function->function, "time.goFunc") == 0
                                                 ? find_function(heap, timer + layout.argument + 8)
                                                 : NULL;
            bool is_ticker = go_heap_word(heap, timer + layout.period);
            uint64_t key = called ? called->pc : is_ticker ? 1 : 0;
            if (map_get(&positions, key) == MAP_ABSENT) {
                begin_root(heap, called, is_ticker);
                map_put(&positions, key, heap->tracing.position);
            }
            heap->tracing.position = map_get(&positions, key);
            tracing_follow(&heap->tracing, labels[is_ticker], at, object);
        }
    }
    tracing_search(&heap->tracing);
}
