#include "inspector/ownership/search/take.h"

static const struct owner *owner_at(const struct search *search, uint32_t path_step)
{
    const struct ownership *ownership = search->ownership;
    return &ownership->roots.owners
                .items[ownership->path_tree.list.items[path_step & ~PENDING].owner];
}

void search_hold_weakly(struct search *search, uint32_t node, struct link link, struct entry entry)
{
    struct search *lead = search->lead ? search->lead : search;
    struct link before = search_link(search, node);
    link.path_step |= PENDING;
    /* If the halves were written apart, another thread could take the holder for a summary. */
    if ((before.path_step && (!(before.path_step & PENDING) ||
                              owner_at(search, before.path_step)->rank <= search->rank)) ||
        !__atomic_compare_exchange(&search->links[node], &before, &link, false, __ATOMIC_RELAXED,
                                   __ATOMIC_RELAXED))
        return;
    search->pending[__atomic_fetch_add(&lead->pending_count, 1, __ATOMIC_RELAXED)] = entry;
}

/*
 * A pointer into the middle of a mapping says nothing about the rest of it, so it claims none. A
 * runtime has many numbers that look like pointers, and keeps the start of each of its blocks or an
 * aligned address just after it.
 */
static bool may_claim_weakly(const struct search *search, uint32_t node, uint64_t offset)
{
    const struct graph_mapping *mapping = graph_mapping(&search->ownership->graph, node);
    return search->mode != MODE_STRONG &&
           (search->rank != RANK_RUNTIME ||
            offset <= search->nodes.cursor.snapshot->memory.page_bytes) &&
           (!mapping || (search->rank == RANK_GLOBAL && mapping->region->kind != KIND_ANONYMOUS));
}

/*
 * Blocks that were allocated together mostly point at each other, so the search drifts through
 * memory. It does so too unevenly for the processor's own prefetching. When it enters a page next
 * to a recent one, this prefetches a page further on, with its part of the index and its links.
 */
static void prefetch_drift(struct search *search, uint64_t start, const struct link *link)
{
    enum { COUNT = ARRAY_SIZE(search->recent_pages), PAGES_AHEAD = 3, LINE = 64 };
    uint32_t page = (uint32_t)(start / MIN_PAGE_BYTES), *recent = search->recent_pages;
    uint32_t skew = (uint32_t)(start >> 26) * 37;
    if (recent[(page + skew) % COUNT] == page)
        return;
    recent[(page + skew) % COUNT] = page;
    int64_t way = (recent[(page + skew - 1) % COUNT] == page - 1) -
                  (recent[(page + skew + 1) % COUNT] == page + 1);
    const struct graph_zone *zone = search->pointers.zone;
    uint64_t ahead =
        align_down(start, MIN_PAGE_BYTES) + (uint64_t)(way * PAGES_AHEAD) * MIN_PAGE_BYTES;
    if (!way || !zone->run ||
        !range_contains(range_intersect(zone->range, zone->extent.range), ahead))
        return;
    heap_run_prefetch(zone->run, ahead);
    for (int64_t line = 8; line < 20; line++)
        __builtin_prefetch((const char *)((uintptr_t)link + (uint64_t)(way * line * LINE)), 1);
    uintptr_t bytes = (uintptr_t)zone->extent.bytes + (ahead - zone->extent.range.start);
    for (uint64_t offset = 0; offset < MIN_PAGE_BYTES; offset += LINE)
        __builtin_prefetch((const char *)(bytes + offset), 0, 2);
}

/*
 * Without headers, the end of one block is the start of the next. A std::vector has the start of
 * its block, the end of its elements and the end of its block in a row, and the last two hold
 * nothing.
 */
static bool is_end_of_vector(struct search *search, const struct holder *holder, uint64_t address,
                             uint64_t value)
{
    const struct graph_zone *zone = search->pointers.zone;
    struct cursor *cursor = &search->nodes.cursor;
    uint64_t before, earlier = 0, after = 0;
    if (address < holder->range.start + 8 || !cursor_read_word(cursor, address - 8, &before) ||
        before > value || !before)
        return false;
    if (address >= holder->range.start + 16)
        cursor_read_word(cursor, address - 16, &earlier);
    if (address + 16 <= holder->range.end)
        cursor_read_word(cursor, address + 8, &after);
    uint64_t start = after == value && before < value ? before : earlier;
    if (zone->run && value > zone->range.start)
        return start <= before && value - start == zone->run->slot_bytes;
    struct graph_node node;
    bool is_end = start <= before && graph_find(&search->pointers, value - 1, &node) &&
                  node.range.start == start;
    search->pointers.zone = zone;
    return is_end;
}

/* The end of a string that was written over an old pointer leaves that pointer's upper bytes. The
 * word then points at some block nearby. */
static bool ends_string(struct search *search, const struct holder *holder, uint64_t address)
{
    const struct path_step *step = &search->ownership->path_tree.list.items[holder->path_step];
    uint64_t before;
    return search->mode == MODE_HELD && step->key.type == TYPE_STRING && step->native_depth &&
           cursor_read_word(&search->nodes.cursor, address - 8, &before) &&
           !memchr(&before, 0, sizeof before);
}

