/* Judges which buffers without a user are lost, and gives the chunks to the managed heap. */
#include "inspector/runtime/hotspot/netty/netty.h"
#include "inspector/runtime/hotspot/netty/pool.h"

/* A thread that makes a buffer larger has the old and the new place in hand. */
enum { BUFFERS_IN_HAND = 2, CONFLICTS_IN_HAND = 3 };

static const struct pool_terms terms = {
    "Netty's pool",
    "Netty buffer",
    "release()",
    "Netty's leak detector",
    "With -Dio.netty.leakDetection.level=paranoid, Netty keeps the stack of every buffer.",
    "Netty frees a chunk only when none of it is in use or cached, and keeps a few empty ones. "
    "Fewer arenas (-Dio.netty.allocator.numDirectArenas), smaller chunks "
    "(-Dio.netty.allocator.maxOrder) or -Dio.netty.allocator.useCacheForAllThreads=false make "
    "PooledByteBufAllocator keep less."};

static bool is_borderless(const struct pool_part *part)
{
    return part->state == PART_LOST && !part->has_sizes;
}

/* The buffers without users that one counter knows of, and the ranges that they must be in. */
struct remainder {
    int64_t buffers;
    uint64_t parts, bytes;
    uint64_t parts_done, bytes_done, buffers_done;
};

/* Each part has at least one buffer. The rest are shared out by size. */
static void share_out(const struct chunk *chunk, struct remainder *left, struct pool_part *part)
{
    bool is_mixed = chunk->layout->has_released_space;
    if (is_mixed && left->buffers <= 0) {
        *part = (struct pool_part){part->range, .state = PART_FREE};
        return;
    }
    if (!is_mixed && (left->buffers < (int64_t)left->parts ||
                      (uint64_t)left->buffers > left->bytes / MIN_PAGE_BYTES))
        return;
    uint64_t least = !is_mixed, spare = (uint64_t)left->buffers - least * left->parts;
    left->bytes_done += range_size(part->range);
    left->parts_done++;
    uint64_t due = least * left->parts_done +
                   (uint64_t)((double)spare * ((double)left->bytes_done / (double)left->bytes));
    part->buffers = (uint32_t)(due - left->buffers_done);
    part->has_sizes = !is_mixed && !spare;
    left->buffers_done = due;
}

static void count_borderless(struct census *census)
{
    CLEANUP(map_deinit) struct map indexes = {0};
    AUTO_FREE struct remainder *remainders = xcalloc(census->chunks.count + 1, sizeof *remainders);
    for (int is_sharing = 0; is_sharing <= 1; is_sharing++) {
        VECTOR_EACH (chunk, &census->chunks) {
            if (!chunk->layout->count)
                continue;
            struct buffer_count count = chunk->layout->count(chunk);
            if (map_get(&indexes, count.counter) == MAP_ABSENT) {
                remainders[indexes.count].buffers = count.buffers;
                map_put(&indexes, count.counter, (uint32_t)indexes.count);
            }
            struct remainder *left = &remainders[map_get(&indexes, count.counter)];
            left->buffers -= is_sharing ? 0 : chunk->borderless_users;
            VECTOR_EACH (part, &chunk->parts) {
                if (is_borderless(part) && is_sharing) {
                    share_out(chunk, left, part);
                } else if (is_borderless(part)) {
                    left->parts++;
                    left->bytes += range_size(part->range);
                }
            }
        }
    }
}

/* Leaves out the chunks that cannot be read, and those with more conflicts than are allowed. */
static void drop_chunks(struct census *census, uint64_t allowed_conflicts)
{
    size_t kept = 0;
    VECTOR_EACH (chunk, &census->chunks) {
        if (chunk->layout && chunk->conflicts <= allowed_conflicts)
            census->chunks.items[kept++] = *chunk;
        else
            VECTOR_DEINIT(&chunk->parts);
    }
    census->chunks.count = kept;
}

/* A virtual thread that waits for an arena's lock has no stack here, but its buffer shows it. */
static uint64_t count_half_released(struct census *census)
{
    uint64_t count = 0;
    VECTOR_EACH (user, &census->users)
        count += instance_number(instance_at(&census->reader, user->object), "handle") == -1;
    return count;
}

static void judge_unused(struct census *census)
{
    uint64_t unused = 0, conflicts = 0;
    VECTOR_EACH (chunk, &census->chunks) {
        conflicts += chunk->conflicts;
        VECTOR_EACH (part, &chunk->parts)
            unused += part->state == PART_LOST && !chunk->conflicts ? part->buffers : 0;
    }
    if (!unused && !conflicts)
        return;
    uint64_t busy = netty_count_busy_threads(census->reader.marking->holders->jvm);
    bool may_all_move = unused <= BUFFERS_IN_HAND * busy + count_half_released(census);
    drop_chunks(census, conflicts <= CONFLICTS_IN_HAND * busy ? conflicts : 0);
    VECTOR_EACH (chunk, &census->chunks)
        VECTOR_EACH (part, &chunk->parts)
            if (part->state == PART_LOST && (may_all_move || chunk->conflicts))
                part->state = PART_MOVING;
}

