/* Where a function is in the program's source. The caller frees each text. */
#ifndef INSPECTOR_RUNTIME_V8_SOURCE_H
#define INSPECTOR_RUNTIME_V8_SOURCE_H

#include "inspector/runtime/v8/objects.h"
#include "inspector/runtime/v8/scopes.h"

/* What the closures of FUNCTION share, or 0 if it is no function. */
static inline uint64_t v8_function_shared(struct v8 *vm, uint64_t function)
{
    return v8_as(vm, v8_field(vm, v8_as(vm, function, FORM_FUNCTION), vm->version->function_shared),
                 FORM_SHARED);
}

/* The same for the function of a suspended call. */
static inline uint64_t v8_call_shared(struct v8 *vm, uint64_t call)
{
    return v8_function_shared(vm, v8_field(vm, call, V8_OBJECT_HEADER));
}

/* A built-in function has none. */
uint64_t v8_shared_script(struct v8 *vm, uint64_t shared);

/* These give the declared name, or else the one that V8 has inferred, or NULL. */
char *v8_shared_name(struct v8 *vm, uint64_t shared);
char *v8_scope_name(struct v8 *vm, const struct v8_scope *scope);

/* A position is the number of characters before it, or -1 if it is unknown. */
int32_t v8_shared_position(struct v8 *vm, uint64_t shared);

/* The script's file, without a URL's scheme and query. It is NULL for evaluated code. */
char *v8_script_file(struct v8 *vm, uint64_t script);

/* From 1, or 0 if it is unknown. */
int v8_script_line(struct v8 *vm, uint64_t script, int32_t position);

/* Reads the next piece of a script's source, like v8_text_read. All sources share one limit. */
size_t v8_source_read(struct v8 *vm, struct v8_text source, size_t from, size_t capacity,
                      uint16_t *out);

#endif
