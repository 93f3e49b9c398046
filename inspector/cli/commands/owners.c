/* `owners`: all of them, or the tree below one. */
#include "inspector/cli/commands.h"
#include "inspector/findings/lookup.h"
#include "inspector/findings/step_types.h"

void describe_tally(const struct tally *tally, json_t *out)
{
    put_number(out, "blocks", tally->blocks);
    put_number(out, "bytes", tally->bytes);
    put_number(out, "resident_bytes", tally->resident_bytes);
    put_number(out, "mapped_bytes", tally->mapped_bytes);
    put_number(out, "buffers", tally->buffers);
    put_number(out, "file_bytes", tally->file_bytes);
    put_number(out, "objects", tally->objects);
    put_number(out, "unused_bytes", tally->unused_bytes);
    put_number(out, "object_bytes", tally->object_bytes);
}

void describe_own_tally(const struct tally *own, json_t *out)
{
    put_number(out, "own_blocks", own->blocks);
    put_number(out, "own_objects", own->objects);
    put_number(out, "own_bytes", own->bytes);
    put_number(out, "own_resident_bytes", own->resident_bytes);
}

static bool is_listed(const struct ownership *ownership, uint32_t owner)
{
    return owner != ownership->lost_owner && ownership_total(ownership, owner)->bytes;
}

