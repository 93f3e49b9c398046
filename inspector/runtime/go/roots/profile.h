/* The heap profile: the runtime notes the stack that has allocated about one object in 512 KiB. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_PROFILE_H
#define INSPECTOR_RUNTIME_GO_ROOTS_PROFILE_H

#include "inspector/runtime/go/roots/specials.h"

/* Fills in the heap's profile, unless sampling is off. The search then gives each sample its step.
 */
void go_read_profile(struct go_heap *heap, const go_special_list *specials);

#endif
