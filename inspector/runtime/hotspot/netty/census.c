/* Picks Netty's objects out of those that marking has reached. */
#include "inspector/runtime/hotspot/netty/pool.h"

enum role {
    NONE,
    ARENA_CHUNK,
    ADAPTIVE_CHUNK,
    BUFFER,
    CACHE_ENTRY,
    TRACKER,
    DETECTOR,
    ARENA,
    REGISTRY
};

static enum role role_of(const struct shape *shape)
{
    static const char *const endings[] = {
        [ARENA_CHUNK] = "netty.buffer.PoolChunk",
        [ADAPTIVE_CHUNK] = "netty.buffer.AdaptivePoolingAllocator$Chunk",
        [BUFFER] = "netty.buffer.PooledByteBuf",
        [CACHE_ENTRY] = "netty.buffer.PoolThreadCache$MemoryRegionCache$Entry",
        [TRACKER] = "netty.util.ResourceLeakDetector$DefaultResourceLeak",
        [DETECTOR] = "netty.util.ResourceLeakDetector",
        [ARENA] = "netty.buffer.PoolArena",
        [REGISTRY] = "netty.buffer.AdaptivePoolingAllocator$ChunkRegistry"};
    for (; shape; shape = shape->super) {
        if (ends_with(shape->name, "netty.buffer.AdaptivePoolingAllocator$AdaptiveByteBuf"))
            return BUFFER;
        for (enum role role = ARENA_CHUNK; role < ARRAY_SIZE(endings); role++)
            if (ends_with(shape->name, endings[role]))
                return role;
    }
    return NONE;
}

static void add_user(struct census *census, struct instance object, uint32_t step, bool is_cache)
{
    uint64_t chunk = instance_field(object, "chunk").address;
    if (!chunk)
        return;
    const struct shape_field *field = instance_find_reference(object, "memory");
    field = field ? field : instance_find_reference(object, "chunk");
    struct holders *holders = census->reader.marking->holders;
    bool may_be_dead = holders->base.steps.items[step].kind >= MANAGED_THREAD;
    if (!is_cache)
        step = holders_last_step(holders, step, (struct holder_field){0},
                                 (struct holder_field){object.shape, field});
    VECTOR_PUSH(&census->users, (struct user){chunk, object.address, step, is_cache, may_be_dead});
}

/* A dead object can lead to the place from which a collector has moved a live one. */
static bool is_old_copy(struct instance object)
{
    enum { FORWARDED = 3 };
    uint64_t header = space_word(&object.reader->marking->holders->space, object.address);
    return header % 4 == FORWARDED && header > FORWARDED;
}

static void add_object(struct census *census, struct instance object, enum role role, uint32_t step)
{
    const struct managed_step *steps = census->reader.marking->holders->base.steps.items;
    struct chunk chunk = {.object = object, .order = (uint32_t)census->chunks.count};
    if (is_old_copy(object))
        return;
    if (role == ARENA_CHUNK || role == ADAPTIVE_CHUNK)
        census->found_bytes += netty_unlisted_bytes_of(object);
    if (role == ARENA || role == REGISTRY)
        census->counted_bytes += netty_unlisted_bytes_counted(object);
    else if (role == BUFFER || role == CACHE_ENTRY)
        add_user(census, object, step, role == CACHE_ENTRY);
    else if (role == TRACKER || role == DETECTOR)
        VECTOR_PUSH(role == TRACKER ? &census->trackers : &census->detectors, object.address);
    /* A finalizer frees the chunks of an allocator that is garbage. */
    else if (steps[step].kind != MANAGED_GARBAGE &&
             (role == ARENA_CHUNK ? netty_open_arena_chunk : netty_open_adaptive_chunk)(&chunk))
        VECTOR_PUSH(&census->chunks, chunk);
}

static int compare_users(const void *left, const void *right)
{
    return COMPARE(((const struct user *)left)->chunk, ((const struct user *)right)->chunk);
}

static int compare_chunks(const void *left, const void *right)
{
    const struct chunk *first = left, *second = right;
    int order = COMPARE(first->range.start, second->range.start);
    return order ? order : COMPARE(first->order, second->order);
}

void netty_take_census(struct census *census)
{
    const struct marking *marking = census->reader.marking;
    const struct shapes *shapes = &marking->holders->shapes;
    AUTO_FREE uint8_t *by_shape = xcalloc(shapes->list.count + 1, 1);
    bool has_chunks = false;
    for (size_t i = 0; i < shapes->list.count; i++) {
        by_shape[i] = role_of(shapes->list.items[i]);
        has_chunks |= by_shape[i] == ARENA_CHUNK || by_shape[i] == ADAPTIVE_CHUNK;
    }
    if (!has_chunks)
        return;
    const struct group *groups = marking->groups.list.items;
    AUTO_FREE uint8_t *by_group = xcalloc(marking->groups.list.count, 1);
    for (size_t i = 1; i < marking->groups.list.count; i++)
        by_group[i] = groups[i].shape ? by_shape[groups[i].shape->number] : NONE;
    for (uint32_t i = 0; i < MIN(marking->visited, marking->first_weak); i++) {
        uint32_t group = marking_at(marking, i)->way;
        if (by_group[group])
            add_object(census,
                       (struct instance){&census->reader, marking_object_at(marking, i),
                                         groups[group].shape},
                       by_group[group], groups[group].step);
    }
    VECTOR_SORT(&census->users, compare_users);
    VECTOR_SORT(&census->chunks, compare_chunks);
}
