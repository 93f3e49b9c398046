/* The ways in which an object leads on, besides an exact reference. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_FOLLOW_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_FOLLOW_H

#include "inspector/runtime/cpython/heap/heap.h"

/* Counts the block with ADDRESS as a part of the object that is being visited. */
void follow_part(struct python_heap *heap, uint64_t address);

/* The word at ADDRESS may be a reference, a pointer to native memory, or any number. */
void follow_guess(struct python_heap *heap, uint32_t label, uint64_t address);
void follow_guesses(struct python_heap *heap, uint32_t label, struct range range);

/* VALUE is a pointer to native memory, at ADDRESS. */
void follow_native(struct python_heap *heap, uint32_t label, uint64_t address, uint64_t value,
                   bool may_lead_back);

/* The same for a buffer of numbers that the object surely owns. */
void follow_data(struct python_heap *heap, uint32_t label, uint64_t address, uint64_t value);

/* ctypes gives a pointer to Python code as an int, whose digits do not look like one. Most ints are
 * only numbers, so those that have been noted get just the blocks that nothing else has led to. */
void follow_note_int(struct python_heap *heap, uint64_t object);
void follow_noted_ints(struct python_heap *heap);

/* Searches one of pymalloc's blocks that is no object. */
void follow_raw_block(struct python_heap *heap, struct range range);

#endif
