#include "inspector/runtime/v8/heap/roots.h"

#include "inspector/runtime/v8/heap/keys.h"
#include "inspector/runtime/v8/heap/owners.h"
#include "inspector/runtime/v8/heap/scripts.h"
#include "inspector/runtime/v8/heap/shapes.h"

static uint64_t native_context_of(struct js_heap *heap, uint64_t context)
{
    return v8_field(heap->vm, v8_field(heap->vm, context, 0), V8_MAP_CONSTRUCTOR);
}

/* A native context has its global object as its extension. */
static uint64_t global_of(struct js_heap *heap, const struct js_isolate *isolate)
{
    return v8_as(heap->vm, v8_field(heap->vm, isolate->main_context, V8_CONTEXT_EXTENSION),
                 FORM_GLOBAL);
}

static const struct js_script *script_of(const struct js_heap *heap, const struct js_scope *scope)
{
    return &heap->scripts.items[scope->script];
}

typedef void variable_function(struct js_heap *heap, const struct js_scope *scope, uint64_t name,
                               uint64_t slot);

/* A module keeps each variable that it exports in a cell. Those count from 1. */
static void each_export(struct js_heap *heap, const struct js_scope *scope,
                        const struct v8_scope *read, variable_function *take)
{
    enum { MODULE_EXPORTS = 64, ENTRY = 24, CELL_VALUE = 8 };
    struct v8 *vm = heap->vm;
    uint64_t cells =
        v8_field(vm, v8_field(vm, scope->context, V8_CONTEXT_EXTENSION), MODULE_EXPORTS);
    for (uint64_t i = 0; cells && i < read->module_count; i++) {
        uint64_t entry = read->module_variables + ENTRY * i, index = v8_smi(vm, entry + 8) - 1;
        uint64_t cell =
            index < v8_smi(vm, cells + V8_LENGTH) ? v8_field(vm, cells, V8_ITEMS + 8 * index) : 0;
        if (cell)
            take(heap, scope, v8_field(vm, entry, 0), cell + CELL_VALUE);
    }
}

static void each_variable(struct js_heap *heap, const struct js_scope *scope,
                          variable_function *take)
{
    struct v8_scope read = v8_scope_read(heap->vm, scope->info);
    uint64_t end = V8_ITEMS + 8UL * v8_smi(heap->vm, scope->context + V8_LENGTH);
    number_list names = {0};
    if (!tracing_may_read(&heap->tracing, 16UL * (read.count + read.module_count)))
        return;
    v8_scope_list_names(heap->vm, &read, &names);
    for (uint64_t i = 0; i < names.count && read.first_slot + 8 * i < end; i++)
        take(heap, scope, names.items[i], scope->context + read.first_slot + 8 * i);
    VECTOR_DEINIT(&names);
    each_export(heap, scope, &read, take);
}

static void note_worker(struct js_heap *heap, const struct js_scope *scope, uint64_t name,
                        uint64_t slot)
{
    if (v8_is_smi(v8_word(heap->vm, slot)) && v8_string_is(heap->vm, name, "threadId"))
        js_isolate_of(heap, scope->context)->worker = v8_smi(heap->vm, slot);
}

/* Node's own files run in the main context, except those that it runs in every context. */
static void learn_from_node(struct js_heap *heap, const struct js_scope *scope)
{
    const struct js_script *script = script_of(heap, scope);
    if (!scope->contexts || script->origin != ORIGIN_NODE || strstr(script->file, "/per_context/"))
        return;
    js_isolate_of(heap, scope->context)->main_context =
        v8_as(heap->vm, native_context_of(heap, scope->context), FORM_NATIVE_CONTEXT);
    if (strstr(script->file, "worker") && js_scope_is_of_file(heap, scope))
        each_variable(heap, scope, note_worker);
}

/* A function of the program's that has only one live call, such as `main`, counts like a file. */
static bool deserves_roots(struct js_heap *heap, const struct js_scope *scope)
{
    enum origin origin = script_of(heap, scope)->origin;
    return scope->contexts == 1 && origin != ORIGIN_PASSING &&
           v8_as(heap->vm, scope->info, FORM_SCOPE_INFO) &&
           native_context_of(heap, scope->context) ==
               js_isolate_of(heap, scope->context)->main_context &&
           (origin == ORIGIN_PROGRAM || js_scope_is_of_file(heap, scope));
}

