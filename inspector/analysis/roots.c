/* The roots of threads, and the order of all roots. */
#include "inspector/analysis/roots.h"

#include "base/text.h"
#include "inspector/analysis/runtime.h"
#include "inspector/target/modules.h"
#include "symbols/demangle.h"
#include "symbols/symbols.h"

uint32_t roots_add_owner(struct roots *roots, struct owner owner)
{
    uint32_t number = names_intern(&roots->names, owner.name);
    owner.name = roots->names.list.items[number];
    if (number == roots->owners.count)
        VECTOR_PUSH(&roots->owners, owner);
    return number;
}

const char *roots_kind_name(const struct owner *owner)
{
    static const char *const native[RANK_COUNT] = {[RANK_GLOBAL] = "global",
                                                   [RANK_RUNTIME] = "global",
                                                   [RANK_THREAD_LOCAL] = "thread-local",
                                                   [RANK_STACK] = "stack",
                                                   [RANK_JAVA_HEAP] = "java",
                                                   [RANK_JVM] = "jvm",
                                                   [RANK_UNRECORDED] = "mapping",
                                                   [RANK_MAPPING] = "mapping",
                                                   [RANK_UNREAD] = "stack"};
    static const char *const java[] = {
        [HOLDER_STATIC] = "static", [HOLDER_THREAD_LOCAL] = "thread-local",
        [HOLDER_JNI] = "jni",       [HOLDER_THREAD] = "stack",
        [HOLDER_JVM] = "java",      [HOLDER_GARBAGE] = "awaiting-gc",
        [HOLDER_UNKNOWN] = "java"};
    if (owner->is_runtime_heap)
        return "runtime";
    return owner->is_java ? java[owner->java_root] : native[owner->rank];
}

/* Takes NAME. */
static void add_root(struct roots *roots, char *name, enum rank rank, struct range range,
                     const struct thread *thread)
{
    uint32_t owner = roots_add_owner(roots, (struct owner){.name = name, .rank = rank});
    free(name);
    VECTOR_PUSH(&roots->list, (struct root){range, thread, owner});
}

/* The program's own thread-locals end at the thread pointer, so their symbols can be placed. */
static void add_named_locals(struct roots *roots, const struct graph *graph,
                             const struct thread_area *area)
{
    const struct snapshot *snapshot = graph->heap->snapshot;
    struct module *program = modules_executable(snapshot);
    if (!program || program->tls_size > area->thread_pointer - area->locals.start)
        return;
    struct graph_reader reader = graph_reader_begin(graph);
    struct cursor cursor = {.snapshot = snapshot};
    struct graph_node node;
    uint64_t base = area->thread_pointer - program->tls_size;
    struct range rest = {base, area->thread_pointer};
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
        if (!graph_find(&reader, value, &node))
            continue;
        const struct symbol *symbol = symbols_thread_local_at(program, at - base);
        if (!symbol || symbol->range.end > program->tls_size)
            continue;
        AUTO_FREE char *name = demangle_symbol(symbol->name);
        add_root(roots, format_text("%s!%s (thread-local)", program->name, name), RANK_THREAD_LOCAL,
                 (struct range){base + symbol->range.start, base + symbol->range.end},
                 area->thread);
        rest.start = base + symbol->range.end;
    }
}

static void add_thread(struct roots *roots, const struct graph *graph,
                       const struct thread_area *area)
{
    const struct thread *thread = area->thread;
    if (area->inherited) {
        add_root(roots, xstrdup("stacks of the parent's threads"), RANK_STACK, area->stack, NULL);
        return;
    }
    if (!thread) {
        /* Its stack and thread-locals are dead. glibc still uses its record. */
        add_root(roots, xstrdup("records of exited threads"), RANK_THREAD_LOCAL,
                 (struct range){area->thread_pointer, area->locals.end}, NULL);
        return;
    }
    AUTO_FREE char *pattern = text_pattern(area->name);
    if (range_size(area->locals)) {
        add_named_locals(roots, graph, area);
        add_root(roots, format_text("thread-locals of %s", pattern), RANK_THREAD_LOCAL,
                 area->locals, thread);
    }
    struct range live = stacks_live_part(area);
    if (range_size(live))
        add_root(roots, format_text("stack of %s", pattern), RANK_STACK, live, thread);
    add_root(roots, format_text("stack of %s", pattern), RANK_STACK, (struct range){0}, thread);
}

