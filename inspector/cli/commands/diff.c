/* `diff` and `save`: one snapshot against another, and keeping one for later. */
#include "base/clock.h"
#include "base/units.h"
#include "inspector/cli/commands/describe/cgroup.h"
#include "inspector/cli/commands/family/survey.h"
#include "inspector/findings/family/growth.h"
#include "inspector/target/core/core.h"
#include "inspector/target/core/saved.h"

struct error *command_save(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    uint64_t size = 0;
    if (model->snapshot->scope != SCOPE_ALL)
        return error_create(ERROR_NO_MEMORY, "%s", model->snapshot->scope_reason);
    CLEANUP(stack_list_deinit) stack_list stacks = {0};
    TRY(model_prepare_saving(model, &stacks));
    TRY(saved_write(model->snapshot, &stacks, request->arguments[0], &size));
    if (file_is_same(request->destination->path, request->arguments[0]))
        return destination_refuse(request->arguments[0]);
    result->view = &view_save;
    put_text(result->extras, "file", request->arguments[0]);
    put_number(result->total, "bytes", size);
    put_number(result->total, "resident_bytes",
               snapshot_resident_bytes(model->snapshot, (struct range){0, UINT64_MAX}));
    return NULL;
}

/*
 * A site is the same in two snapshots if each frame has the same place in the source or the code.
 */
static char *identify_site(const json_t *row)
{
    static const char *const in_source[] = {"function", "file", "line"};
    static const char *const in_module[] = {"module", "offset", "unloaded"};
    static const char *const in_memory[] = {"address", "module", "signal"};
    json_auto_t *identity = json_array();
    size_t depth;
    const json_t *frame;
    json_array_foreach (json_object_get(row, "frames"), depth, frame) {
        const char *const *keys = is_known(frame, "function") ? in_source
                                  : is_known(frame, "offset") ? in_module
                                                              : in_memory;
        for (size_t i = 0; i < ARRAY_SIZE(in_source); i++)
            json_array_append(identity, json_object_get(frame, keys[i]));
    }
    return json_dumps(identity, JSON_COMPACT);
}

struct recorded_sides {
    json_t *sites;       /* a row for each identity */
    uint64_t started[2]; /* when each side's recording began; 0 if it has none */
    uint32_t paused_ticks[2];
};

static void recorded_sides_deinit(struct recorded_sides *sides)
{
    json_decref(sides->sites);
}

static void add_sites(struct model *model, struct recorded_sides *sides, int side)
{
    json_t *sites = sides->sites;
    if (!model->recording || model->recording->header.state == RECORDER_STOPPED)
        return;
    sides->started[side] = model->recording->header.started;
    sides->paused_ticks[side] = recording_paused_ticks(model->recording);
    CLEANUP(result_deinit) struct result result;
    result_init(&result, "sites");
    describe_sites(model, SITES_BY_STACK, &(struct site_filter){0}, SIZE_MAX, &result);
    const char *field = side == GROWTH_BEFORE ? "before_bytes" : "after_bytes";
    size_t index;
    json_t *row;
    json_array_foreach (result.rows, index, row) {
        AUTO_FREE char *key = identify_site(row);
        json_t *known = json_object_get(sites, key);
        if (!known)
            json_object_set(sites, key, known = row);
        put_number(known, field, get_number(known, field) + get_number(row, "resident_bytes"));
    }
}

static struct error *add_base(struct session *session, const char *path, struct growth *growth,
                              struct recorded_sides *sites)
{
    struct snapshot *snapshot;
    session->capture.scope = SCOPE_ALL;
    struct error *error = core_open(path, &session->capture, &snapshot);
    if (error) {
        /* Exit code 3 means that the target cannot be opened, so a bad base must not use it. */
        error->code = error->code == ERROR_INTERRUPTED ? error->code : ERROR_FAILED;
        return error;
    }
    struct model *model = model_create(snapshot);
    error = growth_add(growth, model, GROWTH_BEFORE);
    if (!error)
        add_sites(model, sites, GROWTH_BEFORE);
    model_destroy(model);
    return error;
}

