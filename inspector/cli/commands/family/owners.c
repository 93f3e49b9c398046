/* `owners` on a family. */
#include "inspector/cli/commands/family/survey.h"

static void list_owners(const struct family *family, struct result *result)
{
    const struct summed_step *steps = family->paths.list.items;
    for (uint32_t at = steps[0].first_child; at; at = steps[at].next_sibling) {
        if (!steps[at].total.bytes && !steps[at].total.resident_bytes)
            continue;
        AUTO_FREE char *name = identity_name(&steps[at].owner);
        json_t *row = result_add_row(result);
        put_text(row, "owner", name);
        put_text(row, "root", steps[at].root_kind);
        put_texts(row, "path", &steps[at].heaviest_path);
        describe_tally(&steps[at].total, row);
        survey_describe_portions(family, &steps[at].portions, false, row);
    }
}

struct tree_listing {
    const struct summed_step *steps;
    const char *owner;
    uint64_t least_bytes;
    string_list path; /* borrows its labels */
    struct result *result;
};

static void add_step(struct tree_listing *listing, const struct summed_step *step)
{
    listing->path.count = step->depth;
    VECTOR_PUSH(&listing->path, step->label);
    json_t *row = result_add_row(listing->result);
    put_text(row, "owner", listing->owner);
    put_texts(row, "path", &listing->path);
    put_text(row, "kind", step->language);
    put_text(row, "type", step->type);
    describe_tally(&step->total, row);
    describe_own_tally(&step->own, row);
}

/* The step after AT in the tree of ROOT, parents first; 0 at the end. */
static uint32_t next_step(const struct summed_step *steps, uint32_t root, uint32_t at)
{
    if (steps[at].first_child)
        return steps[at].first_child;
    while (at != root && !steps[at].next_sibling)
        at = steps[at].parent;
    return at == root ? 0 : steps[at].next_sibling;
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Adds about the TOP heaviest steps, and returns how many others there are. */
static size_t add_tree(const struct summed_step *steps, uint32_t root, size_t top,
                       struct result *result)
{
    number_list weights = {0};
    for (uint32_t at = root; at; at = next_step(steps, root, at))
        VECTOR_PUSH(&weights, steps[at].total.bytes);
    VECTOR_SORT(&weights, compare_descending);
    AUTO_FREE char *name = identity_name(&steps[root].owner);
    struct tree_listing listing = {steps, name, weights.count > top ? weights.items[top - 1] : 0,
                                   .result = result};
    size_t omitted = 0;
    for (uint32_t at = root; at; at = next_step(steps, root, at)) {
        if (steps[at].total.bytes >= listing.least_bytes)
            add_step(&listing, &steps[at]);
        else
            omitted++;
    }
    VECTOR_DEINIT(&listing.path);
    VECTOR_DEINIT(&weights);
    return omitted;
}

static struct error *find_owner(const struct family *family, const char *text, uint32_t *out)
{
    if (!*text || text[strspn(text, "0123456789")])
        return summed_paths_find(&family->paths, text, out);
    uint64_t number = strtoull(text, NULL, 10);
    const struct summed_finding *sum = number && number <= family->findings.list.count
                                           ? &family->findings.list.items[number - 1]
                                           : NULL;
    if (!sum || sum->cause != CAUSE_OWNER)
        return error_create(ERROR_FAILED,
                            "`why` has no finding %s with a tree of pointers. `owners` lists the "
                            "owners that have one",
                            text);
    AUTO_FREE char *name = identity_name(&sum->owner);
    return summed_paths_find(&family->paths, name, out);
}

static struct error *list_tree(const struct request *request, const struct family *family,
                               struct result *result)
{
    const struct summed_step *steps = family->paths.list.items;
    AUTO_FREE char *text = request_joined_arguments(request);
    uint32_t root = 0;
    TRY(find_owner(family, text, &root));
    AUTO_FREE char *name = identity_name(&steps[root].owner);
    put_text(result->extras, "owner", name);
    put_unknown(result->extras, "step");
    survey_describe_portions(family, &steps[root].portions, false, result->extras);
    describe_tally(&steps[root].total, result->total);
    result->omitted_rows = add_tree(steps, root, request->top, result);
    return NULL;
}

static uint64_t count_unshared(const struct family *family)
{
    VECTOR_EACH (sum, &family->findings.list)
        if (sum->owner.kind == IDENTITY_UNSHARED && !summed_finding_is_cost_of_fork(sum))
            return sum->bytes;
    return 0;
}

struct error *command_family_owners(const struct request *request, struct result *result)
{
    const struct survey *survey;
    TRY(survey_require(request, &survey));
    const struct family *family = &survey->family;
    const struct summed_step *steps = family->paths.list.items;
    bool wants_trees = request->argument_count || options_want_stacks(request->options);
    result->view = wants_trees && family->has_owners ? &view_owner_tree : &view_owners;
    survey_describe_allocator(survey, family->has_owners, result);
    survey_describe(request, family, result);
    if (!family->has_owners)
        return NULL;
    if (request->argument_count)
        return list_tree(request, family, result);
    describe_tally(&steps[0].total, result->total);
    size_t count = 0;
    for (uint32_t at = steps[0].first_child; wants_trees && at; at = steps[at].next_sibling)
        if (count++ < request->top)
            add_tree(steps, at, SIZE_MAX, result);
    result->omitted_rows = count - MIN(count, request->top);
    if (!wants_trees)
        list_owners(family, result);
    put_number(result->total, "unshared_bytes", count_unshared(family));
    return NULL;
}
