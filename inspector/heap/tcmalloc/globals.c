/* Finds tcmalloc's globals: the central lists, the size classes and the root of the page map. */
#include "inspector/heap/tcmalloc/tcmalloc.h"

enum { LEAST_CLASSES = 56, LEAST_PAGE_SHIFT = 12, MAX_PAGE_SHIFT = 18, MAX_SIZE = 256 << 10 };

static unsigned count_classes(const struct tcmalloc *tcmalloc, uint64_t lists)
{
    unsigned count = 1;
    for (uint64_t list = lists + CENTRAL_BYTES;
         count < TCMALLOC_MAX_CLASSES && tcmalloc_word(tcmalloc, list + CENTRAL_CLASS) == count;
         list += CENTRAL_BYTES)
        count++;
    return count;
}

/* The lists have their own numbers in them. They are so long that a few samples meet one. */
static bool find_central_lists(const struct tcmalloc *tcmalloc, struct tcmalloc_copy *copy)
{
    const uint64_t step = (uint64_t)(LEAST_CLASSES - 2) * CENTRAL_BYTES;
    struct cursor cursor = {.snapshot = tcmalloc->slabs.snapshot};
    for (struct range rest = copy->globals, part; cursor_next(&cursor, &rest, &part);) {
        struct range sample = {part.start, part.start + CENTRAL_BYTES};
        for (uint64_t at, number; cursor_next_word(&cursor, &sample, &at, &number);) {
            if (!number || number >= TCMALLOC_MAX_CLASSES)
                continue;
            copy->central_lists = at - CENTRAL_CLASS - number * CENTRAL_BYTES;
            copy->class_count = count_classes(tcmalloc, copy->central_lists);
            if (copy->class_count >= LEAST_CLASSES &&
                range_contains(copy->globals, copy->central_lists))
                return true;
        }
        rest.start = part.start + step;
    }
    return false;
}

static bool read_sizes(const struct tcmalloc *tcmalloc, struct tcmalloc_copy *copy,
                       uint64_t address)
{
    uint32_t *sizes = copy->sizes;
    bool is_right = memory_read(&tcmalloc->slabs.snapshot->memory, address,
                                copy->class_count * sizeof *sizes, sizes);
    for (unsigned i = 1; is_right && i < copy->class_count; i++)
        is_right = sizes[i] > sizes[i - 1] && sizes[i] % 8 == 0;
    return is_right && !sizes[0] && sizes[copy->class_count - 1] == MAX_SIZE;
}

/* The table of 32-bit sizes begins with 0 and 8, and need not be aligned to a word. */
static bool find_sizes(const struct tcmalloc *tcmalloc, struct tcmalloc_copy *copy)
{
    struct cursor cursor = {.snapshot = tcmalloc->slabs.snapshot};
    struct range rest = copy->globals;
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);)
        if ((value == UINT64_C(8) << 32 && read_sizes(tcmalloc, copy, at)) ||
            (value == (UINT64_C(16) << 32 | 8) && read_sizes(tcmalloc, copy, at - 4)))
            return true;
    return false;
}

/* The size of a page is chosen when tcmalloc is built. Only one size fits a span of slots. */
static bool find_page_shift(struct tcmalloc_copy *copy, const struct tcmalloc_span *span)
{
    for (unsigned shift = LEAST_PAGE_SHIFT; shift <= MAX_PAGE_SHIFT; shift++) {
        copy->page_shift = shift;
        if (span->first_free
                ? (span->first_free >> shift) - span->first_page < span->page_count
                : (span->page_count << shift) / copy->sizes[span->size_class] == span->taken_count)
            return true;
    }
    return false;
}

/* The root has a pointer to the leaf in which the span's first page names the span. */
static bool find_root_by(const struct tcmalloc *tcmalloc, struct tcmalloc_copy *copy,
                         uint64_t record, uint64_t page)
{
    uint64_t leaf_pages = tcmalloc_leaf_pages(copy);
    uint64_t size = (UINT64_C(8) << (TCMALLOC_ADDRESS_BITS - copy->page_shift)) / leaf_pages;
    struct cursor cursor = {.snapshot = tcmalloc->slabs.snapshot};
    struct range rest = copy->globals;
    for (uint64_t at, leaf; cursor_next_word(&cursor, &rest, &at, &leaf);) {
        uint64_t root = at - page / leaf_pages * 8;
        copy->root = (struct range){root, root + size};
        if (leaf >= MIN_PAGE_BYTES && leaf % 8 == 0 && range_contains(copy->globals, root) &&
            copy->root.end <= copy->globals.end &&
            tcmalloc_word(tcmalloc, leaf + page % leaf_pages * 8) == record)
            return true;
    }
    return false;
}

static bool find_root(const struct tcmalloc *tcmalloc, struct tcmalloc_copy *copy)
{
    enum { MAX_TRIES = 4 };
    for (uint64_t i = 2, tries = 0; i / 2 < copy->class_count && tries < MAX_TRIES; i++) {
        uint64_t record =
            tcmalloc_word(tcmalloc, copy->central_lists + i / 2 * CENTRAL_BYTES +
                                        (i % 2 ? CENTRAL_FULL_SPANS : CENTRAL_OTHER_SPANS));
        struct tcmalloc_span span;
        if (!memory_read(&tcmalloc->slabs.snapshot->memory, record, sizeof span, &span) ||
            span.size_class != i / 2 || !find_page_shift(copy, &span))
            continue;
        if (find_root_by(tcmalloc, copy, record, span.first_page))
            return true;
        tries++;
    }
    return false;
}

void tcmalloc_find(struct tcmalloc *tcmalloc)
{
    range_list all = {0}, *metadata = &tcmalloc->slabs.heap->metadata;
    slabs_list_globals(tcmalloc->slabs.snapshot, &all);
    VECTOR_EACH (globals, &all) {
        struct tcmalloc_copy copy = {.globals = *globals};
        if (range_size(*globals) < MIB / 2 || !find_central_lists(tcmalloc, &copy) ||
            !find_sizes(tcmalloc, &copy) || !find_root(tcmalloc, &copy))
            continue;
        VECTOR_PUSH(&tcmalloc->copies, copy);
        VECTOR_PUSH(metadata, tcmalloc_page_tables(&copy));
        VECTOR_PUSH(metadata, (struct range){copy.central_lists,
                                             copy.central_lists +
                                                 (uint64_t)copy.class_count * CENTRAL_BYTES});
    }
    range_list_normalize(metadata);
    VECTOR_DEINIT(&all);
}
