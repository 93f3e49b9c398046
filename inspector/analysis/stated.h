/*
 * The blocks of a JVM whose allocator cannot be walked, as far as their holders state their sizes:
 * direct buffers, and zlib's streams.
 */
#ifndef INSPECTOR_ANALYSIS_STATED_H
#define INSPECTOR_ANALYSIS_STATED_H

#include "inspector/analysis/regions.h"
#include "inspector/jvm/holders.h"

/* In address order. They overlap neither each other nor what the heap or the recording has. */
struct error *stated_find(const struct regions *regions, const struct holder_roots *roots,
                          struct workspace *workspace, range_list *out);

#endif
