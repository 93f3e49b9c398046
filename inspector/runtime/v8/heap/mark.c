/* The order in which the roots are searched, and the checks of the result. */
#include "inspector/runtime/v8/heap/mark.h"

#include "base/units.h"
#include "inspector/runtime/v8/frames.h"
#include "inspector/runtime/v8/heap/advice.h"
#include "inspector/runtime/v8/heap/handles.h"
#include "inspector/runtime/v8/heap/keys.h"
#include "inspector/runtime/v8/heap/native.h"
#include "inspector/runtime/v8/heap/owners.h"
#include "inspector/runtime/v8/heap/roots.h"
#include "inspector/runtime/v8/heap/scripts.h"
#include "inspector/runtime/v8/heap/shapes.h"
#include "inspector/runtime/v8/heap/visit.h"
#include "unwind/unwinder.h"

struct running {
    VECTOR(struct v8_frame) frames;
    range_list rest; /* the other parts of those stacks, which may have stale words */
    number_list registers;
};

static void read_stack(struct js_heap *heap, const struct thread_area *area,
                       const struct stack *stack, struct running *out)
{
    enum { ARGUMENT_BYTES = 256 };
    const struct snapshot *snapshot = heap->vm->reader.snapshot;
    struct range live = stacks_live_part(snapshot, area);
    uint64_t end = stack->cut ? live.end : 0;
    /* Outer frames come first, because they mostly own what they pass to inner ones. */
    for (size_t i = stack->frames.count; i--;) {
        struct v8_frame frame;
        if (!v8_frame_at(heap->vm, stack, i, &frame))
            continue;
        VECTOR_PUSH(&out->frames, frame);
        end = MAX(end, frame.slots.end + ARGUMENT_BYTES);
    }
    if (!end)
        return;
    VECTOR_PUSH(&out->rest, range_intersect(live, (struct range){0, end}));
    for (unsigned number = 0; number < snapshot->processor->register_count; number++)
        VECTOR_PUSH(&out->registers, area->thread->registers.values[number]);
}

static void find_running(struct js_heap *heap, struct running *out)
{
    struct snapshot *snapshot = (struct snapshot *)heap->vm->reader.snapshot;
    struct unwinder *unwinder =
        unwinder_create(&snapshot->memory, &snapshot->modules, NULL, snapshot->reader_tid);
    struct stack scratch = {0};
    VECTOR_EACH (area, heap->threads) {
        if (!area->thread)
            continue;
        bool is_saved = area->thread->saved_stack.frames.count;
        if (!is_saved)
            unwinder_walk(unwinder, &area->thread->registers, 0, &scratch);
        read_stack(heap, area, is_saved ? &area->thread->saved_stack : &scratch, out);
    }
    VECTOR_DEINIT(&scratch.frames);
    unwinder_destroy(unwinder);
}

static void follow_strong(struct js_heap *heap, const struct js_handle *handle)
{
    if (handle->is_strong)
        tracing_follow(&heap->tracing, LABEL_DIRECT, handle->address, handle->object);
}

/* Returns how many references from the exact roots have led to no object. */
static uint64_t survey(struct js_heap *heap, const struct running *running)
{
    struct tracing *tracing = &heap->tracing;
    heap->is_surveying = true;
    tracing_begin_root(tracing, MANAGED_RUNTIME, "survey");
    VECTOR_EACH (isolate, &heap->isolates)
        js_handles_each(heap, isolate, follow_strong);
    tracing_search(tracing);
    /* A function that is running may be in the middle of building an object. */
    uint64_t broken = tracing->broken;
    tracing_begin_root(tracing, MANAGED_RUNTIME, "survey");
    VECTOR_EACH (isolate, &heap->isolates)
        js_follow_own_roots(heap, isolate);
    VECTOR_EACH (frame, &running->frames) {
        js_scopes_place(heap, v8_field(heap->vm, frame->slots.end - 8, 0),
                        js_function_of(heap, frame->shared)->script);
        js_follow_slots(heap, LABEL_DIRECT, frame->slots);
    }
    tracing_search(tracing);
    heap->is_surveying = false;
    VECTOR_EACH (shape, &heap->shapes)
        shape->has_followed_map = false;
    return broken;
}

