/*
 * HotSpot does not export where its collectors' tables and its metaspace are. But the records that
 * it does export lead to others, which hold each reservation as a start with its size or its end.
 */
#ifndef INSPECTOR_JVM_SURVEY_H
#define INSPECTOR_JVM_SURVEY_H

#include "inspector/target/snapshot.h"

struct survey {
    range_list sized, bounded; /* by the form that they were found in */
    range_list starts;         /* of size 0: each address of a page that was found at all */
};

/*
 * Reads RECORD, and those that it leads to in up to DEPTH steps. A reservation is all anonymous
 * memory, and has nothing of the normalized list TAKEN.
 */
void survey_take(const struct snapshot *snapshot, struct range record, unsigned depth,
                 const range_list *taken, struct survey *out);
void survey_deinit(struct survey *survey);

/* The end of the anonymous memory from START on that is not taken; START if there is none. */
uint64_t survey_room(const struct snapshot *snapshot, const range_list *taken, uint64_t start,
                     uint64_t limit);

#endif
