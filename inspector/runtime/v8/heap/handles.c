#include "inspector/runtime/v8/heap/handles.h"

/* A block of global handles has its nodes, and then its links. */
enum { NODE_BYTES = 32, NODE_FLAGS = 11, NODE_PARAMETER = 16, BLOCK_BYTES = 256 * NODE_BYTES };
enum { STATE_FREE, STATE_STRONG, STATE_WEAK };

static struct range block_at(struct js_heap *heap, uint64_t address)
{
    struct block block;
    return address && address % 8 == 0 &&
                   heap_find(heap->tracing.base.native, &heap->tracing.block_cursor, address,
                             &block) &&
                   block.range.start == address
               ? block.range
               : (struct range){0};
}

struct range js_vector_at(struct js_heap *heap, uint64_t address)
{
    uint64_t start = v8_word(heap->vm, address), end = v8_word(heap->vm, address + 8);
    uint64_t limit = v8_word(heap->vm, address + 16);
    return start < end && end <= limit && end % 8 == 0 && limit <= block_at(heap, start).end
               ? (struct range){start, end}
               : (struct range){0};
}

static unsigned state_of(struct js_heap *heap, uint64_t node)
{
    return v8_number(heap->vm, node + NODE_FLAGS, 1) & heap->vm->version->handle_state_mask;
}

/* Checks the list of blocks against the counts that SPACE has of blocks and of handles. */
static bool read_blocks(struct js_heap *heap, uint64_t handles, uint64_t space, range_list *out)
{
    enum { FIRST_BLOCK = 8, BLOCK_COUNT = 32, HANDLE_COUNT = 40 };
    struct v8 *vm = heap->vm;
    uint64_t used = 0, block_count = v8_word(vm, space + BLOCK_COUNT);
    out->count = 0;
    for (uint64_t block = v8_word(vm, space + FIRST_BLOCK); block;
         block = v8_word(vm, block + BLOCK_BYTES)) {
        if (v8_word(vm, block + BLOCK_BYTES + 8) != handles || out->count > block_count ||
            v8_word(vm, block + BLOCK_BYTES + 16) != space ||
            !tracing_may_read(&heap->tracing, BLOCK_BYTES / 8))
            return false;
        VECTOR_PUSH(out, (struct range){block, block + BLOCK_BYTES});
        for (uint64_t node = block; node < block + BLOCK_BYTES; node += NODE_BYTES)
            used += state_of(heap, node) != STATE_FREE;
    }
    /* A thread may have been stopped between changing a node and its count. */
    return used && out->count - block_count <= 1 &&
           used + 1 - v8_word(vm, space + HANDLE_COUNT) <= 2;
}

/* The record that the word AT points at, if that begins with the isolate's address; or 0. Most of
 * an isolate's words point at code, and reading there would bring in megabytes of the program. */
static uint64_t record_of_isolate(struct js_heap *heap, const struct js_isolate *isolate,
                                  uint64_t at)
{
    uint64_t record = v8_word(heap->vm, at);
    const struct mapping *mapping = RANGE_FIND(&heap->vm->reader.snapshot->mappings, record);
    return mapping && mapping->writable && v8_word(heap->vm, record) == isolate->memory.start
               ? record
               : 0;
}

/* The Isolate points at the GlobalHandles, and that at its spaces. Each points back. */
static bool find_global_handles(struct js_heap *heap, struct js_isolate *isolate)
{
    struct v8 *vm = heap->vm;
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        uint64_t handles = record_of_isolate(heap, isolate, at);
        if (!handles)
            continue;
        for (uint64_t offset = 8; offset <= 32; offset += 8) {
            uint64_t space = v8_word(vm, handles + offset);
            if (v8_word(vm, space) == handles &&
                read_blocks(heap, handles, space, &isolate->handle_blocks))
                return true;
        }
    }
    return false;
}