static void add_handle(struct js_heap *heap, const struct js_handle *handle, bool is_wrapper)
{
    if (!handle->is_strong || tracing_is_marked(&heap->tracing, handle->object) ||
        js_is_wrapper(heap, handle->object, handle->address) != is_wrapper)
        return;
    const struct traced_type *type = js_shape_of(heap, handle->object, false)->type;
    const char *name = type ? type->name : "large";
    js_begin_root(heap, MANAGED_HANDLE, js_isolate_of(heap, handle->object),
                  is_wrapper ? concat("open ", name, " handles", NULL)
                             : concat("native references to ", name, " objects", NULL))
        ->advice = !is_wrapper ? "look for an addon that makes such references and never deletes "
                                 "them, as with `napi_create_reference`."
                   : js_advice_on(name)
                       ? js_advice_on(name)
                       : "close each socket, server, watcher or port when it is done, and let "
                         "writers wait for 'drain'. An open one keeps its listeners and its "
                         "unsent data.";
    follow_strong(heap, handle);
}

static void add_wrapper(struct js_heap *heap, const struct js_handle *handle)
{
    add_handle(heap, handle, true);
}

static void add_reference(struct js_heap *heap, const struct js_handle *handle)
{
    add_handle(heap, handle, false);
}

static void add_frames(struct js_heap *heap, const struct running *running)
{
    VECTOR_EACH (frame, &running->frames) {
        js_roots_begin_locals(heap, frame->shared);
        js_follow_slots(heap, heap->labels.local, frame->slots);
    }
}

/* Searches what is queued, and then all code and hidden classes that have waited. */
static void search_all(struct js_heap *heap)
{
    struct tracing *tracing = &heap->tracing;
    for (tracing_search(tracing); heap->postponed.count; tracing_search(tracing)) {
        VECTOR_EACH (isolate, &heap->isolates) {
            js_begin_own_root(heap, isolate, "loaded code");
            isolate->code_position = tracing->position;
        }
        VECTOR_EACH (each, &heap->postponed) {
            tracing->position =
                each->position ? each->position : js_isolate_of(heap, each->object)->code_position;
            tracing_release(tracing, LABEL_DIRECT, each->object);
        }
        heap->postponed.count = 0;
    }
}

static void add_own_roots(struct js_heap *heap)
{
    js_roots_release(heap);
    js_begin_own_root(heap, &(struct js_isolate){0}, "V8's roots");
    const struct traced_type *type = tracing_add_type(&heap->tracing, "(internal to V8)", NULL);
    VECTOR_EACH (page, &heap->vm->pages)
        if (page->is_read_only)
            tracing_count(
                &heap->tracing, type,
                (struct range){page->objects.start, page->objects.start + page->allocated_bytes},
                PLACE_HEAP);
    VECTOR_EACH (isolate, &heap->isolates) {
        js_begin_own_root(heap, isolate, "V8's roots");
        js_follow_own_roots(heap, isolate);
    }
}

static void add_guesses(struct js_heap *heap, const struct running *running)
{
    struct tracing *tracing = &heap->tracing;
    VECTOR_EACH (isolate, &heap->isolates) {
        js_begin_own_root(heap, isolate, "V8's caches (guessed)");
        js_guess_own_roots(heap, isolate);
    }
    search_all(heap);
    tracing_begin_root(tracing, MANAGED_UNKNOWN, "words in native stack frames (guessed)")->advice =
        "check in `threads` what is running. These words may be stale, so the objects may be "
        "garbage.";
    VECTOR_EACH (range, &running->rest)
        for (uint64_t at = align_up(range->start, 8); at < range->end; at += 8)
            tracing_follow(tracing, heap->labels.local, at,
                           js_guess(tracing, v8_word(heap->vm, at)));
    VECTOR_EACH (word, &running->registers)
        tracing_follow(tracing, heap->labels.local, 0, js_guess(tracing, *word));
    search_all(heap);
}

