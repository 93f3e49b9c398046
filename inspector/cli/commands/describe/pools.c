#include "inspector/cli/commands/describe/pools.h"

#include "base/units.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/findings/findings.h"

static const char *const state_names[PART_STATE_COUNT] = {[PART_HELD] = "held",
                                                          [PART_CACHED] = "cached",
                                                          [PART_FREE] = "free",
                                                          [PART_MOVING] = "moving",
                                                          [PART_LOST] = "lost"};

json_t *describe_pool(const struct model *model)
{
    const struct pools *pools = model_pools(model);
    if (!pools)
        return json_null();
    json_t *out = json_object();
    uint64_t bytes = 0;
    put_text(out, "name", pools->managed->terms->name);
    put_number(out, "chunks", pools->chunks.count);
    for (enum part_state state = 0; state < PART_STATE_COUNT; state++) {
        json_t *part = json_object();
        put_number(part, "buffers", pools->totals[state].buffers);
        put_number(part, "bytes", pools->totals[state].bytes);
        put_number(part, "resident_bytes", pools->totals[state].resident_bytes);
        bool is_unproven = state == PART_LOST && !ownership_proves_loss(model->ownership);
        json_object_set_new(out, is_unproven ? "unexplained" : state_names[state], part);
        bytes += pools->totals[state].bytes;
    }
    put_number(out, "bytes", bytes);
    put_number(out, "forgotten_bytes", pools->managed->forgotten_bytes);
    return out;
}

void describe_pool_samples(const struct model *model, uint32_t owner, json_t *out)
{
    enum { MAX_STACKS = 10 };
    CLEANUP(pool_samples_deinit) struct pool_samples samples;
    pools_find_samples(model, owner, &samples);
    if (!samples.count)
        return;
    const struct managed_pools *pools = model_pools(model)->managed;
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(samples.list.count, MAX_STACKS); i++) {
        const struct pool_stack *stack = &pools->stacks.items[samples.list.items[i].stack];
        json_t *row = json_object(), *frames = json_array();
        VECTOR_EACH (frame, &stack->frames)
            frames_add(frames, model->regions->managed->runtime->language_key, frame, NULL);
        put_number(row, "samples", samples.list.items[i].count);
        json_object_set_new(row, "frames", frames);
        put_number(row, "leading_frame", stack->leading);
        put_flag(row, "complete", true);
        json_array_append_new(list, row);
    }
    put_text(out, "sampler", pools->terms->sampler);
    json_object_set_new(out, "sampled_stacks", list);
}

void describe_lost_buffers(const struct model *model, const struct block_group *group, json_t *row)
{
    const struct pool_terms *terms = model_pools(model)->managed->terms;
    uint64_t mean = group->bytes / MAX(group->blocks, 1);
    AUTO_FREE char *type = format_text("%s without %s", terms->buffer, terms->release);
    if (!group->size) {
        type = reconcat(type, type, ", ", units_of(mean, "byte").text, " on average", NULL);
        put_number(row, "mean_size", mean);
    }
    put_text(row, "type", type);
    put_text(row, "pool", terms->name);
}

void describe_pool_part(const struct model *model, uint64_t address, json_t *out)
{
    const struct pools *pools = model_pools(model);
    const struct pool_part *part = pools ? pools_find_part(pools, address) : NULL;
    if (!part)
        return;
    const struct ownership *ownership = model->ownership;
    const struct owner *owner =
        part->step
            ? &ownership->roots.owners.items[ownership->claims->steps.items[part->step].owner]
            : NULL;
    CLEANUP(string_list_deinit) string_list path = {0};
    if (owner)
        references_path(&ownership->references, part->step, &path);
    put_text(out, "verdict",
             verdict_name(owner                              ? verdict_of_owner(owner)
                          : ownership_proves_loss(ownership) ? VERDICT_LOST
                                                             : VERDICT_UNEXPLAINED));
    put_text(out, "owner", owner ? owner->name : NULL);
    put_texts(out, "path", &path);
}
