/* The Java frames on a thread's own stack. */
#include "inspector/runtime/hotspot/frames/frames.h"

#include "symbols/hotspot/method.h"
#include "unwind/java.h"
#include "unwind/unwinder.h"

#define MAX_FRAME_BYTES MIB

void frame_reader_init(struct frame_reader *reader, const struct jvm *jvm)
{
    *reader = (struct frame_reader){jvm, .sites.vm = &jvm->vm};
}

void frame_reader_deinit(struct frame_reader *reader)
{
    call_sites_deinit(&reader->sites);
    unwinder_destroy(reader->unwinder);
}

/* Newer releases and stack chunks have a number of words from the frame pointer in its place. */
static uint64_t read_pointer(const struct hotspot *vm, uint64_t fp, int slot)
{
    uint64_t value = memory_word(vm->memory, hotspot_slot(fp, slot));
    return value + MAX_FRAME_BYTES < 2 * MAX_FRAME_BYTES ? fp + 8 * value : value;
}

static struct range range_below(uint64_t start, uint64_t end)
{
    return (struct range){end - start < MAX_FRAME_BYTES ? start : end, end};
}

void frames_append(struct frame_reader *reader, struct java_frame frame, bool is_caller,
                   java_frame_list *out)
{
    const struct hotspot *vm = &reader->jvm->vm;
    if (frame.site->is_interpreted) {
        /* The pointer to the locals is just above that to the bytecode, and that to the locks is
         * just below. The locks follow, and then the operands. */
        int slot = hotspot_bytecode_slot(vm);
        uint64_t arguments = is_caller && out->count ? VECTOR_LAST(out)->site->parameter_words : 0;
        frame.locals = read_pointer(vm, frame.fp, slot + 1);
        frame.locks = range_below(MAX(read_pointer(vm, frame.fp, slot - 1), frame.sp),
                                  hotspot_slot(frame.fp, slot - 1));
        frame.operands = range_below(frame.sp + 8 * arguments, frame.locks.start);
    }
    VECTOR_PUSH(out, frame);
}

void frames_to_stack(const java_frame_list *frames, struct stack *out)
{
    VECTOR_EACH (frame, frames)
        for (size_t i = frame->site->scopes.count; i-- > 0;)
            VECTOR_PUSH(&out->frames,
                        (struct frame){frame->site->pc, frame->sp, .is_return = true,
                                       .is_inlined = i > 0,
                                       .bytecode = frame->site->scopes.items[i].bytecode,
                                       .method = frame->site->scopes.items[i].method});
}

/* Whether the last Java frame is the first one that the thread has had. */
static bool is_whole(const struct hotspot *vm, const struct stack *stack)
{
    struct hotspot_frame read;
    for (size_t i = stack->frames.count; i-- > 0;) {
        const struct frame *last = &stack->frames.items[i];
        if (last->method)
            return hotspot_read_frame(vm, (struct hotspot_position){last->pc, last->sp, last->fp},
                                      &read) &&
                   read.caller.pc == vm->call_stub_return;
    }
    return false;
}

/* The thread's anchor mostly leads to all Java frames, without the work of unwinding native ones.
 */
static void walk(struct frame_reader *reader, size_t index, bool has_anchor, struct stack *out)
{
    const struct jvm *jvm = reader->jvm;
    struct snapshot *snapshot = (struct snapshot *)jvm->snapshot;
    struct registers registers = snapshot->threads.items[index].registers;
    struct java_walk java = java_walk_begin(&jvm->vm, jvm->threads.items[index].record, out);
    VECTOR_PUSH(&out->frames, (struct frame){0});
    for (bool goes_on = has_anchor; goes_on;)
        goes_on = java_walk_across_gap(&java, &registers);
    if (is_whole(&jvm->vm, out))
        return;
    if (!reader->unwinder)
        reader->unwinder =
            unwinder_create(jvm->vm.memory, &snapshot->modules, &jvm->vm, snapshot->reader_tid);
    unwinder_walk(reader->unwinder, &snapshot->threads.items[index].registers,
                  jvm->threads.items[index].record, out);
}

/* FRAME is the innermost method at its pc. Returns false if it is too incomplete to be read. */
static bool read_again(const struct hotspot *vm, const struct frame *frame,
                       struct hotspot_frame *out)
{
    if (!hotspot_read_frame(vm, (struct hotspot_position){frame->pc, frame->sp, frame->fp}, out) ||
        out->kind == HOTSPOT_ENTRY)
        return false;
    if (out->kind != HOTSPOT_INTERPRETED)
        return true;
    out->scope.bytecode = frame->bytecode;
    return out->scope.method == frame->method;
}

void frames_of_thread(struct frame_reader *reader, size_t index, struct range live_part,
                      struct thread_frames *out)
{
    enum { IN_JAVA = 8 }; /* and the next state is on the way out of it */
    const struct hotspot *vm = &reader->jvm->vm;
    uint64_t record = reader->jvm->threads.items[index].record;
    struct hotspot_position anchor;
    bool has_anchor =
        hotspot_read_anchor(vm, record + hotspot_value(vm, VM_THREAD_ANCHOR), &anchor);
    *out = (struct thread_frames){.is_running = !has_anchor};
    if (!has_anchor && hotspot_has(vm, VM_THREAD_STATE) &&
        hotspot_read(vm, record, VM_THREAD_STATE) / 2 != IN_JAVA / 2) {
        out->is_running = false;
        return;
    }
    struct stack stack = {0};
    if (reader->jvm->base.has_stacks)
        walk(reader, index, has_anchor, &stack);
    /* All that is above a running thread's first method may belong to it. */
    bool is_top = out->is_running;
    uint64_t caller_sp = 0, covered = live_part.start;
    VECTOR_EACH (frame, &stack.frames) {
        struct hotspot_frame read;
        if (frame->is_carrier)
            chunks_append_mounted(reader, index, &out->list);
        if ((frame > stack.frames.items && frame[-1].is_inlined) || (is_top && !frame->method) ||
            !read_again(vm, frame, &read))
            continue;
        struct java_frame found = {call_sites_of(&reader->sites, &read), frame->sp,
                                   .fp = frame->fp};
        if (is_top || !found.site->has_map)
            found.unknown = range_intersect(
                live_part, (struct range){is_top ? live_part.start : frame->sp,
                                          MAX(read.caller.sp, frame->sp) +
                                              UINT64_C(8) * found.site->parameter_words});
        frames_append(reader, found, frame->sp == caller_sp, &out->list);
        caller_sp = read.caller.sp;
        covered = frame->sp;
        is_top = false;
    }
    if (!out->list.count || !is_whole(vm, &stack))
        out->unknown = range_intersect(live_part, (struct range){covered, UINT64_MAX});
    VECTOR_DEINIT(&stack.frames);
}
