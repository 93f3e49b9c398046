/* The sentences of a finding on outside memory. */
#ifndef INSPECTOR_FINDINGS_OUTSIDE_SENTENCES_H
#define INSPECTOR_FINDINGS_OUTSIDE_SENTENCES_H

#include "inspector/findings/outside/groups.h"

struct outside_sentences {
    const struct outside_subject *subject;
    const struct outside_group *group;
    string_list *detail, *advice;
    char *summary; /* goes on from the size. The caller frees it */
    bool is_harmless;
};

/* Fills in the sentences, once the first four members are set. */
void outside_sentences_write(struct outside_sentences *sentences);

#endif
