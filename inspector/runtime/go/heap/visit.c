#include "inspector/runtime/go/heap/visit.h"

#include "inspector/runtime/go/heap/identify.h"
#include "inspector/runtime/go/heap/library.h"
#include "inspector/runtime/go/heap/shapes.h"
#include "inspector/runtime/go/heap/views.h"

enum { CHANNEL_BUFFER = 16 };
enum { FEW_ENTRIES = 64, SMALL_PART = 16, SMALLEST_WHOLE = 1024, BYTES_FOR_AN_ENTRY = 16 << 10 };

uint64_t go_guess(struct tracing *tracing, uint64_t word)
{
    struct go_state *go = ((struct go_heap *)tracing)->go;
    uint64_t start;
    const struct go_span *span = go_find_slot(go, word, &start);
    return span && go_slot_is_used(go, span, start) ? start + span->header_bytes : 0;
}

/* Without a declaration, an interface is known by the type or the table of methods before it. */
static struct go_view *guess_interface(struct go_heap *heap, uint64_t address)
{
    uint64_t first = address ? go_heap_word(heap, address - 8) : 0;
    if (first % 8 || !range_contains(heap->go->program.module->range, first))
        return NULL;
    struct go_view *view = go_view_in_interface(heap, first, false);
    return view ? view : go_view_in_interface(heap, first, true);
}

/* An object without a type adds no step, unless it is plain data. Nor does a part of a container.
 */
static bool is_internal(const struct go_view *view, const struct go_span *span)
{
    if (view->kind == VIEW_ONE || view->kind == VIEW_ARRAY)
        return go_is_bucket(view->type) || go_is_internal_type(view->type->name);
    return view->kind == VIEW_UNTYPED ? span->has_pointers
                                      : view->kind >= VIEW_MAP && view->kind <= VIEW_TABLE;
}

static uint32_t label_from_untyped(struct go_heap *heap, const struct go_span *span, uint64_t start,
                                   struct go_view *hinted)
{
    if (heap->tracing.observer || tracing_is_marked(&heap->tracing, start + span->header_bytes))
        return heap->object_label;
    struct go_object object = go_object_read(heap->go, span, start);
    struct go_view *view = go_choose_view(heap, &object, hinted);
    if (!view->found_label)
        view->found_label = tracing_label(
            &heap->tracing, (struct tracing_label){is_internal(view, span) ? WAY_PART : WAY_ELEMENT,
                                                   "object", .hint = view->number});
    return view->found_label;
}

static ALWAYS_INLINE uint32_t choose_label(struct go_heap *heap, struct go_slot *slot,
                                           uint64_t address, uint64_t value,
                                           const struct go_span *span, uint64_t start)
{
    uint64_t offset = value - start - span->header_bytes;
    bool is_whole = !offset || (span->slot_bytes == 16 && !span->has_pointers);
    struct go_view *view;
    if (!slot)
        return label_from_untyped(heap, span, start,
                                  is_whole ? guess_interface(heap, address) : NULL);
    if (slot->kind == GO_SLICE || slot->kind == GO_STRING) {
        uint64_t size = slot->kind == GO_SLICE && slot->target ? slot->target->type->size : 1;
        if (!slot->target || (!is_whole && offset % size))
            return slot->bare_label;
        uint64_t length = span->slot_bytes >= SMALLEST_WHOLE && heap->tracing.object
                              ? go_heap_word(heap, address + 8)
                              : 0;
        return length && length < span->slot_bytes / SMALL_PART / size
                   ? go_relabel(heap, slot, slot->target->number | HINT_IS_SMALL_PART)
                   : slot->label;
    }
    if (!is_whole)
        return slot->bare_label;
    if (slot->target)
        return slot->label;
    view = slot->kind == GO_INTERFACE
               ? go_view_in_interface(heap, go_heap_word(heap, address - 8), slot->has_methods)
               : guess_interface(heap, address);
    return view ? go_relabel(heap, slot, view->number) : slot->bare_label;
}

static ALWAYS_INLINE void follow(struct go_heap *heap, struct go_slot *slot, uint64_t address,
                                 uint64_t value)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t start;
    const struct go_span *span = go_find_slot(heap->go, value, &start);
    if (!span) {
        if (slot && slot->is_mapping_key)
            return;
        if (!heap->outside || !heap->outside(heap->outside_context, slot, address, value))
            tracing_hold(tracing, slot ? slot->bare_label : LABEL_DIRECT, address, value, false);
        return;
    }
    uint64_t object = start + span->header_bytes;
    uint32_t label = choose_label(heap, slot, address, value, span, start);
    if (heap->outside && !tracing->observer && map_get(&heap->held_back, object) == 1) {
        map_put(&heap->held_back, object, 0);
        tracing_release(tracing, label, object);
    } else {
        tracing_follow(tracing, label, address, object);
    }
}

void go_follow(struct go_heap *heap, struct go_slot *slot, uint64_t address, uint64_t value)
{
    if (value)
        follow(heap, slot, address, value);
}

