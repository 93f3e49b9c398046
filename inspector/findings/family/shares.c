#include "inspector/findings/family/shares.h"

#include "base/bitmap.h"

struct division {
    struct shares *shares;
    const struct model *model;
    const struct findings *findings;
    const range_list *repeated;
    const struct inheritance *parent;
    struct copies copies;
    struct share
        left[KIND_COUNT]; /* that no finding has yet. A heap's free part is with the used */
    struct map by_owner, by_field, by_group; /* the numbers of findings */
    uint32_t anonymous;
};

static enum memory_kind pool_of(enum memory_kind kind)
{
    return kind == KIND_MALLOC_FREE ? KIND_MALLOC_USED : kind;
}

static struct share measure(const struct division *division, struct range range)
{
    const struct model *model = division->model;
    /* The ledger has left out the pages that a runtime maps several times. */
    uint64_t twice = range_list_overlap(&model->regions->repeats, range);
    uint64_t repeated = range_list_overlap(division->repeated, range);
    return (struct share){snapshot_resident_bytes(model->snapshot, range) - twice,
                          repeated - MIN(repeated, twice),
                          .copied_bytes = range_list_overlap(&division->copies.pages, range)};
}

static void add(struct share *sum, struct share more)
{
    sum->resident_bytes += more.resident_bytes;
    sum->repeated_bytes += more.repeated_bytes;
    sum->copied_bytes += more.copied_bytes;
    sum->inherited_blocks += more.inherited_blocks;
    sum->inherited_bytes += more.inherited_bytes;
}

/* BYTES of the memory that WHOLE stands for, with the same mix. */
static struct share part_of(struct share whole, uint64_t bytes)
{
    uint64_t resident = MAX(whole.resident_bytes, bytes);
    return (struct share){bytes, share_scale(whole.repeated_bytes, bytes, resident),
                          .copied_bytes = share_scale(whole.copied_bytes, bytes, resident)};
}

static void take(struct share *left, struct share share)
{
    left->resident_bytes -= MIN(left->resident_bytes, share.resident_bytes);
    left->repeated_bytes -= MIN(left->repeated_bytes, share.repeated_bytes);
    left->copied_bytes -= MIN(left->copied_bytes, share.copied_bytes);
}

static void give(struct division *division, uint32_t finding, enum memory_kind kind,
                 struct share share)
{
    if (finding == MAP_ABSENT)
        return;
    add(&division->shares->findings[finding], share);
    take(&division->left[pool_of(kind)], share);
}

static void index_findings(struct division *division)
{
    const struct findings *findings = division->findings;
    for (uint32_t i = (uint32_t)findings->list.count; i-- > 0;) {
        const struct finding *finding = &findings->list.items[i];
        VECTOR_EACH (field, &finding->field_steps)
            map_put(&division->by_field, *field, i);
        if (finding->group)
            map_put(&division->by_group, finding->group, i);
        else if (finding->cause == CAUSE_OWNER || finding->cause == CAUSE_UNREACHED)
            map_put(&division->by_owner,
                    (uint64_t)(finding->root - division->model->ownership->roots.owners.items), i);
        else if (finding->cause == CAUSE_ANONYMOUS)
            division->anonymous = i;
    }
}

static uint32_t finding_of_step(const struct division *division, uint32_t number)
{
    const struct ownership *ownership = division->model->ownership;
    const struct path_step *step = &ownership->path_tree.list.items[number];
    uint32_t of_field =
        map_get(&division->by_field, findings_top_of(division->findings, ownership, number));
    return of_field != MAP_ABSENT ? of_field : map_get(&division->by_owner, step->owner);
}

static uint32_t finding_of_region(const struct division *division, const struct region *region)
{
    const struct findings *findings = division->findings;
    uint32_t group = map_get(&findings->region_groups, region->range.start);
    if (group != MAP_ABSENT)
        return map_get(&division->by_group, group);
    if (region->role != ROLE_MODULE || region->kind != KIND_FILE || region->mapping->writable)
        return MAP_ABSENT;
    VECTOR_EACH (finding, &findings->list)
        if (finding->cause == CAUSE_REST && finding->owner.name &&
            !strcmp(finding->owner.name,
                    division->model->snapshot->modules.items[region->index].name))
            return (uint32_t)(finding - findings->list.items);
    return MAP_ABSENT;
}

