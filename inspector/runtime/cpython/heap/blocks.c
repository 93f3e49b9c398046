#include "inspector/runtime/cpython/heap/blocks.h"

#include "inspector/runtime/cpython/heap/classes.h"

enum { HEADER_STEP = 16, LONGEST_HEADER = 32, LONGEST_PADDING = 32 };

static ALWAYS_INLINE struct block_place place_in_pool(const struct python_heap *heap,
                                                      const struct pool *pool, uint32_t slot)
{
    return (struct block_place){pool_slot_range(pool, slot), pool->first_slot + slot,
                                heap->pool_padding, true};
}

static ALWAYS_INLINE bool find_block(struct python_heap *heap, const struct pool *pool,
                                     uint64_t address, struct block_place *out)
{
    if (pool) {
        uint32_t slot = pool_slot_at(pool, address);
        *out = place_in_pool(heap, pool, slot);
        return pymalloc_is_used(heap->pymalloc, pool, slot);
    }
    struct block block;
    if (!heap_find(heap->tracing.base.native, &heap->block_cursor, address, &block))
        return false;
    *out = (struct block_place){block.range, block.number, heap->malloc_padding, false};
    return true;
}

bool blocks_find(struct python_heap *heap, uint64_t address, struct block_place *out)
{
    return find_block(heap, pymalloc_at(heap->pymalloc, address), address, out);
}

void blocks_each(struct python_heap *heap, uint64_t smallest,
                 void (*visit)(struct python_heap *heap, const struct block_place *block))
{
    VECTOR_EACH (pool, &heap->pymalloc->list) {
        for (uint32_t slot = 0; pool->slot_bytes >= smallest && slot < pool->slots; slot += 64) {
            uint32_t word = (pool->first_slot + slot) / 64;
            for (uint64_t bits = heap->pymalloc->used.items[word] & ~heap->settled_slots[word];
                 bits; bits &= bits - 1) {
                struct block_place block =
                    place_in_pool(heap, pool, slot + (uint32_t)__builtin_ctzll(bits));
                visit(heap, &block);
            }
        }
    }
    const struct heap *native = heap->tracing.base.native;
    struct heap_iterator iterator = heap_iterate(native);
    for (uint32_t number = 0; number < native->block_count; number++) {
        if (tracing_knows_block(&heap->tracing, number))
            continue;
        struct range range = heap_advance(&iterator, number).range;
        if (range_size(range) >= smallest)
            visit(heap, &(struct block_place){range, number, heap->malloc_padding, false});
    }
}

/* Python keeps a free block's link where the count was, so a count as large as an address is none.
 * From 3.14 the top bits are flags. The free-threaded build has a count for the object's own
 * thread, and a shared one with two flags. It adds 2^60 to that if it defers the counting. */
static ALWAYS_INLINE int32_t count_of(const struct python *python, uint64_t object)
{
    enum { LEAST_IMMORTAL = 1 << 29, UNUSED_BITS = 0xfcff00, DEFERRED_TOP = (1 << 28) - 1 };
    int64_t count;
    if (python->vm.header_extra) {
        uint64_t word = python_word(python, object + 8), local = word >> 32;
        int64_t shared = (int64_t)python_word(python, object + 16) >> 2;
        bool is_valid =
            !(word & UNUSED_BITS) && (shared < LEAST_IMMORTAL || shared >> 32 >= DEFERRED_TOP);
        count = is_valid ? MAX((int64_t)local + shared, local > 0) : 0;
    } else {
        uint64_t word = python_word(python, object);
        word = python->vm.minor >= 14 ? word << 16 >> 16 : word;
        count = word >> 33 ? 0 : (int64_t)word;
    }
    return count >= LEAST_IMMORTAL ? COUNT_IMMORTAL : (int32_t)count;
}

int32_t blocks_count(const struct python_heap *heap, uint64_t object)
{
    return count_of(heap->python, object);
}

bool blocks_is_deferred(const struct python_heap *heap, uint64_t object)
{
    return heap->python->vm.header_extra &&
           python_word(heap->python, object + 8) >> 32 != UINT32_MAX;
}

static ALWAYS_INLINE const struct python_class *live_class(struct python_heap *heap,
                                                           uint64_t address)
{
    return count_of(heap->python, address)
               ? classes_find(heap, python_type_of(heap->python, address))
               : NULL;
}

const struct python_class *blocks_class(struct python_heap *heap, uint64_t address)
{
    return address % 8 ? NULL : live_class(heap, address);
}

/* A program that is not position independent has objects at addresses that pass for counts. So an
 * array of references can look like an object. */
static ALWAYS_INLINE bool begins_with_reference(struct python_heap *heap, uint64_t object)
{
    uint64_t word = python_word(heap->python, object);
    return !heap->python->vm.header_extra && word >= MIN_PAGE_BYTES && word <= INT32_MAX &&
           blocks_class(heap, word);
}

static bool fits(const struct python *python, const struct python_class *class, struct range room)
{
    uint64_t items =
        class->form == FORM_TUPLE || (class->form == FORM_LEAF && class->layout.item_size == 1)
            ? python_field(python, room.start, CPYTHON_OBJECT_SIZE)
            : 0;
    return items < range_size(room) && items * class->layout.item_size < range_size(room);
}

/* A block of native code may still have the type of an object that was there before. A real object
 * is on none of the collector's lists, or a neighbour links back to it. During a collection, the
 * link to the previous one may be a count instead. */
