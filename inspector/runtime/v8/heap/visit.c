#include "inspector/runtime/v8/heap/visit.h"

#include "inspector/runtime/v8/heap/advice.h"
#include "inspector/runtime/v8/heap/keys.h"
#include "inspector/runtime/v8/heap/native.h"
#include "inspector/runtime/v8/heap/scripts.h"
#include "inspector/runtime/v8/heap/shapes.h"

/* Whether this visit belongs to the survey, and so may take notes. */
static bool takes_notes(const struct js_heap *heap)
{
    return heap->is_surveying && !heap->tracing.observer;
}

static void follow_all(struct js_heap *heap, uint32_t label, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end; at += 8)
        js_follow(heap, label, at);
}

/* Fields of V8's own may be raw. WEAK is the address of one that does not hold, or 0. */
static void follow_fields(struct js_heap *heap, uint64_t start, uint64_t end, uint64_t weak)
{
    for (uint64_t at = start; at < end; at += 8)
        if (at != weak)
            js_follow_any(heap, LABEL_DIRECT, at);
}

/* Code and hidden classes are shared by many owners, and lead to much else. So they wait until the
 * search has followed everything that has a name. */
static void postpone(struct js_heap *heap, uint32_t label, uint64_t slot, uint32_t script)
{
    uint64_t target = js_target_at(heap, slot);
    if (heap->is_surveying || heap->tracing.observer)
        tracing_follow(&heap->tracing, label, slot, target);
    else if (target && tracing_mark(&heap->tracing, target))
        VECTOR_PUSH(
            &heap->postponed,
            (struct js_postponed){target, heap->scripts.items[script].origin == ORIGIN_PASSING
                                              ? heap->tracing.position
                                              : 0});
}

/* A WeakMap's value lives as long as its key does, so it counts as a part of the key. */
static void note_weak_entries(struct js_heap *heap, struct range table)
{
    for (uint64_t at = table.start + V8_HASH_TABLE_ITEMS; at + 8 < table.end; at += 16) {
        uint64_t key = js_target_at(heap, at);
        if (!key || !js_target_at(heap, at + 8))
            continue;
        VECTOR_PUSH(&heap->ephemerons,
                    (struct js_ephemeron){at + 8, map_get(&heap->ephemeron_keys, key)});
        map_put(&heap->ephemeron_keys, key, (uint32_t)heap->ephemerons.count - 1);
        if (tracing_is_marked(&heap->tracing, key))
            js_follow(heap, LABEL_DIRECT, at + 8);
    }
}

static void follow_weak_values(struct js_heap *heap, uint64_t key)
{
    for (uint32_t at = map_get(&heap->ephemeron_keys, key); at != MAP_ABSENT;
         at = heap->ephemerons.items[at].earlier)
        js_follow(heap, heap->labels.weak_value, heap->ephemerons.items[at].slot);
}

/* After its counts and buckets, the table has each key, any value, and a link. */
static void visit_ordered_table(struct js_heap *heap, struct range table, bool has_values)
{
    enum { BUCKET_COUNT = 32 };
    /* A table that has been replaced points at its successor. */
    js_follow(heap, heap->labels.parts[has_values ? HINT_MAP_TABLE : HINT_SET_TABLE],
              table.start + V8_ITEMS);
    uint64_t first =
        V8_HASH_TABLE_ITEMS + 8 * (uint64_t)v8_smi(heap->vm, table.start + BUCKET_COUNT);
    for (uint64_t at = table.start + first; at + 8 < table.end; at += has_values ? 24 : 16) {
        js_follow(heap, has_values ? heap->labels.key : heap->labels.element, at);
        if (has_values)
            js_follow(heap, heap->labels.value, at + 8);
    }
}

static void visit_dictionary(struct js_heap *heap, const struct js_shape *holder,
                             struct range table)
{
    enum { ENTRY = 24, SAMPLE = 32, MOST_NAMES = 256 };
    struct v8 *vm = heap->vm;
    uint64_t first = table.start + vm->version->dictionary_items;
    struct key_census census = {0};
    if (v8_smi(vm, table.start + V8_ITEMS) > MOST_NAMES)
        census.keys = SAMPLE;
    for (uint64_t at = first; at + 8 < table.end && census.keys < SAMPLE; at += ENTRY)
        js_census_add(heap, holder, v8_field(vm, at, 0), &census);
    for (uint64_t at = first; at + 8 < table.end; at += ENTRY) {
        js_follow(heap, LABEL_DIRECT, at);
        if (js_target_at(heap, at + 8))
            js_follow(heap, js_key_label(heap, holder, census, v8_field(vm, at, 0)), at + 8);
    }
}

