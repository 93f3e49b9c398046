/*
 * Rules for HotSpot's frames. A pc or a method's address comes to mean another within seconds, so
 * names are copied when a frame is first seen, and each rule is checked whenever it is used.
 */
#ifndef RECORDER_JAVA_H
#define RECORDER_JAVA_H

#include "recorder/memo.h"
#include "recorder/rules.h"

extern struct hotspot java_vm;

/* For each module that is there at the start, and later for each that a frame is in. */
void java_notice_module(const loaded_module *module);

/* Returns false unless the address is in the code cache. It needs the log's lock. */
bool java_make_rule(uint64_t return_address, struct rule *out);

/* Whether the code that RULE was made for is still there. The code cache is never unmapped. */
static inline bool java_is_current(uint64_t return_address, struct rule rule)
{
    uint64_t blob = return_address - (uint32_t)rule.witness;
    uint64_t block = blob - hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE);
    return AT(uint32_t, blob + hotspot_value(&java_vm, VM_COMPILED_ID)) == rule.witness >> 32 &&
           AT(uint8_t, block + hotspot_value(&java_vm, VM_CODE_BLOCK_USED));
}

static inline uint64_t java_field(uint64_t object, enum hotspot_item item)
{
    return AT(uint64_t, object + hotspot_value(&java_vm, item));
}

/*
 * Only for an address that has been found to be a method's. It has the number of its name, and the
 * address and last eight bytes of its class's name.
 */
static inline uint64_t java_fingerprint(uint64_t method)
{
    uint64_t part = java_field(method, VM_METHOD_CONSTANT_PART);
    uint64_t name = java_field(java_field(java_field(part, VM_CONSTANT_PART_POOL), VM_POOL_CLASS),
                               VM_CLASS_NAME);
    uint64_t length = AT(uint16_t, name + hotspot_value(&java_vm, VM_SYMBOL_LENGTH));
    uint64_t body = name + hotspot_value(&java_vm, VM_SYMBOL_BODY);
    uint64_t end = length >= 8 ? AT(uint64_t, body + length - 8) : AT(uint16_t, body + length - 2);
    uint64_t number = AT(uint16_t, part + hotspot_value(&java_vm, VM_CONSTANT_PART_NAME));
    return memo_mix(end + length, name ^ number << 48);
}

/* The rule for the interpreted frame AT, whose fixed part can be read. Only its frame counts. */
struct rule java_interpreted_rule(struct hotspot_position at, uint32_t recording);

#endif
