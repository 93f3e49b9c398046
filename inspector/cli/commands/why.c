/* `why` and `maps`: the resident memory as a whole. */
#include "inspector/cli/commands/why.h"

#include "base/units.h"
#include "inspector/cli/commands.h"
#include "inspector/cli/commands/describe/cgroup.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/cli/commands/describe/outside.h"
#include "inspector/cli/commands/describe/pools.h"
#include "inspector/cli/commands/objects.h"
#include "inspector/findings/crash.h"
#include "inspector/findings/family/suggest.h"
#include "inspector/findings/peak.h"
#include "inspector/findings/sites.h"

void why_describe_ledger(const uint64_t ledger[KIND_COUNT], json_t *extras)
{
    json_t *object = json_object();
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++)
        put_number(object, memory_kind_name(kind), ledger[kind]);
    json_object_set_new(extras, "ledger", object);
}

/* A core does not tell what was shared, and nor does a snapshot in format 3. */
static void describe_sharing(const struct footprint *footprint, json_t *out)
{
    put_number(out, "proportional_bytes", footprint->proportional_bytes);
    put_number(out, "private_bytes", footprint->private_bytes);
    if (!footprint->proportional_bytes) {
        put_unknown(out, "proportional_bytes");
        put_unknown(out, "private_bytes");
    }
}

void why_describe_footprint(const struct footprint *footprint, json_t *out)
{
    put_number(out, "resident_bytes", footprint->resident_bytes);
    describe_sharing(footprint, out);
}

static void describe_total(const struct model *model, struct result *result)
{
    const struct regions *regions = model->regions;
    put_number(result->total, "bytes", regions->resident_bytes);
    put_number(result->total, "swapped_bytes", regions->swapped_bytes);
    put_number(result->total, "huge_bytes", regions->huge_bytes);
    put_number(result->total, "peak_bytes",
               MAX(model->snapshot->peak_bytes, regions->resident_bytes));
    if (!model->snapshot->peak_bytes)
        put_unknown(result->total, "peak_bytes");
    uint64_t ledger[KIND_COUNT];
    model_ledger(model, ledger);
    why_describe_ledger(ledger, result->extras);
}

json_t *why_describe_process(const struct model *model)
{
    json_t *process = json_object();
    put_number(process, "pid", (uint64_t)model->snapshot->pid);
    /* The kernel keeps 15 bytes of a name. */
    const char *name = model->snapshot->name, *path = model->snapshot->executable_path;
    put_text(process, "name",
             path && strlen(name) == 15 && starts_with(lbasename(path), name) ? lbasename(path)
                                                                              : name);
    static const char *const sources[] = {
        [SOURCE_PROCESS] = "process", [SOURCE_CORE] = "core", [SOURCE_SAVED] = "saved"};
    put_text(process, "source", sources[model->snapshot->source]);
    put_text(process, "time", units_date(model->snapshot->taken).text);
    put_flag(process, "has_residency", model->snapshot->has_residency);
    put_text(process, "executable", model->snapshot->executable_path);
    put_number(process, "threads", model->snapshot->threads.count);
    put_text(process, "runtime", model->runtimes.managed ? model->runtimes.managed->title : NULL);
    name_allocator(model->heap, process);
    return process;
}

static json_t *describe_crash(struct model *model, string_list *warnings)
{
    const struct crash *crash = &model->snapshot->crash;
    if (!crash->signal)
        return json_null();
    json_t *object = json_object();
    const char *abbreviation = sigabbrev_np(crash->signal);
    AUTO_FREE char *name =
        abbreviation ? concat("SIG", abbreviation, NULL) : format_text("signal %d", crash->signal);
    AUTO_FREE char *description =
        crash_has_address(crash) ? crash_describe_address(model, crash->address) : NULL;
    CLEANUP(string_list_deinit) string_list clues = {0};
    crash_find_clues(model, &clues);
    put_text(object, "signal", name);
    put_number(object, "signal_number", (uint64_t)crash->signal);
    put_number(object, "tid", (uint64_t)crash->tid);
    if (description)
        put_address(object, "address", crash->address);
    else
        put_unknown(object, "address");
    put_text(object, "description", description);
    put_texts(object, "clues", &clues);
    frames_describe_stack(model, crash_thread(model->snapshot), object, warnings);
    return object;
}

