/* Gives each finding the recorded stack that has allocated most of it. */
#include "inspector/findings/sites.h"
#include "inspector/findings/findings.h"

/* Resident bytes by finding and stack. */
struct votes {
    struct findings *findings;
    struct map indexes;
    VECTOR(double) bytes;
};

static void vote(struct votes *votes, uint32_t number, uint32_t stack, double bytes)
{
    if (number == MAP_ABSENT)
        return;
    uint64_t key = (uint64_t)number << 32 | stack;
    uint32_t index = map_get(&votes->indexes, key);
    if (index == MAP_ABSENT) {
        map_put(&votes->indexes, key, index = (uint32_t)votes->bytes.count);
        VECTOR_PUSH(&votes->bytes, 0);
    }
    struct finding *finding = &votes->findings->list.items[number];
    if ((votes->bytes.items[index] += bytes) > (double)finding->stack_bytes) {
        finding->stack_bytes = (uint64_t)votes->bytes.items[index];
        finding->stack = stack;
    }
}

/* From an owner, a group or a kind to the number of its finding, or MAP_ABSENT. */
struct finding_index {
    struct map by_owner, by_field, by_group;
    uint32_t anonymous, of_runtime[KIND_COUNT];
};

static void index_findings(struct finding_index *index, const struct findings *findings,
                           const struct model *model)
{
    memset(index->of_runtime, 0xff, sizeof index->of_runtime);
    index->anonymous = MAP_ABSENT;
    for (uint32_t i = (uint32_t)findings->list.count; i-- > 0;) {
        const struct finding *finding = &findings->list.items[i];
        VECTOR_EACH (field, &finding->field_steps)
            map_put(&index->by_field, *field, i);
        if (finding->group)
            map_put(&index->by_group, finding->group, i);
        else if (finding->root && !finding->field_steps.count &&
                 finding->cause != CAUSE_LOST_BUFFERS)
            map_put(&index->by_owner,
                    (uint64_t)(finding->root - model->ownership->roots.owners.items), i);
        else if (finding->cause == CAUSE_ANONYMOUS)
            index->anonymous = i;
        if (finding->cause == CAUSE_RUNTIME ||
            (finding->pinned.heaviest && finding->kind == finding->pinned.heaviest->metadata.kind))
            index->of_runtime[finding->kind] = i;
    }
}

static uint32_t finding_of_owner(const struct finding_index *index, uint32_t owner)
{
    return owner == ANY_OWNER ? index->anonymous : map_get(&index->by_owner, owner);
}

void findings_add_sites(struct findings *findings, const struct model *model)
{
    const struct recording *recording = model->recording;
    if (!recording && !sites_profile(model))
        return;
    struct votes votes = {.findings = findings};
    struct finding_index index = {0};
    index_findings(&index, findings, model);

    site_group_list groups = {0};
    struct site_filter filter = {.with_owners = model->ownership, .with_steps = true};
    if (recording)
        sites_count(model, &filter, &groups);
    filter.is_of_profile = true;
    if (sites_profile(model))
        sites_count(model, &filter, &groups);
    VECTOR_EACH (group, &groups) {
        const struct recorded_site site = sites_at(model, group->site);
        uint32_t of_field =
            map_get(&index.by_field, findings_top_of(findings, model->ownership, group->step));
        if (site.kind == RECORDER_BLOCK)
            vote(&votes, of_field != MAP_ABSENT ? of_field : finding_of_owner(&index, group->owner),
                 site.stack, group->tally.resident_bytes);
    }
    struct graph_reader reader = {0};
    if (model->ownership)
        reader = graph_reader_begin(&model->ownership->graph);
    const struct allocations *lists[] = {&model->allocations.mappings, &model->allocations.threads};
    for (size_t i = 0; recording && i < ARRAY_SIZE(lists); i++) {
        VECTOR_EACH (allocation, lists[i]) {
            const struct region *region =
                RANGE_FIND(&model->regions->list, allocation->range.end - 1);
            if (!region)
                continue;
            uint32_t owner =
                model->ownership ? sites_owner_of(model, &reader, allocation) : ANY_OWNER;
            uint32_t group = map_get(&findings->region_groups, region->range.start);
            vote(&votes,
                 group != MAP_ABSENT              ? map_get(&index.by_group, group)
                 : region->kind != KIND_ANONYMOUS ? index.of_runtime[region->kind]
                                                  : finding_of_owner(&index, owner),
                 recording->sites.items[allocation->site].stack,
                 (double)snapshot_resident_bytes(model->heap->snapshot, allocation->range));
        }
    }
    /* A profile has only a few samples of most findings, and none of their native memory. */
    VECTOR_EACH (finding, &findings->list)
        if (finding->stack_bytes && finding->stack & PROFILED &&
            (finding->stack_bytes < finding->bytes / 4 ||
             finding->stack_bytes < 2 * sites_profile(model)->sample_bytes))
            finding->stack_bytes = 0;
    VECTOR_DEINIT(&groups);
    VECTOR_DEINIT(&votes.bytes);
    map_deinit(&votes.indexes);
    map_deinit(&index.by_owner);
    map_deinit(&index.by_field);
    map_deinit(&index.by_group);
}
