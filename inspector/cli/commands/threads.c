/* `threads`. */
#include <stdio.h>

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/cli/commands/describe/frames.h"
#include "inspector/cli/session.h"

/* Threads often have the same stack, so each is built once and shared. */
struct listing {
    const struct snapshot *snapshot;
    bool with_kernel;
    struct frame_namer namer;
    struct names stack_keys;
    json_t *stacks; /* by the number of the key */
    string_list *warnings;
};

/* Lines are "[<0>] function+0x12/0x34", with " [module]" after it if it is in one. */
static void add_kernel_frames(const char *text, json_t *frames)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        char function[256], module[64] = "kernel";
        if (sscanf(line, "%*s %255[^+]+%*s [%63[^]]", function, module) >= 1 &&
            !starts_with(function, "0x"))
            frames_add(frames, "kernel", &(struct source_frame){function, NULL, 0}, module);
    }
}

static void warn_of_missing_file(struct listing *listing, const struct module *module)
{
    CLEANUP(string_list_deinit) string_list warning = {0};
    string_list_add(&warning,
                    "the file of %s is deleted, replaced or out of reach, and only its resident "
                    "pages were read. "
                    "Run whymem as root, or let it fault the others in with --swapped",
                    module->name);
    string_list_merge(listing->warnings, &warning);
}

/* Returns the number of the stack. */
static uint32_t intern_stack(struct listing *listing, const struct stack *stack, const char *kernel)
{
    AUTO_FREE char *key = NULL;
    size_t size;
    FILE *stream = open_memstream(&key, &size);
    fprintf(stream, "%s%s", kernel, stack->cut ? stack->cut : "");
    VECTOR_EACH (frame, &stack->frames)
        fprintf(stream, " %x", frame_namer_number(&listing->namer, frame));
    fclose(stream);
    uint32_t number = names_intern(&listing->stack_keys, key);
    if (number < json_array_size(listing->stacks))
        return number;

    json_t *frames = json_array();
    add_kernel_frames(kernel, frames);
    VECTOR_EACH (frame, &stack->frames) {
        frame_namer_append(&listing->namer, frame_namer_number(&listing->namer, frame), frames);
        if (stack->cut && listing->snapshot->source == SOURCE_PROCESS && frame->module &&
            frame->module->fd < 0 && frame->module->path[0] == '/')
            warn_of_missing_file(listing, frame->module);
    }
    json_array_append_new(listing->stacks, frames);
    return number;
}

static void describe_thread(struct listing *listing, const struct thread_area *area,
                            const struct stack *stack, json_t *row)
{
    const struct thread *thread = area->thread;
    uint32_t number = intern_stack(
        listing, stack, listing->with_kernel && thread->kernel_stack ? thread->kernel_stack : "");
    put_number(row, "tid", (uint64_t)thread->tid);
    put_text(row, "name", area->name);
    put_flag(row, "complete", !stack->cut);
    put_text(row, "cut_reason", stack->cut);
    put_number(row, "stack", number);
    put_number(row, "stack_bytes", range_size(area->stack));
    put_number(row, "stack_resident_bytes",
               snapshot_resident_bytes(listing->snapshot, area->stack));
    json_object_set(row, "frames", json_array_get(listing->stacks, number));
}

static bool may_have_tasks(const struct model *model)
{
    const struct runtime_instance *managed = model->runtimes.managed;
    return managed && model->runtimes.unwound == managed && managed->runtime->may_have_tasks &&
           managed->runtime->may_have_tasks(managed);
}

/* Tasks are objects, so only marking the runtime's heap finds them. */
static struct error *find_tasks(struct model *model, struct result *result)
{
    bool is_whole = model->snapshot->scope == SCOPE_ALL;
    struct error *error = is_whole ? model_require(model, MODEL_OWNERSHIP) : NULL;
    if (error && error->code != ERROR_NO_MEMORY)
        return error;
    if (!model->ownership || model->ownership->references.has_scanned) {
        result->approximate = true;
        string_list_add(&result->warnings,
                        "waiting %ss may be missing, because the %s heap could not be followed "
                        "exactly. `why` gives the cause and the cure",
                        model->runtimes.managed->runtime->task_name,
                        model->runtimes.managed->runtime->language);
    }
    error_destroy(error);
    return NULL;
}

