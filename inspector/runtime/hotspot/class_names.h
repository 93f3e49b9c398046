/* What the name of a class tells, and how it is shown. Names are as the JVM has them, with dots. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_CLASS_NAMES_H
#define INSPECTOR_RUNTIME_HOTSPOT_CLASS_NAMES_H

#include "base/common.h"

/* The length without the address in the name of a lambda or a hidden class, which differs by run.
 */
int class_names_stable_length(const char *name);

/* The length of "java.util." in "java.util.List". */
size_t class_names_package_length(const char *name);

/* "byte[]" for "[B". The caller frees it. */
char *class_names_as_in_source(const char *name);

/* The same without the package and the outer classes. An anonymous class keeps its outer class. */
char *class_names_short(const char *name);

/* Whether it is one of the JDK's collections, a part of one, or a mere box for a reference. */
bool class_names_is_collection(const char *name);

/* Whether it is a string, or is otherwise nothing but its array. */
bool class_names_is_text(const char *name);

/* Whether this field has, or leads to, addresses of memory that the JVM keeps for itself. */
bool class_names_is_jvms_field(const char *class, const char *field);

#endif
