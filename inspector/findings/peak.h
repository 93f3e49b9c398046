/* A process that is small now may still be killed in a spike. */
#ifndef INSPECTOR_FINDINGS_PEAK_H
#define INSPECTOR_FINDINGS_PEAK_H

#include "inspector/findings/model.h"

/* Says so if the process or its cgroup has been much larger, and how to catch the next time. */
void peak_add_note(const struct model *model, string_list *notes);

#endif
