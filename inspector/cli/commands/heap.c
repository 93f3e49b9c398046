/* `heap`, `blocks` and `leaks`: counts of the allocator's blocks. */
#include "inspector/cli/commands.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/cli/commands/describe/pools.h"
#include "inspector/findings/objects.h"
#include "inspector/findings/pinning.h"
#include "inspector/heap/trimmers.h"

void name_allocator(const struct heap *heap, json_t *out)
{
    const struct allocator *allocator = heap_main_allocator(heap);
    bool has_version = allocator == heap->provider.allocator && *heap->provider.version;
    put_text(out, "allocator", allocator_name(allocator));
    put_text(out, "allocator_version", has_version ? heap->provider.version : NULL);
}

static json_t *describe_pinning(const struct pinning_group *group)
{
    json_t *object = json_object();
    put_number(object, "blocks", group->blocks);
    put_number(object, "bytes", group->bytes);
    put_number(object, "pinned_bytes", group->pinned_bytes);
    return object;
}

void describe_retention(const struct model *model, const struct pinning *pinning, json_t *out)
{
    enum { MAX_GROUPS = 5 };
    json_t *parts = json_array(), *sizes = json_array(), *owners = json_array(), *object;
    VECTOR_EACH (part, &model->heap->free_parts) {
        json_array_append_new(parts, object = json_object());
        put_text(object, "allocator", part->allocator->name);
        put_text(object, "name", part->name);
        put_number(object, "bytes", part->bytes);
        put_number(object, "resident_bytes", part->resident_bytes);
    }
    for (size_t i = 0; i < MIN(pinning->by_size.count, MAX_GROUPS); i++) {
        json_array_append_new(sizes, object = describe_pinning(&pinning->by_size.items[i]));
        put_number(object, "size", pinning->by_size.items[i].key);
    }
    for (size_t i = 0; i < MIN(pinning->by_owner.count, MAX_GROUPS); i++) {
        json_array_append_new(owners, object = describe_pinning(&pinning->by_owner.items[i]));
        put_text(object, "owner",
                 model->ownership->roots.owners.items[pinning->by_owner.items[i].key].name);
    }
    put_number(out, "reclaimable_bytes", model->heap->totals.reclaimable_bytes);
    json_object_set_new(out, "free_parts", parts);
    json_object_set_new(out, "pinning_sizes", sizes);
    json_object_set_new(out, "pinning_owners", owners);
}

bool describe_allocator(const struct model *model, bool are_known, struct result *result)
{
    name_allocator(model->heap, result->extras);
    if (!are_known) {
        put_unknown(result->total, "blocks");
        put_unknown(result->total, "bytes");
    }
    return are_known;
}

static void describe_totals(const struct heap_totals *totals, json_t *out)
{
    put_number(out, "blocks", totals->blocks);
    put_number(out, "bytes", totals->bytes);
    put_number(out, "free_blocks", totals->free_blocks);
    put_number(out, "free_bytes", totals->free_bytes);
    put_number(out, "free_resident_bytes", totals->free_resident_bytes);
    put_number(out, "cached_blocks", totals->cached_blocks);
    put_number(out, "cached_bytes", totals->cached_bytes);
    put_number(out, "trimmable_bytes", totals->trimmable_bytes);
    put_number(out, "system_bytes", totals->system_bytes);
    put_number(out, "resident_bytes", totals->resident_bytes);
}

struct error *command_heap(const struct request *request, struct result *result)
{
    const struct heap *heap = request->model->heap;
    result->view = &view_heap;
    describe_totals(&heap->totals, result->total);
    if (!describe_allocator(request->model, !heap->failure, result)) {
        const char *key;
        const json_t *value;
        json_object_foreach (result->total, key, value)
            put_unknown(result->total, key);
        return NULL;
    }
    CLEANUP(pinning_deinit) struct pinning pinning;
    pinning_init(&pinning, request->model, false);
    describe_retention(request->model, &pinning, result->extras);
    put_flag(result->extras, "can_trim", trimmers_can_trim(heap, heap_main_allocator(heap)));
    put_number(result->total, "arenas", heap_count_real_arenas(heap));
    VECTOR_EACH (arena, &heap->arenas) {
        json_t *row = result_add_row(result);
        put_text(row, "name", arena->name);
        describe_totals(&arena->totals, row);
    }
    result_sort_rows(result, "bytes");
    return NULL;
}

