#include "inspector/runtime/cpython/heap/source.h"

#include <ctype.h>

#include "symbols/cpython/code.h"

enum { MAX_VARIABLES = 1 << 16, OLD_FREE_NAMES = 80, OLD_CELL_NAMES = 88 };

const char source_default_advice[] =
    "make the default None, and create the value in the function. All calls share a default value.";

bool source_may_have_name(const struct python_heap *heap, uint64_t string)
{
    struct cpython_string facts;
    if (!cpython_read_string(&heap->python->vm, string, &facts) ||
        (!facts.is_interned && !module_at(&heap->python->snapshot->modules, string)))
        return false;
    struct name name = values_name(heap->python, string);
    for (const unsigned char *at = (const unsigned char *)name.text; *at; at++)
        if (*at < 0x80 && !isalnum(*at) && *at != '_')
            return false;
    return *name.text && !isdigit((unsigned char)*name.text);
}

bool source_has_name(struct python_heap *heap, uint64_t string)
{
    /* The code of the modules that are frozen into the interpreter is static, like its names. */
    return (map_get(&heap->source_names, string) != MAP_ABSENT ||
            module_at(&heap->python->snapshot->modules, string)) &&
           source_may_have_name(heap, string);
}

enum code_origin source_origin_of_code(struct python_heap *heap, uint64_t code)
{
    struct cpython_source source;
    if (map_get(&heap->code_origins, code) == MAP_ABSENT)
        map_put(&heap->code_origins, code,
                heap->python->base.runtime->judge_file(
                    cpython_describe(&heap->python->vm, code, -1, &source) ? source.file : ""));
    return map_get(&heap->code_origins, code);
}

static uint64_t *find_origin(struct python_heap *heap, const char *name)
{
    uint32_t number = names_intern(&heap->module_names, name);
    if (number == heap->module_origins.count)
        VECTOR_PUSH(&heap->module_origins, CODE_DEPENDENCY);
    return &heap->module_origins.items[number];
}

void source_add_module(struct python_heap *heap, const char *name, enum code_origin origin)
{
    *find_origin(heap, name) = origin;
}

enum code_origin source_origin_of_module(struct python_heap *heap, const char *name)
{
    return (enum code_origin) * find_origin(heap, name);
}

char *source_describe(const struct python_heap *heap, uint64_t code, int32_t offset)
{
    struct cpython_source source;
    if (!cpython_describe(&heap->python->vm, code, offset, &source))
        return xstrdup("an unknown function");
    const char *file = lbasename(source.file);
    /* Each package has a file of this name. */
    if (starts_with(file, "__") && file > source.file)
        for (file--; file > source.file && file[-1] != '/';)
            file--;
    return format_text("%s (%s:%d)", source.function, file,
                       source.line ? source.line : cpython_line(&heap->python->vm, code, -1));
}

/* Up to 3.10, the names are in three tuples. Returns how many there are, and the one at INDEX. */
static uint64_t find_variable(const struct python *python, uint64_t code, uint64_t index,
                              uint64_t *name)
{
    const uint64_t offsets[] = {python->vm.layout.code.local_names, OLD_CELL_NAMES, OLD_FREE_NAMES};
    uint64_t count = 0;
    for (size_t i = 0; i < (python->vm.minor <= 10 ? ARRAY_SIZE(offsets) : 1); i++) {
        uint64_t names = python_field(python, code, offsets[i]);
        uint64_t size = MIN(values_tuple_size(python, names), MAX_VARIABLES);
        if (index - count < size)
            *name = python_word(python, values_tuple_item(python, names, index - count));
        count += size;
    }
    return count;
}

uint64_t source_count_variables(const struct python_heap *heap, uint64_t code)
{
    uint64_t unused;
    return find_variable(heap->python, code, 0, &unused);
}

uint64_t source_count_arguments(const struct python_heap *heap, uint64_t code)
{
    unsigned minor = heap->python->vm.minor;
    return (uint32_t)python_field(heap->python, code, minor <= 10 ? 16 : minor == 11 ? 56 : 52);
}

uint64_t source_stack_size(const struct python_heap *heap, uint64_t code)
{
    unsigned minor = heap->python->vm.minor;
    return (uint32_t)python_field(heap->python, code, minor <= 10 ? 32 : minor == 11 ? 68 : 64);
}

uint32_t source_variable_label(struct python_heap *heap, uint64_t code, enum purpose purpose,
                               uint64_t index)
{
    uint64_t key = (code / 8 << 16 | index) << 3 | purpose, name = 0;
    if (index >= MAX_VARIABLES)
        return heap->labels.part;
    uint32_t label = map_get(&heap->variable_labels, key);
    if (label != MAP_ABSENT)
        return label;
    find_variable(heap->python, code, index, &name);
    AUTO_FREE char *function = source_describe(heap, code, -1);
    AUTO_FREE char *text = format_text("%s, a %s of %s", values_name(heap->python, name).text,
                                       purpose == PURPOSE_CLOSURE    ? "closure variable"
                                       : purpose == PURPOSE_DEFAULTS ? "default argument"
                                                                     : "local",
                                       function);
    label = tracing_label(
        &heap->tracing,
        (struct tracing_label){
            WAY_FIELD, text, .advice = purpose == PURPOSE_DEFAULTS ? source_default_advice : NULL});
    map_put(&heap->variable_labels, key, label);
    return label;
}