/*
 * A compiler's thread fills and frees many chunks, so a block that malloc has reused often has an
 * old pointer to one. That would take the whole arena, since the thread's stack has a low rank.
 */
static bool is_runtimes_chunk(struct search *search, uint32_t node, uint64_t start)
{
    enum { LONGEST_HEADER = 32 };
    if (!search->guarded.end)
        return false;
    uint64_t length = search->ownership->references.regions->managed->runtime->chunk_length;
    return length &&
           graph_candidate_end(&search->pointers, node, start) - start - length <= LONGEST_HEADER &&
           memory_word(&search->nodes.cursor.snapshot->memory, start + 8) == length;
}

void take_pointer(struct search *search, const struct holder *holder, uint64_t address,
                  uint64_t value, uint32_t node, uint64_t start)
{
    struct link *link = &search->links[node];
    uint64_t offset = value - start;
    bool weak = offset >= GRAPH_STRONG_BYTES;
    if (search->guarded.end &&
        range_contains(search->guarded,
                       memory_word(&search->nodes.cursor.snapshot->memory, start))) {
        /* It may be a part of a block that an object surely owns, with no other pointer to it. */
        if (search->ownership->claims->has_sure && !weak)
            search_hold_weakly(search, node, (struct link){holder->path_step, holder->node},
                               entry_make(start, FIELD_ELEMENT, false));
        return;
    }
    if (search->guide && map_get(&search->guide->ignored_words, address) != MAP_ABSENT)
        return;
    const struct heap_run *run = search->pointers.zone->run;
    bool has_header = run && run->has_long_blocks;
    if (!offset && !has_header && is_end_of_vector(search, holder, address, value))
        return;
    if (offset >= SMALLEST_BLOCK - 8 && (!run || has_header)) {
        uint64_t end = graph_candidate_end(&search->pointers, node, start);
        const struct heap *heap = search->ownership->graph.heap;
        /* A pool that allocates downward keeps only its end. On a stack, a loop has left that. */
        if (value > end || (value == end && search->rank != RANK_GLOBAL))
            return;
        bool may_be_link = value + 8 >= end && !(run && run->sizes);
        if (may_be_link && value + 8 == end && holder->node < heap->block_count &&
            heap_is_stale_link(heap, holder->range, address))
            return;
        weak |= may_be_link;
    }
    struct entry entry =
        entry_make(start, holder->has_fields ? address - holder->range.start : FIELD_ELEMENT, weak);
    if (!weak && (ends_string(search, holder, address) || is_runtimes_chunk(search, node, start)) &&
        node < search->ownership->graph.heap->block_count)
        entry = entry_make(start, FIELD_STALE, weak = true);
    if (search->mode == MODE_REFERRED) {
        link->holder |= node != holder->node;
    } else if (!weak || search->mode == MODE_LOST) {
        struct summed block = {
            node, take_claim(search, node, (struct link){holder->path_step, holder->node}),
            entry_field(entry)};
        if (entry_fits(block)) {
            take_enqueue(search, block);
            return;
        }
        search_enqueue(search, entry);
        if (search->next_count <= NARROW_LEVEL) {
            graph_candidate_prefetch(&search->pointers, start);
            if (!search->summaries.are_nearly_all)
                prefetch_drift(search, start, link);
        }
    } else if (may_claim_weakly(search, node, offset)) {
        search_hold_weakly(search, node, (struct link){holder->path_step, holder->node}, entry);
    }
}

/* A lost block was taken for the first of its group, but a later group turns out to hold it. */
void take_leader(struct search *search, const struct holder *holder, uint64_t value)
{
    struct graph_node node;
    if (graph_find(&search->pointers, value, &node) && node.number != search->leader &&
        ownership_owner_of(search->ownership, node.number) == search->ownership->lost_owner)
        search->links[node.number].holder = holder->node;
}

/* A managed object has this node, and a global of the native code leads to it too. */
void take_rival(struct search *search, const struct holder *holder, uint32_t node)
{
    struct ownership *ownership = search->ownership;
    const struct owner *rival = owner_at(search, holder->path_step);
    if (!rival->is_managed && rival->identity.kind != IDENTITY_UNNAMED_WORDS &&
        !graph_mapping(&ownership->graph, node))
        claims_add_rival(ownership->claims, node, ownership_owner_of(ownership, node),
                         (uint32_t)(rival - ownership->roots.owners.items));
}

/* Random data can pass for a tagged pointer, so such a pointer is weak. */
void take_tagged(struct search *search, const struct holder *holder, uint64_t address,
                 uint64_t value)
{
    struct graph_node node;
    if (!graph_find_tagged(&search->pointers, value, &node))
        return;
    if (search->mode == MODE_HELD)
        search_hold_weakly(search, node.number, (struct link){holder->path_step, holder->node},
                           entry_make(node.range.start, FIELD_TAGGED, true));
    else if (search->mode != MODE_STRONG)
        take_candidate(search, holder, address, node.range.start, node.number, node.range.start);
}