static void divide_regions(struct division *division)
{
    struct shares *shares = division->shares;
    VECTOR_EACH (region, &division->model->regions->list) {
        struct share share = measure(division, region->range);
        uint64_t counted = share.resident_bytes - MIN(share.resident_bytes, share.repeated_bytes);
        shares->ledger[pool_of(region->kind)] += counted;
        shares->huge_bytes += share_scale(region->huge_bytes, counted, share.resident_bytes);
        add(&division->left[pool_of(region->kind)], share);
        give(division, finding_of_region(division, region), region->kind, share);
    }
}

static struct share measure_block(const struct division *division, struct range block)
{
    struct share share = measure(division, block);
    bool is_parents = division->parent && inheritance_has_block(division->parent, block);
    /* A worker also allocates on the pages that it has copied. */
    share.copied_bytes = is_parents ? share.copied_bytes : 0;
    bool is_inherited =
        share.resident_bytes ? 2 * share_own_bytes(&share) < share.resident_bytes : is_parents;
    if (is_inherited ||
        (is_parents && inheritance_has_lost(division->parent, division->model->snapshot,
                                            &division->copies, block))) {
        /* A worker may have filled the rest of a large buffer itself. */
        if (is_parents &&
            share_own_bytes(&share) <= 2 * division->model->snapshot->memory.page_bytes)
            share.copied_bytes = share.resident_bytes - share.repeated_bytes;
        share.inherited_blocks = 1;
        share.inherited_bytes = range_size(block);
    }
    return share;
}

static void add_object(void *context, uint32_t step, struct range range, bool is_object)
{
    const struct division *division = context;
    struct share share = measure_block(division, range);
    share.inherited_blocks &= is_object;
    add(&division->shares->objects[division->model->ownership->claims->steps.items[step].path_step],
        share);
}

/* The regions have counted it as malloc's. */
static void move_to_objects(struct division *division, struct share share)
{
    enum memory_kind kind = division->model->regions->managed->runtime->objects_kind;
    uint64_t *ledger = division->shares->ledger;
    uint64_t counted = MIN(ledger[KIND_MALLOC_USED],
                           share.resident_bytes - MIN(share.resident_bytes, share.repeated_bytes));
    ledger[KIND_MALLOC_USED] -= counted;
    ledger[kind] += counted;
    take(&division->left[KIND_MALLOC_USED], share);
    add(&division->left[kind], share);
}

static void divide_nodes(struct division *division)
{
    const struct model *model = division->model;
    const struct ownership *ownership = model->ownership;
    struct shares *shares = division->shares;
    struct heap_iterator iterator = heap_iterate(model->blocks);
    uint32_t blocks = model->blocks->block_count, steps = (uint32_t)ownership->path_tree.list.count;
    shares->blocks = xcalloc(steps, sizeof *shares->blocks);
    shares->mappings = xcalloc(steps, sizeof *shares->mappings);
    shares->objects = xcalloc(steps, sizeof *shares->objects);
    struct managed_heap *objects = ownership->references.heap;
    if (objects && objects->functions->list_ranges &&
        (division->parent || division->repeated->count))
        objects->functions->list_ranges(objects, add_object, division);
    for (uint64_t i = 0; i < bitmap_words(blocks); i++)
        VECTOR_PUSH(&shares->inherited, 0);
    for (uint32_t node = 0; node < blocks; node++) {
        struct share share = measure_block(division, heap_advance(&iterator, node).range);
        bool is_object = objects && ownership->claims->latest[node] == CLAIMS_IS_OBJECT;
        add(&(is_object ? shares->objects : shares->blocks)[ownership->links[node].path_step],
            share);
        if (is_object)
            move_to_objects(division, share);
        if (share.inherited_blocks)
            bitmap_set(shares->inherited.items, node);
    }
    for (uint32_t node = blocks; node < ownership->graph.node_count; node++) {
        const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node);
        if (mapping->region->kind != KIND_ANONYMOUS)
            continue;
        struct share share = measure(division, mapping->range);
        uint64_t own = share_own_bytes(&share);
        share.inherited_bytes = own || !(share.resident_bytes || division->parent)
                                    ? share.resident_bytes - own
                                    : range_size(mapping->range);
        if (ownership_counts_mappings(ownership, ownership_owner_of(ownership, node)))
            add(&shares->mappings[ownership->links[node].path_step], share);
        else if (!model->heap->failure)
            give(division, division->anonymous, KIND_ANONYMOUS, share);
    }
    for (uint32_t step = 1; step < steps; step++) {
        uint32_t finding = finding_of_step(division, step);
        give(division, finding, model->heap->failure ? KIND_ANONYMOUS : KIND_MALLOC_USED,
             shares->blocks[step]);
        give(division, finding, KIND_ANONYMOUS, shares->mappings[step]);
        if (objects)
            give(division, finding, model->regions->managed->runtime->objects_kind,
                 shares->objects[step]);
    }
}

