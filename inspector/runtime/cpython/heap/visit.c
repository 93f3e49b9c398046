#include "inspector/runtime/cpython/heap/visit.h"

#include "base/units.h"
#include "inspector/runtime/cpython/heap/classes.h"
#include "inspector/runtime/cpython/heap/containers.h"
#include "inspector/runtime/cpython/heap/follow.h"
#include "inspector/runtime/cpython/heap/frames.h"
#include "symbols/cpython/code.h"

/* A str may have its text, a UTF-8 copy and, up to 3.11, a wchar_t copy in blocks of their own. */
static void visit_string(struct python_heap *heap, uint64_t address)
{
    enum { STATE = 32, WIDE_TEXT = 40, COMPACT = 8, COMPACT_ASCII = 24 };
    const struct python *python = heap->python;
    unsigned shift = python->vm.minor >= 14 && python->vm.header_extra ? 8 : 2;
    uint64_t form = python_field(python, address, STATE) >> shift;
    uint64_t utf8 = python->vm.minor >= 12 ? 48 : 56, wide = 0, text = 0;
    if (python->vm.minor <= 11)
        wide = python_field(python, address, WIDE_TEXT);
    if (!(form & COMPACT))
        follow_part(heap, text = python_field(python, address, python->vm.minor >= 12 ? 56 : 72));
    if ((form & COMPACT_ASCII) != COMPACT_ASCII && python_field(python, address, utf8) != text)
        follow_part(heap, python_field(python, address, utf8));
    if (wide && wide != text && wide != address + 72)
        follow_part(heap, wide);
}

/* Its last fields are caches that hold nothing. A static type ends before a heap type's fields. */
static void visit_type(struct python_heap *heap, const struct traced_object *object)
{
    enum { WEAK_LIST = 368, MODULE = 32 };
    uint64_t type = object->address;
    const struct python *python = heap->python;
    const struct python_class *class = classes_find(heap, type);
    for (uint64_t offset = TYPE_BASE; offset < WEAK_LIST; offset += 8) {
        uint64_t field = cpython_field(&python->vm, type, offset);
        follow_guess(heap,
                     offset == TYPE_DICT && class ? classes_dict_label(heap, class)
                                                  : heap->labels.internal,
                     field);
    }
    if (!class || !(class->layout.flags & FLAG_HEAP_TYPE))
        return;
    /* Its name, its documentation and its tables of methods may have blocks of their own. */

    for (uint64_t offset = TYPE_NAME; offset < TYPE_BASE; offset += 8)
        if (!range_contains(object->range, python_field(python, type, offset)))
            follow_guess(heap, heap->labels.part, cpython_field(&python->vm, type, offset));
    for (uint64_t offset = HEAP_TYPE_NAME; offset <= MODULE; offset += 8)
        if (offset != HEAP_TYPE_KEYS)
            follow_at(heap, heap->labels.internal, values_heap_type_field(python, type, offset));
    if (python->vm.minor >= 11)
        follow_guess(heap, heap->labels.part, values_heap_type_field(python, type, MODULE + 8));
    containers_visit_shared_keys(
        heap, python_word(python, values_heap_type_field(python, type, HEAP_TYPE_KEYS)));
}

/* The bytecode's caches point at objects that they do not hold, so it is left out. So is the dead
 * frame that a code object keeps for its next call, up to 3.10. So are the numbers, since padding
 * and an unused field keep what was in the block before. */
static void visit_code(struct python_heap *heap, uint64_t code)
{
    enum { SPARE_FRAME = 128 };
    static const struct range last_numbers[CPYTHON_NEWEST - CPYTHON_OLDEST + 1] = {
        {168, 176}, {168, 176}, {168, 176}, {176, 184}, {184, 192}, {184, 200}};
    const struct python *python = heap->python;
    uint64_t weak_list = python_field(python, python->vm.code_type, TYPE_WEAK_LIST_OFFSET);
    unsigned minor = python->vm.minor;
    struct range counts = minor <= 10 ? (struct range){16, 48}
                                      : (struct range){48, python->vm.layout.code.local_names};
    for (uint64_t offset = 24; offset < python->vm.layout.code.basic_size; offset += 8) {
        if (range_contains(counts, offset) ||
            range_contains(last_numbers[minor - CPYTHON_OLDEST], offset))
            continue;
        if (offset == SPARE_FRAME && minor <= 10)
            follow_part(heap, python_field(python, code, offset));
        else if (offset + python->vm.header_extra != weak_list)
            follow_guess(heap, heap->labels.internal, cpython_field(&python->vm, code, offset));
    }
}

