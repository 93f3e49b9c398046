#include "inspector/cli/commands/describe/frames.h"

#include "inspector/target/modules.h"

void frame_namer_init(struct frame_namer *namer, struct model *model)
{
    *namer = (struct frame_namer){model, .named = json_array()};
}

void frame_namer_deinit(struct frame_namer *namer)
{
    names_deinit(&namer->keys);
    map_deinit(&namer->callers);
    json_decref(namer->named);
}

json_t *frames_add(json_t *frames, const char *kind, const struct source_frame *source,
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

static json_t *add_located(json_t *frames, const char *kind, const struct source_frame *source,
                           const struct frame *frame, bool is_inlined)
{
    const struct module *module = frame->module;
    json_t *object = frames_add(frames, kind, source, module ? module->name : NULL);
    put_address(object, "address", frame->pc);
    if (module)
        put_address(object, "offset", frame->pc - module->bias);
    put_flag(object, "inlined", is_inlined);
    put_flag(object, "signal", frame->is_signal);
    put_flag(object, "inferred", frame->inferred);
    put_flag(object, "after_gap", frame->after_gap);
    return object;
}

static void add_managed(const struct runtime_instance *instance, const struct frame *frame,
                        json_t *frames)
{
    const struct runtime *runtime = instance->runtime;
    struct runtime_frame named = runtime->name_frame(instance, frame);
    json_t *object = add_located(frames, runtime->language_key,
                                 &(struct source_frame){named.function, named.file, named.line},
                                 frame, frame->is_inlined);
    put_flag(object, "interpreted", named.is_interpreted);
    put_flag(object, "hidden",
             named.function && runtime->is_hidden_function &&
                 runtime->is_hidden_function(named.function));
    free(named.function);
    free(named.file);
}

/* The caller frees it. */
static char *name_generated(struct model *model, const struct frame *frame)
{
    const struct runtime_instance *unwound = model->runtimes.unwound;
    char *name = unwound && unwound->runtime->name_code
                     ? unwound->runtime->name_code(unwound, frame->pc)
                     : NULL;
    return name ? name : perf_map_name(&model->snapshot->perf_map, frame_instruction(frame));
}

static bool is_generated(const struct snapshot *snapshot, const struct frame *frame)
{
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, frame->pc);
    /* Where the modules are unknown, their code looks anonymous too. */
    return !frame->module && mapping && mapping->executable && mapping->type != MAPPING_FILE &&
           !modules_are_unknown(snapshot);
}

static void add_frame(struct frame_namer *namer, const struct frame *frame, json_t *frames)
{
    struct model *model = namer->model;
    if (frame->method && model->runtimes.unwound) {
        add_managed(model->runtimes.unwound, frame, frames);
        return;
    }
    const struct source_frame *sources = &(struct source_frame){0};
    size_t count = frame->module
                       ? symbols_source_frames(frame->module, frame_instruction(frame), &sources)
                       : 1;
    AUTO_FREE char *name = sources->function ? NULL : name_generated(model, frame);
    if (name || is_generated(model->snapshot, frame)) {
        add_located(frames, "jit", &(struct source_frame){name, NULL, 0}, frame, false);
        namer->has_unnamed_jit |= !name;
        return;
    }
    for (size_t i = 0; i < count; i++)
        add_located(frames, "native", &sources[i], frame, i + 1 < count);
}

uint32_t frame_namer_number(struct frame_namer *namer, const struct frame *frame)
{
    char key[80];
    snprintf(
        key, sizeof key, "%" PRIx64 " %" PRIx64 " %d %d", frame->pc, frame->method, frame->bytecode,
        frame->is_return | frame->inferred << 1 | frame->after_gap << 2 | frame->is_inlined << 3);
    uint32_t number = names_intern(&namer->keys, key);
    if (number == json_array_size(namer->named)) {
        json_array_append_new(namer->named, json_array());
        add_frame(namer, frame, json_array_get(namer->named, number));
    }
    return number;
}

void frame_namer_append(const struct frame_namer *namer, uint32_t number, json_t *frames)
{
    json_array_extend(frames, json_array_get(namer->named, number));
}

void frame_namer_warn(const struct frame_namer *namer, string_list *warnings)
{
    const struct snapshot *snapshot = namer->model->snapshot;
    string_list_merge(warnings, &snapshot->perf_map.warnings);
    if (!namer->has_unnamed_jit)
        return;
    const struct runtimes *runtimes = &namer->model->runtimes;
    if (snapshot->perf_map.path)
        string_list_add(warnings, "some JIT frames have no line in the perf map %s",
                        snapshot->perf_map.path);
    else
        string_list_add(
            warnings,
            "JIT frames have no names without a perf map. Start the program with %s, so "
            "that it writes /tmp/perf-PID.map%s",
            runtimes->list.count ? runtimes->list.items[0]->runtime->perf_map_flag
                                 : "its JIT's option for that",
            snapshot->source == SOURCE_PROCESS ? "" : ", and give that with --perf-map");
}

void frames_describe_stack(struct model *model, const struct thread *thread, json_t *out,
                           string_list *warnings)
{
    CLEANUP(frame_namer_deinit) struct frame_namer namer;
    frame_namer_init(&namer, model);
    struct stack scratch = {.cut = "the thread is not in the core"};
    const struct stack *stack = thread ? model_stack(model, thread, &scratch) : &scratch;
    json_t *frames = json_array();
    VECTOR_EACH (frame, &stack->frames)
        frame_namer_append(&namer, frame_namer_number(&namer, frame), frames);
    put_flag(out, "complete", !stack->cut);
    put_text(out, "cut_reason", stack->cut);
    json_object_set_new(out, "frames", frames);
    frame_namer_warn(&namer, warnings);
    VECTOR_DEINIT(&scratch.frames);
}
