/* The stretches of a stack that are HotSpot's own code. Native frames lie between them. */
#ifndef UNWIND_JAVA_H
#define UNWIND_JAVA_H

#include "base/processor.h"
#include "unwind/hotspot.h"
#include "unwind/stack.h"

struct java_walk {
    const struct hotspot *vm;
    uint64_t anchor; /* of the next stretch, or 0 */
    struct stack *out;
};

/* Empties OUT. THREAD is 0 unless it is a Java thread, and VM may then be NULL. */
struct java_walk java_walk_begin(const struct hotspot *vm, uint64_t thread, struct stack *out);

/*
 * Both append one stretch, and move REGISTERS to the native frame that called it. They return false
 * if the walk ends, and the stack then says if it is cut.
 */

/* REGISTERS have a pc in the code cache. */
bool java_walk_from(struct java_walk *walk, struct registers *registers);

/* For when native frames have not led there. */
bool java_walk_across_gap(struct java_walk *walk, struct registers *registers);

/*
 * Reads the frame of a thread that was stopped in the midst of such code, where the frame may be
 * half built. Its caller is all 0 unless that is certain. Returns false if nothing is known.
 */
bool java_read_running(const struct hotspot *vm, const struct registers *registers,
                       struct hotspot_frame *out);

#endif
