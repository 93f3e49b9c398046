#include "inspector/runtime/cpython/threads.h"

#include "base/clock.h"
#include "inspector/runtime/cpython/values.h"
#include "inspector/target/live/capture.h"
#include "symbols/cpython/code.h"

enum { MAX_LINKS = 1 << 16, MAX_FRAMES = 1 << 20 };

/* Appends the items of a linked list, each once. */
static void list_links(const struct python *python, uint64_t first, uint64_t next, number_list *out)
{
    CLEANUP(map_deinit) struct map seen = {0};
    for (uint64_t at = first; at && seen.count < MAX_LINKS && map_get(&seen, at) == MAP_ABSENT;
         at = python_word(python, at + next)) {
        map_put(&seen, at, 0);
        VECTOR_PUSH(out, at);
    }
}

static void list_states(const struct python *python, number_list *interpreters,
                        thread_state_list *out)
{
    const struct cpython_layout *layout = &python->vm.layout;
    number_list newest_first = {0}, states = {0};
    list_links(python, python_word(python, python->vm.runtime + layout->interpreter.first),
               layout->interpreter.next, &newest_first);
    for (size_t i = newest_first.count; i-- && out->count < MAX_LINKS; states.count = 0) {
        uint64_t interpreter = newest_first.items[i];
        VECTOR_PUSH(interpreters, interpreter);
        list_links(python, python_word(python, interpreter + layout->interpreter.threads),
                   CPYTHON_THREAD_NEXT, &states);
        for (size_t j = states.count; j--;)
            if (python_word(python, states.items[j] + CPYTHON_THREAD_INTERPRETER) == interpreter)
                VECTOR_PUSH(out, (struct thread_state){states.items[j], interpreter, NULL});
    }
    VECTOR_DEINIT(&newest_first);
    VECTOR_DEINIT(&states);
}

/* Python knows a thread by pthread_self(), which is the C library's record of it. The kernel's id
 * is in the state only from 3.11, and serves if the thread's registers could not be read. */
static void match_states(struct python *python, struct map *by_record)
{
    const struct cpython_layout *layout = &python->vm.layout;
    const thread_list *threads = &python->snapshot->threads;
    CLEANUP(map_deinit) struct map by_id = {0};
    thread_area_list areas = {0};
    stacks_find(python->snapshot, &areas);
    for (uint32_t i = 0; i < threads->count; i++) {
        if (areas.items[i].record)
            map_put(by_record, areas.items[i].record, i);
        else if (layout->thread.native_id)
            map_put(&by_id, (uint64_t)threads->items[i].own_tid, i);
    }
    VECTOR_EACH (state, &python->states) {
        uint32_t index =
            map_get(by_record, python_word(python, state->address + layout->thread.id));
        if (index == MAP_ABSENT)
            index = map_get(&by_id, python_word(python, state->address + layout->thread.native_id));
        state->thread = index == MAP_ABSENT ? NULL : &threads->items[index];
    }
    VECTOR_DEINIT(&areas);
}

/* threading._active leads from each id to its Thread. The main thread keeps the process's name. */
static void name_threads(struct python *python, const struct map *by_record)
{
    uint64_t module =
        values_lookup(python, python_modules(python, python->interpreters.items[0]), "threading");
    struct entries active =
        values_dict_entries(python, module ? values_attribute(python, module, "_active") : 0);
    for (uint64_t i = 0; i < MIN(active.count, MAX_LINKS); i++) {
        uint32_t index =
            map_get(by_record, values_number(python, python_word(python, entries_key(&active, i))));
        if (index == MAP_ABSENT || python->thread_names.items[index])
            continue;
        uint64_t thread = python_word(python, entries_value(&active, i));
        struct name name = values_name(python, values_attribute(python, thread, "_name"));
        if (*name.text && strcmp(name.text, "MainThread") != 0 && !starts_with(name.text, "Dummy-"))
            python->thread_names.items[index] = xstrdup(name.text);
    }
}

void python_find_threads(struct python *python)
{
    CLEANUP(map_deinit) struct map by_record = {0};
    list_states(python, &python->interpreters, &python->states);
    while (python->thread_names.count < python->snapshot->threads.count)
        VECTOR_PUSH(&python->thread_names, NULL);
    if (!python->interpreters.count || !python->snapshot->threads.count)
        return;
    match_states(python, &by_record);
    name_threads(python, &by_record);
}

bool python_list_frames(const struct python *python, uint64_t state, python_frame_list *out)
{
    struct cpython_walk walk = cpython_walk_begin(&python->vm, state);
    struct cpython_frame frame;
    /* A circle leads back to the frame that was seen at the last power of two. */
    uint64_t landmark = 0;
    for (size_t count = 1; count < MAX_FRAMES && cpython_walk_next(&python->vm, &walk, &frame) &&
                           frame.address != landmark;
         count++) {
        VECTOR_PUSH(out, frame);
        landmark = count & (count - 1) ? landmark : frame.address;
    }
    return !walk.next;
}

struct runtime_thread python_thread(const struct runtime_instance *instance, size_t index)
{
    return (struct runtime_thread){.name = python_of(instance)->thread_names.items[index]};
}

/* The compiler may have moved a rarely used part of the loop, and given it a suffix. */
static bool is_evaluation_loop(const struct frame *frame)
{
    const struct symbol *symbol =
        frame->module ? symbols_at(frame->module, frame_instruction(frame)) : NULL;
    return symbol && starts_with(symbol->name, "_PyEval_EvalFrameDefault");
}

