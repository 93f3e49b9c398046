#include "inspector/heap/allocator.h"

const struct allocator allocator_mimalloc = {
    .name = "mimalloc",
    .exports = {"mi_malloc"},
    .texts = {"mimalloc: "},
    .advice = "mimalloc's own statistics (mi_stats_print, or MIMALLOC_SHOW_STATS=1) show how much "
              "is in use",
};
