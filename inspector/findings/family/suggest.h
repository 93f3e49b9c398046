/* The pid that a user has is often that of a start script, of a master, or of one of its workers.
 */
#ifndef INSPECTOR_FINDINGS_FAMILY_SUGGEST_H
#define INSPECTOR_FINDINGS_FAMILY_SUGGEST_H

#include "inspector/findings/model.h"

/* Adds a note that suggests --tree or --cgroup if a running process's relatives have more memory.
 */
void family_suggest(const struct model *model, string_list *notes);

#endif
