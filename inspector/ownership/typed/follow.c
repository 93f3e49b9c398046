/* Claims the blocks that one slot leads to, and queues the objects in them. */
#include "inspector/ownership/typed/library.h"
#include "inspector/ownership/typed/walker.h"

enum { MAX_INNER_OBJECTS = 1 << 20, RUST_COUNTS = 16 };

static uint64_t other_word(struct walker *walker, const struct pointer *pointer, size_t index)
{
    return walker_word(walker, pointer->address + (uint64_t)pointer->slot->others[index]);
}

/* The block around VALUE, if nothing has claimed it. */
static bool find_free(struct walker *walker, uint64_t value, struct graph_node *out)
{
    return graph_find(&walker->reader, value, out) && walker_is_free(walker, out->number) &&
           !graph_mapping(&walker->ownership->graph, out->number);
}

static void claim(struct walker *walker, const struct pointer *pointer, struct graph_node node,
                  struct contents contents)
{
    struct path_step *step = walker_step(walker, pointer->step);
    uint64_t size = range_size(node.range);
    walker->search->links[node.number] = (struct link){pointer->step, pointer->holder};
    walker->ownership->block_types[node.number] = contents_type(walker, contents, node.range);
    step->smallest = step->own.blocks++ ? MIN(step->smallest, size) : size;
    step->largest = MAX(step->largest, size);
    step->own.bytes += size;
    walker->claimed_bytes += size;
    if (walker->guess)
        VECTOR_PUSH(&walker->guessed, node.number);
    step->own.resident_bytes += cursor_resident_bytes(&walker->reader.cursor, node.range);
    step->typed.is_borrowed |= pointer->slot->hold == HOLD_BORROWED;
    graph_candidate_prefetch(&walker->reader, node.range.start);
}

/* The block's last objects also get it searched for other pointers. Returns the new entry, which is
 * valid until the next one is queued. */
static struct objects *enqueue(struct walker *walker, const struct pointer *pointer,
                               struct graph_node node, struct contents contents, bool is_last)
{
    VECTOR_PUSH(&walker->queue,
                (struct objects){contents.plan, contents.address, contents.count, node.range.end,
                                 .block = is_last ? node.range.start : 0, .node = node.number,
                                 .step = pointer->step});
    return &walker->queue.items[walker->queue.count - 1];
}

/* The objects that were queued last are all that is in use in their block, from OFFSET on. */
static void note_spare(struct walker *walker, uint64_t offset)
{
    struct objects *objects = VECTOR_LAST(&walker->queue);
    objects->has_spare = true;
    objects->spare_before = offset <= UINT32_MAX ? (uint32_t)offset : 0;
}

static void count_elements(struct walker *walker, const struct pointer *pointer, uint64_t count)
{
    struct typed_step *step = &walker_step(walker, pointer->step)->typed;
    step->is_collection |= !pointer->slot->is_text;
    /* The containers within a container have the same step. */
    if (!pointer->slot->is_text && (!step->counter || step->counter == pointer->slot)) {
        step->counter = pointer->slot;
        step->entries += count;
        step->most_entries = MAX(step->most_entries, count);
    }
}

/* A pool has many objects in one block. They lead on, but the block is not theirs. */
static bool visit_within(struct walker *walker, const struct pointer *pointer, uint64_t end)
{
    struct plan *plan = plans_target(walker->plans, pointer->slot);
    if (pointer->slot->is_node || !plan->slots.count || plan->type->size > end - pointer->value ||
        walker->inner_objects.count == MAX_INNER_OBJECTS ||
        map_get(&walker->inner_objects, pointer->value) != MAP_ABSENT ||
        !contents_fit(walker, plan, pointer->value))
        return false;
    map_put(&walker->inner_objects, pointer->value, 0);
    VECTOR_PUSH(&walker->queue,
                (struct objects){plan, pointer->value, 1, pointer->value + plan->type->size,
                                 .node = pointer->holder, .step = pointer->step});
    return true;
}

/* A raw pointer has no length. The zeros at the end of its block are most likely not elements. */
static uint64_t count_written(struct walker *walker, struct contents contents)
{
    uint64_t size = contents.plan->type->size, end = contents.address + contents.count * size;
    while (end > contents.address + 2 * size && !walker_word(walker, align_down(end - 1, 8)))
        end = align_down(end - 1, 8);
    return MIN(contents.count, (end - contents.address + size - 1) / size);
}

