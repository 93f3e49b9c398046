/* Steps over the frames of HotSpot's own code. It allocates nothing, and needs no frame pointers.
 */
#ifndef UNWIND_HOTSPOT_H
#define UNWIND_HOTSPOT_H

#include "symbols/hotspot/code.h"

/* Words from the frame pointer of an interpreted frame. */
enum { HOTSPOT_SLOT_CALLER_SP = -1, HOTSPOT_SLOT_METHOD = -3 };

/* JDK 9 put one more before the bytecode pointer. */
static inline int hotspot_bytecode_slot(const struct hotspot *vm)
{
    return vm->release == 8 ? -7 : -8;
}

static inline uint64_t hotspot_slot(uint64_t base, int index)
{
    return base + (uint64_t)(INT64_C(8) * index);
}

struct hotspot_position {
    uint64_t pc, sp, fp;
};

enum hotspot_frame_kind {
    HOTSPOT_INTERPRETED,
    HOTSPOT_COMPILED, /* a Java method, or the wrapper of a native one */
    HOTSPOT_STUB,
    HOTSPOT_ENTRY,   /* where native code has called Java */
    HOTSPOT_BARRIER, /* below it, a virtual thread's frames are still in the Java heap */
};

struct hotspot_frame {
    enum hotspot_frame_kind kind;
    uint64_t pc;                /* for a deoptimized frame, the one that it had */
    struct hotspot_blob blob;   /* but for an interpreted frame */
    struct hotspot_scope scope; /* the innermost; without a method in a stub or an entry */
    bool is_exact;              /* the pc is one where the JVM expects a frame to rest */
    uint64_t anchor;            /* of an entry: leads to the Java frames beyond the native ones */
    struct hotspot_position caller; /* all 0 for a barrier, or a stub without a frame size */
};

/* Where a thread left Java code. Returns false if ANCHOR is 0 or not set. */
bool hotspot_read_anchor(const struct hotspot *vm, uint64_t anchor, struct hotspot_position *out);

/* Reads a frame that is complete. Returns false if there is none AT that position. */
bool hotspot_read_frame(const struct hotspot *vm, struct hotspot_position at,
                        struct hotspot_frame *out);

#endif
