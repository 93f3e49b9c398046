#include "inspector/ownership/build.h"

#include "inspector/ownership/managed/managed_tree.h"
#include "inspector/ownership/other_heaps.h"
#include "inspector/ownership/search/marker.h"
#include "inspector/ownership/typed/plan.h"
#include "inspector/ownership/unseen.h"
#include "inspector/runtime/zlib.h"
#include "symbols/symbols.h"

static void warn_of_rivals(const struct ownership *ownership, doubt_list *doubts)
{
    for (uint32_t owner = 0; ownership->claims && owner < ownership->roots.owners.count; owner++) {
        /* Nothing is in doubt about its objects, or about its buffers from a pool. An extension's
         * global often wraps one of its library. */
        const struct owner *root = &ownership->roots.owners.items[owner];
        const struct tally *total = ownership_total(ownership, owner);
        AUTO_FREE char *rivalry = total->bytes >= total->object_bytes + total->buffer_bytes + MIB &&
                                          root->rank != RANK_RUNTIME &&
                                          root->identity.kind != IDENTITY_GLOBAL
                                      ? ownership_describe_rivalry(ownership, owner)
                                      : NULL;
        if (rivalry)
            doubts_add(doubts, DOUBT_HOLDERS_NOTE, "%s", rivalry);
    }
}

static void warn_of_unread_types(const struct snapshot *snapshot, doubt_list *doubts)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (symbols_are_over_budget(module))
            doubts_add(doubts, DOUBT_HOLDERS_NOTE,
                       "The debug information of %s needs more memory than whymem may take here, "
                       "so paths lack its variables and fields. Give whymem more memory, or open "
                       "a core on another machine.",
                       module->name);
}

/* Naming lost blocks takes a pass over the whole managed heap, so it needs enough of them. */
static struct error *name_dropped(struct ownership *ownership)
{
    if (!ownership->claims || ownership->references.has_scanned ||
        !ownership->references.heap->functions->scan ||
        ownership_total(ownership, ownership->lost_owner)->bytes < MIB)
        return NULL;
    return claims_find_dropped(ownership->claims, ownership->types);
}

/* The end of the slot that malloc has rounded WANTED up to, unless WANTED is part of a pool. */
static uint64_t slot_end(const struct heap *heap, struct range wanted)
{
    struct cursor cursor = {.snapshot = heap->snapshot};
    struct block block;
    bool is_its_own = heap_find(heap, &cursor, wanted.start, &block) &&
                      block.range.start == wanted.start &&
                      range_size(block.range) <= range_size(wanted) + range_size(wanted) / 4;
    return is_its_own ? MAX(block.range.end, wanted.end) : wanted.end;
}

/* As it is loaded, libstdc++ allocates a pool for exceptions, and writes only the size into it. Its
 * globals have that size too, after the pool's address. A runtime loads it late, into used memory.
 */
static void find_exception_pools(struct ownership *ownership)
{
    enum { POOL_BYTES = 73728, POOL_BYTES_BEFORE_GCC_13 = 72704 };
    const struct heap *heap = ownership->graph.heap;
    struct cursor cursor = {.snapshot = heap->snapshot};
    VECTOR_EACH (module, &heap->snapshot->modules) {
        VECTOR_EACH (segment, &module->segments) {
            struct range rest = segment->writable ? segment->pages : (struct range){0};
            for (uint64_t at, size, start = 0; cursor_next_word(&cursor, &rest, &at, &size);
                 start = size)
                if ((size == POOL_BYTES || size == POOL_BYTES_BEFORE_GCC_13) &&
                    memory_word(&heap->snapshot->memory, start) == size)
                    VECTOR_PUSH(
                        &ownership->plain_data,
                        (struct range){start, slot_end(heap, (struct range){start, start + size})});
        }
    }
}

