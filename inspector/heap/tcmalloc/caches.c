/* The free blocks that their spans count as taken. They are linked through their first words. */
#include "inspector/heap/tcmalloc/tcmalloc.h"

enum { BATCH_BYTES = 16, MAX_BATCHES = 64 };
/* A thread's cache begins with a list for each class. Its links to other caches come after them. */
enum { LIST_LENGTH = 8, LIST_BLOCK_SIZE = 24, LIST_BYTES = 32 };
enum { MAX_CACHE_BYTES = TCMALLOC_MAX_CLASSES * LIST_BYTES + 128 };

struct chain {
    uint64_t length, last;
    bool is_whole; /* it ends with a null pointer */
};

static struct chain take_chain(struct tcmalloc *tcmalloc, uint64_t block, uint32_t size)
{
    enum { MAX_IN_DAMAGED_SPANS = 1 << 13 };
    struct slabs *slabs = &tcmalloc->slabs;
    struct cursor cursor = {.snapshot = slabs->snapshot};
    struct chain chain = {0};
    for (unsigned in_damaged = 0; block; chain.length++) {
        struct slab *slab = slabs_find(slabs, block);
        bool is_damaged = slab && slab->kind == SLAB_DAMAGED && block % 8 == 0;
        chain.last = block;
        if (is_damaged ? in_damaged++ > MAX_IN_DAMAGED_SPANS
                       : !slab || slab->slot_bytes != size ||
                             !slabs_take(slabs, slab, block, SLAB_USE_CACHED))
            break;
        if (!cursor_read_word(&cursor, block, &block))
            break;
    }
    chain.is_whole = !block;
    return chain;
}

static void report(struct tcmalloc *tcmalloc, const char *cache, uint32_t size, uint64_t address)
{
    slabs_report_damage(&tcmalloc->slabs,
                        "%s has a broken list of free %" PRIu32 "-byte blocks, at 0x%" PRIx64,
                        cache, size, address);
    doubts_add_silent(tcmalloc->slabs.doubts, DOUBT_BROKEN_FREE_LIST);
}

static void take_transfer_cache(struct tcmalloc *tcmalloc, uint64_t list, uint32_t size)
{
    uint64_t count = (uint32_t)tcmalloc_word(tcmalloc, list + CENTRAL_BATCH_COUNT);
    bool is_locked =
        tcmalloc->slabs.is_busy && (uint32_t)tcmalloc_word(tcmalloc, list + CENTRAL_LOCK);
    if (count > MAX_BATCHES) {
        report(tcmalloc, "tcmalloc's transfer cache", size, list);
        return;
    }
    for (uint64_t i = 0; i < count; i++) {
        uint64_t batch = list + CENTRAL_BATCHES + i * BATCH_BYTES;
        /* The count rises before the new batch is written over a stale one. */
        if (is_locked && i + 1 == count) {
            VECTOR_PUSH(&tcmalloc->moving_batches, tcmalloc_word(tcmalloc, batch));
            break;
        }
        struct chain chain = take_chain(tcmalloc, tcmalloc_word(tcmalloc, batch), size);
        if (!chain.is_whole || chain.last != tcmalloc_word(tcmalloc, batch + 8))
            report(tcmalloc, "tcmalloc's transfer cache", size, chain.last);
    }
}

static bool is_thread_cache(const struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy,
                            uint64_t address)
{
    bool is_cache = address >= MIN_PAGE_BYTES && address % 8 == 0;
    for (uint64_t i = 1; is_cache && i < copy->class_count; i++)
        is_cache = (uint32_t)tcmalloc_word(tcmalloc, address + i * LIST_BYTES + LIST_BLOCK_SIZE) ==
                   copy->sizes[i];
    return is_cache && !slabs_find(&tcmalloc->slabs, address);
}

static void take_thread_cache(struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy,
                              uint64_t cache)
{
    for (uint64_t i = 1; i < copy->class_count; i++) {
        uint64_t list = cache + i * LIST_BYTES;
        struct chain chain = take_chain(tcmalloc, tcmalloc_word(tcmalloc, list), copy->sizes[i]);
        if (!chain.is_whole ||
            (!tcmalloc->slabs.is_busy &&
             chain.length != (uint32_t)tcmalloc_word(tcmalloc, list + LIST_LENGTH)))
            report(tcmalloc, "a thread's cache", copy->sizes[i], chain.length ? chain.last : list);
    }
}

/*
 * The offsets of the links differ between versions, so every word that can be one is tried. The
 * caches of exited threads are empty, and are linked through their first words.
 */
static void take_thread_caches(struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy,
                               struct map *seen)
{
    struct cursor cursor = {.snapshot = tcmalloc->slabs.snapshot};
    range_list pending = {0};
    VECTOR_PUSH(&pending, copy->globals);
    while (pending.count) {
        struct range rest = pending.items[--pending.count];
        for (uint64_t at, cache; cursor_next_word(&cursor, &rest, &at, &cache);) {
            if (!is_thread_cache(tcmalloc, copy, cache) || map_get(seen, cache) != MAP_ABSENT)
                continue;
            map_put(seen, cache, 0);
            take_thread_cache(tcmalloc, copy, cache);
            VECTOR_PUSH(&tcmalloc->records, (struct range){cache, cache + 8});
            VECTOR_PUSH(&pending, (struct range){cache, cache + 8});
            VECTOR_PUSH(&pending, (struct range){cache + (uint64_t)copy->class_count * LIST_BYTES,
                                                 cache + MAX_CACHE_BYTES});
        }
    }
    VECTOR_DEINIT(&pending);
}

void tcmalloc_take_cached(struct tcmalloc *tcmalloc)
{
    CLEANUP(map_deinit) struct map seen = {0};
    VECTOR_EACH (copy, &tcmalloc->copies) {
        for (uint64_t i = 1; i < copy->class_count; i++)
            take_transfer_cache(tcmalloc, copy->central_lists + i * CENTRAL_BYTES, copy->sizes[i]);
        take_thread_caches(tcmalloc, copy, &seen);
    }
}
