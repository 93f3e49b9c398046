#include "inspector/ownership/search.h"

#include "base/progress.h"
#include "inspector/ownership/structures.h"

/* A block with a header has at least this much, so a pointer to its first words needs no check. */
enum { SMALLEST_BLOCK = 24 };
enum { NARROW_LEVEL = 1024, LOOKAHEAD = 12, PROGRESS_STEP = 1 << 16 };
/* How many visits make it worth starting threads, and worth waking one. */
enum { WORTH_THREADS = 1 << 14, WORTH_AN_OFFER = 1 << 12 };

/* gcc builds a literal's bit fields on the stack, and reading them back stalls the processor. */
union entry_bits {
    uint64_t bits;
    struct entry entry;
};

static ALWAYS_INLINE struct entry make_entry(uint64_t start, uint64_t field, uint64_t weak)
{
    return (union entry_bits){start / 8 | (field & FIELD_ELEMENT) << 47 | weak << 62}.entry;
}

/* An entry with a summary has room only for a field that is among the first words, or none. */
enum { WORD_OF_ELEMENT = 31 };

struct summed {
    uint32_t node, summary, field;
};

static ALWAYS_INLINE bool fits_entry(struct summed block)
{
    return block.summary && (block.field == FIELD_ELEMENT ||
                             (block.field % 8 == 0 && block.field / 8 < WORD_OF_ELEMENT));
}

static ALWAYS_INLINE struct entry pack(struct summed block)
{
    uint64_t word = MIN(block.field / 8, WORD_OF_ELEMENT);
    return (union entry_bits){block.node | ((word | 32) << SUMMARY_BITS | block.summary)
                                               << SUMMARY_NODE_BITS}
        .entry;
}

static ALWAYS_INLINE struct summed unpack(struct entry entry)
{
    uint64_t bits = (union entry_bits){.entry = entry}.bits;
    uint32_t word = bits >> (SUMMARY_NODE_BITS + SUMMARY_BITS) & 31;
    return (struct summed){bits & ((1U << SUMMARY_NODE_BITS) - 1),
                           bits >> SUMMARY_NODE_BITS & ((1U << SUMMARY_BITS) - 1),
                           word == WORD_OF_ELEMENT ? FIELD_ELEMENT : 8 * word};
}

/* Returns the block's summary, or 0. Two threads may both claim a block, and then both visit it,
 * which does no harm. */
static ALWAYS_INLINE uint32_t claim(struct search *search, uint32_t node, struct link link)
{
    struct link before;
    __atomic_load(&search->links[node], &before, __ATOMIC_RELAXED);
    __atomic_store(&search->links[node], &link, __ATOMIC_RELAXED);
    return search->summaries.are_made && !before.path_step ? before.holder : 0;
}

static ALWAYS_INLINE void enqueue_summed(struct search *search, struct summed block)
{
    const struct summaries *summaries = &search->summaries;
    uint32_t later = summaries->ahead ? block.node + summaries->ahead[block.node]
                                      : summaries_target(summaries, block.node, block.summary);
    __builtin_prefetch(&search->links[later], 1);
    if (summaries->ahead) {
        __builtin_prefetch(&summaries->distances[later]);
        __builtin_prefetch(&summaries->ahead[later]);
    }
    search_enqueue(search, pack(block));
}

static const struct owner *owner_at(const struct search *search, uint32_t path_step)
{
    const struct ownership *ownership = search->ownership;
    return &ownership->roots.owners
                .items[ownership->path_tree.list.items[path_step & ~PENDING].owner];
}

