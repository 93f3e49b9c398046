/* How to get from a return address to the next one: worked out once, then read from a cache. */
#ifndef RECORDER_RULES_H
#define RECORDER_RULES_H

#include "recorder/loaded.h"
#include "recorder/rule_cache.h"

/* For a hook that allocates nothing itself, so that what is allocated below it counts. */
#define PASSED_THROUGH __attribute__((section("passed_through")))

/* Works out the rule for a return address, and keeps it under KEY. */
struct rule rules_make(uint64_t return_address, uint64_t key, uint32_t recording);

/* From the module's .eh_frame. Returns false if that has nothing for the instruction at PC. */
bool rules_from_eh_frame(const loaded_module *module, uint64_t pc, struct rule *out);

#endif