static void describe_runtimes(const struct model *model, json_t *out)
{
    for (const struct runtime *const *runtime = runtimes_known; *runtime; runtime++)
        if ((*runtime)->describe)
            put_unknown(out, (*runtime)->key);
    VECTOR_EACH (each, &model->runtimes.list)
        if ((*each)->module && (*each)->runtime->describe)
            json_object_set_new(out, (*each)->runtime->key,
                                (*each)->runtime->describe(*each, model->heap));
}

void why_describe_wording(const struct wording *wording, json_t *row)
{
    AUTO_FREE char *detail = string_list_join(&wording->detail, " ");
    AUTO_FREE char *advice = string_list_join(&wording->advice, " ");
    put_text(row, "summary", wording->summary);
    put_text(row, "detail", wording->detail.count ? detail : NULL);
    put_text(row, "advice", advice);
    put_flag(row, "needs_action", !wording->is_harmless);
}

void why_describe_finding(struct frame_namer *namer, const struct wording *wording, json_t *row)
{
    const struct model *model = wording->model;
    const struct findings *findings = wording->findings;
    const struct finding *finding = wording->finding;
    put_text(row, "verdict", verdict_name(finding->verdict));
    put_text(row, "kind", finding_kind_name(finding));
    put_flag(row, "resident", !finding->outside);
    put_number(row, "bytes", finding->bytes);
    put_number(row, "allocated_bytes", finding->allocated_bytes);
    put_number(row, "count", finding->count);
    put_number(row, "object_bytes", finding->total.object_resident_bytes);
    if (finding->pinned.heaviest) {
        put_number(row, "class_loaders", finding->pinned.loaders);
        put_number(row, "metadata_bytes", finding->pinned.metadata_bytes);
        put_number(row, "code_bytes", finding->pinned.code_bytes);
    }
    put_number(row, "huge_zero_bytes", finding->huge_zero_bytes);
    if (finding->outside)
        describe_outside_group(finding->outside, &model->snapshot->cgroup, row);
    if (finding->kind == KIND_MALLOC_FREE) {
        put_number(row, "trimmable_bytes", model->heap->totals.trimmable_bytes);
        describe_retention(model, &findings->pinning, row);
    }
    AUTO_FREE char *owner =
        identity_is_owner(&finding->owner) ? identity_name(&finding->owner) : NULL;
    put_text(row, "owner", owner);
    put_texts(row, "path", &finding->path);
    put_text(row, "variable", finding->root ? finding->root->variable : NULL);
    put_number(row, "unused_bytes", finding->total.unused_bytes);
    why_describe_wording(wording, row);
    if (finding->total.buffers)
        describe_pool_samples(
            model, (uint32_t)(finding->root - model->ownership->roots.owners.items), row);
    if (finding->stack_bytes) {
        frames_describe_recorded(namer, finding->stack, row);
        put_number(row, "site_bytes", MIN(finding->stack_bytes, finding->bytes));
        put_flag(row, "site_is_sampled", finding->stack & PROFILED);
    }
}

