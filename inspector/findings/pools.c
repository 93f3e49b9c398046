#include "inspector/findings/pools.h"

#include "base/units.h"

static void add_to_group(struct block_group *group, struct range range, uint64_t buffers,
                         const struct model *model)
{
    group->example = group->example ? group->example : range.start;
    group->direct_blocks = group->blocks += buffers;
    group->direct_bytes = group->bytes += range_size(range);
    group->resident_bytes += snapshot_resident_bytes(model->blocks->snapshot, range);
}

static int compare_groups(const void *left, const void *right)
{
    const struct block_group *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : COMPARE(first->example, second->example);
}

static void count_part(const struct model *model, const struct pool_part *part, uint64_t size,
                       struct map *indexes, struct block_groups *out)
{
    uint64_t stride = !indexes && size ? size : range_size(part->range);
    for (uint64_t at = part->range.start; at < part->range.end; at += stride) {
        uint32_t index = indexes ? map_get(indexes, size) : MAP_ABSENT;
        if (index == MAP_ABSENT) {
            index = (uint32_t)out->groups.count;
            VECTOR_PUSH(&out->groups, (struct block_group){size, TYPE_NONE, .stack = NO_STACK});
        }
        if (indexes)
            map_put(indexes, size, index);
        add_to_group(&out->groups.items[index], (struct range){at, at + stride},
                     stride == size ? 1 : part->buffers, model);
    }
    add_to_group(&out->total, part->range, part->buffers, model);
}

void pools_count_lost(const struct model *model, const struct block_filter *filter, bool singly,
                      struct block_groups *out)
{
    const struct pools *pools = model_pools(model);
    *out = (struct block_groups){0};
    if (!pools || (filter->type && !strstr(pools->managed->terms->buffer, filter->type)))
        return;
    CLEANUP(map_deinit) struct map indexes = {0};
    VECTOR_EACH (chunk, &pools->chunks) {
        POOLS_EACH_PART (part, pools, chunk) {
            uint64_t size = range_size(part->range) / MAX(part->buffers, 1);
            if (part->state == PART_LOST && size >= filter->smallest && size <= filter->largest)
                count_part(model, part, part->has_sizes ? size : 0, singly ? NULL : &indexes, out);
        }
    }
    VECTOR_SORT(&out->groups, compare_groups);
}

void pools_add_note(const struct model *model, string_list *notes)
{
    const struct pools *pools = model_pools(model);
    if (pools && pools->managed->forgotten_bytes && ownership_proves_loss(model->ownership))
        string_list_add(
            notes,
            "%s still counts %s of chunks that nothing leads to, so their buffers were "
            "dropped without %s. Such a chunk is a lost block, unless it has a cleaner. "
            "Then it awaits a GC, or a GC has freed it.",
            pools->managed->terms->name, units_size(pools->managed->forgotten_bytes).text,
            pools->managed->terms->release);
}

static int compare_samples(const void *left, const void *right)
{
    const struct pool_sample *first = left, *second = right;
    int order = COMPARE(second->count, first->count);
    return order ? order : COMPARE(first->stack, second->stack);
}

void pools_find_samples(const struct model *model, uint32_t owner, struct pool_samples *out)
{
    const struct ownership *ownership = model->ownership;
    const struct pools *pools = model_pools(model);
    CLEANUP(map_deinit) struct map indexes = {0};
    *out = (struct pool_samples){0};
    if (!pools)
        return;
    VECTOR_EACH (sample, &pools->managed->samples) {
        if (owner != (sample->step ? ownership->claims->steps.items[sample->step].owner
                                   : ownership->lost_owner))
            continue;
        if (map_get(&indexes, sample->stack) == MAP_ABSENT) {
            map_put(&indexes, sample->stack, (uint32_t)out->list.count);
            VECTOR_PUSH(&out->list, (struct pool_sample){sample->step, sample->stack, 0});
        }
        out->list.items[map_get(&indexes, sample->stack)].count += sample->count;
        out->count += sample->count;
    }
    VECTOR_SORT(&out->list, compare_samples);
}

void pool_samples_deinit(struct pool_samples *samples)
{
    VECTOR_DEINIT(&samples->list);
}
