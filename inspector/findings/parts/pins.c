/* Charges an owner's finding with the metadata and code of the loaders that the owner keeps. */
#include "inspector/findings/findings.h"

/* The finding on the rest of one kind of memory, and what the pins have yet to take from it. */
struct rest {
    struct finding *finding;
    uint64_t wanted;
};

/* Moves the bytes, so that the sum stays the same. If the estimates are too high, all shrink. */
static uint64_t take(struct rest *rests, struct managed_share share)
{
    struct rest *rest = &rests[share.kind];
    if (!rest->finding)
        return 0;
    uint64_t left = rest->finding->bytes, bytes = share.bytes;
    if (rest->wanted > left)
        bytes = MIN(left, (uint64_t)((double)bytes * (double)left / (double)rest->wanted));
    rest->wanted -= share.bytes;
    rest->finding->allocated_bytes = rest->finding->bytes -= bytes;
    return bytes;
}

/* What is at and below the pin's step, or 0 if that is too little for a step in the path tree. */
static uint64_t bytes_below(const struct ownership *ownership, const struct managed_pin *pin)
{
    const struct claim_step *step = &ownership->claims->steps.items[pin->step];
    return step->is_kept
               ? path_step_resident_bytes(&ownership->path_tree.list.items[step->path_step])
               : 0;
}

static uint64_t weigh(const struct ownership *ownership, const struct managed_pin *pin)
{
    return pin->metadata.bytes + pin->code.bytes + bytes_below(ownership, pin);
}

/* The finding is about a leak, if one of its pins is a leak. */
static bool goes_before(const struct ownership *ownership, const struct managed_pin *pin,
                        const struct managed_pin *other)
{
    bool is_leak = pin->reason && pin->loaders, is_other_leak = other->reason && other->loaders;
    return is_leak != is_other_leak ? is_leak : weigh(ownership, pin) > weigh(ownership, other);
}

static bool is_below_pin(const struct managed_heap *heap, const struct map *pins, uint32_t step)
{
    while ((step = heap->steps.items[step].parent))
        if (map_get(pins, step) != MAP_ABSENT)
            return true;
    return false;
}

static void rewrite(struct finding *finding, const struct ownership *ownership)
{
    struct pinned *pinned = &finding->pinned;
    const struct claim_step *step = &ownership->claims->steps.items[pinned->heaviest->step];
    uint64_t added = pinned->metadata_bytes + pinned->code_bytes;
    finding->bytes += added;
    finding->allocated_bytes += added;
    if (2 * added > finding->bytes) {
        finding->kind = pinned->heaviest->metadata.kind;
        finding->count = pinned->classes;
    }
    pinned->is_main_part = 2 * pinned->bytes > finding->bytes || 2 * added > finding->bytes ||
                           finding->verdict == VERDICT_AWAITING_GC;
    if (!pinned->is_main_part)
        return;
    string_list_deinit(&finding->path);
    uint64_t below = bytes_below(ownership, pinned->heaviest);
    if (4 * below > weigh(ownership, pinned->heaviest))
        ownership_path_to(
            ownership,
            path_tree_follow_heaviest(&ownership->path_tree, step->path_step, true, below),
            &finding->path);
    else
        references_path(&ownership->references, pinned->heaviest->step, &finding->path);
}

void findings_add_pins(struct findings *findings, const struct model *model)
{
    const struct ownership *ownership = model->ownership;
    const struct managed_heap *heap = ownership ? ownership->references.heap : NULL;
    if (!heap || !heap->pins.count)
        return;
    struct rest rests[KIND_COUNT] = {0};
    CLEANUP(map_deinit) struct map by_owner = {0};
    CLEANUP(map_deinit) struct map steps = {0};
    VECTOR_EACH (finding, &findings->list) {
        if (finding->cause == CAUSE_REST && !finding->owner.name)
            rests[finding->kind].finding = finding;
        if (finding->cause == CAUSE_OWNER)
            map_put(&by_owner, (uint64_t)(finding->root - ownership->roots.owners.items),
                    (uint32_t)(finding - findings->list.items));
    }
    VECTOR_EACH (pin, &heap->pins) {
        map_put(&steps, pin->step, 0);
        rests[pin->metadata.kind].wanted += pin->metadata.bytes;
        rests[pin->code.kind].wanted += pin->code.bytes;
    }
    VECTOR_EACH (pin, &heap->pins) {
        const struct claim_step *step = &ownership->claims->steps.items[pin->step];
        uint32_t number = map_get(&by_owner, step->owner);
        if (number == MAP_ABSENT)
            continue;
        struct pinned *pinned = &findings->list.items[number].pinned;
        uint64_t metadata = take(rests, pin->metadata), code = take(rests, pin->code);
        pinned->metadata_bytes += metadata;
        pinned->code_bytes += code;
        pinned->loaders += pin->loaders;
        pinned->classes += pin->classes;
        pinned->bytes += metadata + code;
        if (!is_below_pin(heap, &steps, pin->step))
            pinned->bytes += bytes_below(ownership, pin);
        if (!pinned->heaviest || goes_before(ownership, pin, pinned->heaviest))
            pinned->heaviest = pin;
    }
    VECTOR_EACH (finding, &findings->list)
        if (finding->pinned.heaviest)
            rewrite(finding, ownership);
}
