/* Unwinds the frames of code that HotSpot generates. Needs no frame pointers and no allocation. */
#ifndef UNWIND_HOTSPOT_H
#define UNWIND_HOTSPOT_H

#include "symbols/hotspot/code.h"

/* Offsets in words from the frame pointer of an interpreted frame. */
enum { HOTSPOT_SLOT_CALLER_SP = -1, HOTSPOT_SLOT_LAST_SP = -2, HOTSPOT_SLOT_METHOD = -3 };

struct hotspot_position {
    uint64_t pc, sp, fp;
};

/* What differs in HotSpot's frames from one processor to another. */
struct hotspot_processor {
    int bytecode_slot;      /* from JDK 9 on */
    int call_slot;          /* of an entry frame */
    uint32_t frame_pointer; /* its number in the compilers' oop maps */
    /* Optional. Makes a plain address of a saved return address. */
    uint64_t (*strip_signature)(const struct memory *memory, uint64_t address);
    /* Optional. Moves the sp of an interpreted CALLER to the top of its operands. */
    void (*find_operands)(const struct hotspot *vm, uint64_t lowest,
                          struct hotspot_position *caller);
};

extern const struct hotspot_processor hotspot_x86_64, hotspot_aarch64;

static inline const struct hotspot_processor *hotspot_processor_of(const struct hotspot *vm)
{
    return vm->elf_machine == EM_AARCH64 ? &hotspot_aarch64 : &hotspot_x86_64;
}

/* JDK 9 added slots before the bytecode pointer. */
static inline int hotspot_bytecode_slot(const struct hotspot *vm)
{
    return vm->release == 8 ? -7 : hotspot_processor_of(vm)->bytecode_slot;
}

static inline uint64_t hotspot_slot(uint64_t base, int index)
{
    return base + (uint64_t)(INT64_C(8) * index);
}

/* The return address that is saved at ADDRESS, without its signature; or 0. */
uint64_t hotspot_return_at(const struct hotspot *vm, uint64_t address);

enum hotspot_frame_kind {
    HOTSPOT_INTERPRETED,
    HOTSPOT_COMPILED, /* a Java method, or the wrapper of a native one */
    HOTSPOT_STUB,
    HOTSPOT_ENTRY,   /* where native code has called Java */
    HOTSPOT_BARRIER, /* the older frames of a virtual thread are still in the Java heap */
};

struct hotspot_frame {
    enum hotspot_frame_kind kind;
    uint64_t pc;                    /* for a deoptimized frame, the original pc */
    struct hotspot_blob blob;       /* not set for an interpreted frame */
    struct hotspot_scope scope;     /* the innermost scope; a stub or an entry has no method */
    bool is_exact;                  /* the JVM expects that a frame can stop at this pc */
    uint64_t anchor;                /* for an entry: leads to the next older Java frames */
    struct hotspot_position caller; /* all 0 for a barrier, or a stub without a frame size */
};

/* Reads the position at which a thread left Java code. Returns false if ANCHOR is 0 or not set. */
bool hotspot_read_anchor(const struct hotspot *vm, uint64_t anchor, struct hotspot_position *out);

/* Reads a frame that is fully built. Returns false if there is no frame at that position. */
bool hotspot_read_frame(const struct hotspot *vm, struct hotspot_position at,
                        struct hotspot_frame *out);

#endif
