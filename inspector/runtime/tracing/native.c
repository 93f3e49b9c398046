/* Paths that go from objects into native memory, and from native memory back to objects. */
#include "inspector/runtime/managed_steps.h"
#include "inspector/runtime/tracing/groups.h"
#include "symbols/symbols.h"

static uint32_t find_native_step(struct tracing *tracing, uint32_t label)
{
    uint32_t edge = traced_edge(tracing, label), step = tracing->edges.items[edge].native_step;
    if (step)
        return step;
    const struct traced_type *type = tracing->groups.items[tracing->position].type;
    step = tracing->edges.items[edge].native_step = traced_field_step(tracing, label);
    if (type)
        tracing->base.steps.items[step].type = type->name;
    return step;
}

/* Only a pointer to the start of a block leads through it, because other words often point into
 * one by chance. SQLite and others put one word before it. A block with a vtable of the runtime's
 * leads to everything. */
static void add_passage(struct tracing *tracing, uint64_t value, uint32_t step)
{
    struct block block;
    if (value % 8 || !heap_find(tracing->base.native, &tracing->block_cursor, value, &block) ||
        value - block.range.start > 8 || bitmap_test(tracing->passed_blocks, block.number))
        return;
    bitmap_set(tracing->passed_blocks, block.number);
    if (tracing->instance->runtime->shares_module || tracing->instance->runtime->lacks_vtables ||
        !range_contains(tracing->instance->module->range, reader_word(&tracing->reader, value)))
        VECTOR_PUSH(&tracing->passages, (struct traced_passage){value, step});
}

void tracing_pass(struct tracing *tracing, uint64_t value)
{
    add_passage(tracing, value, tracing_step(tracing));
}

void tracing_avoid_block(struct tracing *tracing, uint64_t address)
{
    struct block block;
    if (heap_find(tracing->base.native, &tracing->block_cursor, address, &block))
        bitmap_set(tracing->passed_blocks, block.number);
}

/* Returns the step that has got the memory, or 0. */
static uint32_t report(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t value,
                       enum native_use use)
{
    const struct reference_sink *sink = &tracing->base.sink;
    if (!range_contains(sink->bounds, value) || !sink->wants(sink->context, value))
        return 0;
    if (tracing->observer) {
        tracing->observer(tracing->observer_context, label, address, value, true);
        return 0;
    }
    uint32_t step = find_native_step(tracing, label);
    sink->take(sink->context,
               &(struct native_reference){address, value, step, use, .object = tracing->object});
    return step;
}

void tracing_hold(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t value,
                  bool may_lead_back)
{
    uint32_t step = report(tracing, label, address, value, NATIVE_UNKNOWN);
    if (step && may_lead_back)
        add_passage(tracing, value, step);
}

void tracing_own(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t value,
                 enum native_use use)
{
    report(tracing, label, address, value, use);
}

void tracing_guess(struct tracing *tracing, uint32_t label, struct range range)
{
    struct cursor cursor = {.snapshot = tracing->reader.snapshot};
    if (!tracing_may_read(tracing, range_size(range) / 8))
        return;
    const struct extent *extent = reader_extent(&tracing->reader, range.start);
    cursor.extent = extent ? *extent : cursor.extent;
    for (uint64_t at, word; cursor_next_word(&cursor, &range, &at, &word);) {
        uint64_t object = word ? tracing->rules->guess(tracing, word) : 0;
        if (object)
            tracing_follow(tracing, label, at, object);
        else
            tracing_hold(tracing, label, at, word, true);
    }
}

static uint64_t guess_unmarked(struct tracing *tracing, uint64_t word)
{
    uint64_t object = word ? tracing->rules->guess(tracing, word) : 0;
    return object && !tracing_is_marked(tracing, object) ? object : 0;
}

/* It has the name that it has as an owner of native memory, so that the two are one owner. */
static void begin_native_root(struct tracing *tracing, struct module *module, uint64_t address)
{
    const struct symbol *symbol = symbols_at(module, address);
    AUTO_FREE char *variable = symbol ? symbols_variable_name(module, symbol) : NULL;
    AUTO_FREE char *name = variable ? concat(module->name, "!", variable, NULL)
                                    : concat("globals of ", module->name, NULL);
    struct managed_step *root = tracing_begin_root(tracing, MANAGED_HANDLE, name);
    root->module = variable ? module->name : NULL;
    root->lasting_name = names_keep(&tracing->base.labels, variable);
}

static void add_native_roots_in(struct tracing *tracing, struct module *module, struct range rest)
{
    struct cursor cursor = {.snapshot = tracing->reader.snapshot};
    struct block block;
    for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);) {
        uint64_t object = guess_unmarked(tracing, word);
        if (!object && (!heap_find(tracing->base.native, &tracing->block_cursor, word, &block) ||
                        block.range.start != word))
            continue;
        begin_native_root(tracing, module, at);
        if (object)
            tracing_follow(tracing, LABEL_DIRECT, at, object);
        else
            add_passage(tracing, word, tracing_step(tracing));
    }
}

void tracing_add_native_roots(struct tracing *tracing)
{
    range_list parts = {0};
    VECTOR_EACH (module, &tracing->reader.snapshot->modules) {
        parts.count = 0;
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable && module != tracing->instance->module &&
                !module_is_libc_name(module->name) && !starts_with(module->name, "ld-"))
                range_subtract(segment->pages, &tracing->base.native->metadata, &parts);
        VECTOR_EACH (part, &parts)
            add_native_roots_in(tracing, module, *part);
    }
    VECTOR_DEINIT(&parts);
}

static void search_passage(struct tracing *tracing, struct traced_passage passage, uint32_t label)
{
    struct block block;
    if (!heap_find(tracing->base.native, &tracing->block_cursor, passage.address, &block) ||
        bitmap_test(tracing->own_blocks, block.number))
        return;
    struct cursor cursor = tracing->block_cursor;
    for (uint64_t at, word; cursor_next_word(&cursor, &block.range, &at, &word);) {
        uint64_t object = word ? tracing->rules->guess(tracing, word) : 0;
        if (!object && range_contains(tracing->base.sink.bounds, word))
            add_passage(tracing, word, passage.step);
        if (!object || tracing_is_marked(tracing, object))
            continue;
        tracing->position = traced_group_at(tracing, passage.step, NULL);
        tracing->position = traced_group_at(
            tracing,
            managed_steps_through(&tracing->base, passage.step, "(native memory)", NULL, false),
            NULL);
        tracing_follow(tracing, label, at, object);
    }
}

void tracing_search_native(struct tracing *tracing)
{
    uint32_t label = tracing_label(tracing, (struct tracing_label){WAY_ELEMENT, .text = "object"});
    tracing_search(tracing);
    for (size_t done = 0; done < tracing->passages.count && !tracing->error;) {
        for (size_t end = tracing->passages.count; done < end; done++)
            search_passage(tracing, tracing->passages.items[done], label);
        tracing_search(tracing);
    }
    VECTOR_DEINIT(&tracing->passages);
}
