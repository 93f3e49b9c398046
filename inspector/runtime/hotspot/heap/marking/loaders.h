/*
 * A loader's classes keep objects alive only while the loader is alive. An instance, a Class, the
 * loader's own object and a running method each keep it alive. It is private to this folder.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_LOADERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_LOADERS_H

#include "inspector/runtime/hotspot/heap/marking/marking.h"
#include "inspector/runtime/hotspot/loaders/suspects.h"

enum loader_state {
    LOADER_UNREACHED,
    LOADER_WAITING, /* a suspect that has been reached, and is judged once all roots are done */
    LOADER_IN_USE,  /* its static fields are roots under their own names */
    LOADER_PINNED,  /* they count for the path that has reached it */
    LOADER_DEAD,
};

struct loader_mark {
    enum loader_state state;
    enum suspicion suspicion;
    uint32_t step, group; /* at which a suspect was first reached; then the loader's own step */
    uint32_t second_root; /* that reaches it too, or 0 */
    const char *label;    /* for the loader's own step */
    bool is_soft;
    bool is_of_frame;  /* the first reference to it is in a frame, and may be stale */
    bool is_held_back; /* its object is marked, but not queued yet */
};

struct marking_loaders {
    struct loader_mark *marks; /* by loader */
    struct suspects suspects;
    struct map by_object;
    bool is_in_frames;               /* what is being marked of the threads is their frames */
    number_list mirrors;             /* of loaders in use: marked, but not queued yet */
    number_list waiting, unfinished; /* the latter are in use, and their constants are not marked */
};

/* Marks the static fields of the loaders that are known to be in use from the start. */
void marking_loaders_begin(struct marking *marking);

/* Reaches the loaders of the methods that are running. Call it before frames are marked. */
void marking_loaders_reach_running(struct marking *marking);

/* Visits all queued objects, and all that the loaders which have been reached keep alive. */
void marking_loaders_settle(struct marking *marking, bool is_soft);

/* Queues what the remaining loaders keep, as garbage. Returns false if that is nothing. */
bool marking_loaders_reach_dead(struct marking *marking);

/* Each static field is a root, unless there is a step PARENT for it to be below. */
void marking_reach_statics(struct marking *marking, const class_list *classes, uint32_t parent,
                           uint32_t group);

/* The Class object, or 0. */
uint64_t marking_mirror_of(struct marking *marking, uint64_t class);

/* Reaches each Class object, and the strings, method handles and call sites that it has resolved.
 */
void marking_reach_constants(struct marking *marking, const class_list *classes, uint32_t edge);

#endif
