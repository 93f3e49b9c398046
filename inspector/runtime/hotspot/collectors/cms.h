/* CMS does not compact its old generation. It keeps the gaps between the objects in lists. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_CMS_H
#define INSPECTOR_RUNTIME_HOTSPOT_COLLECTORS_CMS_H

#include "base/range.h"
#include "symbols/hotspot/layout.h"

/* Fills OUT with the free chunks of the space whose record is SPACE and whose memory is WHOLE, and
 * normalizes it. Returns false if the lists disagree with their counters. */
bool cms_find_free(const struct hotspot *vm, uint64_t space, struct range whole, range_list *out);

#endif
