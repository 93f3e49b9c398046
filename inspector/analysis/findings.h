/* The verdicts of `why`: the resident memory as a few things that someone can act on. */
#ifndef INSPECTOR_ANALYSIS_FINDINGS_H
#define INSPECTOR_ANALYSIS_FINDINGS_H

#include "inspector/analysis/model.h"
#include "inspector/jvm/tracking.h"

enum verdict {
    VERDICT_LOST,
    VERDICT_HELD,
    VERDICT_AWAITING_GC,
    VERDICT_RETAINED,
    VERDICT_UNEXPLAINED
};

/* As JSON spells it. */
const char *verdict_name(enum verdict verdict);

static inline enum verdict verdict_of_owner(const struct owner *owner)
{
    if (owner->rank == RANK_UNREAD)
        return VERDICT_UNEXPLAINED;
    return owner->rank == RANK_AWAITING_GC ? VERDICT_AWAITING_GC : VERDICT_HELD;
}

/* It owns its strings. None has any of a block's contents. */
struct finding {
    enum verdict verdict;
    enum memory_kind kind;
    uint64_t bytes; /* resident */
    uint64_t allocated_bytes;
    uint64_t count; /* of blocks, threads or mappings, as the kind has it */
    char *owner;    /* NULL if there is none */
    string_list path;
    char *summary; /* goes on from the size: "held by ..." */
    char *detail;  /* may be NULL */
    char *advice;
    uint64_t subject;     /* what it is about, if that is one of the two below; else 0 */
    uint32_t stack;       /* the recorded one that has allocated most of it, */
    uint64_t stack_bytes; /* and how much of that is resident; 0 if there is none */
};

#define SUBJECT_OWNER(number) (2 * (uint64_t)(number) + 1)
#define SUBJECT_GROUP(number) (2 * (uint64_t)(number) + 2)

struct findings {
    VECTOR(struct finding) list; /* largest first */
    string_list notes;           /* on the process as a whole */
    struct map region_groups; /* from the start of a stack or a mapped file to its group's number */
    struct tracking tracking;
    const char *runtime_advice; /* how to look inside the language runtime that it is, or NULL */
};

/* The model has the ownership if the heap is readable and there was room for it. */
struct error *findings_init(struct findings *findings, struct model *model);
void findings_deinit(struct findings *findings);

/* The parts of findings_init: what malloc has, and what it has not. */
struct error *findings_add_heap(struct findings *findings, struct model *model);
void findings_add_groups(struct findings *findings, const struct model *model);
void findings_add_regions(struct findings *findings, struct model *model);
void findings_add_jvm(struct findings *findings, const struct model *model);

/* Rewrites the detail and the advice of a finding on what this Java owner holds. */
void findings_word_java(struct finding *finding, const struct model *model, uint32_t number);

/* Once they are in order. */
void findings_add_sites(struct findings *findings, const struct model *model);

#endif
