/* Works out the unwind rule for a return address that is not in the cache yet. */
#ifndef RECORDER_RULES_H
#define RECORDER_RULES_H

#include "recorder/loaded.h"
#include "recorder/rule_cache.h"

/* Marks a hook that allocates nothing itself, so allocations in its callees are recorded. */
#define PASSED_THROUGH __attribute__((section("passed_through")))

/* Also stores the rule in the cache under KEY. */
struct rule rules_make(uint64_t return_address, uint64_t key, uint32_t recording);

/* Reads the rule from the module's .eh_frame. Returns false if no entry covers PC. */
bool rules_from_eh_frame(const loaded_module *module, uint64_t pc, struct rule *out);

#endif
