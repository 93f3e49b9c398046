#include "inspector/runtime/v8/heap/native.h"

#include "inspector/runtime/v8/heap/handles.h"
#include "inspector/runtime/v8/heap/owners.h"
#include "inspector/runtime/v8/heap/shapes.h"

static bool find_block(struct js_heap *heap, uint64_t address, struct block *out)
{
    return address % 8 == 0 && !v8_is_smi(address) &&
           range_contains(heap->tracing.base.sink.bounds, address) &&
           heap_find(heap->tracing.base.native, &heap->tracing.block_cursor, address, out);
}

static void own(struct js_heap *heap, uint64_t slot, enum native_use use)
{
    tracing_own(&heap->tracing, heap->labels.native, slot, v8_word(heap->vm, slot), use);
}

/* The extension is a block that keeps the store until the collector finds the buffer dead. */
void js_hold_buffer(struct js_heap *heap, uint64_t buffer)
{
    uint64_t store = buffer + heap->vm->version->buffer_store, extension = store + 8;
    if (heap->is_surveying)
        return;
    own(heap, store, NATIVE_DATA);
    own(heap, extension, NATIVE_OWNED);
    if (heap->tracing.observer)
        return;
    tracing_avoid_block(&heap->tracing, v8_word(heap->vm, extension));
    /* The BackingStore begins with the same address. V8 leaves some of its other words unset. */
    uint64_t record = v8_word(heap->vm, extension) + heap->vm->version->extension_store;
    if (v8_word(heap->vm, v8_word(heap->vm, record)) == v8_word(heap->vm, store))
        own(heap, record, NATIVE_DATA);
}

void js_hold_string(struct js_heap *heap, struct range string)
{
    if (heap->is_surveying)
        return;
    own(heap, string.start + V8_STRING_RESOURCE, NATIVE_OWNED);
    if (range_size(string) > V8_STRING_DATA)
        own(heap, string.start + V8_STRING_DATA, NATIVE_DATA);
}

/* Node's BaseObject has the handle to its object after its vtable. An addon's reference is small,
 * and has it a little later. */
static bool has_handle(struct js_heap *heap, uint64_t address, struct block block)
{
    enum { SMALL = 160 };
    uint64_t end = range_size(block.range) <= SMALL ? block.range.end : address + 16;
    for (uint64_t at = address + 8; at < end; at += 8)
        if (RANGE_FIND(&heap->handle_blocks, v8_word(heap->vm, at)))
            return true;
    return false;
}

void js_hold_fields(struct js_heap *heap, struct range fields)
{
    struct block block;
    for (uint64_t at = fields.start; at < fields.end && !heap->is_surveying; at += 8) {
        uint64_t value = v8_word(heap->vm, at);
        if (!find_block(heap, value, &block))
            continue;
        /* Any other object of Node's, such as its Environment, is shared. */
        bool is_nodes = range_contains(heap->vm->base.module->range, v8_word(heap->vm, value));
        if (is_nodes ? has_handle(heap, value, block) : value == block.range.start)
            own(heap, at, NATIVE_OWNED);
        else if (is_nodes && !heap->tracing.observer)
            VECTOR_PUSH(&heap->loose_blocks, at);
    }
}

/* This is libstdc++'s deque of shared_ptr. The second word of each points at its block. */
static void own_deque(struct js_heap *heap, uint64_t address)
{
    enum { PIECE_BYTES = 512 };
    struct {
        uint64_t map, map_size;
        struct {
            uint64_t item, first, last, piece;
        } start, end;
    } deque;
    if (!memory_read(&heap->vm->reader.snapshot->memory, address, sizeof deque, &deque) ||
        deque.start.last - deque.start.first != PIECE_BYTES || deque.start.piece < deque.map ||
        deque.end.piece < deque.start.piece ||
        (deque.end.piece - deque.map) / 8 >= deque.map_size || deque.map_size > UINT32_MAX ||
        !tracing_may_read(&heap->tracing, (deque.end.piece - deque.start.piece + 8) * 8))
        return;
    /* The port's own step includes the queue, so a finding takes its advice from there. */
    if (deque.end.piece - deque.start.piece > 8 && !heap->tracing.observer)
        heap->tracing.base.steps.items[tracing_step(&heap->tracing)].advice =
            heap->tracing.labels.items[heap->labels.messages].advice;
    for (uint64_t i = 0, last = (deque.end.piece - deque.start.piece) / 8; i <= last; i++) {
        uint64_t first = v8_word(heap->vm, deque.start.piece + 8 * i);
        for (uint64_t offset = 0, at = first; offset < PIECE_BYTES; offset += 16, at += 16)
            if ((i > 0 || at >= deque.start.item) && (i < last || at < deque.end.item))
                tracing_own(&heap->tracing, heap->labels.messages, at + 8,
                            v8_word(heap->vm, at + 8), NATIVE_OWNED);
    }
}

