/*
 * A node's link says how far it has got. Its place is 0 until something points at it; the holder's
 * place with PENDING while that is only a weak pointer; the holder's place once it is queued; and
 * its own once it has been visited.
 */
#include "inspector/analysis/marker.h"

#include "base/progress.h"

#define PENDING (UINT32_C(1) << 31)

enum {
    SMALLEST_BLOCK = 24,
    /* In a larger holder without a class, pointers are taken for the elements of an array. */
    LARGEST_STRUCTURE = 256,
    NARROW_LEVEL = 1024,
    LOOKAHEAD = 12,
    PROGRESS_STEP = 1 << 16,
};

/* A node that waits for its visit: its start, the field that leads to it, and whether weakly. */
struct entry {
    uint64_t word : 48;
    uint64_t field : 15;
    uint64_t weak : 1;
};

/* What is being read for pointers. */
struct holder {
    uint32_t node, place;
    struct range range;
    bool has_fields;
};

enum mode {
    MODE_HELD,
    MODE_REFERRED, /* only notes which of the unreached blocks another one points at */
    MODE_LOST,
};

struct marker {
    struct ownership *ownership;
    struct link *links;
    struct graph_reader pointers, nodes; /* one for what a node points at, one for the node */
    enum mode mode;
    enum rank rank;
    uint32_t leader; /* the lost block that is being followed */

    /* One level of the search grows from each end, so only its width is ever touched. */
    struct entry *level, *next_level;
    ptrdiff_t direction; /* of the next level */
    size_t next_count;

    struct entry *pending; /* in the order of their holders' ranks */
    size_t pending_count;
    uint64_t visited;
    bool interrupted;
};

static uint64_t start_of(struct entry entry)
{
    return (uint64_t)entry.word * 8;
}

static void enqueue(struct marker *marker, struct entry entry)
{
    marker->next_level[(ptrdiff_t)marker->next_count++ * marker->direction] = entry;
}

static const struct owner *owner_at(const struct marker *marker, uint32_t place)
{
    const struct ownership *ownership = marker->ownership;
    return &ownership->roots.owners.items[ownership->places.list.items[place & ~PENDING].owner];
}

/*
 * A large mapping is an easy target for junk, and the kernel may have merged it with libc's own.
 * So only the program's globals can claim one by a weak pointer.
 */
static bool may_claim_weakly(const struct marker *marker, uint32_t node)
{
    const struct link *link = &marker->links[node];
    if (link->place && owner_at(marker, link->place)->rank <= marker->rank)
        return false;
    return !graph_mapping(&marker->ownership->graph, node) || marker->rank == RANK_GLOBAL;
}

/*
 * malloc leaves its links behind in the blocks that it hands out, and one of them can hide a whole
 * lost list. A link points at a header, which is also the last word of the block before. A program
 * points there only for a hook at the end of a structure: from the same hook in another one, or
 * from a table that has nothing else.
 */
static bool is_hook(const struct marker *marker, const struct holder *holder, uint64_t address)
{
    enum { LINK_BYTES = 32, WINDOW = 64 };
    const struct graph *graph = &marker->ownership->graph;
    if (address + 8 == holder->range.end)
        return true;
    struct range window =
        range_intersect(holder->range, (struct range){address - WINDOW, address + WINDOW});
    bool beyond_links = false;
    for (uint64_t at = window.start; at < window.end; at += 8) {
        uint64_t word = memory_word(&graph->heap->snapshot->memory, at);
        if (word && (word % HEAP_GRANULE || !RANGE_FIND(&graph->heap->spans, word)))
            return false;
        beyond_links |= word && at >= holder->range.start + LINK_BYTES;
    }
    return beyond_links;
}

