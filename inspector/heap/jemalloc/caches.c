/*
 * A thread's cache is an array of 24-byte bins among its thread-locals. Each bin has a pointer into
 * one block, the cache's stack, which holds the addresses of the cached blocks. The offsets of the
 * array differ in every version and build, so it is found by that shape.
 */
#include "inspector/heap/jemalloc/jemalloc.h"
#include "inspector/target/glibc_threads.h"

enum { BIN_BYTES = 24, LEAST_BINS = 24, MAX_LOCALS_BYTES = 1 << 20 };
/* From 5.3, the low 16 bits of the end of a bin's entries follow its pointer at this offset. */
enum { END_OFFSET = 20 };
/* Before 5.3, the entries are below the pointer, and their count is this far before it. */
enum { COUNT_OFFSET = 12 };

static uint64_t word_at(const struct jemalloc *jemalloc, uint64_t address)
{
    return memory_word(&jemalloc->slabs.snapshot->memory, address);
}

/* The block that a bin's pointer is in, or at the end of. With huge pages it is in a base block. */
static struct range find_stack(const struct jemalloc *jemalloc, uint64_t pointer)
{
    const struct slab *slab = pointer % 8 ? NULL : slabs_find(&jemalloc->slabs, pointer - 1);
    return slab && slab->kind == SLAB_METADATA
               ? slab->range
               : slabs_used_block(&jemalloc->slabs, slab, pointer - 1);
}

static bool is_in_stack(struct range stack, uint64_t pointer)
{
    return pointer % 8 == 0 && pointer >= stack.start && pointer <= stack.end;
}

/* Counts the bins from ADDRESS on whose pointers rise within the stack. */
static size_t count_bins(const struct jemalloc *jemalloc, uint64_t address, struct range stack)
{
    size_t count = 0;
    for (uint64_t last = 0, pointer;
         (pointer = word_at(jemalloc, address)) >= last && is_in_stack(stack, pointer);
         address += BIN_BYTES, last = pointer)
        count++;
    return count;
}

static struct range entries_of(const struct jemalloc *jemalloc, uint64_t bin, bool is_old)
{
    uint64_t pointer = word_at(jemalloc, bin);
    if (is_old)
        return (struct range){
            pointer - 8 * (uint64_t)(uint16_t)word_at(jemalloc, bin - COUNT_OFFSET), pointer};
    return (struct range){pointer,
                          pointer + (uint16_t)(word_at(jemalloc, bin + END_OFFSET) - pointer)};
}

/* The first bin of the newer layout ends below the second one's pointer. The older has a count
 * there. */
static bool has_old_layout(const struct jemalloc *jemalloc, uint64_t first, size_t count)
{
    size_t fitting = 0;
    for (uint64_t bin = first; bin + BIN_BYTES < first + count * BIN_BYTES; bin += BIN_BYTES) {
        struct range entries = entries_of(jemalloc, bin, false);
        fitting += entries.end % 8 == 0 && entries.end <= word_at(jemalloc, bin + BIN_BYTES);
    }
    return fitting < count - count / 4;
}

/* A thread that is flushing a bin has freed some of its blocks already. */
static void take_bin(struct jemalloc *jemalloc, struct range entries, struct range stack,
                     bool is_busy)
{
    struct slabs *slabs = &jemalloc->slabs;
    bool is_right = is_in_stack(stack, entries.start) && is_in_stack(stack, entries.end);
    for (uint64_t at = entries.start; at < entries.end && is_in_stack(stack, at); at += 8) {
        uint64_t block = word_at(jemalloc, at);
        struct slab *slab = slabs_find(slabs, block);
        is_right &=
            slabs_take(slabs, slab, block, SLAB_USE_CACHED) || (slab && slab->kind == SLAB_DAMAGED);
    }
    if (is_right || is_busy)
        return;
    slabs_report_damage(
        slabs, "a thread's cache at 0x%" PRIx64 " lists a block that is already free, or no block",
        entries.start);
    doubts_add_silent(slabs->doubts, DOUBT_BROKEN_FREE_LIST);
}