/* A port has a MessagePortData, in which the queue lies just before a pointer back to the port. */
static uint64_t find_queue(struct js_heap *heap, uint64_t port)
{
    enum { LONGEST = 256, DEQUE_BYTES = 80 };
    struct block block;
    for (uint64_t offset = 8; offset < LONGEST; offset += 8) {
        uint64_t data = v8_word(heap->vm, port + offset);
        if (!find_block(heap, data, &block) || block.range.start != data ||
            range_size(block.range) > LONGEST)
            continue;
        for (uint64_t at = data + DEQUE_BYTES; at < block.range.end; at += 8)
            if (v8_word(heap->vm, at) == port)
                return at - DEQUE_BYTES;
    }
    return 0;
}

void js_hold_messages(struct js_heap *heap, struct range fields)
{
    struct block block;
    for (uint64_t at = fields.start; at < fields.end; at += 8)
        if (find_block(heap, v8_word(heap->vm, at), &block))
            own_deque(heap, find_queue(heap, v8_word(heap->vm, at)));
}

bool js_is_wrapper(struct js_heap *heap, uint64_t object, uint64_t handle)
{
    const struct js_shape *shape = js_shape_of(heap, object, false);
    for (uint64_t at = V8_OBJECT_HEADER; shape->kind.form == FORM_OBJECT && at < shape->first_field;
         at += 8)
        if (v8_word(heap->vm, v8_word(heap->vm, object + at) + 8) == handle)
            return true;
    return false;
}

static void own_blocks_in(struct js_heap *heap, struct range range)
{
    struct block block;
    for (uint64_t at = range.start; at < range.end; at += 8) {
        uint64_t value = v8_word(heap->vm, at);
        if (find_block(heap, value, &block) && block.range.start == value)
            own(heap, at, NATIVE_OWNED);
    }
}

void js_hold_own_blocks(struct js_heap *heap)
{
    enum { LONGEST_PAGE_RECORD = 512 };
    VECTOR_EACH (isolate, &heap->isolates) {
        js_begin_own_root(heap, isolate, NULL);
        isolate->own_position = heap->tracing.position;
        own_blocks_in(heap, isolate->memory);
        VECTOR_EACH (block, &isolate->handle_blocks)
            tracing_own(&heap->tracing, heap->labels.native, 0, block->start, NATIVE_OWNED);
    }
    VECTOR_EACH (slot, &heap->loose_blocks) {
        heap->tracing.position = js_isolate_of(heap, *slot)->own_position;
        own(heap, *slot, NATIVE_OWNED);
    }
    /* A page's header has its remembered sets and its locks. */
    VECTOR_EACH (page, &heap->vm->pages) {
        heap->tracing.position = heap->isolates.items[page->isolate].own_position;
        own_blocks_in(
            heap, (struct range){page->range.start, MIN(page->objects.start,
                                                        page->range.start + LONGEST_PAGE_RECORD)});
    }
}

static void begin_garbage(struct js_heap *heap, const char *name, const char *advice)
{
    tracing_begin_root(&heap->tracing, MANAGED_GARBAGE, name)->advice = advice;
}

