#include "inspector/runtime/go/heap/views.h"

#include <stdio.h>

#include "base/units.h"
#include "inspector/runtime/go/heap/library.h"

enum { MAX_DEPTH = 32, LONGEST_LABEL = 160 };

void go_views_init(struct go_heap *heap)
{
    VECTOR_PUSH(&heap->views, NULL);
    heap->object_label = go_heap_label(heap, WAY_ELEMENT, "object");
    heap->direct_slot.kind = GO_UNSAFE_POINTER;
}

void go_views_deinit(struct go_heap *heap)
{
    for (size_t i = 1; i < heap->views.count; i++) {
        free(heap->views.items[i]->near_slots);
        map_deinit(&heap->views.items[i]->far_slots);
    }
    VECTOR_EACH (slot, &heap->slots)
        free(*slot);
    VECTOR_DEINIT(&heap->views);
    VECTOR_DEINIT(&heap->slots);
    map_deinit(&heap->view_numbers);
    map_deinit(&heap->closure_views);
    map_deinit(&heap->interface_views);
    map_deinit(&heap->labels);
}

bool go_is_bucket(const struct go_type *type)
{
    return type &&
           (starts_with(type->name, "map.bucket[") || starts_with(type->name, "map.group["));
}

static char *name_view(const struct go_view *view)
{
    const char *type = view->type ? view->type->name : NULL;
    if (go_is_bucket(view->type))
        return concat("map", strchr(type, '['), NULL);
    switch (view->kind) {
    case VIEW_ONE:
        return xstrdup(strcmp(type, "runtime.timeTimer") ? type : "time.Timer");
    case VIEW_ARRAY:
        return concat("[]", strcmp(type, "uint8") ? type : "byte", NULL);
    case VIEW_STRING:
        return xstrdup("string");
    case VIEW_CHANNEL:
        return concat("chan ", type, NULL);
    case VIEW_CLOSURE:
        return concat("closure ", view->function, NULL);
    default:
        return xstrdup("map");
    }
}

/* NAME may be NULL. */
static struct go_view *add_view(struct go_heap *heap, struct go_view model, const char *name)
{
    struct go_descriptor descriptor;
    const struct go_type *type = model.type;
    model.number = (uint32_t)heap->views.count;
    model.slot_bytes = type ? go_slot_size(type->size) : 0;
    if (type && memory_read(&go_snapshot(heap->go)->memory, type->descriptor, sizeof descriptor,
                            &descriptor))
        model.mask = go_repeat_mask(&heap->go->program, &descriptor);
    AUTO_FREE char *text = name ? xstrdup(name) : name_view(&model);
    struct go_view *view = xmemdup(&model, sizeof model, sizeof model);
    struct traced_type *traced = tracing_add_type(&heap->tracing, text, view);
    traced->is_generic = view->kind != VIEW_ONE;
    view->traced = traced;
    VECTOR_PUSH(&heap->views, view);
    return view;
}

static struct go_view *find_view(struct go_heap *heap, uint64_t key, struct go_view model,
                                 const char *name)
{
    uint32_t number = map_get(&heap->view_numbers, key);
    if (number == MAP_ABSENT)
        map_put(&heap->view_numbers, key, number = add_view(heap, model, name)->number);
    return heap->views.items[number];
}

struct go_view *go_view_with_noun(struct go_heap *heap, enum go_view_kind kind,
                                  struct go_type *type, const char *noun)
{
    if ((kind == VIEW_ONE || kind == VIEW_ARRAY) && (!type || !type->size))
        return NULL;
    /* The few nouns begin with different letters. */
    uint64_t key = (type ? type->number + UINT64_C(1) : 0) << 16 | (noun ? *noun : 0) << 8 | kind;
    return find_view(heap, key, (struct go_view){.kind = kind, .type = type, .noun = noun}, NULL);
}

