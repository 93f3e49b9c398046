#include "inspector/ownership/summaries.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "inspector/ownership/pointer_filter.h"

enum { MOST_WORDS = 63, LAST_FIELD = 15, FARTHEST = (1 << 20) - 1, BLOCKS_OF_JOB = 1 << 16 };
#define NO_PAGE (UINT64_C(1) << 63)
enum { MASK_BYTES = 64 * 8 };

struct survey {
    const struct graph *graph;
    const struct types *types;
    pointer_filter *filter;
    struct summary *summaries;
};

/* The words of one page that may be pointers, and of the start of the next. */
struct window {
    uint64_t page;
    uint64_t masks[MIN_PAGE_BYTES / MASK_BYTES + 1];
};

static void move_window(const struct survey *survey, const struct cursor *cursor, uint64_t page,
                        struct window *window)
{
    enum { PAGES_AHEAD = 2, LINE = 64 };
    const struct graph *graph = survey->graph;
    size_t known = page == window->page + MIN_PAGE_BYTES;
    window->masks[0] = window->masks[ARRAY_SIZE(window->masks) - 1];
    window->page = page;
    for (size_t i = known; i < ARRAY_SIZE(window->masks); i++) {
        uint64_t at = page + i * MASK_BYTES;
        const uint8_t *words = cursor_at(cursor, MIN(at, cursor->extent.range.end - MASK_BYTES));
        for (size_t line = 0; line < MASK_BYTES; line += LINE)
            __builtin_prefetch(
                (const void *)((uintptr_t)words + PAGES_AHEAD * MIN_PAGE_BYTES + line));
        window->masks[i] =
            survey->filter(words, 64, graph->bounds, &graph->hole, graph->address_bits);
    }
}

static ALWAYS_INLINE uint64_t mask_of_block(const struct window *window, uint64_t start,
                                            uint64_t words)
{
    const uint64_t *masks = &window->masks[start % MIN_PAGE_BYTES / MASK_BYTES];
    unsigned skipped = start / 8 % 64;
    return (masks[0] >> skipped | masks[1] << 1 << (63 - skipped)) & ((UINT64_C(1) << words) - 1);
}

static ALWAYS_INLINE struct summary summarize(const struct survey *survey,
                                              struct graph_reader *reader,
                                              const struct heap_run *run, uint32_t number,
                                              const uint8_t *bytes, uint64_t words, uint64_t mask)
{
    const struct summary none = {0};
    uint64_t first = load_word(bytes);
    if ((mask & (mask - 1)) || mask >> LAST_FIELD > 1 || types_may_be_vtable(survey->types, first))
        return none;
    bool is_string = first >> 56 && types_is_string(bytes, 8 * words);
    if (!mask)
        return (struct summary){(uint32_t)words, .is_string = is_string};
    uint32_t field = (uint32_t)__builtin_ctzll(mask), target;
    uint64_t value = load_word(bytes + 8 * (size_t)field), start;
    bool is_in_run = range_contains(run->range, value)
                         ? heap_run_candidate(run, value, &target, &start)
                         : graph_candidate(reader, value, &target, &start) && reader->zone->run;
    if (is_string || !is_in_run || value - start >= 16 || target - number + FARTHEST > 2 * FARTHEST)
        return none;
    return (struct summary){(uint32_t)words, false, field, (int32_t)(target - number)};
}

/* The whole pages of a resident extent. */
static struct range find_usable(const struct extent *extent)
{
    struct range pages = {align_up(extent->range.start, MIN_PAGE_BYTES),
                          align_down(extent->range.end, MIN_PAGE_BYTES)};
    return extent->resident && pages.start < pages.end ? pages : (struct range){0};
}

/* Sums up the blocks of one run from FIRST on, but not from END on. Returns the next number. */
static uint32_t summarize_run(const struct survey *survey, struct graph_reader *reader,
                              uint32_t first, uint32_t end)
{
    struct window window = {0};
    struct range usable = {0};
    uint64_t start;
    const struct heap_run run = *heap_find_by_number(survey->graph->heap, first, &start);
    struct cursor cursor = {.snapshot = survey->graph->heap->snapshot};
    uint64_t slot = heap_run_slot(&run, start), word = slot / 64;
    uint64_t bits = run.starts[word] >> slot % 64 << slot % 64;
    end = MIN(end, run.first_block + run.block_count);
    for (uint32_t number = first; number < end; number++, bits &= bits - 1) {
        while (!bits)
            bits = run.starts[++word];
        start = run.range.start + (word * 64 + (uint64_t)__builtin_ctzll(bits)) * run.slot_bytes;
        if (start - 8 - usable.start >= range_size(usable)) {
            cursor_seek(&cursor, (struct range){start, start + 8});
            usable = find_usable(&cursor.extent);
            window.page = NO_PAGE;
            if (!range_contains(usable, start - 8))
                continue;
        }
        const uint8_t *bytes = cursor_at(&cursor, start);
        uint64_t size = heap_run_block_size(&run, number, load_word(bytes - 8));
        if (size - 1 >= 8 * MOST_WORDS || (size | start) % 8 || start + size > usable.end)
            continue;
        if (start - window.page >= MIN_PAGE_BYTES)
            move_window(survey, &cursor, align_down(start, MIN_PAGE_BYTES), &window);
        survey->summaries[number] = summarize(survey, reader, &run, number, bytes, size / 8,
                                              mask_of_block(&window, start, size / 8));
    }
    return end;
}

static void summarize_part(void *context, size_t index)
{
    const struct survey *survey = context;
    struct graph_reader reader = graph_reader_begin(survey->graph);
    uint32_t first = (uint32_t)index * BLOCKS_OF_JOB;
    uint32_t end = first + MIN(survey->graph->heap->run_block_count - first, BLOCKS_OF_JOB);
    while (first < end && progress_advance(0))
        first = summarize_run(survey, &reader, first, end);
}

struct summary *summaries_create(const struct graph *graph, const struct types *types)
{
    struct workspace *workspace = graph->heap->snapshot->workspace;
    uint64_t size = (graph->node_count + UINT64_C(1)) * sizeof(struct summary);
    void *summaries = NULL;
    if (size <= workspace->budget / 2)
        error_destroy(workspace_allocate(workspace, size, &summaries));
    if (summaries)
        parallel_for(align_up(graph->heap->run_block_count, BLOCKS_OF_JOB) / BLOCKS_OF_JOB,
                     summarize_part,
                     &(struct survey){graph, types, pointer_filter_choose(), summaries});
    return summaries;
}
