/* `owners`: all of them, or the tree below one. */
#include "inspector/cli/commands.h"

static void describe_tally(const struct tally *tally, json_t *out)
{
    put_number(out, "blocks", tally->blocks);
    put_number(out, "bytes", tally->bytes);
    put_number(out, "resident_bytes", tally->resident_bytes);
    put_number(out, "mapped_bytes", tally->mapped_bytes);
    put_number(out, "file_bytes", tally->file_bytes);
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
        put_text(row, "root", roots_kind_name(owner));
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

/* The least that a place needs to be among the TOP heaviest. A parent has no less than its child.
 */
static uint64_t find_threshold(const struct places *places, uint32_t owner, size_t top,
                               size_t *count)
{
    VECTOR(uint64_t) weights = {0};
    for (size_t i = 1; i < places->list.count; i++)
        if (places->list.items[i].owner == owner && places->list.items[i].total.bytes)
            VECTOR_PUSH(&weights, places->list.items[i].total.bytes);
    VECTOR_SORT(&weights, compare_descending);
    uint64_t threshold = weights.count > top ? weights.items[top - 1] : 1;
    *count = weights.count;
    VECTOR_DEINIT(&weights);
    return threshold;
}

/* Adds a row for each of the owner's places that has THRESHOLD bytes or more. */
static void add_tree(const struct ownership *ownership, uint32_t owner, uint64_t threshold,
                     struct result *result)
{
    const struct place *places = ownership->places.list.items;
    const char *name = ownership->roots.owners.items[owner].name;
    CLEANUP(string_list_deinit) string_list path = {0};
    VECTOR(uint32_t) waiting = {0};
    VECTOR_PUSH(&waiting, places_of_owner(owner));
    while (waiting.count) {
        const struct place *place = &places[waiting.items[--waiting.count]];
        if (place->total.bytes < threshold)
            continue;
        while (path.count > place->depth)
            free(path.items[--path.count]);
        VECTOR_PUSH(&path, place->depth ? places_label(place, ownership->types) : xstrdup(name));
        json_t *row = result_add_row(result);
        put_text(row, "owner", name);
        put_texts(row, "path", &path);
        bool is_java = place->depth ? !places_native_depth(place)
                                    : ownership->roots.owners.items[owner].is_java;
        put_text(row, "kind", is_java ? "java" : "native");
        put_text(row, "type",
                 types_name(ownership->types, is_java ? place->holder_type : place->key.type));
        describe_tally(&place->total, row);
        put_number(row, "own_blocks", place->own.blocks);
        put_number(row, "own_bytes", place->own.bytes);
        put_number(row, "own_resident_bytes", place->own.resident_bytes);
        if (place->depth && place->next_sibling)
            VECTOR_PUSH(&waiting, place->next_sibling);
        if (place->first_child)
            VECTOR_PUSH(&waiting, place->first_child);
    }
    VECTOR_DEINIT(&waiting);
}

static void list_tree(const struct ownership *ownership, uint32_t owner, size_t top,
                      struct result *result)
{
    size_t count;
    put_text(result->extras, "owner", ownership->roots.owners.items[owner].name);
    describe_tally(ownership_total(ownership, owner), result->total);
    add_tree(ownership, owner, find_threshold(&ownership->places, owner, top, &count), result);
    result->omitted_rows = count - json_array_size(result->rows);
}

/* The whole trees of the TOP heaviest owners. */
static void list_trees(const struct ownership *ownership, size_t top, struct result *result)
{
    const struct place *places = ownership->places.list.items;
    struct tally all = {0};
    size_t count = 0;
    for (uint32_t at = places[0].first_child; at; at = places[at].next_sibling) {
        if (!is_listed(ownership, places[at].owner))
            continue;
        tally_add(&all, &places[at].total);
        if (count++ < top)
            add_tree(ownership, places[at].owner, 1, result);
    }
    describe_tally(&all, result->total);
    result->omitted_rows = count - MIN(count, top);
}

struct error *command_owners(const struct request *request, struct result *result)
{
    const struct ownership *ownership = request->model->ownership;
    result->view = &view_owners;
    if (!describe_allocator(request->model, result))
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