static struct error *add_current(struct session *session, struct growth *growth,
                                 struct recorded_sides *sites, int side)
{
    TRY(session_require_model(session, SCOPE_ALL, MODEL_HEAP));
    add_sites(session->model, sites, side);
    return growth_add(growth, session->model, side);
}

/* SECONDS is 0 where a rate has no meaning. */
static void put_growth(json_t *out, const uint64_t bytes[2], double seconds)
{
    put_number(out, "bytes", (uint64_t)growth_of(bytes));
    put_number(out, "before_bytes", bytes[GROWTH_BEFORE]);
    put_number(out, "after_bytes", bytes[GROWTH_AFTER]);
    if (seconds > 0)
        put_number(out, "bytes_per_second",
                   (uint64_t)(int64_t)((double)growth_of(bytes) / seconds));
    else
        put_unknown(out, "bytes_per_second");
}

/* Returns whether the base's recording tells what each site of the later one had then. */
static bool check_recordings(const struct growth *growth, const struct recorded_sides *sides,
                             string_list *warnings)
{
    const struct growth_side *before = &growth->sides[GROWTH_BEFORE],
                             *after = &growth->sides[GROWTH_AFTER];
    const uint64_t *started = sides->started;
    bool is_continued = started[GROWTH_BEFORE] && (before->pid != after->pid ||
                                                   started[GROWTH_BEFORE] == started[GROWTH_AFTER]);
    if (!is_continued)
        string_list_add(
            warnings,
            "the recording %s after the base was taken, so growth by site covers only "
            "the last %s",
            started[GROWTH_BEFORE] ? "was restarted" : "began",
            units_duration(after->taken - MIN(after->taken, started[GROWTH_AFTER])).text);
    if (sides->paused_ticks[GROWTH_AFTER] > (is_continued ? sides->paused_ticks[GROWTH_BEFORE] : 0))
        string_list_add(warnings, "the recording was paused for some of the time, so growth by "
                                  "site lacks what was allocated then");
    return is_continued;
}

static void describe_site_growth(const struct growth *growth, const struct recorded_sides *sides,
                                 double seconds, struct result *result)
{
    static const char *const kept[] = {"frames", "leading_frame", "complete"};
    const struct growth_side *before = &growth->sides[GROWTH_BEFORE],
                             *after = &growth->sides[GROWTH_AFTER];
    const uint64_t started = sides->started[GROWTH_AFTER];
    /* A recording that only one of two runs has, or that has ended, shows no growth. */
    if (!started || (!sides->started[GROWTH_BEFORE] && before->pid != after->pid) ||
        (before->pid == after->pid && after->taken < before->taken &&
         started != sides->started[GROWTH_BEFORE]))
        return;
    bool is_continued = check_recordings(growth, sides, &result->warnings);
    if (!is_continued && seconds > 0)
        seconds = (double)(after->taken - MIN(after->taken, started)) / SECOND;
    const char *key;
    json_t *site;
    json_object_foreach (sides->sites, key, site) {
        uint64_t bytes[] = {is_continued ? get_number(site, "before_bytes") : 0,
                            get_number(site, "after_bytes")};
        if (!growth_of(bytes))
            continue;
        json_t *row = result_add_row(result);
        AUTO_FREE char *name = view_frame_name(view_leading_frame(site), true);
        put_text(row, "by", "site");
        put_text(row, "name", name);
        put_flag(row, "resident", true);
        put_growth(row, bytes, seconds);
        if (!is_continued)
            put_unknown(row, "before_bytes");
        for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
            json_object_set(row, kept[i], json_object_get(site, kept[i]));
    }
    result_sort_rows(result, "bytes");
}

