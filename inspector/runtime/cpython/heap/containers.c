#include "inspector/runtime/cpython/heap/containers.h"

#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/classes.h"
#include "inspector/runtime/cpython/heap/follow.h"
#include "inspector/runtime/cpython/heap/source.h"

static void follow_array(struct python_heap *heap, uint32_t label, uint64_t first, uint64_t count)
{
    if (tracing_may_read(&heap->tracing, count))
        for (uint64_t i = 0; i < count; i++)
            follow_at(heap, label, first + 8 * i);
}

void containers_visit_list(struct python_heap *heap, uint64_t list)
{
    enum { ITEMS = 24 };
    uint64_t items = python_field(heap->python, list, ITEMS);
    follow_part(heap, items);
    if (items)
        follow_array(heap, heap->labels.item, items,
                     python_field(heap->python, list, CPYTHON_OBJECT_SIZE));
}

void containers_visit_tuple(struct python_heap *heap, const struct traced_object *tuple)
{
    const struct python_class *class = class_of(tuple);
    uint64_t first = values_tuple_item(heap->python, tuple->address, 0);
    uint64_t count = python_field(heap->python, tuple->address, CPYTHON_OBJECT_SIZE);
    if (tuple->place != PLACE_STATIC)
        count = MIN(count, (tuple->range.end - MIN(first, tuple->range.end)) / 8);
    /* A structure such as os.stat_result has more fields than items. */
    for (uint32_t i = 0; i < class->field_count; i++)
        if (tuple->address + class->fields[i].offset >= first + 8 * count)
            follow_at(heap, class->fields[i].label, tuple->address + class->fields[i].offset);
    if (class->purpose != PURPOSE_CLOSURE && class->purpose != PURPOSE_DEFAULTS) {
        follow_array(heap,
                     class->purpose == PURPOSE_DATA ? heap->labels.item : heap->labels.internal,
                     first, count);
        return;
    }
    uint64_t end = class->purpose == PURPOSE_CLOSURE ? source_count_variables(heap, class->subject)
                                                     : source_count_arguments(heap, class->subject);
    for (uint64_t i = 0; i < count && tracing_may_read(&heap->tracing, 1); i++)
        follow_at(heap,
                  source_variable_label(heap, class->subject, class->purpose, end - count + i),
                  first + 8 * i);
}

static void follow_attributes(struct python_heap *heap, const struct python_class *class,
                              const struct entries *entries, bool with_keys)
{
    for (uint64_t i = 0; i < entries->count; i++) {
        uint64_t value = python_word(heap->python, entries_value(entries, i));
        if (!value)
            continue;
        uint64_t key = python_word(heap->python, entries_key(entries, i));
        tracing_follow(&heap->tracing, classes_attribute_label(heap, class, key),
                       entries_value(entries, i), value);
        if (with_keys)
            tracing_follow(&heap->tracing, heap->labels.part, entries_key(entries, i), key);
    }
}

void containers_visit_shared_keys(struct python_heap *heap, uint64_t keys)
{
    struct entries entries = keys ? values_entries(heap->python, keys, 0) : (struct entries){0};
    follow_part(heap, keys);
    if (tracing_may_read(&heap->tracing, entries.count))
        for (uint64_t i = 0; i < entries.count; i++)
            follow_at(heap, heap->labels.part, entries_key(&entries, i));
}

/* From 3.13, the values may be inside the instance that the dict belongs to. */
static bool are_in_instance(const struct python *python, uint64_t values)
{
    enum { IS_EMBEDDED = 2 };
    return python->vm.minor >= 13 && reader_number(python->reader, values + IS_EMBEDDED, 1);
}

void containers_visit_dict(struct python_heap *heap, const struct traced_object *dict)
{
    const struct python *python = heap->python;
    const struct python_class *class = class_of(dict);
    uint64_t keys = python_field(python, dict->address, DICT_KEYS);
    uint64_t values = python_field(python, dict->address, DICT_VALUES);
    if (!values || !are_in_instance(python, values))
        follow_part(heap, values ? values : keys);
    else if (heap->is_counting || class->purpose == PURPOSE_ATTRIBUTES)
        return;
    /* The class may have dropped these keys. No object has their second word as its address. */
    if (values && tracing_mark(&heap->tracing, keys + 8))
        containers_visit_shared_keys(heap, keys);
    struct entries entries = values_entries(python, keys, values);
    if (!tracing_may_read(&heap->tracing, entries.count))
        return;
    const struct python_class *owner = class->subject ? classes_find(heap, class->subject) : NULL;
    if (owner && class->purpose == PURPOSE_ATTRIBUTES) {
        follow_attributes(heap, owner, &entries, !values);
        return;
    }
    bool is_data = class->purpose == PURPOSE_DATA;
    uint32_t key_label = is_data ? heap->labels.key : heap->labels.part;
    uint32_t value_label = is_data ? heap->labels.value
                           : owner ? classes_dict_label(heap, owner)
                                   : heap->labels.internal;
    for (uint64_t i = 0; i < entries.count; i++) {
        uint64_t value = python_word(python, entries_value(&entries, i));
        if (value && !values)
            follow_at(heap, key_label, entries_key(&entries, i));
        tracing_follow(&heap->tracing, value_label, entries_value(&entries, i), value);
    }
}

