#include "inspector/findings/family/sum_findings.h"

#include "base/text.h"

static char *make_key(const struct finding *finding)
{
    const struct identity *owner = &finding->owner;
    const char *texts[] = {owner->module, owner->name, finding->files.name};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        texts[i] = texts[i] ? texts[i] : "";
    /* An owner's kind is only that of most of its memory. */
    return format_text("%d %d %d %d %zu %zu %s%s%s", finding->cause, finding->verdict,
                       finding->cause == CAUSE_OWNER ? KIND_COUNT : finding->kind, owner->kind,
                       strlen(texts[0]), strlen(texts[1]), texts[0], texts[1], texts[2]);
}

/* The offset of the field that its path begins with, if the owner is a structure whose fields have
 * no names. */
static uint32_t find_field(const struct model *model, const struct finding *finding)
{
    if (finding->cause != CAUSE_OWNER || !finding->root->is_structure)
        return MAP_ABSENT;
    const struct path_step *steps = model->ownership->path_tree.list.items;
    uint32_t owner = (uint32_t)(finding->root - model->ownership->roots.owners.items);
    uint64_t first = finding->field_steps.count ? finding->field_steps.items[0]
                                                : steps[path_tree_root_of(owner)].first_child;
    return steps[first].depth == 1 && steps[first].native_depth ? steps[first].key.field
                                                                : MAP_ABSENT;
}

/* 0 if the paths part. The counts and sizes in their steps may differ between processes. */
static size_t rate_paths(const string_list *first, const string_list *second)
{
    size_t rating = 1;
    for (size_t i = 1; i < MIN(first->count, second->count); i++) {
        AUTO_FREE char *left = text_pattern(first->items[i]),
                       *right = text_pattern(second->items[i]);
        if (strcmp(left, right) != 0)
            return 0;
        rating += strcmp(first->items[i], second->items[i]) == 0 ? 2 : 1;
    }
    return rating;
}

/* 0 if they are different findings. */
static size_t rate(const struct summed_finding *sum, const struct summed_finding *added)
{
    /* A table without a symbol is known by the words that are in use. */
    if (sum->owner.words.start > added->owner.words.end ||
        added->owner.words.start > sum->owner.words.end)
        return 0;
    if (!sum->is_part && !added->is_part)
        return 1;
    if (sum->field != MAP_ABSENT && added->field != MAP_ABSENT)
        return sum->field == added->field;
    return rate_paths(&sum->path, &added->path);
}

static struct summed_finding *find_or_add(struct summed_findings *sums, uint32_t member,
                                          const char *key, struct summed_finding added)
{
    uint32_t number = names_intern(&sums->keys, key);
    if (number == sums->first_by_key.count)
        VECTOR_PUSH(&sums->first_by_key, MAP_ABSENT);
    struct summed_finding *best = NULL;
    size_t best_rating = 0;
    for (uint32_t at = sums->first_by_key.items[number]; at != MAP_ABSENT;
         at = sums->list.items[at].next_alike) {
        struct summed_finding *sum = &sums->list.items[at];
        size_t rating = portions_end_with(&sum->portions, member) ? 0 : rate(sum, &added);
        best = rating > best_rating ? sum : best;
        best_rating = MAX(best_rating, rating);
    }
    if (best)
        return best;
    added.next_alike = sums->first_by_key.items[number];
    added.number = sums->first_by_key.items[number] = (uint32_t)sums->list.count;
    added.owner = identity_copy(&added.owner);
    added.path = (string_list){0};
    VECTOR_PUSH(&sums->list, added);
    return VECTOR_LAST(&sums->list);
}

static void add_amounts(struct summed_finding *sum, const struct finding *finding,
                        const struct share *share)
{
    uint64_t own = share_own_bytes(share);
    sum->bytes += own;
    sum->huge_zero_bytes += share_scale(finding->huge_zero_bytes, own, finding->bytes);
    sum->copied_bytes += share->copied_bytes;
    sum->object_bytes += share_scale(finding->total.object_resident_bytes, own, finding->bytes);
    if (finding->cause == CAUSE_OWNER || finding->cause == CAUSE_UNREACHED) {
        sum->allocated_bytes +=
            finding->allocated_bytes - MIN(finding->allocated_bytes, share->inherited_bytes);
        sum->count += finding->count - MIN(finding->count, share->inherited_blocks);
    } else if (finding->cause == CAUSE_FILES && share->repeated_bytes) {
        sum->allocated_bytes = MAX(MAX(sum->allocated_bytes, finding->allocated_bytes), sum->bytes);
        sum->count = MAX(sum->count, finding->count);
    } else {
        sum->allocated_bytes += share_scale(finding->allocated_bytes, own, finding->bytes);
        sum->count += finding->cause == CAUSE_STACKS
                          ? finding->count
                          : share_scale(finding->count, own, finding->bytes);
    }
}