/* How the groups or the single blocks of a count are written. */
struct form {
    struct model *model;
    unsigned grouping;
    bool are_unreached;
    uint64_t *addresses; /* for --list */
    struct frame_namer namer;
    struct block_groups buffers; /* that a pool has lost */
};

void describe_counts(const struct block_group *group, bool are_unreached, json_t *out)
{
    put_number(out, "blocks", group->blocks);
    put_number(out, "bytes", group->bytes);
    put_number(out, "resident_bytes", group->resident_bytes);
    if (!are_unreached)
        return;
    put_number(out, "direct_blocks", group->direct_blocks);
    put_number(out, "direct_bytes", group->direct_bytes);
    put_number(out, "indirect_blocks", group->blocks - group->direct_blocks);
    put_number(out, "indirect_bytes", group->bytes - group->direct_bytes);
}

static void describe_group(struct form *form, const struct block_group *group, json_t *row)
{
    describe_counts(group, form->are_unreached, row);
    if (form->grouping & GROUP_BY_SIZE && group->size)
        put_number(row, "size", group->size);
    else if (form->grouping & GROUP_BY_SIZE)
        put_unknown(row, "size");
    if (group->stack != NO_STACK)
        frames_describe_recorded(&form->namer, group->stack, row);
    if (form->grouping & GROUP_BY_TYPE)
        put_text(row, "type", types_name(form->model->types, group->type));
    if (form->grouping & GROUP_BY_ARENA)
        put_text(row, "arena", form->model->blocks->arenas.items[group->arena].name);
    put_address(row, form->addresses ? "address" : "example", group->example);
    if (form->are_unreached)
        put_text(row, "verdict",
                 ownership_proves_loss(form->model->ownership) ? "lost" : "unexplained");
}

static void describe_buffers(const struct form *form, const struct block_group *group, json_t *row)
{
    struct form by_size = *form;
    by_size.grouping = GROUP_BY_SIZE;
    describe_group(&by_size, group, row);
    describe_lost_buffers(form->model, group, row);
}

static json_t *make_block_row(void *context, size_t index)
{
    struct form *form = context;
    struct model *model = form->model;
    struct cursor cursor = {.snapshot = model->blocks->snapshot};
    struct block block;
    json_t *row = json_object();
    if (index < form->buffers.groups.count) {
        describe_buffers(form, &form->buffers.groups.items[index], row);
        return row;
    }
    index -= form->buffers.groups.count;
    if (!heap_find(model->blocks, &cursor, form->addresses[index], &block))
        return row;
    uint64_t size = range_size(block.range);
    bool direct = form->are_unreached && model->ownership->links[block.number].holder == NO_HOLDER;
    struct block_group group = {size,
                                ownership_type_of(model->ownership, model->types, &cursor, &block),
                                block.arena,
                                allocations_stack_of(&model->allocations, block.range.start),
                                1,
                                size,
                                cursor_resident_bytes(&cursor, block.range),
                                direct,
                                direct ? size : 0,
                                block.range.start};
    describe_group(form, &group, row);
    return row;
}

static void release_form(void *context)
{
    struct form *form = context;
    workspace_release(form->model->snapshot->workspace, form->addresses);
    frame_namer_deinit(&form->namer);
    block_groups_deinit(&form->buffers);
    free(form);
}