static void list_owners(const struct ownership *ownership, struct result *result)
{
    struct tally all = {0};
    for (uint32_t number = 0; number < ownership->roots.owners.count; number++) {
        const struct owner *owner = &ownership->roots.owners.items[number];
        const struct tally *total = ownership_total(ownership, number);
        if (!is_listed(ownership, number))
            continue;
        CLEANUP(string_list_deinit) string_list path = {0};
        ownership_heaviest_path(ownership, number, &path);
        json_t *row = result_add_row(result);
        put_text(row, "owner", owner->name);
        put_text(row, "root", owner->root_kind);
        put_texts(row, "path", &path);
        describe_tally(total, row);
        tally_add(&all, total);
    }
    describe_tally(&all, result->total);
    result_sort_rows(result, "bytes");
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Whether AT is on the way from the root to FOCUS, or below FOCUS. */
static bool is_in_line(const struct path_tree *path_tree, uint32_t at, uint32_t focus)
{
    const struct path_step *steps = path_tree->list.items;
    if (steps[at].owner != steps[focus].owner)
        return false;
    while (steps[at].depth > steps[focus].depth)
        at = steps[at].key.parent;
    while (steps[focus].depth > steps[at].depth)
        focus = steps[focus].key.parent;
    return at == focus;
}

/* The bytes that a step needs to be among the TOP heaviest. Its parent then is too. */
static uint64_t find_threshold(const struct path_tree *path_tree, uint32_t focus, size_t top,
                               size_t *count)
{
    VECTOR(uint64_t) weights = {0};
    for (uint32_t i = 1; i < path_tree->list.count; i++)
        if (path_tree->list.items[i].total.bytes && is_in_line(path_tree, i, focus))
            VECTOR_PUSH(&weights, path_tree->list.items[i].total.bytes);
    VECTOR_SORT(&weights, compare_descending);
    uint64_t threshold = weights.count > top ? weights.items[top - 1] : 1;
    *count = weights.count;
    VECTOR_DEINIT(&weights);
    return threshold;
}

static void describe_step(const struct ownership *ownership, const struct path_step *step,
                          const string_list *path, json_t *row)
{
    const struct owner *root = &ownership->roots.owners.items[step->owner];
    AUTO_FREE char *type = ownership_step_type(ownership, step);
    put_text(row, "owner", root->name);
    put_texts(row, "path", path);
    put_text(row, "kind", ownership_step_language(ownership, step));
    put_text(row, "type", type);
    if (step->typed.is_collection)
        put_number(row, "elements", path_step_object_count(step));
    else
        put_unknown(row, "elements");
    describe_tally(&step->total, row);
    describe_own_tally(&step->own, row);
}

static json_t *describe_types(const struct ownership *ownership, const step_type_list *types,
                              uint32_t step)
{
    json_t *array = json_array();
    for (size_t i = step_types_find(types, step); i < types->count && types->items[i].step == step;
         i++) {
        json_t *object = json_object();
        put_text(object, "type", types_name(ownership->types, types->items[i].type));
        put_number(object, "blocks", types->items[i].blocks);
        put_number(object, "bytes", types->items[i].bytes);
        put_number(object, "resident_bytes", types->items[i].resident_bytes);
        json_array_append_new(array, object);
    }
    return array;
}

/* Adds a row for each step that is in line with FOCUS and has THRESHOLD bytes or more. */
static void add_tree(const struct ownership *ownership, const step_type_list *types, uint32_t focus,
                     uint64_t threshold, struct result *result)
{
    const struct path_step *steps = ownership->path_tree.list.items;
    const struct owner *root = &ownership->roots.owners.items[steps[focus].owner];
    CLEANUP(string_list_deinit) string_list path = {0};
    VECTOR(uint32_t) waiting = {0};
    VECTOR_PUSH(&waiting, path_tree_root_of(steps[focus].owner));
    while (waiting.count) {
        uint32_t at = waiting.items[--waiting.count];
        const struct path_step *step = &steps[at];
        if (step->total.bytes < threshold)
            continue;
        if (step->depth && step->next_sibling)
            VECTOR_PUSH(&waiting, step->next_sibling);
        if (!is_in_line(&ownership->path_tree, at, focus))
            continue;
        while (path.count > step->depth)
            free(path.items[--path.count]);
        VECTOR_PUSH(&path, step->depth
                               ? path_tree_label(&ownership->path_tree, step, ownership->types)
                               : identity_label(&root->identity, &root->threads));
        json_t *row = result_add_row(result);
        describe_step(ownership, step, &path, row);
        if (step->is_typed)
            json_object_set_new(row, "own_types", describe_types(ownership, types, at));
        if (step->first_child)
            VECTOR_PUSH(&waiting, step->first_child);
    }
    VECTOR_DEINIT(&waiting);
}

static void list_tree(const struct ownership *ownership, uint32_t focus, size_t top,
                      struct result *result)
{
    const struct path_step *step = &ownership->path_tree.list.items[focus];
    AUTO_FREE char *label =
        step->depth ? path_tree_label(&ownership->path_tree, step, ownership->types) : NULL;
    size_t count;
    put_text(result->extras, "owner", ownership->roots.owners.items[step->owner].name);
    put_text(result->extras, "step", label);
    describe_tally(&step->total, result->total);
    step_type_list types = {0};
    step_types_count(ownership, &types);
    add_tree(ownership, &types, focus, find_threshold(&ownership->path_tree, focus, top, &count),
             result);
    VECTOR_DEINIT(&types);
    result->omitted_rows = count - json_array_size(result->rows);
}

static const char *command_for(const struct finding *finding)
{
    switch (finding->cause) {
    case CAUSE_FREE:
    case CAUSE_NO_SEARCH:
        return "heap";
    case CAUSE_STACKS:
        return "threads";
    case CAUSE_UNREACHED:
        return "leaks";
    case CAUSE_GARBAGE:
        return "objects";
    case CAUSE_OUTSIDE:
        return "why";
    default:
        return "maps";
    }
}

/* Memory that no pointer holds, such as a mapped file, is a tree of one step. */
static void list_finding(const struct finding *finding, struct result *result)
{
    const struct tally tally = {.blocks = finding->cause == CAUSE_UNREACHED ? finding->count : 0,
                                .bytes = finding->allocated_bytes,
                                .resident_bytes = finding->outside ? 0 : finding->bytes};
    AUTO_FREE char *name = identity_name(&finding->owner);
    json_t *row = result_add_row(result);
    put_text(row, "owner", name);
    put_texts(row, "path", &(string_list){&name, 1, 1});
    describe_tally(&tally, row);
    describe_tally(&tally, result->total);
    put_text(result->extras, "owner", name);
    put_text(result->extras, "see", command_for(finding));
}

/* The whole trees of the TOP heaviest owners. */
static void list_trees(const struct ownership *ownership, size_t top, struct result *result)
{
    const struct path_step *path_tree = ownership->path_tree.list.items;
    struct tally all = {0};
    size_t count = 0;
    step_type_list types = {0};
    step_types_count(ownership, &types);
    for (uint32_t at = path_tree[0].first_child; at; at = path_tree[at].next_sibling) {
        if (!is_listed(ownership, path_tree[at].owner))
            continue;
        tally_add(&all, &path_tree[at].total);
        if (count++ < top)
            add_tree(ownership, &types, at, 1, result);
    }
    VECTOR_DEINIT(&types);
    describe_tally(&all, result->total);
    result->omitted_rows = count - MIN(count, top);
}

struct error *command_owners(const struct request *request, struct result *result)
{
    const struct ownership *ownership = request->model->ownership;
    result->view = &view_owners;
    if (!describe_allocator(request->model, ownership, result))
        return NULL;
    if (!request->argument_count && options_want_stacks(request->options)) {
        result->view = &view_owner_tree;
        list_trees(ownership, request->top, result);
        return NULL;
    }
    if (!request->argument_count) {
        list_owners(ownership, result);
        return NULL;
    }
    AUTO_FREE char *name = request_joined_arguments(request);
    CLEANUP(lookup_deinit) struct lookup lookup;
    TRY(lookup_init(&lookup, request->model, name));
    result->view = &view_owner_tree;
    if (lookup.step)
        list_tree(ownership, lookup.step, request->top, result);
    else
        list_finding(lookup.finding, result);
    return NULL;
}
