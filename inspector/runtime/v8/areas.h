/* V8's memory, for the ledger. */
#ifndef INSPECTOR_RUNTIME_V8_AREAS_H
#define INSPECTOR_RUNTIME_V8_AREAS_H

#include "inspector/runtime/v8/vm.h"

void v8_find_areas(struct runtime_instance *instance, runtime_area_list *out);

/* V8 maps its built-in code a second time, near the compiled code. If ADDRESS is there, this gives
 * the same place in the module; or else 0. */
uint64_t v8_original_builtin(const struct v8 *vm, uint64_t address);

#endif
