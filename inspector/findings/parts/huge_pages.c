/*
 * Gives each finding the zeros that transparent huge pages have added to it. One touched byte makes
 * the kernel supply a whole huge page, so such a page has some data and is otherwise zero. One that
 * is all zero was more likely cleared by the program.
 */
#include "inspector/findings/findings.h"

struct blame {
    struct findings *findings;
    const struct model *model;
    struct graph_reader reader;
    struct map by_owner, by_group, by_cause; /* to the number of the largest such finding */
};

static void index_findings(struct blame *blame)
{
    for (uint32_t i = (uint32_t)blame->findings->list.count; i-- > 0;) {
        const struct finding *finding = &blame->findings->list.items[i];
        if (finding->group)
            map_put(&blame->by_group, finding->group, i);
        else if (finding->root && blame->model->ownership)
            map_put(&blame->by_owner,
                    (uint64_t)(finding->root - blame->model->ownership->roots.owners.items), i);
        else
            map_put(&blame->by_cause, finding->cause, i);
    }
}

static uint32_t find_static(const struct blame *blame, uint64_t address)
{
    uint32_t best = MAP_ABSENT;
    const struct finding *list = blame->findings->list.items;
    for (uint32_t i = 0; i < blame->findings->list.count; i++)
        if (range_contains(list[i].static_data, address) &&
            (best == MAP_ABSENT ||
             range_size(list[i].static_data) < range_size(list[best].static_data)))
            best = i;
    return best;
}

/* The number of the finding that has this address, or MAP_ABSENT. */
static uint32_t find_finding(struct blame *blame, uint64_t address)
{
    const struct ownership *ownership = blame->model->ownership;
    const struct region *region = RANGE_FIND(&blame->model->regions->list, address);
    struct graph_node node;
    if (region->role == ROLE_STACK)
        return map_get(&blame->by_group,
                       map_get(&blame->findings->region_groups, region->range.start));
    if (region->role == ROLE_MODULE)
        return find_static(blame, address);
    if (ownership && graph_find(&blame->reader, address, &node)) {
        uint32_t owner = ownership_owner_of(ownership, node.number);
        if (!graph_mapping(&ownership->graph, node.number) ||
            ownership_counts_mappings(ownership, owner))
            return map_get(&blame->by_owner, owner);
    }
    if (region->role == ROLE_ARENA)
        return map_get(&blame->by_cause, ownership ? CAUSE_FREE : CAUSE_NO_SEARCH);
    return region->kind == KIND_ANONYMOUS ? map_get(&blame->by_cause, CAUSE_ANONYMOUS) : MAP_ABSENT;
}

static bool is_zero(struct cursor *cursor, uint64_t address)
{
    static const uint8_t zeros[MIN_PAGE_BYTES];
    struct range page = {address, address + MIN_PAGE_BYTES}, part;
    return cursor_next(cursor, &page, &part) && range_size(part) == MIN_PAGE_BYTES &&
           memcmp(cursor_at(cursor, address), zeros, MIN_PAGE_BYTES) == 0;
}

/* Lists the zero pages of a huge page, and returns whether they are the most of it but not all. */
static bool is_sparse(struct cursor *cursor, struct range huge, number_list *zeros)
{
    uint64_t pages = range_size(huge) / MIN_PAGE_BYTES, used = 0;
    zeros->count = 0;
    for (uint64_t at = huge.start; at < huge.end && used <= pages / 2; at += MIN_PAGE_BYTES)
        if (is_zero(cursor, at))
            VECTOR_PUSH(zeros, at);
        else
            used++;
    return used && used <= pages / 2;
}

static void blame_mapping(struct blame *blame, const struct mapping *mapping)
{
    const struct snapshot *snapshot = blame->model->snapshot;
    /* A huge page is what one page of page tables would map. */
    uint64_t page = snapshot->memory.page_bytes, size = page / sizeof(uint64_t) * page;
    /* smaps counts the huge pages, but does not say where they are. */
    uint64_t left = mapping->huge_bytes / size;
    struct cursor cursor = {.snapshot = snapshot};
    number_list zeros = {0};
    for (size_t i = RANGE_SEARCH(&snapshot->resident, mapping->range.start);
         i < snapshot->resident.count &&
         snapshot->resident.items[i].range.start < mapping->range.end;
         i++) {
        struct range run = range_intersect(snapshot->resident.items[i].range, mapping->range);
        for (uint64_t at = align_up(run.start, size); left && at + size <= run.end; at += size) {
            if (!is_sparse(&cursor, (struct range){at, at + size}, &zeros))
                continue;
            left--;
            VECTOR_EACH (address, &zeros) {
                uint32_t number = find_finding(blame, *address);
                if (number == MAP_ABSENT)
                    continue;
                struct finding *finding = &blame->findings->list.items[number];
                finding->huge_zero_bytes =
                    MIN(finding->bytes, finding->huge_zero_bytes + MIN_PAGE_BYTES);
                finding->asks_for_huge |= mapping->asks_for_huge;
            }
        }
    }
    VECTOR_DEINIT(&zeros);
}

void findings_add_huge_pages(struct findings *findings, const struct model *model)
{
    if (!model->regions->huge_bytes)
        return;
    struct blame blame = {findings, .model = model};
    if (model->ownership)
        blame.reader = graph_reader_begin(&model->ownership->graph);
    index_findings(&blame);
    VECTOR_EACH (mapping, &model->snapshot->mappings)
        if (mapping->huge_bytes && !mapping->hugetlb && mapping->type == MAPPING_ANONYMOUS)
            blame_mapping(&blame, mapping);
    map_deinit(&blame.by_owner);
    map_deinit(&blame.by_group);
    map_deinit(&blame.by_cause);
}
