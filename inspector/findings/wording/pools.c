/* The sentences on a pool's buffers: those that a root holds, the lost ones, and the unused rest.
 */
#include "inspector/findings/pools.h"
#include "base/text.h"
#include "base/units.h"
#include "inspector/findings/wording/wording.h"

enum { MAX_LISTED = 3 };

static const struct pool_terms *terms_of(const struct wording *wording)
{
    return wording->model->ownership->claims->pools.managed->terms;
}

static const struct source_frame *leading_frame(const struct wording *wording,
                                                const struct pool_sample *sample)
{
    const struct pool_stack *stack =
        &model_pools(wording->model)->managed->stacks.items[sample->stack];
    return &stack->frames.items[stack->leading];
}

/* Stacks that differ only in their outer frames count together. Returns false if there are none. */
static bool name_takers(struct wording *wording, uint32_t owner)
{
    CLEANUP(pool_samples_deinit) struct pool_samples samples;
    CLEANUP(names_deinit) struct names places = {0};
    CLEANUP(string_list_deinit) string_list parts = {0};
    pools_find_samples(wording->model, owner, &samples);
    if (!samples.count)
        return false;
    AUTO_FREE uint64_t *counts = xcalloc(samples.list.count, sizeof *counts);
    VECTOR_EACH (sample, &samples.list) {
        const struct source_frame *frame = leading_frame(wording, sample);
        const char *function = frame->function ? frame->function : "an unknown method";
        AUTO_FREE char *place = frame->file && frame->line
                                    ? format_text("%s (%s:%d)", function, frame->file, frame->line)
                                    : xstrdup(function);
        counts[names_intern(&places, place)] += sample->count;
    }
    while (parts.count < MIN(places.list.count, MAX_LISTED)) {
        size_t most = 0;
        for (size_t i = 1; i < places.list.count; i++)
            most = counts[i] > counts[most] ? i : most;
        string_list_add(&parts, "%s by %s", units_count(counts[most]).text,
                        places.list.items[most]);
        counts[most] = 0;
    }
    AUTO_FREE char *list = string_list_join(&parts, "; ");
    string_list_add(&wording->detail,
                    "%s has kept a sample of %s, which shows who took them: %s. It is only a "
                    "sample, so other code may have taken the rest.",
                    terms_of(wording)->sampler, units_of(samples.count, "stack").text, list);
    return true;
}

static void describe_sizes(struct wording *wording, const struct block_groups *groups)
{
    CLEANUP(string_list_deinit) string_list parts = {0};
    VECTOR_EACH (group, &groups->groups)
        if (parts.count < MAX_LISTED)
            string_list_add(&parts, "%s in %s of %s%s", units_size(group->bytes).text,
                            units_of(group->blocks, "buffer").text,
                            units_of(group->bytes / MAX(group->blocks, 1), "byte").text,
                            group->size ? "" : " on average");
    AUTO_FREE char *list = string_list_join(&parts, "; ");
    string_list_add(&wording->detail, "%s%s.", list,
                    groups->groups.count > MAX_LISTED ? "; and other sizes" : "");
}

void wording_write_lost_buffers(struct wording *wording)
{
    const struct pool_terms *terms = terms_of(wording);
    const char *remedy = doubts_remedy(&wording->model->doubts);
    struct short_text count = units_of(wording->finding->count, terms->buffer);
    CLEANUP(block_groups_deinit) struct block_groups groups;
    pools_count_lost(wording->model, &ALL_BLOCKS, false, &groups);
    describe_sizes(wording, &groups);
    if (wording->finding->verdict != VERDICT_LOST) {
        wording->summary = format_text("unexplained: %s for which no holder was found", count.text);
        string_list_add(&wording->advice,
                        "The snapshot is approximate, so it may lack the holders. To be sure, %s.",
                        remedy ? remedy : "run whymem again");
        return;
    }
    wording->summary =
        format_text("lost: %s that the program dropped without %s", count.text, terms->release);
    if (name_takers(wording, wording->model->ownership->lost_owner))
        string_list_add(&wording->advice,
                        "Follow the buffers from there, and call %s on every path, including those "
                        "of errors. `leaks` shows the whole stacks.",
                        terms->release);
    else
        string_list_add(&wording->advice,
                        "Look for a path without %s in the code that takes buffers of these sizes. "
                        "%s has kept no stack for them. %s",
                        terms->release, terms->sampler, terms->more_samples);
}

static void write_unused(struct wording *wording)
{
    const struct pools *pools = &wording->model->ownership->claims->pools;
    const struct tally *totals = pools->totals;
    uint64_t handed_out = totals[PART_HELD].bytes + totals[PART_LOST].bytes, all = 0;
    for (enum part_state state = 0; state < PART_STATE_COUNT; state++)
        all += totals[state].bytes;
    wording->summary =
        format_text("retained by %s: not in use, and no leak", terms_of(wording)->name);
    string_list_add(&wording->detail,
                    "The pool has %s in %s. Of that, %s is handed out, %s is in thread caches, and "
                    "%s is free.",
                    units_size(all).text, units_of(pools->chunks.count, "chunk").text,
                    units_size(handed_out).text, units_size(totals[PART_CACHED].bytes).text,
                    units_size(totals[PART_FREE].bytes).text);
    if (totals[PART_MOVING].bytes)
        string_list_add(&wording->detail,
                        "Running threads may have been taking or releasing the other %s.",
                        units_size(totals[PART_MOVING].bytes).text);
    if (wording->finding->bytes < MAX(64 * MIB, wording->model->regions->resident_bytes / 10))
        wording_say_harmless(wording, "the pool will use it again");
    else
        string_list_add(&wording->advice, "%s", terms_of(wording)->free_advice);
}

void wording_describe_buffers(struct wording *wording, uint32_t owner)
{
    const struct tally *total = &wording->finding->total;
    string_list_add(&wording->detail, "%s is in %s, counted as the pool rounds their sizes.",
                    units_size(total->buffer_bytes).text,
                    units_of(total->buffers, terms_of(wording)->buffer).text);
    name_takers(wording, owner);
}

bool wording_write_pooled(struct wording *wording, uint32_t owner)
{
    const struct finding *finding = wording->finding;
    if (finding->root->is_pool) {
        write_unused(wording);
        return true;
    }
    if (2 * finding->total.buffer_bytes <= finding->total.bytes)
        return false;
    AUTO_FREE char *name = text_quote(finding->root->name);
    bool is_garbage = finding->verdict == VERDICT_AWAITING_GC;
    wording->summary = concat(is_garbage ? "awaiting a GC, and held only by " : "held by ",
                              finding->path.items[0], NULL);
    wording_describe_buffers(wording, owner);
    if (is_garbage)
        string_list_add(&wording->advice,
                        "Unless a finalizer or a cleaner calls %s, these buffers will be lost.",
                        terms_of(wording)->release);
    else
        string_list_add(&wording->advice,
                        "`diff --for 1m` shows whether it still grows. If so, check what takes "
                        "buffers out of it and calls %s, or give it a size limit. `owners %s` "
                        "shows what it holds.",
                        terms_of(wording)->release, name);
    return true;
}