/* FIRST is the number of the field at the start of SLOTS. */
static ALWAYS_INLINE void follow_named(struct js_heap *heap, const struct js_shape *shape,
                                       uint64_t first, struct range slots)
{
    for (uint64_t at = slots.start, field = first; at < slots.end; at += 8, field++)
        js_follow(heap,
                  field < shape->label_count ? heap->field_labels.items[shape->first_label + field]
                                             : LABEL_DIRECT,
                  at);
}

static void visit_part(struct js_heap *heap, uint64_t hint, struct range range)
{
    enum v8_form form = js_shape_of(heap, range.start, false)->kind.form;
    const struct js_shape *holder = &heap->shapes.items[hint >> HINT_BITS];
    switch (hint % (1 << HINT_BITS)) {
    case HINT_ELEMENTS:
        /* An array whose map is hidden during a scavenge may have numbers. */
        for (uint64_t at = range.start + V8_ITEMS; form == FORM_NONE && at < range.end; at += 8)
            js_follow_any(heap, heap->labels.element, at);
        if (form == FORM_INTERNAL)
            follow_all(heap, heap->labels.element, range.start + V8_ITEMS, range.end);
        break;
    case HINT_LOCALS:
        follow_all(heap, heap->labels.local, range.start + V8_ITEMS, range.end);
        break;
    case HINT_WEAK_TABLE:
        if (takes_notes(heap))
            note_weak_entries(heap, range);
        break;
    case HINT_PROPERTIES:
        if (holder->is_dictionary)
            visit_dictionary(heap, holder, range);
        else
            follow_named(heap, holder, (holder->kind.size - holder->first_field) / 8U,
                         (struct range){range.start + V8_ITEMS, range.end});
        break;
    default:
        visit_ordered_table(heap, range, hint == HINT_MAP_TABLE);
    }
}

static void make_variable_labels(struct js_heap *heap, struct js_scope *scope)
{
    struct v8_scope read = v8_scope_read(heap->vm, scope->info);
    scope->has_labels = true;
    if (scope->is_root || !read.count || !v8_as(heap->vm, scope->info, FORM_SCOPE_INFO) ||
        !tracing_may_read(&heap->tracing, 16UL * read.count))
        return;
    AUTO_FREE char *place = js_scope_describe(heap, scope);
    number_list names = {0};
    v8_scope_list_names(heap->vm, &read, &names);
    scope->first_slot = read.first_slot;
    scope->first_label = (uint32_t)heap->field_labels.count;
    scope->label_count = read.count;
    VECTOR_EACH (each, &names) {
        AUTO_FREE char *name = v8_string(heap->vm, *each);
        AUTO_FREE char *text = name && *name != '.' ? concat(name, " in ", place, NULL) : NULL;
        VECTOR_PUSH(&heap->field_labels,
                    text ? js_label(heap, WAY_FIELD, text, NULL) : LABEL_DIRECT);
    }
    VECTOR_DEINIT(&names);
}

static void visit_context(struct js_heap *heap, struct range range)
{
    struct js_scope *scope = js_scope_of(heap, js_target_at(heap, range.start + V8_CONTEXT_SCOPE));
    if (takes_notes(heap)) {
        scope->contexts++;
        scope->context = range.start;
    } else if (!scope->has_labels) {
        make_variable_labels(heap, scope);
    }
    struct js_scope known = *scope;
    postpone(heap, heap->labels.code, range.start + V8_CONTEXT_SCOPE, known.script);
    js_follow(heap, heap->labels.context, range.start + V8_CONTEXT_PREVIOUS);
    for (uint64_t at = V8_CONTEXT_EXTENSION; at < range_size(range); at += 8) {
        uint64_t index = (at - known.first_slot) / 8;
        js_follow(heap,
                  index < known.label_count ? heap->field_labels.items[known.first_label + index]
                                            : LABEL_DIRECT,
                  range.start + at);
    }
}