void containers_visit_attributes(struct python_heap *heap, const struct traced_object *object)
{
    const struct python *python = heap->python;
    const struct python_class *class = class_of(object);
    struct attributes attributes = values_attributes(python, &class->layout, object->address);
    if (attributes.dict)
        tracing_follow(&heap->tracing, classes_dict_label(heap, class), attributes.dict_field,
                       attributes.dict);
    if (!attributes.values)
        return;
    if (python->vm.minor <= 12)
        follow_part(heap, attributes.values);
    uint64_t keys =
        python_word(python, values_heap_type_field(python, class->layout.type, HEAP_TYPE_KEYS));
    struct entries entries = values_entries(python, keys, attributes.values);
    if (tracing_may_read(&heap->tracing, entries.count))
        follow_attributes(heap, class, &entries, false);
}

/* Besides the dict, it has a list of nodes in their order, and an array of those. */
void containers_visit_ordered_dict(struct python_heap *heap, const struct traced_object *dict)
{
    enum { FIRST_NODE = 48, NODE_TABLE = 64, NODE_NEXT = 16 };
    const struct python *python = heap->python;
    containers_visit_dict(heap, dict);
    follow_part(heap, python_field(python, dict->address, NODE_TABLE));
    uint64_t left = python_field(python, dict->address, CPYTHON_OBJECT_SIZE) + 1;
    for (uint64_t node = python_field(python, dict->address, FIRST_NODE);
         node && left-- && tracing_may_read(&heap->tracing, 4);
         node = python_word(python, node + NODE_NEXT)) {
        follow_part(heap, node);
        if (heap->is_counting)
            follow_at(heap, heap->labels.part, node);
    }
}

/* An entry is a key and its hash. A deleted one has the hash -1. */
void containers_visit_set(struct python_heap *heap, uint64_t set)
{
    enum { MASK = 32, TABLE = 40, SMALL_TABLE = 64 };
    const struct python *python = heap->python;
    uint64_t table = python_field(python, set, TABLE), count = python_field(python, set, MASK) + 1;
    if (table != cpython_field(&python->vm, set, SMALL_TABLE))
        follow_part(heap, table);
    if (tracing_may_read(&heap->tracing, count))
        for (uint64_t i = 0; i < count; i++)
            if (python_word(python, table + 16 * i + 8) != UINT64_MAX)
                follow_at(heap, heap->labels.item, table + 16 * i);
}

/* Its items are in a list of blocks, each with a link at both ends. */
void containers_visit_deque(struct python_heap *heap, uint64_t deque)
{
    enum { LEFT = 24, LEFT_INDEX = 40, SPARE_COUNT = 72, SPARES = 80, MAX_SPARES = 16, ITEMS = 64 };
    const struct python *python = heap->python;
    uint64_t left = python_field(python, deque, CPYTHON_OBJECT_SIZE);
    uint64_t index = python_field(python, deque, LEFT_INDEX);
    for (uint64_t block = python_field(python, deque, LEFT);
         block && index <= ITEMS && tracing_may_read(&heap->tracing, 8); index = 0) {
        uint64_t count = MIN(left, ITEMS - index);
        follow_part(heap, block);
        follow_array(heap, heap->labels.item, block + 8 + 8 * index, count);
        left -= count;
        block = left ? python_word(python, block + 8 * (ITEMS + UINT64_C(1))) : 0;
    }
    uint64_t spares = python->vm.minor >= 11 ? python_field(python, deque, SPARE_COUNT) : 0;
    for (uint64_t i = 0; i < MIN(spares, MAX_SPARES); i++)
        follow_part(heap, python_field(python, deque, SPARES + 8 * i));
}

static uint32_t label_context_variable(struct python_heap *heap, uint64_t variable)
{
    enum { NAME = 16 };
    uint64_t name = python_field(heap->python, variable, NAME);
    uint32_t label = map_get(&heap->attribute_labels, name / 8);
    if (label != MAP_ABSENT)
        return label;
    bool is_named = source_has_name(heap, name);
    AUTO_FREE char *text =
        is_named ? concat("the context variable ", values_name(heap->python, name).text, NULL)
                 : xstrdup("a context variable");
    label = tracing_label(&heap->tracing, (struct tracing_label){WAY_FIELD, .text = text});
    map_put(&heap->attribute_labels, name / 8, label);
    return label;
}

/* It has pairs: a ContextVar and its value, or nothing and another node. */
void containers_visit_context_node(struct python_heap *heap, const struct traced_object *node)
{
    enum { PAIRS = 32, MAX_WORDS = 64 };
    const struct python *python = heap->python;
    uint64_t count = MIN(python_field(python, node->address, CPYTHON_OBJECT_SIZE), MAX_WORDS);
    for (uint64_t i = 0; i + 1 < count; i += 2) {
        uint64_t variable = python_field(python, node->address, PAIRS + 8 * i);
        follow_field(heap, heap->labels.part, node->address, PAIRS + 8 * i);
        follow_field(heap, variable ? label_context_variable(heap, variable) : heap->labels.part,
                     node->address, PAIRS + 8 * i + 8);
    }
}

/* A view's data belongs to its base. Only an array of objects or of records can have references. */
void containers_visit_numpy_array(struct python_heap *heap, uint64_t array)
{
    enum { DATA = 16, BASE = 48, DTYPE = 56, FLAGS = 64, OWNS_DATA = 4, DTYPE_KIND = 24 };
    const struct python *python = heap->python;
    bool owns_data = python_field(python, array, FLAGS) & OWNS_DATA;
    if (python_field(python, array, BASE) && !owns_data)
        return;
    char kind = (char)python_field(python, python_field(python, array, DTYPE), DTYPE_KIND);
    uint64_t data = python_field(python, array, DATA);
    uint64_t field = cpython_field(&python->vm, array, DATA);
    if (kind != 'O' && kind != 'V' && owns_data)
        follow_data(heap, heap->labels.array_data, field, data);
    else
        follow_native(heap, heap->labels.array_data, field, data, kind == 'O' || kind == 'V');
}
