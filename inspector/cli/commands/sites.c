/* `sites`. */
#include <math.h>

#include "base/units.h"
#include "inspector/cli/commands.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/findings/pools.h"

struct row {
    struct site_tally tally;
    uint32_t number, site; /* the number of its name, and the site of its heaviest group */
    double heaviest;
};

struct listing {
    struct frame_namer namer;
    enum site_grouping by;
    struct names names;
    struct map names_by_stack;
    VECTOR(struct row) rows; /* by the number of the name, until they are sorted */
};

static char *name_thread(const struct model *model, pid_t tid)
{
    const struct recording *recording = model->recording;
    VECTOR_EACH (area, &model->threads)
        if (area->thread && area->thread->own_tid == tid)
            return format_text("%s (%d)", area->name, area->thread->tid);
    uint32_t name = map_get(&recording->thread_names, (uint64_t)tid);
    return !tid ? xstrdup("(other threads)")
           : name != MAP_ABSENT
               ? format_text("%s (%d, exited)", recording->texts.list.items[name], tid)
               : format_text("(%d, exited)", tid);
}

static char *name_function(struct listing *listing, uint32_t stack)
{
    json_t *described = json_object();
    frames_describe_recorded(&listing->namer, stack, described);
    char *name = view_frame_name(view_leading_frame(described), false);
    json_decref(described);
    return name;
}

static char *name_group(struct listing *listing, const struct site_group *group)
{
    const struct model *model = listing->namer.model;
    const struct recorded_site site = sites_at(model, group->site);
    const struct recorded_frame *opener = frames_find_chunk_opener(model, site.stack);
    switch (listing->by) {
    case SITES_BY_FUNCTION:
        return name_function(listing, site.stack);
    case SITES_BY_LIBRARY:
        return frames_library(model, site.stack);
    case SITES_BY_THREAD:
        return name_thread(model, site.tid);
    case SITES_BY_OWNER:
        if (group->owner == ANY_OWNER)
            return xstrdup(site.kind == RECORDER_THREAD ? "(thread stacks)" : "(no known owner)");
        if (group->owner == model->ownership->lost_owner &&
            !ownership_proves_loss(model->ownership))
            return xstrdup("(no known owner)");
        return xstrdup(model->ownership->roots.owners.items[group->owner].name);
    default:
        return opener ? xstrdup(opener->function) : format_text("%u", site.stack);
    }
}

static void add_group(struct listing *listing, const struct site_group *group)
{
    const struct recorded_site site = sites_at(listing->namer.model, group->site);
    uint64_t key = listing->by == SITES_BY_THREAD  ? (uint64_t)site.tid
                   : listing->by == SITES_BY_OWNER ? (uint64_t)group->owner << 2 | site.kind
                                                   : site.stack;
    uint32_t number = map_get(&listing->names_by_stack, key);
    if (number == MAP_ABSENT) {
        AUTO_FREE char *name = name_group(listing, group);
        map_put(&listing->names_by_stack, key, number = names_intern(&listing->names, name));
    }
    if (number == listing->rows.count)
        VECTOR_PUSH(&listing->rows, (struct row){.number = number, .site = group->site});
    struct row *row = &listing->rows.items[number];
    site_tally_add(&row->tally, &group->tally);
    row->site = group->tally.bytes > row->heaviest ? group->site : row->site;
    row->heaviest = MAX(row->heaviest, group->tally.bytes);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *first = left, *second = right;
    int order = COMPARE(second->tally.resident_bytes, first->tally.resident_bytes);
    order = order ? order : COMPARE(second->tally.bytes, first->tally.bytes);
    return order ? order : COMPARE(first->number, second->number);
}

static void describe_site_tally(const struct site_tally *tally, json_t *out)
{
    put_number(out, "blocks", (uint64_t)round(tally->blocks));
    put_number(out, "bytes", (uint64_t)round(tally->bytes));
    put_number(out, "resident_bytes", (uint64_t)round(tally->resident_bytes));
    put_number(out, "margin_bytes", site_tally_margin(tally));
}

static void describe_row(struct listing *listing, const struct row *row, json_t *out)
{
    static const char *const kinds[] = {[RECORDER_BLOCK] = "block",
                                        [RECORDER_MAPPING] = "mapping",
                                        [RECORDER_THREAD] = "thread-stack"};
    const struct recorded_site site = sites_at(listing->namer.model, row->site);
    describe_site_tally(&row->tally, out);
    if (listing->by != SITES_BY_STACK) {
        put_text(out, "name", listing->names.list.items[row->number]);
        return;
    }
    put_text(out, "kind", kinds[site.kind]);
    frames_describe_recorded(&listing->namer, site.stack, out);
}

void describe_sites(struct model *model, enum site_grouping by, const struct site_filter *filter,
                    size_t top, struct result *result)
{
    struct listing listing = {.by = by};
    frame_namer_init(&listing.namer, model);
    site_group_list groups = {0};
    struct site_tally total = {0};
    sites_count(model, filter, &groups);
    VECTOR_EACH (group, &groups) {
        add_group(&listing, group);
        site_tally_add(&total, &group->tally);
    }
    VECTOR_SORT(&listing.rows, compare_rows);
    for (size_t i = 0; i < MIN(listing.rows.count, top); i++)
        describe_row(&listing, &listing.rows.items[i], result_add_row(result));
    result->omitted_rows = listing.rows.count - MIN(listing.rows.count, top);
    describe_site_tally(&total, result->total);
    frame_namer_warn(&listing.namer, &result->warnings);
    VECTOR_DEINIT(&groups);
    VECTOR_DEINIT(&listing.rows);
    map_deinit(&listing.names_by_stack);
    names_deinit(&listing.names);
    frame_namer_deinit(&listing.namer);
}

