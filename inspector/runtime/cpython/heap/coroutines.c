#include "inspector/runtime/cpython/heap/coroutines.h"

#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/frames.h"

/* The search itself finds the coroutines that are further away. */
enum { MAX_OBJECTS = 1 << 15 };

struct preview {
    struct python_heap *heap;
    struct map seen;
    number_list queue;
};

static void add(struct preview *preview, uint64_t object)
{
    if (preview->queue.count >= MAX_OBJECTS || map_get(&preview->seen, object) != MAP_ABSENT)
        return;
    const struct python_class *class = blocks_class(preview->heap, object);
    if (!class || class->form == FORM_LEAF || class->form == FORM_STRING ||
        class->form == FORM_CODE)
        return;
    map_put(&preview->seen, object, 0);
    VECTOR_PUSH(&preview->queue, object);
}

static void see(void *context, uint32_t label, uint64_t address, uint64_t target, bool is_native)
{
    (void)label, (void)address;
    struct preview *preview = context;
    if (!is_native && !tracing_is_marked(&preview->heap->tracing, target))
        add(preview, target);
}

void coroutines_follow_near(struct python_heap *heap, const number_list *starts)
{
    struct preview preview = {.heap = heap};
    number_list found = {0};
    /* A look at an object counts its slot as searched, which only the search itself may decide. */
    uint64_t *settled = heap->settled_slots;
    heap->settled_slots = xcalloc(heap->pymalloc->used.count + 1, sizeof *settled);
    VECTOR_EACH (start, starts)
        add(&preview, *start);
    for (size_t done = 0; done < preview.queue.count; done++) {
        struct traced_object object = {.address = preview.queue.items[done]};
        if (!blocks_identify(&heap->tracing, 0, &object) || class_of(&object)->form == FORM_RAW)
            continue;
        if (class_of(&object)->form == FORM_COROUTINE &&
            frames_is_of_program(heap, frames_of_generator(heap->python, object.address)))
            VECTOR_PUSH(&found, object.address);
        tracing_observe(&heap->tracing, &object, see, &preview);
    }
    free(heap->settled_slots);
    heap->settled_slots = settled;
    VECTOR_EACH (coroutine, &found)
        tracing_follow(&heap->tracing, LABEL_DIRECT, 0, *coroutine);
    VECTOR_DEINIT(&found);
    VECTOR_DEINIT(&preview.queue);
    map_deinit(&preview.seen);
}
