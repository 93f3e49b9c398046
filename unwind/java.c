#include "unwind/java.h"

#include "symbols/hotspot/method.h"
#include "unwind/step.h"

/* How the walk reached a position. This decides how far its frame can be trusted. */
enum origin {
    FROM_JAVA,      /* a call that the JVM keeps a record of */
    FROM_LEAF_CALL, /* an unrecorded call, to native code or to a stub that never blocks */
    FROM_STOP,      /* the thread was stopped, at any instruction */
};

const char java_cut_at_barrier[] = "the older frames of the virtual thread are in the Java heap";

struct java_walk java_walk_begin(const struct hotspot *vm, uint64_t thread, struct stack *out)
{
    out->frames.count = 0;
    out->cut = NULL;
    return (struct java_walk){vm, thread ? thread + hotspot_value(vm, VM_THREAD_ANCHOR) : 0, out};
}

/* Marks the other registers as unknown. Only a stub is sure to preserve their values. */
static void move_to(const struct hotspot *vm, struct registers *registers,
                    struct hotspot_position at)
{
    const struct processor *processor = processor_of(vm->memory);
    registers->known = 0;
    registers_set(registers, processor->program_counter, at.pc);
    registers_set(registers, processor->stack_pointer, at.sp);
    registers_set(registers, processor->frame_pointer, at.fp);
}

static struct hotspot_position position_of(const struct hotspot *vm,
                                           const struct registers *registers)
{
    const struct processor *processor = processor_of(vm->memory);
    return (struct hotspot_position){registers->values[processor->program_counter],
                                     registers->values[processor->stack_pointer],
                                     registers->values[processor->frame_pointer]};
}

static bool read_running(const struct hotspot *vm, const struct registers *registers,
                         struct hotspot_frame *out)
{
    return (vm->elf_machine == EM_AARCH64 ? java_read_running_aarch64
                                          : java_read_running_x86_64)(vm, registers, out);
}

static bool push_scopes(struct java_walk *walk, const struct hotspot_frame *physical,
                        struct frame frame)
{
    struct hotspot_method method;
    for (struct hotspot_scope scope = physical->scope;;
         frame.after_gap = frame.is_carrier = false) {
        frame.method = scope.method;
        frame.bytecode = scope.bytecode;
        frame.is_inlined = scope.outer;
        if (scope.method && !hotspot_read_method(walk->vm, scope.method, &method))
            return false;
        VECTOR_PUSH(&walk->out->frames, frame);
        if (!scope.outer)
            return true;
        if (walk->out->frames.count > UNWINDER_MAX_FRAMES ||
            !hotspot_outer_scope(walk->vm, &physical->blob, &scope))
            return false;
    }
}

/* Finds the carrier's frames. They begin just above, at the call into the virtual thread. */
static bool find_carrier(const struct hotspot *vm, struct hotspot_position *at)
{
    enum { MAX_DISTANCE = 4096 };
    for (uint64_t sp = at->sp; sp < at->sp + MAX_DISTANCE; sp += 8) {
        struct hotspot_position candidate = {hotspot_return_at(vm, sp - 8), sp,
                                             memory_word(vm->memory, sp - 16)};
        struct hotspot_frame frame;
        struct hotspot_source source;
        if (hotspot_read_frame(vm, candidate, &frame) && frame.is_exact &&
            hotspot_describe(vm, frame.scope.method, -1, &source) &&
            strcmp(source.function, "jdk.internal.vm.Continuation.run") == 0) {
            *at = candidate;
            return true;
        }
    }
    return false;
}

/* Whether the frame size may give a wrong stack pointer, so that the code must be decoded. */
static bool must_decode_code(const struct hotspot *vm, const struct hotspot_frame *frame,
                             enum origin origin)
{
    struct hotspot_frame caller;
    /* A stub's frame size is valid only where the stub has set the anchor. */
    if (frame->kind == HOTSPOT_STUB)
        return !frame->caller.sp || origin == FROM_LEAF_CALL;
    /* Some intrinsics push and pop. */
    return frame->kind == HOTSPOT_COMPILED && origin != FROM_JAVA &&
           !(hotspot_read_frame(vm, frame->caller, &caller) && caller.is_exact);
}

/*
 * Unwinds a stub that realigns its stack. The JVM keeps no record of a call to a stub. If the frame
 * pointer still belonged to an interpreted frame, it would lead to a recorded call or to no call.
 */
static struct hotspot_position leave_by_pointer(const struct hotspot *vm,
                                                struct hotspot_position at)
{
    struct hotspot_position caller = {hotspot_return_at(vm, at.fp + 8), at.fp + 16,
                                      memory_word(vm->memory, at.fp)};
    struct hotspot_frame frame;
    return at.fp - at.sp < MIN_PAGE_BYTES && step_follows_call(vm->memory, caller.pc, NULL) &&
                   hotspot_read_frame(vm, caller, &frame) &&
                   (frame.kind == HOTSPOT_INTERPRETED ||
                    (frame.kind == HOTSPOT_COMPILED && !frame.is_exact))
               ? caller
               : (struct hotspot_position){0};
}