static void describe_tasks(struct listing *listing, const struct model *model,
                           struct result *result)
{
    const struct managed_heap *heap = model->ownership ? model->ownership->references.heap : NULL;
    const struct runtime *runtime = model->runtimes.managed->runtime;
    if (!heap || !heap->groups.count)
        return;
    CLEANUP(result_deinit) struct result groups;
    result_init(&groups, result->command);
    VECTOR_EACH (tasks, &heap->tasks) {
        json_t *row = result_add_row(&groups);
        put_text(row, "kind", runtime->task_name);
        put_number(row, "count", tasks->count);
        put_text(row, "owner", heap->steps.items[tasks->root].label);
        put_number(row, "stack_bytes", tasks->stack_bytes);
        put_text(row, "state", tasks->wait);
        put_text(row, "created_by", tasks->creator);
        uint64_t waited_ms = tasks->longest_wait / MILLISECOND;
        json_object_set_new(row, "waited_seconds",
                            tasks->longest_wait ? json_real((double)waited_ms / 1000)
                                                : json_null());
        put_flag(row, "complete", !tasks->stack.cut);
        put_text(row, "cut_reason", tasks->stack.cut);
        uint32_t number = intern_stack(listing, &tasks->stack, "");
        json_object_set(row, "frames", json_array_get(listing->stacks, number));
    }
    result_sort_rows(&groups, "count");
    json_object_set(result->extras, "tasks", groups.rows);
}

struct error *command_threads(const struct request *request, struct result *result)
{
    struct model *model = request->model;
    if (model->snapshot->scope == SCOPE_STACKS && request->session->capture.scope != SCOPE_ALL &&
        may_have_tasks(model)) {
        session_drop_snapshot(request->session);
        TRY(session_require_model(request->session, SCOPE_ALL, MODEL_SNAPSHOT));
        model = request->session->model;
    }
    struct snapshot *snapshot = model->snapshot;
    if (snapshot->scope == SCOPE_NONE)
        return error_create(ERROR_NO_MEMORY, "%s", snapshot->scope_reason);
    bool has_tasks = may_have_tasks(model);
    if (has_tasks)
        TRY(find_tasks(model, result));
    struct listing listing = {snapshot, options_has(request->options, OPTION_KERNEL),
                              .stacks = json_array(), .warnings = &result->warnings};
    frame_namer_init(&listing.namer, model);

    struct stack stack = {0};
    uint64_t resident = 0;
    bool has_kernel_stack = false;
    progress_begin("Unwinding", snapshot->threads.count);
    for (size_t i = 0; i < snapshot->threads.count && progress_advance(1); i++) {
        const struct thread_area *area = &model->threads.items[i];
        json_t *row = result_add_row(result);
        describe_thread(&listing, area, model_stack(model, area->thread, &stack), row);
        resident += get_number(row, "stack_resident_bytes");
        has_kernel_stack |= area->thread->kernel_stack != NULL;
    }
    if (listing.with_kernel && !has_kernel_stack && snapshot->source == SOURCE_CORE)
        string_list_add(&result->warnings, "a core has no kernel frames");
    else if (listing.with_kernel && !has_kernel_stack)
        string_list_add(&result->warnings,
                        "kernel frames are hidden: /proc/PID/stack needs CAP_SYS_ADMIN, and a "
                        "kernel with CONFIG_STACKTRACE. Run whymem as root on the host");
    if (has_tasks)
        describe_tasks(&listing, model, result);
    frame_namer_warn(&listing.namer, &result->warnings);
    result->view = &view_threads;
    put_number(result->total, "threads", snapshot->threads.count);
    put_number(result->total, "bytes", resident);

    VECTOR_DEINIT(&stack.frames);
    frame_namer_deinit(&listing.namer);
    names_deinit(&listing.stack_keys);

    json_decref(listing.stacks);
    return progress_end();
}
