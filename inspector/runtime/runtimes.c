#include "inspector/runtime/runtimes.h"

#include "inspector/target/live/capture.h"
#include "inspector/target/live/preview.h"
#include "symbols/dynamic.h"

extern const struct runtime runtime_hotspot, runtime_cpython, runtime_v8, runtime_go;

static const struct runtime runtime_ruby = {
    "ruby_init", .perf_map_flag = "`--yjit-perf`",
    .allocator = &(const struct allocator){"ruby",
                                           "the Ruby heap",
                                           {"ruby_xmalloc"},
                                           .advice = "ObjectSpace.dump_all shows what is in it"}};

static const struct runtime runtime_php = {
    "zend_startup", .perf_map_flag = "`-d opcache.jit_debug=16`",
    .allocator = &(const struct allocator){
        "php",
        "the PHP heap",
        {"_emalloc"},
        .advice = "memory_get_usage() shows how much is in use, and memory_limit limits it"}};

const struct runtime *const runtimes_known[] = {
    &runtime_hotspot,
    &runtime_cpython,
    &runtime_v8,
    &runtime_go,
    &runtime_ruby,
    &runtime_php,
    &(const struct runtime){"coreclr_initialize", .perf_map_flag = "DOTNET_PerfMapEnabled=1"},
    &(const struct runtime){"enif_alloc", .perf_map_flag = "`+JPperf true`"},
    NULL};

const struct allocator *const *runtimes_allocators(const struct runtime_instance *managed)
{
    static const struct allocator *list[ARRAY_SIZE(runtimes_known)];
    size_t count = 0;
    for (const struct runtime *const *each = runtimes_known; *each; each++)
        if ((*each)->allocator && !(managed && managed->runtime == *each))
            list[count++] = (*each)->allocator;
    list[count] = NULL;
    return list;
}

static struct runtime_instance *open_one(const struct runtime *runtime,
                                         const struct snapshot *snapshot, doubt_list *doubts)
{
    struct runtime_instance *instance =
        runtime->open && snapshot->scope != SCOPE_NONE ? runtime->open(snapshot, doubts) : NULL;
    VECTOR_EACH (module, &snapshot->modules)
        if (!instance && runtime->export && dynamic_export(module, runtime->export))
            instance = xmemdup(&(struct runtime_instance){.runtime = runtime}, sizeof *instance,
                               sizeof *instance);
    return instance;
}

void runtimes_open(const struct snapshot *snapshot, doubt_list *doubts, struct runtimes *out)
{
    *out = (struct runtimes){0};
    for (const struct runtime *const *each = runtimes_known; *each; each++) {
        struct runtime_instance *instance = open_one(*each, snapshot, doubts);
        if (!instance)
            continue;
        VECTOR_PUSH(&out->list, instance);
        out->managed = !out->managed && instance->has_objects ? instance : out->managed;
        out->unwound = !out->unwound && instance->has_stacks ? instance : out->unwound;
    }
}

void runtimes_close(struct runtimes *runtimes)
{
    VECTOR_EACH (instance, &runtimes->list) {
        if ((*instance)->module)
            (*instance)->runtime->close(*instance);
        free(*instance);
    }
    VECTOR_DEINIT(&runtimes->list);
}

struct unwinder *runtimes_create_unwinder(const struct runtimes *runtimes,
                                          struct snapshot *snapshot, pid_t pid)
{
    const struct runtime_instance *unwound = runtimes->unwound;
    return unwound && unwound->runtime->create_unwinder
               ? unwound->runtime->create_unwinder(unwound, &snapshot->modules, pid)
               : unwinder_create(&snapshot->memory, &snapshot->modules, NULL, pid);
}

const struct runtime_instance *runtimes_in_module(const struct runtimes *runtimes,
                                                  const struct module *module)
{
    VECTOR_EACH (instance, &runtimes->list)
        if (module && (*instance)->module == module)
            return *instance;
    return NULL;
}

const char *runtimes_advice(const struct runtimes *runtimes)
{
    VECTOR_EACH (instance, &runtimes->list)
        if (*instance != runtimes->managed && (*instance)->runtime->advice)
            return (*instance)->runtime->advice;
    return NULL;
}

bool runtimes_may_be_in(const mapping_list *mappings)
{
    for (const struct runtime *const *each = runtimes_known; *each; each++)
        if (((*each)->library && mapping_list_has_file(mappings, (*each)->library)) ||
            ((*each)->may_be_in && (*each)->may_be_in(mappings)))
            return true;
    return false;
}

struct error *runtimes_capture(const struct process *process, const struct capture_options *options,
                               struct snapshot **out)
{
    struct snapshot *preview;
    struct runtimes runtimes = {0};
    TRY(preview_open(process, options, runtimes_may_be_in, &preview));
    if (preview)
        runtimes_open(preview, &preview->doubts, &runtimes);
    const struct runtime_instance *guide = runtimes.unwound;
    struct error *error = guide && guide->runtime->capture
                              ? guide->runtime->capture(guide, process, options, out)
                              : capture(process, options, out);
    runtimes_close(&runtimes);
    snapshot_destroy(preview);
    return error;
}