static uint64_t module_of(struct js_heap *heap, const struct js_scope *scope)
{
    return v8_scope_read(heap->vm, scope->info).type == SCOPE_OF_MODULE
               ? js_target_at(heap, scope->context + V8_CONTEXT_EXTENSION)
               : 0;
}

/* A timer that is waiting is in a list. Other classes may have the same name. */
static bool is_waiting_timer(struct js_heap *heap, uint64_t timer)
{
    return js_target_at(heap, v8_property_slot(heap->vm, timer, "_idleNext")) &&
           js_target_at(heap, v8_property_slot(heap->vm, timer, "_onTimeout"));
}

static uint64_t key_of_module(struct js_heap *heap, uint64_t module)
{
    return js_file_key(heap, js_module_file(heap, module), module);
}

/* The copies of a file that was loaded again belong to whatever keeps them. */
static bool is_special(struct js_heap *heap, enum role role, uint64_t object,
                       const struct map *is_repeated)
{
    switch (role) {
    case ROLE_TIMER:
        return is_waiting_timer(heap, object);
    case ROLE_MODULE:
        return js_module_file(heap, object) && !map_get(is_repeated, key_of_module(heap, object));
    case ROLE_CALL:
        return js_call_is_root(heap, js_function_of(heap, v8_call_shared(heap->vm, object)));
    default:
        return v8_property_slot(heap->vm, object, "_events");
    }
}

static void choose_special(struct js_heap *heap)
{
    CLEANUP(map_deinit) struct map is_repeated = {0};
    VECTOR_EACH (module, &heap->special[ROLE_MODULE]) {
        uint64_t key = key_of_module(heap, *module);
        map_put(&is_repeated, key, map_get(&is_repeated, key) != MAP_ABSENT);
    }
    for (enum role role = ROLE_TIMER; role < ROLE_COUNT; role++) {
        number_list *list = &heap->special[role];
        size_t kept = 0;
        VECTOR_EACH (object, list)
            if (is_special(heap, role, *object, &is_repeated) &&
                tracing_mark(&heap->tracing, *object))
                list->items[kept++] = *object;
        list->count = kept;
    }
}

static void hold_back(struct js_heap *heap, uint64_t object)
{
    if (object && tracing_mark(&heap->tracing, object))
        VECTOR_PUSH(&heap->special[ROLE_NONE], object);
}

void js_roots_choose(struct js_heap *heap)
{
    VECTOR_EACH (scope, &heap->scopes)
        learn_from_node(heap, scope);
    VECTOR_EACH (scope, &heap->scopes) {
        scope->is_root = deserves_roots(heap, scope);
        if (scope->is_root) {
            hold_back(heap, scope->context);
            hold_back(heap, module_of(heap, scope));
        }
    }
    VECTOR_EACH (isolate, &heap->isolates) {
        heap->workers += isolate->worker != 0;
        hold_back(heap, isolate->main_context);
        hold_back(heap, global_of(heap, isolate));
    }
    VECTOR_EACH (script, &heap->scripts)
        if (script->origin != ORIGIN_PASSING)
            hold_back(heap, script->address);
    choose_special(heap);
}

void js_roots_release(struct js_heap *heap)
{
    VECTOR_EACH (object, &heap->special[ROLE_NONE]) {
        js_begin_own_root(heap, js_isolate_of(heap, *object), "loaded code");
        tracing_release(&heap->tracing, LABEL_DIRECT, *object);
    }
}

/* Most variables of a library are its functions, which would only use up steps. */
static bool is_plain_function(struct js_heap *heap, uint64_t value)
{
    return v8_as(heap->vm, value, FORM_FUNCTION) && !js_target_at(heap, value + V8_PROPERTIES) &&
           tracing_is_marked(&heap->tracing,
                             v8_field(heap->vm, value, heap->vm->version->function_shared + 8U));
}

/* CommonJS gives these to each file, and `--eval` makes them globals. */
static bool is_given(struct js_heap *heap, uint64_t name)
{
    return v8_string_is(heap->vm, name, "require") || v8_string_is(heap->vm, name, "module") ||
           v8_string_is(heap->vm, name, "exports");
}

