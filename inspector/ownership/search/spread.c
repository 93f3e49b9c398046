/* Visits the queued nodes, level by level. */
#include "inspector/ownership/search/search.h"

#include "base/progress.h"
#include "inspector/ownership/search/take.h"
#include "inspector/ownership/structures.h"

enum { LOOKAHEAD = 12, PROGRESS_STEP = 1 << 16 };
/* How many visits make it worth starting threads, and worth waking one. */
enum { WORTH_THREADS = 1 << 14, WORTH_AN_OFFER = 1 << 12 };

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
        prefetch_node(search, entry_start(entry), true);
        return;
    }
    struct summed block = entry_unpack(entry);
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
        /* The rules that look at a pointer's neighbours can move the cursor to another extent. */
        const uint8_t *bytes = cursor_at(&search->nodes.cursor, part.start);
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += UINT64_C(64) * 8) {
            const uint8_t *words = bytes + (at - part.start);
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
    return size <= (type >= TYPE_FIRST_CLASS ? FIELD_STALE : LARGEST_STRUCTURE) ||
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
    if (!graph_find(&search->nodes, entry_start(entry), &node))
        return;
    struct link *link = &search->links[node.number];
    if (search->parallel_mark) {
        scan(search,
             &(struct holder){node.number, search_link(search, node.number).path_step, node.range,
                              false},
             node.range);
        return;
    }
    const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node.number);
    uint64_t size = range_size(node.range);
    struct step_key key = {
        link->path_step,
        mapping ? ownership_type_of_mapping(mapping)
                : types_of_block(ownership->types, &search->nodes.cursor, node.range),
        size, entry_field(entry), entry.weak};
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
    if (entry_field(entry) != FIELD_OF_POOL && !guide_takes(search, node, key.type))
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
    search_enqueue(search, entry_make(start, block.field, false));
}

static ALWAYS_INLINE void visit_summed(struct search *search, struct summed block)
{
    struct link *links = search->links;
    uint64_t size = summary_size(block.summary);
    uint32_t number = search_link(search, block.node).path_step, field = FIELD_ELEMENT;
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
    uint32_t reached = search_link(search, target).path_step;
    if (reached && !(reached & PENDING))
        return;
    struct summed next = {target, take_claim(search, target, (struct link){number, block.node}),
                          field};
    if (__builtin_expect(next.summary != 0, 1))
        take_enqueue(search, next);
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
    struct holder holder = {block->node,
                            search_link(search, block->node).path_step,
                            {block->start, block->start + block->size},
                            true};
    if (!search->parallel_mark) {
        holder.path_step = link->path_step =
            path_tree_find(path_tree, &(struct step_key){link->path_step, block->type, block->size,
                                                         entry_field(entry), entry.weak});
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
            stage_block(search, entry_start(entry), end++);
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
            visit_summed(search, entry_unpack(entry));
        else if (!block)
            visit(search, entry_make(find_start(search, entry_unpack(entry).node),
                                     entry_unpack(entry).field, false));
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
