/* What a crash's signal, address and registers say about memory. */
#ifndef INSPECTOR_FINDINGS_CRASH_H
#define INSPECTOR_FINDINGS_CRASH_H

#include "inspector/findings/model.h"

/* The thread that took the signal, or NULL. */
const struct thread *crash_thread(const struct snapshot *snapshot);

/* Whether the signal comes with an address that could not be used. */
bool crash_has_address(const struct crash *crash);

/* These need the heap. The caller frees the text. */

/* What ADDRESS lies just beyond, such as a block or a stack; or NULL. */
char *crash_describe_nearby(struct model *model, uint64_t address);

/* What is at or near an address that may not be mapped. */
char *crash_describe_address(struct model *model, uint64_t address);

/* Appends sentences on who sent the signal, libc's last message, freed blocks and damage. */
void crash_find_clues(struct model *model, string_list *clues);

#endif
