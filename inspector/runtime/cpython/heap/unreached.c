#include "inspector/runtime/cpython/heap/unreached.h"

#include "base/progress.h"
#include "base/units.h"
#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/roots.h"

/* Python and its extensions lose a few objects as they start. Of one type, less than this is none
 * of the user's concern. */
enum { NOTABLE_OBJECTS = 1000, NOTABLE_BYTES = 256 << 10 };

/* The free-threaded build's collector has a reference to each object that it is about to free. On
 * 3.13 it also has one to each class and function whose counting it defers. And it has one to each
 * object on its list of merged counts, which it links through the word for the owning thread. */
static uint32_t count_collectors_references(const struct python *python, uint64_t object)
{
    enum { COLLECTOR_BITS = 11, UNREACHABLE = 4, DEFERRED = 64, SHARED_COUNT = 16, MERGED = 3 };
    if (!python->vm.header_extra)
        return 0;
    uint64_t bits = reader_number(python->reader, object + COLLECTOR_BITS, 1);
    bool is_listed = (python_word(python, object + SHARED_COUNT) & MERGED) == MERGED &&
                     python_word(python, object);
    return (uint32_t)__builtin_popcountll(bits & (UNREACHABLE | DEFERRED)) + is_listed;
}

static void list_if_unreached(struct python_heap *heap, const struct block_place *block)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t object = blocks_object(heap, block);
    if (!object && block->is_in_pool && !tracing_is_marked(tracing, block->range.start))
        VECTOR_PUSH(&heap->raw_blocks, block->range.start);
    if (!object || tracing_is_marked(tracing, object))
        return;
    VECTOR_PUSH(&heap->unreached,
                (struct unreached){object, blocks_count(heap, object),
                                   .guessed_references =
                                       count_collectors_references(heap->python, object)});
    /* The collector's links would lead from this block to all the others. */
    if (!block->is_in_pool)
        tracing_avoid_block(tracing, object);
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(((const struct unreached *)left)->address,
                   ((const struct unreached *)right)->address);
}

static struct unreached *find_unmarked(struct python_heap *heap, uint64_t object)
{
    struct unreached *found = blocks_find_unreached(heap, object);
    return found && !tracing_is_marked(&heap->tracing, object) ? found : NULL;
}

static void count_reference(void *context, uint32_t label, uint64_t address, uint64_t target,
                            bool is_native)
{
    (void)label, (void)address;
    struct python_heap *heap = context;
    struct unreached *found = is_native ? NULL : blocks_find_unreached(heap, target);
    if (found && heap->is_guessing)
        found->guessed_references++;
    else if (found && found->spare != COUNT_IMMORTAL && found->spare > INT32_MIN)
        found->spare--;
}

static void observe(struct python_heap *heap, uint64_t address, tracing_observer *observer,
                    void *context)
{
    struct traced_object object = {.address = address};
    heap->is_counting = true;
    if (!progress_interrupted() && blocks_identify(&heap->tracing, 0, &object))
        tracing_observe(&heap->tracing, &object, observer, context);
    heap->is_counting = false;
}

void unreached_count_references(struct python_heap *heap)
{
    blocks_each(heap, 0, list_if_unreached);
    VECTOR_SORT(&heap->unreached, compare_addresses);
    VECTOR_EACH (each, &heap->unreached)
        observe(heap, each->address, count_reference, heap);
    heap->has_counts = true;
}

struct suspect {
    uint64_t address;
    const char *type;
};

typedef VECTOR(struct suspect) suspect_list;

static int compare_types(const void *left, const void *right)
{
    return strcmp(((const struct suspect *)left)->type, ((const struct suspect *)right)->type);
}

/* A register that could not be read may have an object. A thread that was running may be moving a
 * few, with no plain pointer to them for the moment. */
static size_t count_unseen_pointers(const struct snapshot *snapshot)
{
    enum { IN_HAND = 4 };
    const struct processor *processor = snapshot->processor;
    size_t count = 0;
    VECTOR_EACH (thread, &snapshot->threads) {
        uint64_t live = thread->in_syscall ? processor->preserved_registers
                                           : registers_all(processor->register_count);
        count += (size_t)__builtin_popcountll(live & ~thread->registers.known) +
                 (thread->in_syscall ? 0 : IN_HAND);
    }
    return count;
}