static void search_by_rank(struct js_heap *heap, const struct running *running)
{
    struct tracing *tracing = &heap->tracing;
    js_roots_add_variables(heap, ORIGIN_PROGRAM);
    js_roots_add_globals(heap);
    js_roots_add_timers(heap, ORIGIN_PROGRAM);
    tracing_search(tracing);
    js_roots_add_variables(heap, ORIGIN_LIBRARY);
    tracing_search(tracing);
    VECTOR_EACH (isolate, &heap->isolates)
        js_handles_each(heap, isolate, add_wrapper);
    js_roots_add_timers(heap, ORIGIN_LIBRARY);
    tracing_search(tracing);
    add_frames(heap, running);
    js_roots_add_calls(heap);
    js_roots_add_timers(heap, ORIGIN_NODE);
    tracing_search(tracing);
    js_roots_add_variables(heap, ORIGIN_NODE);
    tracing_search(tracing);
    VECTOR_EACH (isolate, &heap->isolates)
        js_handles_each(heap, isolate, add_reference);
    tracing_search(tracing);
    add_own_roots(heap);
    search_all(heap);
    add_guesses(heap, running);
    js_hold_own_blocks(heap);
    js_hold_garbage(heap);
}

static char *find_isolates(struct js_heap *heap)
{
    struct v8 *vm = heap->vm;
    if (!vm->version)
        return format_text("this is %s, and %s", vm->title, vm->layout.problem);
    size_t usable = 0;
    VECTOR_EACH (each, &vm->isolates) {
        struct js_isolate isolate;
        bool is_usable = js_handles_find(heap, each, &isolate);
        if (!is_usable)
            isolate.roots.end = isolate.roots.start = isolate.handle_blocks.count = 0;
        usable += is_usable;
        VECTOR_PUSH(&heap->isolates, isolate);
        VECTOR_EACH (block, &isolate.handle_blocks)
            VECTOR_PUSH(&heap->handle_blocks, *block);
    }
    RANGE_DISJOIN(&heap->handle_blocks);
    /* A worker that is just starting or ending has no handles, and a small heap. */
    uint64_t unread_bytes = 0;
    VECTOR_EACH (page, &vm->pages)
        if (usable && !page->is_read_only && !page->is_freed && !page->is_from_space &&
            !heap->isolates.items[page->isolate].handle_blocks.count)
            unread_bytes += page->allocated_bytes;
    return usable && unread_bytes < 16 * MIB
               ? NULL
               : xstrdup("V8's table of handles was not found, or does not match its own counts");
}

/* One broken reference can make a whole structure look like garbage. In a copy that was made while
 * the process ran, it shows that objects have moved. */
static char *judge_damage(struct js_heap *heap, uint64_t broken, doubt_list *doubts)
{
    enum { FEW = 16 };
    bool is_torn = snapshot_is_approximate(heap->vm->reader.snapshot);
    if (broken > (is_torn ? 0 : FEW))
        return format_text("%s led to no object. %s", units_of(broken, "reference").text,
                           is_torn
                               ? "The snapshot lacks memory, or objects moved while it was taken"
                               : "The heap is damaged");
    if (broken)
        doubts_add(doubts, DOUBT_GUESSED_HOLDERS,
                   "%s in the JavaScript heap led to no object, so some of what counts as garbage "
                   "may be live",
                   units_of(broken, "reference").text);
    return NULL;
}

static char *mark(struct tracing *tracing, doubt_list *doubts)
{
    struct js_heap *heap = js_heap_of(tracing);
    struct running running = {0};
    char *obstacle = find_isolates(heap);
    if (obstacle)
        return obstacle;
    js_shapes_init(heap);
    VECTOR_PUSH(&heap->scripts, (struct js_script){.origin = ORIGIN_PASSING});
    find_running(heap, &running);
    obstacle = judge_damage(heap, survey(heap, &running), doubts);
    if (!obstacle && !tracing->error) {
        tracing_restart(tracing);
        js_scripts_finish(heap);
        js_keys_read_sources(heap);
        js_roots_choose(heap);
        search_by_rank(heap, &running);
        tracing->base.usage.young_bytes = v8_young_bytes(heap->vm);
    }
    VECTOR_DEINIT(&running.frames);
    VECTOR_DEINIT(&running.rest);
    VECTOR_DEINIT(&running.registers);
    return obstacle;
}

