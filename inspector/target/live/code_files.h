/* Opens the files that a process runs code from, native or Java, so that they need no copy. */
#ifndef INSPECTOR_TARGET_LIVE_CODE_FILES_H
#define INSPECTOR_TARGET_LIVE_CODE_FILES_H

#include "inspector/target/live/copier.h"

/* Sets `file` in their mappings. If the exact file is unavailable, copies its resident pages
 * instead, or all pages with FAULT_IN. These pages never change, so the target may be running. */
void code_files_open(struct copier *copier, bool fault_in);

/* Opens the file of one mapping, or returns -1. */
int code_files_open_mapped(const struct snapshot *snapshot, const struct mapping *mapping);

#endif
