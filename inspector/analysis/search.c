#include "inspector/analysis/search.h"

#include "base/progress.h"
#include "inspector/analysis/team.h"

enum { SMALLEST_BLOCK = 24, NARROW_LEVEL = 1024, LOOKAHEAD = 12, PROGRESS_STEP = 1 << 16 };
/* Visits that make it worth starting threads, and waking one. */
enum { WORTH_A_TEAM = 1 << 14, WORTH_AN_OFFER = 1 << 12 };

static const struct owner *owner_at(const struct search *search, uint32_t place)
{
    const struct ownership *ownership = search->ownership;
    return &ownership->roots.owners.items[ownership->places.list.items[place & ~PENDING].owner];
}

void search_hold_weakly(struct search *search, uint32_t node, struct link link, struct entry entry)
{
    struct search *lead = search->lead ? search->lead : search;
    uint32_t place = search->links[node].place;
    if ((place && (!(place & PENDING) || owner_at(search, place)->rank <= search->rank)) ||
        !__atomic_compare_exchange_n(&search->links[node].place, &place, link.place | PENDING,
                                     false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    search->links[node].holder = link.holder;
    search->pending[__atomic_fetch_add(&lead->pending_count, 1, __ATOMIC_RELAXED)] = entry;
}

/*
 * A large mapping is an easy target for junk, and the kernel may have merged it with libc's own.
 * So only the program's globals can claim one by a weak pointer. The JVM keeps the start of each
 * of its blocks, or one that it has aligned, and has junk in plenty.
 */
static bool may_claim_weakly(const struct search *search, uint32_t node, uint64_t offset)
{
    return search->mode != MODE_STRONG && (search->rank != RANK_JVM || offset <= PAGE_BYTES) &&
           (!graph_mapping(&search->ownership->graph, node) || search->rank == RANK_GLOBAL);
}

/*
 * malloc leaves its links behind in the blocks that it hands out, and one of them can hide a whole
 * lost list. A link points at a header, which is also the last word of the block before. A program
 * points there only for a hook at the end of a structure: from the same hook in another one, or
 * from a table that has nothing else.
 */
static bool is_hook(const struct search *search, const struct holder *holder, uint64_t address)
{
    enum { LINK_BYTES = 32, WINDOW = 64 };
    const struct graph *graph = &search->ownership->graph;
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

/*
 * Blocks that were allocated together mostly point at each other, so the search drifts through
 * memory, too unevenly for the processor to see. On a new page next to a recent one, this asks for
 * all of a page further on, with its part of the index and its links.
 */
static void prefetch_drift(struct search *search, uint64_t start, const struct link *link)
{
    enum { COUNT = ARRAY_SIZE(search->recent_pages), PAGES_AHEAD = 3, LINE = 64 };
    uint32_t page = (uint32_t)(start / PAGE_BYTES), *recent = search->recent_pages;
    uint32_t skew = (uint32_t)(start >> 26) * 37;
    if (recent[(page + skew) % COUNT] == page)
        return;
    recent[(page + skew) % COUNT] = page;
    int64_t way = (recent[(page + skew - 1) % COUNT] == page - 1) -
                  (recent[(page + skew + 1) % COUNT] == page + 1);
    const struct graph_zone *zone = search->pointers.zone;
    uint64_t ahead = align_down(start, PAGE_BYTES) + (uint64_t)(way * PAGES_AHEAD) * PAGE_BYTES;
    if (!way || !zone->span ||
        !range_contains(range_intersect(zone->range, zone->extent.range), ahead))
        return;
    heap_span_prefetch(zone->span, ahead);
    for (int64_t line = 8; line < 20; line++)
        __builtin_prefetch((const char *)((uintptr_t)link + (uint64_t)(way * line * LINE)), 1);
    uintptr_t bytes = (uintptr_t)zone->extent.bytes + (ahead - zone->extent.range.start);
    for (uint64_t offset = 0; offset < PAGE_BYTES; offset += LINE)
        __builtin_prefetch((const char *)(bytes + offset), 0, 2);
}

static void take_pointer(struct search *search, const struct holder *holder, uint64_t address,
                         uint64_t value, uint32_t node, uint64_t start)
{
    struct link *link = &search->links[node];
    uint64_t offset = value - start;
    bool weak = offset >= GRAPH_STRONG_BYTES;
    if (search->guarded.end &&
        range_contains(search->guarded, memory_word(&search->nodes.cursor.snapshot->memory, start)))
        return;
    if (offset >= SMALLEST_BLOCK - 8) {
        uint64_t end = graph_candidate_end(&search->pointers, start);
        const struct heap *heap = search->ownership->graph.heap;
        bool is_in_block = holder->node < heap->block_count && !heap->unreadable;
        /* An allocator that counts down keeps only the end. On a stack, that is left by a loop. */
        if (value > end || (value == end && search->rank != RANK_GLOBAL))
            return;
        if (value + 8 == end && is_in_block && !is_hook(search, holder, address))
            return;
        weak |= value + 8 >= end;
    }
    struct entry entry = {start / 8,
                          holder->has_fields ? address - holder->range.start : FIELD_ELEMENT, weak};
    if (search->mode == MODE_REFERRED) {
        link->holder |= node != holder->node;
    } else if (!weak || search->mode == MODE_LOST) {
        /* Two of a team may both get here, and then both visit it, which does no harm. */
        __atomic_store_n(&link->place, holder->place, __ATOMIC_RELAXED);
        __atomic_store_n(&link->holder, holder->node, __ATOMIC_RELAXED);
        search_enqueue(search, entry);
        if (search->next_count <= NARROW_LEVEL) {
            graph_candidate_prefetch(&search->pointers, start);
            prefetch_drift(search, start, link);
        }
    } else if (may_claim_weakly(search, node, offset)) {
        search_hold_weakly(search, node, (struct link){holder->place, holder->node}, entry);
    }
}

/* A lost block was taken for the first of its group, but a later group turns out to hold it. */
static void demote_leader(struct search *search, const struct holder *holder, uint64_t value)
{
    struct graph_node node;
    if (graph_find(&search->pointers, value, &node) && node.number != search->leader &&
        ownership_owner_of(search->ownership, node.number) == search->ownership->lost_owner)
        search->links[node.number].holder = holder->node;
}

/* A Java object has this node, and a global of the native code leads to it too. */
static void note_rival(struct search *search, const struct holder *holder, uint32_t node)
{
    struct ownership *ownership = search->ownership;
    const struct owner *rival = owner_at(search, holder->place);
    if (!rival->is_java && !rival->is_unnamed && !graph_mapping(&ownership->graph, node))
        claims_add_rival(ownership->claims, node, ownership_owner_of(ownership, node),
                         (uint32_t)(rival - ownership->roots.owners.items));
}

static ALWAYS_INLINE void take_candidate(struct search *search, const struct holder *holder,
                                         uint64_t address, uint64_t value, uint32_t node,
                                         uint64_t start)
{
    const struct link *link = &search->links[node];
    if (!link->place || (link->place & PENDING))
        take_pointer(search, holder, address, value, node, start);
    else if (link->holder != search->watched)
        return;
    else if (search->mode == MODE_LOST)
        demote_leader(search, holder, value);
    else if (value - start < SMALLEST_BLOCK)
        note_rival(search, holder, node);
}

static ALWAYS_INLINE void take_word(struct search *search, const struct holder *holder,
                                    uint64_t address, uint64_t value)
{
    uint32_t node;
    uint64_t start;
    if (graph_candidate(&search->pointers, value, &node, &start))
        take_candidate(search, holder, address, value, node, start);
}

/*
 * Where many pointers lead anywhere, as in a hash table or a wide level of the search, each costs
 * up to three cache misses in a row. These two start them early, so that they overlap.
 */
static ALWAYS_INLINE void prefetch_index(struct search *search, uint64_t address)
{
    const struct graph_zone *zone = graph_zone(&search->pointers, address);
    if (zone && zone->span)
        heap_span_prefetch(zone->span, address);
}

static ALWAYS_INLINE void prefetch_node(struct search *search, uint64_t address, bool with_contents)
{
    uint32_t node;
    uint64_t start;
    if (!graph_candidate(&search->pointers, address, &node, &start))
        return;
    __builtin_prefetch(&search->links[node], 1);
    if (with_contents)
        graph_candidate_prefetch(&search->pointers, start);
}

static void prefetch_targets(struct search *search, const uint8_t *words, uint64_t candidates)
{
    for (uint64_t mask = candidates; mask; mask &= mask - 1)
        prefetch_index(search, load_word(words + 8 * (size_t)__builtin_ctzll(mask)));
    for (uint64_t mask = candidates; mask; mask &= mask - 1)
        prefetch_node(search, load_word(words + 8 * (size_t)__builtin_ctzll(mask)), false);
}

static ALWAYS_INLINE void scan(struct search *search, const struct holder *holder,
                               struct range range)
{
    const struct range bounds = search->ownership->graph.bounds;
    for (struct range part; cursor_next(&search->nodes.cursor, &range, &part);) {
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += UINT64_C(64) * 8) {
            const uint8_t *words = cursor_at(&search->nodes.cursor, at);
            uint64_t mask = search->sieve(words, MIN((part.end - at) / 8, 64), bounds);
            if (__builtin_popcountll(mask) > LOOKAHEAD)
                prefetch_targets(search, words, mask);
            for (; mask; mask &= mask - 1) {
                uint64_t offset = 8 * (uint64_t)__builtin_ctzll(mask);
                take_word(search, holder, at + offset, load_word(words + offset));
            }
        }
    }
}

/*
 * Files and shared memory have findings of their own. They count here only for a Java object,
 * which alone keeps its buffer mapped, and by what is resident.
 */
static struct tally tally_of_mapping(const struct search *search,
                                     const struct graph_mapping *mapping, struct link link)
{
    const struct ownership *ownership = search->ownership;
    uint64_t bytes = range_size(mapping->range);
    uint64_t resident = cursor_resident_bytes(&search->nodes.cursor, mapping->range);
    if (mapping->region->kind != KIND_ANONYMOUS) {
        resident = link.holder == JAVA_HOLDER ? resident : 0;
        return (struct tally){0, resident, resident, .file_bytes = resident};
    }
    return ownership_counts_mappings(ownership, ownership->places.list.items[link.place].owner)
               ? (struct tally){0, bytes, resident, bytes, resident, 0}
               : (struct tally){0};
}

static void visit(struct search *search, struct entry entry)
{
    struct ownership *ownership = search->ownership;
    struct graph_node node;
    if (!graph_find(&search->nodes, search_start_of(entry), &node))
        return;
    struct link *link = &search->links[node.number];
    if (search->team) {
        scan(search, &(struct holder){node.number, link->place, node.range, false}, node.range);
        return;
    }
    const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node.number);
    uint64_t size = range_size(node.range);
    struct step_key key = {
        link->place,
        mapping ? ownership_type_of_mapping(mapping)
                : types_of_block(ownership->types, &search->nodes.cursor, node.range),
        size, entry.field, entry.weak};
    link->place = places_find(&ownership->places, &key);
    struct tally *own = &ownership->places.list.items[link->place].own;
    if (mapping) {
        struct tally tally = tally_of_mapping(search, mapping, *link);
        tally_add(own, &tally);
    } else {
        own->blocks++;
        own->bytes += size;
        own->resident_bytes += cursor_resident_bytes(&search->nodes.cursor, node.range);
    }
    bool has_fields = size <= (key.type >= TYPE_FIRST_CLASS ? FIELD_ELEMENT : LARGEST_STRUCTURE);
    if (entry.field != FIELD_OF_POOL)
        scan(search, &(struct holder){node.number, link->place, node.range, has_fields},
             ownership_pointer_part(ownership, node.range));
}

/*
 * A visit is one long chain of loads. So small blocks go through each stage of it together, and
 * their chains overlap. Only the last stage changes anything, and it keeps their order.
 */
enum { BATCH = 32, SMALL_BYTES = 512, FEW_POINTERS = 4 };

struct staged {
    const uint8_t *bytes; /* NULL if it takes a plain visit */
    uint64_t start, size, mask;
    uint32_t node, type;
    struct {
        const struct graph_zone *zone;
        uint64_t start;
        uint32_t node;
    } targets[FEW_POINTERS];
};

static ALWAYS_INLINE void stage_block(struct search *search, uint64_t start, struct staged *out)
{
    const struct graph_zone *zone = graph_zone(&search->nodes, start);
    out->bytes = NULL;
    if (!zone || !zone->span || !zone->extent.resident || start - 8 < zone->extent.range.start ||
        start + SMALL_BYTES > zone->extent.range.end ||
        !heap_span_candidate(zone->span, start, &out->node, &out->start))
        return;
    const uint8_t *bytes = zone->extent.bytes + (start - zone->extent.range.start);
    out->size = align_down(load_word(bytes - 8), HEAP_GRANULE) - 8;
    out->bytes = out->size <= SMALL_BYTES && out->start == start ? bytes : NULL;
}

static ALWAYS_INLINE void stage_targets(struct search *search, struct staged *block)
{
    if (__builtin_popcountll(block->mask) > FEW_POINTERS) {
        block->bytes = NULL;
        return;
    }
    size_t count = 0;
    for (uint64_t mask = block->mask; mask; mask &= mask - 1, count++) {
        __auto_type target = &block->targets[count];
        bool found = graph_candidate(&search->pointers,
                                     load_word(block->bytes + 8 * (size_t)__builtin_ctzll(mask)),
                                     &target->node, &target->start);
        target->zone = found ? search->pointers.zone : NULL;
        if (found)
            __builtin_prefetch(&search->links[target->node], 1);
    }
    block->type =
        search->team ? 0 : types_of_bytes(search->ownership->types, block->bytes, block->size);
}

static ALWAYS_INLINE void visit_staged(struct search *search, struct entry entry,
                                       const struct staged *block)
{
    struct places *places = &search->ownership->places;
    struct link *link = &search->links[block->node];
    if (!search->team) {
        link->place = places_find(places, &(struct step_key){link->place, block->type, block->size,
                                                             entry.field, entry.weak});
        struct tally *own = &places->list.items[link->place].own;
        own->blocks++;
        own->bytes += block->size;
        own->resident_bytes += block->size;
    }
    struct holder holder = {block->node,
                            link->place,
                            {block->start, block->start + block->size},
                            block->size <= LARGEST_STRUCTURE || block->type >= TYPE_FIRST_CLASS};
    size_t count = 0;
    for (uint64_t mask = block->mask; mask; mask &= mask - 1, count++) {
        uint64_t offset = 8 * (uint64_t)__builtin_ctzll(mask);
        if ((search->pointers.zone = block->targets[count].zone))
            take_candidate(search, &holder, block->start + offset, load_word(block->bytes + offset),
                           block->targets[count].node, block->targets[count].start);
    }
}

static void visit_batch(struct search *search, const struct entry *entries, ptrdiff_t direction,
                        ptrdiff_t count)
{
    const struct range bounds = search->ownership->graph.bounds;
    struct staged blocks[BATCH];
    for (ptrdiff_t i = 0; i < count; i++)
        stage_block(search, search_start_of(entries[i * direction]), &blocks[i]);
    for (struct staged *block = blocks; block < blocks + count; block++)
        if (block->bytes)
            block->mask = search->sieve(block->bytes, block->size / 8, bounds);
    for (struct staged *block = blocks; block < blocks + count; block++)
        if (block->bytes)
            stage_targets(search, block);
    for (ptrdiff_t i = 0; i < count; i++) {
        if (blocks[i].bytes)
            visit_staged(search, entries[i * direction], &blocks[i]);
        else
            visit(search, entries[i * direction]);
    }
}

void search_take(struct search *search, const struct holder *holder, uint64_t value)
{
    take_word(search, holder, 0, value);
}

void search_scan(struct search *search, const struct holder *holder, struct range range)
{
    scan(search, holder, range);
}

void search_spread(struct search *search)
{
    uint64_t before = search->visited;
    while (search->next_count && !search->interrupted) {
        if (search->team && !search->lead &&
            search->visited - before + search->next_count >= WORTH_A_TEAM) {
            team_spread(search->team, search);
            return;
        }
        struct entry *level = search->next_level;
        ptrdiff_t direction = search->direction, count = (ptrdiff_t)search->next_count;
        search->next_level = search->level;
        search->level = level;
        search->direction = -direction;
        search->next_count = 0;
        for (ptrdiff_t i = 0; i < count && !search->interrupted; i += BATCH) {
            if (search->lead && search->visited - before >= WORTH_AN_OFFER && count - i > 1) {
                count -= (ptrdiff_t)team_offer(search->team, level + i * direction, direction,
                                               (size_t)(count - i));
                before = search->visited;
            }
            for (ptrdiff_t next = i + BATCH;
                 count > NARROW_LEVEL && next < MIN(i + 2L * BATCH, count); next++)
                prefetch_node(search, search_start_of(level[next * direction]), true);
            uint64_t size = (uint64_t)MIN(count - i, BATCH);
            visit_batch(search, level + i * direction, direction, (ptrdiff_t)size);
            if ((search->visited += size) % PROGRESS_STEP < size)
                search->interrupted = !progress_advance(PROGRESS_STEP);
        }
    }
}