static void take_pointer(struct marker *marker, const struct holder *holder, uint64_t address,
                         uint64_t value, uint32_t node, uint64_t start)
{
    struct link *link = &marker->links[node];
    uint64_t offset = value - start;
    bool weak = offset >= GRAPH_STRONG_BYTES;
    if (offset >= SMALLEST_BLOCK - 8) {
        uint64_t end = graph_candidate_end(&marker->pointers, start);
        const struct heap *heap = marker->ownership->graph.heap;
        bool is_in_block = holder->node < heap->block_count && !heap->is_recorded;
        /* An allocator that counts down keeps only the end. On a stack, that is left by a loop. */
        if (value > end || (value == end && marker->rank != RANK_GLOBAL))
            return;
        if (value + 8 == end && is_in_block && !is_hook(marker, holder, address))
            return;
        weak |= value + 8 >= end;
    }
    struct entry entry = {start / 8,
                          holder->has_fields ? address - holder->range.start : FIELD_ELEMENT, weak};
    if (marker->mode == MODE_REFERRED) {
        link->holder |= node != holder->node;
    } else if (!weak || marker->mode == MODE_LOST) {
        *link = (struct link){holder->place, holder->node};
        enqueue(marker, entry);
        if (marker->next_count <= NARROW_LEVEL) {
            graph_candidate_prefetch(&marker->pointers, start);
            /* Blocks that were allocated together mostly point at each other. */
            __builtin_prefetch((const char *)link - 64, 1);
            __builtin_prefetch((const char *)link + 64, 1);
        }
    } else if (may_claim_weakly(marker, node)) {
        *link = (struct link){holder->place | PENDING, holder->node};
        marker->pending[marker->pending_count++] = entry;
    }
}

/* A lost block was taken for the first of its group, but a later group turns out to hold it. */
static void demote_leader(struct marker *marker, const struct holder *holder, uint64_t value)
{
    struct graph_node node;
    if (graph_find(&marker->pointers, value, &node) && node.number != marker->leader &&
        ownership_owner_of(marker->ownership, node.number) == marker->ownership->lost_owner)
        marker->links[node.number].holder = holder->node;
}

static ALWAYS_INLINE void take_word(struct marker *marker, const struct holder *holder,
                                    uint64_t address, uint64_t value)
{
    uint32_t node;
    uint64_t start;
    if (!graph_candidate(&marker->pointers, value, &node, &start))
        return;
    const struct link *link = &marker->links[node];
    if (!link->place || (link->place & PENDING))
        take_pointer(marker, holder, address, value, node, start);
    else if (marker->mode == MODE_LOST && link->holder == NO_HOLDER)
        demote_leader(marker, holder, value);
}

/*
 * A bit for each of COUNT words, at most 64, that may point at a node. It has no branch on their
 * values, so the loads do not wait for each other.
 */
static inline uint64_t find_candidates(const uint8_t *words, uint64_t count, struct range bounds)
{
    uint64_t mask = 0;
    while (count--)
        mask = 2 * mask + range_contains(bounds, load_word(words + 8 * count));
    return mask;
}

/*
 * Where many pointers lead anywhere, as in a hash table or a wide level of the search, each costs
 * up to three cache misses in a row. These two start them early, so that they overlap.
 */
static ALWAYS_INLINE void prefetch_index(struct marker *marker, uint64_t address)
{
    const struct graph_zone *zone = graph_zone(&marker->pointers, address);
    if (zone && zone->span)
        heap_span_prefetch(zone->span, address);
}

static ALWAYS_INLINE void prefetch_node(struct marker *marker, uint64_t address, bool with_contents)
{
    uint32_t node;
    uint64_t start;
    if (!graph_candidate(&marker->pointers, address, &node, &start))
        return;
    __builtin_prefetch(&marker->links[node], 1);
    if (with_contents)
        graph_candidate_prefetch(&marker->pointers, start);
}

static void prefetch_targets(struct marker *marker, const uint8_t *words, uint64_t candidates)
{
    for (uint64_t mask = candidates; mask; mask &= mask - 1)
        prefetch_index(marker, load_word(words + 8 * (size_t)__builtin_ctzll(mask)));
    for (uint64_t mask = candidates; mask; mask &= mask - 1)
        prefetch_node(marker, load_word(words + 8 * (size_t)__builtin_ctzll(mask)), false);
}

static ALWAYS_INLINE void scan(struct marker *marker, const struct holder *holder,
                               struct range range)
{
    const struct range bounds = marker->ownership->graph.bounds;
    for (struct range part; cursor_next(&marker->nodes.cursor, &range, &part);) {
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += UINT64_C(64) * 8) {
            const uint8_t *words = cursor_at(&marker->nodes.cursor, at);
            uint64_t mask = find_candidates(words, MIN((part.end - at) / 8, 64), bounds);
            if (__builtin_popcountll(mask) > LOOKAHEAD)
                prefetch_targets(marker, words, mask);
            for (; mask; mask &= mask - 1) {
                uint64_t offset = 8 * (uint64_t)__builtin_ctzll(mask);
                take_word(marker, holder, at + offset, load_word(words + offset));
            }
        }
    }
}

