#include "inspector/ownership/structures.h"

enum { LARGEST = 32000, LONGEST_STRIDE = 64, FEW_POINTERS = 12 };

static bool has_stride(const number_list *pointer_words, uint64_t stride)
{
    uint64_t columns = 0;
    VECTOR_EACH (word, pointer_words)
        columns |= UINT64_C(1) << *word % stride;
    uint64_t count = (uint64_t)__builtin_popcountll(columns);
    return 2 * count <= stride && 4 * count <= pointer_words->count;
}

static bool is_evenly_spaced(const number_list *words)
{
    for (size_t i = 2; i < words->count; i++)
        if (words->items[i] - words->items[i - 1] != words->items[1] - words->items[0])
            return false;
    return true;
}

bool structures_has_fields(const struct graph *graph, struct range object)
{
    if (range_size(object) < 16 || range_size(object) > LARGEST)
        return false;
    struct graph_reader reader = graph_reader_begin(graph);
    struct cursor cursor = {.snapshot = graph->heap->snapshot};
    struct graph_node node, last = {0};
    number_list pointer_words = {0};
    size_t numbers = 0, alike = 0;
    bool has_number = false, has_number_between = false;
    struct range rest = object;
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
        /* A vector has several pointers into one block, in a row. */
        if (value >= last.range.start && value <= last.range.end)
            continue;
        if (!graph_find(&reader, value, &node) || range_contains(object, value)) {
            numbers++;
            has_number |= value && pointer_words.count;
            continue;
        }
        alike += range_size(node.range) == range_size(last.range);
        has_number_between = has_number;
        last = node;
        VECTOR_PUSH(&pointer_words, (at - object.start) / 8);
    }
    size_t count = pointer_words.count;
    /* A table has gaps, but no numbers in them. Two trees have their sizes between their nodes. */
    bool is_table = alike + 1 == count && (!has_number_between || count > FEW_POINTERS);
    bool is_array =
        count >= 3 && (is_table || ((count > 3 || alike == 2) && is_evenly_spaced(&pointer_words)));
    bool is_structure = count > 1 && !is_array && (count <= FEW_POINTERS || 2 * numbers >= count);
    for (uint64_t stride = 2;
         is_structure && (count > FEW_POINTERS || alike + 1 == count) && stride <= LONGEST_STRIDE;
         stride++)
        is_structure = !has_stride(&pointer_words, stride);
    VECTOR_DEINIT(&pointer_words);
    return is_structure;
}
