/* The sentences of the finding on free memory: what kind it is, what pins it, and the cure. */
#include "base/units.h"
#include "inspector/findings/wording/wording.h"
#include "inspector/heap/trimmers.h"

enum { MAX_LISTED = 3 };

static void describe_parts(const struct heap *heap, string_list *sentences)
{
    CLEANUP(string_list_deinit) string_list parts = {0};
    VECTOR_EACH (part, &heap->free_parts)
        if (part->resident_bytes > heap->totals.free_resident_bytes / 20)
            string_list_add(&parts, "%s in %s", units_size(part->resident_bytes).text, part->name);
    AUTO_FREE char *list = string_list_join(&parts, ", ");
    if (parts.count)
        string_list_add(sentences, "%s.", list);
    if (heap->totals.reclaimable_bytes)
        string_list_add(
            sentences,
            "%s of it is marked MADV_FREE, so the kernel takes it back before it kills a process.",
            units_size(heap->totals.reclaimable_bytes).text);
}

static void describe_pinning(struct wording *wording)
{
    const struct pinning *pinning = &wording->findings->pinning;
    CLEANUP(string_list_deinit) string_list sizes = {0};
    VECTOR_EACH (group, &pinning->by_size)
        if (sizes.count < MAX_LISTED && group->pinned_bytes >= pinning->total.pinned_bytes / 10)
            string_list_add(&sizes, "%s", units_count(group->key).text);
    AUTO_FREE char *list = string_list_join(&sizes, ", ");
    string_list_add(&wording->detail, "%s lies between %s, which have only %s themselves%s%s%s.",
                    units_size(MIN(pinning->total.pinned_bytes, wording->finding->bytes)).text,
                    units_of(pinning->total.blocks, "live block").text,
                    units_size(pinning->total.bytes).text, sizes.count ? " (mostly of " : "", list,
                    sizes.count ? " bytes)" : "");
    const struct pinning_group *most = pinning->by_owner.items;
    if (!pinning->by_owner.count || most->pinned_bytes < pinning->total.pinned_bytes / 4)
        return;
    const struct ownership *ownership = wording->model->ownership;
    if (most->key == ownership->lost_owner)
        string_list_add(&wording->detail, "Nothing points to %s of those.",
                        units_count(most->blocks).text);
    else
        string_list_add(&wording->detail, "%s holds %s of those, and so pins %s.",
                        ownership->roots.owners.items[most->key].name,
                        units_count(most->blocks).text,
                        units_size(MIN(most->pinned_bytes, wording->finding->bytes)).text);
}

void wording_write_free(struct wording *wording)
{
    const struct regions *regions = wording->model->regions;
    const struct heap *heap = regions->heap;
    const struct heap_free_part *largest = heap->free_parts.items;
    const struct runtime_instance *managed = regions->managed;
    uint64_t bytes = wording->finding->bytes, trimmable = heap->totals.trimmable_bytes;
    wording->summary = xstrdup("retained by malloc: freed by the program, and no leak");
    describe_parts(heap, &wording->detail);
    /* A runtime's compilers work in bursts, and leave much free memory behind. */
    if (bytes - MIN(bytes, heap->totals.reclaimable_bytes) <
        (managed ? MAX(64 * MIB, regions->resident_bytes / 10) : MIB)) {
        wording_say_harmless(wording, "malloc will use it again");
        return;
    }
    if (wording->findings->pinning.total.pinned_bytes >= bytes / 4)
        describe_pinning(wording);
    if (trimmable >= bytes / 10 && heap->snapshot->source == SOURCE_PROCESS &&
        heap->free_parts.count && trimmers_can_trim(heap, largest->allocator))
        string_list_add(&wording->advice, "`trim` gives %s back now, without a restart.",
                        units_size(trimmable).text);
    if (trimmable < bytes / 2 && wording->findings->pinning.total.pinned_bytes >= bytes / 2)
        string_list_add(
            &wording->advice,
            "Pages that still have live blocks cannot be given back. Allocate the "
            "long-lived blocks apart from the short-lived ones, or copy them after a burst.");
    if (heap->free_parts.count && largest->allocator->advise_on_free)
        VECTOR_PUSH(&wording->advice, largest->allocator->advise_on_free(
                                          heap, largest,
                                          managed && managed->runtime->advise_on_trimming
                                              ? managed->runtime->advise_on_trimming(managed)
                                              : NULL));
    string_list_add(&wording->advice, "`heap` shows more.");
}
