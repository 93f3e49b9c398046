#include "inspector/ownership/search/summaries.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "inspector/ownership/search/pointer_filter.h"

enum { MOST_WORDS = 63, FARTHEST = (1 << (SUMMARY_BITS - 11)) - 1, BLOCKS_OF_JOB = 1 << 16 };
#define NOWHERE (UINT64_C(1) << 63)
/* The search finds a block in the processor's caches if it is about this near. */
enum { NEAR = 1 << 16 };
enum { MASK_BYTES = 64 * 8 };

struct survey {
    const struct graph *graph;
    const struct types *types;
    pointer_filter *filter;
    struct link *links;
    uint32_t *distances;
    uint32_t *far_count; /* of the pointers that lead far away, while a sample is taken */
};

/* The words of one page that may be pointers, and of the start of the next. */
struct window {
    uint64_t page;
    uint64_t masks[MIN_PAGE_BYTES / MASK_BYTES + 1];
};

static void move_window(const struct survey *survey, const struct cursor *cursor, uint64_t page,
                        struct window *window)
{
    enum { PAGES_AHEAD = 1, LINE = 64 };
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

static ALWAYS_INLINE uint32_t summarize(const struct survey *survey, struct graph_reader *reader,
                                        const struct heap_run *run, uint32_t number,
                                        const uint8_t *bytes, uint64_t words, uint64_t mask,
                                        uint64_t previous)
{
    uint64_t first = load_word(bytes);
    if ((mask & (mask - 1)) || mask >> SUMMARY_OF_STRING ||
        (mask != 1 && types_may_be_vtable(survey->types, first)))
        return 0;
    bool is_string = first >> 56 && types_is_string(bytes, 8 * words);
    if (!mask)
        return (uint32_t)words | (is_string ? SUMMARY_OF_STRING << 6 : 0);
    uint32_t word = (uint32_t)__builtin_ctzll(mask), target;
    uint64_t value = load_word(bytes + 8 * (size_t)word), start;
    /* Often a block points at the one that was allocated just before it. */
    if (value - previous < 16 && !is_string && !survey->distances)
        return ((uint32_t)words | word << 6 | UINT32_MAX << 10) & ((1U << SUMMARY_BITS) - 1);
    bool is_in_run = range_contains(run->range, value)
                         ? heap_run_candidate(run, value, &target, &start)
                         : graph_candidate(reader, value, &target, &start) && reader->zone->run;
    if (is_string || !is_in_run || value - start >= 16)
        return 0;
    uint32_t distance = target - number;
    if (survey->distances)
        survey->distances[number] = distance;
    else if (survey->far_count)
        *survey->far_count += distance + NEAR > 2 * NEAR;
    else if (distance + FARTHEST > 2 * FARTHEST)
        return 0;
    return ((uint32_t)words | word << 6 | distance << 10) & ((1U << SUMMARY_BITS) - 1);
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
        uint64_t previous = number > first && run.slot_bytes >= 16 ? start : NOWHERE;
        start = run.range.start + (word * 64 + (uint64_t)__builtin_ctzll(bits)) * run.slot_bytes;
        if (start - 8 - usable.start >= range_size(usable)) {
            cursor_seek(&cursor, (struct range){start, start + 8});
            usable = find_usable(&cursor.extent);
            window.page = NOWHERE;
            if (!range_contains(usable, start - 8))
                continue;
        }
        const uint8_t *bytes = cursor_at(&cursor, start);
        uint64_t size = heap_run_block_size(&run, number, load_word(bytes - 8));
        if (size - 1 >= UINT64_C(8) * MOST_WORDS || (size | start) % 8 || start + size > usable.end)
            continue;
        if (start - window.page >= MIN_PAGE_BYTES)
            move_window(survey, &cursor, align_down(start, MIN_PAGE_BYTES), &window);
        survey->links[number].holder = summarize(survey, reader, &run, number, bytes, size / 8,
                                                 mask_of_block(&window, start, size / 8), previous);
    }
    return end;
}

static void summarize_blocks(const struct survey *survey, uint32_t first, uint32_t count)
{
    struct graph_reader reader = graph_reader_begin(survey->graph);
    uint32_t end = first + MIN(survey->graph->heap->run_block_count - first, count);
    while (first < end && progress_advance(0))
        first = summarize_run(survey, &reader, first, end);
}

