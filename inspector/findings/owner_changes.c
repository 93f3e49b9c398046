#include "inspector/findings/owner_changes.h"

enum { SAMPLES = 8192 };

void owner_changes_begin(owner_change_list *samples, const struct ownership *ownership,
                         const uint32_t *labels)
{
    const struct heap *heap = ownership->graph.heap;
    struct heap_iterator iterator = heap_iterate(heap);
    uint64_t bytes = 0;
    for (uint32_t owner = 0; owner < ownership->roots.owners.count; owner++)
        bytes += ownership_total(ownership, owner)->bytes -
                 ownership_total(ownership, owner)->mapped_bytes -
                 ownership_total(ownership, owner)->object_bytes;
    uint64_t stride = MAX(bytes / SAMPLES, KIB), pending = 0;
    for (uint32_t number = 0; number < heap->block_count; number++) {
        struct range block = heap_advance(&iterator, number).range;
        pending += range_size(block);
        if (pending < stride)
            continue;
        VECTOR_PUSH(samples, (struct owner_change){block, pending - pending % stride,
                                                   labels[ownership_owner_of(ownership, number)],
                                                   MAP_ABSENT});
        pending %= stride;
    }
}

void owner_changes_end(owner_change_list *samples, const struct ownership *ownership,
                       const uint32_t *labels)
{
    const struct heap *heap = ownership->graph.heap;
    struct cursor cursor = {.snapshot = heap->snapshot};
    VECTOR_EACH (sample, samples) {
        struct block block;
        if (heap_find(heap, &cursor, sample->block.start, &block) &&
            block.range.start == sample->block.start && block.range.end == sample->block.end)
            sample->to = labels[ownership_owner_of(ownership, block.number)];
    }
}
