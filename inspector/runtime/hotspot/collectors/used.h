/* The parts of the Java heap that have objects, live or dead, as each collector records them. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_USED_H
#define INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_USED_H

#include "inspector/runtime/hotspot/jvm.h"

/* Fills the empty list OUT, and normalizes it. It stays empty if the records fail a check. */
bool used_find(const struct jvm *jvm, range_list *out);

/* The same, without the room that the threads have taken for their next objects (TLABs). */
bool used_find_filled(const struct jvm *jvm, range_list *out);

/* The runtime's find_used. Under ZGC, it gives each page in a view in which it is resident. */
bool jvm_find_used(const struct runtime_instance *instance, range_list *out);

#endif
