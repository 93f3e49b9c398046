/* The kinds of memory in the ledger. A runtime adds kinds of its own here. */
#ifndef INSPECTOR_RUNTIME_MEMORY_KIND_H
#define INSPECTOR_RUNTIME_MEMORY_KIND_H

#include <stdbool.h>

enum memory_kind {
    KIND_MALLOC_USED,
    KIND_MALLOC_FREE,
    KIND_THREAD_STACK,
    KIND_JAVA_HEAP,
    KIND_JVM_CODE,
    KIND_JVM_METASPACE,
    KIND_JVM_GC,
    KIND_JVM_OTHER,
    KIND_PYTHON_HEAP,
    KIND_GO_HEAP,
    KIND_GO_RUNTIME,
    KIND_JS_HEAP,
    KIND_FILE,
    KIND_SHARED,
    KIND_ANONYMOUS,
    KIND_RECORDER,
    KIND_COUNT
};

/* As JSON spells it. */
static inline const char *memory_kind_name(enum memory_kind kind)
{
    static const char *const names[KIND_COUNT] = {
        "malloc-used", "malloc-free", "thread-stack", "java-heap", "jvm-code",   "jvm-metaspace",
        "jvm-gc",      "jvm-other",   "python-heap",  "go-heap",   "go-runtime", "js-heap",
        "file",        "shared",      "anonymous",    "recorder"};
    return names[kind];
}

static inline bool memory_kind_has_objects(enum memory_kind kind)
{
    return kind == KIND_JAVA_HEAP || kind == KIND_PYTHON_HEAP || kind == KIND_GO_HEAP ||
           kind == KIND_JS_HEAP;
}

static inline bool memory_kind_is_collectors(enum memory_kind kind)
{
    return kind == KIND_JVM_GC || kind == KIND_GO_RUNTIME;
}

#endif
