#include "inspector/analysis/sites.h"

#include <math.h>

#include "inspector/analysis/census.h"

static bool is_phantom(const struct regions *regions, struct cursor *cursor, struct range range)
{
    const struct heap *heap = regions->heap;
    const struct region *region = RANGE_FIND(&regions->list, range.start);
    struct block block;
    if (!region)
        return !snapshot_is_approximate(heap->snapshot);
    if (region->role != ROLE_ARENA || snapshot_is_approximate(heap->snapshot))
        return false;
    /* A later block that was not recorded can have its address, but seldom its size. */
    return !heap_find(heap, cursor, range.start, &block) || range.end > block.range.end ||
           (block.range.start == range.start && block.range.end - range.end >= PAGE_BYTES);
}

/* The Java heap is a line of the ledger: whoever makes it grow is not who fills it. */
static bool is_charged(const struct recording *recording, const struct region *region,
                       struct range part)
{
    size_t next = RANGE_SEARCH(&recording->blocks, part.start);
    if (next < recording->blocks.count && recording->blocks.items[next].range.start < part.end)
        return false;
    /* gcore calls every mapping readable, even a reservation. */
    const struct mapping *mapping = region->mapping;
    bool is_accessible = recording->snapshot->has_residency || mapping->type != MAPPING_ANONYMOUS
                             ? mapping->readable
                             : mapping->writable || mapping->executable;
    return (is_accessible || snapshot_resident_bytes(recording->snapshot, part)) &&
           (region->role == ROLE_MAPPING ||
            (region->role == ROLE_JVM && region->kind != KIND_JAVA_HEAP &&
             region->kind != KIND_JVM_GC));
}

static void settle_mappings(struct recording *recording, const struct regions *regions)
{
    struct allocations kept = {0};
    VECTOR_EACH (mapping, &recording->mappings) {
        size_t first = kept.count;
        for (size_t i = RANGE_SEARCH(&regions->list, mapping->range.start);
             i < regions->list.count && regions->list.items[i].range.start < mapping->range.end;
             i++) {
            struct allocation part = *mapping;
            part.range = range_intersect(mapping->range, regions->list.items[i].range);
            if (!is_charged(recording, &regions->list.items[i], part.range))
                continue;
            if (kept.count > first && kept.items[kept.count - 1].range.end == part.range.start)
                kept.items[kept.count - 1].range.end = part.range.end;
            else
                VECTOR_PUSH(&kept, part);
        }
    }
    VECTOR_DEINIT(&recording->mappings);
    recording->mappings = kept;
}

static void settle_threads(struct recording *recording, const struct regions *regions)
{
    uint64_t exited = 0;
    VECTOR_EACH (area, regions->threads)
        exited += area->thread ? 0 : range_size(area->stack);
    struct allocations kept = {0};
    VECTOR_EACH (area, regions->threads) {
        size_t index = RANGE_SEARCH(&recording->threads, area->thread_pointer - 1);
        const struct region *region = RANGE_FIND(&regions->list, area->thread_pointer);
        if (index < recording->threads.count && region && region->role == ROLE_STACK &&
            recording->threads.items[index].range.start == area->thread_pointer &&
            (area->thread || exited > STACKS_CACHE_BYTES))
            VECTOR_PUSH(&kept,
                        (struct allocation){area->stack, recording->threads.items[index].site,
                                            recording->threads.items[index].tick});
    }
    VECTOR_SORT(&kept, range_compare);
    VECTOR_DEINIT(&recording->threads);
    recording->threads = kept;
}

void sites_settle(struct recording *recording, const struct regions *regions)
{
    struct cursor cursor = {.snapshot = recording->snapshot};
    size_t kept = 0;
    /* Such a program frees what libc has allocated out of the hooks' sight. */
    const struct module *allocator = regions->heap->allocator.module;
    bool is_linked_in = allocator && allocator->is_executable;
    VECTOR_EACH (block, &recording->blocks)
        if (!is_linked_in && !is_phantom(regions, &cursor, block->range))
            recording->blocks.items[kept++] = *block;
    recording->blocks.count = kept;
    settle_mappings(recording, regions);
    settle_threads(recording, regions);
    if (is_linked_in && recording->header.state != RECORDER_STOPPED)
        string_list_add(&recording->warnings,
                        "malloc is linked into %s, so its blocks cannot be followed. They "
                        "show only as the allocator's mappings, under the call that made it grow",
                        allocator->name);
}

