/*
 * Thread records change as soon as the threads run, and code and classes can be unloaded once no
 * frame uses them. All of these are scattered in memory. So the Java frames are walked once during
 * the pause, and the pages that the walk reads are copied with the stacks.
 */
#include "inspector/runtime/hotspot/capture.h"

#include "base/clock.h"
#include "inspector/runtime/hotspot/collectors/zgc.h"
#include "inspector/runtime/hotspot/threads.h"
#include "inspector/target/live/capture.h"
#include "symbols/hotspot/method.h"
#include "unwind/java.h"

/* Running threads are walked first. Waiting threads that remain are read after the pause. */
#define MAX_WALK_TIME (10 * MILLISECOND)

struct first_walk {
    const struct hotspot *vm;
    struct stack stack;
    struct map methods; /* already read */
};

static void walk_frames(struct first_walk *first_walk, const struct thread *thread, uint64_t record)
{
    struct java_walk walk = java_walk_begin(first_walk->vm, record, &first_walk->stack);
    struct registers registers = thread->registers;
    if (hotspot_code_heap_at(first_walk->vm, registers.values[processor_native()->program_counter]))
        java_walk_from(&walk, &registers);
    else
        VECTOR_PUSH(&first_walk->stack.frames, (struct frame){0});
    for (bool goes_on = true; goes_on;)
        goes_on = java_walk_across_gap(&walk, &registers);
    struct hotspot_source source;
    VECTOR_EACH (frame, &first_walk->stack.frames) {
        if (map_get(&first_walk->methods, frame->method) == MAP_ABSENT)
            hotspot_describe(first_walk->vm, frame->method, INT32_MAX, &source);
        map_put(&first_walk->methods, frame->method, 0);
    }
}

static void find_urgent(void *context, const thread_list *threads, range_list *pages)
{
    const struct jvm *jvm = context;
    CLEANUP(java_threads_deinit) java_thread_list java = {0};
    struct first_walk first_walk = {.vm = &jvm->vm};
    live_forget(jvm->snapshot->live, NULL);
    if (jvm->zgc)
        zgc_refresh(jvm->zgc);
    java_threads_find(jvm, threads, &java);
    for (size_t i = 0; i < java.count; i++) {
        struct hotspot_position unused;
        hotspot_read_anchor(
            &jvm->vm, java.items[i].record + hotspot_value(&jvm->vm, VM_THREAD_ANCHOR), &unused);
    }
    uint64_t deadline = clock_now() + MAX_WALK_TIME;
    for (int waiting = 0; waiting <= 1; waiting++)
        for (size_t i = 0; i < java.count && clock_now() < deadline; i++)
            if (java.items[i].record && threads->items[i].in_syscall == waiting)
                walk_frames(&first_walk, &threads->items[i], java.items[i].record);
    hotspot_read(&jvm->vm, jvm->heap, VM_HEAP_COLLECTING);
    live_forget(jvm->snapshot->live, pages);
    VECTOR_DEINIT(&first_walk.stack.frames);
    map_deinit(&first_walk.methods);
}

static bool is_collecting(void *context)
{
    const struct jvm *jvm = context;
    live_forget(jvm->snapshot->live, NULL);
    return hotspot_read(&jvm->vm, jvm->heap, VM_HEAP_COLLECTING);
}

struct error *jvm_capture(const struct runtime_instance *preview, const struct process *process,
                          const struct capture_options *options, struct snapshot **out)
{
    struct capture_options guided = *options;
    guided.guide = &(struct capture_guide){find_urgent, is_collecting, (void *)preview,
                                           jvm_of(preview)->heap_range};
    return capture(process, &guided, out);
}
