#include "inspector/runtime/v8/heap/scripts.h"

uint32_t js_script_number(struct js_heap *heap, uint64_t script)
{
    uint32_t number = script ? map_get(&heap->script_numbers, script) : NO_SCRIPT;
    if (number != MAP_ABSENT)
        return number;
    AUTO_FREE char *file = v8_script_file(heap->vm, script);
    const char *kept = js_keep(heap, file);
    map_put(&heap->script_numbers, script, number = (uint32_t)heap->scripts.count);
    VECTOR_PUSH(&heap->scripts, (struct js_script){script, kept, kept, ORIGIN_PASSING});
    return number;
}

struct js_function *js_function_of(struct js_heap *heap, uint64_t shared)
{
    uint32_t number = map_get(&heap->function_numbers, shared);
    if (number == MAP_ABSENT) {
        map_put(&heap->function_numbers, shared, number = (uint32_t)heap->functions.count);
        uint64_t script = v8_shared_script(heap->vm, v8_as(heap->vm, shared, FORM_SHARED));
        VECTOR_PUSH(&heap->functions,
                    (struct js_function){shared, .script = js_script_number(heap, script)});
    }
    return &heap->functions.items[number];
}

struct js_scope *js_scope_of(struct js_heap *heap, uint64_t info)
{
    uint32_t number = map_get(&heap->scope_numbers, info);
    if (number == MAP_ABSENT) {
        map_put(&heap->scope_numbers, info, number = (uint32_t)heap->scopes.count);
        VECTOR_PUSH(&heap->scopes, (struct js_scope){.info = info});
    }
    return &heap->scopes.items[number];
}

void js_scopes_place(struct js_heap *heap, uint64_t context, uint32_t script)
{
    /* Evaluated code lies within the scopes of another script. */
    if (!heap->scripts.items[script].file)
        return;
    for (; v8_as(heap->vm, context, FORM_CONTEXT);
         context = v8_field(heap->vm, context, V8_CONTEXT_PREVIOUS)) {
        struct js_scope *scope = js_scope_of(heap, js_target_at(heap, context + V8_CONTEXT_SCOPE));
        if (scope->script || !scope->info)
            return;
        scope->script = script;
    }
}

/* The last COUNT parts of a path. */
static const char *tail_of(const char *path, unsigned count)
{
    const char *at = path + strlen(path);
    while (at > path && (at[-1] != '/' || --count))
        at--;
    return at;
}

static void count_up(struct map *counts, uint64_t key)
{
    uint32_t count = map_get(counts, key);
    map_put(counts, key, count == MAP_ABSENT ? 1 : count + 1);
}

uint64_t js_file_key(struct js_heap *heap, const char *file, uint64_t object)
{
    return (uintptr_t)file ^ (uint64_t)(js_isolate_of(heap, object) - heap->isolates.items) << 48;
}

enum { MAX_NAME_PARTS = 6 };

/* The path of a library's file from the folder that has all libraries, or NULL. */
static const char *find_library(const char *file)
{
    const char *library = NULL;
    for (const char *at = file; (at = strstr(at, "node_modules/")); at++)
        library = at;
    /* Debian's packages are there. */
    return !library && starts_with(file, "/usr/share/nodejs/") ? file + strlen("/usr/share/")
                                                               : library;
}

enum origin js_file_origin(const char *file)
{
    return starts_with(file, "node:") ? ORIGIN_NODE
           : find_library(file)       ? ORIGIN_LIBRARY
                                      : ORIGIN_PROGRAM;
}

const char *js_file_shorten(struct js_heap *heap, const char *file)
{
    const char *library = find_library(file);
    if (library || starts_with(file, "node:"))
        return library ? library : file;
    for (unsigned parts = starts_with(lbasename(file), "index.") ? 2 : 1; parts <= MAX_NAME_PARTS;
         parts++)
        if (map_get(&heap->file_endings, (uintptr_t)js_keep(heap, tail_of(file, parts))) == 1)
            return tail_of(file, parts);
    return file;
}