static void add_variable(struct js_heap *heap, const struct js_scope *scope, uint64_t key,
                         uint64_t slot)
{
    const struct js_script *script = script_of(heap, scope);
    uint64_t value = js_target_at(heap, slot);
    if (!value || is_plain_function(heap, value) ||
        (script->origin != ORIGIN_PROGRAM && tracing_is_marked(&heap->tracing, value)))
        return;
    AUTO_FREE char *name = v8_string(heap->vm, key);
    AUTO_FREE char *place = js_scope_describe(heap, scope);
    const char *shown = name && strcmp(name, ".default") == 0 ? "the default export" : name;
    if (!shown || *shown == '.' || is_given(heap, key))
        return;
    js_begin_in_file(heap, js_isolate_of(heap, scope->context), shown, place, script->file);
    tracing_follow(&heap->tracing, LABEL_DIRECT, slot, value);
}

struct ordered_scope {
    uint32_t number, script_id, position;
    bool is_of_file;
};

/* Where several variables have one object, the first gets it. A file that is loaded later is more
 * likely to be the one that defines it. */
static int compare_scopes(const void *left, const void *right)
{
    const struct ordered_scope *first = left, *second = right;
    int order = COMPARE(second->is_of_file, first->is_of_file);
    order = order ? order : COMPARE(second->script_id, first->script_id);
    order = order ? order : COMPARE(first->position, second->position);
    return order ? order : COMPARE(first->number, second->number);
}

struct reference {
    uint64_t address, target;
    uint32_t label;
};

typedef VECTOR(struct reference) reference_list;

static void note_reference(void *context, uint32_t label, uint64_t address, uint64_t target,
                           bool is_native)
{
    if (!is_native && label != LABEL_DIRECT)
        VECTOR_PUSH((reference_list *)context, (struct reference){address, target, label});
}

/* Half of Node refers to `process` and to each module. If the root had the object itself, each of
 * those would seem to be a second owner. So it has only what is in the object. */
static void follow_contents(struct js_heap *heap, uint64_t address)
{
    struct tracing *tracing = &heap->tracing;
    struct traced_object object = {.address = address};
    reference_list references = {0};
    if (js_identify(tracing, HINT_NONE, &object))
        tracing_observe(tracing, &object, note_reference, &references);
    VECTOR_EACH (each, &references)
        tracing_follow(tracing, each->label, each->address, each->target);
    VECTOR_DEINIT(&references);
    VECTOR_PUSH(&heap->special[ROLE_NONE], address);
}

static void add_modules(struct js_heap *heap, enum origin origin)
{
    VECTOR_EACH (module, &heap->special[ROLE_MODULE]) {
        const char *file = js_module_file(heap, *module);
        if (js_file_origin(file) != origin)
            continue;
        js_begin_in_file(heap, js_isolate_of(heap, *module), "module", js_file_shorten(heap, file),
                         file);
        follow_contents(heap, *module);
    }
}

void js_roots_add_variables(struct js_heap *heap, enum origin origin)
{
    struct v8 *vm = heap->vm;
    VECTOR(struct ordered_scope) order = {0};
    VECTOR_EACH (scope, &heap->scopes)
        if (scope->is_root && script_of(heap, scope)->origin == origin)
            VECTOR_PUSH(&order, (struct ordered_scope){
                                    (uint32_t)(scope - heap->scopes.items),
                                    v8_smi(vm, script_of(heap, scope)->address + V8_SCRIPT_ID),
                                    v8_smi(vm, v8_scope_read(vm, scope->info).position),
                                    js_scope_is_of_file(heap, scope)});
    VECTOR_SORT(&order, compare_scopes);
    VECTOR_EACH (each, &order)
        each_variable(heap, &heap->scopes.items[each->number], add_variable);
    VECTOR_DEINIT(&order);
    add_modules(heap, origin);
}

