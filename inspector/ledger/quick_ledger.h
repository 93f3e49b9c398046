/* A rough ledger from the mappings, a few headers and a runtime's tables. It stops nothing. */
#ifndef INSPECTOR_LEDGER_QUICK_LEDGER_H
#define INSPECTOR_LEDGER_QUICK_LEDGER_H

#include "inspector/ledger/regions.h"

struct quick_ledger {
    /*
     * The arenas as a whole are under KIND_MALLOC_USED. A block with its own mapping counts as
     * anonymous.
     */
    uint64_t ledger[KIND_COUNT];
    uint64_t resident_bytes, swapped_bytes;
};

/* The mappings have their sizes. PREVIEW is of the same process, with its modules if it has a
 * runtime. If PREVIEW is NULL, the kinds are guessed from the mappings alone. */
struct quick_ledger quick_ledger_take(const mapping_list *mappings, const struct snapshot *preview);

#endif
