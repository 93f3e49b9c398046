/* The part of marking that starts at threads: their fields, their frames, and virtual threads. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_THREADS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_THREADS_H

#include "inspector/runtime/hotspot/frames/frames.h"
#include "inspector/runtime/hotspot/heap/marking/marking.h"

/* Which slots of some frames a pass marks from. */
enum frame_pass {
    PASS_APPLICATION = 1 << 0,
    PASS_APPLICATION_GUESSES = 1 << 1,
    PASS_JDK = 1 << 2,
    PASS_JDK_GUESSES = 1 << 3,
    PASS_ALL = (1 << 4) - 1,
};

/* What marking keeps about frames. */
struct frame_marking {
    struct frame_reader reader;
    struct map edges;        /* by the step above and the label */
    struct map roots;        /* by the name of a method, whatever its line */
    java_frame_list scratch; /* the frames of one chunk */
    const char *stacks_label;
};

/* The frames of one thread. */
struct frame_walk {
    const java_frame_list *frames;
    uint32_t below;    /* the step under which its methods go; 0 if each of them is a root */
    uint32_t fallback; /* the edge for the frames that no method of the application has called */
    bool visits;       /* whether all that one slot leads to is marked before the next slot */
    const struct thread *running; /* whose registers belong to the innermost frame, or NULL */
    uint64_t thread;              /* the object of a platform thread, or 0 */
    bool *has_met_thread;         /* whether its fields have been marked */
    uint64_t colour;              /* of a platform thread under generational ZGC, or 0 */
};

/* In frames.c. */

struct frame_marking *marking_frames(struct marking *marking);

/* The edge to the step with this LABEL below PARENT. LABEL must outlive the marking. */
uint32_t marking_edge_below(struct marking *marking, uint32_t parent, const char *label);

/* Marks from the outermost frame to the innermost. PASSES has a bit for each pass to make. */
void marking_from_frames(struct marking *marking, const struct frame_walk *walk, unsigned passes);

/* Marks from a part of a chunk whose frames are not known. */
void marking_from_chunk_words(struct marking *marking, const struct chunk *chunk,
                              struct range range, uint32_t edge);

/* In threads.c. These are parts of marking_from_roots. */

void marking_block_threads(struct marking *marking);
void marking_from_thread_locals(struct marking *marking);
void marking_from_threads(struct marking *marking);

void marking_guess_registers(struct marking *marking, const struct thread *thread, uint32_t edge);

/* The offset of the object's reference field with this name, or 0. That of a subclass wins. */
uint32_t marking_find_field(struct marking *marking, uint64_t object, const char *name);

/* In roots.c. A free slot in a handle block holds a link instead of an object. */
void marking_from_handle_blocks(struct marking *marking, uint64_t block, uint32_t root);

/* In virtual.c. Marks the virtual threads that have been put off, grouped by stack. */
void marking_from_virtual_threads(struct marking *marking);

#endif