static struct error *count_blocks(const struct request *request, uint32_t owner, unsigned grouping,
                                  struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    struct block_filter filter = {options->smallest, options->largest, options->type, owner, NULL};
    struct form form = {model, grouping,
                        owner != ANY_OWNER && owner == model->ownership->lost_owner,
                        .addresses = NULL};
    bool listed = options_has(options, OPTION_LIST);
    CLEANUP(block_groups_deinit) struct block_groups block_groups;
    TRY(block_groups_count(model, &filter, listed ? 0 : grouping, &block_groups));
    uint64_t block_count = block_groups.total.blocks;
    if (listed)
        TRY(block_groups_list(model, &filter, block_count, &form.addresses));
    if (form.are_unreached && grouping & GROUP_BY_STACK && !listed)
        objects_add_lost(model, &filter, &block_groups);
    if (form.are_unreached)
        pools_count_lost(model, &filter, listed, &form.buffers);
    if (form.buffers.groups.count ||
        (form.are_unreached && model_pools(model) && model_pools(model)->managed->forgotten_bytes))
        describe_pool_samples(model, owner, result->extras);
    block_group_add(&block_groups.total, &form.buffers.total);
    describe_counts(&block_groups.total, form.are_unreached, result->total);
    if (listed) {
        frame_namer_init(&form.namer, model);
        form.grouping = GROUP_BY_SIZE | GROUP_BY_TYPE | GROUP_BY_ARENA;
        result->source =
            (struct row_source){form.buffers.groups.count + block_count, make_block_row,
                                release_form, xmemdup(&form, sizeof form, sizeof form)};
    } else {
        frame_namer_init(&form.namer, model);
        VECTOR_EACH (group, &block_groups.groups)
            describe_group(&form, group, result_add_row(result));
        VECTOR_EACH (group, &form.buffers.groups)
            describe_buffers(&form, group, result_add_row(result));
        if (form.are_unreached && model->regions->managed)
            result_sort_rows(result, "bytes");
        block_groups_deinit(&form.buffers);
        frame_namer_deinit(&form.namer);
    }
    if (!form.are_unreached)
        return NULL;

    result->topics |= TOPIC_LOSS | TOPIC_ALL_LOSS;
    bool proven = ownership_proves_loss(model->ownership);
    const char *key;
    const json_t *value;
    if (!proven)
        json_object_foreach (result->total, key, value)
            put_unknown(result->total, key);
    const struct tally *unsure = ownership_total(model->ownership, model->ownership->unread_owner);
    put_number(result->total, "unexplained_blocks",
               proven ? unsure->blocks : block_groups.total.blocks);
    put_number(result->total, "unexplained_bytes",
               proven ? unsure->bytes : block_groups.total.bytes);
    put_number(result->total, "unwalked_bytes",
               doubts_bytes(&model->doubts, DOUBT_UNWALKED_MEMORY));
    return NULL;
}

struct error *command_blocks(const struct request *request, struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    uint32_t owner = ANY_OWNER;
    result->view = &view_blocks;
    if (!describe_allocator(model, model_counts_blocks(model), result))
        return NULL;
    bool has_types =
        options->by & GROUP_BY_TYPE || options->type || options_has(options, OPTION_LIST);
    if (options->owner || options_has(options, OPTION_LOST) ||
        (has_types && model_has_types(model))) {
        TRY(model_require(model, MODEL_OWNERSHIP));
        result->topics |= TOPIC_POINTERS;
    }
    if (options_has(options, OPTION_LOST))
        owner = model->ownership->lost_owner;
    if (options->owner)
        TRY(ownership_find_owner(model->ownership, options->owner, &owner));
    return count_blocks(request, owner, options->by, result);
}

struct error *command_leaks(const struct request *request, struct result *result)
{
    result->view = &view_leaks;
    if (!describe_allocator(request->model, model_counts_blocks(request->model), result))
        return NULL;
    return count_blocks(request, request->model->ownership->lost_owner,
                        GROUP_BY_STACK | GROUP_BY_TYPE | GROUP_BY_SIZE, result);
}
