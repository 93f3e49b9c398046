#include "inspector/ownership/managed/references.h"

static bool may_be_allocated(const struct regions *regions, const struct region *region)
{
    return region->role == ROLE_ARENA || region->role == ROLE_SINGLE_BLOCK ||
           regions_may_be_held(regions, region);
}

static bool wants(void *context, uint64_t value)
{
    const struct regions *regions = ((struct references *)context)->regions;
    const struct region *region = RANGE_FIND(&regions->list, value);
    return region && may_be_allocated(regions, region);
}

static void take(void *context, const struct native_reference *reference)
{
    VECTOR_PUSH(&((struct references *)context)->list, *reference);
}

struct error *references_gather(struct references *references, const struct regions *regions,
                                doubt_list *doubts)
{
    *references = (struct references){.regions = regions};
    if (!regions->managed)
        return NULL;
    struct range bounds = {0};
    VECTOR_EACH (region, &regions->list)
        if (may_be_allocated(regions, region))
            bounds =
                (struct range){bounds.end ? bounds.start : region->range.start, region->range.end};
    struct managed_heap *heap = references->heap = regions_open_managed_heap(
        regions, (struct reference_sink){bounds, wants, take, references});
    struct marking_outcome outcome;
    TRY(heap->functions->mark(heap, doubts, &outcome));
    AUTO_FREE char *obstacle = outcome.obstacle;
    if (!obstacle)
        return NULL;
    if (outcome.is_useless)
        references->list.count = 0;
    references->has_scanned = true;
    if (!heap->functions->scan) {
        const struct runtime *runtime = regions->managed->runtime;
        doubts_add(doubts, DOUBT_GUESSED_HOLDERS,
                   "%s objects could not be followed from their roots, because %s",
                   runtime->language, obstacle);
        doubts_add_silent(doubts, DOUBT_UNWALKED_MEMORY)->bytes +=
            regions->ledger[runtime->objects_kind];
        return NULL;
    }
    doubts_add(doubts, DOUBT_GUESSED_HOLDERS,
               "%s owners are approximate: %s is known only by its class and field, and may be "
               "garbage. Objects could not be followed from their roots, because %s",
               regions->managed->runtime->language,
               references->list.count ? "a holder with no path" : "each holder", obstacle);
    return heap->functions->scan(heap);
}

void references_deinit(struct references *references)
{
    if (references->heap)
        references->heap->functions->destroy(references->heap);
    VECTOR_DEINIT(&references->list);
}

// NOLINTNEXTLINE(misc-no-recursion): each runtime limits the depth of its steps
void references_path(const struct references *references, uint32_t step, string_list *path)
{
    uint32_t parent = references_step(references, step)->parent;
    if (parent)
        references_path(references, parent, path);
    string_list_add(path, "%s", references_step(references, step)->label);
}