/* The table is the isolate's first long run of objects and small integers. */
static bool find_roots_table(struct js_heap *heap, struct js_isolate *isolate)
{
    enum { FEWEST_ROOTS = 400 };
    uint64_t start = 0;
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        uint64_t word = v8_word(heap->vm, at), object = v8_object(heap->vm, word);
        if (v8_kind_of(heap->vm, object).form != FORM_NONE) {
            start = start || !v8_page_of(heap->vm, object)->is_read_only ? start : at;
        } else if (!v8_is_smi(word) && !object) {
            isolate->roots = (struct range){start, at};
            if (start && at - start >= 8UL * FEWEST_ROOTS)
                return true;
            start = 0;
        }
    }
    return false;
}

bool js_handles_find(struct js_heap *heap, const struct v8_isolate *from, struct js_isolate *out)
{
    enum { USUAL_SIZE = 60 << 10, LARGEST_SIZE = 256 << 10 };
    uint64_t size = range_size(block_at(heap, from->address));
    *out = (struct js_isolate){
        .memory = {from->address, from->address + (size ? MIN(size, LARGEST_SIZE) : USUAL_SIZE)}};
    return find_roots_table(heap, out) && find_global_handles(heap, out);
}

void js_handles_each(struct js_heap *heap, const struct js_isolate *isolate,
                     void (*take)(struct js_heap *heap, const struct js_handle *handle))
{
    VECTOR_EACH (block, &isolate->handle_blocks) {
        for (uint64_t node = block->start; node < block->end; node += NODE_BYTES) {
            unsigned state = state_of(heap, node);
            struct js_handle handle = {node, js_target_at(heap, node), node + NODE_PARAMETER,
                                       state == STATE_STRONG};
            if (handle.object && (state == STATE_STRONG || state == STATE_WEAK))
                take(heap, &handle);
        }
    }
}

static bool is_object(struct js_heap *heap, uint64_t object)
{
    enum v8_form form = v8_kind_of(heap->vm, object).form;
    return object && (form > FORM_FILLER || v8_word(heap->vm, object) == object);
}

uint64_t js_guess(struct tracing *tracing, uint64_t word)
{
    struct js_heap *heap = js_heap_of(tracing);
    uint64_t object = js_target(heap, word);
    return is_object(heap, object) && !v8_page_of(heap->vm, word)->is_from_space ? object : 0;
}

void js_follow_slots(struct js_heap *heap, uint32_t label, struct range range)
{
    if (!tracing_may_read(&heap->tracing, range_size(range) / 8))
        return;
    for (uint64_t at = range.start; at < range.end; at += 8)
        if (is_object(heap, js_target_at(heap, at)))
            js_follow_any(heap, label, at);
}

/* The local handles are in a vector of blocks. The isolate has the end of those in the last one. */
static void follow_local_handles(struct js_heap *heap, const struct js_isolate *isolate,
                                 uint64_t record)
{
    enum { HANDLE_BYTES = 1022 * 8 };
    struct v8 *vm = heap->vm;
    uint64_t blocks = v8_word(vm, record + 8), count = v8_word(vm, record + 24);
    if (!count || count > v8_word(vm, record + 16) ||
        count > range_size(block_at(heap, blocks)) / 8)
        return;
    struct range last = block_at(heap, v8_word(vm, blocks + 8 * (count - 1)));
    if (range_size(last) < HANDLE_BYTES || range_size(last) > 2UL * HANDLE_BYTES)
        return;
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        uint64_t end = v8_word(vm, at);
        if (end - last.start > HANDLE_BYTES)
            continue;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t start = v8_word(vm, blocks + 8 * i);
            js_follow_slots(heap, LABEL_DIRECT,
                            (struct range){start, i + 1 < count ? start + HANDLE_BYTES : end});
        }
        return;
    }
}

void js_follow_own_roots(struct js_heap *heap, const struct js_isolate *isolate)
{
    js_follow_slots(heap, LABEL_DIRECT, isolate->roots);
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        uint64_t record = record_of_isolate(heap, isolate, at);
        if (record && record != isolate->memory.start)
            follow_local_handles(heap, isolate, record);
    }
}

