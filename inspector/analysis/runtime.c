#include "inspector/analysis/runtime.h"

#include "symbols/dynamic.h"

static const struct runtime runtimes[] = {
    {"JNI_CreateJavaVM",
     "This is a JVM, whose heap, metaspace and code are anonymous mappings. "
     "`jcmd PID GC.heap_info` gives their sizes.",
     "`-Xjit:perfTool` (OpenJ9), or run `jcmd PID Compiler.perfmap` (HotSpot)"},
    {"Py_Initialize",
     "This is Python, which keeps small objects in anonymous mappings. Its tracemalloc module "
     "shows which lines made them.",
     "`-X perf` (Python 3.12 or later)"},
    {"node_module_register",
     "This is Node.js, whose JavaScript heap is anonymous mappings. A heap snapshot "
     "(`--heapsnapshot-signal`) shows what is in it.",
     "`--perf-basic-prof`"},
    {"ruby_init",
     "This is Ruby, which keeps its objects in anonymous mappings. ObjectSpace.dump_all shows what "
     "is in them.",
     "`--yjit-perf`"},
    {"coreclr_initialize", NULL, "DOTNET_PerfMapEnabled=1"},
    {"enif_alloc", NULL, "`+JPperf true`"},
    {"zend_startup", NULL, "`-d opcache.jit_debug=16`"},
};

const struct runtime *runtime_find(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        VECTOR_EACH (module, &snapshot->modules)
            if (dynamic_export(module, runtimes[i].export))
                return &runtimes[i];
    return NULL;
}
