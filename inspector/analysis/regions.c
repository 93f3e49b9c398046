#include "inspector/analysis/regions.h"

const char *memory_kind_name(enum memory_kind kind)
{
    static const char *const names[KIND_COUNT] = {
        [KIND_MALLOC_USED] = "malloc-used",
        [KIND_MALLOC_FREE] = "malloc-free",
        [KIND_THREAD_STACK] = "thread-stack",
        [KIND_JAVA_HEAP] = "java-heap",
        [KIND_JVM_CODE] = "jvm-code",
        [KIND_JVM_METASPACE] = "jvm-metaspace",
        [KIND_JVM_GC] = "jvm-gc",
        [KIND_JVM_OTHER] = "jvm-other",
        [KIND_FILE] = "file",
        [KIND_SHARED] = "shared",
        [KIND_ANONYMOUS] = "anonymous",
        [KIND_RECORDER] = "recorder",
    };
    return names[kind];
}

struct claim {
    struct range range;
    uint32_t index;
};

typedef VECTOR(struct claim) claim_list;

static void gather_claims(const struct regions *regions, claim_list claims[ROLE_COUNT])
{
    const struct heap *heap = regions->heap;

    VECTOR_EACH (range, &heap->unwalked)
        VECTOR_PUSH(&claims[ROLE_UNWALKED], (struct claim){*range, 0});
    for (uint32_t i = 0; i < heap->spans.count; i++)
        VECTOR_PUSH(&claims[ROLE_ARENA], (struct claim){heap->spans.items[i].region, i});
    for (uint32_t i = 0; i < heap->mapped.count; i++)
        VECTOR_PUSH(&claims[ROLE_MAPPED_CHUNK], (struct claim){heap->mapped.items[i].region, i});
    if (regions->recording)
        VECTOR_EACH (range, &regions->recording->own)
            VECTOR_PUSH(&claims[ROLE_RECORDER], (struct claim){*range, 0});
    VECTOR_EACH (part, &heap->snapshot->modules.parts)
        VECTOR_PUSH(&claims[ROLE_MODULE], (struct claim){part->pages, part->module});
    for (uint32_t i = 0; i < regions->threads->count; i++) {
        const struct thread_area *area = &regions->threads->items[i];
        struct range pages = {align_down(area->locals.start, PAGE_BYTES),
                              align_up(area->locals.end, PAGE_BYTES)};
        VECTOR_PUSH(&claims[ROLE_STACK], (struct claim){area->stack, i});
        VECTOR_PUSH(&claims[ROLE_THREAD_LOCALS], (struct claim){pages, i});
    }
    for (size_t role = 0; role < ROLE_COUNT; role++)
        RANGE_DISJOIN(&claims[role]);
}

static void claim_for_jvm(struct regions *regions, claim_list claims[ROLE_COUNT])
{
    range_list foreign = {0};
    for (size_t role = 0; role < ROLE_JVM; role++)
        VECTOR_EACH (claim, &claims[role])
            VECTOR_PUSH(&foreign, claim->range);
    jvm_areas_add_tables(regions->jvm, &foreign, &regions->jvm_areas);
    jvm_areas_find_repeats(regions->heap->snapshot, &regions->repeats);
    for (uint32_t i = 0; i < regions->jvm_areas.count; i++)
        VECTOR_PUSH(&claims[ROLE_JVM], (struct claim){regions->jvm_areas.items[i].range, i});
    VECTOR_DEINIT(&foreign);
}

/* The region with which REST begins. */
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
    if (region->role == ROLE_JVM)
        return KIND_JAVA_HEAP + regions->jvm_areas.items[region->index].purpose;
    if (region->role == ROLE_ARENA || region->role == ROLE_MAPPED_CHUNK)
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
                               const struct jvm *jvm, const jvm_area_list *jvm_areas,
                               const struct recording *recording)
{
    struct regions *regions = xcalloc(1, sizeof *regions);
    regions->heap = heap;
    regions->threads = threads;
    regions->jvm = jvm;
    regions->recording = recording;
    VECTOR_EACH (area, jvm_areas)
        VECTOR_PUSH(&regions->jvm_areas, *area);
    claim_list claims[ROLE_COUNT] = {{0}};
    gather_claims(regions, claims);
    if (jvm)
        claim_for_jvm(regions, claims);
    AUTO_FREE uint64_t *free_left = xcalloc(heap->spans.count, sizeof *free_left);
    for (size_t i = 0; i < heap->spans.count; i++)
        free_left[i] = heap->spans.items[i].totals.free_resident_bytes;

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

    VECTOR_DEINIT(&regions->jvm_areas);
    VECTOR_DEINIT(&regions->repeats);
    VECTOR_DEINIT(&regions->list);
    free(regions);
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
    case ROLE_UNWALKED:
        return xstrdup("in an arena, but not readable as chunks");
    case ROLE_ARENA: {
        uint32_t arena = heap->spans.items[region->index].arena;
        const char *unused = mapping->readable ? "" : ", reserved";
        return arena ? format_text("arena %u%s", arena, unused) : xstrdup("main arena");
    }
    case ROLE_MAPPED_CHUNK:
        return xstrdup("mapped chunk");
    case ROLE_STACK:
        return thread_label(mapping->readable ? "stack" : "stack guard",
                            &regions->threads->items[region->index]);
    case ROLE_THREAD_LOCALS:
        return thread_label("thread-locals", &regions->threads->items[region->index]);
    case ROLE_RECORDER:
        return xstrdup("whymem's recorder");
    case ROLE_JVM: {
        const struct jvm_area *area = &regions->jvm_areas.items[region->index];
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
