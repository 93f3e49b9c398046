/* `threads`. */
#include <stdio.h>

#include "base/progress.h"
#include "inspector/cli/commands.h"
#include "symbols/symbols.h"
#include "unwind/unwinder.h"

/* Threads have most of their frames in common, and often all, so each is built once and shared. */
struct listing {
    const struct snapshot *snapshot;
    bool with_kernel;
    struct map frames_by_address;
    json_t *frames; /* for each address, an array: the inlined frames and their function's */
    struct names stack_keys;
    json_t *stacks; /* by the number of the key */
    string_list *warnings;
};

static json_t *add_frame(json_t *frames, const char *kind, const struct source_frame *source,
                         const char *module)
{
    json_t *frame = json_object();
    put_text(frame, "function", source->function);
    put_text(frame, "file", source->file);
    if (source->line)
        put_number(frame, "line", (uint64_t)source->line);
    else
        put_unknown(frame, "line");
    put_text(frame, "module", module);
    put_unknown(frame, "address");
    put_unknown(frame, "offset");
    put_text(frame, "kind", kind);
    json_array_append_new(frames, frame);
    return frame;
}

static json_t *describe_frame(const struct snapshot *snapshot, const struct frame *frame)
{
    struct module *module = frame->module;
    const struct source_frame *sources = &(struct source_frame){0};
    size_t count = module ? symbols_source_frames(module, frame_instruction(frame), &sources) : 1;
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, frame->pc);
    bool is_jit = !module && mapping && mapping->executable && mapping->type != MAPPING_FILE;
    json_t *frames = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *object =
            add_frame(frames, is_jit ? "jit" : "native", &sources[i], module ? module->name : NULL);
        put_address(object, "address", frame->pc);
        if (module)
            put_address(object, "offset", frame->pc - module->bias);
        put_flag(object, "inlined", i + 1 < count);
        put_flag(object, "signal", frame->is_signal);
        put_flag(object, "inferred", frame->inferred);
    }
    return frames;
}

void describe_stack(struct model *model, const struct thread *thread, json_t *out)
{
    struct stack scratch = {.cut = "the thread is not in the core"};
    const struct stack *stack = thread ? model_stack(model, thread, &scratch) : &scratch;
    json_t *frames = json_array();
    VECTOR_EACH (frame, &stack->frames) {
        json_t *described = describe_frame(model->snapshot, frame);
        json_array_extend(frames, described);
        json_decref(described);
    }
    put_flag(out, "complete", !stack->cut);
    put_text(out, "cut_reason", stack->cut);
    json_object_set_new(out, "frames", frames);
    VECTOR_DEINIT(&scratch.frames);
}

/* Lines are "[<0>] function+0x12/0x34", with " [module]" after it if it is in one. */
static void add_kernel_frames(const char *text, json_t *frames)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        char function[256], module[64] = "kernel";
        if (sscanf(line, "%*s %255[^+]+%*s [%63[^]]", function, module) >= 1 &&
            !starts_with(function, "0x"))
            add_frame(frames, "kernel", &(struct source_frame){function, NULL, 0}, module);
    }
}

static uint64_t frame_key(const struct frame *frame)
{
    return frame->pc << 2 | (uint64_t)frame->is_return << 1 | frame->inferred;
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
        fprintf(stream, " %" PRIx64, frame_key(frame));
    fclose(stream);
    uint32_t number = names_intern(&listing->stack_keys, key);
    if (number < json_array_size(listing->stacks))
        return number;

    json_t *frames = json_array();
    add_kernel_frames(kernel, frames);
    VECTOR_EACH (frame, &stack->frames) {
        uint32_t index = map_get(&listing->frames_by_address, frame_key(frame));
        if (index == MAP_ABSENT) {
            map_put(&listing->frames_by_address, frame_key(frame),
                    index = (uint32_t)json_array_size(listing->frames));
            json_array_append_new(listing->frames, describe_frame(listing->snapshot, frame));
        }
        json_array_extend(frames, json_array_get(listing->frames, index));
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
    put_text(row, "name", thread->name);
    put_flag(row, "complete", !stack->cut);
    put_text(row, "cut_reason", stack->cut);
    put_number(row, "stack", number);
    put_number(row, "stack_bytes", range_size(area->stack));
    put_number(row, "stack_resident_bytes",
               snapshot_resident_bytes(listing->snapshot, area->stack));
    json_object_set(row, "frames", json_array_get(listing->stacks, number));
}

struct error *command_threads(const struct request *request, struct result *result)
{
    struct snapshot *snapshot = request->model->snapshot;
    if (snapshot->scope == SCOPE_NONE)
        return error_create(ERROR_NO_MEMORY, "%s", snapshot->scope_reason);
    struct listing listing = {snapshot, options_has(request->options, OPTION_KERNEL),
                              .frames = json_array(), .stacks = json_array(),
                              .warnings = &result->warnings};

    struct stack stack = {0};
    uint64_t resident = 0;
    bool has_kernel_stack = false;
    progress_begin("Unwinding", snapshot->threads.count);
    for (size_t i = 0; i < snapshot->threads.count && progress_advance(1); i++) {
        const struct thread_area *area = &request->model->threads.items[i];
        json_t *row = result_add_row(result);
        describe_thread(&listing, area, model_stack(request->model, area->thread, &stack), row);
        resident += get_number(row, "stack_resident_bytes");
        has_kernel_stack |= area->thread->kernel_stack != NULL;
    }
    if (listing.with_kernel && !has_kernel_stack && snapshot->source == SOURCE_CORE)
        string_list_add(&result->warnings, "a core has no kernel frames");
    else if (listing.with_kernel && !has_kernel_stack)
        string_list_add(&result->warnings,
                        "kernel frames are hidden: /proc/PID/stack needs CAP_SYS_ADMIN, and a "
                        "kernel with CONFIG_STACKTRACE. Run whymem as root on the host");
    result->view = &view_threads;
    put_number(result->total, "threads", snapshot->threads.count);
    put_number(result->total, "bytes", resident);

    VECTOR_DEINIT(&stack.frames);
    map_deinit(&listing.frames_by_address);
    names_deinit(&listing.stack_keys);
    json_decref(listing.frames);
    json_decref(listing.stacks);
    return progress_end();
}
