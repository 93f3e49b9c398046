/* Which of Netty's methods are its pool's, and which threads are in them. */
#include "inspector/runtime/hotspot/netty/netty.h"
#include "inspector/runtime/hotspot/netty/pool.h"
#include "symbols/hotspot/method.h"
#include "unwind/unwinder.h"

static bool is_of_pool(const char *function)
{
    return strstr(function, "netty.buffer.Pool") || strstr(function, "netty.buffer.Adaptive");
}

bool netty_is_plumbing(const char *function)
{
    return strstr(function, "netty.buffer.") || strstr(function, "netty.util.internal.") ||
           strstr(function, "netty.util.ResourceLeakDetector");
}

enum pool_frame netty_judge_frame(const char *function)
{
    if (!is_of_pool(function))
        return POOL_FRAME_NONE;
    return ends_with(function, ".newChunk") || ends_with(function, ".newChunkAllocation")
               ? POOL_FRAME_OPENS_CHUNK
               : POOL_FRAME_INSIDE;
}

static bool has_pool_frame(const struct hotspot *vm, const struct stack *stack)
{
    struct hotspot_source source;
    VECTOR_EACH (frame, &stack->frames)
        if (frame->method && hotspot_describe(vm, frame->method, -1, &source) &&
            is_of_pool(source.function))
            return true;
    return false;
}

/* The JVM does not record what is inlined where a thread is running, so it may be anywhere. */
static bool runs_java(const struct hotspot *vm, uint64_t record)
{
    enum { IN_JAVA = 8, LEAVING_JAVA = 9 };
    uint32_t state = (uint32_t)hotspot_read(vm, record, VM_THREAD_STATE);
    return !hotspot_has(vm, VM_THREAD_STATE) || state == IN_JAVA || state == LEAVING_JAVA;
}

uint32_t netty_count_busy_threads(const struct jvm *jvm)
{
    struct snapshot *snapshot = (struct snapshot *)jvm->snapshot;
    struct unwinder *unwinder =
        unwinder_create(jvm->vm.memory, &snapshot->modules, &jvm->vm, snapshot->reader_tid);
    struct stack stack = {0};
    uint32_t count = 0;
    for (size_t i = 0; i < jvm->threads.count; i++) {
        const struct thread *thread = &snapshot->threads.items[i];
        uint64_t record = jvm->threads.items[i].record;
        if (!record)
            continue;
        bool is_saved = thread->saved_stack.frames.count;
        if (!is_saved)
            unwinder_walk(unwinder, &thread->registers, record, &stack);
        count += runs_java(&jvm->vm, record) ||
                 has_pool_frame(&jvm->vm, is_saved ? &thread->saved_stack : &stack);
    }
    VECTOR_DEINIT(&stack.frames);
    unwinder_destroy(unwinder);
    return count;
}