static void describe_growth(const struct growth *growth, const struct recorded_sides *sites,
                            struct result *result)
{
    static const char *const keys[] = {[GROWTH_OF_FIELD] = "field",
                                       [GROWTH_OF_BLOCK_TYPE] = "type",
                                       [GROWTH_OF_OWNER] = "owner",
                                       [GROWTH_OF_TYPE] = "type",
                                       [GROWTH_OF_KIND] = "kind"};
    const struct growth_side *before = &growth->sides[GROWTH_BEFORE],
                             *after = &growth->sides[GROWTH_AFTER];
    bool is_timed = before->pid == after->pid && after->taken >= before->taken + MILLISECOND;
    uint64_t milliseconds = is_timed ? (after->taken - before->taken) / MILLISECOND : 0;
    double seconds = (double)milliseconds / 1000;
    json_object_set_new(result->extras, "seconds", is_timed ? json_real(seconds) : json_null());
    put_growth(result->total, (uint64_t[]){before->resident_bytes, after->resident_bytes}, seconds);
    json_t *outside = growth_has_outside(growth) ? json_object() : json_null();
    if (growth_has_outside(growth))
        put_growth(outside, (uint64_t[]){before->outside_bytes, after->outside_bytes}, seconds);
    json_object_set_new(result->extras, "outside_total", outside);
    json_object_set_new(result->extras, "cgroup",
                        describe_cgroup_trend(is_timed ? &before->cgroup : NULL, &after->cgroup));
    VECTOR_EACH (entry, &growth->entries) {
        json_t *row = result_add_row(result);
        put_text(row, "by", keys[entry->key]);
        AUTO_FREE char *name = growth_name(entry);
        put_text(row, "name", name);
        put_flag(row, "resident", !entry->is_outside);
        put_growth(row, entry->bytes, seconds);
        if (entry->key == GROWTH_OF_TYPE)
            put_number(row, "objects", (uint64_t)growth_of(entry->objects));
        if (entry->key == GROWTH_OF_BLOCK_TYPE)
            put_number(row, "blocks", (uint64_t)growth_of(entry->objects));
        if (entry->key == GROWTH_OF_FIELD)
            put_text(row, "owner", entry->owner.module);
        if (entry->key != GROWTH_OF_OWNER)
            continue;
        put_number(row, "allocated_bytes", (uint64_t)growth_of(entry->allocated_bytes));
        put_text(row, "verdict", verdict_name(entry->verdict));
    }
    if (growth->is_comparable)
        describe_site_growth(growth, sites, seconds, result);
    string_list_merge(&result->warnings, &growth->warnings);
    if (after->taken < before->taken && before->pid == after->pid)
        string_list_add(&result->warnings, "the base is the later of the two, so growth shows as "
                                           "shrinking. Give the earlier one as the base");
    result->approximate =
        before->is_approximate || after->is_approximate || !before->is_copied || !after->is_copied;
    result->view = &view_diff;
}

struct error *command_diff(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    CLEANUP(growth_deinit) struct growth growth = {0};
    CLEANUP(recorded_sides_deinit) struct recorded_sides sides = {.sites = json_object()};
    if (request->argument_count) {
        TRY(add_base(session, request->arguments[0], &growth, &sides));
    } else {
        TRY(session_require_process(session, "diff --for"));
        session_drop_snapshot(session);
        TRY(add_current(session, &growth, &sides, GROWTH_BEFORE));
        TRY(session_wait(session, request->options->duration));
    }
    TRY(add_current(session, &growth, &sides, GROWTH_AFTER));
    growth_finish(&growth);
    describe_growth(&growth, &sides, result);
    return NULL;
}

struct error *command_family_diff(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    const struct survey *survey;
    session_drop_snapshot(session);
    TRY(survey_require(request, &survey));
    CLEANUP(family_deinit) struct family before = survey->family;
    session->survey->family = (struct family){0};
    TRY(session_wait(session, request->options->duration));
    TRY(survey_require(request, &survey));
    const struct family *after = &survey->family;
    CLEANUP(growth_deinit) struct growth growth = {0};
    family_add_to_growth(&growth, &before, GROWTH_BEFORE);
    family_add_to_growth(&growth, after, GROWTH_AFTER);
    growth_finish(&growth);
    describe_growth(&growth, &(struct recorded_sides){0}, result);
    for (size_t i = 0; i < growth.entries.count; i++) {
        if (growth.entries.items[i].key != GROWTH_OF_OWNER)
            continue;
        portion_list growers = {0};
        family_find_growers(&before, after, &growth.entries.items[i], &growers);
        survey_describe_portions(after, &growers, false, json_array_get(result->rows, i));
        VECTOR_DEINIT(&growers);
    }
    survey_describe(request, after, result);
    return NULL;
}
