/* What a crash's signal, address and registers say about memory. */
#ifndef INSPECTOR_ANALYSIS_CRASH_H
#define INSPECTOR_ANALYSIS_CRASH_H

#include "inspector/analysis/model.h"

/* The thread that took the signal, or NULL. */
const struct thread *crash_thread(const struct snapshot *snapshot);

/* Whether the signal comes with an address that could not be used. */
bool crash_has_address(const struct crash *crash);

/* These need the heap. The caller frees the text. */

/* What is at or near an address that may not be mapped. */
char *crash_describe_address(struct model *model, uint64_t address);

/* Appends sentences: who sent the signal, libc's last words, registers that point at free chunks.
 */
void crash_find_clues(struct model *model, string_list *clues);

#endif
