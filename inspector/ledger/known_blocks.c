#include "inspector/ledger/known_blocks.h"

static struct error *add_recorded(struct heap *heap, const struct heap_request *request,
                                  void **state)
{
    (void)request;
    const struct known_blocks *known = *state;
    size_t count = known->allocations->blocks.count;
    TRY(workspace_check(heap->snapshot->workspace, count * sizeof *heap->singles.items));
    VECTOR_RESERVE(&heap->singles, count);
    VECTOR_EACH (block, &known->allocations->blocks) {
        struct range range = {block->range.start, MAX(block->range.end, block->range.start + 1)};
        VECTOR_PUSH(&heap->singles, (struct heap_single){range, 0});
    }
    return NULL;
}

static const struct allocator recorded_source = {"recorded", .walk = add_recorded};

struct error *known_blocks_index(const struct known_blocks *known, struct heap **out)
{
    const struct heap *walked = known->regions->heap;
    struct heap *heap = heap_create(walked->snapshot, &walked->provider);
    struct error *error = NULL;
    heap->is_partial = true;
    /* Results have this name for every block that is in no arena. */
    heap_add_arena(heap, xstrdup("mapped chunks"), false);
    if (known->has_recorded)
        error = heap_add_source(heap, &recorded_source, NULL, (void *)known);
    error = error ? error : heap_finish(heap);
    if (error)
        heap_destroy(heap);
    *out = error ? NULL : heap;
    return error;
}

static void add_doubts(const struct known_blocks *known, doubt_list *doubts)
{
    const char *cause = "whymem cannot walk this allocator's heap, so it knows only";
    const struct doubt *partial = NULL;
    if (known->has_recorded && known->allocations->recording->header.gaps)
        partial = doubts_add(doubts, DOUBT_RECORDED_BLOCKS,
                             "%s the blocks that were recorded. Any word in the rest of the heap "
                             "counts as a pointer, even in free memory. The blocks listed as lost "
                             "are lost. Others may be lost too",
                             cause);
    else if (known->has_recorded)
        partial = doubts_add(doubts, DOUBT_RECORDED_BLOCKS,
                             "%s the blocks that were recorded, by the sizes that were asked for. "
                             "The recorder has run from the start, so only the loader's own blocks "
                             "and those from the allocator's private functions are missing",
                             cause);
    unsigned answered = partial ? partial->topics : 0;
    doubts_add(doubts, DOUBT_NOT_WALKED, "%s", known->regions->heap->failure)->topics &= ~answered;
}

struct known_blocks known_blocks_find(const struct regions *regions,
                                      const struct live_allocations *allocations,
                                      doubt_list *doubts)
{
    const struct heap *heap = regions->heap;
    const struct malloc_provider *provider = &heap->provider;
    const struct recording *recording = allocations->recording;
    struct known_blocks known = {regions, .allocations = allocations};
    if (!heap->failure)
        return known;
    /* A sampled block says nothing about the blocks around it. */
    known.has_recorded = recording && recording->header.state != RECORDER_STOPPED &&
                         !recording->header.sample_bytes &&
                         !(provider->module && provider->module->is_executable);
    add_doubts(&known, doubts);
    return known;
}
