/* `diff` and `save`: one snapshot against another, and keeping one for later. */
#include "base/clock.h"
#include "inspector/analysis/growth.h"
#include "inspector/cli/session.h"
#include "inspector/target/core.h"
#include "inspector/target/saved.h"

struct error *command_save(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    uint64_t size;
    if (model->snapshot->scope != SCOPE_ALL)
        return error_create(ERROR_NO_MEMORY, "%s", model->snapshot->scope_reason);
    TRY(model_keep_stacks(model));
    TRY(saved_write(model->snapshot, request->arguments[0], &size));
    result->view = &view_save;
    put_text(result->extras, "file", request->arguments[0]);
    put_number(result->total, "bytes", size);
    put_number(result->total, "resident_bytes",
               snapshot_resident_bytes(model->snapshot, (struct range){0, UINT64_MAX}));
    return NULL;
}

static struct error *add_base(struct session *session, const char *path, struct growth *growth)
{
    struct snapshot *snapshot;
    session->capture.scope = SCOPE_ALL;
    struct error *error = core_open(path, &session->capture, &snapshot);
    if (error) {
        /* The exit code for a target that cannot be opened is for the target alone. */
        error->code = error->code == ERROR_INTERRUPTED ? error->code : ERROR_FAILED;
        return error;
    }
    struct model *model = model_create(snapshot);
    error = growth_add(growth, model, GROWTH_BEFORE);
    model_destroy(model);
    return error;
}

static struct error *add_current(struct session *session, struct growth *growth, int side)
{
    TRY(session_require_model(session, SCOPE_ALL, MODEL_HEAP));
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

static void describe_growth(const struct growth *growth, struct result *result)
{
    const struct growth_side *before = &growth->sides[GROWTH_BEFORE],
                             *after = &growth->sides[GROWTH_AFTER];
    bool is_timed = before->pid == after->pid && after->taken >= before->taken + MILLISECOND;
    uint64_t milliseconds = is_timed ? (after->taken - before->taken) / MILLISECOND : 0;
    double seconds = (double)milliseconds / 1000;
    json_object_set_new(result->extras, "seconds", is_timed ? json_real(seconds) : json_null());
    put_growth(result->total, (uint64_t[]){before->resident_bytes, after->resident_bytes}, seconds);
    VECTOR_EACH (entry, &growth->entries) {
        json_t *row = result_add_row(result);
        put_text(row, "by", entry->is_kind ? "kind" : "owner");
        put_text(row, "name", entry->name);
        put_growth(row, entry->bytes, seconds);
        if (entry->is_kind)
            continue;
        put_number(row, "allocated_bytes", (uint64_t)growth_of(entry->allocated_bytes));
        put_text(row, "verdict", verdict_name(entry->verdict));
    }
    string_list_merge(&result->warnings, &growth->warnings);
    if (after->taken < before->taken && before->pid == after->pid)
        string_list_add(&result->warnings, "the base is the later of the two, so growth shows as "
                                           "shrinking. Give the earlier one as the base");
    result->approximate = before->is_approximate;
    result->view = &view_diff;
}

struct error *command_diff(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    CLEANUP(growth_deinit) struct growth growth = {0};
    if (request->argument_count) {
        TRY(add_base(session, request->arguments[0], &growth));
    } else {
        TRY(session_require_process(session, "diff --for"));
        session_drop_snapshot(session);
        TRY(add_current(session, &growth, GROWTH_BEFORE));
        TRY(session_wait(session, request->options->duration));
    }
    TRY(add_current(session, &growth, GROWTH_AFTER));
    growth_finish(&growth);
    describe_growth(&growth, result);
    if (session->model->heap->unreadable)
        string_list_add(&result->warnings, "%s", session->model->heap->unreadable);
    return NULL;
}
