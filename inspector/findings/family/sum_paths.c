#include "inspector/findings/family/sum_paths.h"

static void subtract(uint64_t *left, uint64_t bytes)
{
    *left -= MIN(*left, bytes);
}

static struct tally count_own(struct tally tally, const struct shares *shares, uint32_t step)
{
    const struct share *blocks = &shares->blocks[step], *mappings = &shares->mappings[step],
                       *objects = &shares->objects[step];
    uint64_t of_objects = objects->repeated_bytes + objects->copied_bytes;
    uint64_t mapped = mappings->repeated_bytes + mappings->copied_bytes;
    subtract(&tally.blocks, blocks->inherited_blocks);
    subtract(&tally.bytes,
             blocks->inherited_bytes + mappings->inherited_bytes + objects->inherited_bytes);
    subtract(&tally.resident_bytes,
             blocks->repeated_bytes + blocks->copied_bytes + mapped + of_objects);
    subtract(&tally.objects, objects->inherited_blocks);
    subtract(&tally.object_bytes, objects->inherited_bytes);
    subtract(&tally.object_resident_bytes, of_objects);
    subtract(&tally.mapped_bytes, mappings->inherited_bytes);
    subtract(&tally.mapped_resident_bytes, mapped);
    return tally;
}

static char *make_key(const struct ownership *ownership, const struct path_step *step,
                      uint32_t parent)
{
    const struct identity *owner = &ownership->roots.owners.items[step->owner].identity;
    const char *type = types_name(ownership->types, step->key.type);
    if (!step->depth)
        return format_text("%d %" PRIu64 " %s!%s", owner->kind, owner->words.start,
                           owner->module ? owner->module : "", owner->name ? owner->name : "");
    /* A collection's label begins with its count, which differs between processes. */
    if (type && !step->native_depth)
        type += strspn(type, "0123456789,");
    return format_text("below %u %u %d %" PRIu64 " %s", parent, step->key.field, step->key.weak,
                       step->smallest == step->largest ? step->largest : 0, type ? type : "");
}

static void describe(struct summed_paths *sums, struct summed_step *sum,
                     const struct ownership *ownership, const struct path_step *step)
{
    const struct owner *root = &ownership->roots.owners.items[step->owner];
    AUTO_FREE char *type = ownership_step_type(ownership, step);
    sum->language = ownership_step_language(ownership, step);
    sum->type = names_keep(&sums->types, type);
    sum->field = step->depth && step->is_typed
                     ? names_keep(&sums->types, types_name(ownership->types, step->key.type))
                     : NULL;
    free(sum->label);
    sum->label = step->depth ? path_tree_label(&ownership->path_tree, step, ownership->types)
                             : identity_label(&root->identity, &root->threads);
    if (step->depth)
        return;
    identity_deinit(&sum->owner);
    sum->owner = identity_copy(&root->identity);
    sum->root_kind = root->root_kind;
    sum->variable = names_keep(&sums->types, root->variable);
    string_list_deinit(&sum->heaviest_path);
    ownership_heaviest_path(ownership, step->owner, &sum->heaviest_path);
}

