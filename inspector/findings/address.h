/* Parses an address that a user has typed, and describes what is at an address. */
#ifndef INSPECTOR_FINDINGS_ADDRESS_H
#define INSPECTOR_FINDINGS_ADDRESS_H

#include "inspector/findings/model.h"

/* A global's name, with or without "module!", else hex; either may have "+offset" in hex. */
struct error *address_parse(const struct snapshot *snapshot, const char *text, uint64_t *out);

/* What is at ADDRESS in a few words, or NULL if it is not mapped. Needs the heap. Caller frees. */
char *address_describe(struct model *model, uint64_t address);

#endif
