/* tcmalloc's table, and the order in which its heap is read. */
#include <linux/futex.h>

#include "inspector/heap/tcmalloc/tcmalloc.h"

extern const struct allocator allocator_tcmalloc;

static void destroy(void *state)
{
    struct tcmalloc *tcmalloc = state;
    slabs_deinit(&tcmalloc->slabs);
    map_deinit(&tcmalloc->working_words);
    VECTOR_DEINIT(&tcmalloc->copies);
    VECTOR_DEINIT(&tcmalloc->moving_batches);
    VECTOR_DEINIT(&tcmalloc->dropped_blocks);
    VECTOR_DEINIT(&tcmalloc->records);
    free(tcmalloc);
}

/* Its locks are globals. It gives pages back with madvise, and gets them with brk or mmap. */
static bool may_be_inside(const struct tcmalloc *tcmalloc, const struct thread *thread)
{
    const struct snapshot *snapshot = tcmalloc->slabs.snapshot;
    uint64_t first = thread->registers.values[snapshot->processor->first_argument];
    uint64_t second = thread->registers.values[snapshot->processor->second_argument];
    VECTOR_EACH (copy, &tcmalloc->copies) {
        bool is_on_lock = range_contains(copy->globals, first) &&
                          (second == FUTEX_WAIT_PRIVATE || second == FUTEX_WAKE_PRIVATE);
        bool is_on_pages = first && first % MIN_PAGE_BYTES == 0 && second &&
                           second % (UINT64_C(1) << copy->page_shift) == 0;
        if ((thread->in_syscall && (is_on_lock || is_on_pages)) ||
            slabs_may_be_inside(&tcmalloc->slabs,
                                module_at(&snapshot->modules, copy->globals.start), thread))
            return true;
    }
    return false;
}

static void note_busy_threads(struct tcmalloc *tcmalloc)
{
    number_list words = {0};
    VECTOR_EACH (thread, &tcmalloc->slabs.snapshot->threads)
        if (may_be_inside(tcmalloc, thread))
            slabs_list_working_words(&tcmalloc->slabs, thread, &words);
    VECTOR_EACH (word, &words)
        map_put(&tcmalloc->working_words, *word, 0);
    tcmalloc->slabs.is_busy = words.count > 0;
    VECTOR_DEINIT(&words);
}

/* If the name of its type is not in a core, any table of tcmalloc's own is taken for it. */
static bool is_default_extension(const struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy,
                                 uint64_t table)
{
    static const char wanted[] = "15MallocExtension";
    char name[sizeof wanted];
    uint64_t type = tcmalloc_word(tcmalloc, table - 8);
    return memory_read(&tcmalloc->slabs.snapshot->memory, tcmalloc_word(tcmalloc, type + 8),
                       sizeof name, name)
               ? memcmp(name, wanted, sizeof name) == 0
               : type && type - table + MIB < 2 * MIB &&
                     table - copy->globals.start + MIB < 2 * MIB;
}

/*
 * Older versions make a MallocExtension of 8 bytes at the start, and drop it for their own.
 * tcmalloc counts it as used, but it is no leak of the program's. Its one word is its table of
 * functions.
 */
static void find_dropped_extension(struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy)
{
    const struct slabs *slabs = &tcmalloc->slabs;
    const struct module *module = module_at(&slabs->snapshot->modules, copy->globals.start);
    struct range tables =
        module ? module->range : (struct range){copy->globals.start - MIB, copy->globals.start};
    struct cursor cursor = {.snapshot = slabs->snapshot};
    uint64_t last = 0;
    VECTOR_EACH (slab, &slabs->list) {
        struct range rest = slab->slot_bytes == 8 ? slab->blocks : (struct range){0};
        for (uint64_t at, table; cursor_next_word(&cursor, &rest, &at, &table); last = table) {
            if (table != last && range_contains(tables, table) &&
                is_default_extension(tcmalloc, copy, table)) {
                VECTOR_PUSH(&tcmalloc->dropped_blocks, at);
                return;
            }
        }
    }
}

