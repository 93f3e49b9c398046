/* What platform threads keep alive: their thread-locals, their frames, their pools and fields. */
#include "inspector/runtime/hotspot/heap/marking/threads.h"

#include "base/text.h"
#include "inspector/runtime/hotspot/heap/marking/loaders.h"
#include "symbols/hotspot/method.h"

struct thread_marking {
    struct thread_frames frames;
    struct frame_walk walk;
    bool has_fields_marked;
};

uint32_t marking_find_field(struct marking *marking, uint64_t object, const char *name)
{
    const struct shape *shape =
        object && object % 8 == 0 ? marking_shape_of(marking, object) : NULL;
    char text[32];
    for (size_t i = shape ? shape->references.count : 0; i-- > 0;)
        if (hotspot_symbol_text(&marking->holders->jvm->vm, shape->references.items[i].name,
                                sizeof text, text) &&
            strcmp(text, name) == 0)
            return shape->references.items[i].offset;
    return 0;
}

static uint64_t read_field(struct marking *marking, uint64_t object, const char *name)
{
    uint32_t offset = marking_find_field(marking, object, name);
    return offset ? marking_read(marking, object + offset) : 0;
}

/* Static fields lead to every thread through its group or pool. */
void marking_block_threads(struct marking *marking)
{
    VECTOR_EACH (thread, &marking->holders->jvm->threads)
        marking_exclude(marking, marking_follow(marking, thread->object));
}

static uint32_t add_thread_root(struct marking *marking, enum managed_root kind, const char *prefix,
                                const struct thread_area *area)
{
    AUTO_FREE char *pattern = text_pattern(area->name);
    return marking_add_root(marking, kind, concat(prefix, pattern, NULL));
}

/* A Thread has two or three maps of thread-locals, and subclasses such as Netty's add their own. */
static void reach_locals(struct marking *marking, uint64_t object, const struct shape *shape,
                         uint32_t root)
{
    VECTOR_EACH (field, &shape->references) {
        char name[64];
        hotspot_symbol_text(&marking->holders->jvm->vm, field->name, sizeof name, name);
        if (strcasestr(name, "threadLocal"))
            marking_reach(marking, marking_read(marking, object + field->offset), root);
    }
}

static void mark_thread_locals(struct marking *marking, const struct java_thread *thread,
                               const struct thread_area *area)
{
    uint64_t object = marking_follow(marking, thread->object);
    const struct shape *shape = marking_exclude(marking, object);
    if (!shape)
        return;
    uint32_t root = add_thread_root(marking, MANAGED_THREAD_LOCAL, "Java thread-locals of ", area);
    reach_locals(marking, object, shape, root);
    /* Since JDK 19, some of a Thread's fields are in a separate object. */
    VECTOR_EACH (field, &shape->references) {
        uint64_t part = marking_read(marking, object + field->offset);
        const struct shape *inner =
            part % 8 ? NULL : shapes_of(&marking->holders->shapes, &marking->holders->space, part);
        if (inner && starts_with(inner->name, "java.lang.Thread$"))
            reach_locals(marking, part, inner, root);
    }
}

void marking_from_thread_locals(struct marking *marking)
{
    const java_thread_list *threads = &marking->holders->jvm->threads;
    for (size_t i = 0; i < threads->count; i++)
        mark_thread_locals(marking, &threads->items[i], &marking->holders->threads->items[i]);
    marking_visit_queued(marking);
}

static bool is_a(struct marking *marking, uint64_t object, const char *class)
{
    const struct shape *shape =
        object && object % 8 == 0 ? marking_shape_of(marking, object) : NULL;
    while (shape && strcmp(shape->name, class) != 0)
        shape = shape->super;
    return shape;
}

/* The JDK's executor that this thread works for, or 0. */
static uint64_t find_pool(struct marking *marking, uint64_t thread)
{
    if (is_a(marking, thread, "java.util.concurrent.ForkJoinWorkerThread"))
        return read_field(marking, thread, "pool");
    uint64_t task = read_field(marking, read_field(marking, thread, "holder"), "task");
    task = task ? task : read_field(marking, thread, "target");
    return is_a(marking, task, "java.util.concurrent.ThreadPoolExecutor$Worker")
               ? read_field(marking, task, "this$0")
               : 0;
}

/* A pool lives for as long as it has threads, even if nothing else refers to it. */
static void mark_pool(struct marking *marking, uint64_t thread, const struct thread_area *area)
{
    uint64_t pool = find_pool(marking, thread);
    if (!marking_is_marked(marking, pool))
        marking_reach(marking, pool,
                      add_thread_root(marking, MANAGED_THREAD, "the thread pool of ", area));
}

