/* A snapshot with the models of it. Each is built on first use, so a command pays for its own. */
#ifndef INSPECTOR_ANALYSIS_MODEL_H
#define INSPECTOR_ANALYSIS_MODEL_H

#include "inspector/analysis/ownership.h"
#include "inspector/jvm/threads.h"

/* A member is NULL until model_require has built it. */
struct model {
    struct snapshot *snapshot;
    thread_area_list threads;
    struct jvm *jvm;               /* NULL if it is none */
    java_thread_list java_threads; /* for each of the snapshot's threads */
    class_list classes;
    jvm_area_list jvm_areas; /* these two come with the heap */
    struct types *types;
    struct unwinder *unwinder;
    struct heap *heap;
    struct recording *recording; /* comes with the heap, if the process has a recorder */
    struct regions *regions;
    struct ownership *ownership; /* stays NULL if the heap is unreadable and nothing stands in */
};

/* Each includes those before it. */
enum model_part { MODEL_SNAPSHOT, MODEL_HEAP, MODEL_LOSS, MODEL_OWNERSHIP };

/* Takes the snapshot. */
struct model *model_create(struct snapshot *snapshot);
void model_destroy(struct model *model);

struct error *model_require(struct model *model, enum model_part part);

/* Whether the ownership comes with the blocks of stated.h, for want of a heap or a whole record. */
static inline bool model_states_blocks(const struct model *model)
{
    const struct heap *heap = model->heap;
    const char *name = heap->allocator.name;
    return heap->unreadable && model->regions->jvm && model->snapshot->scope == SCOPE_ALL &&
           strcmp(name, "glibc") != 0 && strcmp(name, "unknown") != 0 &&
           (!heap->is_recorded || model->recording->header.has_gaps);
}

static inline const struct thread_area *model_thread(const struct model *model,
                                                     const struct thread *thread)
{
    return &model->threads.items[thread - model->snapshot->threads.items];
}

/* The JVM's tables, if they serve for stacks; else NULL. */
static inline const struct hotspot *model_hotspot(const struct model *model)
{
    return model->jvm && model->jvm->has_stacks ? &model->jvm->vm : NULL;
}

/* The thread's stack: the one that was saved with it, or else SCRATCH, filled in. */
const struct stack *model_stack(struct model *model, const struct thread *thread,
                                struct stack *scratch);

/* Unwinds and names every stack and leaves it with its thread, as saving needs. */
struct error *model_keep_stacks(struct model *model);

#endif
