#include "inspector/ownership/referrers.h"

#include "base/progress.h"

enum { PROGRESS_STEP = 1 << 16, MAX_PATH_STEPS = 64 };

static void add(struct referrers *out, struct referrer referrer)
{
    if (out->count++ < REFERRERS_MAX_KEPT)
        VECTOR_PUSH(&out->list, referrer);
}

static void scan(const struct graph *graph, struct cursor *cursor, struct range range,
                 struct range target, uint32_t owner, struct referrers *out)
{
    for (struct range part; cursor_next(cursor, &range, &part);) {
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += 8) {
            uint64_t value = load_word(cursor_at(cursor, at));
            bool is_tagged = align_down(value & graph->address_bits, 8) == target.start;
            value = is_tagged ? value & graph->address_bits
                              : processor_untag(cursor->snapshot->processor, value);
            if (range_contains(target, value) && !range_contains(target, at))
                add(out, (struct referrer){at, value, owner, NULL, 0});
        }
    }
}

static void scan_registers(const struct root *root, struct range target, struct referrers *out)
{
    const struct thread *thread = root->thread;
    for (size_t i = 0; i < MAX_REGISTERS + thread->other_words.count; i++) {
        uint64_t value = i < MAX_REGISTERS ? thread->registers.values[i]
                                           : thread->other_words.items[i - MAX_REGISTERS];
        if (range_contains(target, value))
            add(out, (struct referrer){0, value, root->owner, thread, 0});
    }
}

struct error *referrers_find(const struct ownership *ownership, struct range target,
                             struct referrers *out)
{
    const struct graph *graph = &ownership->graph;
    struct heap_iterator iterator = heap_iterate(graph->heap);
    *out = (struct referrers){0};
    if (ownership->claims)
        VECTOR_EACH (claim, &ownership->claims->list)
            if (range_contains(target, claim->value))
                add(out,
                    (struct referrer){claim->address, claim->value,
                                      claims_owner(ownership->claims, claim), NULL, claim->step});
    VECTOR_EACH (root, &ownership->roots.list) {
        /* A frame's registers are on the stack too, and its variables are within it. */
        if (root->depth && (!range_size(root->range) || root->variable.type))
            continue;
        if (range_size(root->range))
            scan(graph, &iterator.cursor, root->range, target, root->owner, out);
        else if (root->thread)
            scan_registers(root, target, out);
        else
            VECTOR_EACH (value, &graph->heap->snapshot->kernel_pointers)
                if (range_contains(target, *value))
                    add(out, (struct referrer){0, *value, root->owner, NULL, 0});
    }
    VECTOR_EACH (root, &ownership->roots.list)
        for (size_t i = 0; root->depth && root->variable.type && i < out->list.count; i++)
            if (range_contains(root->range, out->list.items[i].address))
                out->list.items[i].owner = root->owner;
    progress_begin("Searching for pointers", graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++) {
        if (node % PROGRESS_STEP == PROGRESS_STEP - 1 && !progress_advance(PROGRESS_STEP))
            break;
        scan(graph, &iterator.cursor, graph_advance(graph, &iterator, node).range, target,
             ownership_owner_of(ownership, node), out);
    }
    return progress_end();
}

/* Nodes that follow one another in one step. */
struct chain {
    uint32_t path_step, node; /* the last of them */
    uint64_t length;
};

static char *label_chain(const struct ownership *ownership, const struct chain *run)
{
    struct path_step path_step = ownership->path_tree.list.items[run->path_step];
    path_step.own.blocks = run->length;
    path_step.folded = true;
    if (run->length == 1) {
        const struct graph *graph = &ownership->graph;
        struct heap_iterator iterator = heap_iterate(graph->heap);
        struct range range = graph_advance(graph, &iterator, run->node).range;
        path_step.smallest = path_step.largest = range_size(range);
        path_step.key.type = graph_mapping(graph, run->node)
                                 ? ownership_type_of_mapping(graph_mapping(graph, run->node))
                                 : types_of_block(ownership->types, &iterator.cursor, range);
    }
    return path_tree_label(&ownership->path_tree, &path_step, ownership->types);
}

