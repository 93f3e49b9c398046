/* Which object a block has, and which object a word points at. A block is pymalloc's or malloc's.
 */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_BLOCKS_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_BLOCKS_H

#include "inspector/runtime/cpython/heap/heap.h"

struct block_place {
    struct range range;
    uint32_t number; /* among the slots of all pools, or among malloc's blocks */
    uint32_t padding;
    bool is_in_pool;
};

/* The used block that has ADDRESS. */
bool blocks_find(struct python_heap *heap, uint64_t address, struct block_place *out);

/* Calls VISIT for each used block of at least SMALLEST bytes. The pools come first. It
 * leaves out those that have been counted or searched already. */
void blocks_each(struct python_heap *heap, uint64_t smallest,
                 void (*visit)(struct python_heap *heap, const struct block_place *block));

/* The object's reference count: 0 if it is dead, or COUNT_IMMORTAL if its count means nothing. */
int32_t blocks_count(const struct python_heap *heap, uint64_t object);

/* Whether such an object is not immortal, but is left to the free-threaded build's collector. */
bool blocks_is_deferred(const struct python_heap *heap, uint64_t object);

/* The class of the live object at ADDRESS, or NULL. */
const struct python_class *blocks_class(struct python_heap *heap, uint64_t address);

/* The live object in the block, or 0. */
uint64_t blocks_object(struct python_heap *heap, const struct block_place *block);

/* Whether the block has a dead object, which one of Python's free lists may keep. */
bool blocks_has_dead_object(struct python_heap *heap, const struct block_place *block);

/* The object that WORD is the address of; or the start of its block in a pool, if that is no
 * object; or 0. *IS_RAW tells the two apart. */
uint64_t blocks_guess(struct python_heap *heap, uint64_t word, bool *is_raw);

/* NULL unless the first stage has left this object. */
struct unreached *blocks_find_unreached(const struct python_heap *heap, uint64_t object);

/* For the tracing rules. Once the references are counted, a guess gives only an object with a
 * count to spare, or a block that is no object. */
bool blocks_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out);
uint64_t blocks_guess_held(struct tracing *tracing, uint64_t word);
uint64_t blocks_find_start(struct tracing *tracing, uint64_t address);

#endif