static void summarize_part(void *context, size_t index)
{
    summarize_blocks(context, (uint32_t)index * BLOCKS_OF_JOB, BLOCKS_OF_JOB);
}

/* The shares of the blocks that would have a summary, and of those that point far away. */
static void take_sample(struct survey survey, double *summed_share, double *far_share)
{
    enum { STRETCHES = 32, LENGTH = 256 };
    uint32_t summed = 0, far = 0;
    survey.far_count = &far;
    for (uint32_t i = 0; i < STRETCHES; i++) {
        uint32_t first = i * (survey.graph->heap->run_block_count / STRETCHES);
        summarize_blocks(&survey, first, LENGTH);
        for (uint32_t number = first; number < first + LENGTH; number++) {
            summed += survey.links[number].holder != 0;
            survey.links[number].holder = 0;
        }
    }
    *summed_share = (double)summed / (STRETCHES * LENGTH);
    *far_share = (double)far / (STRETCHES * LENGTH);
}

struct doubling {
    const uint32_t *from;
    uint32_t *to, count;
};

static void double_part(void *context, size_t index)
{
    const struct doubling doubling = *(struct doubling *)context;
    for (uint64_t node = index * BLOCKS_OF_JOB;
         node < MIN((index + 1) * BLOCKS_OF_JOB, doubling.count); node++)
        doubling.to[node] =
            doubling.from[node] + doubling.from[(uint32_t)node + doubling.from[node]];
}

static void *allocate(struct workspace *workspace, const struct graph *graph)
{
    uint64_t size = (graph->node_count + UINT64_C(1)) * sizeof(uint32_t);
    void *bytes = NULL;
    if (size <= workspace->budget / 2)
        error_destroy(workspace_allocate(workspace, size, &bytes));
    return bytes;
}

/* Along a list, each cache miss waits for the one before. These passes have no such order, so their
 * misses overlap. */
static void look_ahead(struct summaries *summaries, const struct graph *graph, size_t jobs)
{
    uint32_t *spare = allocate(summaries->workspace, graph), count = graph->heap->run_block_count;
    if (spare && (summaries->ahead = allocate(summaries->workspace, graph))) {
        parallel_for(jobs, double_part,
                     &(struct doubling){summaries->distances, summaries->ahead, count});
        parallel_for(jobs, double_part, &(struct doubling){summaries->ahead, spare, count});
        parallel_for(jobs, double_part, &(struct doubling){spare, summaries->ahead, count});
    }
    workspace_release(summaries->workspace, spare);
}

void summaries_init(struct summaries *summaries, const struct ownership *ownership,
                    double least_share)
{
    const struct graph *graph = &ownership->graph;
    struct workspace *workspace = graph->heap->snapshot->workspace;
    *summaries = (struct summaries){.workspace = workspace};
    struct survey survey = {graph, ownership->types, pointer_filter_choose(),
                            .links = ownership->links};
    size_t jobs = align_up(graph->heap->run_block_count, BLOCKS_OF_JOB) / BLOCKS_OF_JOB;
    /* Without a budget, the copy and the links are on a disk, where one more pass costs too much.
     */
    if (!workspace->budget || graph->node_count >> SUMMARY_NODE_BITS)
        return;
    double summed_share = 1, far_share = 0;
    if (jobs > 1)
        take_sample(survey, &summed_share, &far_share);
    bool is_scattered = far_share > 0.25;
    if (summed_share < least_share ||
        (is_scattered && !(summaries->distances = allocate(workspace, graph))))
        return;
    survey.distances = summaries->distances;
    parallel_for(jobs, summarize_part, &survey);
    if (is_scattered)
        look_ahead(summaries, graph, jobs);
    summaries->are_made = true;
    summaries->are_nearly_all = summed_share > 0.8;
}

void summaries_deinit(struct summaries *summaries)
{
    if (summaries->distances) {
        workspace_release(summaries->workspace, summaries->distances);
        workspace_release(summaries->workspace, summaries->ahead);
    }
    *summaries = (struct summaries){0};
}