/* The owner's label, and the steps down to the last managed one above a node. */
// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
static void add_upper_steps(const struct ownership *ownership, uint32_t number,
                            bool is_above_managed, string_list *path)
{
    const struct path_step *step = &ownership->path_tree.list.items[number];
    const struct owner *owner = &ownership->roots.owners.items[step->owner];
    if (!step->depth) {
        VECTOR_PUSH(path, identity_label(&owner->identity, &owner->threads));
        return;
    }
    is_above_managed |= !step->native_depth;
    add_upper_steps(ownership, step->key.parent, is_above_managed, path);
    if (is_above_managed)
        VECTOR_PUSH(path, path_tree_label(&ownership->path_tree, step, ownership->types));
}

void referrers_path(const struct ownership *ownership, uint32_t node, string_list *path)
{
    const struct path_step *tree = ownership->path_tree.list.items;
    for (uint32_t at = ownership->links[node].path_step; at; at = tree[at].key.parent) {
        if (tree[at].is_typed) {
            ownership_path_to(ownership, ownership->links[node].path_step, path);
            return;
        }
    }
    /*
     * This goes up to the root, and keeps the chains at both ends. Those near the root go in a
     * ring.
     */
    struct chain near_node[MAX_PATH_STEPS / 2], near_root[MAX_PATH_STEPS / 2], *last = NULL;
    const size_t half = ARRAY_SIZE(near_node);
    size_t count = 0;
    uint64_t steps = 0;
    for (uint32_t at = node; at < MANAGED_HOLDER && steps++ < ownership->graph.node_count;
         at = ownership->links[at].holder) {
        uint32_t path_step = ownership->links[at].path_step;
        /* The node itself is always a step of its own. */
        if (count > 1 && last->path_step == path_step) {
            last->length++;
            continue;
        }
        last = count < half ? &near_node[count] : &near_root[count % half];
        *last = (struct chain){path_step, at, 1};
        count++;
    }
    add_upper_steps(ownership, ownership->links[node].path_step, false, path);
    for (size_t i = count; i-- > 0;) {
        if (i < half || i + half >= count)
            VECTOR_PUSH(path,
                        label_chain(ownership, i < half ? &near_node[i] : &near_root[i % half]));
        else if (i == half)
            string_list_add(path, "(%zu more)", count - 2 * half);
    }
}

bool referrers_join_steps(const struct ownership *ownership, uint32_t first, uint32_t second)
{
    const struct path_tree *tree = &ownership->path_tree;
    AUTO_FREE uint8_t *sides = xcalloc(tree->list.count, 1);
    for (uint32_t at = 1; at < tree->list.count; at++)
        sides[at] = at == first ? 1 : at == second ? 2 : sides[tree->list.items[at].key.parent];
    struct heap_iterator iterator = heap_iterate(ownership->graph.heap);
    struct graph_reader reader = graph_reader_begin(&ownership->graph);
    for (uint32_t node = 0; node < ownership->graph.heap->block_count; node++) {
        uint32_t step = ownership->links[node].path_step;
        uint8_t side = sides[step];
        /* A third field may lead to both, as a deque's map does to its first and last chunks. */
        bool is_beside = tree->list.items[step].key.parent == tree->list.items[first].key.parent;
        struct range rest =
            side || is_beside ? heap_advance(&iterator, node).range : (struct range){0};
        struct graph_node other;
        for (uint64_t at, value; cursor_next_word(&iterator.cursor, &rest, &at, &value);)
            if (graph_find(&reader, value, &other) &&
                value - other.range.start < GRAPH_STRONG_BYTES &&
                (side |= sides[ownership->links[other.number].path_step]) == 3)
                return true;
    }
    return false;
}