static void follow_microtasks(struct js_heap *heap, uint64_t queue)
{
    struct {
        uint64_t vtable, count, capacity, first, ring;
    } read;
    if (!memory_read(&heap->vm->reader.snapshot->memory, queue, sizeof read, &read) ||
        read.count > read.capacity || !tracing_may_read(&heap->tracing, read.count))
        return;
    for (uint64_t i = 0; i < read.count; i++)
        js_follow_any(heap, heap->labels.microtasks,
                      read.ring + 8 * ((read.first + i) % read.capacity));
}

static void visit_native_context(struct js_heap *heap, struct range range)
{
    /* The vm contexts share the main context's queue. */
    if (heap->is_surveying || js_isolate_of(heap, range.start)->main_context == range.start)
        follow_microtasks(heap, v8_word(heap->vm, range.end - 8));
    else
        tracing_descend(&heap->tracing, heap->labels.vm_context);
    follow_all(heap, LABEL_DIRECT, range.start + V8_ITEMS,
               range.end - 8 - 8UL * heap->vm->version->weak_context_slots);
}

static void visit_function(struct js_heap *heap, struct range header)
{
    uint64_t shared = header.start + heap->vm->version->function_shared, context = shared + 8;
    uint64_t prototype = header.start + 56;
    struct js_function *function = js_function_of(heap, v8_field(heap->vm, shared, 0));
    uint32_t script = function->script;
    if (takes_notes(heap) && !function->closures++)
        js_scopes_place(heap, v8_field(heap->vm, context, 0), script);
    js_follow(heap, heap->labels.context, context);
    for (uint64_t at = header.start + V8_OBJECT_HEADER; at < header.end; at += 8)
        if (at != context)
            postpone(heap, at == prototype ? heap->labels.map : heap->labels.code, at,
                     at == prototype ? NO_SCRIPT : script);
}

/* An async function or a generator keeps its variables here while it waits. */
static void visit_generator(struct js_heap *heap, struct range header)
{
    enum { CONTEXT = 32, RECEIVER = 40, VARIABLES = 72 };
    struct v8 *vm = heap->vm;
    uint64_t shared = v8_call_shared(vm, header.start);
    struct js_function *function = js_function_of(heap, shared);
    if (takes_notes(heap)) {
        function->calls++;
        js_scopes_place(heap, v8_field(vm, header.start, CONTEXT), function->script);
    } else if (!js_call_is_root(heap, function)) {
        if (!function->locals_label) {
            AUTO_FREE char *text =
                concat("a suspended call of ", js_function_describe(heap, shared), NULL);
            function->locals_label = js_label(heap, WAY_FIELD, text, NULL);
        }
        tracing_descend(&heap->tracing, function->locals_label);
    }
    js_follow(heap, heap->labels.local, header.start + RECEIVER);
    js_follow(heap, heap->labels.parts[HINT_LOCALS], header.start + VARIABLES);
    for (uint64_t at = V8_OBJECT_HEADER; at < range_size(header); at += 8)
        if (at != RECEIVER && at != VARIABLES)
            js_follow(heap, LABEL_DIRECT, header.start + at);
}

static void visit_view(struct js_heap *heap, struct range header)
{
    const struct v8_version *version = heap->vm->version;
    uint64_t slot = header.start + version->view_buffer;
    uint64_t buffer = js_target_at(heap, slot);
    bool is_small_part = !heap->is_surveying && buffer &&
                         v8_word(heap->vm, header.start + version->view_length) <
                             v8_word(heap->vm, buffer + version->buffer_length) / 2;
    js_follow(heap, is_small_part ? heap->labels.shared_buffer : heap->labels.buffer, slot);
}

