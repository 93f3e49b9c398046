#include "recorder/rule_cache.h"

SHARED_TABLE struct rule_entry rule_cache[1 << RULE_CACHE_BITS] PAGE_ALIGNED;
uint64_t rule_cache_generation;

static void put(struct rule_entry *entry, uint64_t check, struct rule rule)
{
    STORE(entry->check, check);
    STORE(entry->rule.bits, rule.bits);
    STORE(entry->rule.signature, rule.signature);
}

void rule_cache_store(uint64_t key, struct rule rule)
{
    struct rule_entry *entry = rule_cache_entry(key);
    struct rule old;
    if (rule.kind == RULE_NO_ROOM)
        return;
    if (!rule_cache_read(entry, key, &old))
        put(&rule_cache[(entry - rule_cache) ^ 1], entry->check, old);
    put(entry, key ^ rule.bits ^ rule.signature, rule);
}
