#include "inspector/runtime/v8/heap/shapes.h"

#include "inspector/runtime/v8/heap/advice.h"
#include "inspector/runtime/v8/heap/keys.h"
#include "inspector/runtime/v8/heap/scripts.h"

static const char plain_name[] = "Object";

static const struct traced_type *add_part_type(struct js_heap *heap, const char *name,
                                               uint64_t hint)
{
    struct traced_type *type =
        tracing_add_type(&heap->tracing, name, xmemdup(&hint, sizeof hint, sizeof hint));
    type->is_generic = true;
    return type;
}

void js_shapes_init(struct js_heap *heap)
{
    static const char *const parts[HINT_COUNT][2] = {
        [HINT_LISTENERS] = {"listeners", "(table of listeners)"},
        [HINT_LISTENER_LIST] = {"listeners", "Array"},
        [HINT_ELEMENTS] = {"elements", "(array of elements)"},
        [HINT_MAP_TABLE] = {"table", "(table of a Map)"},
        [HINT_SET_TABLE] = {"table", "(table of a Set)"},
        [HINT_WEAK_TABLE] = {"table", "(table of a WeakMap or WeakSet)"},
        [HINT_LOCALS] = {"variables", "(variables of a suspended function)"}};
    heap->labels = (struct js_labels){
        .element = js_label(heap, WAY_ELEMENT, "element", NULL),
        .key = js_label(heap, WAY_ELEMENT, "key", NULL),
        .value = js_label(heap, WAY_ELEMENT, "value", NULL),
        .local = js_label(heap, WAY_ELEMENT, "variable", NULL),
        .map = js_label(heap, WAY_PART, "hidden class", NULL),
        .code = js_label(heap, WAY_PART, "code", NULL),
        .context = js_label(heap, WAY_PART, "closure", NULL),
        .native = js_label(heap, WAY_PART, "native memory", NULL),
        .prototype = js_label(heap, WAY_FIELD, "prototype", NULL),
        .weak_value = js_label(heap, WAY_FIELD, "its value in a WeakMap", NULL),
        .vm_context = js_label(heap, WAY_FIELD, "vm context",
                               "drop each vm context when it is done, or reuse one. Any object or "
                               "function from a context keeps all of it."),
        .whole_string = js_label(heap, WAY_FIELD, "the whole string that it was cut from",
                                 "copy each piece that you keep, with `structuredClone(piece)`. A "
                                 "piece from `slice`, `split` or a match keeps its whole string."),
        .buffer = js_label(heap, WAY_FIELD, "buffer", NULL),
        .shared_buffer = js_label(heap, WAY_FIELD, "the larger buffer that it is a part of",
                                  "keep fewer of them, or copy each into a buffer of its own from "
                                  "`Buffer.alloc`. A `subarray` keeps all of its buffer, and a "
                                  "small Buffer keeps all of its pool."),
        .reactions = js_label(heap, WAY_FIELD, "what waits for the Promise",
                              "settle these promises, or stop waiting for them. A pending promise "
                              "keeps every `then`, `await` and `Promise.race` that waits for it."),
        .result = js_label(heap, WAY_FIELD, "the result of the Promise", NULL),
        .bound = js_label(heap, WAY_FIELD, "what the function is bound to", NULL),
        .messages = js_label(heap, WAY_FIELD, "messages that it has not read",
                             "post more slowly, or wait for the receiver's answer before the next "
                             "message. A port queues all that is posted to it."),
        .microtasks = js_label(heap, WAY_FIELD, "pending microtasks", NULL)};
    for (enum hint hint = HINT_LISTENERS; hint < HINT_PROPERTIES; hint++) {
        heap->labels.parts[hint] = tracing_label(
            &heap->tracing, (struct tracing_label){WAY_PART, parts[hint][0], .hint = hint});
        heap->part_types[hint] = add_part_type(heap, parts[hint][1], hint);
    }
    VECTOR_PUSH(&heap->shapes, (struct js_shape){.kind.form = FORM_NONE});
}

static uint32_t type_number(struct js_heap *heap, const char *name)
{
    uint64_t key = (uintptr_t)js_keep(heap, name);
    uint32_t number = map_get(&heap->types_by_name, key);
    if (number == MAP_ABSENT) {
        struct traced_type *type = tracing_add_type(&heap->tracing, name, NULL);
        type->is_generic =
            *name == '(' || strcmp(name, plain_name) == 0 || starts_with(name, "function");
        map_put(&heap->types_by_name, key, number = (uint32_t)heap->named_types.count);
        VECTOR_PUSH(&heap->named_types, type);
    }
    return number;
}

