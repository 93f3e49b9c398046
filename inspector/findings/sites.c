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
static struct site_tally weigh(const struct model *model, struct range range, uint64_t sample_bytes)
{
    double size = (double)range_size(range), mean = (double)sample_bytes;
    double weight = mean > 1 && size > 0 ? -1 / expm1(-size / mean) : 1;
    return (struct site_tally){weight, weight * size,
                               weight *
                                   (double)snapshot_resident_bytes(model->heap->snapshot, range),
                               weight * (weight - 1) * size * size};
}

const struct managed_profile *sites_profile(const struct model *model)
{
    const struct managed_heap *heap = model->ownership ? model->ownership->references.heap : NULL;
    return heap && heap->profile.sample_bytes ? &heap->profile : NULL;
}

struct recorded_site sites_at(const struct model *model, uint32_t site)
{
    return site & PROFILED ? (struct recorded_site){site, .kind = RECORDER_BLOCK}
                           : model->recording->sites.items[site];
}

static void add_to_group(struct map *indexes, struct site_group more, site_group_list *out)
{
    uint64_t key = (uint64_t)more.step << 32 | more.site;
    uint32_t index = map_get(indexes, key);
    if (index == MAP_ABSENT) {
        map_put(indexes, key, (uint32_t)out->count);
        VECTOR_PUSH(out, more);
    } else {
        site_tally_add(&out->items[index].tally, &more.tally);
    }
}

/* Garbage is left out, as it is from the runtime's own reports after its next collection. */
static void count_profile(const struct model *model, const struct site_filter *filter,
                          site_group_list *out)
{
    const struct managed_profile *profile = sites_profile(model);
    CLEANUP(map_deinit) struct map indexes = {0};
    VECTOR_EACH (sample, &profile->samples) {
        if (!sample->step ||
            references_step(&model->ownership->references, sample->step)->kind == MANAGED_GARBAGE)
            continue;
        const struct claim_step *step = &model->ownership->claims->steps.items[sample->step];
        add_to_group(&indexes,
                     (struct site_group){PROFILED | sample->stack, step->owner,
                                         filter->with_steps ? step->path_step
                                                            : path_tree_root_of(step->owner),
                                         weigh(model, sample->range, profile->sample_bytes)},
                     out);
    }
}

void sites_count(const struct model *model, const struct site_filter *filter, site_group_list *out)
{
    if (filter->is_of_profile) {
        count_profile(model, filter, out);
        return;
    }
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
            add_to_group(&indexes,
                         (struct site_group){allocation->site, owner, step,
                                             weigh(model, allocation->range,
                                                   i ? 0 : recording->header.sample_bytes)},
                         out);
        }
    }
}
