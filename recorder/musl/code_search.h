/* What the searches through each processor's code share. The caller holds the log's lock. */
#ifndef RECORDER_MUSL_CODE_SEARCH_H
#define RECORDER_MUSL_CODE_SEARCH_H

#include "recorder/loaded.h"
#include "recorder/rule_cache.h"

enum { MAX_UNTRIED = 128 };

/* A place in the stack: OFFSET above what the sp or the fp held at the return address. */
struct place {
    enum rule_kind base; /* RULE_SP or RULE_FP; RULE_CUT if unknown */
    int32_t offset;
};

void code_search_begin(void);

/* Returns false if PC is outside the module or was visited, or if the search has gone too far. */
bool code_search_visit(const loaded_module *module, uint64_t pc);

/* Whether ADDRESS is the module's exit or pthread_exit. */
bool code_search_is_exit(const loaded_module *module, uint64_t address);

#endif
