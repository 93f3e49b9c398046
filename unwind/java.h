/* Unwinds runs of consecutive frames in HotSpot's generated code. Native frames separate runs. */
#ifndef UNWIND_JAVA_H
#define UNWIND_JAVA_H

#include "base/processor.h"
#include "unwind/hotspot.h"
#include "unwind/stack.h"

struct java_walk {
    const struct hotspot *vm;
    uint64_t anchor; /* the JavaFrameAnchor of the next run, or 0 */
    struct stack *out;
};

/* The `cut` of a stack that lacks only the frames before the one that `is_carrier`. */
extern const char java_cut_at_barrier[];

/* Empties OUT. THREAD is 0 for a thread that is not a Java thread. VM may then be NULL. */
struct java_walk java_walk_begin(const struct hotspot *vm, uint64_t thread, struct stack *out);

/*
 * The next two functions append one run of frames, and move REGISTERS to its native caller. They
 * return false when the walk ends. The stack's `cut` then says whether frames are missing.
 */

/* Starts from REGISTERS, whose pc must be in the code cache. */
bool java_walk_from(struct java_walk *walk, struct registers *registers);

/* Starts from the anchor. Use it when unwinding the native frames did not reach Java code. */
bool java_walk_across_gap(struct java_walk *walk, struct registers *registers);

/*
 * Reads the top frame of a thread that was stopped in generated code. The frame may be half built.
 * Its caller is all 0 unless the caller is certain. Returns false if nothing is known.
 */
typedef bool java_running_reader(const struct hotspot *vm, const struct registers *registers,
                                 struct hotspot_frame *out);
java_running_reader java_read_running_x86_64, java_read_running_aarch64;

#endif
