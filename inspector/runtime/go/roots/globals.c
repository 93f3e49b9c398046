/*
 * The compiler also puts values without a name among the globals, as it does for `&Store{}`. Those
 * belong to the variable that points at them.
 */
#include "inspector/runtime/go/roots/globals.h"

#include "inspector/runtime/go/heap/library.h"
#include "inspector/runtime/go/heap/shapes.h"
#include "inspector/runtime/go/heap/uses.h"
#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"
#include "symbols/symbols.h"
#include "symbols/types/debug_info.h"

enum { MAX_DEPTH = 16, FEW_WORDS = 3 };

/* A variable, or a value without a name. */
struct global {
    struct range range;
    const struct go_module *module;
    const struct go_data *data;
    const char *name;         /* of its symbol, or NULL */
    const struct go_use *use; /* NULL if it has a symbol, or if no code refers to it */
    enum go_origin origin;
    bool is_taken;
};

struct go_globals {
    struct go_heap *heap;
    VECTOR(struct global) list; /* in address order */
    struct map targets;         /* the addresses among the globals that other globals point at */
    unsigned depth;
};

/* Moves *AT to the next word of RANGE that is a pointer and not nil, and returns its value or 0. */
static uint64_t next_pointer(struct go_heap *heap, const struct go_data *data, struct range range,
                             uint64_t *at)
{
    for (; *at < range.end; *at += 8) {
        uint64_t word = (*at - data->range.start) / 8,
                 bits = go_number(&heap->go->program, data->mask + word / 8, 1) >> word % 8;
        uint64_t value = bits & 1 ? go_heap_word(heap, *at) : 0;
        if (value)
            return value;
        *at += bits ? 0 : 8 * (7 - word % 8);
    }
    return 0;
}

static bool is_among_globals(const struct go_program *program, uint64_t address)
{
    VECTOR_EACH (module, &program->modules)
        if (range_contains(module->data[0].range, address) ||
            range_contains(module->data[1].range, address))
            return true;
    return false;
}

/* Each word that code or another global refers to begins a part of what has no symbol. */
static void add_unnamed(struct go_globals *globals, struct global model, bool has_symbols)
{
    size_t first = globals->list.count;
    for (uint64_t at = model.range.start; at < model.range.end; at += 8) {
        model.use = has_symbols ? NULL : go_find_use(globals->heap, at);
        if (globals->list.count > first && !model.use &&
            map_get(&globals->targets, at) == MAP_ABSENT)
            continue;
        if (globals->list.count > first)
            globals->list.items[globals->list.count - 1].range.end = at;
        struct global part = model;
        part.range.start = at;
        part.origin = model.use ? model.use->origin : GO_STANDARD;
        VECTOR_PUSH(&globals->list, part);
    }
}

static void add_data(struct go_globals *globals, const struct go_module *module,
                     const struct go_data *data)
{
    bool has_symbols = go_has_symbols(module);
    for (uint64_t at = data->range.start; at < data->range.end;) {
        const struct symbol *symbol = has_symbols ? symbols_from(module->module, at) : NULL;
        struct global global = {{at, data->range.end}, module, .data = data};
        bool is_inside = symbol && symbol->range.start < at + 8;
        if (symbol)
            global.range.end =
                MIN(global.range.end, is_inside ? align_up(symbol->range.end, 8)
                                                : align_down(symbol->range.start, 8));
        if (is_inside && !strstr(symbol->name, "..") && !strchr(symbol->name, ':')) {
            global.name = symbol->name;
            global.origin = go_origin_of(&globals->heap->go->program, symbol->name);
            VECTOR_PUSH(&globals->list, global);
        } else {
            add_unnamed(globals, global, has_symbols);
        }
        at = global.range.end;
    }
}