const struct allocation *sites_find(const struct recording *recording, uint64_t address)
{
    if (!recording)
        return NULL;
    /* A block of no bytes ends where it begins. */
    size_t index = RANGE_SEARCH(&recording->blocks, address - 1);
    for (size_t i = index; i < index + 2 && i < recording->blocks.count; i++)
        if (recording->blocks.items[i].range.start == address)
            return &recording->blocks.items[i];
    const struct allocation *found = RANGE_FIND(&recording->blocks, address);
    found = found ? found : RANGE_FIND(&recording->mappings, address);
    return found ? found : RANGE_FIND(&recording->threads, address);
}

uint32_t sites_stack_of(const struct recording *recording, uint64_t address)
{
    const struct allocation *found = sites_find(recording, address);
    return found ? recording->sites.items[found->site].stack : NO_STACK;
}

uint32_t sites_owner_of(const struct model *model, struct graph_reader *reader,
                        const struct allocation *allocation)
{
    const struct ownership *ownership = model->ownership;
    struct graph_node node;
    if (!graph_find(reader, allocation->range.start, &node))
        return ANY_OWNER;
    uint32_t owner = ownership_owner_of(ownership, node.number);
    return graph_mapping(&ownership->graph, node.number) &&
                   !ownership_counts_mappings(ownership, owner)
               ? ANY_OWNER
               : owner;
}

void site_tally_add(struct site_tally *sum, const struct site_tally *more)
{
    sum->blocks += more->blocks;
    sum->bytes += more->bytes;
    sum->resident_bytes += more->resident_bytes;
    sum->variance += more->variance;
}

uint64_t site_tally_margin(const struct site_tally *tally)
{
    return (uint64_t)ceil(3 * sqrt(tally->variance));
}

/* A sampled block stands for as many as the chance of sampling it goes into one. */
static struct site_tally weigh(const struct recording *recording, struct range range, bool is_block)
{
    double size = (double)range_size(range), mean = (double)recording->header.sample_bytes;
    double weight = is_block && mean > 0 && size > 0 ? -1 / expm1(-size / mean) : 1;
    return (struct site_tally){weight, weight * size,
                               weight * (double)snapshot_resident_bytes(recording->snapshot, range),
                               weight * (weight - 1) * size * size};
}

void sites_count(const struct model *model, const struct site_filter *filter, site_group_list *out)
{
    const struct recording *recording = model->recording;
    const struct allocations *lists[] = {&recording->blocks, &recording->mappings,
                                         &recording->threads};
    bool needs_owner = filter->only_lost || filter->with_owners;
    struct graph_reader reader = {0};
    if (needs_owner)
        reader = graph_reader_begin(&model->ownership->graph);
    CLEANUP(map_deinit) struct map indexes = {0};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        VECTOR_EACH (allocation, lists[i]) {
            uint32_t owner = needs_owner ? sites_owner_of(model, &reader, allocation) : ANY_OWNER;
            if (recording_age(recording, allocation) < filter->older_than ||
                (filter->only_lost && owner != model->ownership->lost_owner))
                continue;
            uint64_t key = (uint64_t)owner << 32 | allocation->site;
            uint32_t index = map_get(&indexes, key);
            if (index == MAP_ABSENT) {
                map_put(&indexes, key, index = (uint32_t)out->count);
                VECTOR_PUSH(out, (struct site_group){allocation->site, .owner = owner});
            }
            struct site_tally tally = weigh(recording, allocation->range, i == 0);
            site_tally_add(&out->items[index].tally, &tally);
        }
    }
}