/* The native frame, from FIRST on, of the call that ENTRY begins. CALLS_LEFT includes that call. */
static size_t find_native_frame(const struct stack *stack, size_t first,
                                const struct cpython_frame *entry, size_t calls_left)
{
    const struct frame *frames = stack->frames.items;
    if (entry->native_frame) {
        for (size_t i = first; i + 1 < stack->frames.count; i++)
            if (!frames[i].method &&
                range_contains((struct range){frames[i].sp, MAX(frames[i].sp, frames[i + 1].sp)},
                               entry->native_frame))
                return i;
        return stack->cut ? stack->frames.count : first;
    }
    /* The innermost call may not have its Python frame yet, so a whole stack counts from its end.
     */
    size_t found = stack->cut ? stack->frames.count : first;
    for (size_t i = stack->frames.count; i-- > first && (calls_left || stack->cut);) {
        if (is_evaluation_loop(&frames[i])) {
            found = i;
            calls_left -= calls_left > 0;
        }
    }
    return found;
}

/* Puts each call's Python frames just before the native frame of its evaluation loop. */
static void insert_frames(const python_frame_list *frames, struct stack *stack)
{
    struct stack merged = {.cut = stack->cut};
    size_t taken = 0, calls_left = 0;
    VECTOR_EACH (frame, frames)
        calls_left += frame->is_entry;
    for (size_t first = 0, last = 0, next = 0; last < frames->count; last++) {
        if (!frames->items[last].is_entry && last + 1 < frames->count)
            continue;
        size_t place = find_native_frame(stack, next, &frames->items[last], calls_left--);
        while (taken < place)
            VECTOR_PUSH(&merged.frames, stack->frames.items[taken++]);
        uint64_t sp = place < stack->frames.count ? stack->frames.items[place].sp : 0;
        for (; first <= last; first++)
            VECTOR_PUSH(&merged.frames, (struct frame){.pc = frames->items[first].code,
                                                       .sp = sp,
                                                       .bytecode = frames->items[first].offset,
                                                       .method = frames->items[first].code});
        next = place +
               (place < stack->frames.count && is_evaluation_loop(&stack->frames.items[place]));
    }
    while (taken < stack->frames.count)
        VECTOR_PUSH(&merged.frames, stack->frames.items[taken++]);
    VECTOR_DEINIT(&stack->frames);
    *stack = merged;
}

void python_complete_stack(const struct runtime_instance *instance, size_t index,
                           struct stack *stack)
{
    const struct python *python = python_of(instance);
    python_frame_list frames = {0};
    VECTOR_EACH (state, &python->states) {
        if (state->thread != &python->snapshot->threads.items[index])
            continue;
        frames.count = 0;
        bool is_whole = python_list_frames(python, state->address, &frames);
        size_t room = UNWINDER_MAX_FRAMES - MIN(UNWINDER_MAX_FRAMES / 2, stack->frames.count);
        const char *cut = frames.count > room ? "it has too many Python frames"
                          : !is_whole         ? "a Python frame could not be read"
                                              : NULL;
        /* The last frame that is kept stands for the entry frame of its call. */
        for (size_t i = room; i < frames.count && !frames.items[room - 1].is_entry; i++) {
            frames.items[room - 1].is_entry = frames.items[i].is_entry;
            frames.items[room - 1].native_frame = frames.items[i].native_frame;
        }
        frames.count = MIN(frames.count, room);
        if (frames.count)
            insert_frames(&frames, stack);
        stack->cut = stack->cut ? stack->cut : cut;
        if (stack->frames.count >= UNWINDER_MAX_FRAMES)
            break;
    }
    VECTOR_DEINIT(&frames);
}

struct runtime_frame python_name_frame(const struct runtime_instance *instance,
                                       const struct frame *frame)
{
    struct cpython_source source;
    if (!cpython_describe(&python_of(instance)->vm, frame->method, frame->bytecode, &source))
        return (struct runtime_frame){.is_interpreted = true};
    return (struct runtime_frame){xstrdup(source.function),
                                  *source.file ? xstrdup(source.file) : NULL, source.line, true};
}

/* Frames change as soon as their thread runs, and they are not on its stack. So they are walked
 * once during the pause, and the pages that the walk reads are copied with the stacks. */
static void find_urgent(void *context, const thread_list *threads, range_list *pages)
{
    (void)threads;
    const struct python *python = context;
    uint64_t deadline = clock_now() + 10 * MILLISECOND;
    number_list interpreters = {0};
    thread_state_list states = {0};
    live_forget(python->snapshot->live, NULL);
    list_states(python, &interpreters, &states);
    VECTOR_EACH (state, &states) {
        struct cpython_walk walk = cpython_walk_begin(&python->vm, state->address);
        struct cpython_frame frame;
        for (size_t i = 0; i < UNWINDER_MAX_FRAMES && clock_now() < deadline; i++)
            if (!cpython_walk_next(&python->vm, &walk, &frame))
                break;
    }
    live_forget(python->snapshot->live, pages);
    VECTOR_DEINIT(&interpreters);
    VECTOR_DEINIT(&states);
}

/* CPython's collector moves nothing. */
static bool is_unsettled(void *context)
{
    (void)context;
    return false;
}

struct error *python_capture(const struct runtime_instance *preview, const struct process *process,
                             const struct capture_options *options, struct snapshot **out)
{
    struct capture_options guided = *options;
    guided.guide = &(struct capture_guide){find_urgent, is_unsettled, .context = (void *)preview};
    return capture(process, &guided, out);
}
