#include "inspector/runtime/runtime.h"

/* A Go program exports nothing, so it is known only by its allocator. */
static const struct allocator allocator = {
    .name = "go",
    .heap_name = "the Go heap",
    .texts = {"runtime.mallocgc"},
    .advice = "a heap profile from Go's pprof shows what the Go heap holds",
};

const struct runtime runtime_go = {.allocator = &allocator};
