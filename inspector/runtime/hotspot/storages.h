/* The OopStorages in which the JVM keeps references of its own. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_STORAGES_H
#define INSPECTOR_RUNTIME_HOTSPOT_STORAGES_H

#include "inspector/runtime/hotspot/jvm.h"

/* Appends those that keep their objects alive, except JNI's. JDK 8 and 11 have none. */
void storages_find_strong(const struct jvm *jvm, number_list *out);

#endif
