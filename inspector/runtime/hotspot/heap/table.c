#include "inspector/runtime/hotspot/heap/table.h"

#include "base/units.h"
#include "inspector/runtime/hotspot/heap/holders.h"
#include "inspector/runtime/hotspot/netty/netty.h"

/* A thread stopped between two stores breaks a few references. A moved heap breaks hundreds. */
enum { MAX_BROKEN_REFERENCES = 8 };

/* A JVM whose heap is full collects nearly all the time. A collector that has begun to move objects
 * can hide any number of them, so the marking counts only if it accounts for most of the heap. */
static bool has_marked_most(const struct holders *holders)
{
    const struct managed_usage *usage = &holders->base.usage;
    uint64_t marked = usage->live_bytes + usage->soft_bytes + usage->finalizable_bytes +
                      usage->weak_bytes,
             used = 0;
    VECTOR_EACH (range, &holders->space.filled)
        used += space_resident_bytes(holders->jvm, holders->base.residency, *range);
    return marked <= used && marked >= used - used / 10;
}

static struct error *mark(struct managed_heap *heap, doubt_list *doubts,
                          struct marking_outcome *out)
{
    struct holders *holders = (struct holders *)heap;
    const struct jvm *jvm = holders->jvm;
    const struct snapshot *snapshot = jvm->snapshot;
    *out = (struct marking_outcome){0};
    if (!hotspot_has(&jvm->vm, VM_GLOBAL_HANDLES))
        doubts_add(doubts, DOUBT_HOLDERS_NOTE,
                   "the tables of this JVM lack JNIHandles::_global_handles, so memory that only "
                   "JNI code refers to looks lost");
    if (jvm->zgc && !jvm->zgc->is_readable) {
        out->obstacle = xstrdup("the forwarding tables of this JVM's ZGC were not found. A newer "
                                "whymem may support this JVM");
        return NULL;
    }
    struct marking_counts counts;
    struct error *error = holders_mark(holders, &counts);
    if (error && error->code != ERROR_NO_MEMORY)
        return error;
    bool is_approximate = snapshot_is_approximate(snapshot);
    /* A torn copy lacks the objects that were created after their page was copied. */
    out->is_useless = error || counts.broken > MAX_BROKEN_REFERENCES +
                                                   (is_approximate ? counts.objects / 1000 : 0);
    out->is_useless |= jvm->is_collecting && (counts.broken || !has_marked_most(holders));
    bool may_fork =
        doubts_have(&snapshot->doubts, DOUBT_TORN) && snapshot->source == SOURCE_PROCESS;
    if (error)
        out->obstacle = xstrdup(error->message);
    else if (jvm->is_collecting)
        out->obstacle = xstrdup("a garbage collection was moving the objects. Run whymem again");
    else if (is_approximate)
        out->obstacle = format_text(
            "the Java heap was not all copied at the same moment. For exact owners, %s%s",
            doubts_remedy(&snapshot->doubts), may_fork ? " or `--fork`" : "");
    else if (out->is_useless)
        out->obstacle =
            format_text("%s lead to no object", units_of(counts.broken, "reference").text);
    if (out->is_useless)
        holders_unmark(holders);
    else
        netty_find_pools(holders);
    error_destroy(error);
    return NULL;
}

static struct error *scan(struct managed_heap *heap)
{
    return holders_scan((struct holders *)heap);
}

static enum closing closing(struct managed_heap *heap, const struct native_reference *reference)
{
    return holders_closing((struct holders *)heap, reference);
}

static bool has_number(struct managed_heap *heap, const struct native_reference *reference,
                       uint64_t low, uint64_t high)
{
    struct holders *holders = (struct holders *)heap;
    struct range wanted = {MAX(low, 1), high + 1};
    if (!reference->shape)
        return false;
    VECTOR_EACH (field, &reference->shape->ints)
        if (range_contains(wanted, space_half(&holders->space, reference->object + field->offset)))
            return true;
    VECTOR_EACH (field, &reference->shape->longs)
        if (range_contains(wanted, space_word(&holders->space, reference->object + field->offset)))
            return true;
    return false;
}

static bool find_object(struct managed_heap *heap, uint64_t address, struct managed_object *out)
{
    return holders_find_object((struct holders *)heap, address, out);
}

static void list_fields(struct managed_heap *heap, uint64_t object, managed_field_list *out)
{
    holders_list_fields((struct holders *)heap, object, out);
}

static struct error *find_referrers(struct managed_heap *heap, uint64_t object,
                                    managed_referrer_function *take, void *context)
{
    return holders_find_referrers((struct holders *)heap, object, take, context);
}

static void destroy(struct managed_heap *heap)
{
    struct holders *holders = (struct holders *)heap;
    holders_unmark(holders);
    managed_pools_deinit(&heap->pools);
    space_deinit(&holders->space);
    shapes_deinit(&holders->shapes);
    loaders_deinit(&holders->loaders);
    managed_steps_deinit(heap);
    map_deinit(&holders->edges);
    free(holders);
}

struct managed_heap *jvm_open_heap(const struct runtime_instance *instance,
                                   const thread_area_list *threads, const runtime_area_list *areas,
                                   struct reference_sink sink)
{
    static const struct managed_heap_functions functions = {
        mark,        scan,        closing,        has_number,
        find_object, list_fields, find_referrers, .destroy = destroy};
    const struct jvm *jvm = jvm_of(instance);
    struct holders *holders = xcalloc(1, sizeof *holders);
    holders->jvm = jvm;
    holders->threads = threads;
    uint64_t alignment = jvm_flag(jvm, "ObjectAlignmentInBytes", 4);
    holders->alignment =
        alignment > 8 && alignment <= 256 && !(alignment & (alignment - 1)) ? alignment : 8;
    holders->base.sink = sink;
    loaders_init(&holders->loaders, jvm);
    holders->shapes = (struct shapes){jvm, areas, .loaders = &holders->loaders};
    space_init(&holders->space, jvm, areas);
    managed_steps_init(&holders->base);
    holders->base.functions = &functions;
    return &holders->base;
}