/* The header has the fields that are no properties. */
static void visit_header(struct js_heap *heap, enum v8_form form, struct range header)
{
    enum { PROMISE_FLAGS = 32, PROMISE_STATUS_MASK = 3, NEXT_DIRTY_REGISTRY = 64 };
    const struct js_labels *labels = &heap->labels;
    uint64_t first = header.start + V8_OBJECT_HEADER;
    switch (form) {
    case FORM_FUNCTION:
        visit_function(heap, header);
        break;
    case FORM_GENERATOR:
        visit_generator(heap, header);
        break;
    case FORM_VIEW:
        visit_view(heap, header);
        break;
    case FORM_ARRAY_BUFFER:
        js_hold_buffer(heap, header.start);
        break;
    case FORM_BOUND_FUNCTION:
        follow_all(heap, labels->bound, first, header.end);
        break;
    case FORM_JS_MAP:
    case FORM_JS_SET:
    case FORM_WEAK_COLLECTION:
        js_follow(heap, labels->parts[HINT_MAP_TABLE + form - FORM_JS_MAP], first);
        break;
    case FORM_PROMISE:
        js_follow(heap,
                  v8_smi(heap->vm, header.start + PROMISE_FLAGS) & PROMISE_STATUS_MASK
                      ? labels->result
                      : labels->reactions,
                  first);
        break;
    case FORM_WEAK_REF:
        break;
    case FORM_FINALIZATION_REGISTRY:
        follow_fields(heap, first, header.end, header.start + NEXT_DIRTY_REGISTRY);
        break;
    default:
        follow_fields(heap, first, header.end, 0);
        js_hold_fields(heap, (struct range){first, header.end});
    }
}

static ALWAYS_INLINE void visit_object(struct js_heap *heap, struct js_shape *shape,
                                       struct range range)
{
    if (takes_notes(heap) && shape->role)
        VECTOR_PUSH(&heap->special[shape->role], range.start);
    if (!shape->has_labels && !heap->is_surveying)
        js_shape_make_labels(heap, shape);
    const struct js_shape known = *shape;
    uint64_t properties = v8_word(heap->vm, range.start + V8_PROPERTIES);
    /* A key of a WeakMap has a hash, which is kept with its properties. */
    if (v8_is_smi(properties) || js_target(heap, properties)) {
        js_follow(heap, known.properties_label, range.start + V8_PROPERTIES);
        follow_weak_values(heap, range.start);
    }
    js_follow(heap, heap->labels.parts[HINT_ELEMENTS], range.start + V8_ELEMENTS);
    follow_named(heap, &known, 0, (struct range){range.start + known.first_field, range.end});
    if (known.first_field > V8_OBJECT_HEADER)
        visit_header(heap, known.kind.form,
                     (struct range){range.start, range.start + known.first_field});
    if (known.is_port && !heap->is_surveying)
        js_hold_messages(
            heap, (struct range){range.start + V8_OBJECT_HEADER, range.start + known.first_field});
}

/* A few listeners are no leak, however much they reach. Node.js warns from the same number on. */
static void advise_on_listeners(struct js_heap *heap, uint64_t array)
{
    enum { FEW_LISTENERS = 10 };
    if (!heap->tracing.observer && v8_smi(heap->vm, array + V8_OBJECT_HEADER) > FEW_LISTENERS)
        heap->tracing.base.steps.items[tracing_step(&heap->tracing)].advice = js_listener_advice;
}

/* The main context's globals are roots, so this names those of a vm context. */
static void visit_global(struct js_heap *heap, uint64_t cell)
{
    uint64_t key = v8_field(heap->vm, cell, V8_CELL_NAME);
    bool is_named =
        !heap->is_surveying && js_key_uses(heap, key) & KEY_IS_PROGRAMS_NAME &&
        v8_kind_of(heap->vm, v8_field(heap->vm, cell, V8_CELL_VALUE)).form != FORM_FUNCTION;
    AUTO_FREE char *name = is_named ? v8_string(heap->vm, key) : NULL;
    AUTO_FREE char *text = name ? concat("globalThis.", name, NULL) : NULL;
    js_follow(heap, text ? js_label(heap, WAY_FIELD, text, NULL) : LABEL_DIRECT,
              cell + V8_CELL_VALUE);
    follow_fields(heap, cell + 8, cell + 40, cell + V8_CELL_VALUE);
}

