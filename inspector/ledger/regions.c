#include "inspector/ledger/regions.h"

struct claim {
    struct range range;
    uint32_t index;
};

typedef VECTOR(struct claim) claim_list;

static void gather_claims(const struct regions *regions, claim_list claims[ROLE_COUNT])
{
    const struct heap *heap = regions->heap;
    for (uint32_t i = 0; i < heap->areas.count; i++)
        VECTOR_PUSH(&claims[heap->areas.items[i].kind],
                    (struct claim){heap->areas.items[i].range, i});
    if (regions->recording)
        VECTOR_EACH (range, &regions->recording->own)
            VECTOR_PUSH(&claims[ROLE_RECORDER], (struct claim){*range, 0});
    VECTOR_EACH (part, &heap->snapshot->modules.parts)
        VECTOR_PUSH(&claims[ROLE_MODULE], (struct claim){part->pages, part->module});
    for (uint32_t i = 0; i < regions->threads->count; i++) {
        const struct thread_area *area = &regions->threads->items[i];
        struct range pages = snapshot_pages_of(heap->snapshot, area->locals);
        VECTOR_PUSH(&claims[ROLE_STACK], (struct claim){area->stack, i});
        /* A runtime that starts threads without the C library has these among its objects. */
        if (!regions->managed || !regions->managed->lacks_malloc)
            VECTOR_PUSH(&claims[ROLE_THREAD_LOCALS], (struct claim){pages, i});
    }
    for (size_t role = 0; role < ROLE_COUNT; role++)
        RANGE_DISJOIN(&claims[role]);
}

static void count_used_heap(struct regions *regions)
{
    const struct runtime *runtime = regions->managed->runtime;
    range_list used = {0};
    regions->has_used_heap = runtime->find_used && runtime->find_used(regions->managed, &used);
    range_list_normalize(&used);
    VECTOR_EACH (range, &used)
        regions->used_heap_bytes += snapshot_resident_bytes(regions->heap->snapshot, *range);
    VECTOR_DEINIT(&used);
}

static void claim_for_runtime(struct regions *regions, claim_list claims[ROLE_COUNT])
{
    range_list foreign = {0};
    for (size_t role = 0; role < ROLE_RUNTIME; role++)
        VECTOR_EACH (claim, &claims[role])
            VECTOR_PUSH(&foreign, claim->range);
    const struct runtime *runtime = regions->managed->runtime;
    if (runtime->guess_areas)
        runtime->guess_areas(regions->managed, &foreign, &regions->runtime_areas);
    if (runtime->find_repeats)
        runtime->find_repeats(regions->heap->snapshot, &regions->repeats);
    count_used_heap(regions);
    for (uint32_t i = 0; i < regions->runtime_areas.count; i++)
        VECTOR_PUSH(&claims[ROLE_RUNTIME],
                    (struct claim){regions->runtime_areas.items[i].range, i});
    VECTOR_DEINIT(&foreign);
}

/* The region at the start of REST. */
static struct region first_region(const claim_list claims[ROLE_COUNT], struct range rest)
{
    struct region region = {.range = rest, .role = ROLE_MAPPING};
    for (enum region_role role = 0; role < ROLE_MAPPING && region.role == ROLE_MAPPING; role++) {
        size_t next = RANGE_SEARCH(&claims[role], rest.start);
        if (next == claims[role].count)
            continue;
        const struct claim *claim = &claims[role].items[next];
        bool inside = claim->range.start <= rest.start;
        region.range.end = MIN(region.range.end, inside ? claim->range.end : claim->range.start);
        region.role = inside ? role : region.role;
        region.index = claim->index;
    }
    return region;
}

static enum memory_kind kind_of(const struct regions *regions, const struct region *region)
{
    if (region->role == ROLE_RUNTIME)
        return regions->runtime_areas.items[region->index].kind;
    if (region->role == ROLE_ARENA || region->role == ROLE_SINGLE_BLOCK)
        return KIND_MALLOC_USED;
    if (region->role == ROLE_RECORDER)
        return KIND_RECORDER;
    if (region->role == ROLE_STACK)
        return KIND_THREAD_STACK;
    if (region->mapping->type == MAPPING_SHARED_MEMORY)
        return KIND_SHARED;
    return region->mapping->type == MAPPING_ANONYMOUS ? KIND_ANONYMOUS : KIND_FILE;
}

static uint64_t swapped_bytes(const struct snapshot *snapshot, const struct region *region)
{
    /* The page tables do not show what shared memory has in swap. */
    if (region->mapping->shared)
        return region->range.start == region->mapping->range.start ? region->mapping->swapped_bytes
                                                                   : 0;
    return range_list_overlap(&snapshot->swapped, region->range);
}

