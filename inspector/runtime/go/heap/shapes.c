#include "inspector/runtime/go/heap/shapes.h"

#include "inspector/runtime/go/heap/views.h"

enum {
    MAX_CANDIDATES = 400,
    MAX_CHECKED_WORDS = 256,
    STREAK = 64, /* after so many equal outcomes for one shape, the others are not tried again */
    MAP_BYTES = 48,
    TABLE_BYTES = 32,
    TINY_BYTES = 16,
};
#define MAX_CHECKS (UINT64_C(1) << 24)

struct known_type {
    uint64_t descriptor, mask, size;
};

struct shape_record {
    VECTOR(struct go_view *) candidates;
    struct go_view *last;
    uint32_t streak;
};

struct go_shapes {
    VECTOR(struct known_type) types; /* all that have pointers */
    VECTOR(struct shape_record) records;
    struct map record_numbers;
    uint64_t checks;
};

static uint64_t low_bits(uint64_t count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static bool fits_one(uint64_t mask, uint64_t size, uint64_t bits)
{
    return bits == (mask & low_bits(size / 8));
}

/* The bits end after some element. */
static bool fits_array(uint64_t mask, uint64_t size, uint64_t bits)
{
    uint64_t words = size / 8, used = 64 - (uint64_t)__builtin_clzll(bits | 1);
    return bits == (mask & low_bits(words == 1 ? used : (used + words - 1) / words * words));
}

bool go_shape_fits(const struct go_view *view, const struct go_object *object)
{
    const struct go_span *span = object->pointers.span;
    const struct go_type *type = view->type;
    switch (view->kind) {
    case VIEW_UNTYPED:
    case VIEW_CHANNEL:
        return false;
    case VIEW_STRING:
        return !span->has_pointers;
    case VIEW_MAP:
        return span->slot_bytes == MAP_BYTES && object->first_bits & 4;
    case VIEW_DIRECTORY:
        return span->has_pointers;
    case VIEW_TABLE:
        return span->slot_bytes == TABLE_BYTES && object->first_bits == 4;
    default:
        break;
    }
    if (!type)
        return false;
    if (type->descriptor && span->has_pointers != (type->pointer_bytes != 0))
        return false;
    uint64_t room = span->slot_bytes - span->header_bytes;
    bool is_array = view->kind == VIEW_ARRAY;
    bool is_tiny = !span->has_pointers && type->size < TINY_BYTES && room == TINY_BYTES;
    if (type->size > room || (!is_array && !is_tiny && span->slot_bytes != view->slot_bytes &&
                              span->slot_bytes != go_slot_size(type->size + span->header_bytes)))
        return false;
    return !view->mask ||
           (is_array ? fits_array : fits_one)(view->mask, type->size, object->first_bits);
}

static void list_types(struct go_heap *heap, const struct go_module *module)
{
    enum { STEP = 64 << 10 };
    AUTO_FREE uint8_t *bytes = xmalloc(STEP + sizeof(struct go_descriptor));
    for (uint64_t at = module->types.start; at < module->types.end; at += STEP) {
        uint64_t size = MIN(STEP + sizeof(struct go_descriptor) - 8, module->types.end - at);
        if (!memory_read(&go_snapshot(heap->go)->memory, at, size, bytes))
            continue;
        for (uint64_t offset = 0; offset + sizeof(struct go_descriptor) <= size; offset += 8) {
            const struct go_descriptor *found = (const void *)(bytes + offset);
            if (found->alignment != 8 || !found->pointer_bytes ||
                !go_descriptor_is_plausible(found) || found->name >= range_size(module->types) ||
                !range_contains(module->module->range, found->mask))
                continue;
            uint64_t mask = go_repeat_mask(&heap->go->program, found);
            if (mask)
                VECTOR_PUSH(&heap->shapes->types,
                            (struct known_type){at + offset, mask, found->size});
        }
    }
}

/* Closures are known by their code. An array type looks the same as a slice of its elements. */
static bool may_be_inferred(const struct go_type *type)
{
    return type && type->kind != GO_ARRAY && !go_type_is_closure(type);
}

static struct shape_record find_candidates(struct go_heap *heap, uint64_t size, uint64_t bits)
{
    struct shape_record record = {0};
    uint64_t last_word = 63 - (uint64_t)__builtin_clzll(bits);
    heap->shapes->checks += heap->shapes->types.count / 16;
    VECTOR_EACH (known, &heap->shapes->types) {
        if (bits & ~known->mask || known->size > size)
            continue;
        uint64_t count = last_word / (known->size / 8) + 1;
        bool is_one = go_slot_size(known->size) == size && fits_one(known->mask, known->size, bits);
        bool is_array =
            !is_one && size / known->size > 1 && fits_array(known->mask, known->size, bits) &&
            (size > GO_LARGEST_WITHOUT_HEADER ? bits == known->mask
                                              : go_slot_size(count * known->size) == size);
        /* Each type of pointer would be a candidate for an array of pointers. */
        if ((is_one || is_array) && known->size == 8) {
            record.candidates.count = 0;
            break;
        }
        struct go_type *type =
            is_one || is_array ? go_type_at(&heap->go->types, known->descriptor) : NULL;
        struct go_view *view =
            may_be_inferred(type)
                ? go_view(heap, is_array || go_is_bucket(type) ? VIEW_ARRAY : VIEW_ONE, type)
                : NULL;
        if (view)
            VECTOR_PUSH(&record.candidates, view);
    }
    record.candidates.count =
        record.candidates.count > MAX_CANDIDATES ? 0 : record.candidates.count;
    return record;
}

/* What one pointer says of the type that declares it. */
enum verdict { CONTRADICTS, ALLOWS_BARELY, ALLOWS, CONFIRMS };

static enum verdict judge_sequence(struct go_heap *heap, const struct go_slot *slot,
                                   uint64_t address, uint64_t value, const struct go_object *target)
{
    uint64_t length = go_heap_word(heap, address + 8),
             capacity = slot->kind == GO_SLICE ? go_heap_word(heap, address + 16) : length;
    if (length > capacity || capacity >> 40 || (!value && capacity))
        return CONTRADICTS;
    if (!target || !slot->target)
        return ALLOWS;
    const struct go_span *span = target->pointers.span;
    uint64_t room = target->address + span->slot_bytes - span->header_bytes - value,
             size = slot->kind == GO_SLICE ? slot->target->type->size : 1;
    if (capacity > room / size)
        return CONTRADICTS;
    if (!go_shape_fits(slot->target, target))
        return ALLOWS_BARELY;
    return value == target->address &&
                   go_slot_size(capacity * size + span->header_bytes) == span->slot_bytes
               ? CONFIRMS
               : ALLOWS;
}

static enum verdict judge_word(struct go_heap *heap, const struct go_slot *slot, uint64_t address)
{
    uint64_t value = go_heap_word(heap, address), start;
    const struct go_span *span = go_find_slot(heap->go, value, &start);
    struct go_object target = span ? go_object_read(heap->go, span, start) : (struct go_object){0};
    if (slot->kind == GO_SLICE || slot->kind == GO_STRING)
        return judge_sequence(heap, slot, address, value, span ? &target : NULL);
    if (slot->kind == GO_INTERFACE) {
        uint64_t first = go_heap_word(heap, address - 8);
        return !first ? (value ? CONTRADICTS : ALLOWS)
               : go_view_in_interface(heap, first, slot->has_methods) ? CONFIRMS
               : first >> 16 && first % 8 == 0                        ? ALLOWS
                                                                      : CONTRADICTS;
    }
    if (!value)
        return ALLOWS;
    if (slot->kind == GO_FUNCTION)
        return go_module_of_code(&heap->go->program, go_heap_word(heap, value)) ? CONFIRMS
                                                                                : CONTRADICTS;
    if (slot->kind == GO_CHANNEL)
        return go_module_of_type(&heap->go->program, go_read(heap->go, value, CHANNEL_TYPE))
                   ? CONFIRMS
                   : CONTRADICTS;
    /* A bucket's next one may be in the same array. */
    if (span && slot->target && (value == target.address || slot->target->kind == VIEW_ARRAY) &&
        go_shape_fits(slot->target, &target))
        return CONFIRMS;
    return slot->kind == GO_MAP ? CONTRADICTS : span && slot->target ? ALLOWS_BARELY : ALLOWS;
}

struct score {
    int confirmed; /* -1 if the type is ruled out */
    bool is_doubtful;
};

static struct score judge(struct go_heap *heap, struct go_view *view,
                          const struct go_object *object)
{
    struct score score = {0};
    struct go_pointers rest = object->pointers;
    uint64_t bits = object->first_bits;
    /* These have no fields. The header of a map begins with a count. */
    if (view->kind == VIEW_TABLE || view->kind == VIEW_CHANNEL)
        return (struct score){.confirmed = view->kind == VIEW_TABLE ? 0 : -1};
    if (view->kind == VIEW_MAP)
        return (struct score){.confirmed = go_heap_word(heap, object->address) >> 32 ? -1 : 0};
    for (uint64_t first = 0; first < MAX_CHECKED_WORDS; first += 64) {
        for (; bits; bits &= bits - 1) {
            uint64_t offset = 8 * (first + (uint64_t)__builtin_ctzll(bits));
            struct go_slot *slot = go_slot_at(heap, view, offset % view->type->size);
            enum verdict verdict = slot->kind == GO_NUMBER
                                       ? CONTRADICTS
                                       : judge_word(heap, slot, object->address + offset);
            heap->shapes->checks++;
            if (verdict == CONTRADICTS)
                return (struct score){.confirmed = -1};
            score.confirmed += verdict == CONFIRMS;
            score.is_doubtful |= verdict == ALLOWS_BARELY;
        }
        bits = rest.address < rest.end ? go_pointers_next(heap->go, &rest) : 0;
    }
    return score;
}

static struct go_shapes *get_shapes(struct go_heap *heap)
{
    if (!heap->shapes) {
        heap->shapes = xcalloc(1, sizeof *heap->shapes);
        VECTOR_EACH (module, &heap->go->program.modules)
            list_types(heap, module);
    }
    return heap->shapes;
}

bool go_shape_confirms(struct go_heap *heap, struct go_view *view, const struct go_object *object)
{
    get_shapes(heap);
    if (!view || !go_shape_fits(view, object))
        return false;
    struct score score = judge(heap, view, object);
    return score.confirmed >= 0 && !score.is_doubtful;
}

bool go_shape_confirms_map(struct go_heap *heap, const struct go_view *view, uint64_t address)
{
    uint64_t data = go_heap_word(heap, address + GO_MAP_DATA), start;
    if (go_map_has_tables(heap, view, address))
        data = go_heap_word(heap, go_heap_word(heap, data) + GO_TABLE_GROUPS);
    const struct go_span *span = go_find_slot(heap->go, data, &start);
    if (!span)
        return false;
    struct go_object object = go_object_read(heap->go, span, start);
    return go_shape_confirms(heap, go_view(heap, VIEW_ARRAY, view->type), &object);
}

static struct go_view *choose(struct go_heap *heap, const struct shape_record *record,
                              const struct go_object *object)
{
    struct go_view *best = NULL;
    struct score first = {.confirmed = -1};
    int second = -1;
    VECTOR_EACH (candidate, &record->candidates) {
        struct score score = judge(heap, *candidate, object);
        second = MAX(second, MIN(score.confirmed, first.confirmed));
        if (score.confirmed > first.confirmed) {
            first = score;
            best = *candidate;
        }
    }
    return second < 0 || (first.confirmed > second && !first.is_doubtful) ? best : NULL;
}

struct go_view *go_infer_view(struct go_heap *heap, const struct go_object *object)
{
    struct go_shapes *shapes = get_shapes(heap);
    uint64_t size = object->pointers.span->slot_bytes,
             key = object->first_bits * UINT64_C(0x9e3779b97f4a7c15) + size;
    uint32_t number = map_get(&shapes->record_numbers, key);
    if (number == MAP_ABSENT && shapes->checks > MAX_CHECKS)
        return NULL;
    if (number == MAP_ABSENT) {
        map_put(&shapes->record_numbers, key, number = (uint32_t)shapes->records.count);
        VECTOR_PUSH(&shapes->records, find_candidates(heap, size, object->first_bits));
    }
    struct shape_record *record = &shapes->records.items[number];
    if (!record->candidates.count || (record->streak >= STREAK * STREAK && !record->last))
        return NULL;
    if (record->streak >= STREAK && record->last) {
        uint64_t checks = shapes->checks;
        bool is_same = go_shape_confirms(heap, record->last, object);
        shapes->checks = checks;
        if (is_same)
            return record->last;
    }
    struct go_view *view = shapes->checks > MAX_CHECKS ? NULL : choose(heap, record, object);
    record->streak = view == record->last ? record->streak + 1 : 0;
    return record->last = view;
}

void go_shapes_destroy(struct go_shapes *shapes)
{
    if (!shapes)
        return;
    VECTOR_EACH (record, &shapes->records)
        VECTOR_DEINIT(&record->candidates);
    VECTOR_DEINIT(&shapes->records);
    VECTOR_DEINIT(&shapes->types);
    map_deinit(&shapes->record_numbers);
    free(shapes);
}