/* An interpreter's globals keep stale pointers to its objects, as in CPython's free lists. */
static bool is_heap_of_language(const struct walker *walker, uint32_t node)
{
    const struct roots *roots = &walker->ownership->roots;
    if (graph_mapping(&walker->ownership->graph, node))
        VECTOR_EACH (heap, &roots->heap_nodes)
            if (heap->node == node)
                return roots->owners.items[heap->owner].is_whole_heap;
    return false;
}

static bool follow_pointer(struct walker *walker, const struct pointer *pointer)
{
    struct graph_node node;
    struct contents contents = {0};
    if (!graph_find(&walker->reader, pointer->value, &node))
        return pointer->holder == NO_HOLDER && visit_within(walker, pointer, UINT64_MAX);
    if (walker_is_free(walker, node.number) &&
        !graph_mapping(&walker->ownership->graph, node.number))
        contents = contents_of_block(walker, pointer->slot, pointer->value, node.range);
    if (!contents.plan) {
        if (walker->loosest >= HOLD_BACKWARD && pointer->value != node.range.start &&
            walker_may_be_pool(walker, node.number) && !is_heap_of_language(walker, node.number))
            visit_within(walker, pointer, node.range.end);
        return false;
    }
    if (contents.count > 2 && pointer->slot->is_raw && contents.plan->is_users)
        contents.count = MAX(count_written(walker, contents), 2);
    claim(walker, pointer, node, contents);
    enqueue(walker, pointer, node, contents, true);
    if (pointer->slot->is_node && library_has(contents.plan->type))
        note_spare(walker, 0);
    const uint32_t *types = walker->ownership->block_types;
    bool repeats = pointer->holder < MANAGED_HOLDER && types[node.number] &&
                   types[pointer->holder] == types[node.number] && !contents.plan->is_users;
    if (pointer->slot->is_node || repeats || contents.plan->is_rust_node ||
        (contents.count > 1 && contents.plan->type->kind != DEBUG_NUMBER))
        walker_step(walker, pointer->step)->typed.is_collection = true;
    if (pointer->slot->is_node)
        walker_step(walker, pointer->step)->typed.nodes++;
    return true;
}

static void count_unused(struct walker *walker, const struct pointer *pointer, struct range range)
{
    if (range_size(range) >= MIN_PAGE_BYTES || (range_size(range) && !pointer->slot->is_text))
        walker_step(walker, pointer->step)->own.unused_bytes +=
            cursor_resident_bytes(&walker->reader.cursor, range);
}

/* LENGTH elements from the index FIRST on, in a ring of CAPACITY. */
static bool follow_buffer(struct walker *walker, const struct pointer *pointer, uint64_t first,
                          uint64_t length, uint64_t capacity)
{
    struct plan *plan = plans_target(walker->plans, pointer->slot);
    uint64_t size = pointer->slot->is_text ? 1 : plan->type->size;
    uint64_t start = pointer->value + (pointer->slot->is_counted ? RUST_COUNTS : 0);
    struct graph_node node;
    if (!size || !capacity || length > capacity || first >= capacity ||
        !find_free(walker, start, &node) || capacity > (node.range.end - start) / size ||
        start - node.range.start >= MIN_PAGE_BYTES ||
        (pointer->slot->hold != HOLD_OWNING && start != node.range.start))
        return false;
    uint64_t wrapped = first + length > capacity ? first + length - capacity : 0;
    claim(walker, pointer, node, (struct contents){plan, start, 0, true});
    count_elements(walker, pointer, length);
    count_unused(walker, pointer, (struct range){start + wrapped * size, start + first * size});
    count_unused(
        walker, pointer,
        (struct range){start + (first + length - wrapped) * size, start + capacity * size});
    if (wrapped)
        enqueue(walker, pointer, node, (struct contents){plan, start, wrapped, true}, false);
    enqueue(walker, pointer, node,
            (struct contents){plan, start + first * size, length - wrapped, true}, true);
    note_spare(walker, wrapped ? 0 : first * size);
    return true;
}