/* A stale word must not bring the program's own dead objects back. */
static void guess_internal(struct js_heap *heap, struct range range)
{
    if (!tracing_may_read(&heap->tracing, range_size(range) / 8))
        return;
    for (uint64_t at = range.start; at < range.end; at += 8) {
        uint64_t object = js_guess(&heap->tracing, v8_word(heap->vm, at));
        enum v8_form form = v8_kind_of(heap->vm, object).form;
        if (form == FORM_INTERNAL || form == FORM_SYMBOL ||
            (form >= FORM_SCOPE_INFO && form < FORM_PROXY))
            tracing_follow(&heap->tracing, LABEL_DIRECT, at, object);
    }
}

/* Eternal handles have a count, and a vector of blocks. */
static void guess_eternal_handles(struct js_heap *heap, uint64_t record)
{
    enum { BLOCK_HANDLES = 256 };
    uint64_t left = v8_number(heap->vm, record, 4);
    struct range blocks = js_vector_at(heap, record + 8);
    if (range_size(blocks) / 8 != (left + BLOCK_HANDLES - 1) / BLOCK_HANDLES)
        return;
    for (uint64_t at = blocks.start; at < blocks.end; at += 8, left -= BLOCK_HANDLES) {
        struct range block = block_at(heap, v8_word(heap->vm, at));
        uint64_t size = 8 * MIN(left, BLOCK_HANDLES);
        if (range_size(block) >= 8UL * BLOCK_HANDLES)
            js_follow_slots(heap, LABEL_DIRECT, (struct range){block.start, block.start + size});
    }
}

/* From V8 13 on, a function reaches its compiled code only through a table. Each entry has the
 * address of the code in the upper bits of its second word. */
static void guess_dispatch_table(struct js_heap *heap, uint64_t start)
{
    enum { ENTRY = 16, SHIFT = 16 };
    struct v8 *vm = heap->vm;
    const struct mapping *mapping = RANGE_FIND(&vm->reader.snapshot->mappings, start);
    if (!mapping ||
        !v8_as(vm, v8_object(vm, v8_word(vm, start + ENTRY + 8) >> SHIFT | 1), FORM_CODE))
        return;
    /* The table's read-only part is a mapping of its own. */
    const struct mapping *next = RANGE_FIND(&vm->reader.snapshot->mappings, mapping->range.end);
    uint64_t end = next && next->writable ? next->range.end : mapping->range.end;
    if (!tracing_may_read(&heap->tracing, (end - start) / 8))
        return;
    for (uint64_t at = start + 8; at < end; at += ENTRY)
        tracing_follow(&heap->tracing, LABEL_DIRECT, at,
                       v8_as(vm, js_target(heap, v8_word(vm, at) >> SHIFT | 1), FORM_CODE));
}

void js_guess_own_roots(struct js_heap *heap, const struct js_isolate *isolate)
{
    enum { LARGEST_RECORD = 512 };
    struct v8 *vm = heap->vm;
    guess_internal(heap, isolate->memory);
    for (uint64_t at = isolate->memory.start; at < isolate->memory.end; at += 8) {
        uint64_t word = v8_word(vm, at);
        struct range record = block_at(heap, word), items = js_vector_at(heap, at);
        if (vm->version->has_dispatch_table && word && word % MIN_PAGE_BYTES == 0)
            guess_dispatch_table(heap, word);
        /* The objects from V8's startup snapshot are in a vector that ends with undefined. */
        if (range_size(items) && v8_field(vm, items.end - 8, 0) &&
            !js_target_at(heap, items.end - 8))
            guess_internal(heap, items);
        if (!range_size(record) || range_size(record) > LARGEST_RECORD)
            continue;
        /* The cache of compiled code is among the records that point back at the isolate. */
        if (v8_word(vm, word) == isolate->memory.start)
            guess_internal(heap, record);
        else
            guess_eternal_handles(heap, word);
    }
}