void summed_paths_add(struct summed_paths *sums, uint32_t member, const struct ownership *ownership,
                      const struct shares *shares)
{
    const struct path_step *steps = ownership->path_tree.list.items;
    uint32_t count = (uint32_t)ownership->path_tree.list.count;
    AUTO_FREE struct tally *totals = xcalloc(count, sizeof *totals);
    AUTO_FREE uint32_t *numbers = xcalloc(count, sizeof *numbers);
    if (!sums->list.count) {
        names_intern(&sums->keys, "");
        VECTOR_PUSH(&sums->list, (struct summed_step){0});
    }
    /* A step comes after its parent. */
    for (uint32_t i = count; i-- > 1;) {
        struct tally own = count_own(steps[i].own, shares, i);
        tally_add(&totals[i], &own);
        tally_add(&totals[steps[i].key.parent], &totals[i]);
    }
    for (uint32_t i = 1; i < count; i++) {
        if (steps[i].owner == ownership->lost_owner ||
            !(steps[i].depth ? totals[i].bytes + totals[i].resident_bytes : steps[i].total.bytes))
            continue;
        uint32_t parent = numbers[steps[i].key.parent];
        AUTO_FREE char *key = make_key(ownership, &steps[i], parent);
        numbers[i] = names_intern(&sums->keys, key);
        if (numbers[i] == sums->list.count)
            VECTOR_PUSH(&sums->list, (struct summed_step){parent, .depth = steps[i].depth});
        struct summed_step *sum = &sums->list.items[numbers[i]];
        struct tally own = count_own(steps[i].own, shares, i);
        tally_add(&sum->own, &own);
        tally_add(&sum->total, &totals[i]);
        if (!sum->label || totals[i].bytes > sum->label_bytes)
            describe(sums, sum, ownership, &steps[i]);
        sum->label_bytes = MAX(sum->label_bytes, totals[i].bytes);
        if (!steps[i].depth) {
            portions_pass_on(&sum->portions, steps[i].total.bytes - totals[i].bytes);
            portions_add(&sum->portions, member, totals[i].bytes);
            tally_add(&sums->list.items[0].total, &totals[i]);
        }
    }
}

struct weight {
    uint64_t bytes;
    uint32_t step;
};

static int compare_weights(const void *left, const void *right)
{
    return COMPARE(((const struct weight *)left)->bytes, ((const struct weight *)right)->bytes);
}

void summed_paths_finish(struct summed_paths *sums)
{
    if (!sums->list.count)
        VECTOR_PUSH(&sums->list, (struct summed_step){0});
    struct summed_step *steps = sums->list.items;
    VECTOR(struct weight) order = {0};
    for (uint32_t i = (uint32_t)sums->list.count; i-- > 1;)
        VECTOR_PUSH(&order, (struct weight){steps[i].total.bytes, i});
    VECTOR_SORT(&order, compare_weights);
    VECTOR_EACH (next, &order) {
        struct summed_step *step = &steps[next->step];
        step->next_sibling = steps[step->parent].first_child;
        steps[step->parent].first_child = next->step;
    }
    VECTOR_DEINIT(&order);
}

void summed_paths_deinit(struct summed_paths *sums)
{
    VECTOR_EACH (step, &sums->list) {
        free(step->label);
        identity_deinit(&step->owner);
        string_list_deinit(&step->heaviest_path);
        VECTOR_DEINIT(&step->portions);
    }
    VECTOR_DEINIT(&sums->list);
    names_deinit(&sums->keys);
    names_deinit(&sums->types);
}

/* The owner of the heaviest step that has this name, or 0. */
static uint32_t find_by_step(const struct summed_paths *sums, const char *text)
{
    const struct summed_step *steps = sums->list.items;
    uint32_t best = 0;
    for (uint32_t at = 1; at < sums->list.count; at++)
        if (steps[at].depth && (!best || steps[at].total.bytes > steps[best].total.bytes) &&
            (strcmp(steps[at].label, text) == 0 ||
             (steps[at].field && strcmp(steps[at].field, text) == 0)))
            best = at;
    while (steps[best].depth)
        best = steps[best].parent;
    return best;
}

struct error *summed_paths_find(const struct summed_paths *sums, const char *text, uint32_t *out)
{
    const struct summed_step *steps = sums->list.items;
    CLEANUP(owner_matches_deinit) struct owner_matches matches = {0};
    for (uint32_t at = steps[0].first_child; at; at = steps[at].next_sibling) {
        AUTO_FREE char *name = identity_name(&steps[at].owner);
        bool is_variable = steps[at].variable && strcmp(steps[at].variable, text) == 0;
        enum owner_match match = strcmp(steps[at].label, text) == 0 ? MATCH_WHOLE
                                 : is_variable                      ? MATCH_SYMBOL
                                               : ownership_match_name(name, text);
        if (owner_matches_add(&matches, match, name))
            *out = at;
    }
    uint32_t above = matches.count && matches.best != MATCH_PART ? 0 : find_by_step(sums, text);
    if (!above)
        return owner_matches_check(&matches, text);
    *out = above;
    return NULL;
}
