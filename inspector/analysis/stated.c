#include "inspector/analysis/stated.h"

#include "inspector/analysis/zlib.h"
#include "inspector/jvm/objects.h"

/* Where the objects of one class have these fields; 0 for one that they lack. */
struct buffer_layout {
    const struct shape *shape;
    uint32_t address, size, cleaner, parent;
};

struct finder {
    const struct regions *regions;
    struct holders *holders;
    bool is_marking;
    struct buffer_layout deallocator, buffer;
    range_list found;
};

static bool may_be_allocated(void *context, uint64_t address)
{
    const struct region *region = RANGE_FIND(&((struct finder *)context)->regions->list, address);
    return region && region->role == ROLE_MAPPING && region->kind == KIND_ANONYMOUS;
}

static void add(struct finder *finder, uint64_t start, uint64_t size)
{
    if (start < start + size && may_be_allocated(finder, start) &&
        may_be_allocated(finder, start + size - 1))
        VECTOR_PUSH(&finder->found, (struct range){start, start + size});
}

static uint32_t find_field(const struct finder *finder, const shape_field_list *fields,
                           const char *wanted)
{
    VECTOR_EACH (field, fields) {
        AUTO_FREE char *name = holders_field_name(finder->holders, "", field->name);
        if (strcmp(name, wanted) == 0)
            return field->offset;
    }
    return 0;
}

static void learn_layout(struct finder *finder, const struct shape *shape)
{
    if (!finder->deallocator.shape && !strcmp(shape->name, "java.nio.DirectByteBuffer$Deallocator"))
        finder->deallocator =
            (struct buffer_layout){shape, find_field(finder, &shape->longs, "address"),
                                   .size = find_field(finder, &shape->longs, "size")};
    if (!finder->buffer.shape && !strcmp(shape->name, "java.nio.DirectByteBuffer"))
        finder->buffer = (struct buffer_layout){shape, find_field(finder, &shape->longs, "address"),
                                                find_field(finder, &shape->ints, "capacity"),
                                                find_field(finder, &shape->references, "cleaner"),
                                                find_field(finder, &shape->references, "att")};
}

static bool is_address_of(const struct buffer_layout *layout, const struct sighting *sighting)
{
    return sighting->shape == layout->shape && layout->size &&
           sighting->address == sighting->object + layout->address;
}

/*
 * A buffer keeps its address when it is freed early, so its deallocator is asked. One with neither
 * a cleaner nor a parent wraps memory that Netty or JNI code has allocated.
 */
static void take_buffer(struct finder *finder, const struct sighting *sighting)
{
    const struct buffer_layout *buffer = &finder->buffer;
    const struct jvm *jvm = finder->regions->jvm;
    struct space *space = &finder->holders->space;
    uint64_t object = sighting->object;
    learn_layout(finder, sighting->shape);
    if (is_address_of(&finder->deallocator, sighting))
        add(finder, sighting->value, space_word(space, object + finder->deallocator.size));
    else if (is_address_of(buffer, sighting) &&
             !objects_read_reference(jvm, object + buffer->cleaner) &&
             !objects_read_reference(jvm, object + buffer->parent))
        add(finder, sighting->value, space_half(space, object + buffer->size));
}

static void take_sighting(void *context, const struct sighting *sighting)
{
    struct finder *finder = context;
    struct zlib_block blocks[ZLIB_MAX_BLOCKS];
    size_t count =
        zlib_find_blocks(&finder->regions->heap->snapshot->memory, sighting->value, blocks);
    for (size_t i = 0; i < count; i++)
        add(finder, blocks[i].range.start, range_size(blocks[i].range));
    /* A scan also finds the dead buffers, whose memory is long gone. */
    if (finder->is_marking && sighting->shape && !holders_closing(finder->holders, sighting))
        take_buffer(finder, sighting);
}

static int compare_outermost_first(const void *left, const void *right)
{
    const struct range *first = left, *second = right;
    int order = COMPARE(first->start, second->start);
    return order ? order : COMPARE(second->end, first->end);
}

static bool is_known(const struct regions *regions, struct range range)
{
    const struct heap *heap = regions->heap;
    if (!heap->is_recorded)
        return false;
    const struct allocations *mappings = &regions->recording->mappings;
    size_t block = RANGE_SEARCH(&heap->mapped, range.start);
    size_t mapping = RANGE_SEARCH(mappings, range.start);
    return (block < heap->mapped.count && heap->mapped.items[block].block.start < range.end) ||
           (mapping < mappings->count && mappings->items[mapping].range.start < range.end);
}

struct error *stated_find(const struct regions *regions, const struct holder_roots *roots,
                          struct workspace *workspace, range_list *out)
{
    const struct jvm *jvm = regions->jvm;
    struct finder finder = {regions, .is_marking = jvm->references < JVM_COLOURED_ABOVE &&
                                                   !jvm->is_collecting};
    struct range bounds = {PAGE_BYTES, UINT64_C(1) << 47};
    struct marking_counts counts;
    finder.holders =
        holders_create(jvm, &regions->jvm_areas,
                       (struct holder_sink){bounds, may_be_allocated, take_sighting, &finder});
    struct error *error = finder.is_marking
                              ? holders_mark(finder.holders, roots, workspace, &counts)
                              : holders_scan(finder.holders);
    holders_destroy(finder.holders);
    VECTOR_SORT(&finder.found, compare_outermost_first);
    VECTOR_EACH (range, &finder.found)
        if ((!out->count || out->items[out->count - 1].end <= range->start) &&
            !is_known(regions, *range))
            VECTOR_PUSH(out, *range);
    VECTOR_DEINIT(&finder.found);
    return error;
}