/* The array of a chunk of heap buffers belongs to the pool, whichever path has reached it first. */
static void move_array(struct holders *holders, const struct group *group, uint64_t array)
{
    struct managed_heap *heap = &holders->base;
    uint64_t bytes = holders_object_bytes(holders, array, group->shape);
    uint64_t resident =
        space_resident_bytes(holders->jvm, heap->residency, (struct range){array, array + bytes});
    struct managed_step *from = &heap->steps.items[group->step],
                        *to = &heap->steps.items[heap->pools.step];
    from->objects--;
    from->bytes -= bytes;
    from->resident_bytes -= MIN(resident, from->resident_bytes);
    to->objects++;
    to->bytes += bytes;
    to->resident_bytes += resident;
    VECTOR_EACH (each, &heap->groups) {
        if (each->step == group->step && each->type == group->shape->source_name) {
            each->objects--;
            each->bytes -= bytes;
            each->resident_bytes -= MIN(resident, each->resident_bytes);
            break;
        }
    }
    VECTOR_PUSH(&heap->groups, (struct managed_group){heap->pools.step, group->shape->source_name,
                                                      1, bytes, resident});
}

static void move_arrays(struct census *census)
{
    const struct marking *marking = census->reader.marking;
    CLEANUP(map_deinit) struct map arrays = {0};
    const struct shape *shape = NULL;
    VECTOR_EACH (chunk, &census->chunks) {
        if (chunk->array.shape) {
            map_put(&arrays, chunk->array.address, 0);
            shape = chunk->array.shape;
        }
    }
    for (uint32_t i = 0; shape && i < MIN(marking->visited, marking->first_weak); i++) {
        const struct group *group = &marking->groups.list.items[marking_at(marking, i)->way];
        if (group->shape == shape && map_get(&arrays, marking_object_at(marking, i)) == 0)
            move_array(marking->holders, group, marking_object_at(marking, i));
    }
}

static void publish(struct census *census, struct holders *holders)
{
    struct managed_pools *pools = &holders->base.pools;
    uint32_t root = holders_root(holders, MANAGED_RUNTIME, xstrdup(terms.name));
    holders->base.steps.items[root].is_of_pool = true;
    const uint32_t steps[PART_STATE_COUNT] = {
        [PART_CACHED] = holders_step_below(holders, root, xstrdup("buffers in thread caches")),
        [PART_FREE] = holders_step_below(holders, root, xstrdup("free space")),
        [PART_MOVING] =
            holders_step_below(holders, root, xstrdup("buffers being taken or released"))};
    pools->terms = &terms;
    pools->step = holders_step_below(holders, root, xstrdup("chunks"));
    holders->base.steps.items[pools->step].type = "Netty chunk";
    VECTOR_EACH (chunk, &census->chunks) {
        VECTOR_PUSH(&pools->chunks,
                    (struct pool_chunk){chunk->range, pools->parts.count, chunk->parts.count,
                                        chunk->field, chunk->array.shape});
        VECTOR_EACH (part, &chunk->parts) {
            part->step = part->state == PART_HELD ? part->step : steps[part->state];
            VECTOR_PUSH(&pools->parts, *part);
        }
        VECTOR_DEINIT(&chunk->parts);
    }
    move_arrays(census);
    netty_add_samples(census, pools);
    /* A thread that is freeing a chunk may have let go of it before it corrects the count. */
    bool has_lost_sample = false;
    VECTOR_EACH (sample, &pools->samples)
        has_lost_sample |= !sample->step;
    if (census->counted_bytes > census->found_bytes &&
        (has_lost_sample || !netty_count_busy_threads(holders->jvm)))
        pools->forgotten_bytes = census->counted_bytes - census->found_bytes;
}

void netty_find_pools(struct holders *holders)
{
    struct census census = {.reader.marking = holders->marking};
    if (!holders->jvm->is_collecting)
        netty_take_census(&census);
    uint64_t end = 0;
    VECTOR_EACH (chunk, &census.chunks) {
        if (chunk->range.start < end || !netty_divide_chunk(&census, chunk))
            chunk->layout = NULL;
        end = MAX(end, chunk->range.end);
    }
    drop_chunks(&census, UINT64_MAX);
    count_borderless(&census);
    judge_unused(&census);
    if (census.chunks.count)
        publish(&census, holders);
    VECTOR_DEINIT(&census.chunks);
    VECTOR_DEINIT(&census.users);
    VECTOR_DEINIT(&census.trackers);
    VECTOR_DEINIT(&census.detectors);
    map_deinit(&census.reader.offsets);
}
