/* `objects`, and what other commands say of a runtime's objects. */
#include "inspector/cli/commands/objects.h"

#include "inspector/cli/commands.h"
#include "inspector/findings/findings.h"
#include "inspector/findings/objects.h"
#include "inspector/ownership/referrers.h"

json_t *describe_heap_usage(struct objects_usage usage)
{
    if (!usage.is_known)
        return json_null();
    json_t *object = json_object();
    put_text(object, "kind", memory_kind_name(usage.kind));
    put_number(object, "live_bytes", usage.live_bytes);
    put_number(object, "soft_bytes", usage.soft_bytes);
    put_number(object, "finalizable_bytes", usage.finalizable_bytes);
    put_number(object, "weak_bytes", usage.weak_bytes);
    put_number(object, "lost_bytes", usage.lost_bytes);
    put_number(object, "garbage_bytes", usage.garbage_bytes);
    if (usage.has_free)
        put_number(object, "free_bytes", usage.free_bytes);
    else
        put_unknown(object, "free_bytes");
    return object;
}

static struct error *find_type(const object_group_list *types, const char *text, const char **out)
{
    enum { MAX_LISTED = 8 };
    CLEANUP(string_list_deinit) string_list matches = {0};
    enum type_match best = TYPE_MATCH_PART;
    VECTOR_EACH (group, types)
        best = MAX(best, objects_match_type(group->type, text));
    VECTOR_EACH (group, types) {
        if (objects_match_type(group->type, text) == best && matches.count < MAX_LISTED)
            string_list_add(&matches, "%s", *out = group->type);
    }
    AUTO_FREE char *list = string_list_join(&matches, ", ");
    if (matches.count > 1)
        return error_create(ERROR_FAILED,
                            "several types match '%s', such as %s. Give more of the name", text,
                            list);
    return matches.count
               ? NULL
               : error_create(ERROR_FAILED,
                              "no live object has a type named '%s'. `objects` lists the types",
                              text);
}

static void add_rows(const struct ownership *ownership, const object_group_list *groups,
                     bool with_owners, struct result *result)
{
    uint64_t objects = 0, bytes = 0, resident = 0;
    VECTOR_EACH (group, groups) {
        json_t *row = result_add_row(result);
        put_text(row, "type", group->type);
        put_number(row, "objects", group->objects);
        put_number(row, "bytes", group->bytes);
        put_number(row, "resident_bytes", group->resident_bytes);
        resident += group->resident_bytes;
        objects += group->objects;
        bytes += group->bytes;
        if (!with_owners)
            continue;
        CLEANUP(string_list_deinit) string_list path = {0};
        references_path(&ownership->references, group->step, &path);
        put_text(row, "owner", path.items[0]);
        put_texts(row, "path", &path);
    }
    put_number(result->total, "objects", objects);
    put_number(result->total, "bytes", bytes);
    put_number(result->total, "resident_bytes", resident);
}

struct error *command_objects(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    if (!model->regions->managed)
        return error_create(ERROR_FAILED, "this process has no runtime whose objects whymem can "
                                          "read. `blocks --by type` lists malloc's blocks");
    TRY(model_require(model, MODEL_OWNERSHIP));
    const struct ownership *ownership = model->ownership;
    struct objects_usage usage = objects_usage(ownership);
    result->view = &view_objects;
    if (!usage.is_known) {
        put_unknown(result->total, "objects");
        put_unknown(result->total, "bytes");
        put_unknown(result->total, "garbage_bytes");
        return NULL;
    }
    object_group_list types = {0}, roots = {0};
    const char *type = NULL;
    objects_count_types(ownership, NULL, &types);
    struct error *error =
        request->options->type ? find_type(&types, request->options->type, &type) : NULL;
    if (!error && type)
        objects_count_roots(ownership, type, &roots);
    add_rows(ownership, type ? &roots : &types, type, result);
    put_text(result->extras, "type", type);
    put_number(result->total, "garbage_bytes",
               usage.garbage_bytes + usage.weak_bytes + usage.finalizable_bytes);
    VECTOR_DEINIT(&types);
    VECTOR_DEINIT(&roots);
    return error;
}

bool describe_object(const struct model *model, uint64_t address, struct result *result,
                     struct managed_object *out)
{
    struct managed_heap *heap = model->ownership ? model->ownership->references.heap : NULL;
    const struct region *region = RANGE_FIND(&model->regions->list, address);
    put_unknown(result->extras, "object");
    if (!heap || !region || !(memory_kind_has_objects(region->kind) || heap->blocks.count) ||
        !heap->functions->find_object(heap, address, out))
        return false;
    managed_field_list fields = {0};
    heap->functions->list_fields(heap, out->range.start, &fields);
    json_t *object = json_object(), *list = json_array(), *entry;
    put_address(object, "address", out->range.start);
    put_number(object, "size", range_size(out->range));
    put_text(object, "type", out->type);
    VECTOR_EACH (field, &fields) {
        json_array_append_new(list, entry = json_object());
        if (range_contains(out->range, field->address))
            put_number(entry, "offset", field->address - out->range.start);
        else
            put_unknown(entry, "offset");
        put_text(entry, "name", field->name);
        put_text(entry, "value", field->value);
        free(field->name);
        free(field->value);
    }
    VECTOR_DEINIT(&fields);
    json_object_set_new(object, "fields", list);
    json_object_set_new(result->extras, "object", object);
    return true;
}

struct referrer_rows {
    const struct managed_heap *heap;
    struct result *result;
    uint64_t object, count;
};

static void add_referrer(void *context, uint64_t address, uint32_t step, const char *where)
{
    struct referrer_rows *rows = context;
    const struct managed_step *steps = rows->heap->steps.items;
    if (rows->count++ >= REFERRERS_MAX_KEPT)
        return;
    json_t *row = result_add_row(rows->result);
    if (address)
        put_address(row, "address", address);
    else
        put_unknown(row, "address");
    put_address(row, "value", rows->object);
    put_text(row, "where", where);
    put_text(row, "owner", steps[steps[step].root].label);
}

struct error *describe_object_holders(const struct model *model,
                                      const struct managed_object *object, struct result *result)
{
    const struct ownership *ownership = model->ownership;
    struct managed_heap *heap = ownership->references.heap;
    CLEANUP(string_list_deinit) string_list path = {0};
    if (object->step)
        references_path(&ownership->references, object->step, &path);
    bool is_live = object->step && heap->steps.items[object->step].kind != MANAGED_GARBAGE;
    put_text(result->extras, "description", object->type);
    put_text(result->extras, "verdict",
             verdict_name(heap->steps.items[object->step].kind == MANAGED_LOST ? VERDICT_LOST
                          : is_live                                            ? VERDICT_HELD
                          : objects_usage(ownership).is_known && !ownership->references.has_scanned
                              ? VERDICT_AWAITING_GC
                              : VERDICT_UNEXPLAINED));
    put_text(result->extras, "owner", path.count ? path.items[0] : NULL);
    put_texts(result->extras, "path", &path);
    struct referrer_rows rows = {heap, result, object->range.start, 0};
    struct error *error = heap->functions->find_referrers(heap, rows.object, add_referrer, &rows);
    put_number(result->total, "blocks", 0);
    put_number(result->total, "bytes", range_size(object->range));
    put_number(result->total, "referrers", rows.count);
    result->omitted_rows = rows.count - json_array_size(result->rows);
    return error;
}