static const struct traced_type *type_named(struct js_heap *heap, const char *name)
{
    uint32_t number = type_number(heap, name);
    return heap->named_types.items[number];
}

/* NULL for an object that is named by its class. */
static const char *name_of_form(enum v8_form form)
{
    static const char *const names[FORM_GENERATOR + 1] = {
        [FORM_STRING] = "string",
        [FORM_THIN_STRING] = "string",
        [FORM_EXTERNAL_STRING] = "external string",
        [FORM_CONS_STRING] = "concatenated string",
        [FORM_SLICED_STRING] = "sliced string",
        [FORM_SYMBOL] = "symbol",
        [FORM_NUMBER] = "number",
        [FORM_BIGINT] = "bigint",
        [FORM_MAP] = "(hidden class)",
        [FORM_DESCRIPTORS] = "(hidden class)",
        [FORM_CONTEXT] = "(variables of a closure)",
        [FORM_PROXY] = "Proxy",
        [FORM_GLOBAL] = "globalThis",
        [FORM_FUNCTION] = "function",
        [FORM_BOUND_FUNCTION] = "bound function",
        [FORM_GENERATOR] = "suspended function"};
    return names[form] || form >= FORM_PROXY ? names[form]
           : form >= FORM_SCOPE_INFO         ? "(code)"
                                             : "(internal to V8)";
}

static char *name_of_function(struct js_heap *heap, uint64_t function)
{
    return v8_shared_name(heap->vm, v8_function_shared(heap->vm, function));
}

/* The map of a subclass has the base class as its constructor, so the prototype is asked first. */
static const struct traced_type *type_of_instance(struct js_heap *heap, uint64_t map)
{
    enum { MAX_DEPTH = 8 };
    struct v8 *vm = heap->vm;
    uint64_t prototype = v8_field(vm, map, V8_MAP_PROTOTYPE), at = prototype;
    uint32_t number = map_get(&heap->types_by_prototype, prototype);
    if (number != MAP_ABSENT)
        return heap->named_types.items[number];
    AUTO_FREE char *name = NULL;
    for (int depth = 0; !name && depth < MAX_DEPTH && v8_kind_of(vm, at).form >= FORM_OBJECT;
         depth++, at = v8_field(vm, v8_field(vm, at, 0), V8_MAP_PROTOTYPE))
        name = name_of_function(heap, v8_property(vm, at, "constructor"));
    /* A prototype that was assigned as a whole has no constructor of its own. */
    uint64_t maker = map;
    for (int depth = 0; depth < V8_MAX_DESCRIPTORS && v8_as(vm, maker, FORM_MAP); depth++)
        maker = v8_field(vm, maker, V8_MAP_CONSTRUCTOR);
    AUTO_FREE char *made_by =
        name && strcmp(name, plain_name) == 0 ? name_of_function(heap, maker) : NULL;
    number = type_number(heap, made_by ? made_by : name ? name : plain_name);
    map_put(&heap->types_by_prototype, prototype, number);
    return heap->named_types.items[number];
}

uint32_t js_shape_slowly(struct js_heap *heap, uint64_t map_word, bool is_of_listeners)
{
    static const char *const roles[ROLE_COUNT] = {"", "Timeout", "Module", "process",
                                                  "suspended function"};
    struct v8 *vm = heap->vm;
    uint64_t map = v8_object(vm, map_word);
    uint32_t number = map_get(&heap->shape_numbers, map + is_of_listeners);
    if (number != MAP_ABSENT)
        return number;
    struct js_shape shape = {map, v8_kind_of_map(vm, map), .is_of_listeners = is_of_listeners};
    if (shape.kind.form == FORM_NONE || shape.kind.form == FORM_FILLER ||
        (shape.kind.form >= FORM_OBJECT && shape.kind.size < V8_OBJECT_HEADER))
        return 0;
    const char *name = name_of_form(shape.kind.form);
    shape.type = name                              ? type_named(heap, name)
                 : v8_map_is_of_prototype(vm, map) ? type_named(heap, "prototype")
                                                   : type_of_instance(heap, map);
    shape.is_port = strcmp(shape.type->name, "MessagePort") == 0;
    shape.is_dictionary = v8_map_is_dictionary(vm, map);
    shape.first_field = (uint16_t)MIN(
        MAX(8 * v8_number(vm, map + V8_MAP_FIRST_FIELD, 1), V8_OBJECT_HEADER), shape.kind.size);
    for (enum role role = ROLE_TIMER; role < ROLE_COUNT; role++)
        shape.role = strcmp(shape.type->name, roles[role]) == 0 ? role : shape.role;
    map_put(&heap->shape_numbers, map + is_of_listeners, number = (uint32_t)heap->shapes.count);
    VECTOR_PUSH(&heap->shapes, shape);
    return number;
}

