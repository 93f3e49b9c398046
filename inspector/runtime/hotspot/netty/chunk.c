/* Divides one chunk, whatever its layout, by laying its users' buffers over what is taken. */
#include "inspector/runtime/hotspot/netty/pool.h"

/* Netty's own limit. */
#define MAX_CHUNK_BYTES (INT64_C(1) << 30)

struct buffer {
    struct range range;
    const struct user *user;
};

typedef VECTOR(struct buffer) buffer_list;

bool netty_place_chunk(struct chunk *chunk, struct instance memory, int64_t offset, int64_t size)
{
    bool is_array = memory.shape && strcmp(memory.shape->name, "[B") == 0;
    uint64_t start = is_array ? memory.address + memory.shape->size
                              : (uint64_t)instance_number(memory, "address");
    int64_t capacity = is_array ? instance_length(memory) : instance_number(memory, "capacity");
    if (!start || start >> 62 || size <= 0 || size > MAX_CHUNK_BYTES || offset < 0 ||
        capacity < size || offset > capacity - size)
        return false;
    chunk->range = (struct range){start + (uint64_t)offset, start + (uint64_t)(offset + size)};
    chunk->array = is_array ? memory : (struct instance){0};
    chunk->field = memory.address + instance_offset(memory, "address");
    return true;
}

static void list_buffers(struct census *census, const struct chunk *chunk, buffer_list *out)
{
    const struct user *users = census->users.items;
    size_t low = 0;
    for (size_t high = census->users.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (users[middle].chunk < chunk->object.address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < census->users.count && users[i].chunk == chunk->object.address; i++)
        VECTOR_PUSH(out, (struct buffer){chunk->layout->locate(
                                             chunk, instance_at(&census->reader, users[i].object)),
                                         &users[i]});
}

static int compare_buffers(const void *left, const void *right)
{
    const struct buffer *first = left, *second = right;
    int order = COMPARE(first->range.start, second->range.start);
    order = order ? order : COMPARE(first->user->may_be_dead, second->user->may_be_dead);
    return order ? order : COMPARE(first->user->is_cache, second->user->is_cache);
}

/* The part's range has offsets. */
static void add_part(struct chunk *chunk, struct pool_part part)
{
    struct pool_part *last = VECTOR_LAST(&chunk->parts);
    if (part.range.end <= part.range.start)
        return;
    part.range =
        (struct range){chunk->range.start + part.range.start, chunk->range.start + part.range.end};
    if (last && last->state == part.state && last->step == part.step && last->has_sizes &&
        part.has_sizes && range_size(last->range) == last->buffers * range_size(part.range)) {
        last->range.end = part.range.end;
        last->buffers++;
    } else {
        VECTOR_PUSH(&chunk->parts, part);
    }
}

static void add_unused(struct chunk *chunk, uint64_t start, uint64_t end, bool is_one_buffer)
{
    add_part(chunk, (struct pool_part){{start, end}, PART_LOST, 0, 1, is_one_buffer});
}

/* Takes the buffers from *NEXT on that start before the end of the range. */
static void divide_taken(struct chunk *chunk, struct taken taken, const buffer_list *buffers,
                         size_t *next)
{
    uint64_t at = taken.range.start;
    for (; *next < buffers->count && buffers->items[*next].range.start < taken.range.end; ++*next) {
        struct buffer buffer = buffers->items[*next];
        if (!range_size(buffer.range))
            continue;
        if (buffer.range.start < at || buffer.range.end > taken.range.end ||
            (taken.is_one_buffer && range_size(buffer.range) != range_size(taken.range))) {
            chunk->conflicts += !buffer.user->may_be_dead;
            continue;
        }
        add_unused(chunk, at, buffer.range.start, false);
        add_part(chunk,
                 (struct pool_part){buffer.range, buffer.user->is_cache ? PART_CACHED : PART_HELD,
                                    buffer.user->step, 1, true});
        chunk->borderless_users += !taken.is_one_buffer;
        at = buffer.range.end;
    }
    add_unused(chunk, at, taken.range.end, taken.is_one_buffer);
}

bool netty_divide_chunk(struct census *census, struct chunk *chunk)
{
    bool is_read = chunk->layout->read(chunk);
    uint64_t at = 0;
    VECTOR_EACH (taken, &chunk->taken) {
        is_read &= taken->range.start >= at && taken->range.end > taken->range.start &&
                   taken->range.end <= range_size(chunk->range);
        at = taken->range.end;
    }
    buffer_list buffers = {0};
    if (is_read)
        list_buffers(census, chunk, &buffers);
    VECTOR_SORT(&buffers, compare_buffers);
    size_t next = 0;
    at = 0;
    for (size_t i = 0; is_read && i < chunk->taken.count; i++) {
        struct taken taken = chunk->taken.items[i];
        add_part(chunk, (struct pool_part){{at, taken.range.start}, .state = PART_FREE});
        divide_taken(chunk, taken, &buffers, &next);
        at = taken.range.end;
    }
    add_part(chunk, (struct pool_part){{at, range_size(chunk->range)}, .state = PART_FREE});
    for (; next < buffers.count; next++)
        chunk->conflicts +=
            range_size(buffers.items[next].range) && !buffers.items[next].user->may_be_dead;
    VECTOR_DEINIT(&buffers);
    VECTOR_DEINIT(&chunk->taken);
    return is_read;
}
