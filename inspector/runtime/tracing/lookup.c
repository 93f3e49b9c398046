#include "inspector/runtime/tracing/lookup.h"

#include "base/progress.h"

enum { MAX_FIELDS = 64, LONGEST_HEADER = 64, PROGRESS_STEP = 1 << 16 };

static bool identify(struct tracing *tracing, uint64_t address, uint64_t hint,
                     struct traced_object *out)
{
    struct block block;
    *out = (struct traced_object){.address = address};
    if (!address || !tracing->rules->identify(tracing, hint, out))
        return false;
    if (out->place == PLACE_MALLOC &&
        heap_find(tracing->base.native, &tracing->block_cursor, address, &block))
        out->range = block.range;
    return true;
}

static bool identify_entry(struct tracing *tracing, const struct traced_entry *entry,
                           struct traced_object *out)
{
    return entry && entry->way &&
           identify(tracing, (uint64_t)entry->word * 8, tracing->groups.items[entry->way].hint,
                    out);
}

/* An object's header may lie before its address, so the next object above may have ADDRESS too. */
static bool find(struct tracing *tracing, uint64_t address, struct traced_object *out,
                 uint32_t *step)
{
    const struct traced_entry *nearest[2] = {NULL, NULL};
    for (uint32_t i = 0; i < tracing->visited; i++) {
        const struct traced_entry *entry = &tracing->queue.items[i];
        uint64_t start = (uint64_t)entry->word * 8;
        if (start <= address && (!nearest[0] || entry->word > nearest[0]->word))
            nearest[0] = entry;
        if (start - address - 1 < LONGEST_HEADER && (!nearest[1] || entry->word < nearest[1]->word))
            nearest[1] = entry;
    }
    for (size_t i = 0; i < ARRAY_SIZE(nearest); i++) {
        if (identify_entry(tracing, nearest[i], out) &&
            (range_contains(out->range, address) || out->address == address)) {
            *step = tracing->groups.items[nearest[i]->way].marked.step;
            return true;
        }
    }
    *step = 0;
    return tracing->rules->find_start &&
           identify(tracing, tracing->rules->find_start(tracing, address), 0, out);
}

/* A lookup may visit any object once more. */
static struct tracing *begin_lookup(struct managed_heap *heap)
{
    struct tracing *tracing = (struct tracing *)heap;
    tracing->words_left = 0;
    VECTOR_EACH (extent, &tracing->reader.snapshot->extents)
        tracing->words_left += range_size(extent->range);
    return tracing;
}

bool tracing_find_object(struct managed_heap *heap, uint64_t address, struct managed_object *out)
{
    struct traced_object object;
    uint32_t step;
    if (!find(begin_lookup(heap), address, &object, &step))
        return false;
    *out = (struct managed_object){
        {object.address, MAX(object.range.end, object.address)}, object.type->name, step};
    return true;
}

struct listing {
    struct tracing *tracing;
    uint64_t object;
    managed_field_list *fields;
};

static char *describe_target(struct tracing *tracing, uint64_t target, uint64_t hint)
{
    struct traced_object object;
    if (!identify(tracing, target, hint, &object))
        return xstrdup("(no object)");
    AUTO_FREE char *value =
        tracing->rules->show_value ? tracing->rules->show_value(tracing, &object) : NULL;
    return format_text("0x%" PRIx64 " %s%s%s", target, object.type->name, value ? " " : "",
                       value ? value : "");
}

static void list_field(void *context, uint32_t label, uint64_t address, uint64_t target,
                       bool is_native)
{
    struct listing *listing = context;
    struct tracing_label field = listing->tracing->labels.items[label];
    if (listing->fields->count < MAX_FIELDS)
        VECTOR_PUSH(listing->fields,
                    (struct managed_field){
                        address ? address : listing->object, xstrdup(field.text),
                        is_native ? format_text("0x%" PRIx64 " (native memory)", target)
                                  : describe_target(listing->tracing, target, field.hint)});
}

void tracing_list_fields(struct managed_heap *heap, uint64_t start, managed_field_list *out)
{
    struct tracing *tracing = begin_lookup(heap);
    struct traced_object object;
    uint32_t step;
    if (!find(tracing, start, &object, &step))
        return;
    char *value = tracing->rules->show_value ? tracing->rules->show_value(tracing, &object) : NULL;
    if (value)
        VECTOR_PUSH(out, (struct managed_field){start, xstrdup("value"), value});
    tracing_observe(tracing, &object, list_field, &(struct listing){tracing, start, out});
}

struct referrer_search {
    struct tracing *tracing;
    uint64_t wanted;
    const struct traced_object *object;
    uint32_t step;
    managed_referrer_function *take;
    void *context;
};

static void check_reference(void *context, uint32_t label, uint64_t address, uint64_t target,
                            bool is_native)
{
    const struct referrer_search *search = context;
    const struct tracing_label *field = &search->tracing->labels.items[label];
    if (target == search->wanted && !is_native)
        search->take(search->context, address ? address : search->object->address, search->step,
                     field->way == WAY_FIELD ? field->text : search->object->type->name);
}

struct error *tracing_find_referrers(struct managed_heap *heap, uint64_t start,
                                     managed_referrer_function *take, void *context)
{
    struct tracing *tracing = begin_lookup(heap);
    struct traced_object object;
    struct referrer_search search = {tracing, start, &object, 0, take, context};
    VECTOR_EACH (root, &tracing->root_references)
        if (root->object == start && heap->steps.items[root->step].kind != MANAGED_LOST &&
            heap->steps.items[root->step].kind != MANAGED_GARBAGE)
            take(context, 0, root->step, heap->steps.items[root->step].label);
    progress_begin("Searching for references", tracing->visited);
    for (uint32_t i = 0;
         i < tracing->visited && (i % PROGRESS_STEP || progress_advance(i ? PROGRESS_STEP : 0));
         i++) {
        const struct traced_entry *entry = &tracing->queue.items[i];
        search.step = tracing->groups.items[entry->way].marked.step;
        if (identify_entry(tracing, entry, &object))
            tracing_observe(tracing, &object, check_reference, &search);
    }
    return progress_end();
}

struct range_listing {
    uint32_t step;
    managed_range_function *take;
    void *context;
};

static void list_part(void *context, struct range range)
{
    const struct range_listing *listing = context;
    listing->take(listing->context, listing->step, range, false);
}

static void ignore_reference(void *context, uint32_t label, uint64_t address, uint64_t target,
                             bool is_native)
{
    (void)context, (void)label, (void)address, (void)target, (void)is_native;
}

void tracing_list_ranges(struct managed_heap *heap, managed_range_function *take, void *context)
{
    struct tracing *tracing = begin_lookup(heap);
    struct range_listing listing = {0, take, context};
    struct traced_object object;
    tracing->part_observer = list_part;
    for (uint32_t i = 0; i < tracing->visited; i++) {
        const struct traced_entry *entry = &tracing->queue.items[i];
        if (!identify_entry(tracing, entry, &object))
            continue;
        listing.step = tracing->groups.items[entry->way].marked.step;
        if (object.place == PLACE_HEAP)
            take(context, listing.step, object.range, true);
        tracing_observe(tracing, &object, ignore_reference, &listing);
    }
    tracing->part_observer = NULL;
}
