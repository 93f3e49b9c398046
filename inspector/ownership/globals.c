#include "inspector/ownership/globals.h"

#include "symbols/symbols.h"

/* How the words that no symbol covers are joined into tables. */
enum {
    NEIGHBOUR_GAP = 256, /* always joined */
    HOLE_GAP = 4096,     /* joined if a cluster on either side is at least as long */
    SPARSE_WINDOW = 8,   /* in a sparse table, a gap is compared with so many on each side, */
    SPARSE_FACTOR = 16,  /* and joined unless it is this much longer than they are on average */
};

struct scan {
    struct module *module;
    global_function *take;
    void *context;
    range_list clusters;  /* of unnamed words, with no symbol between any two */
    struct range stretch; /* around the clusters, free of symbols and within one section */
    struct symbol section;
};

static uint64_t gap_after(const range_list *clusters, size_t index)
{
    return clusters->items[index + 1].start - clusters->items[index].end;
}

static bool joins_next(const range_list *clusters, size_t index)
{
    uint64_t gap = gap_after(clusters, index), others = 0, count = 0;
    uint64_t longer =
        MAX(range_size(clusters->items[index]), range_size(clusters->items[index + 1]));
    if (gap <= MIN(HOLE_GAP, longer))
        return true;
    for (size_t i = index - MIN(index, SPARSE_WINDOW);
         i <= index + SPARSE_WINDOW && i + 1 < clusters->count; i++) {
        others += i == index ? 0 : gap_after(clusters, i);
        count += i != index;
    }
    return count >= SPARSE_WINDOW && gap * count <= SPARSE_FACTOR * others;
}

static void add_unnamed(struct scan *scan, struct range range)
{
    const struct module *module = scan->module;
    uint64_t base = scan->section.name ? scan->section.range.start : module->bias;
    scan->take(scan->context,
               (struct identity){IDENTITY_UNNAMED_WORDS, module->name, scan->section.name,
                                 .words = {range.start - base, range.end - base}},
               range);
}

static void flush_clusters(struct scan *scan)
{
    const range_list *clusters = &scan->clusters;
    for (size_t first = 0, last = 0; last < clusters->count; last++) {
        if (last + 1 < clusters->count && joins_next(clusters, last))
            continue;
        add_unnamed(scan, (struct range){clusters->items[first].start, clusters->items[last].end});
        first = last + 1;
    }
    scan->clusters.count = 0;
}

/* Takes the pointer at ADDRESS, and returns the address up to which the scan can skip. */
static uint64_t take_pointer(struct scan *scan, uint64_t address, struct range data)
{
    if (!range_contains(scan->stretch, address)) {
        flush_clusters(scan);
        const struct symbol *symbol = symbols_from(scan->module, address);
        if (symbol && symbol->range.start <= address) {
            AUTO_FREE char *name = symbols_variable_name(scan->module, symbol);
            struct range range = range_intersect(symbol->range, data);
            scan->take(scan->context,
                       (struct identity){IDENTITY_GLOBAL, scan->module->name, .name = name}, range);
            return align_up(range.end, 8);
        }
        scan->section = symbols_section_at(scan->module, address);
        scan->stretch = (struct range){address, symbol ? symbol->range.start : data.end};
        if (scan->section.name)
            scan->stretch = range_intersect(scan->stretch, scan->section.range);
    }
    struct range *last = VECTOR_LAST(&scan->clusters);
    if (last && address - last->end <= NEIGHBOUR_GAP)
        last->end = address + 8;
    else
        VECTOR_PUSH(&scan->clusters, (struct range){address, address + 8});
    return address + 8;
}

static bool is_pointer(struct graph_reader *reader, uint64_t value)
{
    struct graph_node node;
    return graph_find(reader, value, &node) || graph_find(reader, value - 1, &node) ||
           graph_find_tagged(reader, value, &node);
}

static void scan_data(struct scan *scan, const struct graph *graph, struct range data)
{
    struct graph_reader reader = graph_reader_begin(graph);
    struct cursor cursor = {.snapshot = graph->heap->snapshot};
    for (struct range rest = data, part; cursor_next(&cursor, &rest, &part);) {
        uint64_t at = align_up(part.start, 8);
        while (at + 8 <= part.end)
            at = is_pointer(&reader, load_word(cursor_at(&cursor, at)))
                     ? take_pointer(scan, at, data)
                     : at + 8;
        rest.start = MAX(rest.start, at);
    }
    flush_clusters(scan);
    scan->stretch = (struct range){0};
}

void globals_find(const struct graph *graph, struct module *module, global_function *take,
                  void *context)
{
    struct scan scan = {module, take, .context = context};
    range_list parts = {0};
    /* Whole pages are scanned, because the loader allocates from the rest of its last page. */
    VECTOR_EACH (segment, &module->segments)
        if (segment->writable)
            range_subtract(segment->pages, &graph->heap->metadata, &parts);
    VECTOR_EACH (part, &parts)
        scan_data(&scan, graph, *part);
    VECTOR_DEINIT(&scan.clusters);
    VECTOR_DEINIT(&parts);
}
