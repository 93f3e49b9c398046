#include "inspector/runtime/go/threads.h"

enum { MAX_THREADS = 1 << 20, MAX_SEGMENTS = 64, LINK_REGISTER = 30 };

struct owned_stack {
    struct range range;
    uint64_t record;
};

/* A core that was taken outside a container has other thread ids, so the stacks count first. */
static void match_threads(struct go_state *go, struct go_threads *threads)
{
    static const enum go_member members[] = {M_SYSTEM_G, M_SIGNAL_G, M_CURRENT_G};
    VECTOR(struct owned_stack) stacks = {0};
    CLEANUP(map_deinit) struct map by_id = {0};
    for (uint32_t i = 0; i < threads->records.count; i++) {
        uint64_t record = threads->records.items[i];
        map_put(&by_id, go_read(go, record, M_ID), i);
        for (size_t j = 0; j < ARRAY_SIZE(members); j++) {
            struct range stack = go_goroutine_stack(go, go_read(go, record, members[j]));
            if (range_size(stack))
                VECTOR_PUSH(&stacks, (struct owned_stack){stack, record});
        }
    }
    RANGE_DISJOIN(&stacks);
    VECTOR_EACH (thread, &go_snapshot(go)->threads) {
        const struct owned_stack *found = RANGE_FIND(&stacks, thread_sp(go_snapshot(go), thread));
        uint32_t index = map_get(&by_id, (uint64_t)thread->own_tid);
        /* The bounds of a C thread's stack are a guess, and may be those of an earlier thread. */
        if (found && (index == MAP_ABSENT || RANGE_FIND(&go->arenas, found->range.start)))
            VECTOR_PUSH(&threads->by_thread, found->record);
        else
            VECTOR_PUSH(&threads->by_thread,
                        index == MAP_ABSENT ? 0 : threads->records.items[index]);
    }
    VECTOR_DEINIT(&stacks);
}

/* Each record's system goroutine points back at it. The last record is the global `m0`. */
static bool take_list(void *context, uint64_t address, uint64_t record)
{
    struct go_state *go = context;
    number_list records = {0}, *best = &go->threads->records;
    (void)address;
    if (record % 8 ||
        (!RANGE_FIND(&go->arenas, record) && !range_contains(go->program.module->range, record)))
        return false;
    for (uint64_t mark = 0; record && record != mark && records.count < MAX_THREADS &&
                            go_read(go, go_read(go, record, M_SYSTEM_G), G_THREAD) == record;
         record = go_read(go, record, M_NEXT)) {
        VECTOR_PUSH(&records, record);
        mark = __builtin_popcountll(records.count) == 1 ? record : mark;
    }
    if (records.count > best->count) {
        number_list shorter = *best;
        *best = records;
        records = shorter;
    }
    VECTOR_DEINIT(&records);
    return false;
}

struct go_threads *go_threads(struct go_state *go)
{
    if (!go->threads) {
        go->threads = xcalloc(1, sizeof *go->threads);
        go_find_global(&go->program, take_list, go);
        match_threads(go, go->threads);
    }
    return go->threads;
}

void go_threads_destroy(struct go_threads *threads)
{
    if (!threads)
        return;
    VECTOR_DEINIT(&threads->records);
    VECTOR_DEINIT(&threads->by_thread);
    unwinder_destroy(threads->unwinder);
    free(threads);
}

const struct thread *go_thread_of(struct go_state *go, uint64_t record)
{
    const number_list *records = &go_threads(go)->by_thread;
    VECTOR_EACH (each, records)
        if (record && *each == record)
            return &go_snapshot(go)->threads.items[each - records->items];
    return NULL;
}

struct walk {
    struct go_state *go;
    struct stack *stack;
    go_frame_list *frames;
    struct go_position at;
    struct go_position
        resume;           /* on the goroutine's stack; its stack pointer is 0 once it is used */
    uint64_t callback_sp; /* on the system stack, of the innermost call from C; or 0 */
    struct range goroutine_stack;
};

static struct go_position position_of(const struct go_state *go, const struct registers *registers,
                                      bool is_interrupted)
{
    const struct processor *processor = go_snapshot(go)->processor;
    bool has_link = go->program.has_link_register && is_interrupted &&
                    registers_known(registers, LINK_REGISTER);
    return (struct go_position){registers->values[processor->program_counter],
                                registers->values[processor->stack_pointer],
                                has_link ? registers->values[LINK_REGISTER] : 0, is_interrupted};
}

/* Appends frames until Go code is reached, and returns whether it is. */
static bool walk_native(struct walk *walk, const struct registers *registers)
{
    struct go_state *go = walk->go;
    struct snapshot *snapshot = (struct snapshot *)go_snapshot(go);
    struct stack native = {0};
    bool has_arrived = false;
    if (!go->threads->unwinder)
        go->threads->unwinder =
            unwinder_create(&snapshot->memory, &snapshot->modules, NULL, snapshot->reader_tid);
    unwinder_walk(go->threads->unwinder, registers, 0, &native);
    VECTOR_EACH (frame, &native.frames) {
        if (!frame->is_signal && go_site_at(&go->functions, frame_instruction(frame))) {
            walk->at = position_of(go, &frame->registers, !frame->is_return);
            has_arrived = true;
            break;
        }
        frame->is_return |=
            frame == native.frames.items && !frame->is_signal && walk->stack->frames.count;
        VECTOR_PUSH(&walk->stack->frames, *frame);
    }
    walk->stack->cut = has_arrived ? NULL : native.cut;
    VECTOR_DEINIT(&native.frames);
    return has_arrived;
}

