#include "inspector/runtime/v8/source.h"

/* A function that has not been compiled has these in its data. */
enum { UNCOMPILED_NAME = 8, UNCOMPILED_POSITION = 16 };

uint64_t v8_shared_script(struct v8 *vm, uint64_t shared)
{
    uint64_t script = v8_field(vm, shared, vm->version->shared_script);
    /* Before V8 12, a debugger puts its own record between the two. */
    enum { DEBUG_INFO_SCRIPT = 24 };
    return v8_as(vm, script, FORM_SCRIPT)
               ? script
               : v8_as(vm, v8_field(vm, v8_as(vm, script, FORM_INTERNAL), DEBUG_INFO_SCRIPT),
                       FORM_SCRIPT);
}

char *v8_scope_name(struct v8 *vm, const struct v8_scope *scope)
{
    char *name = v8_string(vm, v8_field(vm, scope->function_name, 0));
    return name ? name : v8_string(vm, v8_field(vm, scope->inferred_name, 0));
}

static uint64_t uncompiled_data(struct v8 *vm, uint64_t shared)
{
    uint64_t data = v8_as(vm, v8_field(vm, shared, V8_SHARED_DATA), FORM_INTERNAL);
    return v8_is_string(v8_kind_of(vm, v8_field(vm, data, UNCOMPILED_NAME)).form) ? data : 0;
}

char *v8_shared_name(struct v8 *vm, uint64_t shared)
{
    uint64_t name = v8_field(vm, shared, vm->version->shared_name);
    if (v8_as(vm, name, FORM_SCOPE_INFO)) {
        struct v8_scope scope = v8_scope_read(vm, name);
        return v8_scope_name(vm, &scope);
    }
    char *text = v8_string(vm, name);
    return text ? text : v8_string(vm, v8_field(vm, uncompiled_data(vm, shared), UNCOMPILED_NAME));
}

int32_t v8_shared_position(struct v8 *vm, uint64_t shared)
{
    uint64_t info = v8_as(vm, v8_field(vm, shared, vm->version->shared_name), FORM_SCOPE_INFO);
    uint64_t position = info ? v8_scope_read(vm, info).position : 0;
    uint64_t data = position ? 0 : uncompiled_data(vm, shared);
    return position ? (int32_t)v8_smi(vm, position)
           : data   ? (int32_t)v8_number(vm, data + UNCOMPILED_POSITION, 4)
                    : -1;
}

char *v8_script_file(struct v8 *vm, uint64_t script)
{
    AUTO_FREE char *name = v8_string(vm, v8_field(vm, script, V8_SCRIPT_NAME));
    if (!name || starts_with(name, "data:"))
        return NULL;
    if (!starts_with(name, "file://"))
        return xstrdup(name);
    char *path = xstrndup(name + strlen("file://"), strcspn(name, "?#") - strlen("file://"));
    char *end = path;
    for (const char *at = path; *at; at++) {
        bool is_escape = *at == '%' && hex_p(at[1]) && hex_p(at[2]);
        *end++ = (char)(is_escape ? hex_value(at[1]) * 16 + hex_value(at[2]) : (uint8_t)*at);
        at += is_escape ? 2 : 0;
    }
    *end = '\0';
    return path;
}

size_t v8_source_read(struct v8 *vm, struct v8_text source, size_t from, size_t capacity,
                      uint16_t *out)
{
    size_t count = vm->source_read < GIB / 2 ? v8_text_read(vm, source, from, capacity, out) : 0;
    vm->source_read += count;
    return count;
}

static uint32_t find_lines(struct v8 *vm, uint64_t script)
{
    enum { MAX_LINES = 1 << 24 };
    uint32_t table = (uint32_t)vm->line_ends.count;
    struct v8_text source = v8_text_of(vm, v8_field(vm, script, V8_SCRIPT_SOURCE));
    uint16_t piece[4096];
    size_t done = 0;
    VECTOR_PUSH(&vm->line_ends, 0);
    for (size_t count; vm->line_ends.count < MAX_LINES &&
                       (count = v8_source_read(vm, source, done, ARRAY_SIZE(piece), piece));
         done += count)
        for (size_t i = 0; i < count; i++)
            if (piece[i] == '\n')
                VECTOR_PUSH(&vm->line_ends, (uint32_t)(done + i));
    VECTOR_PUSH(&vm->line_ends, (uint32_t)done);
    vm->line_ends.items[table] = (uint32_t)vm->line_ends.count - table - 1;
    map_put(&vm->line_tables, script, table);
    return table;
}

int v8_script_line(struct v8 *vm, uint64_t script, int32_t position)
{
    if (!script || position < 0)
        return 0;
    uint32_t table = map_get(&vm->line_tables, script);
    table = table == MAP_ABSENT ? find_lines(vm, script) : table;
    const uint32_t *ends = &vm->line_ends.items[table + 1];
    uint32_t count = ends[-1], low = 0;
    for (uint32_t high = count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (ends[middle] < (uint32_t)position)
            low = middle + 1;
        else
            high = middle;
    }
    int line = (int)(low + 1 + v8_smi(vm, script + V8_SCRIPT_FIRST_LINE));
    return low < count ? MAX(line, 0) : 0;
}
