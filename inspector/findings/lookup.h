/* Finds what the user means by a finding's number, or by any name that a finding prints. */
#ifndef INSPECTOR_FINDINGS_LOOKUP_H
#define INSPECTOR_FINDINGS_LOOKUP_H

#include "inspector/findings/findings.h"

struct lookup {
    uint32_t step;                 /* of the path tree; 0 if the memory has no place in it */
    const struct finding *finding; /* if it was found as one. It is among `findings` */
    struct findings findings;
};

/* The model has its ownership. */
struct error *lookup_init(struct lookup *lookup, struct model *model, const char *text);
void lookup_deinit(struct lookup *lookup);

#endif