static bool walk_native_caller(struct walk *walk)
{
    const struct processor *processor = go_snapshot(walk->go)->processor;
    struct registers registers = {0};
    registers_set(&registers, processor->program_counter, walk->at.pc);
    registers_set(&registers, processor->stack_pointer, walk->at.sp);
    return walk_native(walk, &registers);
}

/* Appends Go frames. Returns whether the walk goes on in other code. */
static bool walk_go(struct walk *walk)
{
    for (size_t first = walk->frames->count; walk->stack->frames.count <= UNWINDER_MAX_FRAMES;) {
        const struct go_frame *frame = go_step(walk->go, &walk->at, walk->frames);
        if (!frame)
            return true;
        go_frame_append(frame, walk->stack);
        enum go_frame_role role = frame->site->role;
        if (role == GO_FRAME_SIGNAL)
            return true;
        if (role == GO_FRAME_TOP || role == GO_FRAME_SWITCH ||
            (walk->frames->count > first + 1 && frame->end == frame->sp))
            break;
        /* This function has a frame of the same size on each stack. C has called the other one. */
        if (role == GO_FRAME_CALLBACK && walk->callback_sp &&
            range_contains(walk->goroutine_stack, frame->sp)) {
            walk->resume = walk->at;
            walk->at = (struct go_position){frame->pc, .sp = walk->callback_sp};
            go_step(walk->go, &walk->at, walk->frames);
            walk->frames->count--;
            walk->callback_sp = 0;
        }
    }
    return false;
}

static bool is_at_start_of_thread(const struct walk *walk)
{
    const struct go_frame *last = VECTOR_LAST(walk->frames);
    const char *function = last ? last->site->sources.items[0].function : "";
    return last && (last->site->role == GO_FRAME_TOP || !strcmp(function, "runtime.mcall") ||
                    !strcmp(function, "runtime.morestack") || !strcmp(function, "runtime.clone"));
}

static void begin(struct walk *walk, const struct thread *thread)
{
    struct go_state *go = walk->go;
    uint64_t record = go_threads(go)->by_thread.items[thread - go_snapshot(go)->threads.items],
             goroutine = go_read(go, record, M_CURRENT_G);
    if (goroutine) {
        walk->resume = go_goroutine_position(go, goroutine);
        walk->goroutine_stack = go_goroutine_stack(go, goroutine);
        walk->callback_sp = go_read(go, go_read(go, record, M_SYSTEM_G), G_SAVED_SP);
    }
    if (go_read(go, record, M_VDSO_SP))
        walk->resume = (struct go_position){go_read(go, record, M_VDSO_PC),
                                            .sp = go_read(go, record, M_VDSO_SP)};
}

/* Whether the walk has been on the stack that it would go on with. */
static bool has_passed(const struct walk *walk, uint64_t sp)
{
    VECTOR_EACH (frame, walk->frames)
        if (frame->sp == sp)
            return true;
    return false;
}

void go_walk_thread(struct go_state *go, const struct thread *thread, struct stack *stack,
                    go_frame_list *frames)
{
    struct walk walk = {go, stack, frames, .at = position_of(go, &thread->registers, true)};
    begin(&walk, thread);
    stack->frames.count = 0;
    stack->cut = NULL;
    bool is_in_go =
        go_site_at(&go->functions, walk.at.pc) || walk_native(&walk, &thread->registers);
    for (int i = 0; i < MAX_SEGMENTS; i++) {
        size_t first = stack->frames.count;
        bool has_gap = stack->cut, was_in_go = is_in_go;
        stack->cut = was_in_go ? NULL : stack->cut;
        bool goes_on = is_in_go && walk_go(&walk);
        if (has_gap && first < stack->frames.count)
            stack->frames.items[first].after_gap = true;
        if (goes_on && walk_native_caller(&walk))
            continue;
        const struct go_frame *last = VECTOR_LAST(frames);
        bool is_at_end = last && !strcmp(last->site->sources.items[0].function, "runtime.goexit");
        /* A goroutine that C has started has no frames of its own beyond the call. */
        const struct go_site *next = go_site_at(&go->functions, walk.resume.pc);
        if (is_at_end || !walk.resume.sp || has_passed(&walk, walk.resume.sp) || !next ||
            next->role == GO_FRAME_TOP) {
            if (was_in_go && !goes_on && !is_at_start_of_thread(&walk))
                stack->cut = "the thread was changing from one stack to another";
            break;
        }
        walk.at = walk.resume;
        walk.resume.sp = 0;
        is_in_go = true;
    }
    unwinder_limit(stack);
}
