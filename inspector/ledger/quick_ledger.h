/* A rough ledger from the mappings, a few headers and a runtime's tables. It stops nothing. */
#ifndef INSPECTOR_LEDGER_QUICK_LEDGER_H
#define INSPECTOR_LEDGER_QUICK_LEDGER_H

#include "inspector/ledger/regions.h"
#include "inspector/target/options.h"
#include "inspector/target/system/process.h"

struct quick_ledger {
    /*
     * The arenas as a whole are under KIND_MALLOC_USED. A block with its own mapping counts as
     * anonymous.
     */
    uint64_t ledger[KIND_COUNT];
    uint64_t resident_bytes, swapped_bytes;
};

/* TID is a thread of PROCESS, and the mappings have their sizes. */
struct error *quick_ledger_read(const struct process *process, pid_t tid,
                                const struct capture_options *options, const mapping_list *mappings,
                                struct quick_ledger *out);

#endif
