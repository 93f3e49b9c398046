/*
 * Unwind rules for HotSpot's frames. The JVM can reuse a pc or a method's address within seconds.
 * So names are copied when a frame is first seen, and each rule is checked whenever it is used.
 */
#ifndef RECORDER_JAVA_H
#define RECORDER_JAVA_H

#include "recorder/loaded.h"
#include "recorder/rule_cache.h"
#include "unwind/hotspot.h"

extern struct hotspot java_vm;

/* Call it for each module loaded at the start, and later for each module that a frame is in. */
void java_check_module(const loaded_module *module);

/* Returns false unless the address is in the code cache. The caller holds the log's lock. */
bool java_make_rule(uint64_t return_address, struct rule *out);

/* Whether the code that RULE was made for is still there. The code cache is never unmapped. */
static inline bool java_is_current(uint64_t return_address, struct rule rule)
{
    uint64_t blob = return_address - (uint32_t)rule.signature;
    uint64_t block = blob - hotspot_value(&java_vm, VM_CODE_BLOCK_SIZE);
    return AT(uint32_t, blob + hotspot_value(&java_vm, VM_COMPILED_ID)) == rule.signature >> 32 &&
           AT(uint8_t, block + hotspot_value(&java_vm, VM_CODE_BLOCK_USED));
}

static inline uint64_t java_field(uint64_t object, enum hotspot_item item)
{
    return AT(uint64_t, object + hotspot_value(&java_vm, item));
}

/* Hashes a Symbol's address, its length and its last eight bytes. */
static inline uint64_t java_symbol_hash(uint64_t symbol)
{
    uint64_t length = AT(uint16_t, symbol + hotspot_value(&java_vm, VM_SYMBOL_LENGTH));
    uint64_t end = symbol + hotspot_value(&java_vm, VM_SYMBOL_BODY) + length;
    /* A shorter text is preceded by the reference count, which changes and must be masked out. */
    uint64_t start = end - 8 < symbol ? symbol : end - 8, text = AT(uint64_t, start);
    text = length >= 8 ? text : text << 8 * (start + 8 - end) >> 8 * (7 - length) >> 8;
    return text + (symbol ^ length << 48) * HASH_FACTOR;
}

/*
 * METHOD must be a valid Method. This hashes its name, its class's name and the start of its line
 * table, because a reloaded class often gets the same addresses.
 */
static inline uint64_t java_fingerprint(uint64_t method)
{
    uint64_t part = java_field(method, VM_METHOD_CONSTANT_PART);
    uint64_t pool = java_field(part, VM_CONST_METHOD_POOL);
    uint64_t number = AT(uint16_t, part + hotspot_value(&java_vm, VM_CONST_METHOD_NAME));
    uint64_t name = AT(uint64_t, pool + hotspot_value(&java_vm, VM_POOL_SIZE) + 8 * number);
    uint64_t lines = part + hotspot_value(&java_vm, VM_CONST_METHOD_SIZE) +
                     AT(uint16_t, part + hotspot_value(&java_vm, VM_CONST_METHOD_CODE_SIZE));
    /* A method without a line table may end there, at the end of a page. */
    uint64_t first_lines = (lines - 1) % PAGE_BYTES < PAGE_BYTES - 4 ? AT(uint32_t, lines) : 0;
    uint64_t class = java_field(java_field(pool, VM_POOL_CLASS), VM_CLASS_NAME);
    return hash_mix(java_symbol_hash(class), java_symbol_hash(name & ~UINT64_C(7)) + first_lines);
}

/* If so, the bytecode's address alone identifies the method. A native method has no bytecodes. */
static inline bool java_has_bytecode_at(uint64_t method, uint64_t bytecode)
{
    uint64_t part = java_field(method, VM_METHOD_CONSTANT_PART);
    return bytecode - (part + hotspot_value(&java_vm, VM_CONST_METHOD_SIZE)) <
           AT(uint16_t, part + hotspot_value(&java_vm, VM_CONST_METHOD_CODE_SIZE));
}

/* The rule for the interpreted frame AT, whose fixed part must be readable. It has no offset. */
struct rule java_interpreted_rule(struct hotspot_position at, uint32_t recording);

/* METHOD must have a rule. Methods of the JDK and of the class path keep their addresses. */
bool java_may_be_unloaded(uint64_t method);

#endif