void go_follow_guess(struct go_heap *heap, struct go_slot *slot, uint64_t address, uint64_t value)
{
    uint64_t start;
    if (!go_find_slot(heap->go, value, &start) || go_guess(&heap->tracing, value))
        go_follow(heap, slot, address, value);
}

/* TARGET may be NULL. */
static void follow_part(struct go_heap *heap, struct go_view *target, uint64_t address)
{
    struct go_slot slot = {GO_POINTER, .target = target};
    slot.label = go_relabel(heap, &heap->direct_slot, target ? target->number : 0);
    go_follow(heap, &slot, address, go_heap_word(heap, address));
}

static struct go_step_note *note_at_position(struct go_heap *heap)
{
    uint32_t step = tracing_step(&heap->tracing);
    while (heap->notes.count <= step)
        VECTOR_PUSH(&heap->notes, (struct go_step_note){0});
    return &heap->notes.items[step];
}

void go_note_container(struct go_heap *heap, uint64_t entries, const char *advice)
{
    struct go_step_note *note = heap->tracing.observer ? NULL : note_at_position(heap);
    if (note && entries > note->entries) {
        note->entries = entries;
        note->advice = advice;
    }
}

void go_follow_map(struct go_heap *heap, const struct go_view *view, uint64_t address)
{
    uint64_t count = go_heap_word(heap, address);
    if (count >= FEW_ENTRIES)
        go_note_container(heap, count, go_map_advice);
    bool has_tables = go_map_has_tables(heap, view, address);
    struct go_view *data = go_view(heap, has_tables ? VIEW_DIRECTORY : VIEW_ARRAY, view->type);
    follow_part(heap, data, address + GO_MAP_DATA);
    if (!go_map_is_swiss(heap, view))
        follow_part(heap, data, address + GO_OLD_MAP_OLD_DATA);
}

void go_hold_numbers(struct go_heap *heap, struct go_view *view, struct range range)
{
    struct tracing *tracing = &heap->tracing;
    struct cursor cursor = {.snapshot = go_snapshot(heap->go)}, blocks = cursor;
    const struct extent *extent = reader_extent(&tracing->reader, range.start);
    const struct range bounds = tracing->base.sink.bounds;
    struct block block;
    cursor.extent = extent ? *extent : cursor.extent;
    for (struct range rest = range, part; cursor_next(&cursor, &rest, &part);) {
        for (uint64_t at = part.start; at + 8 <= part.end; at += 8) {
            uint64_t value = load_word(cursor_at(&cursor, at));
            if (value % 8 || !range_contains(bounds, value) ||
                !heap_find(tracing->base.native, &blocks, value, &block) ||
                block.range.start != value)
                continue;
            const struct go_slot *slot =
                view ? go_slot_at(heap, view, (at - range.start) % view->type->size) : NULL;
            if (!slot || slot->kind == GO_NUMBER || !view->type->pointer_bytes ||
                slot->kind == GO_POINTER)
                tracing_hold(tracing, slot ? slot->bare_label : LABEL_DIRECT, at, value, false);
        }
    }
}

static void note_array(struct go_heap *heap, const struct go_view *view,
                       const struct go_object *object)
{
    const struct go_span *span = object->pointers.span;
    struct go_step_note *note = note_at_position(heap);
    note->bytes += span->slot_bytes;
    note->small_part_bytes += object->is_small_part ? span->slot_bytes : 0;
    if (!view->type || view->kind == VIEW_UNTYPED || view->kind == VIEW_STRING)
        return;
    uint64_t count = span->slot_bytes / view->type->size;
    if (go_is_bucket(view->type))
        go_note_container(heap, 8 * count, go_map_advice);
    else if (span->has_pointers)
        go_note_container(heap, count >= FEW_ENTRIES ? count : 0, go_slice_advice);
    else
        go_note_container(heap, span->slot_bytes / BYTES_FOR_AN_ENTRY,
                          view->type->size == 1 ? go_buffer_advice : go_slice_advice);
}

void go_settle_advice(struct go_heap *heap)
{
    struct managed_step *steps = heap->tracing.base.steps.items;
    size_t count = heap->tracing.base.steps.count;
    while (heap->notes.count < count)
        VECTOR_PUSH(&heap->notes, (struct go_step_note){0});
    struct go_step_note *notes = heap->notes.items;
    for (size_t i = 1; i < count; i++) {
        /* With many buffers at one step, it is their number that matters. */
        if (notes[i].advice == go_buffer_advice &&
            notes[i].entries < notes[i].bytes / BYTES_FOR_AN_ENTRY / 8)
            notes[i] = (struct go_step_note){.bytes = notes[i].bytes,
                                             .small_part_bytes = notes[i].small_part_bytes};
        /* A step's own advice is from the library's rules, and knows the container better. */
        if (steps[i].advice && steps[i].advice != steps[steps[i].parent].advice &&
            (steps[i].kind != MANAGED_THREAD || steps[i].parent || !notes[i].advice))
            notes[i] = (struct go_step_note){MAX(notes[i].entries, FEW_ENTRIES), notes[i].bytes,
                                             notes[i].small_part_bytes, steps[i].advice};
    }
    for (size_t i = 1; i < count; i++) {
        if (steps[steps[i].root].advice == go_mapping_advice) {
            steps[i].advice = go_mapping_advice;
            continue;
        }
        const struct go_step_note *outer = &notes[steps[i].parent];
        if (outer->entries >= notes[i].entries) {
            notes[i].entries = outer->entries;
            notes[i].advice = outer->advice;
        }
        steps[i].advice =
            notes[i].small_part_bytes > notes[i].bytes / 2 ? go_small_part_advice : notes[i].advice;
    }
}