/* Reads the frame at REGISTERS. Sets the CALLER's registers, which are all 0 if unknown. */
static bool read_frame(const struct hotspot *vm, const struct registers *registers,
                       enum origin origin, struct hotspot_frame *out, struct registers *caller)
{
    /* The interpreter calls Math's functions before it has built a frame. */
    bool is_running =
        origin == FROM_STOP ||
        (origin == FROM_LEAF_CALL && hotspot_is_interpreter(vm, position_of(vm, registers).pc));
    if (is_running ? !read_running(vm, registers, out)
                   : !hotspot_read_frame(vm, position_of(vm, registers), out))
        return false;
    struct frame frame = {out->pc, position_of(vm, registers).sp, .is_return = origin != FROM_STOP};
    *caller = *registers;
    struct range interpreter = {vm->interpreter_start, vm->interpreter_end};
    if (!must_decode_code(vm, out, origin) ||
        steps_of(vm->memory)->by_code(vm->memory, &frame, interpreter, caller) != STEP_MOVED)
        move_to(vm, caller,
                out->kind == HOTSPOT_STUB && !out->caller.sp
                    ? leave_by_pointer(vm, position_of(vm, registers))
                    : out->caller);
    return out->is_exact || is_running ||
           (origin == FROM_LEAF_CALL && step_follows_call(vm->memory, out->pc, NULL));
}

/* Returns NULL once REGISTERS have left the run of Java frames, or else the reason for failure. */
static const char *walk_frames(struct java_walk *walk, struct registers *registers,
                               enum origin origin, bool after_gap)
{
    const struct hotspot *vm = walk->vm;
    bool is_carrier = false;
    while (walk->out->frames.count <= UNWINDER_MAX_FRAMES) {
        struct hotspot_position at = position_of(vm, registers);
        struct hotspot_frame physical;
        struct registers caller;
        if (!read_frame(vm, registers, origin, &physical, &caller))
            break;
        if (physical.kind == HOTSPOT_BARRIER) {
            walk->out->cut = walk->out->cut ? walk->out->cut : java_cut_at_barrier;
            if (!(after_gap = is_carrier = find_carrier(vm, &at)))
                return walk->out->cut = java_cut_at_barrier;
            move_to(vm, registers, at);
            continue;
        }
        struct frame frame = {physical.pc,
                              at.sp,
                              .is_return = origin != FROM_STOP,
                              .after_gap = after_gap,
                              .is_carrier = is_carrier,
                              .fp = at.fp};
        /* Entry frames are hidden, and so is an interpreter frame between two methods. */
        bool is_glue = physical.kind == HOTSPOT_ENTRY ||
                       (physical.kind == HOTSPOT_INTERPRETED && !physical.scope.method);
        if ((!is_glue || !walk->out->frames.count) && !push_scopes(walk, &physical, frame))
            break;
        struct hotspot_position next = position_of(vm, &caller);
        if (next.sp < at.sp + (origin != FROM_STOP))
            break;
        *registers = caller;
        if (physical.kind == HOTSPOT_ENTRY) {
            walk->anchor = physical.anchor;
            return NULL;
        }
        origin = physical.kind == HOTSPOT_STUB && origin != FROM_JAVA ? FROM_LEAF_CALL : FROM_JAVA;
        after_gap = is_carrier = false;
        /* Native code calls some stubs, too. */
        if (physical.kind == HOTSPOT_STUB && !hotspot_code_heap_at(vm, next.pc))
            return vm->memory->is_executable(vm->memory, next.pc)
                       ? NULL
                       : "the stack holds no valid return address here";
    }
    return "the JVM's tables do not give the caller; the JVM may have been changing this frame";
}

static bool walk_run(struct java_walk *walk, struct registers *registers, enum origin origin,
                     bool after_gap)
{
    struct stack *out = walk->out;
    size_t first = out->frames.count;
    walk->anchor = 0;
    const char *cut = walk_frames(walk, registers, origin, after_gap);
    /* A walk that began with a guess and then failed may have followed stale stack data. */
    if (cut && cut != out->cut && origin != FROM_JAVA && out->frames.count <= UNWINDER_MAX_FRAMES)
        out->frames.count = MIN(out->frames.count, first + 1);
    out->cut = cut ? cut : out->cut;
    return !cut;
}

static bool take_anchor(const struct java_walk *walk, struct registers *registers)
{
    struct hotspot_position at;
    if (!walk->anchor || !hotspot_read_anchor(walk->vm, walk->anchor, &at) ||
        !hotspot_code_heap_at(walk->vm, at.pc))
        return false;
    move_to(walk->vm, registers, at);
    return true;
}

bool java_walk_from(struct java_walk *walk, struct registers *registers)
{
    const struct frame *callee = VECTOR_LAST(&walk->out->frames);
    uint64_t pc = position_of(walk->vm, registers).pc, sp = position_of(walk->vm, registers).sp;
    struct registers anchored = {0};
    struct hotspot_blob blob;
    /* A stub that native code called is newer than the frames that the anchor leads to. */
    bool is_helper = !callee && !hotspot_is_interpreter(walk->vm, pc) &&
                     hotspot_find_blob(walk->vm, pc, &blob) &&
                     starts_with(blob.name, "StubRoutines");
    if (!is_helper && take_anchor(walk, &anchored) && position_of(walk->vm, &anchored).sp >= sp) {
        *registers = anchored;
        return walk_run(walk, registers, FROM_JAVA, false);
    }
    uint64_t anchor = walk->anchor;
    bool goes_on =
        walk_run(walk, registers, !callee || callee->is_signal ? FROM_STOP : FROM_LEAF_CALL, false);
    if (!is_helper || walk->anchor)
        return goes_on;
    walk->anchor = anchor;
    return goes_on || java_walk_across_gap(walk, registers);
}

bool java_walk_across_gap(struct java_walk *walk, struct registers *registers)
{
    /* A thread that was not stopped has no frames, and its anchor may be stale. */
    if (!walk->out->frames.count || walk->out->frames.count > UNWINDER_MAX_FRAMES ||
        !take_anchor(walk, registers))
        return false;
    walk->out->cut = "some native frames have no unwind table; the Java frames below are complete";
    return walk_run(walk, registers, FROM_JAVA, true);
}