static bool follow_vector(struct walker *walker, const struct pointer *pointer)
{
    uint64_t size = plans_target(walker->plans, pointer->slot)->type->size;
    uint64_t used = other_word(walker, pointer, 0) - pointer->value;
    return size && used % size == 0 &&
           follow_buffer(walker, pointer, 0, used / size,
                         (other_word(walker, pointer, 1) - pointer->value) / size);
}

static bool follow_slice(struct walker *walker, const struct pointer *pointer)
{
    const int32_t *others = pointer->slot->others;
    uint64_t length = other_word(walker, pointer, 0);
    uint64_t capacity = others[1] == SLOT_NONE ? length : other_word(walker, pointer, 1);
    uint64_t first = others[2] == SLOT_NONE ? 0 : other_word(walker, pointer, 2);
    if (pointer->slot->kind == SLOT_OLD_RING)
        length = (length - first) & (capacity - 1);
    return follow_buffer(walker, pointer, first, length, capacity);
}

static bool follow_ring(struct walker *walker, const struct pointer *pointer)
{
    uint64_t size = plans_target(walker->plans, pointer->slot)->type->size;
    return size &&
           follow_buffer(walker, pointer, (other_word(walker, pointer, 2) - pointer->value) / size,
                         other_word(walker, pointer, 0),
                         (other_word(walker, pointer, 1) - pointer->value) / size);
}

/* A deque has a map of chunks. ENTRY is that of the chunk with the first element. */
static bool follow_chunks(struct walker *walker, const struct pointer *pointer, uint64_t entry,
                          uint64_t first, uint64_t length, uint64_t per_chunk)
{
    struct plan *plan = plans_target(walker->plans, pointer->slot);
    uint64_t size = plan->type->size;
    struct graph_node map, node;
    if (!per_chunk || !find_free(walker, pointer->value, &map) || map.range.start != pointer->value)
        return false;
    struct contents none = {plans_get(walker->plans, 0), map.range.start, 0, false};
    claim(walker, pointer, map, none);
    count_elements(walker, pointer, length);
    entry += first / per_chunk * 8;
    for (first %= per_chunk; range_contains(map.range, entry); entry += 8, first = 0) {
        uint64_t start = walker_word(walker, entry), count = MIN(length, per_chunk - first);
        struct pointer inner = {pointer->slot, entry, start, map.number, pointer->step};
        if (find_free(walker, start, &node) && node.range.start == start &&
            per_chunk * size <= range_size(node.range)) {
            claim(walker, &inner, node, (struct contents){plan, start, 0, true});
            enqueue(walker, &inner, node,
                    (struct contents){plan, start + first * size, count, true}, true);
            note_spare(walker, first * size);
        }
        if (!(length -= count))
            break;
    }
    enqueue(walker, pointer, map, none, true);
    return true;
}

static bool follow_deque(struct walker *walker, const struct pointer *pointer)
{
    /* An iterator of libstdc++ has its element, its chunk's start and end, and its map entry. */
    enum { CURRENT = 0, FIRST = 8, LAST = 16, ENTRY = 24, LLVM_CHUNK = 4096, LLVM_LEAST = 16 };
    uint64_t size = plans_target(walker->plans, pointer->slot)->type->size;
    if (!size)
        return false;
    if (pointer->slot->kind == SLOT_LLVM_DEQUE)
        return follow_chunks(walker, pointer, other_word(walker, pointer, 0),
                             other_word(walker, pointer, 1), other_word(walker, pointer, 2),
                             MAX(LLVM_CHUNK / size, LLVM_LEAST));
    uint64_t start = pointer->address + (uint64_t)pointer->slot->others[0];
    uint64_t end = pointer->address + (uint64_t)pointer->slot->others[1];
    uint64_t chunk = walker_word(walker, start + FIRST), entry = walker_word(walker, start + ENTRY);
    uint64_t per_chunk = (walker_word(walker, start + LAST) - chunk) / size;
    uint64_t first = (walker_word(walker, start + CURRENT) - chunk) / size;
    uint64_t last = (walker_word(walker, end + CURRENT) - walker_word(walker, end + FIRST)) / size;
    return follow_chunks(walker, pointer, entry, first,
                         (walker_word(walker, end + ENTRY) - entry) / 8 * per_chunk + last - first,
                         per_chunk);
}

