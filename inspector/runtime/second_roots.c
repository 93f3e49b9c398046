#include "inspector/runtime/second_roots.h"

#include "inspector/runtime/managed_steps.h"

#define SMALLEST_ROOT MIB

struct probing {
    const struct managed_step *steps;
    const struct marked_objects *marked;
    uint64_t *below;   /* by group: its bytes, and those of the groups below it */
    uint32_t *probes;  /* by group: how many of its objects are in the map */
    struct map groups; /* from an object to its group */
};

static const struct marked_group *group_at(const struct probing *probing, size_t number)
{
    return (const void *)((const char *)probing->marked->groups +
                          number * probing->marked->group_size);
}

static uint32_t root_of(const struct probing *probing, size_t group)
{
    return probing->steps[group_at(probing, group)->step].root;
}

static void choose_probes(struct probing *probing, size_t step_count)
{
    const struct marked_objects *marked = probing->marked;
    AUTO_FREE uint64_t *of_root = xcalloc(step_count, sizeof *of_root);
    AUTO_FREE bool *is_large = xcalloc(marked->group_count, sizeof *is_large);
    for (size_t i = marked->group_count - 1; i > 0; i--) {
        const struct marked_group *group = group_at(probing, i);
        probing->below[i] += group->bytes;
        probing->below[group->parent] += probing->below[i];
        of_root[root_of(probing, i)] += group->bytes;
    }
    for (size_t i = 1; i < marked->group_count; i++)
        is_large[i] = 2 * probing->below[i] >= MAX(of_root[root_of(probing, i)], SMALLEST_ROOT);
    for (uint32_t i = 0, group; i < marked->count; i++) {
        uint64_t object = marked->find(marked->context, i, &group);
        if (is_large[group] && (group_at(probing, group)->objects <= SECOND_ROOTS_FEW ||
                                second_roots_is_sampled(object))) {
            map_put(&probing->groups, object, group);
            probing->probes[group]++;
        }
    }
}

static void add_second_root(struct managed_heap *heap, struct managed_second_root found)
{
    VECTOR_EACH (known, &heap->second_roots) {
        if (known->root == found.root) {
            *known = found.bytes > known->bytes ? found : *known;
            return;
        }
    }
    VECTOR_PUSH(&heap->second_roots, found);
}

void second_roots_find(struct managed_heap *heap, const struct marked_objects *marked,
                       const repeat_list *repeats)
{
    const struct managed_step *steps = heap->steps.items;
    AUTO_FREE uint64_t *below = xcalloc(marked->group_count, sizeof *below);
    AUTO_FREE uint32_t *probes = xcalloc(marked->group_count, sizeof *probes);
    struct probing probing = {steps, marked, below, .probes = probes};
    CLEANUP(map_deinit) struct map seen = {0};
    CLEANUP(map_deinit) struct map hits = {0};
    choose_probes(&probing, heap->steps.count);
    VECTOR_EACH (repeat, repeats) {
        uint32_t group = map_get(&probing.groups, repeat->object);
        if (group == MAP_ABSENT)
            continue;
        uint32_t root = root_of(&probing, group), second = steps[repeat->step].root;
        uint64_t pair = repeat->object / 8 << MANAGED_STEP_BITS | second,
                 key = (uint64_t)group << 32 | second;
        /* A thread that merely works on a structure points at it too. Every thread and class is
         * reached by some static field, and does not live because of that. */
        if (second == root || steps[root].kind >= MANAGED_THREAD ||
            steps[second].kind >= MANAGED_THREAD || map_get(&seen, pair) != MAP_ABSENT)
            continue;
        map_put(&seen, pair, 0);
        uint32_t hit = map_get(&hits, key) + 1;
        map_put(&hits, key, hit += !hit);
        if (2 * hit > probes[group])
            add_second_root(heap, (struct managed_second_root){root, second,
                                                               below[group] / probes[group] * hit});
    }
    map_deinit(&probing.groups);
}
