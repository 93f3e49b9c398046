#include "inspector/ownership/search/unreached.h"

#include "base/parallel.h"

enum { WORDS_OF_JOB = 1 << 12 };

static void find_unreached_part(void *context, size_t index)
{
    const struct ownership *ownership = context;
    struct link *links = ownership->links;
    uint64_t end = MIN((index + 1) * WORDS_OF_JOB * 64, ownership->graph.heap->block_count);
    for (uint64_t first = index * WORDS_OF_JOB * 64; first < end; first += 64) {
        uint64_t bits = 0;
        for (uint64_t node = MIN(first + 64, end); node-- > first;)
            bits = 2 * bits + !links[node].path_step;
        ownership->unreached.items[first / 64] = bits;
        for (; bits; bits &= bits - 1)
            links[first + (uint64_t)__builtin_ctzll(bits)].holder = 0;
    }
}

void unreached_find(struct ownership *ownership)
{
    while (ownership->unreached.count < bitmap_words(ownership->graph.heap->block_count))
        VECTOR_PUSH(&ownership->unreached, 0);
    parallel_for(align_up(ownership->unreached.count, WORDS_OF_JOB) / WORDS_OF_JOB,
                 find_unreached_part, ownership);
}