/* A function that has many closures gets a type of its own, which says where it is. */
static const struct traced_type *type_of_closure(struct js_heap *heap, uint64_t closure,
                                                 const struct traced_type *usual)
{
    enum { MANY_CLOSURES = 8 };
    uint64_t shared = v8_field(heap->vm, closure, heap->vm->version->function_shared);
    struct js_function *function = js_function_of(heap, shared);
    if (function->closures < MANY_CLOSURES || !heap->scripts.items[function->script].file)
        return usual;
    if (!function->type) {
        const char *description = js_function_describe(heap, shared);
        AUTO_FREE char *name = starts_with(description, "the function at ")
                                   ? xstrdup(description + strlen("the "))
                                   : concat("function ", description, NULL);
        function->type = type_named(heap, name);
    }
    return function->type;
}

static const struct traced_type *type_of_part(struct js_heap *heap, uint64_t hint,
                                              enum v8_form form)
{
    if (hint % (1 << HINT_BITS) != HINT_PROPERTIES)
        return (hint == HINT_LISTENERS || hint == HINT_LISTENER_LIST ? form == FORM_OBJECT
                : hint == HINT_ELEMENTS                              ? form < FORM_PROXY
                                                                     : form == FORM_INTERNAL)
                   ? heap->part_types[hint]
                   : NULL;
    struct js_shape *holder = &heap->shapes.items[hint >> HINT_BITS];
    if (!holder->properties_type)
        holder->properties_type = add_part_type(heap, "(properties of an object)", hint);
    return form == (holder->is_dictionary ? FORM_INTERNAL : FORM_PROPERTY_ARRAY)
               ? holder->properties_type
               : NULL;
}

/* A scavenge does not copy a large object. It puts the object's own address over its map, and
 * restores the map at the end. The size tells an array from a string, and little else is large. */
static bool identify_unmapped(struct js_heap *heap, uint64_t hint, struct traced_object *out)
{
    const struct v8_page *page = v8_page_of(heap->vm, out->address);
    if (!page || !page->is_large || v8_word(heap->vm, out->address) != out->address)
        return false;
    uint64_t word = v8_word(heap->vm, out->address + V8_LENGTH);
    bool is_array = v8_is_smi(word) && V8_ITEMS + 8 * (word >> 32) <= range_size(page->objects);
    out->type = is_array && hint ? type_of_part(heap, hint, FORM_INTERNAL) : NULL;
    if (!out->type)
        out->type = is_array ? heap->part_types[HINT_ELEMENTS] : type_named(heap, "string");
    out->range = page->objects;
    return true;
}

bool js_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out)
{
    struct js_heap *heap = js_heap_of(tracing);
    const struct js_shape *shape = js_shape_of(heap, out->address, false);
    enum v8_form form = shape->kind.form;
    out->place = PLACE_HEAP;
    if (form == FORM_NONE)
        return identify_unmapped(heap, hint, out);
    out->range =
        (struct range){out->address, out->address + v8_size(heap->vm, out->address, shape->kind)};
    if (!shape->kind.size) {
        const struct v8_page *page = v8_page_of(heap->vm, out->address);
        if (!page || out->range.end > page->range.end)
            return false;
    }
    out->type = shape->type;
    const struct traced_type *part = hint ? type_of_part(heap, hint, form) : NULL;
    if (part)
        out->type = part;
    else if (form == FORM_FUNCTION && !heap->is_surveying)
        out->type = type_of_closure(heap, out->address, out->type);
    return true;
}

/* An event or a symbol is named by a string in the source. */
static unsigned uses_as_name(struct js_heap *heap, const struct js_shape *shape, uint64_t key)
{
    unsigned uses = js_key_uses(heap, key);
    return uses && (shape->is_of_listeners || v8_as(heap->vm, key, FORM_SYMBOL))
               ? KEY_IS_NAME | KEY_IS_PROGRAMS_NAME
               : uses;
}

void js_census_add(struct js_heap *heap, const struct js_shape *shape, uint64_t key,
                   struct key_census *census)
{
    if (!v8_is_string(v8_kind_of(heap->vm, key).form))
        return;
    unsigned uses = uses_as_name(heap, shape, key);
    census->keys++;
    census->names += (uses & KEY_IS_NAME) != 0;
    census->programs_names += (uses & KEY_IS_PROGRAMS_NAME) != 0;
}

