/* Go's runtime table. */
#include <stdio.h>

#include "base/units.h"
#include "inspector/runtime/go/areas.h"
#include "inspector/runtime/go/roots/globals.h"
#include "inspector/runtime/go/roots/marking.h"
#include "inspector/runtime/go/spans.h"
#include "inspector/runtime/go/threads.h"

extern const struct runtime runtime_go;

static void close_go(struct runtime_instance *instance)
{
    struct go_state *go = go_of(instance);
    go_spans_destroy(go->spans);
    go_threads_destroy(go->threads);
    go_types_deinit(&go->types);
    go_functions_deinit(&go->functions);
    go_program_deinit(&go->program);
    VECTOR_DEINIT(&go->arenas);
    free(go);
}

/* The glue of cgo is in each program that has C linked in. */
static bool lacks_malloc(struct go_state *go)
{
    struct go_function unused;
    VECTOR_EACH (module, &go_snapshot(go)->modules)
        if (module != go->program.module && *module->name != '[' &&
            !starts_with(module->name, "ld-linux"))
            return false;
    return !go_function_named(&go->program, "crosscall2", &unused);
}

static struct runtime_instance *open_go(const struct snapshot *snapshot, doubt_list *doubts)
{
    struct go_state *go = xcalloc(1, sizeof *go);
    struct go instance = {{.runtime = &runtime_go}, .state = go};
    struct go_program *program = &go->program;
    go_functions_init(&go->functions, program);
    go_types_init(&go->types, program);
    if (!go_program_detect(program, snapshot)) {
        close_go(&instance.base);
        return NULL;
    }
    bool is_known = program->release >= GO_OLDEST_RELEASE && program->release <= GO_NEWEST_RELEASE;
    const char *problem = is_known ? go_find_structures(go) : NULL;
    if (!is_known)
        doubts_add(doubts, DOUBT_HEAP_NOTE,
                   "%s was built with %s, but whymem reads only Go 1.%d to 1.%d. So its heap is "
                   "unexplained",
                   program->module->name, program->version, GO_OLDEST_RELEASE, GO_NEWEST_RELEASE);
    else if (problem)
        doubts_add(doubts, DOUBT_HEAP_NOTE,
                   "the Go heap of %s is unexplained, because %s. The runtime may not have started "
                   "yet, or the snapshot may lack a part of it",
                   program->module->name, problem);
    struct go *made = xmemdup(&instance, sizeof instance, sizeof instance);
    snprintf(made->title, sizeof made->title, "Go %s",
             program->version + (starts_with(program->version, "go") ? 2 : 0));
    made->base.title = made->title;
    made->base.module = program->module;
    made->base.has_objects = made->base.has_stacks = is_known && !problem;
    made->base.lacks_malloc = made->base.has_objects && lacks_malloc(go);
    return &made->base;
}

static void complete_stack(const struct runtime_instance *instance, size_t index,
                           struct stack *stack)
{
    struct go_state *go = go_of(instance);
    const struct thread *thread = &go_snapshot(go)->threads.items[index];
    go_frame_list frames = {0};
    if (stack->frames.count)
        go_walk_thread(go, thread, stack, &frames);
    VECTOR_DEINIT(&frames);
}

static bool may_have_tasks(const struct runtime_instance *instance)
{
    return instance->has_objects;
}

static struct runtime_frame name_frame(const struct runtime_instance *instance,
                                       const struct frame *frame)
{
    const struct go_site *site = go_site_at(&go_of(instance)->functions, frame->method);
    if (!site)
        return (struct runtime_frame){0};
    const struct go_source *source = &site->sources.items[0];
    return (struct runtime_frame){xstrdup(source->function),
                                  *source->file ? xstrdup(source->file) : NULL,
                                  .line = source->line};
}

static bool is_hidden_function(const char *name)
{
    return !strcmp(name, "runtime.goexit") || !strcmp(name, "runtime.gopark") ||
           strstr(name, ".gowrap");
}

