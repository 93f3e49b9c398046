/* mimalloc's table, and the order in which its heap is read. */
#include "inspector/heap/mimalloc/mimalloc.h"

extern const struct allocator allocator_mimalloc;

static void destroy(void *state)
{
    struct mimalloc *mimalloc = state;
    slabs_deinit(&mimalloc->slabs);
    VECTOR_DEINIT(&mimalloc->globals);
    VECTOR_DEINIT(&mimalloc->delayed_lists);
    VECTOR_DEINIT(&mimalloc->suspects);
    free(mimalloc);
}

static void list_globals(struct mimalloc *mimalloc)
{
    const struct snapshot *snapshot = mimalloc->slabs.snapshot;
    VECTOR_EACH (module, &snapshot->modules)
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable)
                VECTOR_PUSH(&mimalloc->globals,
                            (struct mimalloc_globals){segment->pages, .module = module});
    /* A core without its files may have no modules, but a .bss still follows a file's data. */
    for (size_t i = 0; snapshot_is_from_core(snapshot) && i + 1 < snapshot->mappings.count; i++) {
        const struct mapping *data = &snapshot->mappings.items[i], *next = data + 1;
        struct range range = data->range;
        if (data->type == MAPPING_ANONYMOUS || !data->writable ||
            module_at(&snapshot->modules, range.start))
            continue;
        if (next->type == MAPPING_ANONYMOUS && next->range.start == range.end)
            range.end = next->range.end;
        range.end = MIN(range.end, range.start + 64 * MIB);
        VECTOR_PUSH(&mimalloc->globals, (struct mimalloc_globals){.range = range});
    }
}

static bool may_be_in_use_by(const struct mimalloc *mimalloc, const struct thread *thread)
{
    VECTOR_EACH (globals, &mimalloc->globals)
        if (globals->has_mimalloc && slabs_may_be_inside(&mimalloc->slabs, globals->module, thread))
            return true;
    return false;
}

static void give_up_suspects(struct mimalloc *mimalloc)
{
    struct slabs *slabs = &mimalloc->slabs;
    VECTOR_EACH (suspect, &mimalloc->suspects) {
        size_t damage_count = slabs->damage_count;
        for (size_t i = RANGE_SEARCH(&slabs->list, suspect->range.start);
             i < slabs->list.count && slabs->list.items[i].range.start < suspect->range.end; i++) {
            struct slab *slab = &slabs->list.items[i];
            if (slab->kind != SLAB_FREE && range_size(slab->range) < range_size(suspect->range))
                continue;
            if (slabs->damage_count == damage_count)
                slabs_give_up(slabs, slab, suspect->reason);
            slab->kind = SLAB_DAMAGED;
        }
    }
    mimalloc->suspects.count = 0;
}

static struct error *walk(struct heap *heap, const struct heap_request *request, void **state)
{
    struct mimalloc *mimalloc = xcalloc(1, sizeof *mimalloc);
    struct slabs *slabs = &mimalloc->slabs;
    slabs_init(slabs, heap, &allocator_mimalloc, request);
    list_globals(mimalloc);
    mimalloc_walk_segments(mimalloc);
    mimalloc_walk_page_maps(mimalloc);
    if (!slabs->list.count) {
        destroy(mimalloc);
        return NULL;
    }
    *state = mimalloc;
    slabs_sort(slabs);
    size_t busy_threads = 0;
    VECTOR_EACH (thread, &heap->snapshot->threads)
        busy_threads += may_be_in_use_by(mimalloc, thread);
    slabs->is_busy = busy_threads > 0;
    mimalloc_take_delayed(mimalloc);
    /* Each thread inside mimalloc can have left one record half changed. */
    if (mimalloc->suspects.count > busy_threads)
        give_up_suspects(mimalloc);
    return slabs_finish(slabs);
}

/*
 * A thread that moves a list of free blocks has its head in a register, and each block points at
 * the next. That leaves only the pages whose record is half changed.
 */
static void find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out)
{
    const struct mimalloc *mimalloc = state;
    if (!may_be_in_use_by(mimalloc, thread))
        return;
    VECTOR_EACH (suspect, &mimalloc->suspects) {
        const struct slab *slab = slabs_find(&mimalloc->slabs, suspect->range.start);
        for (uint64_t i = 0; slab && i < slab_block_count(slab); i++) {
            struct range block = slabs_used_block(&mimalloc->slabs, slab,
                                                  slab->blocks.start + i * slab_block_bytes(slab));
            if (range_size(block))
                VECTOR_PUSH(out, block);
        }
    }
}

static char *advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                            const char *trim_advice)
{
    (void)heap, (void)trim_advice;
    if (largest->name == slabs_in_caches)
        return xstrdup(
            "Other threads have freed these blocks. mimalloc takes them back only when "
            "the thread that allocated them allocates again, or calls mi_collect(true).");
    if (largest->name == slabs_in_slabs)
        return xstrdup(
            "mi_heap_new can give long-lived blocks a heap of their own. If much is in huge pages, "
            "MIMALLOC_ALLOW_THP=0 (in 2.2.7, and from 3.2) keeps unused slots out of memory.");
    return xstrdup("mimalloc gives such pages back only while it is being called. "
                   "MIMALLOC_PURGE_DELAY=0 (before 2.1, MIMALLOC_DECOMMIT_DELAY=0 and "
                   "MIMALLOC_SEGMENT_DECOMMIT_DELAY=0) makes it do so as soon as they are free.");
}

const struct allocator allocator_mimalloc = {
    .name = "mimalloc",
    .trim = {"mi_collect", .number = true, .own_names = {"mi_", "_mi_"}, .wants_main_thread = true,
             .may_remap = true},
    .exports = {"mi_malloc"},
    .texts = {"mimalloc: "},
    .advice = "mimalloc's own statistics (mi_stats_print, or MIMALLOC_SHOW_STATS=1) show how much "
              "is in use",
    .supported = "mimalloc 2.0.9 to 3.4, other than secure and debug builds",
    .walk = walk,
    .destroy = destroy,
    .find_free = slabs_find_free,
    .find_blocks_in_hand = find_blocks_in_hand,
    .advise_on_free = advise_on_free,
};
