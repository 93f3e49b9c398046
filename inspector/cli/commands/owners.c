/* `owners`: all of them, or the tree below one. */
#include "inspector/cli/commands.h"

static void describe_tally(const struct tally *tally, json_t *out)
{
    put_number(out, "blocks", tally->blocks);
    put_number(out, "bytes", tally->bytes);
    put_number(out, "resident_bytes", tally->resident_bytes);
    put_number(out, "mapped_bytes", tally->mapped_bytes);
    put_number(out, "file_bytes", tally->file_bytes);
    put_number(out, "objects", tally->objects);
    put_number(out, "object_bytes", tally->object_bytes);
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
        ownership_path(ownership, number, false, &path);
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

/* The bytes that a step needs to be among the TOP heaviest. Its parent then is too. */
static uint64_t find_threshold(const struct path_tree *path_tree, uint32_t owner, size_t top,
                               size_t *count)
{
    VECTOR(uint64_t) weights = {0};
    for (size_t i = 1; i < path_tree->list.count; i++)
        if (path_tree->list.items[i].owner == owner && path_tree->list.items[i].total.bytes)
            VECTOR_PUSH(&weights, path_tree->list.items[i].total.bytes);
    VECTOR_SORT(&weights, compare_descending);
    uint64_t threshold = weights.count > top ? weights.items[top - 1] : 1;
    *count = weights.count;
    VECTOR_DEINIT(&weights);
    return threshold;
}

/* Adds a row for each of the owner's steps that has THRESHOLD bytes or more. */
static void add_tree(const struct ownership *ownership, uint32_t owner, uint64_t threshold,
                     struct result *result)
{
    const struct path_step *path_tree = ownership->path_tree.list.items;
    const struct owner *root = &ownership->roots.owners.items[owner];
    CLEANUP(string_list_deinit) string_list path = {0};
    VECTOR(uint32_t) waiting = {0};
    VECTOR_PUSH(&waiting, path_tree_root_of(owner));
    while (waiting.count) {
        const struct path_step *path_step = &path_tree[waiting.items[--waiting.count]];
        if (path_step->total.bytes < threshold)
            continue;
        while (path.count > path_step->depth)
            free(path.items[--path.count]);
        VECTOR_PUSH(&path, path_step->depth ? path_tree_label(path_step, ownership->types)
                                            : identity_label(&root->identity, &root->threads));
        json_t *row = result_add_row(result);
        put_text(row, "owner", root->name);
        put_texts(row, "path", &path);
        bool is_managed = path_step->depth ? !path_step->native_depth : root->is_managed;
        put_text(row, "kind",
                 is_managed ? ownership->references.regions->managed->runtime->language_key
                            : "native");
        put_text(row, "type",
                 types_name(ownership->types,
                            is_managed ? path_step->holder_type : path_step->key.type));
        describe_tally(&path_step->total, row);
        put_number(row, "own_blocks", path_step->own.blocks);
        put_number(row, "own_bytes", path_step->own.bytes);
        put_number(row, "own_resident_bytes", path_step->own.resident_bytes);
        if (path_step->depth && path_step->next_sibling)
            VECTOR_PUSH(&waiting, path_step->next_sibling);
        if (path_step->first_child)
            VECTOR_PUSH(&waiting, path_step->first_child);
    }
    VECTOR_DEINIT(&waiting);
}

static void list_tree(const struct ownership *ownership, uint32_t owner, size_t top,
                      struct result *result)
{
    size_t count;
    put_text(result->extras, "owner", ownership->roots.owners.items[owner].name);
    describe_tally(ownership_total(ownership, owner), result->total);
    add_tree(ownership, owner, find_threshold(&ownership->path_tree, owner, top, &count), result);
    result->omitted_rows = count - json_array_size(result->rows);
}

/* The whole trees of the TOP heaviest owners. */
static void list_trees(const struct ownership *ownership, size_t top, struct result *result)
{
    const struct path_step *path_tree = ownership->path_tree.list.items;
    struct tally all = {0};
    size_t count = 0;
    for (uint32_t at = path_tree[0].first_child; at; at = path_tree[at].next_sibling) {
        if (!is_listed(ownership, path_tree[at].owner))
            continue;
        tally_add(&all, &path_tree[at].total);
        if (count++ < top)
            add_tree(ownership, path_tree[at].owner, 1, result);
    }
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
    uint32_t owner;
    TRY(ownership_find_owner(ownership, name, &owner));
    result->view = &view_owner_tree;
    list_tree(ownership, owner, request->top, result);
    return NULL;
}
