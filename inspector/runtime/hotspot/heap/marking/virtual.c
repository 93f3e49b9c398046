/*
 * The JDK's own tables lead to every virtual thread, and say nothing about why it is still there.
 * So the search puts these threads off, and then makes a root of those that wait at one place.
 */
#include "inspector/runtime/hotspot/heap/marking/threads.h"
#include "unwind/unwinder.h"

/* Stacks can differ without end, as those of a recursion do. */
enum { MAX_STACKS = 1 << 14, MAX_KEPT_FRAMES = 1 << 20 };

/* Where a VirtualThread and its Continuation have these fields. */
struct thread_layout {
    uint32_t continuation, carrier, tail;
};

struct grouping {
    struct marking *marking;
    struct thread_layout layout;
    java_frame_list frames;
    VECTOR(struct chunk) chunks;
    struct map stacks; /* from the hash of a stack to its index among the heap's tasks */
    struct map roots;  /* from a place to its edge */
    size_t kept_frames;
};

bool marking_put_off_thread(struct marking *marking, uint64_t object, const struct shape *shape)
{
    enum { NEW = 0, TERMINATED = 99 };
    uint32_t state =
        space_half(&marking->holders->space, object + shape->roles[FIELD_THREAD_STATE]);
    /* A thread that is not alive belongs to whoever keeps it. */
    if (marking->has_grouped_threads || object == marking->thread_in_hand ||
        !shape->roles[FIELD_THREAD_STATE] || state == NEW || state == TERMINATED)
        return false;
    VECTOR_PUSH(&marking->virtual_threads, object);
    return true;
}

/* The application's innermost method; or else its lambda, or the first method of the task. */
static const struct site_scope *find_place(const java_frame_list *frames)
{
    const struct site_scope *lambda = NULL, *outermost = NULL;
    VECTOR_EACH (frame, frames) {
        for (size_t i = frame->site->scopes.count; i-- > 0;) {
            const struct site_scope *scope = &frame->site->scopes.items[i];
            if (scope->is_application)
                return scope;
            lambda = lambda || scope->is_of_jdk ? lambda : scope;
            if (!starts_with(scope->function, "java.lang.VirtualThread") &&
                !starts_with(scope->function, "java.lang.Thread") &&
                !starts_with(scope->function, "jdk.internal.vm.") &&
                !strstr(scope->function, "$$Lambda"))
                outermost = scope;
        }
    }
    return lambda ? lambda : outermost;
}

static uint32_t find_root(struct grouping *grouping, const char *before, const char *place,
                          const char *advice)
{
    struct marking *marking = grouping->marking;
    uint32_t edge = map_get(&grouping->roots, (uintptr_t)place);
    if (edge == MAP_ABSENT) {
        edge = marking_add_root(marking, MANAGED_THREAD, concat(before, place, NULL));
        marking->holders->base.steps.items[marking->groups.edges.items[edge].step].advice = advice;
        map_put(&grouping->roots, (uintptr_t)place, edge);
    }
    return edge;
}

static uint32_t choose_root(struct grouping *grouping, bool is_mounted)
{
    static const char waiting[] =
        "find out why what they wait for does not come. Give that wait a timeout, interrupt the "
        "threads when their work is cancelled, or limit how many are started. `threads` shows "
        "their stacks.";
    const struct site_scope *place = find_place(&grouping->frames);
    if (is_mounted)
        return find_root(grouping, "", "running virtual threads", NULL);
    if (!grouping->chunks.count)
        return find_root(grouping, "", "virtual threads that have not run yet",
                         "they are started faster than they can run. `threads` shows what keeps "
                         "the carrier threads busy or pinned.");
    return place ? find_root(grouping, "virtual threads waiting in ", place->located, waiting)
                 : find_root(grouping, "", "waiting virtual threads", waiting);
}

/* The same methods and lines are the same stack, however they were compiled. */
static uint64_t hash_stack(const java_frame_list *frames)
{
    uint64_t hash = 0;
    VECTOR_EACH (frame, frames) {
        for (size_t i = frame->site->scopes.count; i-- > 0;) {
            const struct site_scope *scope = &frame->site->scopes.items[i];
            hash = (hash ^ (uintptr_t)scope->located) * UINT64_C(0x9e3779b97f4a7c15);
            hash ^= hash >> 32;
        }
    }
    return hash;
}

