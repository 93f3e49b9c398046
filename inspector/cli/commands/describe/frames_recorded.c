/* Recorded stacks, and which of their frames is the user's own. */
#include <fnmatch.h>

#include "inspector/cli/commands/describe/frames.h"
#include "inspector/findings/sites.h"

enum { WRAPPER_DEPTH = 4 };
#define SEVERAL_CALLERS (MAP_ABSENT - 1)

static bool has_prefix(const char *text, const char *const *prefixes)
{
    for (; text && *prefixes; prefixes++)
        if (starts_with(text, *prefixes))
            return true;
    return false;
}

/* These only pass a call on to malloc. */
static bool is_plumbing(const struct model *model, const struct module *module)
{
    static const char *const names[] = {"libc.so",    "libc-2.", "libstdc++", "libc++", "libgcc_s",
                                        "libpthread", "libdl",   "ld-",       NULL};
    return module && (has_prefix(module->name, names) ||
                      (module == model->heap->provider.module && !module->is_executable));
}

/* A program's own wrapper around malloc, which all of its code calls. */
static bool is_wrapper(const char *function)
{
    static const char *const patterns[] = {
        "?(_)[a-z]?(try)@(m|c|re)alloc?(_usable|array)", /* xmalloc, and Redis's */
        "[a-z]str?(n)dup",
        "@(checked|safe|must|my|mem|util|xx|wrap|try)?(_)@(m|c|re|z|)alloc",
        "?([a-z])@(m|c|re|)alloc_or_@(die|abort|fail|exit)",
        "@(g|av|CRYPTO|sqlite3|my|ruby|apr|ngx)_?([px])@(m|c|re|z|n|)alloc?(0|z|64|_large|_block)",
        "?(_)Py@(Object|Mem)_?(Raw)@(M|C|Re)alloc",
        "@(?(re)palloc?(0)|pstrdup|MemoryContextAlloc*|MemoryContextStrdup|AllocSet*)",
    };
    for (size_t i = 0; function && i < ARRAY_SIZE(patterns); i++)
        if (fnmatch(patterns[i], function, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* Whether its name suggests a wrapper, and recorded stacks come to it from several places. */
static bool is_shared_allocator(struct frame_namer *namer, const struct recorded_frame *frame,
                                const char *function)
{
    const char *last = function && strrchr(function, ':') ? strrchr(function, ':') + 1 : function;
    if (!last || fnmatch("*@(alloc|allocate|strdup|memdup)?(z|0|_*)", last,
                         FNM_EXTMATCH | FNM_CASEFOLD) != 0)
        return false;
    if (!namer->callers.count)
        VECTOR_EACH (stack, &namer->model->recording->stacks)
            for (size_t i = 0; i + 1 < MIN(stack->frames.count, WRAPPER_DEPTH + 1); i++) {
                const struct recorded_frame *at = &stack->frames.items[i];
                uint32_t known = map_get(&namer->callers, at->return_address);
                uint32_t caller = (uint32_t)at[1].return_address >> 1;
                map_put(&namer->callers, at->return_address,
                        known == MAP_ABSENT || known == caller ? caller : SEVERAL_CALLERS);
            }
    return map_get(&namer->callers, frame->return_address) == SEVERAL_CALLERS;
}

static bool is_launcher(const struct runtime_instance *instance, const char *module)
{
    return instance->runtime->launcher && starts_with(module, instance->runtime->launcher);
}

/* FRAME is a managed one. */
static enum code_origin origin_of(const struct recorded_frame *frame)
{
    if (frame->runtime->judge_file)
        return frame->runtime->judge_file(frame->file ? frame->file : "");
    return frame->function && frame->runtime->is_standard_function(frame->function) ? CODE_STANDARD
                                                                                    : CODE_OWN;
}

/* How likely it is that the user has written a frame, from 0 up. */
static int rate_frame(const struct model *model, const struct recorded_frame *frame,
                      const char *function, const char *file)
{
    static const char *const system[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", NULL};
    const struct module *module = frame->module;
    if (frame->runtime)
        return (const int[]){
            [CODE_STANDARD] = 1, [CODE_DEPENDENCY] = 4, [CODE_OWN] = 5}[origin_of(frame)];
    if (is_plumbing(model, module) || symbols_is_standard(function, file))
        return 0;
    VECTOR_EACH (instance, &model->runtimes.list)
        if ((*instance)->module && module &&
            (module == (*instance)->module || module->is_executable ||
             is_launcher(*instance, module->name)) &&
            !(*instance)->runtime->shares_module)
            return 1;
    bool is_dependency = (module && !module->is_executable && has_prefix(module->path, system)) ||
                         (file && strstr(file, "/.cargo/registry/"));
    return is_dependency ? 2 : 3;
}

/* A managed frame, or one whose library has gone: the recorder has kept its names. */
static void add_named(const struct recorded_frame *frame, json_t *frames)
{
    json_t *object = frames_add(frames, frame->runtime ? frame->runtime->language_key : "native",
                                &(struct source_frame){frame->function, frame->file, frame->line},
                                frame->gone_module);
    put_flag(object, "inlined", frame->is_inlined);
    if (frame->runtime) {
        put_flag(object, "hidden",
                 frame->function && frame->runtime->is_hidden_function &&
                     frame->runtime->is_hidden_function(frame->function));
        return;
    }
    put_address(object, "address", frame->return_address);
    put_address(object, "offset", frame->offset);
    put_flag(object, "unloaded", true);
}

static void add_recorded(struct frame_namer *namer, const struct recorded_frame *frame,
                         json_t *frames)
{
    if (frame->return_address && !frame->gone_module) {
        struct frame plain = {frame->return_address, .module = frame->module, .is_return = true,
                              .inferred = frame->inferred};
        frame_namer_append(namer, frame_namer_number(namer, &plain), frames);
        return;
    }
    /* The recording has one copy of each text, so its address stands for it. */
    char key[128];
    snprintf(key, sizeof key, "named %p %p %p %" PRIx64 " %" PRIx64 " %d %d", frame->function,
             frame->file, frame->gone_module, frame->return_address, frame->offset, frame->line,
             frame->is_inlined);
    uint32_t number = names_intern(&namer->keys, key);
    if (number == json_array_size(namer->named)) {
        json_array_append_new(namer->named, json_array());
        add_named(frame, json_array_get(namer->named, number));
    }
    frame_namer_append(namer, number, frames);
}

static enum pool_frame judge_pool_frame(const struct recorded_frame *frame)
{
    return frame->runtime && frame->function && frame->runtime->judge_pool_frame
               ? frame->runtime->judge_pool_frame(frame->function)
               : POOL_FRAME_NONE;
}

const struct recorded_frame *frames_find_chunk_opener(const struct model *model, uint32_t number)
{
    if (number & PROFILED)
        return NULL;
    VECTOR_EACH (frame, &model->recording->stacks.items[number].frames)
        if (judge_pool_frame(frame) == POOL_FRAME_OPENS_CHUNK)
            return frame;
    return NULL;
}

static void describe_profiled(struct frame_namer *namer, const struct stack *stack, json_t *out)
{
    const struct runtime *runtime = namer->model->runtimes.managed->runtime;
    json_t *frames = json_array();
    size_t leading = SIZE_MAX;
    VECTOR_EACH (frame, &stack->frames)
        frame_namer_append(namer, frame_namer_number(namer, frame), frames);
    for (size_t i = json_array_size(frames); i-- > 0;) {
        const char *function = get_text(json_array_get(frames, i), "function");
        leading = function && !runtime->is_standard_function(function) ? i : leading;
    }
    json_object_set_new(out, "frames", frames);
    put_number(out, "leading_frame", leading == SIZE_MAX ? 0 : leading);
    put_flag(out, "complete", !stack->cut);
    put_flag(out, "is_pool_chunk", false);
}

void frames_describe_recorded(struct frame_namer *namer, uint32_t number, json_t *out)
{
    if (number & PROFILED) {
        describe_profiled(namer, &sites_profile(namer->model)->stacks.items[number - PROFILED],
                          out);
        return;
    }
    const struct recorded_stack *stack = &namer->model->recording->stacks.items[number];
    json_t *frames = json_array();
    size_t leading = 0;
    int best = -1;
    const struct recorded_frame *opener = frames_find_chunk_opener(namer->model, number);
    VECTOR_EACH (frame, &stack->frames) {
        if (opener && frame > opener && judge_pool_frame(frame) == POOL_FRAME_NONE)
            break;
        size_t first = json_array_size(frames);
        add_recorded(namer, frame, frames);
        leading = frame == opener ? first : leading;
        for (size_t i = first; !opener && i < json_array_size(frames); i++) {
            const char *function = get_text(json_array_get(frames, i), "function");
            int rating = rate_frame(namer->model, frame, function,
                                    get_text(json_array_get(frames, i), "file"));
            /* What a wrapper calls is a part of it, and has no name in a stripped program. */
            if (frame - stack->frames.items < WRAPPER_DEPTH &&
                (is_wrapper(function) || (rating && is_shared_allocator(namer, frame, function)))) {
                leading = i;
                best = -1;
                continue;
            }
            leading = rating > best ? i : leading;
            best = MAX(best, rating);
        }
    }
    json_object_set_new(out, "frames", frames);
    put_number(out, "leading_frame", leading);
    put_flag(out, "complete", !stack->is_cut || opener);
    put_flag(out, "is_pool_chunk", opener);
}

char *frames_library(const struct model *model, uint32_t number)
{
    if (number & PROFILED)
        return xstrdup(model->runtimes.managed->module->name);
    const char *fallback = NULL;
    const struct runtime_instance *runtime = NULL;
    VECTOR_EACH (frame, &model->recording->stacks.items[number].frames) {
        const char *name = frame->module ? frame->module->name : frame->gone_module;
        /* A native method that ends by jumping to malloc leaves no frame. */
        const char *method = !fallback && frame->function ? strrchr(frame->function, '.') : NULL;
        if (method && origin_of(frame) != CODE_STANDARD)
            return format_text("(native code of %.*s)", (int)(method - frame->function),
                               frame->function);
        if (!name || (runtime && is_launcher(runtime, name)))
            break;
        /* A runtime allocates on behalf of native code that calls it. */
        if (runtimes_in_module(&model->runtimes, frame->module))
            runtime = runtimes_in_module(&model->runtimes, frame->module);
        else if (!is_plumbing(model, frame->module))
            return xstrdup(name);
        fallback = fallback ? fallback : name;
    }
    return xstrdup(runtime ? runtime->module->name : fallback ? fallback : "(generated code)");
}
