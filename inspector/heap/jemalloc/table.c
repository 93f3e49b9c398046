#include "inspector/heap/allocator.h"

const struct allocator allocator_jemalloc = {
    .name = "jemalloc",
    .exports = {"mallctl"},
    .texts = {"<jemalloc>: "},
    .advice = "jemalloc's own statistics (malloc_stats_print, or the program's command for them) "
              "show how much is in use",
};
