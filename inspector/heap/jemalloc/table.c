/* jemalloc's table, and the order in which its heap is read. */
#include "inspector/heap/jemalloc/jemalloc.h"

extern const struct allocator allocator_jemalloc;

static void destroy(void *state)
{
    struct jemalloc *jemalloc = state;
    slabs_deinit(&jemalloc->slabs);
    VECTOR_DEINIT(&jemalloc->base_blocks);
    VECTOR_DEINIT(&jemalloc->trees);
    VECTOR_DEINIT(&jemalloc->miscounted);
    VECTOR_DEINIT(&jemalloc->caches);
    free(jemalloc);
}

static bool add_trees(struct jemalloc *jemalloc)
{
    bool is_read = false;
    VECTOR_EACH (tree, &jemalloc->trees) {
        jemalloc_extent_list extents = {0};
        jemalloc_list_extents(jemalloc, tree, &extents);
        is_read |= jemalloc_add_extents(jemalloc, tree, &extents);
        VECTOR_DEINIT(&extents);
    }
    return is_read;
}

/* Each thread inside jemalloc can have left one slab's count behind its bitmap. */
static void check_counts(struct jemalloc *jemalloc, size_t busy_threads)
{
    if (jemalloc->miscounted.count <= busy_threads)
        return;
    VECTOR_EACH (start, &jemalloc->miscounted)
        if (slabs_find(&jemalloc->slabs, *start))
            slabs_give_up(&jemalloc->slabs, slabs_find(&jemalloc->slabs, *start),
                          "has a count of free slots that disagrees with its bitmap");
}

static struct error *walk(struct heap *heap, const struct heap_request *request, void **state)
{
    struct jemalloc *jemalloc = xcalloc(1, sizeof *jemalloc);
    struct slabs *slabs = &jemalloc->slabs;
    slabs_init(slabs, heap, &allocator_jemalloc, request);
    slabs->arena_noun = "arena";
    jemalloc_find(jemalloc);
    if (!add_trees(jemalloc)) {
        destroy(jemalloc);
        return NULL;
    }
    *state = jemalloc;
    VECTOR_EACH (block, &jemalloc->base_blocks)
        slabs_add(slabs, (struct slab){*block, .kind = SLAB_METADATA});
    VECTOR_SORT(&slabs->list, range_compare);
    size_t busy_threads = 0;
    VECTOR_EACH (thread, &heap->snapshot->threads)
        busy_threads += jemalloc_may_be_in_use_by(jemalloc, thread);
    slabs->is_busy = busy_threads > 0;
    slabs_sort(slabs);
    check_counts(jemalloc, busy_threads);
    jemalloc_take_cached(jemalloc, request->threads);
    return slabs_finish(slabs);
}

static void add_used_block(const struct slabs *slabs, uint64_t address, range_list *out)
{
    struct range block = slabs_used_block(slabs, slabs_find(slabs, address), address);
    if (range_size(block))
        VECTOR_PUSH(out, block);
}

/*
 * A thread that fills a bin has written the new blocks beyond the bin's entries, where stale ones
 * are too. Elsewhere in jemalloc, it may know a block only by its extent's record.
 */
static void find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out)
{
    const struct jemalloc *jemalloc = state;
    const struct slabs *slabs = &jemalloc->slabs;
    const struct memory *memory = &slabs->snapshot->memory;
    if (!jemalloc_may_be_in_use_by(jemalloc, thread))
        return;
    VECTOR_EACH (cache, &jemalloc->caches)
        for (uint64_t at = cache->stack.start; cache->thread == thread && at < cache->stack.end;
             at += 8)
            add_used_block(slabs, memory_word(memory, at), out);
    number_list words = {0};
    slabs_list_working_words(slabs, thread, &words);
    VECTOR_EACH (word, &words) {
        struct jemalloc_record record;
        if (!RANGE_FIND(&jemalloc->base_blocks, *word) ||
            !memory_read(memory, *word, sizeof record, &record))
            continue;
        const struct slab *slab = slabs_find(slabs, record.address);
        for (uint64_t i = 0;
             slab && slab->blocks.start == record.address && i < slab_block_count(slab); i++)
            add_used_block(slabs, slab->blocks.start + i * slab_block_bytes(slab), out);
    }
    VECTOR_DEINIT(&words);
}

static char *advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                            const char *trim_advice)
{
    (void)heap, (void)trim_advice;
    if (largest->name == slabs_in_caches)
        return xstrdup("Each thread has a cache. MALLOC_CONF=tcache_max:4096 (before 5.3, "
                       "lg_tcache_max:12) keeps large blocks out of them.");
    if (largest->name == slabs_in_slabs)
        return xstrdup("MALLOC_CONF=narenas:2 lets threads fill each other's slabs. Redis and "
                       "Valkey can move their blocks with `activedefrag yes`.");
    return xstrdup("jemalloc gives such pages back only while it is being called. "
                   "MALLOC_CONF=background_thread:true,dirty_decay_ms:5000,muzzy_decay_ms:0 "
                   "makes it do so in an idle program too.");
}

const struct allocator allocator_jemalloc = {
    .name = "jemalloc",
    /* Arena 4096 stands for all arenas. */
    .trim = {"mallctl", "arena.4096.purge", .sibling = "malloc_conf", .may_remap = true,
             .own_names = {"je_", "_rjem_", "background_thread", "malloc_mutex", "arena_",
                           "tcache_", "extent_"}},
    .exports = {"mallctl"},
    .texts = {"<jemalloc>: "},
    .advice = "jemalloc's own statistics (malloc_stats_print, or the program's command for them) "
              "show how much is in use",
    .supported = "jemalloc 5.1 to 5.3",
    .walk = walk,
    .destroy = destroy,
    .find_free = slabs_find_free,
    .find_blocks_in_hand = find_blocks_in_hand,
    .advise_on_free = advise_on_free,
};
