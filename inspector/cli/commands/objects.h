/* What commands other than `objects` say of a runtime's objects. */
#ifndef INSPECTOR_CLI_COMMANDS_OBJECTS_H
#define INSPECTOR_CLI_COMMANDS_OBJECTS_H

#include "inspector/findings/model.h"
#include "inspector/findings/objects.h"
#include "inspector/report/result.h"

/* How much of the runtime's heap is live, garbage and free; or null. */
json_t *describe_heap_usage(struct objects_usage usage);

/* Sets `object` to the object that holds ADDRESS, with its fields. Returns false if there is none.
 */
bool describe_object(const struct model *model, uint64_t address, struct result *result,
                     struct managed_object *out);

/* Fills in the rest of the result of `who` for that object. */
struct error *describe_object_holders(const struct model *model,
                                      const struct managed_object *object, struct result *result);

#endif
