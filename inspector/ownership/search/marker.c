#include "inspector/ownership/search/marker.h"

#include "base/progress.h"
#include "inspector/ownership/search/search.h"
#include "inspector/ownership/search/unreached.h"
#include "inspector/ownership/search/unread_registers.h"
#include "inspector/ownership/typed/lost.h"
#include "inspector/ownership/typed/plan.h"
#include "inspector/target/modules.h"

typedef VECTOR(struct entry) entry_list;

static void scan_registers(struct search *search, const struct holder *holder,
                           const struct thread *thread)
{
    const struct heap *heap = search->ownership->graph.heap;
    for (unsigned number = 0; number < heap->snapshot->processor->register_count; number++)
        search_take(search, holder, thread->registers.values[number]);
    VECTOR_EACH (value, &thread->other_words)
        search_take(search, holder, *value);
    range_list in_hand = {0};
    heap_find_blocks_in_hand(heap, thread, &in_hand);
    VECTOR_EACH (block, &in_hand)
        search_take(search, holder, block->start);
    VECTOR_DEINIT(&in_hand);
}

/* Follows the first word of BLOCK to the start of a large block that has not been reached yet. */
static bool find_next_chunk(struct search *search, struct graph_node block, struct graph_node *out)
{
    enum { LEAST_CHUNK = 8 << 10 };
    uint64_t link = memory_word(&search->nodes.cursor.snapshot->memory, block.range.start);
    return graph_find(&search->nodes, link, out) && out->range.start == link &&
           range_size(out->range) >= LEAST_CHUNK && !search->links[out->number].path_step;
}

/* A runtime keeps its free chunks in lists of one size. A list may have a small head. */
static void reserve_pool(struct search *search, size_t index, entry_list *of_runtime)
{
    enum { ROUNDING = 16 };
    struct graph_node block, next;
    if (!graph_find(&search->nodes, entry_start(of_runtime->items[index]), &block))
        return;
    for (bool is_first = true; find_next_chunk(search, block, &next); is_first = false) {
        bool is_alike =
            range_size(next.range) - range_size(block.range) + ROUNDING <= 2UL * ROUNDING;
        if (!is_alike && !is_first)
            return;
        if (is_alike)
            of_runtime->items[index].quarter_field = FIELD_OF_POOL / 4;
        search->links[next.number] =
            (struct link){search->links[block.number].path_step, block.number};
        index = of_runtime->count;
        VECTOR_PUSH(of_runtime,
                    entry_make(next.range.start, is_alike ? FIELD_OF_POOL : FIELD_ELEMENT, false));
        block = next;
    }
}

/*
 * What a managed object points at is its own from the start. So is what the runtime's globals point
 * at. A buffer that malloc has reused is full of old pointers, and one of those would otherwise
 * take all of the runtime's own memory.
 */
static void reserve_for_runtime(struct search *search, entry_list *of_runtime)
{
    const struct claims *claims = search->ownership->claims;
    VECTOR_EACH (claim, &claims->list)
        if (claim->has_won && !claim->is_weak)
            search->links[claim->node] =
                (struct link){claims_path_step(claims, claim), MANAGED_HOLDER};
    VECTOR_EACH (block, &claims->references->heap->blocks)
        search->links[block->number] =
            (struct link){claims->steps.items[block->step].path_step, MANAGED_HOLDER};
    if (claims->references->regions->managed->runtime->shares_module)
        return;
    const struct module *module = claims->references->regions->managed->module;
    search->mode = MODE_STRONG;
    search->rank = RANK_RUNTIME;
    /* An interpreter has little native memory to lose. If it is not position independent, its
     * numbers pass for pointers, and one of those would take the rest of a list. */
    bool has_little = claims->references->regions->managed->runtime->has_objects_in_malloc;
    VECTOR_EACH (root, &search->ownership->roots.list)
        if (!has_little && range_contains(module->range, root->range.start))
            search_scan(
                search,
                &(struct holder){NO_HOLDER, path_tree_root_of(root->owner), root->range, false},
                root->range);
    for (size_t i = 0; i < search->next_count; i++)
        VECTOR_PUSH(of_runtime, search->next_level[(ptrdiff_t)i * search->direction]);
    if (claims->references->regions->managed->runtime->keeps_free_chunks)
        for (size_t i = 0; i < search->next_count; i++)
            reserve_pool(search, i, of_runtime);
    search->next_count = 0;
    search->mode = MODE_HELD;
    if (!claims->references->regions->managed->runtime->lacks_vtables)
        search->guarded = module->range;
    search->watched = MANAGED_HOLDER;
}

