#include "inspector/runtime/hotspot/sized_blocks.h"

#include "inspector/runtime/hotspot/heap/holders.h"
#include "inspector/runtime/hotspot/objects.h"
#include "inspector/runtime/zlib.h"

/* The offsets of these fields in one class; 0 for a field that the class lacks. */
struct buffer_layout {
    const struct shape *shape;
    uint32_t address, size, cleaner, parent;
};

struct finder {
    struct reference_sink filter; /* says which memory may be a block */
    struct holders *holders;
    bool is_marking;
    struct buffer_layout deallocator, buffer;
    range_list *found;
};

static bool may_be_allocated(void *context, uint64_t address)
{
    const struct reference_sink *filter = &((struct finder *)context)->filter;
    return filter->wants(filter->context, address);
}

static void add(struct finder *finder, uint64_t start, uint64_t size)
{
    if (start < start + size && may_be_allocated(finder, start) &&
        may_be_allocated(finder, start + size - 1))
        VECTOR_PUSH(finder->found, (struct range){start, start + size});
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

static bool is_address_of(const struct buffer_layout *layout,
                          const struct native_reference *reference)
{
    return reference->shape == layout->shape && layout->size &&
           reference->address == reference->object + layout->address;
}

/* A buffer keeps its address after it is freed early, so read its deallocator instead. A buffer
 * with neither a cleaner nor a parent wraps memory that Netty or JNI code has allocated. */
static void take_buffer(struct finder *finder, const struct native_reference *reference)
{
    const struct buffer_layout *buffer = &finder->buffer;
    const struct jvm *jvm = finder->holders->jvm;
    struct space *space = &finder->holders->space;
    uint64_t object = reference->object;
    learn_layout(finder, reference->shape);
    if (is_address_of(&finder->deallocator, reference))
        add(finder, reference->value, space_word(space, object + finder->deallocator.size));
    else if (is_address_of(buffer, reference) &&
             !objects_read_reference(jvm, object + buffer->cleaner) &&
             !objects_read_reference(jvm, object + buffer->parent))
        add(finder, reference->value, space_half(space, object + buffer->size));
}

static void take_reference(void *context, const struct native_reference *reference)
{
    struct finder *finder = context;
    struct zlib_block blocks[ZLIB_MAX_BLOCKS];
    size_t count = zlib_find_blocks(finder->holders->jvm->vm.memory, reference->value, blocks);
    for (size_t i = 0; i < count; i++)
        add(finder, blocks[i].range.start, range_size(blocks[i].range));
    /* A scan also finds dead buffers, whose memory was freed long ago. */
    if (finder->is_marking && reference->shape && !holders_closing(finder->holders, reference))
        take_buffer(finder, reference);
}

struct error *sized_blocks_find(struct managed_heap *heap, range_list *out)
{
    struct holders *holders = (struct holders *)heap;
    const struct jvm *jvm = holders->jvm;
    struct finder finder = {heap->sink, holders,
                            jvm->references < JVM_COLOURED_ABOVE && !jvm->is_collecting,
                            .found = out};
    struct marking_counts counts;
    heap->sink =
        (struct reference_sink){heap->sink.bounds, may_be_allocated, take_reference, &finder};
    struct error *error =
        finder.is_marking ? holders_mark(holders, &counts) : holders_scan(holders);
    heap->sink = finder.filter;
    return error;
}