/* zlib does not clear its buffers, so they are full of the pointers that were there before. */
static void find_plain_data(struct ownership *ownership)
{
    const struct memory *memory = &ownership->graph.heap->snapshot->memory;
    struct zlib_block blocks[ZLIB_MAX_BLOCKS];
    VECTOR_EACH (claim, &ownership->claims->list)
        for (size_t i = claim->has_won ? zlib_find_blocks(memory, claim->value, blocks) : 0; i--;)
            if (blocks[i].data < blocks[i].range.end)
                VECTOR_PUSH(&ownership->plain_data,
                            (struct range){blocks[i].data,
                                           slot_end(ownership->graph.heap, blocks[i].range)});
    struct graph_node node;
    VECTOR_EACH (claim, &ownership->claims->list)
        if (claim->has_won && claim->is_data &&
            graph_find(&ownership->claims->reader, claim->value, &node))
            VECTOR_PUSH(&ownership->plain_data, node.range);
    find_exception_pools(ownership);
    RANGE_DISJOIN(&ownership->plain_data);
}

static uint32_t add_last_owner(struct roots *roots, enum identity_kind kind, enum rank rank,
                               const char *root_kind)
{
    return roots_add_owner(roots, (struct owner){{.kind = kind}, rank, .root_kind = root_kind});
}

static struct error *build(struct ownership *ownership, const struct ownership_request *request)
{
    struct roots *roots = &ownership->roots;
    struct references *references = &ownership->references;
    TRY(references_gather(references, request->known->regions, request->doubts));
    const struct heap *heap = request->blocks;
    TRY(workspace_check(heap->snapshot->workspace,
                        (heap->runs.count + heap->singles.count) *
                                (sizeof(struct graph_zone) + sizeof(struct root)) +
                            references->list.count * sizeof(struct claim) +
                            heap->block_count * sizeof(uint32_t)));
    graph_init(&ownership->graph, heap, request->known, references);
    roots_init(roots, &ownership->graph,
               &(struct roots_request){request->known, references->has_scanned,
                                       !request->is_only_loss, request->stacks});
    other_heaps_find(roots, &ownership->graph, request->runtimes);
    if (references->heap) {
        ownership->claims = claims_create(&ownership->graph, references);
        managed_tree_add_owners(ownership->claims, roots);
        claims_judge(ownership->claims);
        find_plain_data(ownership);
    }
    ownership->mappings_owner =
        add_last_owner(roots, IDENTITY_UNHELD_MAPPINGS, RANK_MAPPING, "mapping");
    ownership->unread_owner =
        add_last_owner(roots, IDENTITY_UNREAD_REGISTERS, RANK_UNREAD, "stack");
    ownership->lost_owner = add_last_owner(roots, IDENTITY_LOST, RANK_LOST, NULL);
    path_tree_init(&ownership->path_tree, roots->owners.count);
    for (uint32_t owner = 0; owner < roots->owners.count; owner++)
        ownership->path_tree.list.items[path_tree_root_of(owner)].keeps_fields_apart =
            roots->owners.items[owner].is_structure;
    if (ownership->claims)
        managed_tree_add_steps(ownership->claims, &ownership->path_tree, ownership->types);
    TRY(marker_run(ownership, heap->snapshot->workspace));
    if (ownership->claims)
        managed_tree_move_parts(ownership);
    path_tree_finish(&ownership->path_tree);
    warn_of_rivals(ownership, request->doubts);
    warn_of_unread_types(heap->snapshot, request->doubts);
    unseen_add_doubts(ownership, request->doubts);
    return name_dropped(ownership);
}

struct error *ownership_create(const struct ownership_request *request, struct ownership **out)
{
    struct ownership *ownership = xcalloc(1, sizeof *ownership);
    ownership->doubts = request->doubts;
    ownership->types = request->types;
    ownership->is_only_loss = request->is_only_loss;
    struct error *error = build(ownership, request);
    if (error)
        ownership_destroy(ownership);
    *out = error ? NULL : ownership;
    return error;
}

void ownership_destroy(struct ownership *ownership)
{
    if (!ownership)
        return;
    if (ownership->links)
        workspace_release(ownership->graph.heap->snapshot->workspace, ownership->links);
    if (ownership->plans) {
        workspace_release(ownership->graph.heap->snapshot->workspace, ownership->block_types);
        plans_deinit(ownership->plans);
    }
    free(ownership->plans);
    VECTOR_DEINIT(&ownership->cycles);
    VECTOR_DEINIT(&ownership->unreached);
    claims_destroy(ownership->claims);
    references_deinit(&ownership->references);
    VECTOR_DEINIT(&ownership->plain_data);
    graph_deinit(&ownership->graph);
    roots_deinit(&ownership->roots);
    path_tree_deinit(&ownership->path_tree);
    free(ownership);
}
