/* Advice on the usual Java holders of native memory. It affects only the text of findings. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_ADVICE_H
#define INSPECTOR_RUNTIME_HOTSPOT_ADVICE_H

#include "inspector/runtime/runtime.h"

/* The first entry that matches a class or field on the path, or else general advice. */
struct holder_advice advice_find(const string_list *classes);

#endif
