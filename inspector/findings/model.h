/*
 * A snapshot with the models of it, in the order in which they are built. Each is built on first
 * use, so a command pays only for what it needs, and no later one changes an earlier one.
 */
#ifndef INSPECTOR_FINDINGS_MODEL_H
#define INSPECTOR_FINDINGS_MODEL_H

#include "inspector/ownership/build.h"

struct model {
    struct snapshot *snapshot;
    doubt_list doubts; /* the snapshot's, and those of every model so far */
    struct runtimes runtimes;
    thread_area_list threads;
    struct types *types;
    struct unwinder *unwinder;

    /* From MODEL_HEAP on. */
    struct recording *recording; /* NULL if the process has no recorder */
    struct snapshot *recounted;  /* NULL unless more pages of a core count as resident */
    struct heap *heap;           /* as the allocators' own records give it */
    struct regions *regions;
    struct live_allocations allocations;
    struct known_blocks known;
    struct heap *blocks; /* the heap; or where that was not walked, the blocks that are known */

    struct ownership *ownership; /* stays NULL if no blocks are known */
};

/* Each includes those before it. */
enum model_part { MODEL_SNAPSHOT, MODEL_HEAP, MODEL_LOSS, MODEL_OWNERSHIP };

/* Takes the snapshot. */
struct model *model_create(struct snapshot *snapshot);
void model_destroy(struct model *model);

struct error *model_require(struct model *model, enum model_part part);

/* Whether a count of blocks would have all of them, or at least all that are newer than a time. */
static inline bool model_counts_blocks(const struct model *model)
{
    return !model->heap->failure || model->known.has_recorded;
}

/* Whether ownership would tell more of the blocks' types than their contents do. */
bool model_has_types(const struct model *model);

static inline const struct thread_area *model_thread(const struct model *model,
                                                     const struct thread *thread)
{
    return &model->threads.items[thread - model->snapshot->threads.items];
}

/* The thread's stack: the one that was saved with it, or else SCRATCH, filled in. */
const struct stack *model_stack(struct model *model, const struct thread *thread,
                                struct stack *scratch);

/* Unwinds each thread's stack, and looks up the names and types that a saved snapshot needs. */
struct error *model_prepare_saving(struct model *model, stack_list *out);

/* The regions' ledger. Once objects have been followed, those that are in malloc's blocks count for
 * their runtime's heap instead. */
void model_ledger(const struct model *model, uint64_t out[KIND_COUNT]);

#endif