static struct error *walk(struct heap *heap, const struct heap_request *request, void **state)
{
    struct tcmalloc *tcmalloc = xcalloc(1, sizeof *tcmalloc);
    slabs_init(&tcmalloc->slabs, heap, &allocator_tcmalloc, request);
    tcmalloc_find(tcmalloc);
    if (!tcmalloc->copies.count) {
        destroy(tcmalloc);
        return NULL;
    }
    *state = tcmalloc;
    note_busy_threads(tcmalloc);
    VECTOR_EACH (copy, &tcmalloc->copies)
        tcmalloc_add_spans(tcmalloc, copy);
    slabs_sort(&tcmalloc->slabs);
    tcmalloc_take_cached(tcmalloc);
    VECTOR_EACH (copy, &tcmalloc->copies)
        find_dropped_extension(tcmalloc, copy);
    tcmalloc_add_metadata(tcmalloc);
    return slabs_finish(&tcmalloc->slabs);
}

static void add_used_block(const struct slabs *slabs, uint64_t address, range_list *out)
{
    struct range block = slabs_used_block(slabs, slabs_find(slabs, address), address);
    if (range_size(block))
        VECTOR_PUSH(out, block);
}

/* A thread that makes or frees a span knows its blocks only by the span's record. */
static void find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out)
{
    const struct tcmalloc *tcmalloc = state;
    const struct slabs *slabs = &tcmalloc->slabs;
    VECTOR_EACH (block, &tcmalloc->dropped_blocks)
        add_used_block(slabs, *block, out);
    if (!may_be_inside(tcmalloc, thread))
        return;
    VECTOR_EACH (block, &tcmalloc->moving_batches)
        add_used_block(slabs, *block, out);
    number_list words = {0};
    slabs_list_working_words(slabs, thread, &words);
    VECTOR_EACH (word, &words) {
        const struct slab *holder = slabs_find(slabs, *word);
        if (!holder || holder->kind != SLAB_METADATA)
            continue;
        VECTOR_EACH (copy, &tcmalloc->copies) {
            uint64_t start = tcmalloc_word(tcmalloc, *word) << copy->page_shift;
            const struct slab *slab = slabs_find(slabs, start);
            for (uint64_t i = 0; slab && slab->range.start == start && i < slab_block_count(slab);
                 i++)
                add_used_block(slabs, start + i * slab_block_bytes(slab), out);
        }
    }
    VECTOR_DEINIT(&words);
}

static char *advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                            const char *trim_advice)
{
    (void)heap, (void)trim_advice;
    if (largest->name == slabs_in_caches)
        return xstrdup("Each thread has a cache. TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES limits "
                       "their sum, and a thread can empty its own with "
                       "MallocExtension::MarkThreadIdle.");
    if (largest->name == slabs_in_slabs)
        return xstrdup("tcmalloc can give a span back only when all of its blocks are free, and "
                       "has no setting for that. Allocate long-lived blocks together.");
    return xstrdup("tcmalloc gives free spans back slowly, and only while the program frees "
                   "memory. TCMALLOC_RELEASE_RATE=10 makes that faster, and "
                   "TCMALLOC_AGGRESSIVE_DECOMMIT=true gives them back at once.");
}

/* The first signatures are those of gperftools, and the second those of Google's TCMalloc. */
const struct allocator allocator_tcmalloc = {
    .name = "tcmalloc",
    .trim = {"MallocExtension_ReleaseFreeMemory", .may_remap = true,
             .own_names = {"tc_", "tcmalloc::", "TCMalloc", "SpinLock::",
                           "base::internal::SpinLock", "MallocHook", "MallocExtension"}},
    .exports = {"tc_malloc", "TCMalloc_Internal_GetStats"},
    .texts = {"TCMALLOC_RELEASE_RATE", "TCMALLOC_MADVISE"},
    .advice = "tcmalloc's own statistics (MallocExtension::GetStats) show how much is in use",
    .supported = "the tcmalloc of gperftools 2.7 to 2.18",
    .walk = walk,
    .destroy = destroy,
    .find_free = slabs_find_free,
    .find_blocks_in_hand = find_blocks_in_hand,
    .advise_on_free = advise_on_free,
};
