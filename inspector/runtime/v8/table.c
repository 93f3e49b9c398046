#include "inspector/runtime/runtime.h"

/* Each of V8's pages is aligned, and begins with its size and the bounds of its objects. */
static bool is_v8_heap(const struct snapshot *snapshot, struct range mapping)
{
    enum { ALIGNMENT = 256 * 1024 };
    struct {
        uint64_t size, flags, heap;
        struct range objects;
    } page;
    uint64_t start = align_up(mapping.start, ALIGNMENT);
    return start < mapping.end && memory_read(&snapshot->memory, start, sizeof page, &page) &&
           page.size % MIN_PAGE_BYTES == 0 && start < page.objects.start &&
           page.objects.start < page.objects.end && page.objects.end <= start + page.size;
}

const struct runtime runtime_v8 = {
    .export = "node_module_register",
    .advice = "This is Node.js, which keeps its JavaScript heap in anonymous mappings. A heap "
              "snapshot (`--heapsnapshot-signal`) shows what is in it.",
    .perf_map_flag = "`--perf-basic-prof`",
    .objects_owner = "JavaScript objects",
    .is_heap = is_v8_heap,
};
