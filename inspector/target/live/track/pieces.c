#include "inspector/target/live/track/pieces.h"

#include "base/parallel.h"
#include "inspector/target/live/plan.h"

#define PIECE_BYTES (64 * MIB)
#define SMALL_GAP (256 * KIB)
/* A reservation of terabytes is nearly empty, and gets larger pieces. */
enum { MAX_PIECES_OF_RANGE = 4096 };

struct piece {
    struct range range;
    range_list found;
};

struct batch {
    piece_search *search;
    void *context;
    VECTOR(struct piece) pieces;
};

void pieces_list_trackable(const mapping_list *mappings, range_list *out)
{
    VECTOR_EACH (mapping, mappings)
        if (mapping->type == MAPPING_ANONYMOUS)
            range_list_append(out, mapping->range);
}

void pieces_list_fixed(const mapping_list *mappings, struct range bulk, range_list *out)
{
    VECTOR_EACH (mapping, mappings) {
        struct range range = mapping->range;
        const struct mapping *next = RANGE_FIND(mappings, range.end);
        bool is_arena =
            range.start % ARENA_HEAP_ALIGNMENT == 0 &&
            (next && !next->readable ? next->range.end : range.end) % ARENA_HEAP_ALIGNMENT == 0;
        if (mapping->type == MAPPING_ANONYMOUS)
            range_list_append(out, is_arena || starts_with(mapping->path, "[heap]")
                                       ? range
                                       : range_intersect(range, bulk));
    }
}

static void search_piece(void *context, size_t index)
{
    const struct batch *batch = context;
    struct piece *piece = &batch->pieces.items[index];
    batch->search(batch->context, piece->range, &piece->found);
}

void pieces_search(const range_list *ranges, piece_search *search, void *context, range_list *out)
{
    struct batch batch = {search, context, {0}};
    VECTOR_EACH (range, ranges) {
        uint64_t step = PIECE_BYTES;
        while (range_size(*range) / step > MAX_PIECES_OF_RANGE)
            step *= 2;
        for (uint64_t start = range->start, end; start < range->end; start = end) {
            end = MIN(align_up(start + 1, step), range->end);
            struct piece *last = VECTOR_LAST(&batch.pieces);
            if (last && start - last->range.end <= SMALL_GAP &&
                end - last->range.start <= PIECE_BYTES)
                last->range.end = end;
            else
                VECTOR_PUSH(&batch.pieces, (struct piece){{start, end}, {0}});
        }
    }
    parallel_for(batch.pieces.count, search_piece, &batch);
    VECTOR_EACH (piece, &batch.pieces) {
        VECTOR_EACH (range, &piece->found)
            range_list_append(out, *range);
        VECTOR_DEINIT(&piece->found);
    }
    VECTOR_DEINIT(&batch.pieces);
}
