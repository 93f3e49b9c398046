/* Sums up the pinned and the dead loaders by the step that they count for. */
#include "inspector/runtime/hotspot/heap/marking/loaders.h"
#include "inspector/runtime/hotspot/loaders/pin_advice.h"

static struct managed_pin begin_pin(const struct managed_heap *heap, const struct loader_mark *mark)
{
    struct managed_pin pin = {mark->step, .metadata.kind = KIND_JVM_METASPACE,
                              .code.kind = KIND_JVM_CODE};
    if (mark->state == LOADER_DEAD) {
        pin.cure = "Nothing refers to them, so this is no leak. The JVM unloads classes only in a "
                   "full or concurrent collection. -XX:MaxMetaspaceSize makes that come sooner.";
    } else if (mark->is_soft) {
        pin.is_soft = true;
        pin.cure = "Only soft references keep them, so the JVM frees them before it runs out of "
                   "memory. A lower -XX:SoftRefLRUPolicyMSPerMB makes it do so sooner.";
    } else if (mark->is_of_frame) {
        pin.cure = "Only a frame of this thread refers to them, and that reference may be stale. "
                   "If this finding stays, see in `threads` what the thread runs, and end it when "
                   "the application stops.";
    } else {
        pin.reason = pin_advice_reason(mark->suspicion);
        pin.cure = pin_advice_cure(heap, mark->step, mark->suspicion);
    }
    return pin;
}

void marking_loaders_publish(struct marking *marking)
{
    struct holders *holders = marking->holders;
    struct managed_heap *heap = &holders->base;
    CLEANUP(map_deinit) struct map by_step = {0};
    for (size_t i = 1; i < holders->loaders.list.count; i++) {
        const struct loader_mark *mark = &marking->loaders->marks[i];
        const struct loader *loader = &holders->loaders.list.items[i];
        if (mark->state < LOADER_PINNED)
            continue;
        if (!heap->pins.count)
            loaders_measure(&holders->loaders, holders->shapes.areas, heap->residency);
        if (map_get(&by_step, mark->step) == MAP_ABSENT) {
            map_put(&by_step, mark->step, (uint32_t)heap->pins.count);
            VECTOR_PUSH(&heap->pins, begin_pin(heap, mark));
        }
        struct managed_pin *pin = &heap->pins.items[map_get(&by_step, mark->step)];
        if (!loaders_is_internal(&holders->loaders, loader)) {
            pin->loaders++;
            pin->loader_type = loaders_type(&holders->loaders, loader);
        }
        pin->classes += loader->classes.count;
        pin->metadata.bytes += loader->metaspace_bytes;
        pin->code.bytes += loader->code_bytes;
        pin->second_root = pin->second_root ? pin->second_root : mark->second_root;
    }
}

bool holders_has_charged(const struct holders *holders, uint32_t loader)
{
    return holders->marking && holders->marking->loaders->marks[loader].state >= LOADER_PINNED;
}