struct go_view *go_view(struct go_heap *heap, enum go_view_kind kind, struct go_type *type)
{
    const char *name = type && kind == VIEW_ONE && type->kind == GO_STRUCT ? type->name : "";
    if (!strcmp(name, "runtime.hmap") || (!strcmp(name, "maps.Map") && type->size == 48))
        return go_view_with_noun(heap, VIEW_MAP, NULL, NULL);
    if (!strcmp(name, "maps.table") && type->size == 32)
        return go_view_with_noun(heap, VIEW_TABLE, NULL, NULL);
    if (!strcmp(name, "runtime.hchan"))
        return go_view_with_noun(heap, VIEW_CHANNEL, NULL, NULL);
    /* These two are only the beginning of the runtime's record. */
    if (heap->go->program.release >= 23 &&
        (!strcmp(name, "time.Timer") || !strcmp(name, "time.Ticker")))
        type = go_type_named(&heap->go->types, "runtime.timeTimer");
    return go_view_with_noun(heap, kind, type,
                             kind == VIEW_ARRAY && !go_is_bucket(type) ? "element" : NULL);
}

struct go_view *go_view_of_closure(struct go_heap *heap, const char *function,
                                   struct go_type *captured)
{
    return add_view(
        heap, (struct go_view){.kind = VIEW_CLOSURE, .type = captured, .function = function}, NULL);
}

struct go_view *go_view_untyped(struct go_heap *heap, const struct go_span *span)
{
    uint64_t size = span->slot_bytes > GO_LARGEST_SMALL ? 0 : span->slot_bytes;
    uint64_t key = size << 16 | (uint64_t)span->has_pointers << 8 | VIEW_UNTYPED;
    uint32_t number = map_get(&heap->view_numbers, key);
    if (number != MAP_ABSENT)
        return heap->views.items[number];
    AUTO_FREE char *name = format_text("%s%s %s", size ? units_count(size).text : "large",
                                       size ? "-byte" : "", span->has_pointers ? "object" : "data");
    return find_view(heap, key, (struct go_view){.kind = VIEW_UNTYPED}, name);
}

struct go_view *go_view_of_target(struct go_heap *heap, struct go_type *type)
{
    struct go_type *target = go_type_target(&heap->go->types, type);
    switch (type->kind) {
    case GO_POINTER:
        return go_view(heap, VIEW_ONE, target);
    case GO_SLICE:
        return go_view(heap, VIEW_ARRAY, target);
    case GO_STRING:
        return go_view(heap, VIEW_STRING, NULL);
    case GO_MAP:
        return go_view(heap, VIEW_MAP, go_is_bucket(target) ? target : NULL);
    case GO_CHANNEL:
        return go_view(heap, VIEW_CHANNEL, NULL);
    case GO_FUNCTION:
        return go_view(heap, VIEW_CLOSURE, NULL);
    default:
        return NULL;
    }
}

static const struct go_field *field_at(struct go_heap *heap, struct go_type *type, uint64_t offset)
{
    go_type_expand(&heap->go->types, type);
    VECTOR_EACH (field, &type->fields)
        if (offset - field->offset < field->type->size)
            return field;
    return NULL;
}

/* The part of a struct or an array that has *OFFSET, which becomes relative to that; or NULL. */
static struct go_type *descend(struct go_heap *heap, struct go_type *type, uint64_t *offset)
{
    const struct go_field *field = type->kind == GO_STRUCT ? field_at(heap, type, *offset) : NULL;
    struct go_type *element =
        type->kind == GO_ARRAY ? go_type_target(&heap->go->types, type) : NULL;
    if (field)
        *offset -= field->offset;
    else if (element && element->size)
        *offset %= element->size;
    return field ? field->type : element && element->size ? element : NULL;
}

struct go_view *go_view_in_interface(struct go_heap *heap, uint64_t word, bool has_methods)
{
    uint32_t number = map_get(&heap->interface_views, word + has_methods);
    if (number != MAP_ABSENT)
        return heap->views.items[number];
    /* A table of methods begins with the type of the interface, and that of the value. */
    struct go_types *types = &heap->go->types;
    struct go_type *type = go_type_at(types, has_methods ? go_heap_word(heap, word) : word);
    if (has_methods)
        type = type && type->has_methods ? go_type_at(types, go_heap_word(heap, word + 8)) : NULL;
    struct go_view *view = type && !type->is_direct ? go_view(heap, VIEW_ONE, type) : NULL;
    if (type && type->is_direct) {
        uint64_t offset = 0;
        struct go_type *inner;
        for (int depth = 0; depth < MAX_DEPTH && (inner = descend(heap, type, &offset)); depth++)
            type = inner;
        view = go_view_of_target(heap, type);
    }
    map_put(&heap->interface_views, word + has_methods, view ? view->number : 0);
    return view;
}