static void claim_from_objects(struct search *search)
{
    const struct ownership *ownership = search->ownership;
    VECTOR_EACH (claim, &ownership->claims->list) {
        uint32_t path_step = claims_path_step(ownership->claims, claim), node;
        uint64_t start;
        if (!claim->has_won ||
            ownership->roots.owners.items[ownership->path_tree.list.items[path_step].owner].rank !=
                search->rank ||
            !graph_candidate(&search->pointers, claim->value, &node, &start))
            continue;
        struct entry entry = entry_make(
            start, claim->is_weak && claim->is_head ? FIELD_STALE : FIELD_ELEMENT, claim->is_weak);
        if (claim->is_weak)
            search_hold_weakly(search, node, (struct link){path_step, MANAGED_HOLDER}, entry);
        else
            search_enqueue(search, entry);
    }
}

static void claim_from_roots(struct search *search)
{
    const struct roots *roots = &search->ownership->roots;
    VECTOR_EACH (root, &roots->list) {
        if (roots->owners.items[root->owner].rank != search->rank)
            continue;
        struct holder holder = {NO_HOLDER, path_tree_root_of(root->owner), root->range,
                                !root->thread && (range_size(root->range) <= LARGEST_STRUCTURE ||
                                                  roots->owners.items[root->owner].is_structure)};
        if (range_size(root->range))
            search_scan(search, &holder, root->range);
        else if (root->depth)
            for (uint64_t at = root->object.start; at < root->object.end; at += 8)
                search_take(search, &holder, roots_read_copy(roots, at));
        else if (root->thread)
            scan_registers(search, &holder, root->thread);
        else
            VECTOR_EACH (value, &search->nodes.cursor.snapshot->kernel_pointers)
                search_take(search, &holder, *value);
    }
    search_spread(search);
}

/* Lets the pending entries from FIRST to END claim their nodes, and then those that this adds. */
static void claim_weakly(struct search *search, size_t first, size_t end)
{
    size_t base = search->pending_count;
    while (first < end && !search->interrupted) {
        for (size_t i = first; i < end; i++) {
            uint32_t node;
            uint64_t start;
            if (graph_candidate(&search->nodes, entry_start(search->pending[i]), &node, &start) &&
                (search->links[node].path_step & PENDING)) {
                search->links[node].path_step &= ~PENDING;
                search_enqueue(search, search->pending[i]);
            }
        }
        search->pending_count = base;
        search_spread(search);
        first = base;
        end = search->pending_count;
    }
}

/* Makes a root of a node that nothing has reached. */
static void adopt(struct search *search, uint32_t node, uint64_t start, uint32_t owner)
{
    search->links[node] = (struct link){path_tree_root_of(owner), NO_HOLDER};
    search_enqueue(search, entry_make(start, FIELD_ELEMENT, false));
}

/* A program may keep a pointer in a buffer. It holds only what nothing else does. */
static void claim_from_data(struct search *search)
{
    struct graph_node node;
    search->pending_count = 0;
    VECTOR_EACH (claim, &search->ownership->claims->list)
        if (claim->has_won && claim->is_data && graph_find(&search->nodes, claim->value, &node))
            search_scan(search,
                        &(struct holder){node.number, search->links[node.number].path_step,
                                         node.range, false},
                        node.range);
    search_spread(search);
    claim_weakly(search, 0, search->pending_count);
}