/* The function that a timer calls, through any binding. */
static uint64_t callback_of(struct js_heap *heap, uint64_t timer)
{
    uint64_t callback = v8_property(heap->vm, timer, "_onTimeout");
    if (v8_as(heap->vm, callback, FORM_BOUND_FUNCTION))
        callback = v8_field(heap->vm, callback, V8_OBJECT_HEADER);
    return v8_function_shared(heap->vm, callback);
}

void js_roots_add_timers(struct js_heap *heap, enum origin origin)
{
    VECTOR_EACH (timer, &heap->special[ROLE_TIMER]) {
        uint64_t shared = callback_of(heap, *timer);
        uint32_t script = js_function_of(heap, shared)->script;
        if (MIN(heap->scripts.items[script].origin, ORIGIN_NODE) != origin)
            continue;
        js_begin_root(heap, origin == ORIGIN_PROGRAM ? MANAGED_STATIC : MANAGED_HANDLE,
                      js_isolate_of(heap, *timer),
                      script ? concat("timers that call ", js_function_describe(heap, shared), NULL)
                             : xstrdup("timers that resolve promises"))
            ->advice =
            "stop each timer with `clearInterval` or `clearTimeout` when its work is "
            "done. A waiting timer keeps its callback, with the variables of its closure.";
        tracing_release(&heap->tracing, LABEL_DIRECT, *timer);
    }
}

void js_roots_begin_locals(struct js_heap *heap, uint64_t shared)
{
    js_begin_root(heap, MANAGED_THREAD, js_isolate_of(heap, shared),
                  concat("local variables of ", js_function_describe(heap, shared), NULL))
        ->advice = "look for a variable of that function that grows. A call keeps its variables "
                   "until it returns, even while it waits in an `await`.";
}

void js_roots_add_calls(struct js_heap *heap)
{
    VECTOR_EACH (call, &heap->special[ROLE_CALL]) {
        js_roots_begin_locals(heap, v8_call_shared(heap->vm, *call));
        tracing_release(&heap->tracing, LABEL_DIRECT, *call);
    }
}

/* The built-in globals are not enumerable, except for some functions. */
static void add_globals_of(struct js_heap *heap, const struct js_isolate *isolate, uint64_t global)
{
    enum { NOT_ENUMERABLE = 8 };
    struct v8 *vm = heap->vm;
    uint64_t table = v8_as(vm, v8_field(vm, global, V8_PROPERTIES), FORM_INTERNAL);
    uint64_t count = table ? v8_smi(vm, table + V8_LENGTH) : 0;
    for (uint64_t i = tracing_may_read(&heap->tracing, count) ? 0 : count; i < count; i++) {
        uint64_t cell = v8_as(vm, v8_field(vm, table, V8_ITEMS + 8 * i), FORM_PROPERTY_CELL);
        uint64_t key = v8_field(vm, cell, V8_CELL_NAME);
        uint64_t value = cell ? js_target_at(heap, cell + V8_CELL_VALUE) : 0;
        if (!value || v8_smi(vm, cell + V8_CELL_DETAILS) & NOT_ENUMERABLE ||
            v8_as(vm, value, FORM_INTERNAL) || is_plain_function(heap, value) ||
            is_given(heap, key))
            continue;
        AUTO_FREE char *name =
            js_key_uses(heap, key) & KEY_IS_PROGRAMS_NAME ? v8_string(vm, key) : NULL;
        js_begin_root(heap, MANAGED_STATIC, isolate,
                      concat("globalThis", name ? "." : "", name ? name : "", NULL));
        tracing_follow(&heap->tracing, name ? LABEL_DIRECT : heap->labels.value,
                       cell + V8_CELL_VALUE, value);
    }
    js_begin_root(heap, MANAGED_STATIC, isolate, xstrdup("globalThis"));
    js_follow(heap, heap->labels.parts[HINT_ELEMENTS], global + V8_ELEMENTS);
}

void js_roots_add_globals(struct js_heap *heap)
{
    VECTOR_EACH (isolate, &heap->isolates)
        if (global_of(heap, isolate))
            add_globals_of(heap, isolate, global_of(heap, isolate));
    VECTOR_EACH (process, &heap->special[ROLE_PROCESS]) {
        js_begin_root(heap, MANAGED_STATIC, js_isolate_of(heap, *process), xstrdup("process"));
        follow_contents(heap, *process);
    }
}
