/* `who` and `dump`, the only commands that show what is in the target's memory. */
#include "inspector/findings/address.h"
#include "base/clock.h"
#include "base/units.h"
#include "inspector/cli/commands.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/cli/commands/describe/pools.h"
#include "inspector/cli/commands/objects.h"
#include "inspector/findings/crash.h"
#include "inspector/findings/findings.h"
#include "inspector/ownership/referrers.h"
#include "inspector/ownership/typed/fields.h"
#include "symbols/symbols.h"

enum { TEXT_SHOWN = 96, USUAL_DUMP = 64, LONGEST_USUAL_DUMP = 256 };
#define MAX_DUMP (16 * MIB)

static struct error *find_region(struct model *model, const char *text, uint64_t *address,
                                 const struct region **region)
{
    TRY(address_parse(model->snapshot, text, address));
    *region = RANGE_FIND(&model->regions->list, *address);
    if (*region)
        return NULL;
    AUTO_FREE char *near = crash_describe_nearby(model, *address);
    return error_create(
        ERROR_FAILED,
        "0x%" PRIx64
        " is not mapped in the process%s%s. Addresses are in hex; `maps` lists the regions",
        *address, near ? ", but is " : "", near ? near : "");
}

static void describe_block(struct model *model, uint64_t address, struct result *result)
{
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    bool used = heap_find(model->blocks, &cursor, address, &block);
    struct free_block freed;
    if (!used && !heap_find_free(model->blocks, address, &freed))
        return;
    uint32_t type =
        used ? ownership_type_of(model->ownership, model->types, &cursor, &block) : TYPE_NONE;
    /* A free chunk is given by the address that malloc returned for it, like a used one. */
    block.range = used ? block.range : freed.block;
    json_t *object = json_object();
    put_address(object, "address", block.range.start);
    put_number(object, "size", range_size(block.range));
    put_number(
        object, "resident_bytes",
        snapshot_resident_bytes(model->blocks->snapshot,
                                used ? block.range : range_intersect(freed.block, freed.chunk)));
    put_text(object, "state", used ? "used" : "free");
    put_text(object, "type", types_name(model->types, type));
    json_object_set_new(result->extras, "block", object);
    put_text(result->extras, "verdict", used ? NULL : "retained");
    put_number(result->total, "blocks", used);
    put_number(result->total, "bytes", used ? range_size(block.range) : 0);
    char text[TEXT_SHOWN + 1] = "";
    if (used && types_of_block(model->types, &cursor, block.range) == TYPE_STRING &&
        memory_read(&model->snapshot->memory, block.range.start,
                    MIN(range_size(block.range), TEXT_SHOWN), text))
        put_text(result->extras, "text", text);
}

static void describe_holdings(const struct ownership *ownership, uint64_t address,
                              struct result *result)
{
    VECTOR_EACH (root, &ownership->roots.list) {
        if (!range_contains(root->range, address))
            continue;
        const struct tally *total = ownership_total(ownership, root->owner);
        json_t *holds = json_object();
        put_text(holds, "owner", ownership->roots.owners.items[root->owner].name);
        put_number(holds, "blocks", total->blocks);
        put_number(holds, "bytes", total->bytes);
        json_object_set_new(result->extras, "holds", holds);
        return;
    }
}

static struct error *list_referrers(struct model *model, struct range target, struct result *result)
{
    const struct ownership *ownership = model->ownership;
    struct referrers referrers;
    struct error *error = referrers_find(ownership, target, &referrers);
    VECTOR_EACH (referrer, &referrers.list) {
        const struct thread *thread = referrer->thread;
        CLEANUP(string_list_deinit) string_list path = {0};
        if (referrer->step)
            references_path(&ownership->references, referrer->step, &path);
        AUTO_FREE char *where = referrer->step ? string_list_join(&path, " > ")
                                : thread ? format_text("a register of thread %d (%s)", thread->tid,
                                                       model_thread(model, thread)->name)
                                : !referrer->address ? xstrdup("the kernel, for epoll or a timer")
                                                     : address_describe(model, referrer->address);
        json_t *row = result_add_row(result);
        if (!referrer->address)
            put_unknown(row, "address");
        else
            put_address(row, "address", referrer->address);
        put_address(row, "value", referrer->value);
        put_text(row, "where", where);
        AUTO_FREE char *field =
            referrer->address ? fields_name(ownership, referrer->address) : NULL;
        put_text(row, "field", field);
        put_text(row, "owner",
                 referrer->owner == ownership->lost_owner
                     ? NULL
                     : ownership->roots.owners.items[referrer->owner].name);
    }
    put_number(result->total, "referrers", referrers.count);
    result->omitted_rows = referrers.count - referrers.list.count;
    VECTOR_DEINIT(&referrers.list);
    return error;
}

/* Returns the block around ADDRESS. A pointer into any part of it counts as a referrer. */
static struct range describe_owner(struct model *model, uint64_t address, struct result *result)
{
    const struct ownership *ownership = model->ownership;
    struct graph_reader reader = graph_reader_begin(&ownership->graph);
    struct graph_node node = {{address, address + 1}, 0};
    struct free_block freed;
    if (!graph_find(&reader, address, &node))
        return heap_find_free(model->blocks, address, &freed)
                   ? range_intersect(freed.block, freed.chunk)
                   : (struct range){address, address + 1};
    uint32_t owner = ownership_owner_of(ownership, node.number);
    bool lost = owner == ownership->lost_owner;
    bool ownerless = lost || (graph_mapping(&ownership->graph, node.number) &&
                              !ownership_counts_mappings(ownership, owner));
    CLEANUP(string_list_deinit) string_list path = {0};
    if (!ownerless)
        referrers_path(ownership, node.number, &path);
    put_text(result->extras, "verdict",
             !ownerless ? verdict_name(verdict_of_owner(&ownership->roots.owners.items[owner]))
             : lost && ownership_proves_loss(ownership) ? "lost"
                                                        : "unexplained");
    put_text(result->extras, "owner", ownerless ? NULL : ownership->roots.owners.items[owner].name);
    put_texts(result->extras, "path", &path);
    describe_pool_part(model, address, result->extras);
    return node.range;
}

