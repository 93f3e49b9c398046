#include "inspector/findings/sites.h"

#include <math.h>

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

static uint32_t step_of(const struct ownership *ownership, struct graph_reader *reader,
                        const struct allocation *allocation)
{
    struct graph_node node;
    return graph_find(reader, allocation->range.start, &node)
               ? ownership->links[node.number].path_step
               : 0;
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

/* A sampled block counts as many times as the inverse of its chance to be sampled. */
static struct site_tally weigh(const struct model *model, struct range range, bool is_block)
{
    double size = (double)range_size(range), mean = (double)model->recording->header.sample_bytes;
    double weight = is_block && mean > 0 && size > 0 ? -1 / expm1(-size / mean) : 1;
    return (struct site_tally){weight, weight * size,
                               weight *
                                   (double)snapshot_resident_bytes(model->heap->snapshot, range),
                               weight * (weight - 1) * size * size};
}

void sites_count(const struct model *model, const struct site_filter *filter, site_group_list *out)
{
    const struct recording *recording = model->recording;
    const struct allocations *lists[] = {&model->allocations.blocks, &model->allocations.mappings,
                                         &model->allocations.threads};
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
            uint32_t step = owner == ANY_OWNER   ? 0
                            : filter->with_steps ? step_of(model->ownership, &reader, allocation)
                                                 : path_tree_root_of(owner);
            uint64_t key = (uint64_t)step << 32 | allocation->site;
            uint32_t index = map_get(&indexes, key);
            if (index == MAP_ABSENT) {
                map_put(&indexes, key, index = (uint32_t)out->count);
                VECTOR_PUSH(out,
                            (struct site_group){allocation->site, .owner = owner, .step = step});
            }
            struct site_tally tally = weigh(model, allocation->range, i == 0);
            site_tally_add(&out->items[index].tally, &tally);
        }
    }
}
