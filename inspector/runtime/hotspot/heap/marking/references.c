/* The references that do not simply keep their objects alive: soft, weak, and those of cleaners. */
#include "base/bitmap.h"
#include "inspector/runtime/hotspot/heap/marking/loaders.h"

static uint64_t referent_of(struct marking *marking, uint32_t index)
{
    uint64_t object = marking_object_at(marking, index);
    return marking_read(marking, object + marking_shape_of(marking, object)->roles[FIELD_REFERENT]);
}

/* Visits the cleaner again, now with its fields, at a step below the group PARENT. */
static void open_cleaner(struct marking *marking, struct map *edges, uint32_t index,
                         uint32_t parent, bool is_due)
{
    uint32_t edge = map_get(edges, parent);
    if (edge == MAP_ABSENT) {
        uint32_t step = holders_step_to_cleaner(marking->holders,
                                                marking->groups.list.items[parent].step, is_due);
        map_put(edges, parent, edge = groups_add_edge(&marking->groups, step, parent));
    }
    marking_enqueue(marking, (struct marked){marking_at(marking, index)->word, true, edge});
}

bool marking_open_cleaners(struct marking *marking)
{
    enum { FILTER_BITS = 1 << 18 };
    __auto_type cleaners = &marking->cleaners;
    CLEANUP(map_deinit) struct map groups = {0};
    CLEANUP(map_deinit) struct map edges = {0};
    AUTO_FREE uint64_t *filter = xcalloc(bitmap_words(FILTER_BITS), sizeof *filter);
    VECTOR_EACH (cleaner, cleaners) {
        uint64_t object = referent_of(marking, *cleaner);
        if (object && marking_is_marked(marking, object)) {
            map_put(&groups, object, 0);
            bitmap_set(filter, object / 8 % FILTER_BITS);
        }
    }
    /* The bitmap does not tell where in the queue an object is. */
    for (uint32_t i = 0; groups.count && i < marking->visited; i++)
        if (bitmap_test(filter, marking_at(marking, i)->word % FILTER_BITS) &&
            map_get(&groups, marking_object_at(marking, i)) == 0)
            map_put(&groups, marking_object_at(marking, i), marking_at(marking, i)->way);
    size_t kept = 0, count = cleaners->count;
    for (size_t i = 0; i < count; i++) {
        uint32_t cleaner = cleaners->items[i],
                 group = map_get(&groups, referent_of(marking, cleaner));
        if (group && group != MAP_ABSENT)
            open_cleaner(marking, &edges, cleaner, group, false);
        else
            cleaners->items[kept++] = cleaner;
    }
    cleaners->count = kept;
    return kept < count;
}

/* Makes a root of each unmarked object that has a cleaner, under its class's name. */
static void reach_garbage(struct marking *marking)
{
    CLEANUP(map_deinit) struct map roots = {0};
    VECTOR_EACH (index, &marking->cleaners) {
        uint64_t object = referent_of(marking, *index);
        const struct shape *shape =
            marking_is_marked(marking, object) ? NULL : marking_shape_of(marking, object);
        if (!shape)
            continue;
        if (map_get(&roots, shape->class) == MAP_ABSENT)
            map_put(&roots, shape->class,
                    marking_add_root(marking, MANAGED_GARBAGE,
                                     concat(shape->name, " (garbage)", NULL)));
        marking_reach(marking, object, map_get(&roots, shape->class));
    }
}

static void follow_soft(struct marking *marking)
{
    while (marking->soft.count && !marking->error) {
        VECTOR_EACH (index, &marking->soft)
            marking_reach(marking, referent_of(marking, *index),
                          groups_last_edge(&marking->groups, marking_at(marking, *index)->way));
        marking->soft.count = 0;
        marking_loaders_settle(marking, true);
    }
}

/* A collection clears weak references and frees no native memory, so these objects get no owner. */
static void follow_weak(struct marking *marking)
{
    uint32_t edge = marking_add_root(marking, MANAGED_GARBAGE, xstrdup("weakly reachable objects"));
    marking->first_weak = marking->count;
    marking->is_guessing = true;
    while (marking->weak.count && !marking->error) {
        VECTOR_EACH (index, &marking->weak)
            marking_reach(marking, referent_of(marking, *index), edge);
        marking->weak.count = 0;
        marking_visit_queued(marking);
    }
}

/* The resident bytes that have been visited since the last call. */
static uint64_t take_bytes(struct marking *marking)
{
    uint64_t bytes = marking->resident_bytes;
    marking->resident_bytes = 0;
    return bytes;
}

/* Each round follows the strongest kind of reference that still reaches new objects. */
void marking_follow_references(struct marking *marking)
{
    enum { MAX_ROUNDS = 64 };
    struct managed_usage *usage = &marking->holders->base.usage;
    bool has_garbage = false;
    usage->live_bytes = take_bytes(marking);
    for (int round = 0; round < MAX_ROUNDS && !marking->error; round++) {
        follow_soft(marking);
        *(has_garbage ? &usage->finalizable_bytes : &usage->soft_bytes) += take_bytes(marking);
        if (!marking_open_cleaners(marking)) {
            if (!marking_loaders_reach_dead(marking))
                reach_garbage(marking);
            has_garbage = true;
        }
        if (marking->visited == marking->count)
            break;
        marking_loaders_settle(marking, false);
        *(has_garbage ? &usage->finalizable_bytes : &usage->live_bytes) += take_bytes(marking);
    }
    /* The remaining cleaners have lost their objects, and are waiting to be run. */
    CLEANUP(map_deinit) struct map edges = {0};
    VECTOR_EACH (index, &marking->cleaners)
        open_cleaner(marking, &edges, *index, marking_at(marking, *index)->way, true);
    marking_visit_queued(marking);
    usage->live_bytes += take_bytes(marking);
    follow_weak(marking);
    usage->weak_bytes = take_bytes(marking);
}