const struct summed_finding *summed_findings_add(struct summed_findings *sums, uint32_t member,
                                                 const struct model *model,
                                                 const struct finding *finding,
                                                 const struct share *share)
{
    AUTO_FREE char *key = make_key(finding);
    const struct summed_finding added = {
        .cause = finding->cause,
        .verdict = finding->verdict,
        .owner = finding->owner,
        .path = finding->path,
        .is_part = finding->is_part,
        .is_runtimes_own = finding_is_runtimes_own(finding, model->regions->resident_bytes),
        .is_of_objects = finding->cause == CAUSE_OWNER && finding->root->is_managed &&
                         finding->root->rank != RANK_RUNTIME,
        .field = find_field(model, finding)};
    struct summed_finding *sum = find_or_add(sums, member, key, added);
    uint64_t own = share_own_bytes(share);
    portions_pass_on(&sum->portions, finding->bytes - own);
    if (!sum->portions.count || own > sum->example_bytes ||
        (own >= MIB && sum->example == sum->portions.items[0].member &&
         own > portion_weight(sum->portions.items))) {
        sum->example = member;
        sum->example_bytes = own;
        sum->kind = finding->kind;
        sum->field = added.field;
        string_list_deinit(&sum->path);
        VECTOR_EACH (step, &finding->path)
            VECTOR_PUSH(&sum->path, xstrdup(*step));
    }
    sum->is_part |= added.is_part;
    sum->is_runtimes_own &= added.is_runtimes_own;
    add_amounts(sum, finding, share);
    /* A worker has not lost the blocks that its parent lost before the fork. */
    if (finding->cause != CAUSE_UNREACHED || !sum->portions.count || own)
        portions_add(&sum->portions, member, own);
    if (share->copied_bytes)
        portions_add(&sums->copies, member, share->copied_bytes);
    sums->copied_by_kind[finding->kind] += share->copied_bytes;
    return sum;
}

static void add_copies(struct summed_findings *sums)
{
    struct summed_finding sum = {(uint32_t)sums->list.count, CAUSE_REST, VERDICT_HELD,
                                 .owner.kind = IDENTITY_UNSHARED, .portions = sums->copies};
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++) {
        sum.bytes += sums->copied_by_kind[kind];
        sum.kind = sums->copied_by_kind[kind] > sums->copied_by_kind[sum.kind] ? kind : sum.kind;
    }
    sum.allocated_bytes = sum.bytes;
    sum.count = sum.bytes / native_page_bytes();
    sums->copies = (portion_list){0};
    VECTOR_PUSH(&sums->list, sum);
}

bool summed_finding_is_cost_of_fork(const struct summed_finding *sum)
{
    return sum->owner.kind == IDENTITY_UNSHARED && sum->portions.count &&
           portions_largest(&sum->portions)->bytes < MIB;
}

static bool is_usual_cost(const struct summed_finding *sum)
{
    return summed_finding_is_common(sum) || summed_finding_is_cost_of_fork(sum) ||
           sum->is_runtimes_own || sum->cause == CAUSE_GARBAGE || sum->cause == CAUSE_FREE_SPACE;
}

static bool looks_like_leak(const struct summed_finding *sum)
{
    return sum->bytes >= MIB && (sum->verdict == VERDICT_LOST ||
                                 (sum->outside && !is_usual_cost(sum)) || sum->is_of_objects ||
                                 (sum->cause == CAUSE_OWNER && !sum->is_runtimes_own &&
                                  portions_outlier(&sum->portions)));
}

static int compare_sums(const void *left, const void *right)
{
    const struct summed_finding *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : COMPARE(first->number, second->number);
}

void summed_findings_finish(struct summed_findings *sums)
{
    add_copies(sums);
    VECTOR_SORT(&sums->list, compare_sums);
    /* A young leak goes before the usual costs that are not far larger. */
    struct summed_finding *list = sums->list.items;
    for (size_t i = 1; i < sums->list.count; i++) {
        struct summed_finding leak = list[i];
        size_t at = i;
        for (bool is_leak = looks_like_leak(&leak);
             is_leak && at && is_usual_cost(&list[at - 1]) && leak.bytes >= list[at - 1].bytes / 4;
             at--)
            list[at] = list[at - 1];
        list[at] = leak;
    }
}

void summed_findings_deinit(struct summed_findings *sums)
{
    VECTOR_EACH (sum, &sums->list) {
        identity_deinit(&sum->owner);
        string_list_deinit(&sum->path);
        VECTOR_DEINIT(&sum->portions);
    }
    VECTOR_DEINIT(&sums->list);
    names_deinit(&sums->keys);
    VECTOR_DEINIT(&sums->first_by_key);
    VECTOR_DEINIT(&sums->copies);
}
