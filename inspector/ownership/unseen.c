#include "inspector/ownership/unseen.h"

#include "base/units.h"
#include "symbols/dynamic.h"

/* Every process has a few pages that nothing explains. */
#define NOTABLE_BYTES MIB

static void warn_of_unseen_pointers(const struct ownership *ownership, doubt_list *doubts)
{
    const struct tally *unread = ownership_total(ownership, ownership->unread_owner);
    if (unread->blocks)
        doubts_add(doubts, DOUBT_MAYBE_HELD,
                   "%s in %s may be lost, or may be held by a thread whose registers could not be "
                   "read without disturbing it. They count as unexplained",
                   units_size(unread->bytes).text, units_of(unread->blocks, "block").text);
    /* A core lacks the small file in which a runtime may keep its counters. */
    uint64_t unsearched = doubts_bytes(doubts, DOUBT_UNSEARCHED);
    if (unsearched > (ownership->claims ? 64 * KIB : 0) &&
        ownership_total(ownership, ownership->lost_owner)->blocks)
        doubts_add(doubts, DOUBT_MAYBE_HELD,
                   "%s of shared memory was not searched for pointers. A block that only this "
                   "memory points to looks lost",
                   units_size(unsearched).text);
}

/* A static program shows no imports, so it may use anything. */
static bool may_use_epoll(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (dynamic_imports(module, "epoll_ctl") ||
            (module->is_executable && !dynamic_imports(module, "__libc_start_main")))
            return true;
    return false;
}

static void warn_of_kernel_pointers(const struct ownership *ownership, doubt_list *doubts)
{
    const struct snapshot *snapshot = ownership->graph.heap->snapshot;
    if (snapshot->has_kernel_pointers ||
        !ownership_total(ownership, ownership->lost_owner)->blocks || !may_use_epoll(snapshot))
        return;
    doubts_add(doubts, DOUBT_KERNEL_POINTERS,
               "%s does not show the pointers that the program has given to epoll. A block that "
               "only epoll points to looks lost%s",
               snapshot->source == SOURCE_PROCESS ? "the kernel" : "this file",
               snapshot->source == SOURCE_PROCESS ? ""
                                                  : ". To be sure, look at the running process");
}

static void add_unwalked(doubt_list *doubts, uint64_t bytes, const char *where)
{
    if (bytes >= NOTABLE_BYTES)
        doubts_add(doubts, DOUBT_UNWALKED_MEMORY,
                   "%s is in %s. whymem cannot tell whether any of that is lost",
                   units_size(bytes).text, where)
            ->bytes = bytes;
}

static void warn_of_unwalked(const struct ownership *ownership, doubt_list *doubts)
{
    const struct graph *graph = &ownership->graph;
    const struct roots *roots = &ownership->roots;
    AUTO_FREE uint64_t *bytes = xcalloc(roots->owners.count, sizeof *bytes);
    for (uint32_t node = graph->heap->block_count; node < graph->node_count; node++)
        if (graph_mapping(graph, node)->region->kind == KIND_ANONYMOUS)
            bytes[ownership_owner_of(ownership, node)] +=
                snapshot_resident_bytes(graph->heap->snapshot, graph_mapping(graph, node)->range);
    uint64_t unowned = 0;
    for (uint32_t i = 0; i < roots->owners.count; i++) {
        if (roots->owners.items[i].is_whole_heap || roots->owners.items[i].rank == RANK_OTHER_HEAP)
            add_unwalked(doubts, bytes[i], roots->owners.items[i].name);
        unowned += ownership_counts_mappings(ownership, i) ? 0 : bytes[i];
    }
    add_unwalked(doubts, unowned, "anonymous mappings with no owner");
    /* Among the blocks that were not recorded, any may be lost, and so may all that they hold. */
    uint64_t anonymous = 0;
    VECTOR_EACH (region, &ownership->references.regions->list)
        if (region->role == ROLE_MAPPING && region->kind == KIND_ANONYMOUS)
            anonymous += region->resident_bytes;
    const struct recording *recording = ownership->references.regions->recording;
    if (graph->heap->is_partial && (!recording || recording->header.gaps))
        add_unwalked(doubts, anonymous, "a heap of which only some blocks are known");
}

void unseen_add_doubts(const struct ownership *ownership, doubt_list *doubts)
{
    warn_of_unseen_pointers(ownership, doubts);
    warn_of_kernel_pointers(ownership, doubts);
    warn_of_unwalked(ownership, doubts);
}
