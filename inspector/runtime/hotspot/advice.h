/* What is known of the usual Java holders of native memory. It only words the findings. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_ADVICE_H
#define INSPECTOR_RUNTIME_HOTSPOT_ADVICE_H

#include "inspector/runtime/runtime.h"

/* The first entry that fits a class or field on the path, or else the general one. */
struct holder_advice advice_find(const string_list *path);

#endif
