/* The order in which glibc's heap is read. */
#include "inspector/heap/glibc.h"

#include "base/units.h"

enum { MAX_DAMAGE_WARNINGS = 5 };
/* Block numbers, and the numbers of other nodes after them, have 31 bits. */
#define MAX_BLOCKS 2000000000

void glibc_report_damage(struct glibc *glibc, const char *format, ...)
{
    /* In a snapshot that is torn or has holes, damage says nothing of the target. */
    if (glibc->damage_count++ >= MAX_DAMAGE_WARNINGS || snapshot_is_approximate(glibc->snapshot))
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = vformat_text(format, arguments);
    va_end(arguments);
    string_list_add(&glibc->heap->warnings, "heap damage: %s", message);
}

static void explain_damage(struct glibc *glibc)
{
    struct heap *heap = glibc->heap;
    heap->incomplete |= glibc->damage_count > 0;
    if (!glibc->damage_count || snapshot_is_approximate(glibc->snapshot))
        return;
    if (glibc->damage_count > MAX_DAMAGE_WARNINGS)
        string_list_add(&heap->warnings, "heap damage in %s besides",
                        units_of(glibc->damage_count - MAX_DAMAGE_WARNINGS, "place").text);
    string_list_add(&heap->warnings, "the heap's totals are approximate. %s",
                    glibc->is_in_use
                        ? "A thread was stopped where it may have been changing the "
                          "heap: if a second look shows no damage, there is none"
                        : "An overflow or a write after free does this; AddressSanitizer or "
                          "valgrind can find it");
}

/* One area serves all spans, since a process may have thousands. */
static struct error *allocate_bitmaps(struct glibc *glibc, struct workspace *workspace,
                                      void **cached)
{
    struct heap *heap = glibc->heap;
    uint64_t words = 0;
    VECTOR_EACH (span, &heap->spans)
        words += bitmap_words(range_size(span->range) / HEAP_GRANULE);
    void *starts, *ranks;
    TRY(workspace_allocate(workspace, words * sizeof(uint64_t), &starts));
    TRY(workspace_allocate(workspace, words * sizeof(uint32_t), &ranks));
    TRY(workspace_allocate(workspace, words * sizeof(uint64_t), cached));
    words = 0;
    for (size_t i = 0; i < heap->spans.count; i++) {
        struct heap_span *span = &heap->spans.items[i];
        span->starts = (uint64_t *)starts + words;
        span->ranks = (uint32_t *)ranks + words;
        glibc->cached[i] = (uint64_t *)*cached + words;
        words += bitmap_words(range_size(span->range) / HEAP_GRANULE);
    }
    return NULL;
}

/* Damaged records can claim the same memory twice. */
static void drop_overlapping_spans(struct glibc *glibc)
{
    struct heap *heap = glibc->heap;
    VECTOR_SORT(&heap->spans, range_compare);
    size_t kept = 0;
    VECTOR_EACH (span, &heap->spans) {
        if (kept && span->range.start < heap->spans.items[kept - 1].range.end)
            glibc_report_damage(glibc, "two heaps claim the memory at 0x%" PRIx64,
                                span->range.start);
        else
            heap->spans.items[kept++] = *span;
    }
    heap->spans.count = kept;
}

static struct error *sum_up(struct heap *heap)
{
    VECTOR_EACH (span, &heap->spans) {
        span->first_block = (uint32_t)heap->totals.blocks;
        heap_totals_add(&heap->arenas.items[span->arena].totals, &span->totals);
        heap_totals_add(&heap->totals, &span->totals);
    }
    heap->span_block_count = (uint32_t)heap->totals.blocks;
    VECTOR_EACH (mapped, &heap->mapped)
        heap_totals_add(&heap->mapped_totals,
                        &(struct heap_totals){.blocks = 1,
                                              .bytes = range_size(mapped->block),
                                              .system_bytes = range_size(mapped->region),
                                              .resident_bytes = snapshot_resident_bytes(
                                                  heap->snapshot, mapped->region)});
    heap_totals_add(&heap->totals, &heap->mapped_totals);
    heap->block_count = (uint32_t)heap->totals.blocks;
    if (heap->totals.blocks > MAX_BLOCKS)
        return error_create(ERROR_FAILED, "the heap has %s, and whymem's limit is %s",
                            units_of(heap->totals.blocks, "block").text,
                            units_count(MAX_BLOCKS).text);
    return NULL;
}