struct go_globals *go_globals_create(struct go_heap *heap)
{
    struct go_globals *globals = xcalloc(1, sizeof *globals);
    const struct go_program *program = &heap->go->program;
    globals->heap = heap;
    VECTOR_EACH (module, &program->modules)
        for (const struct go_data *data = module->data; data < module->data + 2; data++)
            for (uint64_t at = data->range.start, value;
                 (value = next_pointer(heap, data, data->range, &at)); at += 8)
                if (is_among_globals(program, value) &&
                    !range_contains((struct range){value, value + 64}, at))
                    map_put(&globals->targets, align_down(value, 8), 0);
    VECTOR_EACH (module, &program->modules)
        for (const struct go_data *data = module->data; data < module->data + 2; data++)
            add_data(globals, module, data);
    RANGE_DISJOIN(&globals->list);
    return globals;
}

void go_globals_destroy(struct go_globals *globals)
{
    VECTOR_DEINIT(&globals->list);
    map_deinit(&globals->targets);
    free(globals);
}

/* VIEW may be NULL. It begins at ORIGIN. */
static void follow_words(struct go_heap *heap, const struct global *global, struct go_view *view,
                         uint64_t origin)
{
    bool is_small = range_size(global->range) <= 8UL * FEW_WORDS;
    for (uint64_t at = global->range.start, value;
         (value = next_pointer(heap, global->data, global->range, &at)); at += 8) {
        bool is_typed =
            view && at >= origin && (view->kind == VIEW_ARRAY || at - origin < view->type->size);
        go_follow(heap,
                  is_typed   ? go_slot_at(heap, view, (at - origin) % view->type->size)
                  : is_small ? &heap->direct_slot
                             : NULL,
                  at, value);
    }
}

static bool follow_to_unnamed(void *context, struct go_slot *slot, uint64_t address, uint64_t value)
{
    struct go_globals *globals = context;
    struct go_heap *heap = globals->heap;
    struct global *global = RANGE_FIND(&globals->list, value);
    if (!global || global->name || global->is_taken || globals->depth == MAX_DEPTH)
        return global;
    struct go_view *view =
        !slot ? NULL
        : slot->kind == GO_INTERFACE
            ? go_view_in_interface(heap, go_heap_word(heap, address - 8), slot->has_methods)
            : slot->target;
    view = view && (view->kind == VIEW_ONE || view->kind == VIEW_ARRAY) ? view : NULL;
    /* Code that refers to it gives it a name of its own. */
    if (!view && global->use)
        return true;
    uint64_t count = view && slot->kind == GO_SLICE ? go_heap_word(heap, address + 16) : 1,
             end = view ? value + MIN(count, UINT32_MAX) * view->type->size : value + 1;
    uint32_t position = heap->tracing.position;
    if (slot)
        tracing_descend(&heap->tracing, slot->bare_label);
    globals->depth++;
    for (; global < globals->list.items + globals->list.count && global->range.start < end &&
           !global->name && !global->is_taken;
         global++) {
        global->is_taken = true;
        follow_words(heap, global, view, value);
    }
    globals->depth--;
    heap->tracing.position = position;
    return true;
}

static const struct go_source *find_source(struct go_heap *heap, uint64_t pc)
{
    const struct go_site *site = pc ? go_site_at(&heap->go->functions, pc) : NULL;
    if (!site)
        return NULL;
    /* The code of a library's method may be inlined where the program calls it. */
    const struct go_source *best = &site->sources.items[0];
    VECTOR_EACH (source, &site->sources)
        best = source->origin < best->origin ? source : best;
    return best;
}

static void begin_unnamed_root(struct go_heap *heap, const struct global *global)
{
    const struct go_source *declared =
                               global->use ? find_source(heap, global->use->declaration) : NULL,
                           *user = global->use ? find_source(heap, global->use->user) : NULL;
    uint64_t offset = global->range.start - global->module->module->bias;
    declared = declared && declared->line && *declared->file != '<' ? declared : NULL;
    user = declared && user && ends_with(user->function, ".init") ? NULL : user;
    AUTO_FREE char *place = declared
                                ? format_text("%s:%d", lbasename(declared->file), declared->line)
                                : format_text("0x%" PRIx64, offset);
    AUTO_FREE char *function = !user      ? NULL
                               : declared ? xstrdup(user->function)
                                          : go_source_describe(user);
    AUTO_FREE char *name =
        concat("the global at ", place, user ? ", used by " : NULL, function, NULL);
    AUTO_FREE char *lasting =
        declared ? format_text("the global at %s:%d", declared->file, declared->line)
                 : concat("the global at ", place, NULL);
    struct managed_step *root = tracing_begin_root(&heap->tracing, MANAGED_STATIC, name);
    root->lasting_name = names_keep(&heap->tracing.base.labels, lasting);
    root->advice = user ? go_advise_on_global(user->function) : NULL;
    if (declared && !root->advice)
        root->advice = go_advise_on_global(declared->function);
}

