#include "inspector/ownership/unreached.h"

#include "base/parallel.h"

enum { WORDS_OF_JOB = 1 << 12 };

static void find_unreached_part(void *context, size_t index)
{
    const struct unreached *unreached = context;
    struct link *links = unreached->ownership->links;
    uint64_t end =
        MIN((index + 1) * WORDS_OF_JOB * 64, unreached->ownership->graph.heap->block_count);
    for (uint64_t first = index * WORDS_OF_JOB * 64; first < end; first += 64) {
        uint64_t bits = 0;
        for (uint64_t node = MIN(first + 64, end); node-- > first;)
            bits = 2 * bits + !links[node].path_step;
        unreached->bitmap.items[first / 64] = bits;
        for (; bits; bits &= bits - 1)
            links[first + (uint64_t)__builtin_ctzll(bits)].holder = 0;
    }
}

void unreached_find(struct unreached *unreached, const struct ownership *ownership)
{
    *unreached = (struct unreached){.ownership = ownership};
    while (unreached->bitmap.count < bitmap_words(ownership->graph.heap->block_count))
        VECTOR_PUSH(&unreached->bitmap, 0);
    parallel_for(align_up(unreached->bitmap.count, WORDS_OF_JOB) / WORDS_OF_JOB,
                 find_unreached_part, unreached);
    VECTOR_EACH (bits, &unreached->bitmap)
        unreached->count += (uint64_t)__builtin_popcountll(*bits);
}

void unreached_deinit(struct unreached *unreached)
{
    VECTOR_DEINIT(&unreached->bitmap);
}
