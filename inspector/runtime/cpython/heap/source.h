/* What the program's source says: its names, its variables, and whose code it is. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_SOURCE_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_SOURCE_H

#include "inspector/runtime/cpython/heap/heap.h"

extern const char source_default_advice[];

/* Whether some code has the string as a name. Call code_names_find first. */
bool source_has_name(struct python_heap *heap, uint64_t string);

/* Whether the string is interned or built in, and has the form of a name, as each name in the
 * source does. */
bool source_may_have_name(const struct python_heap *heap, uint64_t string);

enum code_origin source_origin_of_code(struct python_heap *heap, uint64_t code);

/* A module that was not added counts as a library. */
void source_add_module(struct python_heap *heap, const char *name, enum code_origin origin);
enum code_origin source_origin_of_module(struct python_heap *heap, const char *name);

/* "load (job.py:12)". An OFFSET of -1 gives the function's first line. The caller frees it. */
char *source_describe(const struct python_heap *heap, uint64_t code, int32_t offset);

/* A frame has its arguments first, and its closure's variables last. */
uint64_t source_count_variables(const struct python_heap *heap, uint64_t code);
uint64_t source_count_arguments(const struct python_heap *heap, uint64_t code);
uint64_t source_stack_size(const struct python_heap *heap, uint64_t code);

/* The label of a variable: as a local with PURPOSE_DATA, or else as an item of such a tuple. */
uint32_t source_variable_label(struct python_heap *heap, uint64_t code, enum purpose purpose,
                               uint64_t index);

#endif