static void add_jvm(struct roots *roots, const struct regions *regions, bool with_java_heap)
{
    VECTOR_EACH (region, &regions->list) {
        bool is_heap = region->kind == KIND_JAVA_HEAP;
        /* A collector's tables are bits and counts, but for ZGC's table of pages. */
        if (region->role == ROLE_JVM &&
            (region->kind != KIND_JVM_GC || regions->jvm->references >= JVM_COLOURED_ABOVE) &&
            (!is_heap || with_java_heap))
            add_root(roots, xstrdup(is_heap ? ROOTS_JAVA_OBJECTS : ROOTS_JVM),
                     is_heap ? RANK_JAVA_HEAP : RANK_JVM, region->range, NULL);
    }
    VECTOR_EACH (segment, &regions->jvm->module->segments)
        if (segment->writable)
            add_root(roots, xstrdup(ROOTS_JVM), RANK_JVM, segment->pages, NULL);
}

/* It has the blocks from before the recording, but also free ones and the allocator's records. */
static void add_unrecorded(struct roots *roots, const struct graph *graph,
                           const struct regions *regions)
{
    uint32_t owner = roots_add_owner(
        roots, (struct owner){.name = "memory that was not recorded", .rank = RANK_UNRECORDED});
    VECTOR_EACH (region, &regions->list) {
        struct range rest = region->role == ROLE_MAPPING && region->kind == KIND_ANONYMOUS
                                ? region->range
                                : (struct range){0};
        for (size_t i = RANGE_SEARCH(&graph->zones, rest.start); rest.start < rest.end; i++) {
            struct range next = i < graph->zones.count ? graph->zones.items[i].range
                                                       : (struct range){rest.end, rest.end};
            struct range gap = range_intersect(rest, (struct range){0, next.start});
            if (range_size(gap) >= HEAP_GRANULE)
                VECTOR_PUSH(&roots->list, (struct root){gap, NULL, owner});
            rest.start = next.end;
        }
    }
}

/* Else it would go, with all that it holds, to whichever global happens to be nearest. */
static void add_runtime_heap(struct roots *roots, const struct graph *graph)
{
    const struct snapshot *snapshot = graph->heap->snapshot;
    const struct runtime *runtime = runtime_find(snapshot);
    if (!runtime || !runtime->is_heap)
        return;
    roots->heap_owner = roots_add_owner(
        roots, (struct owner){runtime->heap_owner, RANK_GLOBAL, .is_runtime_heap = true});
    for (uint32_t node = graph->heap->block_count; node < graph->node_count; node++) {
        const struct graph_mapping *mapping = graph_mapping(graph, node);
        if (mapping->region->kind == KIND_ANONYMOUS && runtime->is_heap(snapshot, mapping->range))
            VECTOR_PUSH(&roots->heap_nodes, node);
    }
}

/* Among equals the program goes before libraries, and a name before none, so answers repeat. */
static int compare_roots(const void *left, const void *right, void *context)
{
    const struct root *left_root = left, *right_root = right;
    const struct owner *owners = context;
    const struct owner *first = &owners[left_root->owner], *second = &owners[right_root->owner];
    int order = COMPARE(first->rank, second->rank);

    if (!order && first->module && second->module)
        order = COMPARE(second->module->is_executable, first->module->is_executable);
    if (!order)
        order = COMPARE(first->is_unnamed, second->is_unnamed);
    if (!order)
        order = strcmp(first->name, second->name);
    return order ? order : range_compare(left, right);
}

void roots_init(struct roots *roots, const struct graph *graph, const struct regions *regions,
                bool with_java_heap)
{
    *roots = (struct roots){0};
    VECTOR_EACH (module, &graph->heap->snapshot->modules)
        if ((!regions->jvm || module != regions->jvm->module) &&
            !(regions->recording && range_contains(module->range, regions->recording->header.self)))
            roots_add_globals(roots, graph, module);
    if (graph->heap->is_recorded && regions->recording && regions->recording->header.has_gaps)
        add_unrecorded(roots, graph, regions);
    if (regions->jvm)
        add_jvm(roots, regions, with_java_heap);
    else
        add_runtime_heap(roots, graph);
    VECTOR_EACH (area, regions->threads)
        add_thread(roots, graph, area);
    if (roots->list.count)
        qsort_r(roots->list.items, roots->list.count, sizeof *roots->list.items, compare_roots,
                roots->owners.items);
}

void roots_deinit(struct roots *roots)
{
    VECTOR_DEINIT(&roots->owners);
    VECTOR_DEINIT(&roots->list);
    VECTOR_DEINIT(&roots->heap_nodes);
    names_deinit(&roots->names);
}