/* Only memory that is the program's own counts: files and shared memory have their own findings. */
static struct tally tally_of_mapping(const struct marker *marker,
                                     const struct graph_mapping *mapping, uint32_t place)
{
    const struct ownership *ownership = marker->ownership;
    if (mapping->region->kind != KIND_ANONYMOUS ||
        !ownership_counts_mappings(ownership, ownership->places.list.items[place].owner))
        return (struct tally){0};
    uint64_t bytes = range_size(mapping->range);
    uint64_t resident = cursor_resident_bytes(&marker->nodes.cursor, mapping->range);
    return (struct tally){0, bytes, resident, bytes, resident};
}

static void visit(struct marker *marker, struct entry entry)
{
    struct ownership *ownership = marker->ownership;
    struct graph_node node;
    if (!graph_find(&marker->nodes, start_of(entry), &node))
        return;
    struct link *link = &marker->links[node.number];
    const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node.number);
    uint64_t size = range_size(node.range);
    struct step_key key = {
        link->place,
        mapping ? TYPE_MAPPING
                : types_of_block(ownership->types, &marker->nodes.cursor, node.range),
        size, entry.field, entry.weak};
    link->place = places_find(&ownership->places, &key);
    struct tally *own = &ownership->places.list.items[link->place].own;
    if (mapping) {
        struct tally tally = tally_of_mapping(marker, mapping, link->place);
        tally_add(own, &tally);
    } else {
        own->blocks++;
        own->bytes += size;
        own->resident_bytes += cursor_resident_bytes(&marker->nodes.cursor, node.range);
    }
    bool has_fields = size <= (key.type >= TYPE_FIRST_CLASS ? FIELD_ELEMENT : LARGEST_STRUCTURE);
    scan(marker, &(struct holder){node.number, link->place, node.range, has_fields}, node.range);
    if (++marker->visited % PROGRESS_STEP == 0)
        marker->interrupted = !progress_advance(PROGRESS_STEP);
}

/* Visits all that is queued, and all that this leads to. */
static void spread(struct marker *marker)
{
    while (marker->next_count && !marker->interrupted) {
        struct entry *level = marker->next_level;
        ptrdiff_t direction = marker->direction, count = (ptrdiff_t)marker->next_count;
        marker->next_level = marker->level;
        marker->level = level;
        marker->direction = -direction;
        marker->next_count = 0;
        for (ptrdiff_t i = 0; i < count && !marker->interrupted; i++) {
            if (count > NARROW_LEVEL && i + 2 * (ptrdiff_t)LOOKAHEAD < count) {
                prefetch_index(marker, start_of(level[(i + 2 * (ptrdiff_t)LOOKAHEAD) * direction]));
                prefetch_node(marker, start_of(level[(i + LOOKAHEAD) * direction]), true);
            }
            visit(marker, level[i * direction]);
        }
    }
}

/*
 * Inside malloc and free, the chunk in hand is known only by its header. That is in a register, or
 * in a register's place on the stack once the thread has gone on to wait for a lock.
 */
static void scan_chunks_in_hand(struct marker *marker, const struct holder *holder,
                                const struct thread *thread)
{
    enum { SAVED_WORDS = 32 };
    const struct memory *memory = &marker->nodes.cursor.snapshot->memory;
    for (unsigned i = 0; i < REGISTER_COUNT + SAVED_WORDS; i++) {
        uint64_t value = i < REGISTER_COUNT
                             ? thread->registers.values[i]
                             : memory_word(memory, thread->registers.values[REGISTER_SP] +
                                                       8 * (uint64_t)(i - REGISTER_COUNT));
        /* It may head a fastbin that the thread has taken off its arena, to empty it. */
        struct graph_node node;
        for (uint32_t left = marker->ownership->graph.node_count;
             left && graph_find(&marker->pointers, value + HEAP_GRANULE, &node) &&
             node.range.start == value + HEAP_GRANULE;
             left--) {
            take_word(marker, holder, 0, node.range.start);
            value = heap_next_in_fastbin(marker->ownership->graph.heap, node.range);
        }
    }
}

static void scan_registers(struct marker *marker, const struct holder *holder,
                           const struct thread *thread)
{
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        take_word(marker, holder, 0, thread->registers.values[number]);
    VECTOR_EACH (value, &thread->other_words)
        take_word(marker, holder, 0, *value);
    if (heap_may_be_in_use_by(marker->ownership->graph.heap, thread))
        scan_chunks_in_hand(marker, holder, thread);
}

