#include "inspector/runtime/go/roots/marking.h"

#include "base/units.h"
#include "inspector/runtime/go/heap/identify.h"
#include "inspector/runtime/go/heap/library.h"
#include "inspector/runtime/go/heap/shapes.h"
#include "inspector/runtime/go/heap/uses.h"
#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"
#include "inspector/runtime/go/roots/globals.h"
#include "inspector/runtime/go/roots/profile.h"
#include "inspector/runtime/go/roots/tasks.h"
#include "inspector/runtime/go/roots/timers.h"
#include "inspector/runtime/go/threads.h"

/* A goroutine leads to its thread's record, and a timer to its processor's. Those lead to all. */
static void hold_back(struct go_heap *heap, const number_list *records, number_list *held)
{
    VECTOR_EACH (record, records) {
        uint64_t object = go_guess(&heap->tracing, *record);
        if (object && tracing_mark(&heap->tracing, object))
            VECTOR_PUSH(held, object);
    }
}

static void mark_runtime(struct go_heap *heap, const number_list *held)
{
    struct go_state *go = heap->go;
    struct tracing *tracing = &heap->tracing;
    const struct traced_type *type = tracing_add_type(tracing, "thread stack", NULL);
    tracing_begin_root(tracing, MANAGED_RUNTIME, GO_RUNTIME_ROOT);
    VECTOR_EACH (object, held)
        tracing_release(tracing, LABEL_DIRECT, *object);
    VECTOR_EACH (record, &go_threads(go)->records) {
        for (enum go_member member = M_SYSTEM_G; member <= M_SIGNAL_G; member++) {
            struct range stack = go_goroutine_stack(go, go_read(go, *record, member));
            if (range_size(stack) &&
                range_list_overlap(&go->spans->other, stack) == range_size(stack))
                tracing_count(tracing, type, stack, PLACE_HEAP);
        }
    }
}

/* These hold native memory only if nothing else does: Mmap's list of all mappings, and the numbers
 * in the runtime's records and on stacks, which may be stale. */
static void weaken_copies(struct managed_heap *heap)
{
    VECTOR_EACH (step, &heap->steps)
        step->is_boxed = step->advice == go_mapping_advice || step->kind == MANAGED_RUNTIME ||
                         (step->kind == MANAGED_THREAD && !step->parent);
}

/* Each thread may be in the middle of changing a span, or a goroutine's stack. */
static char *check(const struct go_heap *heap, uint64_t failed, uint64_t all, const char *what)
{
    const struct snapshot *snapshot = go_snapshot(heap->go);
    bool is_torn = doubts_have(&snapshot->doubts, DOUBT_TORN);
    if (failed <= snapshot->threads.count + (is_torn ? all / 2 : all / 1000) && 2 * failed <= all)
        return NULL;
    return format_text("%s of the %s %s. %s", units_count(failed).text, units_count(all).text, what,
                       is_torn ? "The program ran during the copy; try a longer --max-pause"
                               : "The heap is damaged, or is not all in the snapshot");
}

/* Returns the resident bytes of the heap that were not copied. */
static uint64_t count_missing(const struct go_state *go)
{
    uint64_t bytes = 0;
    VECTOR_EACH (extent, &go_snapshot(go)->extents)
        if (!extent->bytes && RANGE_FIND(&go->arenas, extent->range.start))
            bytes += range_size(extent->range);
    return bytes;
}

/* The spans tell the most objects that there can be, so the queue need not be copied to grow. */
static void reserve_queue(struct tracing *tracing, uint64_t objects)
{
    struct error *no_room = workspace_check(tracing->reader.snapshot->workspace,
                                            2 * objects * sizeof *tracing->queue.items);
    if (!no_room && objects <= INT32_MAX)
        VECTOR_RESERVE(&tracing->queue, objects);
    error_destroy(no_room);
}