/* Without a recording, a runtime's own samples may still tell. */
static struct error *list_profile(const struct request *request, struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    const struct runtime *runtime = model->runtimes.managed->runtime;
    TRY(model_require(model, MODEL_OWNERSHIP));
    const struct managed_profile *profile = sites_profile(model);
    if (!model->ownership || model->ownership->references.has_scanned)
        return error_create(ERROR_FAILED,
                            "the %s heap could not be followed, so its profile is "
                            "not known. `why` gives the cause",
                            runtime->language);
    if (!profile)
        return error_create(ERROR_FAILED, "the program keeps no heap profile. %s%s",
                            runtime->profile_advice,
                            model->runtimes.managed->lacks_malloc
                                ? ""
                                : ". `whymem run` records what it allocates from malloc");
    if (options_has(options, OPTION_LOST) || options->older_than ||
        options->sites_by == SITES_BY_THREAD)
        return error_create(ERROR_FAILED,
                            "a heap profile has no threads, ages or lost blocks, so "
                            "that option needs a recording. `sites` alone shows the profile");
    result->view = &view_sites;
    result->topics |= TOPIC_POINTERS;
    put_text(result->extras, "profile", runtime->language);
    put_number(result->extras, "sample_bytes",
               profile->sample_bytes > 1 ? profile->sample_bytes : 0);
    put_unknown(result->extras, "seconds");
    put_unknown(result->extras, "paused_seconds");
    put_flag(result->extras, "paused", false);
    describe_sites(model, options->sites_by, &(struct site_filter){.is_of_profile = true},
                   request->top, result);
    return NULL;
}

struct error *command_sites(const struct request *request, struct result *result)
{
    const struct options *options = request->options;
    struct model *model = request->model;
    const struct recording *recording = model->recording;
    if (model->snapshot->scope != SCOPE_ALL)
        return error_create(ERROR_NO_MEMORY, "%s", model->snapshot->scope_reason);
    if (recording && !recorder_version_is_known(recording->header.version))
        return error_create(ERROR_FAILED, RECORDING_OTHER_VERSION, recording->header.version,
                            RECORDER_NEWEST_VERSION);
    bool is_recorded = recording && recording->header.state != RECORDER_STOPPED;
    if (!is_recorded && model->runtimes.managed && model->runtimes.managed->runtime->profile_advice)
        return list_profile(request, result);
    if (!is_recorded)
        return error_create(ERROR_FAILED,
                            "nothing %s being recorded%s. `record --for 60s` shows what the "
                            "process allocates in that time",
                            model->snapshot->source == SOURCE_PROCESS ? "is" : "was",
                            recording ? ": the recorder has stopped" : "");
    struct site_filter filter = {options_has(options, OPTION_LOST),
                                 options->sites_by == SITES_BY_OWNER,
                                 .older_than = options->older_than};
    if (filter.only_lost || filter.with_owners) {
        TRY(model_require(model, MODEL_OWNERSHIP));
        if (!model_counts_blocks(model))
            return error_create(
                ERROR_FAILED, "owners are not known, since %s. Record without --sample to get them",
                model->heap->failure);
        describe_allocator(model, true, result);
        result->topics |=
            TOPIC_BLOCKS | TOPIC_POINTERS | TOPIC_LOSS | (filter.only_lost ? TOPIC_ALL_LOSS : 0);
        result->approximate |= filter.only_lost && !ownership_proves_loss(model->ownership);
    }
    result->view = &view_sites;
    result->topics |= TOPIC_SITES;
    put_unknown(result->extras, "profile");
    put_number(result->extras, "sample_bytes", recording->header.sample_bytes);
    uint32_t paused = recording_paused_ticks(recording);
    json_object_set_new(result->extras, "seconds",
                        json_real((double)(recording->now - paused) / RECORDER_TICKS_A_SECOND));
    json_object_set_new(result->extras, "paused_seconds",
                        json_real((double)paused / RECORDER_TICKS_A_SECOND));
    put_flag(result->extras, "paused", recording->header.state == RECORDER_PAUSED);
    describe_sites(model, options->sites_by, &filter, request->top, result);
    const struct pools *pools = filter.only_lost ? model_pools(model) : NULL;
    if (pools && pools->totals[PART_LOST].bytes)
        string_list_add(&result->warnings,
                        "this leaves out %s of lost buffers in %s, since the recorder sees only "
                        "whole chunks. `leaks` lists them",
                        units_size(pools->totals[PART_LOST].bytes).text,
                        pools->managed->terms->name);
    if (filter.only_lost)
        put_number(result->total, "unwalked_bytes",
                   doubts_bytes(&model->doubts, DOUBT_UNWALKED_MEMORY));
    return NULL;
}
