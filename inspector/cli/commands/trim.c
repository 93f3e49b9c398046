/* `trim`. */
#include "inspector/cli/session.h"
#include "inspector/record/control.h"
#include "inspector/record/trim_task.h"
#include "inspector/target/live/preview.h"
#include "inspector/target/system/proc.h"

/* The kernel's running count can be off by megabytes, so this adds up the mappings. */
static struct error *measure(const struct snapshot *preview, uint64_t *resident_bytes)
{
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    if (!proc_read_mappings(preview->reader_tid, true, &mappings) || !mappings.count ||
        !live_is_open(preview->live))
        return process_explain_loss(preview->pid);
    *resident_bytes = 0;
    VECTOR_EACH (mapping, &mappings)
        *resident_bytes += mapping->resident_bytes;
    return NULL;
}

static void describe_change(uint64_t before, uint64_t after, json_t *out)
{
    put_number(out, "bytes", before - MIN(before, after));
    put_number(out, "before_bytes", before);
    put_number(out, "after_bytes", after);
}

static char *explain_unusable(const struct trimmer *trimmer)
{
    const struct allocator *allocator = trimmer->allocator;
    if (trimmer->function)
        return format_text("%s is in %s, which the program could unload during the call. Have the "
                           "program call %s itself, or start it with that library in LD_PRELOAD",
                           allocator->name, trimmer->module->name, allocator->trim.function);
    return format_text("%s has no symbol for %s's %s. If it is stripped, give its debug file with "
                       "--debug-dir. If the linker has left the function out, link it with -u %s",
                       trimmer->module->name, allocator->name, allocator->trim.function,
                       allocator->trim.function);
}

static char *explain_none(const struct malloc_provider *provider, const trimmer_list *trimmers)
{
    if (trimmers->count)
        return explain_unusable(trimmers->items);
    if (provider->allocator)
        return format_text(
            "its allocator is %s, which has no function that whymem can call to give "
            "free memory back. `why` shows what keeps the memory",
            provider->allocator->name);
    return xstrdup("it has none of the allocators that whymem can trim: glibc's, jemalloc, "
                   "tcmalloc and mimalloc. `why` shows what keeps the memory");
}

/* *RESIDENT is the size before the call, and becomes the size after it. */
static struct error *trim_one(const struct snapshot *preview, struct remote_call *remote_call,
                              uint64_t *resident, struct result *result)
{
    const struct trimmer *trimmer = remote_call->context;
    uint64_t before = *resident;
    TRY(remote_call_send(remote_call));
    TRY(measure(preview, resident));
    struct proc_status status;
    if (!remote_call->has_returned)
        string_list_add(&result->warnings,
                        "thread %d has not finished trimming %s, because %s. It will finish by "
                        "itself, and more memory may be given back then",
                        remote_call->tid, trimmer->allocator->name,
                        proc_read_status(preview->pid, &status) && status.state == 'T'
                            ? "the process is stopped until `kill -CONT`"
                            : "it was interrupted or is waiting for a lock");
    result->approximate |= !remote_call->has_returned;
    json_t *row = result_add_row(result);
    AUTO_FREE char *function = concat(trimmer->prefix, trimmer->allocator->trim.function, NULL);
    put_text(row, "allocator", trimmer->allocator->name);
    put_text(row, "module", trimmer->module->name);
    put_text(row, "function", function);
    describe_change(before, *resident, row);
    return NULL;
}

static struct error *trim_each(const struct session *session, const struct snapshot *preview,
                               const trimmer_list *trimmers, struct result *result)
{
    uint64_t before = 0, held = 0;
    TRY(measure(preview, &before));
    uint64_t resident = before;
    VECTOR_EACH (trimmer, trimmers) {
        struct remote_call remote_call = {&session->process, &session->capture, &trim_task,
                                          .context = trimmer};
        if (!trimmer_is_usable(trimmer)) {
            AUTO_FREE char *cause = explain_unusable(trimmer);
            string_list_add(&result->warnings, "%s was not trimmed: %s", trimmer->allocator->name,
                            cause);
            continue;
        }
        struct error *error = trim_one(preview, &remote_call, &resident, result);
        held = MAX(held, remote_call.held);
        if (error && remote_call_has_lost_target(preview)) {
            error_destroy(error);
            return process_explain_loss(preview->pid);
        }
        /* What an earlier allocator has given back is still to be reported. */
        if (error && !result_row_count(result))
            return error;
        if (error)
            string_list_add(&result->warnings, "%s was not trimmed: %s", trimmer->allocator->name,
                            remote_call.obstacle ? remote_call.obstacle : trim_task.if_no_thread);
        error_destroy(error);
    }
    uint64_t microseconds = held / MICROSECOND;
    describe_change(before, resident, result->total);
    result_set_capture(result, microseconds, capture_method_name(METHOD_RUNNING));
    return NULL;
}

struct error *command_trim(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    if (session->file)
        return error_create(ERROR_FAILED,
                            "trim needs a running process, and %s is a file. Give the process's "
                            "pid. `heap` shows how much trimming would give back",
                            session->file);
    struct snapshot *preview;
    struct malloc_provider provider;
    trimmer_list trimmers = {0};
    TRY(control_open_when_started(&session->process, &session->capture, &preview));
    allocators_find_provider(preview, NULL, &provider);
    trimmers_find(preview, &provider, &trimmers);
    bool can_trim = false;
    VECTOR_EACH (trimmer, &trimmers)
        can_trim |= trimmer_is_usable(trimmer);
    struct error *error;
    if (can_trim) {
        session_drop_snapshot(session);
        result->view = &view_trim;
        error = trim_each(session, preview, &trimmers, result);
    } else if (remote_call_has_lost_target(preview)) {
        error = process_explain_loss(preview->pid);
    } else {
        AUTO_FREE char *cause = explain_none(&provider, &trimmers);
        error = error_create(ERROR_FAILED, "process %d is unchanged: %s", preview->pid, cause);
    }
    VECTOR_DEINIT(&trimmers);
    snapshot_destroy(preview);
    return error;
}
