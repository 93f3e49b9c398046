/* Answers questions about single objects, once the heap has been marked. */
#include "base/bitmap.h"
#include "base/progress.h"
#include "inspector/runtime/hotspot/heap/marking/marking.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"

enum { MAX_FIELDS = 256, MAX_ELEMENTS = 16, PROGRESS_STEP = 1 << 16 };

/* The nearest marked object that begins at or below ADDRESS, or 0. */
static uint64_t find_marked_below(const struct marking *marking, uint64_t address)
{
    const struct space *space = &marking->holders->space;
    for (size_t i = MIN(RANGE_SEARCH(&space->parts, address) + 1, space->parts.count); i-- > 0;) {
        const struct space_part *part = &space->parts.items[i];
        for (uint64_t at = MIN(align_down(address, 8) + 8, part->range.end); at > part->range.start;
             at -= 8)
            if (bitmap_test(marking->bits, part->first_word + (at - 8 - part->range.start) / 8))
                return at - 8;
    }
    return 0;
}

static uint32_t step_of(const struct marking *marking, uint64_t object)
{
    for (uint32_t i = 0; i < marking->first_weak; i++)
        if (marking_object_at(marking, i) == object && marking_at(marking, i)->way)
            return marking->groups.list.items[marking_at(marking, i)->way].step;
    return 0;
}

bool holders_find_object(struct holders *holders, uint64_t address, struct managed_object *out)
{
    const struct marking *marking = holders->marking;
    /* Garbage is not marked, so it is found only by its exact address. */
    const uint64_t starts[] = {marking ? find_marked_below(marking, address) : 0, address};
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        uint64_t object = starts[i];
        const struct shape *shape =
            object && object % 8 == 0 ? shapes_of(&holders->shapes, &holders->space, object) : NULL;
        struct range range = {object, shape ? object + holders_object_bytes(holders, object, shape)
                                            : object};
        if (!range_contains(range, address))
            continue;
        *out = (struct managed_object){range, shape->source_name,
                                       marking && !i ? step_of(marking, object) : 0};
        return true;
    }
    return false;
}

static char *describe_reference(struct holders *holders, uint64_t object)
{
    const struct shape *shape =
        object && object % 8 == 0 ? shapes_of(&holders->shapes, &holders->space, object) : NULL;
    if (!shape)
        return xstrdup(object ? "(no object)" : "null");
    AUTO_FREE char *text =
        strcmp(shape->name, "java.lang.String") == 0
            ? objects_read_text(holders->jvm, objects_string_layout(holders->jvm), object)
            : NULL;
    return format_text("0x%" PRIx64 " %s%s%s%s", object, shape->source_name, text ? " \"" : "",
                       text ? text : "", text ? "\"" : "");
}

/* TYPE is the first letter of a field's signature. */
static char *describe_value(struct holders *holders, uint64_t address, char type)
{
    uint64_t bits = space_word(&holders->space, align_down(address, 8)) >> address % 8 * 8;
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } number = {bits};
    switch (type) {
    case 'L':
    case '[':
        return describe_reference(holders, holders->marking
                                               ? marking_read(holders->marking, address)
                                               : objects_read_reference(holders->jvm, address));
    case 'Z':
        return xstrdup((uint8_t)bits ? "true" : "false");
    case 'D':
    case 'F':
        return format_text("%g", type == 'D' ? number.wide : number.narrow);
    case 'J':
        return format_text("%" PRId64 " (0x%" PRIx64 ")", (int64_t)bits, bits);
    default:
        return format_text("%d", type == 'B'   ? (int8_t)bits
                                 : type == 'S' ? (int16_t)bits
                                 : type == 'C' ? (uint16_t)bits
                                               : (int32_t)bits);
    }
}

static void list_elements(struct holders *holders, uint64_t object, const struct shape *shape,
                          managed_field_list *out)
{
    uint64_t length_address = object + jvm_length_offset(holders->jvm);
    uint32_t length = space_half(&holders->space, length_address);
    VECTOR_PUSH(
        out, (struct managed_field){length_address, xstrdup("length"), format_text("%u", length)});
    for (uint32_t i = 0; i < MIN(length, MAX_ELEMENTS); i++) {
        uint64_t address = object + shape->size + ((uint64_t)i << shape->element_shift);
        VECTOR_PUSH(out, (struct managed_field){address, format_text("[%u]", i),
                                                describe_value(holders, address, shape->name[1])});
    }
}

static int compare_fields(const void *left, const void *right)
{
    return COMPARE(((const struct managed_field *)left)->address,
                   ((const struct managed_field *)right)->address);
}

void holders_list_fields(struct holders *holders, uint64_t object, managed_field_list *out)
{
    const struct shape *shape = shapes_of(&holders->shapes, &holders->space, object);
    if (shape && shape_is_array(shape))
        list_elements(holders, object, shape, out);
    for (const struct shape *at = shape; at && !shape_is_array(shape); at = at->super) {
        struct field_iterator iterator = classes_fields(holders->jvm, at->class);
        for (struct class_field field;
             out->count < MAX_FIELDS && classes_next_field(&iterator, &field);) {
            char type[8];
            if (!field.is_static && field.offset < shape->size &&
                hotspot_symbol_text(&holders->jvm->vm, field.signature, sizeof type, type))
                VECTOR_PUSH(out,
                            (struct managed_field){
                                object + field.offset, holders_field_name(holders, "", field.name),
                                describe_value(holders, object + field.offset, *type)});
        }
    }
    VECTOR_SORT(out, compare_fields);
}

static void search_object(struct marking *marking, uint32_t index, uint64_t wanted,
                          managed_referrer_function *take, void *context)
{
    struct holders *holders = marking->holders;
    const struct group *group = &marking->groups.list.items[marking_at(marking, index)->way];
    const struct shape *shape = group->shape;
    uint64_t object = marking_object_at(marking, index);
    if (!shape || marking_at(marking, index)->is_opened)
        return;
    VECTOR_EACH (field, &shape->references) {
        if (marking_read(marking, object + field->offset) != wanted)
            continue;
        AUTO_FREE char *name = holders_field_name(holders, shape->name, field->name);
        take(context, object + field->offset, group->step, name);
    }
    uint64_t end =
        shape->kind == SHAPE_OBJECT_ARRAY
            ? MIN(object + holders_object_bytes(holders, object, shape), holders->space.bounds.end)
            : 0;
    for (uint64_t at = object + shape->size; at < end; at += jvm_reference_size(holders->jvm))
        if (marking_read(marking, at) == wanted)
            take(context, at, group->step, shape->source_name);
}

struct error *holders_find_referrers(struct holders *holders, uint64_t object,
                                     managed_referrer_function *take, void *context)
{
    struct marking *marking = holders->marking;
    if (!marking)
        return NULL;
    VECTOR_EACH (root, &marking->root_references) {
        uint32_t step = marking->groups.edges.items[root->edge].step;
        if (root->object == object)
            take(context, 0, step, holders->base.steps.items[step].label);
    }
    progress_begin("Searching for references", marking->first_weak);
    for (uint32_t i = 0;
         i < marking->first_weak && (i % PROGRESS_STEP || progress_advance(i ? PROGRESS_STEP : 0));
         i++)
        search_object(marking, i, object, take, context);
    return progress_end();
}
