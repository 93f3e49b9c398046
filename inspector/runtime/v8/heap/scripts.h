/* The records of the live scripts, functions and scopes, and their names in paths. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_SCRIPTS_H
#define INSPECTOR_RUNTIME_V8_HEAP_SCRIPTS_H

#include "inspector/runtime/v8/heap/heap.h"

/* Each adds the record if it is new. A pointer is valid until the next call. */
uint32_t js_script_number(struct js_heap *heap, uint64_t script);
struct js_function *js_function_of(struct js_heap *heap, uint64_t shared);
struct js_scope *js_scope_of(struct js_heap *heap, uint64_t info);

/* A scope does not know its script. So this tells it to the scopes of CONTEXT and around it. */
void js_scopes_place(struct js_heap *heap, uint64_t context, uint32_t script);

/* After the survey, gives each script its origin and its short name. */
void js_scripts_finish(struct js_heap *heap);

/* The file of a CommonJS module, or NULL. */
const char *js_module_file(struct js_heap *heap, uint64_t module);

/* A key for one of the files that these functions give, in the isolate of OBJECT. */
uint64_t js_file_key(struct js_heap *heap, const char *file, uint64_t object);

/* Only a file that is loaded once has this origin. */
enum origin js_file_origin(const char *file);

/* As much of the end of its path as tells it from the others. */
const char *js_file_shorten(struct js_heap *heap, const char *file);

/* Such as "onRequest (server.js:12)". */
const char *js_function_describe(struct js_heap *heap, uint64_t shared);

/* A function of the program's that has few suspended calls, such as a loop with an `await`, owns
 * its variables as a running one does. Many calls belong to whatever they wait for. */
static inline bool js_call_is_root(const struct js_heap *heap, const struct js_function *function)
{
    enum { FEW_CALLS = 8 };
    return function->calls - 1 < FEW_CALLS &&
           heap->scripts.items[function->script].origin == ORIGIN_PROGRAM;
}

/* Whether it is the top level of a file. */
bool js_scope_is_of_file(struct js_heap *heap, const struct js_scope *scope);

/* The file or function that has the scope's variables. The caller frees it. */
char *js_scope_describe(struct js_heap *heap, const struct js_scope *scope);

#endif
