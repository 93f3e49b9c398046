/* HotSpot's runtime table. */
#include "inspector/runtime/hotspot/heap/table.h"
#include "inspector/runtime/hotspot/advice.h"
#include "inspector/runtime/hotspot/areas.h"
#include "inspector/runtime/hotspot/capture.h"
#include "inspector/runtime/hotspot/collectors/used.h"
#include "inspector/runtime/hotspot/findings.h"
#include "inspector/runtime/hotspot/frames/frames.h"
#include "inspector/runtime/hotspot/netty/netty.h"
#include "inspector/runtime/hotspot/threads.h"
#include "symbols/hotspot/code.h"
#include "symbols/hotspot/method.h"

extern const struct runtime runtime_hotspot;

static struct runtime_instance *open_jvm(const struct snapshot *snapshot, doubt_list *doubts)
{
    struct jvm *jvm = jvm_create(snapshot, doubts);
    if (!jvm)
        return NULL;
    jvm->base.runtime = &runtime_hotspot;
    java_threads_find(jvm, &snapshot->threads, &jvm->threads);
    return &jvm->base;
}

static void close_jvm(struct runtime_instance *instance)
{
    struct jvm *jvm = (struct jvm *)instance;
    free(jvm->version);
    free(jvm->zgc);
    java_threads_deinit(&jvm->threads);
    VECTOR_DEINIT(&jvm->classes);
}

static struct runtime_thread thread(const struct runtime_instance *instance, size_t index)
{
    const struct java_thread *java = &jvm_of(instance)->threads.items[index];
    return (struct runtime_thread){java->name, java->record};
}

static struct unwinder *create_unwinder(const struct runtime_instance *instance,
                                        module_list *modules, pid_t pid)
{
    const struct hotspot *vm = &jvm_of(instance)->vm;
    return unwinder_create(vm->memory, modules, vm, pid);
}

static struct runtime_frame name_frame(const struct runtime_instance *instance,
                                       const struct frame *frame)
{
    const struct hotspot *vm = &jvm_of(instance)->vm;
    struct hotspot_source source;
    if (!hotspot_describe(vm, frame->method, frame->bytecode, &source))
        return (struct runtime_frame){.is_interpreted = hotspot_is_interpreter(vm, frame->pc)};
    return (struct runtime_frame){xstrdup(source.function),
                                  *source.file ? xstrdup(source.file) : NULL, source.line,
                                  hotspot_is_interpreter(vm, frame->pc)};
}

static bool is_standard_function(const char *name)
{
    return classes_is_of_jdk(name) || netty_is_plumbing(name);
}

static char *name_code(const struct runtime_instance *instance, uint64_t pc)
{
    struct hotspot_blob blob;
    return hotspot_find_blob(&jvm_of(instance)->vm, pc, &blob) ? xstrdup(blob.name) : NULL;
}

static void find_areas(struct runtime_instance *instance, runtime_area_list *out)
{
    struct jvm *jvm = (struct jvm *)instance;
    if (!jvm->classes.count)
        classes_list(jvm, &jvm->classes);
    jvm_areas_find(jvm, &jvm->classes, out);
}

static const char *advise_on_trimming(const struct runtime_instance *instance)
{
    return hotspot_find_flag(&jvm_of(instance)->vm, "TrimNativeHeapInterval")
               ? "`jcmd PID System.trim_native_heap` gives the memory back now. "
                 "-XX:TrimNativeHeapInterval=60000 does so every minute."
               : "Later JVMs can trim the native heap, but this one cannot. "
                 "MALLOC_TRIM_THRESHOLD_=131072 makes malloc give more memory back.";
}

const struct runtime runtime_hotspot = {
    .export = "JNI_CreateJavaVM",
    .advice = "This is a JVM, which keeps its heap, metaspace and code in anonymous mappings. "
              "`jcmd PID GC.heap_info` gives their sizes.",
    .perf_map_flag = "`-Xjit:perfTool` (OpenJ9), or run `jcmd PID Compiler.perfmap` (HotSpot)",
    .objects_owner = "Java objects",
    .open = open_jvm,
    .close = close_jvm,
    .language = "Java",
    .language_key = "java",
    .key = "jvm",
    .handles_key = "jni",
    .library = JVM_LIBRARY,
    .capture = jvm_capture,
    .thread = thread,
    .create_unwinder = create_unwinder,
    .complete_stack = chunks_complete_stack,
    .may_have_tasks = chunks_may_exist,
    .task_name = "virtual thread",
    .name_frame = name_frame,
    .name_code = name_code,
    .is_standard_function = is_standard_function,
    .is_hidden_function = hotspot_is_glue,
    .judge_pool_frame = netty_judge_frame,
    .recorded_frame = RECORD_JAVA_FRAME,
    .launcher = "libjli",
    .find_areas = find_areas,
    .guess_areas = jvm_areas_add_tables,
    .find_repeats = jvm_areas_find_repeats,
    .find_used = jvm_find_used,
    .objects_kind = KIND_JAVA_HEAP,
    .zeroes_blocks = true,
    .keeps_free_chunks = true,
    .chunk_length = 32 * KIB - 40,
    .names_frame_roots = true,
    .open_heap = jvm_open_heap,
    .own_owner = "the JVM itself",
    .advise_on_holder = advice_find,
    .advise_on_trimming = advise_on_trimming,
    .advise_on_heap_size = jvm_advise_on_heap_size,
    .own_advice = "This is the working memory of the JVM's compilers, collectors and classes. If "
                  "it keeps growing, `record --for 60s` shows which part does.",
    .garbage_advice =
        "If collections do run, check in `threads` whether the Finalizer thread is stuck.",
    .mapped_file_advice = "Look for what keeps each MappedByteBuffer. Its file is unmapped only "
                          "once the buffer has been collected.",
    .explain_kind = jvm_explain_kind,
    .add_findings = jvm_add_findings,
    .describe = jvm_describe,
};
