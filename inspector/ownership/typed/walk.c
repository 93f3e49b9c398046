/* The order of the walk. */
#include "inspector/ownership/typed/walk.h"

#include "base/progress.h"
#include "inspector/ownership/typed/walker.h"

/* The nearest holder wins, but past this length the queue would take more memory than that is
 * worth. */
enum { LONG_QUEUE = 1 << 15 };
enum { UNTYPED_AT_ONCE = 32, PROGRESS_STEP = 1 << 16 };

static void visit_queued(struct walker *walker)
{
    struct search *search = walker->search;
    while (walker->first < walker->queue.count && !search->interrupted) {
        bool is_long = walker->queue.count - walker->first > LONG_QUEUE;
        visit_objects(walker,
                      walker->queue.items[is_long ? --walker->queue.count : walker->first++]);
        if (walker->first >= LONG_QUEUE || walker->first == walker->queue.count) {
            walker->queue.count -= walker->first;
            memmove(walker->queue.items, walker->queue.items + walker->first,
                    walker->queue.count * sizeof *walker->queue.items);
            walker->first = 0;
        }
        if (++search->visited % PROGRESS_STEP == 0)
            search->interrupted = !progress_advance(PROGRESS_STEP);
    }
}

/* Takes the firmest list of slots whose turn it is. Returns false if there is none. */
static bool follow_waiting(struct walker *walker, enum hold loosest)
{
    for (enum hold hold = HOLD_PLAIN; hold <= loosest; hold++) {
        for (enum rank rank = 0; rank <= walker->rank; rank++) {
            waiting_list list = walker->waiting[rank][hold];
            if (!list.count)
                continue;
            walker->waiting[rank][hold] = (waiting_list){0};
            walker->loosest = hold;
            VECTOR_EACH (each, &list)
                visit_pointer(walker,
                              &(struct pointer){each->slot, each->address,
                                                walker_word(walker, each->address), each->node,
                                                each->step},
                              hold);
            walker->loosest = HOLD_PLAIN;
            VECTOR_DEINIT(&list);
            return true;
        }
    }
    return false;
}

static void search_unexplained(struct walker *walker, range_list *parts)
{
    struct graph_node node;
    VECTOR_EACH (part, parts)
        if (graph_find(&walker->reader, part->start, &node))
            search_scan(walker->search,
                        &(struct holder){node.number, walker->search->links[node.number].path_step,
                                         node.range, false},
                        *part);
    parts->count = 0;
}

static void spread(struct search_guide *guide)
{
    struct walker *walker = (struct walker *)guide;
    walker->rank = MAX(walker->rank, walker->search->rank);
    walker->loosest = HOLD_PLAIN;
    do
        visit_queued(walker);
    while (!walker->search->interrupted &&
           follow_waiting(walker, walker->takes_borrowed ? HOLD_BORROWED : HOLD_UNTYPED));
    for (enum rank rank = 0; rank <= walker->rank; rank++)
        search_unexplained(walker, &walker->unexplained[rank]);
    size_t portion = walker->search->next_count ? 0 : MIN(UNTYPED_AT_ONCE, walker->held_back.count);
    while (portion--) {
        struct entry entry = walker->held_back.items[--walker->held_back.count];
        struct graph_node node;
        if (!entry.has_summary && graph_find(&walker->reader, entry_start(entry), &node))
            graph_candidate_prefetch(&walker->reader, node.range.start);
        search_enqueue(walker->search, entry);
    }
    guide->has_work = walker->held_back.count;
}

/* The search has come to a block with a vtable. */
static bool take_object(struct search_guide *guide, struct graph_node node, uint32_t step)
{
    struct walker *walker = (struct walker *)guide;
    uint64_t start = node.range.start;
    struct contents contents = {contents_of_vtable(walker, walker_word(walker, start)), start, 1,
                                true};
    if (!contents.plan || contents.plan->type->size > range_size(node.range))
        return false;
    walker->ownership->block_types[node.number] = contents_type(walker, contents, node.range);
    VECTOR_PUSH(&walker->queue,
                (struct objects){contents.plan, start, 1, node.range.end, .block = start,
                                 .node = node.number, .step = step});
    return guide->has_work = true;
}

struct walker *walk_begin(struct search *search)
{
    struct ownership *ownership = search->ownership;
    struct walker *walker = xcalloc(1, sizeof *walker);
    walker->guide = (struct search_guide){spread, .take_object = take_object};
    walker->search = search;
    walker->ownership = ownership;
    walker->plans = ownership->plans;
    walker->reader = walker->checker = graph_reader_begin(&ownership->graph);
    walker->cursor = walker->reader.cursor;
    return walker;
}

void walk_owning(struct walker *walker)
{
    const struct ownership *ownership = walker->ownership;
    VECTOR_EACH (root, &ownership->roots.list) {
        if (!root->variable.type)
            continue;
        /* Of two locals, the outer comes first with all that it owns: the other may be a stale copy
         * of a value that has been moved. */
        if (walker_rank_of(walker, path_tree_root_of(root->owner)) == RANK_STACK)
            visit_queued(walker);
        visit_variable(walker, root);
    }
    visit_queued(walker);
    walker->search->guide = &walker->guide;
}

void walk_rank(struct walker *walker, enum rank rank)
{
    walker->rank = rank;
    spread(&walker->guide);
}

void walk_borrowed(struct walker *walker)
{
    map_deinit(&walker->guide.ignored_words);
    walker->takes_borrowed = true;
    spread(&walker->guide);
}

void walk_lost_block(struct walker *walker, bool with_raw_pointers)
{
    walker->rank = RANK_LOST;
    walker->loosest = with_raw_pointers ? HOLD_PLAIN : HOLD_OWNING;
    do
        visit_queued(walker);
    while (with_raw_pointers && !walker->search->interrupted &&
           follow_waiting(walker, HOLD_UNTYPED));
}

void walk_end(struct walker **pointer)
{
    struct walker *walker = *pointer;
    if (!walker)
        return;
    for (size_t rank = 0; rank < ARRAY_SIZE(walker->waiting); rank++) {
        for (size_t hold = 0; hold < HOLD_COUNT; hold++)
            VECTOR_DEINIT(&walker->waiting[rank][hold]);
        VECTOR_DEINIT(&walker->unexplained[rank]);
    }
    VECTOR_DEINIT(&walker->queue);
    VECTOR_DEINIT(&walker->handed_over);
    VECTOR_DEINIT(&walker->held_back);
    VECTOR_DEINIT(&walker->guessed);
    map_deinit(&walker->inner_objects);
    map_deinit(&walker->guide.ignored_words);
    free(walker);
}
