/* The order of the search, and its checks. */
#include "inspector/runtime/cpython/heap/search.h"

#include "base/units.h"
#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/builtins.h"
#include "inspector/runtime/cpython/heap/classes.h"
#include "inspector/runtime/cpython/heap/code_names.h"
#include "inspector/runtime/cpython/heap/follow.h"
#include "inspector/runtime/cpython/heap/native_roots.h"
#include "inspector/runtime/cpython/heap/roots.h"
#include "inspector/runtime/cpython/heap/unreached.h"
#include "inspector/runtime/cpython/heap/visit.h"

/* sys.modules shows where an object lies in its block. With the debug hooks of `-X dev`, a request
 * that pymalloc passes on to malloc gets their header twice. */
static const char *check_layout(struct python_heap *heap)
{
    enum { DEBUG_HEADER = 16 };
    const struct python *python = heap->python;
    uint64_t modules = python_modules(python, python->interpreters.items[0]);
    uint64_t collector_header = python->vm.header_extra ? 0 : 16;
    char name[sizeof "dict"];
    struct block_place block;
    if (!memory_read_string(&python->snapshot->memory,
                            python_field(python, heap->dict_type, TYPE_NAME), sizeof name, name) ||
        strcmp(name, "dict") != 0)
        return "the names of Python's types could not be read. They are in the interpreter's file";
    if (!blocks_find(heap, modules, &block))
        return "their allocator is none that whymem can read";
    heap->pool_padding = (uint32_t)(modules - block.range.start - collector_header);
    heap->malloc_padding = heap->pool_padding * (block.is_in_pool ? 2 : 1);
    return heap->pool_padding && heap->pool_padding != DEBUG_HEADER
               ? "a hook on Python's allocator has changed how they lie in their blocks"
               : NULL;
}

/* A thread that was stopped in the middle of a change leaves a few references dangling. */
static char *check_references(const struct tracing *tracing, doubt_list *doubts)
{
    enum { FEW = 64 };
    if (tracing->broken > FEW + tracing->queue.count / 20)
        return format_text("%s of their references lead to no object. The heap is damaged, or was "
                           "copied while it changed",
                           units_count(tracing->broken).text);
    if (tracing->broken > FEW)
        doubts_add(doubts, DOUBT_GUESSED_HOLDERS,
                   "%s references of Python objects lead to no object, so their owners are "
                   "approximate. The heap is damaged, or was copied while it changed",
                   units_count(tracing->broken).text);
    return NULL;
}

/* A queue that grows is copied, and takes twice the room meanwhile. */
static void reserve_queue(struct python_heap *heap)
{
    enum { STATIC_OBJECTS = 1 << 16 };
    uint64_t slots = 0, blocks = heap->tracing.base.native->block_count;
    VECTOR_EACH (pool, &heap->pymalloc->list)
        slots += pool->used;
    uint64_t count = STATIC_OBJECTS + slots + (slots ? MIN(slots, blocks) : blocks);
    struct error *error =
        workspace_check(heap->python->snapshot->workspace, count * sizeof(struct traced_entry));
    if (!error)
        VECTOR_RESERVE(&heap->tracing.queue, count);
    error_destroy(error);
}

static char *mark(struct tracing *tracing, doubt_list *doubts)
{
    struct python_heap *heap = heap_of(tracing);
    const char *obstacle = check_layout(heap);
    if (obstacle)
        return xstrdup(obstacle);
    heap->settled_slots = xcalloc(heap->pymalloc->used.count + 1, sizeof(uint64_t));
    heap->attached_blocks =
        xcalloc(bitmap_words(tracing->base.native->block_count) + 1, sizeof(uint64_t));
    reserve_queue(heap);
    classes_init(heap);
    code_names_find(heap);
    native_roots_prepare(heap);
    roots_search_variables(heap);
    unreached_count_references(heap);
    native_roots_search(heap);
    heap->roots_waiting = false;
    unreached_judge(heap, doubts);
    follow_noted_ints(heap);
    builtins_check_advice(tracing);
    heap->has_counts = false;
    VECTOR_DEINIT(&heap->unreached);
    VECTOR_DEINIT(&heap->raw_blocks);
    return check_references(tracing, doubts);
}

static void deinit(struct tracing *tracing)
{
    struct python_heap *heap = heap_of(tracing);
    VECTOR_DEINIT(&heap->classes);
    VECTOR_DEINIT(&heap->module_origins);
    names_deinit(&heap->module_names);
    map_deinit(&heap->class_numbers);
    map_deinit(&heap->purposes);
    map_deinit(&heap->source_names);
    map_deinit(&heap->attribute_labels);
    map_deinit(&heap->variable_labels);
    map_deinit(&heap->code_origins);
    map_deinit(&heap->running_frames);
    map_deinit(&heap->missed_addresses);
    VECTOR_DEINIT(&heap->addresses);
    free(heap->settled_slots);
    free(heap->attached_blocks);
}

struct managed_heap *python_open_heap(const struct runtime_instance *instance,
                                      const thread_area_list *threads,
                                      const runtime_area_list *areas, struct reference_sink sink)
{
    (void)areas;
    static const struct tracing_rules rules = {.task = "Following Python objects",
                                               .mark = mark,
                                               .identify = blocks_identify,
                                               .visit = visit_object,
                                               .guess = blocks_guess_held,
                                               .find_start = blocks_find_start,
                                               .show_value = visit_show_value,
                                               .deinit = deinit};
    const struct python *python = python_of(instance);
    struct python_heap *heap =
        heap_of(tracing_create(sizeof *heap, &rules, instance, python->snapshot, sink));
    heap->python = python;
    heap->pymalloc = &python->pymalloc;
    heap->threads = threads;
    heap->block_cursor.snapshot = python->snapshot;
    heap->dict_type = python_export(python, "PyDict_Type");
    heap->tuple_type = python_export(python, "PyTuple_Type");
    heap->module_type = python_export(python, "PyModule_Type");
    return &heap->tracing.base;
}
