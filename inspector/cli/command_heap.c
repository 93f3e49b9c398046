/* `heap`, `blocks` and `leaks`: counts of the allocator's blocks. */
#include <stdio.h>

#include "base/units.h"
#include "inspector/cli/commands.h"
#include "inspector/cli/frames.h"

const char *explain_unreadable(const struct model *model)
{
    if (!model->heap->is_recorded)
        return model_states_blocks(model)
                   ? "whymem cannot walk this allocator's heap, so owners have only what Java "
                     "objects state the size of: direct buffers, zlib streams and mapped files. "
                     "`record start` adds all that is allocated from then on"
                   : model->heap->unreadable;
    if (model_states_blocks(model))
        return "whymem cannot walk this allocator's heap, so these are only the blocks that were "
               "recorded, and Java's direct buffers and zlib streams. Any word in the rest of it "
               "counts as a pointer, so what is called lost is, but more may be";
    return model->recording->header.has_gaps
               ? "whymem cannot walk this allocator's heap, so these are only the blocks that were "
                 "recorded. Any word in the rest of it counts as a pointer, in free memory and the "
                 "allocator's own records too. So what is called lost is, but more may be; and "
                 "what an older block holds has no name"
               : "whymem cannot walk this allocator's heap, so these are the blocks that were "
                 "recorded, by the sizes asked for. That is all of them, since the recorder has "
                 "run from the start, but for the loader's own and those from the allocator's "
                 "private functions";
}

bool describe_allocator(const struct model *model, struct result *result)
{
    const struct heap *heap = model->heap;
    put_text(result->extras, "allocator", heap->allocator.name);
    put_text(result->extras, "allocator_version",
             *heap->allocator.version ? heap->allocator.version : NULL);
    if (!heap->unreadable)
        return true;
    bool asks_owner = !strcmp(result->command, "owners") || !strcmp(result->command, "who");
    bool counts_blocks = heap->is_recorded ? strcmp(result->command, "heap") != 0
                                           : asks_owner && model_states_blocks(model);
    result->approximate |= counts_blocks && !heap->is_recorded;
    string_list_add(&result->warnings, "%s",
                    counts_blocks ? explain_unreadable(model) : heap->unreadable);
    if (counts_blocks)
        return true;
    put_unknown(result->total, "blocks");
    put_unknown(result->total, "bytes");
    return false;
}

void warn_of_holders(const struct model *model, struct result *result)
{
    const struct claims *claims = model->ownership ? model->ownership->claims : NULL;
    if (!claims)
        return;
    result->approximate |= claims->has_scanned;
    string_list_merge(&result->warnings, &claims->warnings);
}

void warn_of_unsearched(const struct model *model, struct result *result)
{
    const struct ownership *ownership = model->ownership;
    const struct tally *unsure =
        ownership ? ownership_total(ownership, ownership->unread_owner) : NULL;
    if (unsure && unsure->blocks)
        string_list_add(
            &result->warnings,
            "%s in %s may be lost, or may be held by a thread whose registers could not "
            "be read without disturbing it. They count as unexplained",
            units_size(unsure->bytes).text, units_of(unsure->blocks, "block").text);
    /* A core of JDK 8 lacks the file of its performance counters. */
    if (model->snapshot->unsearched_bytes > (model->jvm ? 64 * KIB : 0) && ownership &&
        ownership_total(ownership, ownership->lost_owner)->blocks)
        string_list_add(
            &result->warnings,
            "%s of shared memory was not searched for pointers, so a block that only it "
            "points to looks lost",
            units_size(model->snapshot->unsearched_bytes).text);
}