/* A page is not always walkable, so this looks back for the nearest map. */
static uint64_t find_start(struct tracing *tracing, uint64_t address)
{
    struct js_heap *heap = js_heap_of(tracing);
    const struct v8_page *page = RANGE_FIND(&heap->vm->pages, address);
    if (!tracing->visited || !page || page->is_freed || page->is_from_space || page->is_read_only)
        return 0;
    for (uint64_t at = page->is_large ? page->objects.start : align_down(address, 8);
         at >= page->objects.start; at -= 8) {
        struct v8_kind kind = v8_kind_of(heap->vm, at);
        if (kind.form != FORM_NONE)
            return kind.form != FORM_FILLER && address - at < v8_size(heap->vm, at, kind) ? at : 0;
    }
    return 0;
}

static char *show_value(struct tracing *tracing, const struct traced_object *object)
{
    enum { LONGEST = 60 };
    struct v8 *vm = js_heap_of(tracing)->vm;
    uint64_t shared = v8_function_shared(vm, object->address),
             bits = v8_word(vm, object->address + 8);
    double number;
    memcpy(&number, &bits, sizeof number);
    if (shared)
        return xstrdup(js_function_describe(js_heap_of(tracing), shared));
    if (v8_as(vm, object->address, FORM_NUMBER))
        return format_text("%.17g", number);
    AUTO_FREE char *text = v8_string(vm, object->address);
    return text ? format_text("\"%.*s\"%s", LONGEST, text, strlen(text) > LONGEST ? "..." : "")
                : NULL;
}

static void deinit(struct tracing *tracing)
{
    struct js_heap *heap = js_heap_of(tracing);
    struct map *maps[] = {&heap->shape_numbers,      &heap->script_numbers, &heap->function_numbers,
                          &heap->scope_numbers,      &heap->ephemeron_keys, &heap->types_by_name,
                          &heap->types_by_prototype, &heap->key_labels,     &heap->source_words,
                          &heap->file_endings};
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        map_deinit(maps[i]);
    VECTOR_EACH (isolate, &heap->isolates)
        VECTOR_DEINIT(&isolate->handle_blocks);
    for (enum role role = 0; role < ROLE_COUNT; role++)
        VECTOR_DEINIT(&heap->special[role]);
    VECTOR_DEINIT(&heap->isolates);
    VECTOR_DEINIT(&heap->shapes);
    VECTOR_DEINIT(&heap->scripts);
    VECTOR_DEINIT(&heap->functions);
    VECTOR_DEINIT(&heap->scopes);
    VECTOR_DEINIT(&heap->ephemerons);
    VECTOR_DEINIT(&heap->named_types);
    VECTOR_DEINIT(&heap->field_labels);
    VECTOR_DEINIT(&heap->postponed);
    VECTOR_DEINIT(&heap->loose_blocks);
    VECTOR_DEINIT(&heap->handle_blocks);
}

struct managed_heap *js_open_heap(const struct runtime_instance *instance,
                                  const thread_area_list *threads, const runtime_area_list *areas,
                                  struct reference_sink sink)
{
    static const struct tracing_rules rules = {"Following JavaScript objects",
                                               mark,
                                               js_identify,
                                               js_visit,
                                               js_guess,
                                               find_start,
                                               show_value,
                                               .deinit = deinit};
    (void)areas;
    struct v8 *vm = v8_of(instance);
    struct js_heap *heap =
        js_heap_of(tracing_create(sizeof *heap, &rules, instance, vm->reader.snapshot, sink));
    heap->vm = vm;
    heap->threads = threads;
    return &heap->tracing.base;
}