/* WALKER may be NULL. */
static void mark_held(struct search *search, struct walker *walker)
{
    const struct graph *graph = &search->ownership->graph;
    size_t pending_ends[RANK_MAPPING + 1] = {0};
    entry_list of_runtime = {0};
    if (search->ownership->claims)
        reserve_for_runtime(search, &of_runtime);
    const struct roots *roots = &search->ownership->roots;
    VECTOR_EACH (each, &roots->heap_nodes)
        search->links[each->node] = (struct link){path_tree_root_of(each->owner), NO_HOLDER};
    search->rank = 0;
    if (walker)
        walk_owning(walker);
    for (; search->rank < RANK_MAPPING; search->rank++) {
        /* A thread's record has the argument that it was started with, which has no type. */
        if (walker)
            walk_rank(walker, search->rank == RANK_THREAD_LOCAL ? RANK_STACK : search->rank);
        VECTOR_EACH (each, &roots->heap_nodes)
            if (roots->owners.items[each->owner].rank == search->rank)
                adopt(search, each->node, graph_mapping(graph, each->node)->range.start,
                      each->owner);
        if (search->ownership->claims)
            claim_from_objects(search);
        if (search->rank == RANK_RUNTIME) {
            search->guarded = (struct range){0};
            VECTOR_EACH (entry, &of_runtime)
                search_enqueue(search, *entry);
        }
        if (search->rank != RANK_KERNEL)
            claim_from_roots(search);
        search->watched = UNWATCHED;
        if (walker && search->rank == RANK_KERNEL) {
            walk_borrowed(walker);
            search_spread(search);
        }
        pending_ends[search->rank + 1] = search->pending_count;
    }
    VECTOR_DEINIT(&of_runtime);
    search->rank = RANK_GLOBAL;
    claim_weakly(search, 0, pending_ends[RANK_GLOBAL + 1]);
    /* Even a global's inner pointer, as into a pool, says more than the kernel's pointers do. */
    size_t before_kernel = search->pending_count;
    search->rank = RANK_KERNEL;
    claim_from_roots(search);
    for (search->rank = RANK_GLOBAL + 1; search->rank < RANK_MAPPING; search->rank++)
        claim_weakly(search, pending_ends[search->rank], pending_ends[search->rank + 1]);
    claim_weakly(search, before_kernel, search->pending_count);

    search->pending_count = 0;
    for (uint32_t node = graph->heap->block_count; node < graph->node_count; node++)
        if (!search->links[node].path_step)
            adopt(search, node, graph_mapping(graph, node)->range.start,
                  search->ownership->mappings_owner);
    search_spread(search);
    claim_weakly(search, 0, search->pending_count);
    if (search->ownership->claims)
        claim_from_data(search);
}

/* The blocks that nothing points at are lost directly. So is one block of each ring. */
static void mark_lost(struct search *search)
{
    const struct heap *heap = search->ownership->graph.heap;
    enum { PASS_REFERRED, PASS_UNREFERRED, PASS_RINGS, PASS_COUNT };
    uint64_t unreached = 0;
    VECTOR(uint32_t) ring_leaders = {0};
    search->visited = search->ownership->ring_blocks = search->ownership->ring_count = 0;
    for (int pass = 0; pass < PASS_COUNT && (pass == PASS_REFERRED || search->visited < unreached);
         pass++) {
        search->mode = pass == PASS_REFERRED ? MODE_REFERRED : MODE_LOST;
        search->watched = pass == PASS_REFERRED ? UNWATCHED : NO_HOLDER;
        struct heap_iterator iterator = heap_iterate(heap);
        for (uint32_t node = ownership_next_unreached(search->ownership, 0);
             node < heap->block_count && !search->interrupted;
             node = ownership_next_unreached(search->ownership, node + 1)) {
            const struct link *link = &search->links[node];
            if (link->path_step || (pass == PASS_UNREFERRED && link->holder))
                continue;
            struct block block = heap_advance(&iterator, node);
            if (pass == PASS_RINGS)
                VECTOR_PUSH(&ring_leaders, node);
            if (pass == PASS_REFERRED) {
                unreached++;
                search_scan(search, &(struct holder){.node = node, .range = block.range},
                            block.range);
                continue;
            }
            uint64_t before = search->visited;
            search->leader = node;
            adopt(search, node, block.range.start, search->ownership->lost_owner);
            search_spread(search);
            search->ownership->ring_blocks += pass == PASS_RINGS ? search->visited - before : 0;
        }
    }
    VECTOR_EACH (leader, &ring_leaders)
        search->ownership->ring_count += search->links[*leader].holder == NO_HOLDER;
    VECTOR_DEINIT(&ring_leaders);
}