static struct short_text arena_name(int arena)
{
    struct short_text name;
    if (arena > 0)
        snprintf(name.text, sizeof name.text, "arena %d", arena);
    else
        snprintf(name.text, sizeof name.text, "%s", arena ? "mapped chunks" : "main arena");
    return name;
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

static void add_arena_row(struct result *result, int arena, const struct heap_totals *totals)
{
    json_t *row = result_add_row(result);
    put_text(row, "name", arena_name(arena).text);
    describe_totals(totals, row);
}

struct error *command_heap(const struct request *request, struct result *result)
{
    const struct heap *heap = request->model->heap;
    result->view = &view_heap;
    describe_totals(&heap->totals, result->total);
    if (!describe_allocator(request->model, result)) {
        const char *key;
        const json_t *value;
        json_object_foreach (result->total, key, value)
            put_unknown(result->total, key);
        return NULL;
    }
    put_number(result->total, "arenas", heap->arenas.count);
    for (size_t i = 0; i < heap->arenas.count; i++)
        add_arena_row(result, (int)i, &heap->arenas.items[i].totals);
    if (heap->mapped.count)
        add_arena_row(result, HEAP_MAPPED, &heap->mapped_totals);
    result_sort_rows(result, "bytes");
    return NULL;
}

/* How the groups or the single blocks of a census are written. */
struct form {
    struct model *model;
    unsigned grouping;
    bool are_unreached;
    uint64_t *addresses; /* for --list */
    struct frame_namer namer;
};

static void describe_counts(const struct block_group *group, bool are_unreached, json_t *out)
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
        put_text(row, "arena", arena_name(group->arena).text);
    put_address(row, form->addresses ? "address" : "example", group->example);
    if (form->are_unreached)
        put_text(row, "verdict",
                 ownership_proves_loss(form->model->ownership) ? "lost" : "unexplained");
}

static json_t *make_block_row(void *context, size_t index)
{
    struct form *form = context;
    struct model *model = form->model;
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    json_t *row = json_object();
    if (!heap_find(model->heap, &cursor, form->addresses[index], &block))
        return row;
    uint64_t size = range_size(block.range);
    bool direct = form->are_unreached && model->ownership->links[block.number].holder == NO_HOLDER;
    struct block_group group = {size,
                                ownership_type_of(model->ownership, model->types, &cursor, &block),
                                block.arena,
                                sites_stack_of(model->recording, block.range.start),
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
    workspace_release(&form->model->snapshot->workspace, form->addresses);
    frame_namer_deinit(&form->namer);
    free(form);
}

static struct error *count_blocks(const struct request *request, uint32_t owner, unsigned grouping,
                                  struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    struct block_filter filter = {options->smallest, options->largest, options->type, owner};
    struct form form = {model, grouping,
                        owner != ANY_OWNER && owner == model->ownership->lost_owner,
                        .addresses = NULL};
    bool listed = options_has(options, OPTION_LIST);
    CLEANUP(census_deinit) struct census census;
    TRY(census_take(model, &filter, listed ? 0 : grouping, &census));
    describe_counts(&census.total, form.are_unreached, result->total);
    if (listed) {
        TRY(census_list(model, &filter, census.total.blocks, &form.addresses));
        frame_namer_init(&form.namer, model);
        form.grouping = GROUP_BY_SIZE | GROUP_BY_TYPE | GROUP_BY_ARENA;
        result->source = (struct row_source){census.total.blocks, make_block_row, release_form,
                                             xmemdup(&form, sizeof form, sizeof form)};
    } else {
        frame_namer_init(&form.namer, model);
        VECTOR_EACH (group, &census.groups)
            describe_group(&form, group, result_add_row(result));
        frame_namer_deinit(&form.namer);
    }
    if (!form.are_unreached)
        return NULL;

    warn_of_unsearched(model, result);
    bool proven = ownership_proves_loss(model->ownership);
    const char *key;
    const json_t *value;
    if (!proven)
        json_object_foreach (result->total, key, value)
            put_unknown(result->total, key);
    const struct tally *unsure = ownership_total(model->ownership, model->ownership->unread_owner);
    put_number(result->total, "unexplained_blocks", proven ? unsure->blocks : census.total.blocks);
    put_number(result->total, "unexplained_bytes", proven ? unsure->bytes : census.total.bytes);
    return NULL;
}

struct error *command_blocks(const struct request *request, struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    uint32_t owner = ANY_OWNER;
    result->view = &view_blocks;
    if (!describe_allocator(model, result))
        return NULL;
    bool has_types =
        options->by & GROUP_BY_TYPE || options->type || options_has(options, OPTION_LIST);
    if (options->owner || options_has(options, OPTION_LOST) || (has_types && model->regions->jvm) ||
        model_states_blocks(model)) {
        TRY(model_require(model, MODEL_OWNERSHIP));
        warn_of_holders(model, result);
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
    if (!describe_allocator(request->model, result))
        return NULL;
    return count_blocks(request, request->model->ownership->lost_owner,
                        GROUP_BY_STACK | GROUP_BY_TYPE | GROUP_BY_SIZE, result);
}
