#include "inspector/ledger/allocations.h"

static bool was_freed(const struct regions *regions, struct cursor *cursor, struct range range)
{
    const struct heap *heap = regions->heap;
    const struct region *region = RANGE_FIND(&regions->list, range.start);
    struct block block;
    if (!region)
        return !snapshot_is_approximate(heap->snapshot);
    if (region->role != ROLE_ARENA || snapshot_is_approximate(heap->snapshot))
        return false;
    /* To align a block, mimalloc takes a slot that is larger by the alignment. */
    uint64_t alignment = range.start & -range.start;
    /* A later block that was not recorded can have the same address, but seldom the same size. */
    return !heap_find(heap, cursor, range.start, &block) || range.end > block.range.end ||
           (block.range.start == range.start &&
            block.range.end - range.end >=
                MAX(heap->snapshot->memory.page_bytes, range_size(range) / 2) + alignment);
}

/* A managed heap is charged to no stack: the code that makes it grow need not be what fills it. */
static bool is_charged(const struct live_allocations *live, const struct snapshot *snapshot,
                       const struct region *region, struct range part)
{
    if (RANGE_OVERLAPS(&live->blocks, part))
        return false;
    /* gcore calls every mapping readable, even a reservation. */
    const struct mapping *mapping = region->mapping;
    bool is_accessible = snapshot->has_residency || mapping->type != MAPPING_ANONYMOUS
                             ? mapping->readable
                             : mapping->writable || mapping->executable;
    return (is_accessible || snapshot_resident_bytes(snapshot, part)) &&
           (region->role == ROLE_MAPPING || region->role == ROLE_ARENA ||
            (region->role == ROLE_RUNTIME && !memory_kind_has_objects(region->kind) &&
             !memory_kind_is_collectors(region->kind)));
}

static void check_mappings(struct live_allocations *live, const struct regions *regions)
{
    struct allocations kept = {0};
    VECTOR_EACH (mapping, &live->recording->mappings) {
        size_t first = kept.count;
        for (size_t i = RANGE_SEARCH(&regions->list, mapping->range.start);
             i < regions->list.count && regions->list.items[i].range.start < mapping->range.end;
             i++) {
            struct allocation part = *mapping;
            part.range = range_intersect(mapping->range, regions->list.items[i].range);
            if (!is_charged(live, regions->heap->snapshot, &regions->list.items[i], part.range))
                continue;
            if (kept.count > first && kept.items[kept.count - 1].range.end == part.range.start)
                kept.items[kept.count - 1].range.end = part.range.end;
            else
                VECTOR_PUSH(&kept, part);
        }
    }
    live->mappings = kept;
}

static void check_threads(struct live_allocations *live, const struct regions *regions)
{
    const struct recording *recording = live->recording;
    uint64_t exited = 0;
    VECTOR_EACH (area, regions->threads)
        exited += area->thread ? 0 : range_size(area->stack);
    struct allocations kept = {0};
    VECTOR_EACH (area, regions->threads) {
        size_t index = RANGE_SEARCH(&recording->threads, area->record - 1);
        const struct region *region = RANGE_FIND(&regions->list, area->record);
        if (index < recording->threads.count && region && region->role == ROLE_STACK &&
            recording->threads.items[index].range.start == area->record &&
            (area->thread || regions->heap->provider.has_musl || exited > STACKS_CACHE_BYTES))
            VECTOR_PUSH(&kept,
                        (struct allocation){area->stack, recording->threads.items[index].site,
                                            recording->threads.items[index].tick});
    }
    VECTOR_SORT(&kept, range_compare);
    live->threads = kept;
}

void allocations_init(struct live_allocations *live, const struct regions *regions,
                      doubt_list *doubts)
{
    const struct recording *recording = regions->recording;
    *live = (struct live_allocations){.recording = recording};
    if (!recording)
        return;
    struct cursor cursor = {.snapshot = regions->heap->snapshot};
    /* Such a program frees what libc has allocated without the hooks seeing it. */
    const struct module *allocator = regions->heap->provider.module;
    bool is_linked_in = allocator && allocator->is_executable;
    VECTOR_RESERVE(&live->blocks, recording->blocks.count);
    VECTOR_EACH (block, &recording->blocks)
        if (!is_linked_in && !was_freed(regions, &cursor, block->range))
            VECTOR_PUSH(&live->blocks, *block);
    check_mappings(live, regions);
    check_threads(live, regions);
    if (recording->header.state == RECORDER_PAUSED ||
        (recording->header.state == RECORDER_RECORDING && recording_paused_ticks(recording)))
        doubts_add(doubts, DOUBT_HEAP_NOTE,
                   "the recording %s paused. What was allocated during a pause is not in it",
                   recording->header.state == RECORDER_PAUSED ? "is" : "was")
            ->topics = TOPIC_SITES;
    if (is_linked_in && recording->header.state != RECORDER_STOPPED)
        doubts_add(doubts, DOUBT_HEAP_NOTE,
                   "malloc is linked into %s, so the recorder cannot follow its blocks. They show "
                   "only as the allocator's mappings, under the call that made the heap grow",
                   allocator->name);
}

void allocations_deinit(struct live_allocations *live)
{
    VECTOR_DEINIT(&live->blocks);
    VECTOR_DEINIT(&live->mappings);
    VECTOR_DEINIT(&live->threads);
}

const struct allocation *allocations_find(const struct live_allocations *live, uint64_t address)
{
    /* A block of no bytes ends where it begins. */
    size_t index = RANGE_SEARCH(&live->blocks, address - 1);
    for (size_t i = index; i < index + 2 && i < live->blocks.count; i++)
        if (live->blocks.items[i].range.start == address)
            return &live->blocks.items[i];
    const struct allocation *found = RANGE_FIND(&live->blocks, address);
    found = found ? found : RANGE_FIND(&live->mappings, address);
    return found ? found : RANGE_FIND(&live->threads, address);
}

uint32_t allocations_stack_of(const struct live_allocations *live, uint64_t address)
{
    const struct allocation *found = allocations_find(live, address);
    return found ? live->recording->sites.items[found->site].stack : NO_STACK;
}
