/* What is known of a few widely used servers. */
#ifndef INSPECTOR_FINDINGS_SERVERS_H
#define INSPECTOR_FINDINGS_SERVERS_H

#include "inspector/target/snapshot.h"

/* How to ask the server what it keeps; NULL for any other program. */
const char *servers_advice(const struct snapshot *snapshot);

/* What such a server keeps in blocks of the sizes that this gives, or NULL. */
const char *servers_explain(const struct snapshot *snapshot, struct range *block_sizes);

#endif
