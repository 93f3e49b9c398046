/* musl's table, and the order in which its heap is read. */
#include <linux/futex.h>

#include "inspector/heap/musl/musl.h"

extern const struct allocator allocator_musl;

static void destroy(void *state)
{
    struct musl *musl = state;
    slabs_deinit(&musl->slabs);
    map_deinit(&musl->working_words);
    VECTOR_DEINIT(&musl->record_pages);
    VECTOR_DEINIT(&musl->groups);
    VECTOR_EACH (index, &musl->indexes) {
        VECTOR_DEINIT(&index->starts);
        VECTOR_DEINIT(&index->sizes);
    }
    VECTOR_DEINIT(&musl->indexes);
    free(musl);
}

/* Its lock is a global. Its other system calls are an mmap, or are on whole pages. */
static bool may_be_inside(const struct musl *musl, const struct thread *thread)
{
    const struct snapshot *snapshot = musl->slabs.snapshot;
    uint64_t first = thread->registers.values[snapshot->processor->first_argument];
    uint64_t second = thread->registers.values[snapshot->processor->second_argument];
    bool is_on_lock = range_contains(musl->globals, first) &&
                      (second == FUTEX_WAIT_PRIVATE || second == FUTEX_WAKE_PRIVATE);
    bool is_on_pages = first && second && (first | second) % MUSL_PAGE == 0;
    return (thread->in_syscall && (is_on_lock || is_on_pages)) ||
           slabs_may_be_inside(&musl->slabs, module_at(&snapshot->modules, musl->globals.start),
                               thread);
}

static void note_busy_threads(struct musl *musl)
{
    number_list words = {0};
    VECTOR_EACH (thread, &musl->slabs.snapshot->threads)
        if (may_be_inside(musl, thread))
            slabs_list_working_words(&musl->slabs, thread, &words);
    VECTOR_EACH (word, &words)
        map_put(&musl->working_words, *word, 0);
    musl->slabs.is_busy = words.count > 0;
    VECTOR_DEINIT(&words);
}

static struct error *walk(struct heap *heap, const struct heap_request *request, void **state)
{
    if (!heap->provider.has_musl)
        return NULL;
    struct musl *musl = xcalloc(1, sizeof *musl);
    slabs_init(&musl->slabs, heap, &allocator_musl, request);
    if (!musl_find(musl)) {
        destroy(musl);
        return NULL;
    }
    *state = musl;
    /* musl has the first thread's thread-locals among its globals, if they are few. */
    VECTOR_EACH (area, request->threads)
        if (area->thread && range_contains(musl->globals, area->thread_pointer))
            VECTOR_PUSH(&heap->metadata, area->locals);
    note_busy_threads(musl);
    musl_list_groups(musl);
    TRY(musl_add_blocks(musl));
    return slabs_finish(&musl->slabs);
}

static bool find_free(const void *state, uint64_t address, struct free_block *out)
{
    const struct musl *musl = state;
    struct cursor cursor = {.snapshot = musl->slabs.snapshot};
    const struct musl_group *outermost = RANGE_FIND(&musl->groups, address);
    if (!outermost)
        return false;
    struct musl_slot slot = {MUSL_GROUP, .group = *outermost};
    while (slot.kind == MUSL_GROUP) {
        struct musl_group group = slot.group;
        uint64_t index = (address - musl_slot_start(&group, 0)) / group.stride;
        if (index >= group.slot_count)
            return false;
        musl_read_slot(musl, &cursor, &group, (unsigned)index, &slot);
    }
    out->chunk = out->block = slot.block;
    return slot.kind == MUSL_FREE;
}

/* Between taking a slot and returning its block, malloc knows it only by its group's record. */
static void find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out)
{
    const struct musl *musl = state;
    struct cursor cursor = {.snapshot = musl->slabs.snapshot};
    number_list words = {0};
    if (may_be_inside(musl, thread))
        slabs_list_working_words(&musl->slabs, thread, &words);
    VECTOR_EACH (word, &words) {
        struct musl_group group;
        if (!musl_read_group(musl, *word, &group))
            continue;
        for (unsigned i = 0; i < group.slot_count; i++) {
            struct musl_slot slot;
            musl_read_slot(musl, &cursor, &group, i, &slot);
            if (slot.kind == MUSL_BLOCK || slot.kind == MUSL_DAMAGED)
                VECTOR_PUSH(out, slot.block);
        }
    }
    VECTOR_DEINIT(&words);
}

static char *advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                            const char *trim_advice)
{
    (void)heap, (void)largest, (void)trim_advice;
    return xstrdup("musl gives a group back only when all of its blocks are free, and has no "
                   "setting for that. Allocate long-lived blocks together.");
}

/* It needs no signatures, since it is recognised as the C library. */
const struct allocator allocator_musl = {
    .name = "musl",
    .supported = "musl 1.2.1 and later",
    .walk = walk,
    .destroy = destroy,
    .find_free = find_free,
    .find_blocks_in_hand = find_blocks_in_hand,
    .advise_on_free = advise_on_free,
};