static bool follow_table(struct walker *walker, const struct pointer *pointer)
{
    struct plan *plan = plans_target(walker->plans, pointer->slot);
    uint64_t size = plan->type->size, buckets = other_word(walker, pointer, 0) + 1;
    struct graph_node node;
    if (!size || buckets < 2 || !find_free(walker, pointer->value, &node) ||
        buckets > (pointer->value - node.range.start) / size ||
        buckets > node.range.end - pointer->value)
        return false;
    struct contents contents = {plan, pointer->value - buckets * size, buckets, true};
    uint64_t used = 0;
    /* The control byte of a full bucket has its top bit clear. */
    for (uint64_t i = 0; i < buckets; i++)
        used += !(walker_word(walker, pointer->value + align_down(i, 8)) >> (i % 8 * 8 + 7) & 1);
    claim(walker, pointer, node, contents);
    count_elements(walker, pointer, used);
    /* A table is at least half full when it has grown. */
    if (4 * used < buckets)
        count_unused(walker, pointer,
                     (struct range){contents.address + used * size, pointer->value});
    enqueue(walker, pointer, node, contents, true)->control = pointer->value + buckets - 1;
    return true;
}

static bool follow_object(struct walker *walker, const struct pointer *pointer, uint32_t type,
                          uint64_t offset)
{
    struct contents contents = {plans_get(walker->plans, type), pointer->value + offset, 1, true};
    struct graph_node node;
    if (!type || !find_free(walker, pointer->value, &node) || node.range.start != pointer->value ||
        offset >= MIN_PAGE_BYTES || offset + contents.plan->type->size > range_size(node.range))
        return false;
    claim(walker, pointer, node, contents);
    enqueue(walker, pointer, node, contents, true);
    return true;
}

/* Rust's DWARF has a variable for each vtable, whose third word is the object's alignment. */
static bool follow_dynamic(struct walker *walker, const struct pointer *pointer)
{
    enum { ALIGNMENT = 16 };
    struct debug_info *info = walker->plans->info;
    uint64_t vtable = other_word(walker, pointer, 0);
    const struct debug_variable *variable = debug_global_at(info, vtable);
    return variable &&
           follow_object(walker, pointer, debug_type_at(info, variable->type)->target,
                         pointer->slot->is_counted
                             ? MAX(RUST_COUNTS, memory_word(&walker->cursor.snapshot->memory,
                                                            vtable + ALIGNMENT))
                             : 0);
}

/* The manager is a member of a template whose last argument is the closure. A closure of one or two
 * raw pointers is kept within the std::function, and any other in a block. */
static bool follow_closure(struct walker *walker, const struct pointer *pointer)
{
    enum { LOCAL_BYTES = 16 };
    struct debug_info *info = walker->plans->info;
    const struct debug_type *handler =
        debug_type_at(info, debug_class_of_function(info, other_word(walker, pointer, 0)));
    if (!handler->parameters.count)
        return false;
    const struct plan *plan =
        plans_get(walker->plans, (uint32_t)*VECTOR_LAST(&handler->parameters));
    bool is_local = plan->type->size <= LOCAL_BYTES;
    VECTOR_EACH (slot, &plan->slots)
        is_local &= slot->hold != HOLD_OWNING;
    return !is_local && follow_object(walker, pointer, plan->type->number, 0);
}

bool follow_slot(struct walker *walker, const struct pointer *pointer)
{
    switch (pointer->slot->kind) {
    case SLOT_POINTER:
        return follow_pointer(walker, pointer);
    case SLOT_VECTOR:
        return follow_vector(walker, pointer);
    case SLOT_SLICE:
    case SLOT_OLD_RING:
        return follow_slice(walker, pointer);
    case SLOT_BOOST_RING:
        return follow_ring(walker, pointer);
    case SLOT_GNU_DEQUE:
    case SLOT_LLVM_DEQUE:
        return follow_deque(walker, pointer);
    case SLOT_TABLE:
        return follow_table(walker, pointer);
    case SLOT_DYNAMIC:
        return follow_dynamic(walker, pointer);
    case SLOT_CLOSURE:
        return follow_closure(walker, pointer);
    default:
        return false;
    }
}