static void claim_from_roots(struct marker *marker)
{
    const struct roots *roots = &marker->ownership->roots;
    VECTOR_EACH (root, &roots->list) {
        if (roots->owners.items[root->owner].rank != marker->rank)
            continue;
        struct holder holder = {NO_HOLDER, places_of_owner(root->owner), root->range,
                                !root->thread && range_size(root->range) <= LARGEST_STRUCTURE};
        if (range_size(root->range))
            scan(marker, &holder, root->range);
        else if (root->thread)
            scan_registers(marker, &holder, root->thread);
    }
    spread(marker);
}

/* Lets the pending entries from FIRST to END claim their nodes, and then those that this adds. */
static void claim_weakly(struct marker *marker, size_t first, size_t end)
{
    size_t base = marker->pending_count;
    while (first < end && !marker->interrupted) {
        for (size_t i = first; i < end; i++) {
            uint32_t node;
            uint64_t start;
            if (graph_candidate(&marker->nodes, start_of(marker->pending[i]), &node, &start) &&
                (marker->links[node].place & PENDING)) {
                marker->links[node].place &= ~PENDING;
                enqueue(marker, marker->pending[i]);
            }
        }
        marker->pending_count = base;
        spread(marker);
        first = base;
        end = marker->pending_count;
    }
}

/* Makes a root of a node that nothing has reached. */
static void adopt(struct marker *marker, uint32_t node, uint64_t start, uint32_t owner)
{
    marker->links[node] = (struct link){places_of_owner(owner), NO_HOLDER};
    enqueue(marker, (struct entry){start / 8, FIELD_ELEMENT, false});
}

static void mark_held(struct marker *marker)
{
    const struct graph *graph = &marker->ownership->graph;
    size_t pending_ends[RANK_MAPPING + 1] = {0};
    for (marker->rank = 0; marker->rank < RANK_MAPPING; marker->rank++) {
        claim_from_roots(marker);
        pending_ends[marker->rank + 1] = marker->pending_count;
    }
    for (marker->rank = 0; marker->rank < RANK_MAPPING; marker->rank++)
        claim_weakly(marker, pending_ends[marker->rank], pending_ends[marker->rank + 1]);

    marker->pending_count = 0;
    for (uint32_t node = graph->heap->block_count; node < graph->node_count; node++)
        if (!marker->links[node].place)
            adopt(marker, node, graph_mapping(graph, node)->range.start,
                  marker->ownership->mappings_owner);
    spread(marker);
    claim_weakly(marker, 0, marker->pending_count);
}

/* First the blocks that nothing points at, then one of each ring: those are lost directly. */
static void mark_lost(struct marker *marker)
{
    const struct heap *heap = marker->ownership->graph.heap;
    enum { PASS_REFERRED, PASS_UNREFERRED, PASS_RINGS, PASS_COUNT };
    for (int pass = 0; pass < PASS_COUNT && marker->visited < marker->ownership->graph.node_count;
         pass++) {
        marker->mode = pass == PASS_REFERRED ? MODE_REFERRED : MODE_LOST;
        struct heap_iterator iterator = heap_iterate(heap);
        for (uint32_t node = 0; node < heap->block_count && !marker->interrupted; node++) {
            const struct link *link = &marker->links[node];
            if (link->place || (pass == PASS_UNREFERRED && link->holder))
                continue;
            struct block block = heap_advance(&iterator, node);
            if (pass == PASS_REFERRED) {
                scan(marker, &(struct holder){.node = node, .range = block.range}, block.range);
                continue;
            }
            marker->leader = node;
            adopt(marker, node, block.range.start, marker->ownership->lost_owner);
            spread(marker);
        }
    }
}

struct error *marker_run(struct ownership *ownership, struct workspace *workspace)
{
    const struct graph *graph = &ownership->graph;
    uint64_t count = graph->node_count + UINT64_C(1);
    void *links = NULL, *queue = NULL, *pending = NULL;
    struct error *error = workspace_allocate(workspace, count * sizeof(struct link), &links);
    if (!error)
        error = workspace_allocate(workspace, count * sizeof(struct entry), &queue);
    /* A node waits there a second time if a better rank finds it late. */
    if (!error)
        error = workspace_allocate(workspace, 2 * count * sizeof(struct entry), &pending);
    if (!error) {
        struct marker marker = {ownership,
                                ownership->links = links,
                                graph_reader_begin(graph),
                                graph_reader_begin(graph),

                                .level = (struct entry *)queue + count - 1,
                                .next_level = queue,
                                .direction = 1,
                                .pending = pending};
        progress_begin("Following pointers", count);
        mark_held(&marker);
        mark_lost(&marker);
        error = progress_end();
    }
    workspace_release(workspace, queue);
    workspace_release(workspace, pending);
    if (error)
        workspace_release(workspace, links);
    return error;
}
