/* Reads a ScopeInfo, which describes one function, block or file, and names its variables. */
#ifndef INSPECTOR_RUNTIME_V8_SCOPES_H
#define INSPECTOR_RUNTIME_V8_SCOPES_H

#include "inspector/runtime/v8/vm.h"

enum v8_scope_type { SCOPE_OF_BLOCK, SCOPE_OF_FUNCTION, SCOPE_OF_MODULE, SCOPE_OF_SCRIPT };

/* The addresses are those of its parts, and 0 for a part that it lacks. */
struct v8_scope {
    enum v8_scope_type type;
    uint32_t count;        /* of the variables that closures use, which are in a context */
    uint32_t first_slot;   /* their offset there */
    uint32_t module_count; /* of a module's imports and exports */
    uint64_t names, name_table, function_name, inferred_name, position, module_variables, end;
};

struct v8_scope v8_scope_read(struct v8 *vm, uint64_t info);

/* Appends the name of each variable in the context, as a string object or 0. */
void v8_scope_list_names(struct v8 *vm, const struct v8_scope *scope, number_list *out);

#endif
