/* Memory that was read but never written maps the kernel's zero page, and is not resident. Before
 * Linux 6.7, pagemap shows it in the same way as a page shared with a parent or child. */
#ifndef INSPECTOR_TARGET_LIVE_ZERO_PAGES_H
#define INSPECTOR_TARGET_LIVE_ZERO_PAGES_H

#include "inspector/target/snapshot.h"

/* Adds the pages of UNSURE to RESIDENT, except for as many all-zero pages as it takes to match each
 * mapping's resident size in smaps. */
void zero_pages_resolve(const struct snapshot *snapshot, range_list *unsure, range_list *resident);

#endif