/* The label of a slot, as it grows on the way into a type. */
struct naming {
    struct tracing_label label;
    char text[LONGEST_LABEL];
    const struct go_type *holder; /* the last struct on the way */
    bool is_in_bucket;
};

static void begin_elements(struct naming *naming, const char *noun)
{
    naming->label.way = WAY_ELEMENT;
    snprintf(naming->text, sizeof naming->text, "%s", noun);
}

static void append(struct naming *naming, const char *separator, const char *text)
{
    size_t length = strlen(naming->text);
    snprintf(naming->text + length, sizeof naming->text - length, "%s%s", separator, text);
}

/* Go 1.21 numbers what a closure has captured. */
static void name_captured(struct naming *naming, const struct go_view *view, const char *field)
{
    const char *name = strrchr(field, '.') ? strrchr(field, '.') + 1 : field;
    bool is_number = !*name || (*name == 'X' && name[1] >= '0' && name[1] <= '9');
    naming->label.way = WAY_FIELD;
    if (ends_with(view->function, "-fm"))
        snprintf(naming->text, sizeof naming->text, "the receiver of %.*s",
                 (int)strlen(view->function) - 3, view->function);
    else
        snprintf(naming->text, sizeof naming->text, "%s captured by %s",
                 is_number ? "a variable" : name + (*name == '&'), view->function);
}

static void name_field(struct naming *naming, const struct go_type *type, const char *field)
{
    bool is_key = !strcmp(field, "keys") || !strcmp(field, "key");
    naming->is_in_bucket |= go_is_bucket(type);
    if (naming->is_in_bucket) {
        naming->is_in_bucket = !is_key && !starts_with(field, "elem");
        if (!naming->is_in_bucket)
            begin_elements(naming, is_key ? "key" : "value");
        return;
    }
    const struct go_rule *rule = go_rule_for_field(type->name, field);
    naming->label.advice = rule && rule->advice ? rule->advice : naming->label.advice;
    if (rule && rule->noun) {
        begin_elements(naming, rule->noun);
    } else if (!rule || rule->is_shown) {
        /* "main.Cache[string]" becomes "Cache". */
        size_t end = strcspn(type->name, "[ "), start = strcspn(type->name, ".") + 1;
        start = start < end ? start : 0;
        if (naming->label.way != WAY_FIELD)
            snprintf(naming->text, sizeof naming->text, "%.*s", (int)(end - start),
                     type->name + start);
        naming->label.way = WAY_FIELD;
        append(naming, ".", field);
    }
}

/* Returns the type of the value that has the word, and its offset in that. */
static struct go_type *name_word(struct go_heap *heap, const struct go_view *view, uint64_t *offset,
                                 struct naming *naming)
{
    struct go_type *type = view->type;
    if (view->noun)
        begin_elements(naming, view->noun);
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const struct go_field *field =
            type->kind == GO_STRUCT ? field_at(heap, type, *offset) : NULL;
        struct go_type *inner = descend(heap, type, offset);
        if (!inner)
            break;
        if (field && !depth && view->kind == VIEW_CLOSURE)
            name_captured(naming, view, field->name);
        else if (field)
            name_field(naming, type, field->name);
        else if (naming->label.way == WAY_FIELD)
            append(naming, "[]", "");
        else if (naming->label.way == WAY_PART && !naming->is_in_bucket &&
                 !(naming->holder && go_rule_for_field(naming->holder->name, "")))
            begin_elements(naming, "element");
        naming->holder = field ? type : naming->holder;
        type = inner;
    }
    return type;
}

/* Some of the library's pointers are declared without the type that they lead to. */
static struct go_view *find_target(struct go_heap *heap, const struct go_view *view,
                                   struct go_type *type, struct naming *naming)
{
    struct go_types *types = &heap->go->types;
    struct go_type *holder = (struct go_type *)naming->holder;
    struct go_view *target = go_view_of_target(heap, type);
    if (naming->is_in_bucket)
        return go_view(heap, VIEW_ARRAY, view->type);
    if (holder && starts_with(holder->name, "atomic.Pointer[") && holder->fields.count) {
        struct go_type *pointer = go_type_target(types, holder->fields.items[0].type);
        return pointer ? go_view_of_target(heap, pointer) : NULL;
    }
    /* Until Go 1.23, each value of a sync.Map is behind an entry and an interface. */
    if (target && target->kind == VIEW_ONE && !strcmp(target->type->name, "sync.entry"))
        naming->label.way = WAY_PART;
    return target;
}

