/* Finds the modules among a snapshot's mappings. */
#ifndef INSPECTOR_TARGET_MODULES_H
#define INSPECTOR_TARGET_MODULES_H

#include "inspector/target/snapshot.h"

void modules_find(struct snapshot *snapshot);

/* The program itself, or NULL if it is not among the modules. */
struct module *modules_executable(const struct snapshot *snapshot);

#endif