/*
 * An extension has a shared_ptr to a BackingStore, a link, and the store's length. The lists of
 * extensions are in pieces while a thread sweeps them, so they are found by that layout instead.
 * Returns the BackingStore if BLOCK is an extension and nothing else keeps the store; or else 0.
 */
static uint64_t find_store(struct js_heap *heap, struct range block)
{
    enum { SMALLEST = 40, LARGEST = 64, USE_COUNT = 8, OWNED = 16, STORE_LENGTH = 8 };
    struct v8 *vm = heap->vm;
    if (range_size(block) < SMALLEST || range_size(block) > LARGEST)
        return 0;
    uint64_t at = block.start + vm->version->extension_store;
    uint64_t store = v8_word(vm, at), control = v8_word(vm, at + 8);
    uint64_t length = v8_word(vm, at + 24) >> vm->version->extension_length_shift;
    return length && range_contains(heap->tracing.base.sink.bounds, control) &&
                   v8_word(vm, control + OWNED) == store &&
                   v8_word(vm, store + STORE_LENGTH) == length &&
                   v8_number(vm, control + USE_COUNT, 4) == 1 &&
                   range_contains(vm->base.module->range, v8_word(vm, control))
               ? store
               : 0;
}

static void hold_dead_buffers(struct js_heap *heap)
{
    const struct heap *native = heap->tracing.base.native;
    struct heap_iterator iterator = heap_iterate(native);
    begin_garbage(heap, "dead Buffers and ArrayBuffers",
                  "The program has dropped these buffers, and V8 frees them at its next "
                  "collection. To need less, reuse buffers, or stream the data in smaller pieces.");
    for (uint32_t number = 0; number < native->block_count; number++) {
        struct range block = heap_advance(&iterator, number).range;
        uint64_t store = tracing_knows_block(&heap->tracing, number) ? 0 : find_store(heap, block);
        if (!store)
            continue;
        own(heap, store, NATIVE_DATA);
        tracing_own(&heap->tracing, heap->labels.native, 0, block.start, NATIVE_OWNED);
    }
}

/* A weak handle has the native object that its callback will delete. */
static void hold_dead_wrapper(struct js_heap *heap, const struct js_handle *handle)
{
    struct block block;
    if (handle->is_strong || tracing_is_marked(&heap->tracing, handle->object) ||
        !find_block(heap, v8_word(heap->vm, handle->parameter), &block) ||
        !has_handle(heap, v8_word(heap->vm, handle->parameter), block))
        return;
    const struct traced_type *type = js_shape_of(heap, handle->object, false)->type;
    AUTO_FREE char *name = concat("dead ", type ? type->name : "native", " objects", NULL);
    begin_garbage(heap, name,
                  "The program has dropped these objects, and V8 frees their native memory at a "
                  "later collection. To free it at once, call `close` or `destroy` on each.");
    own(heap, handle->parameter, NATIVE_OWNED);
}

/* The isolate has two vectors of all external strings. */
static void hold_dead_strings(struct js_heap *heap, const struct js_isolate *isolate)
{
    struct v8 *vm = heap->vm;
    begin_garbage(heap, "dead external strings",
                  "The program has dropped these large strings, and V8 frees them at its next "
                  "collection.");
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        struct range items = js_vector_at(heap, at);
        if (!range_size(items) || !v8_as(vm, v8_field(vm, items.start, 0), FORM_EXTERNAL_STRING) ||
            !tracing_may_read(&heap->tracing, range_size(items) / 8))
            continue;
        for (uint64_t item = items.start; item < items.end; item += 8) {
            uint64_t string = js_target_at(heap, item);
            struct v8_kind kind = v8_kind_of(vm, string);
            if (kind.form == FORM_EXTERNAL_STRING && !tracing_is_marked(&heap->tracing, string))
                js_hold_string(heap, (struct range){string, string + kind.size});
        }
    }
}

void js_hold_garbage(struct js_heap *heap)
{
    hold_dead_buffers(heap);
    VECTOR_EACH (isolate, &heap->isolates) {
        js_handles_each(heap, isolate, hold_dead_wrapper);
        hold_dead_strings(heap, isolate);
    }
}