static void take_cache(struct jemalloc *jemalloc, const struct thread *thread, struct range locals,
                       uint64_t first, struct range stack)
{
    size_t count = count_bins(jemalloc, first, stack);
    bool is_old = has_old_layout(jemalloc, first, count);
    bool is_busy = thread && jemalloc_may_be_in_use_by(jemalloc, thread);
    struct range used = {word_at(jemalloc, first), 0};
    /* Before 5.3, the bins of large blocks are a second array, a few fields after the first. */
    uint64_t end = MIN(locals.end, first + (count + 8) * BIN_BYTES);
    for (uint64_t bin = first; bin < end; bin += MAX(count * BIN_BYTES, 8)) {
        count = word_at(jemalloc, bin) >= used.end ? count_bins(jemalloc, bin, stack) : 0;
        count = count > 1 ? count : 0;
        for (size_t i = 0; i < count; i++) {
            struct range entries = entries_of(jemalloc, bin + i * BIN_BYTES, is_old);
            take_bin(jemalloc, entries, stack, is_busy);
            used.end = entries.end;
        }
        if (!is_old)
            break;
    }
    if (!slabs_take(&jemalloc->slabs, slabs_find(&jemalloc->slabs, stack.start), stack.start,
                    SLAB_USE_INTERNAL))
        stack = range_intersect(stack, (struct range){used.start - MIN_PAGE_BYTES, used.end});
    VECTOR_PUSH(&jemalloc->caches, (struct jemalloc_cache){thread, stack});
}

/* A thread also caches leaves of the radix tree, as pairs of a key and a leaf. The key is the first
 * address that the leaf covers. It holds nothing, even if a block happens to be there. */
static bool is_leaf_key(const struct jemalloc *jemalloc, uint64_t address, uint64_t value)
{
    return value && value % GIB == 0 &&
           RANGE_FIND(&jemalloc->base_blocks, word_at(jemalloc, address + 8));
}

static void search_locals(struct jemalloc *jemalloc, const struct thread *thread,
                          struct range locals)
{
    struct cursor cursor = {.snapshot = jemalloc->slabs.snapshot};
    struct range rest = locals;
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
        if (is_leaf_key(jemalloc, at, value))
            VECTOR_PUSH(&jemalloc->slabs.heap->keys, (struct range){at, at + 8});
        struct range stack = value ? find_stack(jemalloc, value) : (struct range){0};
        size_t count = range_size(stack) >= MIN_PAGE_BYTES ? count_bins(jemalloc, at, stack) : 0;
        /* Other arrays among the thread-locals may repeat one pointer. */
        if (count < LEAST_BINS ||
            word_at(jemalloc, at + (count - 1) * BIN_BYTES) - value < MIN_PAGE_BYTES / 4)
            continue;
        take_cache(jemalloc, thread, locals, at, stack);
        rest.start = MIN(at + (count + 8) * BIN_BYTES, rest.end);
    }
}

/* glibc gives a library that is loaded later its thread-locals in blocks, listed in the DTV. */
static void search_late_locals(struct jemalloc *jemalloc, const struct thread_area *area,
                               uint64_t size)
{
    enum { ENTRY_BYTES = 16, MAX_ENTRIES = 4096 };
    uint64_t vector = glibc_threads_table(&jemalloc->slabs.snapshot->memory, area->thread_pointer);
    uint64_t count = word_at(jemalloc, vector - ENTRY_BYTES);
    for (uint64_t i = 1; i <= count && count <= MAX_ENTRIES; i++) {
        uint64_t start = word_at(jemalloc, vector + i * ENTRY_BYTES);
        if (word_at(jemalloc, vector + i * ENTRY_BYTES + 8) && start < UINT64_MAX - size &&
            !range_contains(area->locals, start))
            search_locals(jemalloc, area->thread, (struct range){start, start + size});
    }
}

void jemalloc_take_cached(struct jemalloc *jemalloc, const thread_area_list *threads)
{
    uint64_t late_size = 0;
    VECTOR_EACH (tree, &jemalloc->trees)
        if (tree->module && !tree->module->is_executable)
            late_size = MAX(late_size, MIN(tree->module->tls_size, MAX_LOCALS_BYTES));
    /* A thread that has exited has emptied its cache. One that a fork left behind has not. */
    VECTOR_EACH (area, threads) {
        if ((!area->thread && !area->inherited) || !area->thread_pointer)
            continue;
        /* Without the modules' sizes, as in a core without its files, guess where they begin. */
        struct range locals = area->locals;
        if (!jemalloc->trees.items[0].module &&
            !jemalloc->slabs.snapshot->processor->has_locals_below_pointer)
            locals.end = MAX(locals.end, area->thread_pointer + 4 * MIN_PAGE_BYTES);
        else if (!jemalloc->trees.items[0].module)
            locals.start = area->thread_pointer - MIN(area->thread_pointer, 4 * MIN_PAGE_BYTES);
        search_locals(jemalloc, area->thread, locals);
        if (late_size)
            search_late_locals(jemalloc, area, late_size);
    }
}

bool jemalloc_may_be_in_use_by(const struct jemalloc *jemalloc, const struct thread *thread)
{
    VECTOR_EACH (tree, &jemalloc->trees)
        if (slabs_may_be_inside(&jemalloc->slabs, tree->module, thread))
            return true;
    return false;
}
