/*
 * Spreads a search on several cores. Which root gets a node is then left to chance, but not whether
 * one of that rank does, so this serves where only the loss is asked for.
 */
#ifndef INSPECTOR_ANALYSIS_TEAM_H
#define INSPECTOR_ANALYSIS_TEAM_H

#include "inspector/analysis/search.h"

/* It has as many members as there is room for. COUNT is the most entries that a queue can get. */
struct team *team_create(struct workspace *workspace, uint64_t count);
void team_destroy(struct team *team, struct workspace *workspace);

/* As search_spread, which each member calls for its share. */
void team_spread(struct team *team, struct search *lead);

/* Gives an idle member, if there is one, some from the end of COUNT entries. Returns how many. */
size_t team_offer(struct team *team, const struct entry *entries, ptrdiff_t direction,
                  size_t count);

#endif
