#include "inspector/analysis/referrers.h"

#include "base/progress.h"

enum { PROGRESS_STEP = 1 << 16, MAX_PATH_STEPS = 64 };

static void add(struct referrers *out, struct referrer referrer)
{
    if (out->count++ < REFERRERS_MAX_KEPT)
        VECTOR_PUSH(&out->list, referrer);
}

static void scan(struct cursor *cursor, struct range range, struct range target, uint32_t owner,
                 struct referrers *out)
{
    for (struct range part; cursor_next(cursor, &range, &part);) {
        for (uint64_t at = align_up(part.start, 8); at + 8 <= part.end; at += 8) {
            uint64_t value = load_word(cursor_at(cursor, at));
            if (range_contains(target, value) && !range_contains(target, at))
                add(out, (struct referrer){at, value, owner, NULL, 0});
        }
    }
}

static void scan_registers(const struct root *root, struct range target, struct referrers *out)
{
    const struct thread *thread = root->thread;
    for (size_t i = 0; i < REGISTER_COUNT + thread->other_words.count; i++) {
        uint64_t value = i < REGISTER_COUNT ? thread->registers.values[i]
                                            : thread->other_words.items[i - REGISTER_COUNT];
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
        if (range_size(root->range))
            scan(&iterator.cursor, root->range, target, root->owner, out);
        else if (root->thread)
            scan_registers(root, target, out);
    }
    progress_begin("Searching for pointers", graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++) {
        if (node % PROGRESS_STEP == PROGRESS_STEP - 1 && !progress_advance(PROGRESS_STEP))
            break;
        scan(&iterator.cursor, graph_advance(graph, &iterator, node).range, target,
             ownership_owner_of(ownership, node), out);
    }
    return progress_end();
}

/* Nodes that follow one another in one place. */
struct run {
    uint32_t place, node; /* the last of them */
    uint64_t length;
};

static char *label_run(const struct ownership *ownership, const struct run *run)
{
    struct place place = ownership->places.list.items[run->place];
    place.own.blocks = run->length;
    place.folded = true;
    if (run->length == 1) {
        const struct graph *graph = &ownership->graph;
        struct heap_iterator iterator = heap_iterate(graph->heap);
        struct range range = graph_advance(graph, &iterator, run->node).range;
        place.smallest = place.largest = range_size(range);
        place.key.type = graph_mapping(graph, run->node)
                             ? ownership_type_of_mapping(graph_mapping(graph, run->node))
                             : types_of_block(ownership->types, &iterator.cursor, range);
    }
    return places_label(&place, ownership->types);
}

/* The owner's name, and the Java steps down to PLACE. */
static void add_java_steps(const struct ownership *ownership, uint32_t place, string_list *path)
{
    const struct place *places = ownership->places.list.items;
    string_list_add(path, "%s", ownership->roots.owners.items[places[place].owner].name);
    for (unsigned depth = 1; depth <= places[place].java_depth; depth++) {
        const struct place *step = &places[place];
        while (step->depth > depth)
            step = &places[step->key.parent];
        VECTOR_PUSH(path, places_label(step, ownership->types));
    }
}

void referrers_path(const struct ownership *ownership, uint32_t node, string_list *path)
{
    /* Upward, keeping the runs nearest to the node and, in a ring of their own, to the root. */
    struct run near_node[MAX_PATH_STEPS / 2], near_root[MAX_PATH_STEPS / 2], *last = NULL;
    const size_t half = ARRAY_SIZE(near_node);
    size_t count = 0;
    uint64_t steps = 0;
    for (uint32_t at = node; at < JAVA_HOLDER && steps++ < ownership->graph.node_count;
         at = ownership->links[at].holder) {
        uint32_t place = ownership->links[at].place;
        /* The node itself is always a step of its own. */
        if (count > 1 && last->place == place) {
            last->length++;
            continue;
        }
        last = count < half ? &near_node[count] : &near_root[count % half];
        *last = (struct run){place, at, 1};
        count++;
    }
    add_java_steps(ownership, ownership->links[node].place, path);
    for (size_t i = count; i-- > 0;) {
        if (i < half || i + half >= count)
            VECTOR_PUSH(path,
                        label_run(ownership, i < half ? &near_node[i] : &near_root[i % half]));
        else if (i == half)
            string_list_add(path, "(%zu more)", count - 2 * half);
    }
}