struct error *command_why(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    /* With no room to follow pointers, the ledger is still worth having. */
    struct error *error = model_require(model, MODEL_OWNERSHIP);
    if (error && error->code != ERROR_NO_MEMORY)
        return error;
    if (error)
        string_list_add(&result->warnings, "owners were not searched for: %s", error->message);
    error_destroy(error);

    CLEANUP(findings_deinit) struct findings findings;
    TRY(findings_init(&findings, model));
    result->view = &view_why;
    json_object_set_new(result->extras, "process", why_describe_process(model));
    json_object_set_new(result->extras, "crash", describe_crash(model, &result->warnings));
    describe_runtimes(model, result->extras);
    describe_total(model, result);
    const struct footprint footprint = mapping_list_footprint(&model->snapshot->mappings);
    describe_sharing(&footprint, result->total);
    json_object_set_new(result->extras, "heap_usage",
                        describe_heap_usage(objects_usage(model->ownership)));
    json_object_set_new(result->extras, "pool", describe_pool(model));
    json_object_set_new(result->extras, "outside", describe_outside(&model->snapshot->outside));
    json_object_set_new(result->extras, "cgroup",
                        describe_cgroup(&model->snapshot->cgroup,
                                        mapping_list_anonymous_bytes(&model->snapshot->mappings),
                                        &model->snapshot->outside));
    peak_add_note(model, &findings.notes);
    if (model->snapshot->source == SOURCE_PROCESS)
        family_suggest(model, &findings.notes);
    put_texts(result->extras, "notes", &findings.notes);
    CLEANUP(frame_namer_deinit) struct frame_namer namer;
    frame_namer_init(&namer, model);
    VECTOR_EACH (finding, &findings.list) {
        CLEANUP(wording_deinit) struct wording wording = {model, &findings, .finding = finding};
        wording_write(&wording);
        why_describe_finding(&namer, &wording, result_add_row(result));
    }
    return NULL;
}

void describe_region(const struct regions *regions, const struct region *region, json_t *out)
{
    const struct mapping *mapping = region->mapping;
    AUTO_FREE char *label = regions_label(regions, region);
    char permissions[] = {mapping->readable ? 'r' : '-', mapping->writable ? 'w' : '-',
                          mapping->executable ? 'x' : '-', mapping->shared ? 's' : 'p', '\0'};
    put_address(out, "start", region->range.start);
    put_address(out, "end", region->range.end);
    put_text(out, "kind", memory_kind_name(region->kind));
    put_text(out, "label", label);
    put_flag(out, "inferred",
             region->role == ROLE_RUNTIME &&
                 regions->runtime_areas.items[region->index].is_inferred);
    put_text(out, "permissions", permissions);
    put_number(out, "size_bytes", range_size(region->range));
    put_number(out, "resident_bytes", region->resident_bytes);
    put_number(out, "free_resident_bytes", region->free_resident_bytes);
    put_number(out, "swapped_bytes", region->swapped_bytes);
    put_number(out, "huge_bytes", region->huge_bytes);
}

struct listing {
    const struct regions *regions;
    const struct region *shown[];
};

static json_t *make_region_row(void *context, size_t index)
{
    const struct listing *listing = context;
    json_t *row = json_object();
    describe_region(listing->regions, listing->shown[index], row);
    return row;
}

static int compare_addresses(const void *left, const void *right)
{
    return range_compare(*(const struct region *const *)left, *(const struct region *const *)right);
}

static int compare_weights(const void *left, const void *right)
{
    const struct region *first = *(const struct region *const *)left,
                        *second = *(const struct region *const *)right;
    int order = COMPARE(second->resident_bytes + second->swapped_bytes,
                        first->resident_bytes + first->swapped_bytes);
    return order ? order : compare_addresses(left, right);
}

struct error *command_maps(const struct request *request, struct result *result)
{
    const struct regions *regions = request->model->regions;
    size_t count = regions->list.count, shown = MIN(count, request->top),
           size = sizeof(const struct region *);
    struct listing *listing = xmalloc(sizeof *listing + count * size);
    listing->regions = regions;
    for (size_t i = 0; i < count; i++)
        listing->shown[i] = &regions->list.items[i];
    qsort(listing->shown, count, size, compare_weights);
    qsort(listing->shown, shown, size, compare_addresses);
    result->view = &view_maps;
    result->source = (struct row_source){shown, make_region_row, free, listing};
    result->omitted_rows = count - shown;
    describe_total(request->model, result);
    put_number(result->total, "regions", count);
    return NULL;
}