void search_hold_weakly(struct search *search, uint32_t node, struct link link, struct entry entry)
{
    struct search *lead = search->lead ? search->lead : search;
    uint32_t path_step = search->links[node].path_step;
    if ((path_step &&
         (!(path_step & PENDING) || owner_at(search, path_step)->rank <= search->rank)) ||
        !__atomic_compare_exchange_n(&search->links[node].path_step, &path_step,
                                     link.path_step | PENDING, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        return;
    __atomic_store_n(&search->links[node].holder, link.holder, __ATOMIC_RELAXED);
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

static void take_pointer(struct search *search, const struct holder *holder, uint64_t address,
                         uint64_t value, uint32_t node, uint64_t start)
{
    struct link *link = &search->links[node];
    uint64_t offset = value - start;
    bool weak = offset >= GRAPH_STRONG_BYTES;
    if (search->guarded.end &&
        range_contains(search->guarded, memory_word(&search->nodes.cursor.snapshot->memory, start)))
        return;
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
        make_entry(start, holder->has_fields ? address - holder->range.start : FIELD_ELEMENT, weak);
    if (!weak && ends_string(search, holder, address) &&
        node < search->ownership->graph.heap->block_count)
        entry = (struct entry){start / 8, .field = FIELD_STALE, weak = true};
    if (search->mode == MODE_REFERRED) {
        link->holder |= node != holder->node;
    } else if (!weak || search->mode == MODE_LOST) {
        struct summed block = {
            node, claim(search, node, (struct link){holder->path_step, holder->node}), entry.field};
        if (fits_entry(block)) {
            enqueue_summed(search, block);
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
static void demote_leader(struct search *search, const struct holder *holder, uint64_t value)
{
    struct graph_node node;
    if (graph_find(&search->pointers, value, &node) && node.number != search->leader &&
        ownership_owner_of(search->ownership, node.number) == search->ownership->lost_owner)
        search->links[node.number].holder = holder->node;
}

/* A managed object has this node, and a global of the native code leads to it too. */
static void note_rival(struct search *search, const struct holder *holder, uint32_t node)
{
    struct ownership *ownership = search->ownership;
    const struct owner *rival = owner_at(search, holder->path_step);
    if (!rival->is_managed && rival->identity.kind != IDENTITY_UNNAMED_WORDS &&
        !graph_mapping(&ownership->graph, node))
        claims_add_rival(ownership->claims, node, ownership_owner_of(ownership, node),
                         (uint32_t)(rival - ownership->roots.owners.items));
}

static ALWAYS_INLINE void take_candidate(struct search *search, const struct holder *holder,
                                         uint64_t address, uint64_t value, uint32_t node,
                                         uint64_t start)
{
    const struct link *link = &search->links[node];
    if (!link->path_step || (link->path_step & PENDING))
        take_pointer(search, holder, address, value, node, start);
    else if (link->holder != search->watched)
        return;
    else if (search->mode == MODE_LOST)
        demote_leader(search, holder, value);
    else if (value - start < SMALLEST_BLOCK)
        note_rival(search, holder, node);
}

/* Random data can pass for a tagged pointer, so such a pointer is weak. */
static void take_tagged(struct search *search, const struct holder *holder, uint64_t address,
                        uint64_t value)
{
    struct graph_node node;
    if (!graph_find_tagged(&search->pointers, value, &node))
        return;
    if (search->mode == MODE_HELD)
        search_hold_weakly(search, node.number, (struct link){holder->path_step, holder->node},
                           (struct entry){node.range.start / 8, .field = FIELD_TAGGED, true});
    else if (search->mode != MODE_STRONG)
        take_candidate(search, holder, address, node.range.start, node.number, node.range.start);
}

static ALWAYS_INLINE void take_word(struct search *search, const struct holder *holder,
                                    uint64_t address, uint64_t value)
{
    uint32_t node;
    uint64_t start;
    if (graph_candidate(&search->pointers, value, &node, &start))
        take_candidate(search, holder, address, value, node, start);
    else if (value > search->ownership->graph.address_bits)
        take_tagged(search, holder, address, value);
}

/*
 * Where many pointers lead anywhere, as in a hash table or a wide level of the search, each costs
 * up to three cache misses in a row. These two start them early, so that they overlap.
 */
static ALWAYS_INLINE void prefetch_index(struct search *search, uint64_t address)
{
    const struct graph_zone *zone = graph_zone(&search->pointers, address);
    if (zone && zone->run)
        heap_run_prefetch(zone->run, address);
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

static ALWAYS_INLINE void prefetch_entry(struct search *search, struct entry entry)
{
    if (!entry.has_summary) {
        prefetch_node(search, search_start_of(entry), true);
        return;
    }
    struct summed block = unpack(entry);
    __builtin_prefetch(&search->links[block.node], 1);
    __builtin_prefetch(
        &search->links[summaries_target(&search->summaries, block.node, block.summary)], 1);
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
    const struct graph *graph = &search->ownership->graph;
    for (struct range part; cursor_next(&search->nodes.cursor, &range, &part);) {
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += UINT64_C(64) * 8) {
            const uint8_t *words = cursor_at(&search->nodes.cursor, at);
            uint64_t mask =
                search->pointer_filter(words, MIN((part.end - at) / 8, 64), graph->bounds,
                                       &graph->hole, graph->address_bits);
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
 * Files and shared memory have findings of their own. Here they count only for a managed object
 * that keeps them mapped, and only by their resident bytes.
 */
static struct tally tally_of_mapping(const struct search *search,
                                     const struct graph_mapping *mapping, struct link link)
{
    const struct ownership *ownership = search->ownership;
    uint64_t bytes = range_size(mapping->range);
    uint64_t resident = cursor_resident_bytes(&search->nodes.cursor, mapping->range);
    if (mapping->region->kind != KIND_ANONYMOUS) {
        resident = link.holder == MANAGED_HOLDER ? resident : 0;
        return (struct tally){0, resident, resident, .file_bytes = resident};
    }
    return ownership_counts_mappings(ownership,
                                     ownership->path_tree.list.items[link.path_step].owner)
               ? (struct tally){0, bytes, resident, bytes, .mapped_resident_bytes = resident}
               : (struct tally){0};
}

/* The first block of a step decides whether its pointers are fields, each with a step of its own.
 */
static ALWAYS_INLINE bool has_fields(struct search *search, struct path_step *step,
                                     struct range block, uint32_t type)
{
    enum { DEEPEST_STRUCTURE = 4 };
    uint64_t size = range_size(block);
    if (__builtin_expect(step->own.blocks == 1, 0) && step->native_depth &&
        step->native_depth <= DEEPEST_STRUCTURE && search->mode != MODE_LOST)
        step->keeps_fields_apart = structures_has_fields(&search->ownership->graph, block);
    return size <= (type >= TYPE_FIRST_CLASS ? FIELD_ELEMENT : LARGEST_STRUCTURE) ||
           (step->keeps_fields_apart && size == step->key.size);
}

static bool guide_takes(struct search *search, struct graph_node node, uint32_t type)
{
    return type >= TYPE_FIRST_CLASS && search->guide &&
           search->guide->take_object(search->guide, node, search->links[node.number].path_step);
}

static void visit(struct search *search, struct entry entry)
{
    struct ownership *ownership = search->ownership;
    struct graph_node node;
    if (!graph_find(&search->nodes, search_start_of(entry), &node))
        return;
    struct link *link = &search->links[node.number];
    if (search->parallel_mark) {
        scan(search, &(struct holder){node.number, link->path_step, node.range, false}, node.range);
        return;
    }
    const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node.number);
    uint64_t size = range_size(node.range);
    struct step_key key = {
        link->path_step,
        mapping ? ownership_type_of_mapping(mapping)
                : types_of_block(ownership->types, &search->nodes.cursor, node.range),
        size, entry.field, entry.weak};
    link->path_step = path_tree_find(&ownership->path_tree, &key);
    struct path_step *step = &ownership->path_tree.list.items[link->path_step];
    struct tally *own = &step->own;
    if (mapping) {
        struct tally tally = tally_of_mapping(search, mapping, *link);
        tally_add(own, &tally);
    } else {
        own->blocks++;
        own->bytes += size;
        own->resident_bytes += cursor_resident_bytes(&search->nodes.cursor, node.range);
    }
    if (entry.field != FIELD_OF_POOL && !guide_takes(search, node, key.type))
        scan(search,
             &(struct holder){node.number, link->path_step, node.range,
                              !mapping && has_fields(search, step, node.range, key.type)},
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

static uint64_t find_start(const struct search *search, uint32_t node)
{
    uint64_t start;
    heap_find_by_number(search->ownership->graph.heap, node, &start);
    return start;
}

/* A summary has no address, which some of the rules for pointers need. */
static bool may_use_summaries(const struct search *search)
{
    return search->mode == MODE_HELD && search->watched == UNWATCHED &&
           !(search->guide && search->guide->ignored_words.count);
}

static void enqueue_by_address(struct search *search, struct summed block)
{
    uint64_t start = find_start(search, block.node);
    if ((search->pointers.zone = graph_zone(&search->pointers, start)))
        graph_candidate_prefetch(&search->pointers, start);
    search_enqueue(search, make_entry(start, block.field, false));
}

static ALWAYS_INLINE void visit_summed(struct search *search, struct summed block)
{
    struct link *links = search->links;
    uint64_t size = summary_size(block.summary);
    uint32_t number = links[block.node].path_step, field = FIELD_ELEMENT;
    if (!search->parallel_mark) {
        struct path_tree *path_tree = &search->ownership->path_tree;
        uint32_t type = summary_word(block.summary) == SUMMARY_OF_STRING ? TYPE_STRING : TYPE_NONE;
        number = links[block.node].path_step = path_tree_find(
            path_tree, &(struct step_key){number, type, size, (uint16_t)block.field, false});
        struct path_step *step = &path_tree->list.items[number];
        step->own.bytes += size;
        step->own.resident_bytes += size;
        uint64_t start = step->own.blocks++ ? 0 : find_start(search, block.node);
        if (has_fields(search, step, (struct range){start, start + size}, type))
            field = 8 * summary_word(block.summary);
    }
    uint32_t target = summaries_target(&search->summaries, block.node, block.summary);
    if (links[target].path_step && !(links[target].path_step & PENDING))
        return;
    struct summed next = {target, claim(search, target, (struct link){number, block.node}), field};
    if (__builtin_expect(next.summary != 0, 1))
        enqueue_summed(search, next);
    else
        enqueue_by_address(search, next);
}

static ALWAYS_INLINE void stage_block(struct search *search, uint64_t start, struct staged *out)
{
    const struct graph_zone *zone = graph_zone(&search->nodes, start);
    out->bytes = NULL;
    if (!zone || !zone->run || !zone->extent.resident || start - 8 < zone->extent.range.start ||
        start + SMALL_BYTES > zone->extent.range.end ||
        !heap_run_candidate(zone->run, start, &out->node, &out->start))
        return;
    const uint8_t *bytes = zone->extent.bytes + (start - zone->extent.range.start);
    out->size = heap_run_block_size(zone->run, out->node, load_word(bytes - 8));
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
        uint64_t value = load_word(block->bytes + 8 * (size_t)__builtin_ctzll(mask));
        bool found = graph_candidate(&search->pointers, value, &target->node, &target->start);
        if (!found && value > search->ownership->graph.address_bits) {
            block->bytes = NULL;
            return;
        }
        target->zone = found ? search->pointers.zone : NULL;
        if (found)
            __builtin_prefetch(&search->links[target->node], 1);
    }
    block->type = search->parallel_mark
                      ? 0
                      : types_of_bytes(search->ownership->types, block->bytes, block->size);
}

static ALWAYS_INLINE void visit_staged(struct search *search, struct entry entry,
                                       const struct staged *block)
{
    struct path_tree *path_tree = &search->ownership->path_tree;
    struct link *link = &search->links[block->node];
    struct holder holder = {
        block->node, link->path_step, {block->start, block->start + block->size}, true};
    if (!search->parallel_mark) {
        holder.path_step = link->path_step =
            path_tree_find(path_tree, &(struct step_key){link->path_step, block->type, block->size,
                                                         entry.field, entry.weak});
        struct path_step *step = &path_tree->list.items[link->path_step];
        step->own.blocks++;
        step->own.bytes += block->size;
        step->own.resident_bytes += block->size;
        if (guide_takes(search, (struct graph_node){holder.range, block->node}, block->type))
            return;
        holder.has_fields = has_fields(search, step, holder.range, block->type);
    }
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
    const struct graph *graph = &search->ownership->graph;
    struct staged blocks[BATCH];
    bool with_summaries = may_use_summaries(search);
    struct staged *end = blocks;
    for (ptrdiff_t i = 0; i < count; i++) {
        struct entry entry = entries[i * direction];
        if (!entry.has_summary)
            stage_block(search, search_start_of(entry), end++);
    }
    for (struct staged *block = blocks; block < end; block++)
        if (block->bytes)
            block->mask = search->pointer_filter(block->bytes, block->size / 8, graph->bounds,
                                                 &graph->hole, graph->address_bits);
    for (struct staged *block = blocks; block < end; block++)
        if (block->bytes)
            stage_targets(search, block);
    const struct staged *next = blocks;
    for (ptrdiff_t i = 0; i < count; i++) {
        struct entry entry = entries[i * direction];
        const struct staged *block = entry.has_summary ? NULL : next++;
        if (!block && with_summaries)
            visit_summed(search, unpack(entry));
        else if (!block)
            visit(search,
                  make_entry(find_start(search, unpack(entry).node), unpack(entry).field, false));
        else if (block->bytes)
            visit_staged(search, entry, block);
        else
            visit(search, entry);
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
        if (search->parallel_mark && !search->lead &&
            search->visited - before + search->next_count >= WORTH_THREADS) {
            parallel_mark_spread(search->parallel_mark, search);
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
                count -= (ptrdiff_t)parallel_mark_offer(
                    search->parallel_mark, level + i * direction, direction, (size_t)(count - i));
                before = search->visited;
            }
            for (ptrdiff_t next = i + BATCH;
                 count > NARROW_LEVEL && next < MIN(i + 2L * BATCH, count); next++)
                prefetch_entry(search, level[next * direction]);
            uint64_t size = (uint64_t)MIN(count - i, BATCH);
            visit_batch(search, level + i * direction, direction, (ptrdiff_t)size);
            if ((search->visited += size) % PROGRESS_STEP < size)
                search->interrupted = !progress_advance(PROGRESS_STEP);
        }
        if (search->guide && search->guide->has_work)
            search->guide->spread(search->guide);
    }
}