static void account(struct regions *regions, struct region *region, uint64_t *free_left)
{
    const struct snapshot *snapshot = regions->heap->snapshot;
    const struct mapping *mapping = region->mapping;
    region->kind = kind_of(regions, region);
    uint64_t repeated = range_list_overlap(&regions->repeats, region->range);
    regions->repeated_bytes += repeated;
    region->resident_bytes = snapshot_resident_bytes(snapshot, region->range) - repeated;
    region->swapped_bytes = swapped_bytes(snapshot, region);
    /* The kernel counts huge pages by mapping, so its regions share them by their resident size. */
    if (mapping->huge_bytes)
        region->huge_bytes =
            MIN(region->resident_bytes,
                (uint64_t)((double)mapping->huge_bytes * (double)region->resident_bytes /
                           (double)MAX(mapping->resident_bytes, 1)));
    if (region->role == ROLE_ARENA) {
        region->free_resident_bytes = MIN(free_left[region->index], region->resident_bytes);
        free_left[region->index] -= region->free_resident_bytes;
    }
    regions->ledger[region->kind] += region->resident_bytes - region->free_resident_bytes;
    regions->ledger[KIND_MALLOC_FREE] += region->free_resident_bytes;
    if (region->role == ROLE_ARENA && 2 * region->free_resident_bytes >= region->resident_bytes)
        region->kind = KIND_MALLOC_FREE;
    regions->resident_bytes += region->resident_bytes;
    regions->swapped_bytes += region->swapped_bytes;
    regions->huge_bytes += region->huge_bytes;
    regions->hugetlb_bytes += mapping->hugetlb ? region->resident_bytes : 0;
}

struct regions *regions_create(const struct heap *heap, const thread_area_list *threads,
                               const struct runtime_instance *managed,
                               const runtime_area_list *areas, const struct recording *recording)
{
    struct regions *regions = xcalloc(1, sizeof *regions);
    regions->heap = heap;
    regions->threads = threads;
    regions->managed = managed;
    regions->recording = recording;
    VECTOR_EACH (area, areas)
        VECTOR_PUSH(&regions->runtime_areas, *area);
    claim_list claims[ROLE_COUNT] = {{0}};
    gather_claims(regions, claims);
    if (managed)
        claim_for_runtime(regions, claims);
    AUTO_FREE uint64_t *free_left = xcalloc(heap->areas.count, sizeof *free_left);
    for (size_t i = 0; i < heap->areas.count; i++)
        free_left[i] = heap->areas.items[i].free_resident_bytes;

    VECTOR_EACH (mapping, &heap->snapshot->mappings) {
        for (struct range rest = mapping->range; range_size(rest);) {
            struct region region = first_region(claims, rest);
            region.mapping = mapping;
            account(regions, &region, free_left);
            VECTOR_PUSH(&regions->list, region);
            rest.start = region.range.end;
        }
    }
    for (size_t role = 0; role < ROLE_COUNT; role++)
        VECTOR_DEINIT(&claims[role]);
    return regions;
}

void regions_destroy(struct regions *regions)
{
    if (!regions)
        return;
    VECTOR_DEINIT(&regions->runtime_areas);
    VECTOR_DEINIT(&regions->repeats);
    VECTOR_DEINIT(&regions->list);
    free(regions);
}

bool regions_may_be_held(const struct regions *regions, const struct region *region)
{
    const struct mapping *mapping = region->mapping;
    if (region->role != ROLE_MAPPING && region->role != ROLE_UNWALKED)
        return false;
    if (mapping->type == MAPPING_ANONYMOUS)
        return mapping->readable || region->resident_bytes;
    /* A managed object can keep any file mapped. */
    return mapping->type != MAPPING_SPECIAL &&
           (regions->managed || mapping->writable || mapping->anonymous_bytes);
}

struct managed_heap *regions_open_managed_heap(const struct regions *regions,
                                               struct reference_sink sink)
{
    const struct runtime_instance *managed = regions->managed;
    struct managed_heap *heap =
        managed->runtime->open_heap(managed, regions->threads, &regions->runtime_areas, sink);
    heap->residency = regions->heap->snapshot;
    heap->native = regions->heap;
    return heap;
}

static char *thread_label(const char *what, const struct thread_area *area)
{
    return area->thread ? format_text("%s of thread %d (%s)", what, area->thread->tid, area->name)
                        : format_text("%s of an exited thread", what);
}

char *regions_label(const struct regions *regions, const struct region *region)
{
    const struct heap *heap = regions->heap;
    const struct mapping *mapping = region->mapping;
    switch (region->role) {
    case ROLE_ARENA:
        return concat(heap->areas.items[region->index].label, mapping->readable ? "" : ", reserved",
                      NULL);
    case ROLE_UNWALKED:
    case ROLE_SINGLE_BLOCK:
        return xstrdup(heap->areas.items[region->index].label);
    case ROLE_STACK:
        return thread_label(mapping->readable ? "stack" : "stack guard",
                            &regions->threads->items[region->index]);
    case ROLE_THREAD_LOCALS:
        return thread_label("thread-locals", &regions->threads->items[region->index]);
    case ROLE_RECORDER:
        return xstrdup("whymem's recorder");
    case ROLE_RUNTIME: {
        const struct runtime_area *area = &regions->runtime_areas.items[region->index];
        return format_text("%s%s%s", area->label, mapping->readable ? "" : ", reserved",
                           area->is_inferred ? " (inferred)" : "");
    }
    default:
        if (region->role == ROLE_MODULE && mapping->type == MAPPING_ANONYMOUS)
            return format_text("%s %s", heap->snapshot->modules.items[region->index].name,
                               mapping->writable ? ".bss" : "(anonymous part)");
        if (*mapping->path)
            return format_text("%s%s", mapping->path, mapping->deleted ? " (deleted)" : "");
        return xstrdup(mapping->executable ? "anonymous mapping, executable"
                       : mapping->readable ? "anonymous mapping"
                                           : "anonymous mapping, reserved");
    }
}