/* What has no addresses, such as free memory, gets the mix of what is left of its kind. */
static void divide_rest(struct division *division)
{
    const struct findings *findings = division->findings;
    const struct runtime_instance *managed = division->model->regions->managed;
    for (uint32_t i = 0; i < findings->list.count; i++) {
        const struct finding *finding = &findings->list.items[i];
        if (finding->cause == CAUSE_STATIC_DATA)
            give(division, i, finding->kind,
                 part_of(measure(division, finding->static_data), finding->bytes));
    }
    for (uint32_t i = 0; i < findings->list.count; i++) {
        const struct finding *finding = &findings->list.items[i];
        struct share *share = &division->shares->findings[i];
        if (finding->outside)
            continue;
        enum memory_kind kind =
            finding->total.objects && managed ? managed->runtime->objects_kind : finding->kind;
        uint64_t missing = finding->bytes - MIN(finding->bytes, share->resident_bytes);
        give(division, i, kind, part_of(division->left[pool_of(kind)], missing));
        share->resident_bytes = finding->bytes;
        share->repeated_bytes = MIN(share->repeated_bytes, finding->bytes);
        share->copied_bytes = MIN(share->copied_bytes, finding->bytes - share->repeated_bytes);
        if (finding->cause != CAUSE_FREE)
            continue;
        uint64_t *ledger = division->shares->ledger;
        ledger[KIND_MALLOC_FREE] =
            MIN(finding->bytes - share->repeated_bytes, ledger[KIND_MALLOC_USED]);
        ledger[KIND_MALLOC_USED] -= ledger[KIND_MALLOC_FREE];
    }
}

void shares_init(struct shares *shares, const struct model *model, const struct findings *findings,
                 const range_list *repeated, const struct inheritance *parent)
{
    *shares = (struct shares){.findings = xcalloc(findings->list.count, sizeof *shares->findings),
                              .is_fork = parent};
    struct division division = {shares, model, findings, repeated, parent, .anonymous = MAP_ABSENT};
    if (parent)
        inheritance_find_copies(parent, model, repeated, &division.copies);
    index_findings(&division);
    divide_regions(&division);
    if (model->ownership)
        divide_nodes(&division);
    divide_rest(&division);
    copies_deinit(&division.copies);
    map_deinit(&division.by_owner);
    map_deinit(&division.by_field);
    map_deinit(&division.by_group);
}

static void move_out(uint64_t *part, uint64_t bytes, uint64_t *excess)
{
    bytes = MIN(bytes, MIN(*part, *excess));
    *part -= bytes;
    *excess -= bytes;
}

struct objects_usage shares_count_objects(const struct shares *shares, const struct model *model)
{
    const struct ownership *ownership = model->ownership;
    struct objects_usage usage = objects_usage(ownership);
    if (!usage.is_known)
        return usage;
    uint64_t ledger[KIND_COUNT];
    model_ledger(model, ledger);
    uint64_t excess = ledger[usage.kind] - MIN(ledger[usage.kind], shares->ledger[usage.kind]);
    for (size_t i = 1; i < ownership->path_tree.list.count; i++) {
        enum managed_root kind =
            ownership->roots.owners.items[ownership->path_tree.list.items[i].owner].managed_root;
        move_out(kind == MANAGED_LOST      ? &usage.lost_bytes
                 : kind == MANAGED_GARBAGE ? &usage.garbage_bytes
                                           : &usage.live_bytes,
                 shares->objects[i].repeated_bytes, &excess);
    }
    move_out(&usage.free_bytes, excess, &excess);
    move_out(&usage.live_bytes, excess, &excess);
    move_out(&usage.garbage_bytes, excess, &excess);
    return usage;
}

void shares_deinit(struct shares *shares)
{
    free(shares->findings);
    free(shares->blocks);
    free(shares->mappings);
    free(shares->objects);
    VECTOR_DEINIT(&shares->inherited);
}
