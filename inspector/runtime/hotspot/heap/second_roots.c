/*
 * Finds the roots that also reach most of what another root has got. Cutting only one of the two
 * would free nothing. The search has noted some references to objects that were already marked. If
 * those from one root lead to most objects of a group, that root reaches all that is below the
 * group.
 */
#include "inspector/runtime/hotspot/heap/marking.h"

#define SMALLEST_ROOT MIB

struct probing {
    const struct marking *marking;
    uint64_t *below;   /* by group: its bytes, and those of the groups below it */
    uint32_t *probes;  /* by group: how many of its objects are in the map */
    struct map groups; /* from an object to its group */
};

static uint32_t root_of(const struct marking *marking, uint32_t step)
{
    return marking->holders->base.steps.items[step].root;
}

static void choose_probes(struct probing *probing)
{
    const struct marking *marking = probing->marking;
    const struct group *groups = marking->groups.list.items;
    size_t count = marking->groups.list.count;
    AUTO_FREE uint64_t *of_root = xcalloc(marking->holders->base.steps.count, sizeof *of_root);
    AUTO_FREE bool *is_large = xcalloc(count, sizeof *is_large);
    for (size_t i = count - 1; i > 0; i--) {
        probing->below[i] += groups[i].bytes;
        probing->below[groups[i].parent] += probing->below[i];
        of_root[root_of(marking, groups[i].step)] += groups[i].bytes;
    }
    for (size_t i = 1; i < count; i++)
        is_large[i] =
            2 * probing->below[i] >= MAX(of_root[root_of(marking, groups[i].step)], SMALLEST_ROOT);
    for (uint32_t i = 0; i < marking->visited; i++) {
        uint32_t group = marking_at(marking, i)->way;
        uint64_t object = marking_object_at(marking, i);
        if (is_large[group] &&
            (groups[group].objects <= MARKING_FEW_REPEATS || marking_is_sampled(object))) {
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

void marking_find_second_roots(const struct marking *marking)
{
    struct managed_heap *heap = &marking->holders->base;
    size_t count = marking->groups.list.count;
    AUTO_FREE uint64_t *below = xcalloc(count, sizeof *below);
    AUTO_FREE uint32_t *probes = xcalloc(count, sizeof *probes);
    struct probing probing = {marking, below, .probes = probes};
    CLEANUP(map_deinit) struct map seen = {0};
    CLEANUP(map_deinit) struct map hits = {0};
    choose_probes(&probing);
    VECTOR_EACH (repeat, &marking->repeats) {
        uint32_t group = map_get(&probing.groups, repeat->object);
        if (group == MAP_ABSENT)
            continue;
        uint32_t root = root_of(marking, marking->groups.list.items[group].step);
        uint32_t second = root_of(marking, marking->groups.edges.items[repeat->edge].step);
        uint64_t pair = repeat->object / 8 << HOLDERS_STEP_BITS | second,
                 key = (uint64_t)group << 32 | second;
        /* A thread that merely works on a structure points at it too. Every thread and Class is
         * reached by some static field, and does not live because of that. */
        if (second == root || heap->steps.items[root].kind >= MANAGED_THREAD ||
            heap->steps.items[second].kind >= MANAGED_THREAD || map_get(&seen, pair) != MAP_ABSENT)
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