/* Some types allocate less than their size, as datetime does when it has no time zone. */
static void visit_fields(struct python_heap *heap, const struct traced_object *object)
{
    const struct python_class *class = class_of(object);
    for (uint32_t i = 0; i < class->field_count; i++) {
        const struct class_field *field = &class->fields[i];
        uint64_t address = object->address + field->offset;
        if (address + 8 > object->range.end)
            break;
        if (field->use == USE_REFERENCE)
            follow_at(heap, field->label, address);
        else if (field->use == USE_BUFFER)
            follow_part(heap, python_word(heap->python, address));
        else if (field->use == USE_GUESSED || heap->is_counting)
            follow_guess(heap, field->label, address);
    }
}

static void visit_unknown_words(struct python_heap *heap, const struct traced_object *object)
{
    const struct python_class *class = class_of(object);
    uint64_t size = class->layout.basic_size, room = object->range.end - object->address;
    if (class->has_guessed_items)
        size += MIN(python_field(heap->python, object->address, CPYTHON_OBJECT_SIZE), room) *
                MIN(class->layout.item_size, room);
    uint64_t first = MIN(class->guessed_from, class->layout.basic_size);
    follow_guesses(heap, heap->labels.part,
                   (struct range){object->address + first, object->address + MIN(size, room)});
}

static void visit_form(struct python_heap *heap, const struct traced_object *object)
{
    switch (class_of(object)->form) {
    case FORM_LEAF:
        if (class_of(object)->layout.flags & FLAG_INT)
            follow_note_int(heap, object->address);
        return;
    case FORM_STRING:
        return visit_string(heap, object->address);
    case FORM_LIST:
        return containers_visit_list(heap, object->address);
    case FORM_TUPLE:
        return containers_visit_tuple(heap, object);
    case FORM_DICT:
        return containers_visit_dict(heap, object);
    case FORM_ORDERED_DICT:
        return containers_visit_ordered_dict(heap, object);
    case FORM_SET:
        return containers_visit_set(heap, object->address);
    case FORM_DEQUE:
        return containers_visit_deque(heap, object->address);
    case FORM_CONTEXT_NODE:
        return containers_visit_context_node(heap, object);
    case FORM_NUMPY_ARRAY:
        return containers_visit_numpy_array(heap, object->address);
    case FORM_TYPE:
        return visit_type(heap, object);
    case FORM_FUNCTION:
        return frames_visit_function(heap, object);
    case FORM_CODE:
        return visit_code(heap, object->address);
    case FORM_FRAME:
        return frames_visit_frame_object(heap, object);
    case FORM_GENERATOR:
    case FORM_COROUTINE:
        return frames_visit_generator(heap, object);
    case FORM_RAW:
        return follow_raw_block(heap, object->range);
    default:
        return;
    }
}

void visit_object(struct tracing *tracing, const struct traced_object *object)
{
    struct python_heap *heap = heap_of(tracing);
    const struct python_class *class = class_of(object);
    heap->counted_bytes += object->place == PLACE_STATIC ? 0 : range_size(object->range);
    visit_form(heap, object);
    if (class->field_count && class->form != FORM_TUPLE)
        visit_fields(heap, object);
    if (class->has_guessed_items || class->guessed_from < class->layout.basic_size)
        visit_unknown_words(heap, object);
    if (class->has_attributes)
        containers_visit_attributes(heap, object);
    if (class->layout.flags & FLAG_HEAP_TYPE)
        follow_field(heap, heap->labels.class, object->address, CPYTHON_OBJECT_TYPE);
}

char *visit_show_value(struct tracing *tracing, const struct traced_object *object)
{
    enum { LONGEST_TEXT = 64 };
    const struct python *python = heap_of(tracing)->python;
    const struct python_class *class = class_of(object);
    uint64_t size = python_field(python, object->address, CPYTHON_OBJECT_SIZE);
    char text[LONGEST_TEXT];
    if (class->form == FORM_STRING && cpython_text(&python->vm, object->address, sizeof text, text))
        return format_text("\"%s%s\"", text, size >= sizeof text ? "..." : "");
    if (class->form == FORM_TYPE && classes_find(heap_of(tracing), object->address))
        return xstrdup(classes_find(heap_of(tracing), object->address)->traced->name);
    if (class->form == FORM_LIST || class->form == FORM_TUPLE || class->form == FORM_DICT)
        return concat("with ", units_of(size, "item").text, NULL);
    uint64_t number = values_number(python, object->address);
    return number ? format_text("%" PRIu64, number) : NULL;
}
