/* Fast access to the copied parts of the Java heap, for code that reads all of it. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_SPACE_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_SPACE_H

#include "inspector/runtime/hotspot/areas.h"
#include "inspector/runtime/hotspot/collectors/zgc.h"

struct space_part {
    struct range range;
    const uint8_t *bytes;
    uint64_t first_word; /* how many words the earlier parts have */
    bool is_resident;    /* all of it */
};

enum { SPACE_RECENT_PARTS = 4096, SPACE_RECENT_SHIFT = 20 };

struct space {
    VECTOR(struct space_part) parts;
    struct range bounds;
    uint64_t word_count;
    range_list filled;        /* the parts that have objects; empty if that is unknown */
    VECTOR(uint8_t *) copies; /* of pages that are only in the archive's file */
    const struct space_part *recent[SPACE_RECENT_PARTS];
};

void space_init(struct space *space, const struct jvm *jvm, const runtime_area_list *areas);
void space_deinit(struct space *space);

/* Whether the collector has an object, live or dead, in all of RANGE; true if that is unknown. */
bool space_is_filled(const struct space *space, struct range range);

/* How much of RANGE is resident according to RESIDENCY, in any view of the heap. */
uint64_t space_resident_bytes(const struct jvm *jvm, const struct snapshot *residency,
                              struct range range);

/* NULL if no part contains ADDRESS. */
static inline const struct space_part *space_find(struct space *space, uint64_t address)
{
    const struct space_part **recent =
        &space->recent[(address >> SPACE_RECENT_SHIFT) % SPACE_RECENT_PARTS];
    if (*recent && range_contains((*recent)->range, address))
        return *recent;
    const struct space_part *part =
        range_contains(space->bounds, address) ? RANGE_FIND(&space->parts, address) : NULL;
    *recent = part ? part : *recent;
    return part;
}

static inline const uint8_t *space_at(const struct space_part *part, uint64_t address)
{
    return part->bytes + (address - part->range.start);
}

/* ADDRESS is a multiple of 8. What was not copied is zero. */
static inline uint64_t space_word(struct space *space, uint64_t address)
{
    const struct space_part *part = space_find(space, address);
    return part ? load_word(space_at(part, address)) : 0;
}

static inline uint32_t space_half(struct space *space, uint64_t address)
{
    return (uint32_t)(space_word(space, align_down(address, 8)) >> (address & 4) * 8);
}

/* The current address of the object, which the collector may have moved. REFERENCE is an address,
 * or a word with one of ZGC's colours. */
static inline uint64_t space_follow(struct space *space, const struct jvm *jvm, uint64_t reference)
{
    if (jvm->zgc)
        return zgc_follow(jvm->zgc, reference);
    return jvm->has_forwarded_headers && reference % 8 == 0
               ? jvm_forward(jvm, reference, space_word(space, reference))
               : reference;
}

/* The current address of what the field or element at ADDRESS refers to. */
static inline uint64_t space_reference(struct space *space, const struct jvm *jvm, uint64_t address)
{
    return space_follow(space, jvm,
                        jvm->references == JVM_COMPRESSED
                            ? jvm_widen(jvm, space_half(space, address))
                            : space_word(space, address));
}

#endif
