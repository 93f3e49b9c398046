/* What to tell the reader about loaders that cannot be unloaded. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_LOADERS_PIN_ADVICE_H
#define INSPECTOR_RUNTIME_HOTSPOT_LOADERS_PIN_ADVICE_H

#include "inspector/runtime/hotspot/loaders/suspects.h"

/* Why the loaders should be gone, as a sentence. */
const char *pin_advice_reason(enum suspicion suspicion);

/* What to undo, judged by the path to STEP. */
const char *pin_advice_cure(const struct managed_heap *heap, uint32_t step,
                            enum suspicion suspicion);

#endif