static void describe_origin(struct model *model, uint64_t address, struct result *result)
{
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    const struct allocation *allocation = allocations_find(
        &model->allocations,
        heap_find(model->blocks, &cursor, address, &block) ? block.range.start : address);
    put_unknown(result->extras, "frames");
    if (!allocation)
        return;
    const struct recorded_site *site = &model->recording->sites.items[allocation->site];
    CLEANUP(frame_namer_deinit) struct frame_namer namer;
    frame_namer_init(&namer, model);
    frames_describe_recorded(&namer, site->stack, result->extras);
    put_number(result->extras, "tid", (uint64_t)site->tid);
    put_number(result->extras, "age_seconds", recording_age(model->recording, allocation) / SECOND);
}

struct error *command_who(const struct request *request, struct result *result)
{
    static const char *const optional_keys[] = {"block", "verdict", "owner", "path",
                                                "text",  "field",   "holds"};
    struct model *model = request->model;
    AUTO_FREE char *text = request_joined_arguments(request);
    const struct region *region;
    uint64_t address;
    TRY(find_region(model, text, &address, &region));
    AUTO_FREE char *description = address_describe(model, address);
    json_t *region_object = json_object();
    describe_region(model->regions, region, region_object);
    result->view = &view_who;
    put_address(result->extras, "address", address);
    put_text(result->extras, "description", description);
    json_object_set_new(result->extras, "region", region_object);
    describe_origin(model, address, result);
    for (size_t i = 0; i < ARRAY_SIZE(optional_keys); i++)
        put_unknown(result->extras, optional_keys[i]);
    put_unknown(result->total, "blocks");
    put_unknown(result->total, "bytes");
    put_unknown(result->total, "referrers");
    struct managed_object object;
    bool is_object = describe_object(model, address, result, &object);
    if (!describe_allocator(model, model->ownership, result))
        return NULL;
    if (is_object)
        return describe_object_holders(model, &object, result);
    describe_block(model, address, result);
    AUTO_FREE char *field = fields_name(model->ownership, address);
    put_text(result->extras, "field", field);
    describe_holdings(model->ownership, address, result);
    return list_referrers(model, describe_owner(model, address, result), result);
}

struct dump {
    struct model *model;
    struct range range;
};

static json_t *make_word_row(void *context, size_t index)
{
    const struct dump *dump = context;
    uint64_t address = dump->range.start + 8 * index, size = MIN(8, dump->range.end - address),
             value = 0;
    json_t *row = json_object();
    put_address(row, "address", address);
    put_number(row, "offset", 8 * index);
    bool known = memory_read(&dump->model->snapshot->memory, address, size, &value);
    char text[sizeof value + 1] = "";
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)(value >> (8 * i));
        text[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '.');
    }
    AUTO_FREE char *target = known && size == 8 ? address_describe(dump->model, value) : NULL;
    if (known)
        put_address(row, "value", value);
    else
        put_unknown(row, "value");
    put_text(row, "text", known ? text : NULL);
    put_text(row, "points_at", target);
    AUTO_FREE char *field =
        dump->model->ownership ? fields_name(dump->model->ownership, address) : NULL;
    put_text(row, "field", field);
    return row;
}

static uint64_t usual_size(struct model *model, uint64_t address)
{
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    struct module *module = module_at(&model->snapshot->modules, address);
    const struct symbol *symbol = module ? symbols_at(module, address) : NULL;
    uint64_t end = heap_find(model->blocks, &cursor, address, &block) ? block.range.end
                   : symbol                                           ? symbol->range.end
                                                                      : address + USUAL_DUMP;
    return MIN(end - address, LONGEST_USUAL_DUMP);
}

struct error *command_dump(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    const struct region *region;
    uint64_t address, size = 0;
    if (request->argument_count > 1)
        TRY(units_parse_size(request->arguments[1], &size));
    if (size > MAX_DUMP)
        return error_create(ERROR_USAGE, "dump shows at most %s at a time",
                            units_size(MAX_DUMP).text);
    TRY(find_region(model, request->arguments[0], &address, &region));
    const struct runtime_instance *managed = model->regions->managed;
    if (managed ? memory_kind_has_objects(region->kind) || managed->runtime->has_objects_in_malloc
                : model_has_types(model))
        TRY(model_require(model, MODEL_OWNERSHIP));
    struct managed_object object;
    bool is_object = describe_object(model, address, result, &object);
    if (request->argument_count == 1)
        size = MIN(is_object ? MIN(object.range.end - address, LONGEST_USUAL_DUMP)
                             : usual_size(model, address),
                   region->mapping->range.end - address);
    uint8_t first;
    if (!memory_read(&model->snapshot->memory, address, 1, &first)) {
        AUTO_FREE char *label = regions_label(model->regions, region);
        return error_create(ERROR_FAILED,
                            "0x%" PRIx64
                            " (%s) is not in the snapshot, which leaves out data files, devices, "
                            "and pages that are swapped or cannot be read",
                            address, label);
    }
    struct dump dump = {model, {address, address + size}};
    result->view = &view_dump;
    result->source = (struct row_source){(size + 7) / 8, make_word_row, free,
                                         xmemdup(&dump, sizeof dump, sizeof dump)};
    put_address(result->extras, "address", address);
    put_number(result->total, "bytes", size);
    return NULL;
}
