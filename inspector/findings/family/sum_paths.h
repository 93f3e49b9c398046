/* The path trees of several processes as one tree. A block that a worker inherited counts once. */
#ifndef INSPECTOR_FINDINGS_FAMILY_SUM_PATHS_H
#define INSPECTOR_FINDINGS_FAMILY_SUM_PATHS_H

#include "inspector/findings/family/portions.h"
#include "inspector/findings/family/shares.h"

struct summed_step {
    uint32_t parent, first_child, next_sibling; /* heaviest first; 0 ends the list */
    uint32_t depth;
    struct tally own, total;
    const char *language, *type; /* the type may be NULL */
    const char *field;           /* its name without "[*]"; NULL unless the DWARF gives it */
    char *label;                 /* from the process that has most below the step */
    uint64_t label_bytes;

    /* For an owner's own step. */
    struct identity owner;
    const char *root_kind, *variable;
    string_list heaviest_path;
    portion_list portions;
};

/* All zero is empty. */
struct summed_paths {
    VECTOR(struct summed_step) list; /* the owners are the children of the first */
    struct names keys, types;
};

void summed_paths_add(struct summed_paths *sums, uint32_t member, const struct ownership *ownership,
                      const struct shares *shares);

/* Links the children of each step. */
void summed_paths_finish(struct summed_paths *sums);
void summed_paths_deinit(struct summed_paths *sums);

/* Finds an owner's step by its whole name, its symbol, a step of its tree, or a part of the name
 * that only one owner has. */
struct error *summed_paths_find(const struct summed_paths *sums, const char *text, uint32_t *out);

#endif
