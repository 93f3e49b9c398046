/* Follows the pointers of objects and of roots. */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_VISIT_H
#define INSPECTOR_RUNTIME_GO_HEAP_VISIT_H

#include "inspector/runtime/go/heap/heap.h"

void go_visit(struct tracing *tracing, const struct traced_object *traced);
uint64_t go_guess(struct tracing *tracing, uint64_t word);

/* Follows the pointer VALUE, which is at ADDRESS or else in a register. SLOT may be NULL. */
void go_follow(struct go_heap *heap, struct go_slot *slot, uint64_t address, uint64_t value);
/* The same for a word that may be any number. */
void go_follow_guess(struct go_heap *heap, struct go_slot *slot, uint64_t address, uint64_t value);

/* Follows the header of a map, which may be on a stack. */
void go_follow_map(struct go_heap *heap, const struct go_view *view, uint64_t address);

/* The collector takes a uintptr for a number, and so a pointer to an incomplete C type. This holds
 * the blocks of malloc's that begin where any word of RANGE says. VIEW may be NULL. */
void go_hold_numbers(struct go_heap *heap, struct go_view *view, struct range range);

/* Says that the step at the position has a container with so many entries. */
void go_note_container(struct go_heap *heap, uint64_t entries, const char *advice);
/* Gives each step the advice of the largest container on its path. */
void go_settle_advice(struct go_heap *heap);

#endif
