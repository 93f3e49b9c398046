#include "inspector/runtime/runtime.h"

/* Each of pymalloc's pools begins with the class of its blocks and the offset of the last. */
static bool is_python_heap(const struct snapshot *snapshot, struct range mapping)
{
    enum { SMALL_POOL = 4096, POOL = 16384, ALIGNMENT = 16, CLASSES = 32, TRIED = 4 };
    struct {
        uint64_t count, links[3];
        uint32_t arena, size_class, next_offset, last_offset;
    } pool;
    struct range tried = {align_up(mapping.start, POOL), MIN(mapping.end, mapping.start + MIB)};
    for (uint64_t at = tried.start; at < tried.end; at += MIB / TRIED) {
        if (!memory_read(&snapshot->memory, at, sizeof pool, &pool) || pool.size_class >= CLASSES)
            continue;
        uint32_t size = pool.last_offset + (pool.size_class + 1) * ALIGNMENT;
        if (size == POOL || size == SMALL_POOL)
            return true;
    }
    return false;
}

const struct runtime runtime_cpython = {
    .export = "Py_Initialize",
    .advice = "This is Python, which keeps small objects in anonymous mappings. Its tracemalloc "
              "module shows which lines made them.",
    .fork_advice =
        "Python writes a reference count even to an object that it only reads. Keep large "
        "data in arrays, bytes or numpy, and call gc.freeze() before the fork.",
    .perf_map_flag = "`-X perf` (Python 3.12 or later)",
    .objects_owner = "Python objects",
    .is_heap = is_python_heap,
};
