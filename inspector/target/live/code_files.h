/* Opens the files that a process runs code from, native or Java, so that they need no copy. */
#ifndef INSPECTOR_TARGET_LIVE_CODE_FILES_H
#define INSPECTOR_TARGET_LIVE_CODE_FILES_H

#include "inspector/target/live/copier.h"

/*
 * Sets the `file` of their mappings. Where the very file that is mapped cannot be had, copies its
 * resident pages instead, or with FAULT_IN all of them. These never change, so the target may run.
 */
void code_files_open(struct copier *copier, bool fault_in);

#endif