static bool has_collectors_header(const struct python *python, const struct python_class *class,
                                  uint64_t object)
{
    enum { LINK_FLAGS = 3, IS_COLLECTING = 2 };
    if (python->vm.header_extra || !(class->layout.flags & FLAG_COLLECTED))
        return true;
    uint64_t header = object - HEADER_STEP, mask = ~(uint64_t)LINK_FLAGS;
    uint64_t next = python_word(python, header) & mask, previous = python_word(python, header + 8);
    if (!next)
        return !(previous & mask);
    return (python_word(python, next + 8) & mask) == header ||
           (python_word(python, previous & mask) & mask) == header || previous & IS_COLLECTING;
}

uint64_t blocks_object(struct python_heap *heap, const struct block_place *block)
{
    const struct python *python = heap->python;
    for (uint32_t header = 0; header <= LONGEST_HEADER; header += HEADER_STEP) {
        uint64_t object = block->range.start + block->padding + header;
        if (cpython_field(&python->vm, object, CPYTHON_OBJECT_SIZE) > block->range.end)
            break;
        const struct python_class *class = live_class(heap, object);
        if (class && class->header_bytes == header && !begins_with_reference(heap, object) &&
            fits(python, class, (struct range){object, block->range.end}) &&
            has_collectors_header(python, class, object))
            return object;
    }
    return 0;
}

/* Free lists are for built-in types, and the collector's header is then empty. */
bool blocks_has_dead_object(struct python_heap *heap, const struct block_place *block)
{
    for (uint32_t header = 0; header <= LONGEST_HEADER; header += HEADER_STEP) {
        uint64_t object = block->range.start + block->padding + header;
        const struct python_class *class =
            object < block->range.end ? classes_find(heap, python_type_of(heap->python, object))
                                      : NULL;
        if (class && class->header_bytes == header && header &&
            !(class->layout.flags & FLAG_HEAP_TYPE) &&
            !python_word(heap->python, object - HEADER_STEP))
            return true;
    }
    return false;
}

static bool may_be_address(const struct python_heap *heap, uint64_t word)
{
    return word >= MIN_PAGE_BYTES &&
           word < processor_address_limit(heap->python->snapshot->processor);
}

uint64_t blocks_guess(struct python_heap *heap, uint64_t word, bool *is_raw)
{
    struct block_place block;
    *is_raw = false;
    if (!may_be_address(heap, word))
        return 0;
    if (!blocks_find(heap, word, &block))
        return module_at(&heap->python->snapshot->modules, word) && blocks_class(heap, word) &&
                       !begins_with_reference(heap, word)
                   ? word
                   : 0;
    uint64_t object = blocks_object(heap, &block);
    *is_raw = !object && block.is_in_pool;
    return *is_raw ? block.range.start : object == word ? word : 0;
}

/* The last one that is not above ADDRESS, or NULL. */
static struct unreached *find_below(const struct python_heap *heap, uint64_t address)
{
    struct unreached *low = heap->unreached.items;
    if (!heap->unreached.count || low->address > address)
        return NULL;
    for (size_t count = heap->unreached.count; count > 1; count -= count / 2)
        low = low[count / 2].address <= address ? low + count / 2 : low;
    return low;
}

struct unreached *blocks_find_unreached(const struct python_heap *heap, uint64_t object)
{
    struct unreached *found = find_below(heap, object);
    return found && found->address == object ? found : NULL;
}

uint64_t blocks_guess_held(struct tracing *tracing, uint64_t word)
{
    /* Native code may keep only the address of a string's text, or one with flags in it. */
    enum { FURTHEST_INSIDE = 96 };
    struct python_heap *heap = heap_of(tracing);
    struct block_place block;
    bool is_raw;
    if (!heap->has_counts)
        return blocks_guess(heap, word, &is_raw);
    if (!may_be_address(heap, word))
        return 0;
    const struct unreached *near = find_below(heap, word);
    if (near && near->spare > 0 && word - near->address <= FURTHEST_INSIDE &&
        blocks_find(heap, near->address, &block) && word < block.range.end)
        return near->address;
    const struct pool *pool = pymalloc_at(heap->pymalloc, word);
    return pool && find_block(heap, pool, word, &block) &&
                   !bitmap_test(heap->settled_slots, block.number) && !blocks_object(heap, &block)
               ? block.range.start
               : 0;
}

uint64_t blocks_find_start(struct tracing *tracing, uint64_t address)
{
    struct python_heap *heap = heap_of(tracing);
    struct block_place block;
    return blocks_find(heap, address, &block) ? blocks_object(heap, &block) : 0;
}

bool blocks_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out)
{
    struct python_heap *heap = heap_of(tracing);
    const struct pool *pool = pymalloc_at(heap->pymalloc, out->address);
    const struct python_class *class = live_class(heap, out->address);
    struct block_place block;
    bool is_in_block = find_block(heap, pool, out->address, &block);
    if (pool && !is_in_block)
        return false;
    if (pool && out->address == block.range.start &&
        (!class || class->header_bytes + block.padding ||
         begins_with_reference(heap, out->address)))
        class = heap->raw_class;
    if (!class)
        return false;
    if (hint && (class->layout.type == heap->dict_type || class->layout.type == heap->tuple_type))
        class = heap->classes.items[hint + (class->form == FORM_TUPLE)];
    out->type = class->traced;
    if (is_in_block && out->address - block.range.start <= LONGEST_HEADER + LONGEST_PADDING) {
        out->range = block.range;
        out->place = pool ? PLACE_HEAP : PLACE_MALLOC;
        if (pool && !heap->is_counting && !heap->has_counts)
            bitmap_set(heap->settled_slots, block.number);
    } else {
        out->range = (struct range){out->address, out->address + class->layout.basic_size};
        out->place = PLACE_STATIC;
    }
    return true;
}