static char *search(struct go_heap *heap)
{
    struct go_tasks *tasks = go_tasks_create(heap);
    uint64_t incomplete, count = go_tasks_count(tasks, &incomplete);
    char *obstacle = check(heap, incomplete, count, "goroutines have stacks that cannot be read");
    if (obstacle) {
        go_tasks_destroy(tasks);
        return obstacle;
    }
    struct go_globals *globals = go_globals_create(heap);
    go_special_list specials = {0};
    number_list processors = {0}, held = {0};
    reserve_queue(&heap->tracing, heap->go->spans->objects);
    go_list_specials(heap, &specials);
    go_read_profile(heap, &specials);
    go_find_processors(heap, &processors);
    hold_back(heap, &processors, &held);
    hold_back(heap, &go_threads(heap->go)->records, &held);

    go_mark_globals(globals, GO_PROGRAM);
    go_hold_back_for_crowds(tasks);
    go_mark_goroutines(tasks, GO_MAIN_GOROUTINE);
    go_mark_globals(globals, GO_LIBRARY);
    go_mark_globals(globals, GO_STANDARD);
    go_mark_goroutines(tasks, GO_OTHER_GOROUTINES);
    go_mark_timers(heap, &processors);
    go_mark_ended_goroutines(tasks);
    go_mark_finalizers(heap, &specials);
    mark_runtime(heap, &held);
    go_mark_goroutines(tasks, GO_RUNTIME_GOROUTINES);
    go_mark_globals(globals, GO_RUNTIME);
    go_mark_finalizable(heap, &specials);
    go_settle_advice(heap);
    weaken_copies(&heap->tracing.base);

    VECTOR_DEINIT(&specials);
    VECTOR_DEINIT(&processors);
    VECTOR_DEINIT(&held);
    go_globals_destroy(globals);
    go_tasks_destroy(tasks);
    return NULL;
}

static char *mark(struct tracing *tracing, doubt_list *doubts)
{
    struct go_heap *heap = (struct go_heap *)tracing;
    const struct go_spans *spans = go_spans(heap->go);
    uint64_t missing = count_missing(heap->go);
    heap->has_malloc = tracing->base.native->block_count;
    if (missing > spans->span_bytes / 2)
        return format_text("%s of the heap is not in the snapshot", units_size(missing).text);
    char *obstacle = check(heap, spans->mismatches, MAX(spans->list.count, 1),
                           "spans do not agree with their own counts");
    obstacle = obstacle ? obstacle : search(heap);
    map_deinit(&heap->held_back);
    if (!obstacle && missing)
        doubts_add(doubts, DOUBT_HOLDERS_NOTE,
                   "%s of the Go heap is not in the snapshot. What only that part refers to counts "
                   "as garbage",
                   units_size(missing).text);
    return obstacle ? obstacle
                    : check(heap, tracing->broken, tracing->queue.count + 1,
                            "objects could not be read");
}

static void deinit(struct tracing *tracing)
{
    struct go_heap *heap = (struct go_heap *)tracing;
    go_views_deinit(heap);
    go_shapes_destroy(heap->shapes);
    go_uses_destroy(heap->uses);
    VECTOR_DEINIT(&heap->notes);
    map_deinit(&heap->sample_numbers);
}

struct managed_heap *go_open_heap(const struct runtime_instance *instance,
                                  const thread_area_list *threads, const runtime_area_list *areas,
                                  struct reference_sink sink)
{
    static const struct tracing_rules rules = {
        "Following Go objects", mark, go_identify, go_visit, go_guess, .find_start = go_guess,
        .deinit = deinit};
    struct go_state *go = go_of(instance);
    struct go_heap *heap =
        (struct go_heap *)tracing_create(sizeof *heap, &rules, instance, go_snapshot(go), sink);
    (void)threads;
    (void)areas;
    heap->go = go;
    go_spans(go);
    go_views_init(heap);
    return &heap->tracing.base;
}
