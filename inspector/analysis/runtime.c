#include "inspector/analysis/runtime.h"

#include "symbols/dynamic.h"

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
           page.size % PAGE_BYTES == 0 && start < page.objects.start &&
           page.objects.start < page.objects.end && page.objects.end <= start + page.size;
}

static const struct runtime runtimes[] = {
    {"JNI_CreateJavaVM",
     "This is a JVM, whose heap, metaspace and code are anonymous mappings. "
     "`jcmd PID GC.heap_info` gives their sizes.",
     "`-Xjit:perfTool` (OpenJ9), or run `jcmd PID Compiler.perfmap` (HotSpot)", NULL, NULL},
    {"Py_Initialize",
     "This is Python, which keeps small objects in anonymous mappings. Its tracemalloc module "
     "shows which lines made them.",
     "`-X perf` (Python 3.12 or later)", "Python objects", is_python_heap},
    {"node_module_register",
     "This is Node.js, whose JavaScript heap is anonymous mappings. A heap snapshot "
     "(`--heapsnapshot-signal`) shows what is in it.",
     "`--perf-basic-prof`", "JavaScript objects", is_v8_heap},
    {"ruby_init",
     "This is Ruby, which keeps its objects in anonymous mappings. ObjectSpace.dump_all shows what "
     "is in them.",
     "`--yjit-perf`", NULL, NULL},
    {"coreclr_initialize", .map_flag = "DOTNET_PerfMapEnabled=1"},
    {"enif_alloc", .map_flag = "`+JPperf true`"},
    {"zend_startup", .map_flag = "`-d opcache.jit_debug=16`"},
};

static const struct {
    const char *export, *advice;
} servers[] = {
    {"PostgresMain",
     "This is PostgreSQL. Its shared memory is mostly shared_buffers, which each backend counts as "
     "far as it has touched it. The rest is in memory contexts, which `SELECT "
     "pg_log_backend_memory_contexts(PID)` writes to the log (version 14 or later)."},
    {"zmalloc_used_memory",
     "This is Redis, or a fork of it. `INFO memory` sets its data against what the allocator "
     "keeps, and `redis-cli --memkeys` finds the largest keys."},
    {"ngx_cycle",
     "This is nginx. A worker allocates for all of worker_connections when it starts, and the "
     "zones of the configuration are shared memory."},
};

static bool has_export(const struct snapshot *snapshot, const char *name)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (dynamic_export(module, name))
            return true;
    return false;
}

const struct runtime *runtime_find(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        if (has_export(snapshot, runtimes[i].export))
            return &runtimes[i];
    return NULL;
}

const char *runtime_server_advice(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
        if (has_export(snapshot, servers[i].export))
            return servers[i].advice;
    return NULL;
}