/* Only the search from a root shows how much it has. */
static void change_root(struct python_heap *heap, uint32_t root, enum managed_root kind,
                        const char *name)
{
    struct managed_heap *base = &heap->tracing.base;
    base->steps.items[root].label = names_keep(&base->labels, name);
    for (size_t i = root; i < base->steps.count; i++)
        if (base->steps.items[i].root == root)
            base->steps.items[i].kind = kind;
}

static void doubt_root(struct python_heap *heap, uint32_t root, uint64_t bytes, doubt_list *doubts)
{
    change_root(heap, root, MANAGED_UNKNOWN, "a holder that whymem could not read");
    doubts_add_silent(doubts, DOUBT_UNWALKED_MEMORY)->bytes += bytes;
}

/* They are marked already, so that each counts for its own type and not for another's. */
static void search_lost(struct python_heap *heap, const struct suspect *suspects, size_t count,
                        doubt_list *doubts)
{
    struct tracing *tracing = &heap->tracing;
    bool is_raw = suspects->type == heap->raw_class->traced->name;
    AUTO_FREE char *name =
        is_raw ? xstrdup("blocks from PyMem_Malloc that nothing points to")
               : concat(suspects->type, " objects that only a reference count keeps", NULL);
    struct managed_step *step = tracing_begin_root(tracing, MANAGED_LOST, name);
    step->type = suspects->type;
    step->example = suspects->address;
    uint32_t root = tracing_step(tracing);
    heap->counted_bytes = 0;
    for (size_t i = 0; i < count; i++)
        tracing_release(tracing, LABEL_DIRECT, suspects[i].address);
    tracing_search_native(tracing);
    if (count < NOTABLE_OBJECTS && heap->counted_bytes < NOTABLE_BYTES) {
        change_root(heap, root, MANAGED_RUNTIME, tracing->instance->runtime->own_owner);
    } else if (!doubts_allow_loss(doubts)) {
        doubt_root(heap, root, heap->counted_bytes, doubts);
    } else if (count <= count_unseen_pointers(heap->python->snapshot)) {
        doubt_root(heap, root, heap->counted_bytes, doubts);
        doubts_add(doubts, DOUBT_MAYBE_HELD,
                   "%s of %s may be lost, or may be held by a thread that was running, or "
                   "whose registers could not be read. They count as unexplained",
                   units_of(count, "object").text, suspects->type);
    }
}

static void search_suspects(struct python_heap *heap, suspect_list *suspects, doubt_list *doubts)
{
    VECTOR_SORT(suspects, compare_types);
    for (size_t first = 0, end = 1; end <= suspects->count; end++) {
        if (end < suspects->count && suspects->items[end].type == suspects->items[first].type)
            continue;
        search_lost(heap, &suspects->items[first], end - first, doubts);
        first = end;
    }
    VECTOR_DEINIT(suspects);
}

/* The free-threaded build does not count all references to code, classes and modules. Those are
 * left to its collector. */
static void search_spare_counts(struct python_heap *heap, doubt_list *doubts)
{
    roots_begin_own(heap, "immortal objects");
    VECTOR_EACH (each, &heap->unreached)
        if (each->spare == COUNT_IMMORTAL && !blocks_is_deferred(heap, each->address))
            tracing_follow(&heap->tracing, heap->labels.internal, 0, each->address);
    tracing_search_native(&heap->tracing);
    suspect_list suspects = {0};
    VECTOR_EACH (each, &heap->unreached)
        if (each->spare > (int32_t)each->guessed_references && each->spare != COUNT_IMMORTAL &&
            tracing_mark(&heap->tracing, each->address))
            VECTOR_PUSH(
                &suspects,
                (struct suspect){each->address, blocks_class(heap, each->address)->traced->name});
    search_suspects(heap, &suspects, doubts);
}

struct closure {
    struct python_heap *heap;
    number_list waiting;
};