static bool find_used(const struct runtime_instance *instance, range_list *out)
{
    struct go_state *go = go_of(instance);
    if (go_snapshot(go)->scope != SCOPE_ALL)
        return false;
    go_list_used(go, out);
    for (uint64_t i = 0, count = MIN(go_goroutine_count(go), go->spans->objects); i < count; i++) {
        uint64_t goroutine = go_goroutine_at(go, i);
        if (go_goroutine_status(go, goroutine) != GO_DEAD)
            range_list_select(&go->spans->other, go_goroutine_stack(go, goroutine), out);
    }
    VECTOR_EACH (record, &go_threads(go)->records)
        for (enum go_member member = M_SYSTEM_G; member <= M_SIGNAL_G; member++)
            range_list_select(&go->spans->other,
                              go_goroutine_stack(go, go_read(go, *record, member)), out);
    return true;
}

static char *advise_on_heap_size(const struct runtime_instance *instance, uint64_t live_bytes)
{
    struct go_state *go = go_of(instance);
    const struct go_spans *spans = go_spans(go);
    uint64_t resident = 0, in_spans = range_list_size(&spans->other) + spans->span_bytes;
    VECTOR_EACH (arena, &go->arenas)
        resident += snapshot_resident_bytes(go_snapshot(go), arena->range);
    uint64_t idle = resident - MIN(resident, in_spans), gaps = spans->span_bytes - spans->bytes,
             garbage = spans->bytes - MIN(spans->bytes, live_bytes);
    uint64_t limit = align_up(MAX(2 * live_bytes, 64 * MIB), 32 * MIB) / MIB;
    if (gaps > MAX(idle, garbage))
        return format_text(
            "%s of free slots lie between the objects that are left, and Go moves no "
            "objects. New objects of the same sizes will fill them. To get the "
            "memory back, copy the remaining objects, or avoid the peak.",
            units_size(gaps).text);
    return format_text(
        "%s If the live part is typical, GOMEMLIMIT=%" PRIu64 "MiB makes the runtime collect and "
        "give memory back sooner. A lower GOGC does too. debug.FreeOSMemory() does both at once.",
        idle > garbage
            ? "The runtime gives idle pages back only slowly, after a peak."
            : "Go collects only when the heap has grown by GOGC percent, 100 by default, "
              "or after two minutes.",
        limit);
}

static const char *explain_kind(const struct runtime_instance *instance, enum memory_kind kind,
                                string_list *advice)
{
    (void)instance;
    (void)advice;
    return kind == KIND_GO_RUNTIME ? "the Go runtime's tables for its heap" : NULL;
}

/* This is how the heap is known if it cannot be read. */
static const struct allocator allocator = {
    .name = "go",
    .heap_name = "the Go heap",
    .texts = {"runtime.mallocgc"},
    .advice = "a heap profile from Go's pprof shows what the Go heap holds",
};

const struct runtime runtime_go = {
    .objects_owner = "Go objects",
    .allocator = &allocator,
    .open = open_go,
    .close = close_go,
    .language = "Go",
    .language_key = "go",
    .key = "go",
    .handles_key = "cgo",
    .may_be_in = go_may_be_in,
    .complete_stack = complete_stack,
    .may_have_tasks = may_have_tasks,
    .task_name = "goroutine",
    .name_frame = name_frame,
    .is_standard_function = go_is_standard,
    .is_hidden_function = is_hidden_function,
    .find_areas = go_find_areas,
    .find_used = find_used,
    .objects_kind = KIND_GO_HEAP,
    .open_heap = go_open_heap,
    .own_owner = GO_RUNTIME_ROOT,
    .shares_module = true,
    .advise_on_heap_size = advise_on_heap_size,
    .own_advice =
        "The runtime keeps each thread that it has started, and needs one for each goroutine "
        "that blocks in C or in a system call. Limit how many do that at once.",
    .garbage_advice = "Go does not count what C has allocated when it decides to collect.",
    .mapped_file_advice = "Look for a syscall.Mmap without its Munmap.",
    .explain_kind = explain_kind,
    .profile_advice = "The Go linker turns sampling off unless the program can read the profile. "
                      "Import net/http/pprof, or call runtime.MemProfile anywhere, to keep it on",
};
