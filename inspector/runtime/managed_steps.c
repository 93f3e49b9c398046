#include "inspector/runtime/managed_steps.h"

enum { MAX_DEPTH = 20, MAX_INNER_STEPS = 1 << 19 };

void managed_steps_init(struct managed_heap *heap)
{
    VECTOR_PUSH(&heap->steps, (struct managed_step){0});
}

void managed_steps_deinit(struct managed_heap *heap)
{
    VECTOR_DEINIT(&heap->steps);
    names_deinit(&heap->labels);
    map_deinit(&heap->children);
}

uint32_t managed_steps_add(struct managed_heap *heap, uint32_t parent, const char *label)
{
    uint32_t number = names_intern(&heap->labels, label);
    uint64_t key = (uint64_t)parent << 32 | number;
    uint32_t index = map_get(&heap->children, key);
    if (index != MAP_ABSENT)
        return index;
    index = (uint32_t)heap->steps.count;
    if (index + 1 >= 1 << MANAGED_STEP_BITS)
        return index - 1;
    struct managed_step step = heap->steps.items[parent];
    step.label = heap->labels.list.items[number];
    step.type = step.holder = step.lasting_name = step.module = NULL;
    step.is_boxed = step.is_of_elements = false;
    step.objects = step.bytes = step.resident_bytes = 0;
    step.parent = parent;
    step.root = parent ? step.root : index;
    step.depth += parent != 0;
    VECTOR_PUSH(&heap->steps, step);
    map_put(&heap->children, key, index);
    return index;
}

uint32_t managed_steps_add_root(struct managed_heap *heap, enum managed_root kind, const char *name)
{
    uint32_t root = managed_steps_add(heap, 0, name);
    heap->steps.items[root].kind = kind;
    return root;
}

bool managed_steps_have_room(const struct managed_heap *heap, uint32_t parent)
{
    return heap->steps.items[parent].depth < MAX_DEPTH && heap->steps.count < MAX_INNER_STEPS;
}

uint32_t managed_steps_through(struct managed_heap *heap, uint32_t parent, const char *label,
                               const char *holder, bool is_of_elements)
{
    const struct managed_step *steps = heap->steps.items;
    for (uint32_t at = parent; steps[at].parent && steps[at].is_cleaner == steps[parent].is_cleaner;
         at = steps[at].parent)
        if (strcmp(steps[at].label, label) == 0)
            return at;
    if (!managed_steps_have_room(heap, parent))
        return strcmp(steps[parent].label, "...") == 0 ? parent
                                                       : managed_steps_add(heap, parent, "...");
    uint32_t step = managed_steps_add(heap, parent, label);
    heap->steps.items[step].holder = holder;
    heap->steps.items[step].is_of_elements = is_of_elements;
    return step;
}

void managed_steps_count(struct managed_heap *heap, struct managed_group group)
{
    struct managed_step *step = &heap->steps.items[group.step];
    step->objects += group.objects;
    step->bytes += group.bytes;
    step->resident_bytes += group.resident_bytes;
    VECTOR_PUSH(&heap->groups, group);
}

void managed_steps_forget(struct managed_heap *heap)
{
    VECTOR_DEINIT(&heap->groups);
    VECTOR_DEINIT(&heap->second_roots);
    VECTOR_EACH (tasks, &heap->tasks)
        VECTOR_DEINIT(&tasks->stack.frames);
    VECTOR_DEINIT(&heap->tasks);
    VECTOR_DEINIT(&heap->pins);
    VECTOR_DEINIT(&heap->blocks);
    stack_list_deinit(&heap->profile.stacks);
    VECTOR_DEINIT(&heap->profile.samples);
    heap->profile.sample_bytes = 0;
    VECTOR_EACH (step, &heap->steps)
        step->objects = step->bytes = step->resident_bytes = 0;
}