static void see(void *context, uint32_t label, uint64_t address, uint64_t target, bool is_native)
{
    (void)label, (void)address;
    struct closure *closure = context;
    struct unreached *found = is_native ? NULL : find_unmarked(closure->heap, target);
    if (found && !found->is_seen) {
        found->is_seen = true;
        VECTOR_PUSH(&closure->waiting, target);
    }
}

/* How well an object's type names a cycle, from 0 for the best. */
static int rate(const struct python_class *class)
{
    bool is_instance = class->form == FORM_FIELDS && (class->has_attributes || class->field_count);
    return !is_instance || !(class->layout.flags & FLAG_HEAP_TYPE) ? 3 - class->has_attributes
                                                                   : class->origin != CODE_OWN;
}

/* Each object that no earlier one leads to is a leader. Taken from the last to the first, a leader
 * that is still unmarked lies on a cycle that no other garbage leads to. */
static void find_leaders(struct python_heap *heap, number_list *out)
{
    enum { RATINGS = 4 };
    struct closure closure = {.heap = heap};
    for (int rating = 0; rating < RATINGS; rating++) {
        VECTOR_EACH (each, &heap->unreached) {
            if (each->is_seen || tracing_is_marked(&heap->tracing, each->address) ||
                rate(blocks_class(heap, each->address)) != rating)
                continue;
            VECTOR_PUSH(out, each->address);
            see(&closure, 0, 0, each->address, false);
            while (closure.waiting.count)
                observe(heap, closure.waiting.items[--closure.waiting.count], see, &closure);
        }
    }
    VECTOR_DEINIT(&closure.waiting);
}

static const char *advise_on_cycles(const struct python *python)
{
    enum { IS_ENABLED = 12 };
    uint64_t collector = python->interpreters.items[0] + python->vm.layout.interpreter.collector;
    return reader_number(python->reader, collector + IS_ENABLED, 4)
               ? "These objects refer to each other, so only Python's collector frees them, and it "
                 "seldom looks at old objects."
               : "These objects refer to each other, and Python's collector is turned off. Call "
                 "gc.enable().";
}

static void search_cycles(struct python_heap *heap, doubt_list *doubts)
{
    struct tracing *tracing = &heap->tracing;
    const char *advice = advise_on_cycles(heap->python);
    const struct python_class *last = NULL;
    number_list leaders = {0};
    uint32_t position = 0;
    size_t first_step = tracing->base.steps.count;
    find_leaders(heap, &leaders);
    heap->counted_bytes = 0;
    for (size_t i = leaders.count; i--;) {
        if (!tracing_mark(tracing, leaders.items[i]))
            continue;
        const struct python_class *class = blocks_class(heap, leaders.items[i]);
        if (class != last) {
            AUTO_FREE char *name = concat("reference cycles through ", class->traced->name, NULL);
            tracing_begin_root(tracing, MANAGED_GARBAGE, name);
            position = tracing->position;
            last = class;
        }
        tracing->position = position;
        tracing_release(tracing, LABEL_DIRECT, leaders.items[i]);
        tracing_search_native(tracing);
    }
    VECTOR_DEINIT(&leaders);
    /* In a torn copy, a reference can be missed at both of the places that it has moved between. */
    bool is_sure = !doubts_have(doubts, DOUBT_TORN) && !doubts_have(doubts, DOUBT_MISSING);
    for (uint32_t i = (uint32_t)first_step; i < tracing->base.steps.count; i++) {
        struct managed_step *step = &tracing->base.steps.items[i];
        step->advice = step->kind == MANAGED_GARBAGE ? advice : step->advice;
        if (step->kind == MANAGED_GARBAGE && !step->parent && !is_sure) {
            doubt_root(heap, i, heap->counted_bytes, doubts);
            heap->counted_bytes = 0;
        }
    }
}

void unreached_judge(struct python_heap *heap, doubt_list *doubts)
{
    search_spare_counts(heap, doubts);
    search_cycles(heap, doubts);
    suspect_list suspects = {0};
    VECTOR_EACH (start, &heap->raw_blocks)
        if (tracing_mark(&heap->tracing, *start))
            VECTOR_PUSH(&suspects, (struct suspect){*start, heap->raw_class->traced->name});
    search_suspects(heap, &suspects, doubts);
}