static void note_code(struct js_heap *heap, enum v8_form form, uint64_t object)
{
    if (form == FORM_SCRIPT) {
        js_script_number(heap, object);
        return;
    }
    uint64_t info = js_target_at(heap, object + heap->vm->version->shared_name);
    if (v8_as(heap->vm, info, FORM_SCOPE_INFO)) {
        uint32_t script = js_script_number(heap, v8_shared_script(heap->vm, object));
        js_scope_of(heap, info)->script = script;
    }
}

static void visit_internal(struct js_heap *heap, struct v8_kind kind, struct range range)
{
    enum {
        WEAK_CELL_HOLDINGS = 32,
        NEXT_SITE = 40,
        CODE_POINTERS_END = 40,
        STREAM_POINTERS_END = 24
    };
    uint64_t start = range.start, first = start + 8;
    switch (kind.form) {
    case FORM_CONTEXT:
        visit_context(heap, range);
        break;
    case FORM_NATIVE_CONTEXT:
        visit_native_context(heap, range);
        break;
    case FORM_CONS_STRING:
    case FORM_THIN_STRING:
        follow_all(heap, LABEL_DIRECT, start + V8_ITEMS, range.end);
        break;
    case FORM_SLICED_STRING:
        js_follow(heap, heap->labels.whole_string, start + V8_ITEMS);
        break;
    case FORM_EXTERNAL_STRING:
        js_hold_string(heap, range);
        break;
    case FORM_PROPERTY_CELL:
        visit_global(heap, start);
        break;
    case FORM_MAP:
        js_follow(heap, heap->labels.prototype, start + V8_MAP_PROTOTYPE);
        follow_all(heap, LABEL_DIRECT, start + V8_MAP_CONSTRUCTOR, range.end);
        break;
    case FORM_WEAK_CELL:
        js_follow(heap, LABEL_DIRECT, first);
        follow_all(heap, LABEL_DIRECT, start + WEAK_CELL_HOLDINGS, range.end);
        break;
    case FORM_ALLOCATION_SITE:
        follow_fields(heap, first, range.end, start + NEXT_SITE);
        break;
    case FORM_BYTECODE:
        follow_fields(heap, first, start + heap->vm->version->bytecode_pointers_end, 0);
        break;
    case FORM_PREPARSE_DATA:
        follow_fields(heap, range.end - 8UL * v8_smi(heap->vm, first), range.end, 0);
        break;
    case FORM_CODE:
        follow_fields(heap, first, start + CODE_POINTERS_END, 0);
        break;
    case FORM_INSTRUCTIONS:
        follow_fields(heap, first, start + STREAM_POINTERS_END, 0);
        break;
    case FORM_SCRIPT:
    case FORM_SHARED:
        if (takes_notes(heap))
            note_code(heap, kind.form, start);
        follow_fields(heap, first, range.end, 0);
        break;
    case FORM_SYMBOL:
    case FORM_PROXY:
        follow_weak_values(heap, start);
        follow_fields(heap, first, range.end, 0);
        break;
    case FORM_INTERNAL:
        follow_fields(heap, first, range.end, 0);
        js_hold_fields(heap, (struct range){first, range.end});
        break;
    case FORM_PROPERTY_ARRAY:
    case FORM_DESCRIPTORS:
    case FORM_SCOPE_INFO:
    case FORM_FEEDBACK_VECTOR:
        follow_fields(heap, start + V8_ITEMS, range.end, 0);
        break;
    default:
        break;
    }
}

void js_visit(struct tracing *tracing, const struct traced_object *object)
{
    struct js_heap *heap = js_heap_of(tracing);
    uint64_t hint = js_hint_of(object->type);
    struct js_shape *shape = js_shape_of(heap, object->address, hint == HINT_LISTENERS);
    if (!shape->kind.size && !tracing_may_read(tracing, range_size(object->range) / 8))
        return;
    if (!shape->has_followed_map && !tracing->observer) {
        shape->has_followed_map = true;
        postpone(heap, heap->labels.map, object->address, NO_SCRIPT);
    }
    if (hint == HINT_LISTENER_LIST)
        advise_on_listeners(heap, object->address);
    if (shape->kind.form >= FORM_OBJECT)
        visit_object(heap, shape, object->range);
    else if (hint)
        visit_part(heap, hint, object->range);
    else
        visit_internal(heap, shape->kind, object->range);
}