/* The code may name the type of a map, of a new object, or of a slice's elements. */
static struct go_view *check_guessed_type(struct go_heap *heap, const struct global *global,
                                          uint64_t value)
{
    struct go_type *type = global->use && global->use->votes
                               ? go_type_at(&heap->go->types, global->use->descriptor)
                               : NULL;
    if (!type || go_type_is_closure(type))
        return NULL;
    if (type->kind == GO_MAP) {
        struct go_view *map = go_view_of_target(heap, type);
        return go_shape_confirms_map(heap, map, value) ? map : NULL;
    }
    uint64_t start;
    const struct go_span *span = go_find_slot(heap->go, value, &start);
    if (!span)
        return NULL;
    struct go_object object = go_object_read(heap->go, span, start);
    struct go_view *one = go_view(heap, VIEW_ONE, type), *array = go_view(heap, VIEW_ARRAY, type);
    /* Without pointers, only the capacity of a slice speaks for the size of its elements. */
    uint64_t capacity = go_heap_word(heap, global->range.start + 16);
    if (capacity >> 40 == 0 &&
        go_slot_size(capacity * type->size + span->header_bytes) == span->slot_bytes &&
        go_shape_confirms(heap, array, &object))
        return array;
    return span->has_pointers && go_shape_confirms(heap, one, &object) ? one : NULL;
}

static void mark_global(struct go_heap *heap, const struct global *global)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t at = global->range.start, value = next_pointer(heap, global->data, global->range, &at);
    if (!value)
        return;
    if (global->origin == GO_RUNTIME)
        tracing_begin_root(tracing, MANAGED_RUNTIME, GO_RUNTIME_ROOT);
    else if (global->name)
        tracing_begin_root(tracing, MANAGED_STATIC, global->name)->advice =
            go_advise_on_global(global->name);
    else
        begin_unnamed_root(heap, global);
    const struct debug_variable *variable =
        global->name && global->origin != GO_RUNTIME
            ? debug_global_at(go_snapshot(heap->go)->modules.debug_info, global->range.start)
            : NULL;
    struct go_view *guessed =
        at == global->range.start ? check_guessed_type(heap, global, value) : NULL;
    if (guessed) {
        struct go_slot slot = {GO_POINTER, .target = guessed};
        slot.label = go_relabel(heap, &heap->direct_slot, guessed->number);
        go_follow(heap, &slot, at, value);
    }
    struct global rest = *global;
    rest.range.start += guessed ? 8 : 0;
    follow_words(heap, &rest,
                 variable
                     ? go_view(heap, VIEW_ONE,
                               go_type_from_debug(&heap->go->types, global->module, variable->type))
                     : NULL,
                 global->range.start);
}

static bool has_unnamed_target(struct go_globals *globals, const struct global *global)
{
    for (uint64_t at = global->range.start, value;
         (value = next_pointer(globals->heap, global->data, global->range, &at)); at += 8)
        if (RANGE_FIND(&globals->list, value))
            return true;
    return false;
}

void go_mark_globals(struct go_globals *globals, enum go_origin origin)
{
    struct go_heap *heap = globals->heap;
    heap->outside = follow_to_unnamed;
    heap->outside_context = globals;
    /* Variables that may lead to values without a name come first, and what is left of those last.
     */
    for (int pass = 0; pass < 3; pass++) {
        VECTOR_EACH (global, &globals->list) {
            bool is_variable = global->name || global->use;
            if (global->is_taken || global->origin != origin || is_variable == (pass == 2) ||
                (pass == 0 && !has_unnamed_target(globals, global)))
                continue;
            global->is_taken = true;
            mark_global(heap, global);
        }
    }
    heap->outside = NULL;
    tracing_search(&heap->tracing);
}