void marking_guess_registers(struct marking *marking, const struct thread *thread, uint32_t edge)
{
    for (size_t i = 0; i < MAX_REGISTERS; i++)
        marking_guess_word(marking, thread->registers.values[i], edge);
    VECTOR_EACH (word, &thread->other_words)
        marking_guess_word(marking, *word, edge);
}

static void read_thread(struct marking *marking, size_t index, struct thread_marking *out)
{
    const struct jvm *jvm = marking->holders->jvm;
    const struct thread_area *area = &marking->holders->threads->items[index];
    uint64_t record = jvm->threads.items[index].record;
    uint64_t object = marking_follow(marking, jvm->threads.items[index].object);
    frames_of_thread(&marking_frames(marking)->reader, index, stacks_live_part(jvm->snapshot, area),
                     &out->frames);
    out->walk = (struct frame_walk){&out->frames.list,
                                    0,
                                    add_thread_root(marking, MANAGED_THREAD, "Java thread ", area),
                                    true,
                                    out->frames.is_running ? area->thread : NULL,
                                    marking_exclude(marking, object) ? object : 0,
                                    &out->has_fields_marked,
                                    jvm->zgc ? zgc_thread_colour(jvm->zgc, record) : 0};
}

static void mark_rest(struct marking *marking, size_t index, const struct thread_marking *thread)
{
    const struct jvm *jvm = marking->holders->jvm;
    uint32_t edge = thread->walk.fallback;
    marking_from_frames(marking, &thread->walk, PASS_JDK_GUESSES);
    if (thread->walk.running)
        marking_guess_registers(marking, thread->walk.running, edge);
    marking_guess(marking, thread->frames.unknown, edge);
    marking_from_handle_blocks(
        marking, hotspot_read(&jvm->vm, jvm->threads.items[index].record, VM_THREAD_HANDLES), edge);
}

typedef VECTOR(struct thread_marking) thread_marking_list;

static void make_pass(struct marking *marking, const thread_marking_list *threads, unsigned pass)
{
    VECTOR_EACH (thread, threads)
        if (thread->walk.frames)
            marking_from_frames(marking, &thread->walk, pass);
}

/* The threads are in the order in which they began, so `main` has the first claim. */
void marking_from_threads(struct marking *marking)
{
    const java_thread_list *java = &marking->holders->jvm->threads;
    thread_marking_list threads = {0};
    while (threads.count < java->count)
        VECTOR_PUSH(&threads, (struct thread_marking){0});
    for (size_t i = 0; i < java->count; i++)
        if (java->items[i].record)
            read_thread(marking, i, &threads.items[i]);
    marking->loaders->is_in_frames = true;
    make_pass(marking, &threads, PASS_APPLICATION);
    /* Follow cleaners now, before a stale word in a frame can claim a part of one. */
    marking_open_cleaners(marking);
    marking_visit_queued(marking);
    make_pass(marking, &threads, PASS_APPLICATION_GUESSES);
    marking->loaders->is_in_frames = false;
    for (size_t i = 0; i < java->count; i++)
        mark_pool(marking, threads.items[i].walk.thread, &marking->holders->threads->items[i]);
    marking_visit_queued(marking);
    VECTOR_EACH (thread, &threads) {
        if (thread->walk.thread && !thread->has_fields_marked)
            marking_enqueue(marking,
                            (struct marked){thread->walk.thread / 8, false, thread->walk.fallback});
        thread->has_fields_marked = true;
    }
    marking_visit_queued(marking);
    marking->loaders->is_in_frames = true;
    make_pass(marking, &threads, PASS_JDK);
    for (size_t i = 0; i < java->count; i++) {
        if (java->items[i].record)
            mark_rest(marking, i, &threads.items[i]);
        VECTOR_DEINIT(&threads.items[i].frames.list);
    }
    marking_visit_queued(marking);
    VECTOR_DEINIT(&threads);
    marking_from_virtual_threads(marking);
}

void marking_advise_on_pools(const struct marking *marking)
{
    static const char unbounded[] =
        "tasks are submitted faster than this thread pool runs them. Give its queue a size limit, "
        "and check in `threads` whether its threads are stuck.";
    static const char scheduled[] =
        "look for tasks that are scheduled and never cancelled. A cancelled task also stays until "
        "it is due, unless the pool has setRemoveOnCancelPolicy(true).";
    struct managed_heap *heap = &marking->holders->base;
    for (size_t i = 1; i < heap->steps.count; i++) {
        struct managed_step *step = &heap->steps.items[i];
        if (ends_with(step->label, ".workQueue") || strcmp(step->label, "WorkQueue.array") == 0)
            step->advice = unbounded;
        else if (strcmp(step->label, "DelayedWorkQueue.queue") == 0)
            step->advice = scheduled;
        else if (step->parent)
            step->advice = heap->steps.items[step->parent].advice;
    }
}