/* Gives the groups that unread registers may hold an owner, and marks the rest again. */
static void excuse_unread(struct search *search)
{
    struct ownership *ownership = search->ownership;
    lost_group_list groups = {0};
    if (!search->interrupted)
        unread_registers_find_groups(ownership, &groups);
    if (!groups.count)
        return;
    ownership_forget_lost(ownership);
    search->mode = MODE_LOST;
    search->watched = UNWATCHED;
    VECTOR_EACH (group, &groups)
        adopt(search, group->node, group->start, ownership->unread_owner);
    search_spread(search);
    VECTOR_DEINIT(&groups);
    mark_lost(search);
}

/* Sets *OUT to NULL if there are no types. */
static struct error *begin_walk(struct search *search, struct workspace *workspace,
                                struct walker **out)
{
    struct ownership *ownership = search->ownership;
    const struct snapshot *snapshot = ownership->graph.heap->snapshot;
    void *block_types;
    if (!debug_info_has_any(snapshot->modules.debug_info, modules_executable(snapshot)))
        return NULL;
    TRY(workspace_allocate(
        workspace, (ownership->graph.node_count + UINT64_C(1)) * sizeof(uint32_t), &block_types));
    ownership->block_types = block_types;
    ownership->plans = xcalloc(1, sizeof *ownership->plans);
    *ownership->plans =
        (struct plans){snapshot->modules.debug_info, .names = &ownership->types->names};
    *out = walk_begin(search);
    return NULL;
}

static struct error *mark(struct search *search, struct workspace *workspace)
{
    struct ownership *ownership = search->ownership;
    CLEANUP(walk_end) struct walker *walker = NULL;
    if (ownership->is_only_loss)
        search->parallel_mark =
            parallel_mark_create(workspace, ownership->graph.node_count + UINT64_C(1));
    else
        TRY(begin_walk(search, workspace, &walker));
    /* With a runtime's objects, each pointer may need a closer look. A search that has all cores
     * anyway gains less. */
    if (!ownership->claims)
        summaries_init(&search->summaries, ownership, ownership->is_only_loss ? 0.75 : 0.45);
    mark_held(search, walker);
    summaries_deinit(&search->summaries);
    parallel_mark_destroy(search->parallel_mark, workspace);
    search->parallel_mark = NULL;
    search->guide = NULL;
    unreached_find(ownership);
    if (ownership_next_unreached(ownership, 0) == ownership->graph.heap->block_count)
        return NULL;
    if (ownership->is_only_loss)
        TRY(begin_walk(search, workspace, &walker));
    if (walker)
        lost_find_types(walker);
    mark_lost(search);
    excuse_unread(search);
    return NULL;
}

struct error *marker_run(struct ownership *ownership, struct workspace *workspace)
{
    const struct graph *graph = &ownership->graph;
    uint64_t count = graph->node_count + UINT64_C(1);
    void *links = NULL, *queue = NULL, *pending = NULL;
    struct error *error = workspace_allocate(workspace, count * sizeof(struct link), &links);
    ownership->links = links;
    if (!error)
        error = workspace_allocate(workspace, count * sizeof(struct entry), &queue);
    /* A node can be pending twice, if a better rank finds it later. */
    if (!error)
        error = workspace_allocate(workspace, 2 * count * sizeof(struct entry), &pending);
    if (!error) {
        struct search search = {ownership,
                                links,
                                {0},
                                graph_reader_begin(graph),
                                graph_reader_begin(graph),
                                .watched = UNWATCHED,
                                .pointer_filter = pointer_filter_choose(),
                                .level = (struct entry *)queue + count - 1,
                                .next_level = queue,
                                .direction = 1,
                                .pending = pending};
        progress_begin("Following pointers", count);
        error = mark(&search, workspace);
        struct error *interruption = progress_end();
        error_destroy(error ? interruption : NULL);
        error = error ? error : interruption;
    }
    workspace_release(workspace, queue);
    workspace_release(workspace, pending);
    return error;
}