static void count_endings(struct js_heap *heap, const char *file, struct map *seen)
{
    if (!file || js_file_origin(file) != ORIGIN_PROGRAM ||
        map_get(seen, (uintptr_t)file) != MAP_ABSENT)
        return;
    map_put(seen, (uintptr_t)file, 0);
    for (unsigned parts = 1; parts <= MAX_NAME_PARTS; parts++)
        count_up(&heap->file_endings, (uintptr_t)js_keep(heap, tail_of(file, parts)));
}

const char *js_module_file(struct js_heap *heap, uint64_t module)
{
    AUTO_FREE char *file = v8_string(heap->vm, v8_property(heap->vm, module, "filename"));
    return v8_property_slot(heap->vm, module, "children") ? js_keep(heap, file) : NULL;
}

void js_scripts_finish(struct js_heap *heap)
{
    CLEANUP(map_deinit) struct map copies = {0};
    CLEANUP(map_deinit) struct map seen = {0};
    VECTOR_EACH (script, &heap->scripts) {
        count_up(&copies, js_file_key(heap, script->file, script->address));
        count_endings(heap, script->file, &seen);
    }
    /* A module outlives its script if it has no functions. */
    VECTOR_EACH (module, &heap->special[ROLE_MODULE])
        count_endings(heap, js_module_file(heap, *module), &seen);
    VECTOR_EACH (script, &heap->scripts) {
        if (!script->file)
            continue;
        script->short_name = js_file_shorten(heap, script->file);
        if (map_get(&copies, js_file_key(heap, script->file, script->address)) == 1)
            script->origin = js_file_origin(script->file);
    }
}

static char *describe(struct js_heap *heap, const char *name, uint32_t number, int32_t position)
{
    const struct js_script *script = &heap->scripts.items[number];
    if (!script->file)
        return xstrdup(name ? name : number ? "evaluated code" : "a function");
    int line = v8_script_line(heap->vm, script->address, position);
    AUTO_FREE char *place =
        line ? format_text("%s:%d", script->short_name, line) : xstrdup(script->short_name);
    return name ? concat(name, " (", place, ")", NULL) : concat("the function at ", place, NULL);
}

const char *js_function_describe(struct js_heap *heap, uint64_t shared)
{
    struct js_function *function = js_function_of(heap, shared);
    if (!function->description) {
        AUTO_FREE char *name = v8_shared_name(heap->vm, shared);
        AUTO_FREE char *text =
            describe(heap, name, function->script, v8_shared_position(heap->vm, shared));
        function->description = js_keep(heap, text);
    }
    return function->description;
}

/* A CommonJS file is the body of a function that has no name and covers all of its source. Some
 * loaders write that function's first words before the source. */
bool js_scope_is_of_file(struct js_heap *heap, const struct js_scope *scope)
{
    enum { LONGEST_OPENING = 16, LONGEST_CLOSING = 4 };
    struct v8 *vm = heap->vm;
    struct v8_scope read = v8_scope_read(vm, scope->info);
    if (read.type != SCOPE_OF_FUNCTION)
        return read.type != SCOPE_OF_BLOCK;
    uint64_t source = v8_field(vm, heap->scripts.items[scope->script].address, V8_SCRIPT_SOURCE);
    return source && (int32_t)v8_smi(vm, read.position) <= LONGEST_OPENING &&
           v8_smi(vm, read.position + 8) + LONGEST_CLOSING >= v8_text_of(vm, source).length &&
           !v8_text_of(vm, v8_field(vm, read.function_name, 0)).length;
}

char *js_scope_describe(struct js_heap *heap, const struct js_scope *scope)
{
    const struct js_script *script = &heap->scripts.items[scope->script];
    struct v8_scope read = v8_scope_read(heap->vm, scope->info);
    if (read.type != SCOPE_OF_FUNCTION || js_scope_is_of_file(heap, scope))
        return xstrdup(script->file                  ? script->short_name
                       : read.type == SCOPE_OF_BLOCK ? "a closure"
                                                     : "a script");
    AUTO_FREE char *name = v8_scope_name(heap->vm, &read);
    return describe(heap, name, scope->script, (int32_t)v8_smi(heap->vm, read.position));
}