static struct go_type *find_any(struct go_types *types)
{
    const struct go_field *field =
        go_type_field(types, go_type_named(types, "runtime.timer"), "arg");
    return field ? field->type : NULL;
}

static struct go_slot *make_slot(struct go_heap *heap, const struct go_view *view, uint64_t offset)
{
    struct naming naming = {.label.way = WAY_PART};
    struct go_type *type = name_word(heap, view, &offset, &naming);
    struct go_slot slot = {type->kind, type->has_methods,
                           .target = find_target(heap, view, type, &naming)};
    if (!strcmp(view->type->name, "sync.entry"))
        slot.target = go_view_with_noun(heap, VIEW_ONE, find_any(&heap->go->types), "value");
    if (type->kind == GO_INTERFACE ? offset != 8 : offset != 0)
        slot = (struct go_slot){.kind = GO_NUMBER};
    slot.is_mapping_key = go_is_bucket(view->type) && type->kind == GO_POINTER &&
                          ends_with(view->type->name, "[*uint8][]byte");
    naming.label.text = naming.text;
    slot.bare_label = tracing_label(&heap->tracing, naming.label);
    naming.label.hint = slot.target ? slot.target->number : 0;
    slot.last_label = slot.label = tracing_label(&heap->tracing, naming.label);
    slot.last_hint = naming.label.hint;
    VECTOR_PUSH(&heap->slots, xmemdup(&slot, sizeof slot, sizeof slot));
    return heap->slots.items[heap->slots.count - 1];
}

/* The offset of the same word in the first element of each array on the way. */
static uint64_t fold_offset(struct go_heap *heap, struct go_type *type, uint64_t offset)
{
    uint64_t skipped = 0;
    for (int depth = 0; type && depth < MAX_DEPTH; depth++) {
        uint64_t before = offset;
        bool is_struct = type->kind == GO_STRUCT;
        type = descend(heap, type, &offset);
        skipped += is_struct ? before - offset : 0;
    }
    return skipped + offset;
}

struct go_slot *go_find_slot_of_view(struct go_heap *heap, struct go_view *view, uint64_t offset)
{
    uint64_t folded = fold_offset(heap, view->type, offset);
    uint32_t number = map_get(&view->far_slots, folded);
    if (number == MAP_ABSENT) {
        make_slot(heap, view, folded);
        map_put(&view->far_slots, folded, number = (uint32_t)heap->slots.count - 1);
    }
    if (!view->near_slots)
        view->near_slots =
            xcalloc(MIN(view->type->size / 8 + 1, GO_NEAR_WORDS), sizeof(struct go_slot *));
    if (offset / 8 < GO_NEAR_WORDS)
        view->near_slots[offset / 8] = heap->slots.items[number];
    return heap->slots.items[number];
}

struct go_slot *go_slot_of_captured(struct go_heap *heap, struct go_view *view)
{
    if (!view->near_slots) {
        struct naming naming = {0};
        name_captured(&naming, view, "");
        uint32_t label = go_heap_label(heap, WAY_FIELD, naming.text);
        struct go_slot slot = {GO_UNSAFE_POINTER, .label = label, .bare_label = label,
                               .last_label = label};
        VECTOR_PUSH(&heap->slots, xmemdup(&slot, sizeof slot, sizeof slot));
        view->near_slots =
            xmemdup(VECTOR_LAST(&heap->slots), sizeof(struct go_slot *), sizeof(struct go_slot *));
    }
    return view->near_slots[0];
}

uint32_t go_relabel(struct go_heap *heap, struct go_slot *slot, uint64_t hint)
{
    if (hint == slot->last_hint)
        return slot->last_label;
    uint64_t key = (uint64_t)slot->bare_label << 33 | hint;
    uint32_t number = map_get(&heap->labels, key);
    if (number == MAP_ABSENT) {
        struct tracing_label label = heap->tracing.labels.items[slot->bare_label];
        label.hint = hint;
        map_put(&heap->labels, key, number = tracing_label(&heap->tracing, label));
    }
    slot->last_hint = hint;
    return slot->last_label = number;
}