static struct managed_tasks *find_tasks(struct grouping *grouping, uint32_t root, bool is_whole)
{
    struct managed_heap *heap = &grouping->marking->holders->base;
    uint64_t key = hash_stack(&grouping->frames) + UINT64_C(2) * root + is_whole;
    bool is_left_out =
        map_get(&grouping->stacks, key) == MAP_ABSENT &&
        (heap->tasks.count >= MAX_STACKS || grouping->kept_frames >= MAX_KEPT_FRAMES);
    key = is_left_out ? ~(uint64_t)root : key;
    if (map_get(&grouping->stacks, key) == MAP_ABSENT) {
        struct managed_tasks tasks = {.root = root};
        if (!is_left_out)
            frames_to_stack(&grouping->frames, &tasks.stack);
        grouping->kept_frames += tasks.stack.frames.count;
        tasks.stack.cut = is_left_out ? "there are too many different stacks to keep them all"
                          : !is_whole ? "the JVM's tables do not give the caller"
                                      : NULL;
        unwinder_limit(&tasks.stack);
        map_put(&grouping->stacks, key, (uint32_t)heap->tasks.count);
        VECTOR_PUSH(&heap->tasks, tasks);
    }
    return &heap->tasks.items[map_get(&grouping->stacks, key)];
}

/* Returns the number of chunks whose frames were all read. */
static size_t read_frames(struct grouping *grouping, uint64_t thread)
{
    struct marking *marking = grouping->marking;
    struct frame_reader *reader = &marking_frames(marking)->reader;
    uint64_t continuation = marking_read(marking, thread + grouping->layout.continuation);
    if (!grouping->layout.tail)
        grouping->layout.tail = marking_find_field(marking, continuation, "tail");
    uint64_t object = continuation && continuation % 8 == 0 && grouping->layout.tail
                          ? marking_read(marking, continuation + grouping->layout.tail)
                          : 0;
    size_t whole = 0;
    /* The limit on elements also ends a damaged list that loops. */
    for (struct chunk chunk; object && chunks_read(reader, object, &chunk) &&
                             marking->elements_left > (chunk.end - chunk.start) / 8;
         object = marking_read(marking, object + reader->layout.parent)) {
        marking->elements_left -= (chunk.end - chunk.start) / 8 + 1;
        if (whole == grouping->chunks.count)
            whole += !range_size(chunks_append_frames(reader, &chunk, &grouping->frames));
        VECTOR_PUSH(&grouping->chunks, chunk);
    }
    return whole;
}

static void mark_thread(struct grouping *grouping, uint64_t thread)
{
    struct marking *marking = grouping->marking;
    grouping->frames.count = grouping->chunks.count = 0;
    /* The frames of a mounted thread have been marked with those of its carrier. */
    bool is_mounted = marking_read(marking, thread + grouping->layout.carrier);
    size_t whole = is_mounted ? 0 : read_frames(grouping, thread);
    uint32_t edge = choose_root(grouping, is_mounted),
             root = marking->groups.edges.items[edge].step;
    uint64_t stack_bytes = 0;
    VECTOR_EACH (chunk, &grouping->chunks) {
        const struct shape *shape = marking_shape_of(marking, chunk->object);
        stack_bytes += shape ? holders_object_bytes(marking->holders, chunk->object, shape) : 0;
        marking_reach(marking, chunk->object,
                      marking_edge_below(marking, root, marking->frames->stacks_label));
    }
    if (!is_mounted) {
        struct managed_tasks *tasks = find_tasks(grouping, root, whole == grouping->chunks.count);
        tasks->count++;
        tasks->stack_bytes += stack_bytes;
    }
    struct frame_walk walk = {&grouping->frames, root, edge, .visits = true};
    marking_from_frames(marking, &walk, PASS_APPLICATION | PASS_APPLICATION_GUESSES);
    marking->thread_in_hand = thread;
    marking_enqueue(marking, (struct marked){thread / 8, false, edge});
    marking_visit_queued(marking);
    marking_from_frames(marking, &walk, PASS_JDK | PASS_JDK_GUESSES);
    for (const struct chunk *chunk = grouping->chunks.items + whole;
         chunk < grouping->chunks.items + grouping->chunks.count; chunk++)
        marking_from_chunk_words(marking, chunk, (struct range){chunk->sp - 16, chunk->end}, edge);
    marking_visit_queued(marking);
}

void marking_from_virtual_threads(struct marking *marking)
{
    struct grouping grouping = {.marking = marking};
    /* The frames of one thread can lead to more threads. */
    for (size_t i = 0; i < marking->virtual_threads.count && !marking->error; i++) {
        uint64_t thread = marking->virtual_threads.items[i];
        if (!i)
            grouping.layout = (struct thread_layout){
                marking_find_field(marking, thread, "cont"),
                .carrier = marking_find_field(marking, thread, "carrierThread")};
        mark_thread(&grouping, thread);
    }
    marking->has_grouped_threads = true;
    VECTOR_DEINIT(&marking->virtual_threads);
    VECTOR_DEINIT(&grouping.frames);
    VECTOR_DEINIT(&grouping.chunks);
    map_deinit(&grouping.stacks);
    map_deinit(&grouping.roots);
}