/*
 * A word may be both a key and a name, so an object has no names if half of its keys are none.
 * Node's own source has thousands of everyday words. It vouches only for the instances of classes,
 * and for an object of which it knows every key.
 */
static unsigned use_that_counts(const struct js_shape *shape, struct key_census census)
{
    enum { FEW_KEYS = 3 };
    bool trusts_node = strcmp(shape->type->name, plain_name) != 0 ||
                       (census.keys > FEW_KEYS && census.names == census.keys);
    uint32_t unknown = census.keys - (trusts_node ? census.names : census.programs_names);
    return unknown >= 2 && 2 * unknown >= census.keys ? 0
           : trusts_node                              ? KEY_IS_NAME
                                                      : KEY_IS_PROGRAMS_NAME;
}

static uint32_t make_label(struct js_heap *heap, const struct js_shape *shape, uint64_t key)
{
    struct v8 *vm = heap->vm;
    bool is_symbol = v8_as(vm, key, FORM_SYMBOL);
    AUTO_FREE char *name =
        v8_string(vm, is_symbol ? v8_field(vm, key, V8_SYMBOL_DESCRIPTION) : key);
    const char *holder = shape->type->name;
    if (!name)
        return heap->labels.value;
    AUTO_FREE char *text = shape->is_of_listeners      ? concat("listeners for '", name, "'", NULL)
                           : is_symbol && *name != '#' ? concat(holder, "[", name, "]", NULL)
                                                       : concat(holder, ".", name, NULL);
    struct tracing_label label = {WAY_FIELD, text,
                                  shape->is_of_listeners ? HINT_LISTENER_LIST : HINT_NONE,
                                  js_advice_on(text)};
    if (strcmp(name, "_events") == 0)
        label = (struct tracing_label){WAY_PART, text, .hint = HINT_LISTENERS};
    return tracing_label(&heap->tracing, label);
}

uint32_t js_key_label(struct js_heap *heap, const struct js_shape *shape, struct key_census census,
                      uint64_t key)
{
    enum { SYMBOL_FLAGS = 12, IS_PRIVATE = 1 };
    uint64_t symbol = v8_as(heap->vm, key, FORM_SYMBOL);
    if (!(uses_as_name(heap, shape, key) & (symbol ? KEY_IS_NAME : use_that_counts(shape, census))))
        return symbol && v8_number(heap->vm, symbol + SYMBOL_FLAGS, 1) & IS_PRIVATE ? LABEL_DIRECT
               : shape->is_of_listeners
                   ? js_label(heap, WAY_ELEMENT, "listener", js_listener_advice)
                   : heap->labels.value;
    uint64_t both = key * 2 + shape->is_of_listeners + ((uint64_t)shape->type->number << 48);
    uint32_t label = map_get(&heap->key_labels, both);
    if (label == MAP_ABSENT)
        map_put(&heap->key_labels, both, label = make_label(heap, shape, key));
    return label;
}

void js_shape_make_labels(struct js_heap *heap, struct js_shape *shape)
{
    struct v8 *vm = heap->vm;
    uint32_t count = shape->is_dictionary ? 0 : v8_map_descriptor_count(vm, shape->map);
    uint64_t hint = HINT_PROPERTIES | (uint64_t)(shape - heap->shapes.items) << HINT_BITS;
    struct key_census census = {0};
    count = tracing_may_read(&heap->tracing, 4UL * count) ? count : 0;
    shape->has_labels = true;
    shape->first_label = (uint32_t)heap->field_labels.count;
    for (uint32_t i = 0; i < count; i++)
        js_census_add(heap, shape, v8_map_descriptor(vm, shape->map, i).key, &census);
    for (uint32_t i = 0; i < count; i++) {
        struct v8_descriptor descriptor = v8_map_descriptor(vm, shape->map, i);
        if (descriptor.field < 0 || (uint32_t)descriptor.field >= count)
            continue;
        for (; shape->label_count <= (uint32_t)descriptor.field; shape->label_count++)
            VECTOR_PUSH(&heap->field_labels, LABEL_DIRECT);
        heap->field_labels.items[shape->first_label + (uint32_t)descriptor.field] =
            js_key_label(heap, shape, census, descriptor.key);
    }
    bool has_more =
        shape->is_dictionary || shape->first_field + 8 * shape->label_count > shape->kind.size;
    if (has_more && shape->kind.form != FORM_GLOBAL)
        shape->properties_label = tracing_label(
            &heap->tracing, (struct tracing_label){WAY_PART, "properties", .hint = hint});
}
