/* Finds the modules among a snapshot's mappings. */
#ifndef INSPECTOR_TARGET_MODULES_H
#define INSPECTOR_TARGET_MODULES_H

#include "inspector/target/snapshot.h"

void modules_find(struct snapshot *snapshot);

/* The program itself, or NULL if it is not among the modules. */
struct module *modules_executable(const struct snapshot *snapshot);

/* Whether the program headers of some module are unknown. */
bool modules_lack_headers(const struct snapshot *snapshot);

/* Whether this is a core that does not tell where its libraries are. */
bool modules_are_unknown(const struct snapshot *snapshot);

#endif