/* The walk ends at each top and does not need its size, but an overflow from the last block hits
 * it. */
static void check_tops(struct glibc *glibc)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    VECTOR_EACH (span, &glibc->heap->spans) {
        uint64_t header;
        struct block before;
        if (!span->top || glibc->is_in_use ||
            !memory_read_word(glibc->memory, span->top + CHUNK_SIZE_FIELD, &header) ||
            align_down(header, HEAP_GRANULE) == span->range.end - span->top)
            continue;
        AUTO_FREE char *place =
            heap_find(glibc->heap, &cursor, span->top, &before)
                ? format_text(", just past the block at 0x%" PRIx64, before.range.start)
                : xstrdup("");
        glibc_report_damage(
            glibc, "the top chunk's header at 0x%" PRIx64 " is overwritten with 0x%" PRIx64 "%s",
            span->top + CHUNK_SIZE_FIELD, header, place);
    }
}

static char *explain_no_arena(const struct heap *heap)
{
    const struct allocator *allocator = &heap->allocator;
    if (heap->snapshot->missing_bytes ||
        (heap->snapshot->torn && strcmp(allocator->name, "glibc") == 0))
        return format_text("the allocator's records are not in this snapshot, so its blocks cannot "
                           "be counted. For that, %s",
                           heap->snapshot->remedy);
    if (strcmp(allocator->name, "glibc") != 0)
        return heap_explain_foreign(allocator);
    return format_text("this glibc (%s) has an unknown layout of its malloc, or its main arena is "
                       "overwritten or not yet loaded, so its blocks cannot be counted. whymem "
                       "knows 2.17 to 2.43. `why`, `maps` and `threads` still work",
                       *allocator->version ? allocator->version : "version unknown");
}

struct error *glibc_read(struct heap *heap, struct workspace *workspace,
                         const thread_area_list *threads)
{
    struct glibc glibc = {heap, heap->snapshot, &heap->snapshot->memory, .damage_count = 0};
    struct allocator *allocator = &heap->allocator;
    enum arena_search search = allocator->libc ? glibc_find_arenas(&glibc) : ARENA_NOT_FOUND;
    bool salvaged =
        search == ARENA_NOT_FOUND && heap->snapshot->missing_bytes && glibc_salvage(&glibc);
    if (salvaged) {
        glibc.layout = (struct arena_layout){0};
        allocator->module = allocator->libc = NULL;
        string_list_add(&heap->warnings, "libc's data is missing, so only the chunks that are "
                                         "there were counted, and some free ones pass for used");
    }
    /* An unknown malloc in front of a used arena is a wrapper, or it is a static program's own. */
    bool wrapped = allocator->module != allocator->libc;
    if ((search == ARENA_NOT_FOUND && !salvaged) || (search == ARENA_UNUSED && wrapped)) {
        heap->unreadable = explain_no_arena(heap);
        return NULL;
    }
    if (wrapped)
        string_list_add(
            &heap->warnings,
            "%s provides malloc. What it passes on to glibc is counted; any heap of its "
            "own shows as anonymous memory",
            allocator->module->name);
    allocator->name = "glibc";
    allocator->module = allocator->libc;

    VECTOR_EACH (thread, &heap->snapshot->threads)
        glibc.is_in_use |= heap_may_be_in_use_by(heap, thread);
    drop_overlapping_spans(&glibc);
    glibc_find_mapped(&glibc);
    drop_overlapping_spans(&glibc);
    AUTO_FREE uint64_t **cached_by_span = xcalloc(heap->spans.count, sizeof *cached_by_span);
    glibc.cached = cached_by_span;
    void *cached;
    TRY(allocate_bitmaps(&glibc, workspace, &cached));
    glibc_mark_cached(&glibc, threads);
    struct error *error = glibc_walk(&glibc);
    workspace_release(workspace, cached);
    TRY(error ? error : sum_up(heap));
    check_tops(&glibc);
    explain_damage(&glibc);
    return NULL;
}