/* Returns the bits that it has dealt with. */
static uint64_t visit_header(struct go_heap *heap, const struct go_view *view, uint64_t address)
{
    if (view->kind == VIEW_MAP) {
        go_follow_map(heap, view, address);
        return 1 << GO_MAP_DATA / 8 | 1 << GO_OLD_MAP_OLD_DATA / 8;
    }
    if (view->kind == VIEW_TABLE) {
        follow_part(heap, go_view(heap, VIEW_ARRAY, view->type), address + GO_TABLE_GROUPS);
        return 1 << GO_TABLE_GROUPS / 8;
    }
    /* The buffer is counted by its capacity, and that must not outweigh the channel. */
    uint64_t capacity = go_heap_word(heap, address + 8);
    if (capacity >= FEW_ENTRIES)
        go_note_container(heap, 2 * capacity, go_channel_advice);
    if (view->type && view->type->pointer_bytes)
        follow_part(heap, go_view_with_noun(heap, VIEW_ARRAY, view->type, "buffered value"),
                    address + CHANNEL_BUFFER);
    return 1 << CHANNEL_BUFFER / 8;
}

static void note_sample(struct go_heap *heap, uint64_t address)
{
    uint32_t number = map_get(&heap->sample_numbers, address);
    if (number != MAP_ABSENT)
        heap->tracing.base.profile.samples.items[number].step = tracing_step(&heap->tracing);
}

void go_visit(struct tracing *tracing, const struct traced_object *traced)
{
    struct go_heap *heap = (struct go_heap *)tracing;
    struct go_view *view = traced->type->layout;
    if (heap->current.address != traced->address)
        go_identify(tracing, view->number, &(struct traced_object){.address = traced->address});
    struct go_object object = heap->current;
    const struct go_span *span = object.pointers.span;
    if (span->has_specials && !tracing->observer)
        note_sample(heap, object.address);
    bool is_typed = view->type && (view->kind == VIEW_ONE || view->kind == VIEW_ARRAY ||
                                   view->kind == VIEW_CLOSURE),
         is_text = view->kind == VIEW_STRING ||
                   (is_typed && view->kind == VIEW_ARRAY && view->type->size == 1);
    if (span->slot_bytes > GO_LARGEST_WITHOUT_HEADER && !tracing->observer &&
        (view->kind == VIEW_ARRAY || view->kind == VIEW_STRING || view->kind == VIEW_UNTYPED))
        note_array(heap, view, &object);
    if (heap->has_malloc && !is_text)
        go_hold_numbers(heap, is_typed && view->type->size % 8 == 0 ? view : NULL,
                        (struct range){object.address, traced->range.end});

    /* This slot is for each word of an object that has no type of the program's. */
    struct go_slot own = {.kind = GO_UNSAFE_POINTER}, *common = is_typed ? NULL : &own;
    uint64_t bits = object.first_bits;
    if (view->kind == VIEW_MAP || view->kind == VIEW_TABLE || view->kind == VIEW_CHANNEL) {
        bits &= ~visit_header(heap, view, object.address);
    } else if (view->kind == VIEW_DIRECTORY) {
        own.target = go_view(heap, VIEW_TABLE, view->type);
        own.label = go_relabel(heap, &heap->direct_slot, own.target->number);
    } else if (view->kind == VIEW_CLOSURE && !is_typed) {
        common = go_slot_of_captured(heap, view);
    } else if (view->kind == VIEW_UNTYPED) {
        common = NULL;
    }
    const uint8_t *bytes =
        reader_bytes(&tracing->reader, object.address, traced->range.end - object.address);
    for (uint64_t base = 0;; base += 8UL * 64) {
        for (; bits; bits &= bits - 1) {
            uint64_t offset = base + 8 * (uint64_t)__builtin_ctzll(bits),
                     value = bytes ? load_word(bytes + offset)
                                   : go_heap_word(heap, object.address + offset);
            if (!value)
                continue;
            uint64_t size = is_typed ? view->type->size : 0;
            follow(heap,
                   size ? go_slot_at(heap, view, offset < size ? offset : offset % size) : common,
                   object.address + offset, value);
        }
        if (object.pointers.address >= object.pointers.end)
            break;
        bits = go_pointers_next(heap->go, &object.pointers);
    }
}
