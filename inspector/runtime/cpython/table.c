/* CPython's table: finding the interpreter, and its memory. */
#include <stdio.h>

#include "inspector/runtime/cpython/heap/search.h"
#include "inspector/runtime/cpython/threads.h"
#include "inspector/runtime/cpython/values.h"

extern const struct runtime runtime_cpython;

/* A program that has the interpreter built in still maps its extension modules. */
static bool may_be_in(const mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        if (strstr(lbasename(mapping->path), "python"))
            return true;
    return false;
}

static uint64_t find_export(void *python, const char *name)
{
    return python_export(python, name);
}

/* sys.version begins with the version. */
static void name_version(struct python *python)
{
    uint64_t sys =
        python->refusal
            ? 0
            : values_lookup(python, python_modules(python, python->interpreters.items[0]), "sys");
    struct name text = values_name(python, sys ? values_attribute(python, sys, "version") : 0);
    if (sscanf(text.text, "%23[0-9a-z.+]", python->version) != 1 && python->vm.minor)
        snprintf(python->version, sizeof python->version, "3.%u", python->vm.minor);
    snprintf(python->title, sizeof python->title, "CPython%s%s%s", *python->version ? " " : "",
             python->version, python->vm.header_extra ? ", free-threaded" : "");
    python->base.title = python->title;
}

static char *explain_refusal(const struct python *python, bool is_known)
{
    unsigned minor = python->vm.minor;
    if (minor < CPYTHON_OLDEST || minor > CPYTHON_NEWEST)
        return format_text("whymem knows only CPython 3.%d to 3.%d, and this one is %s",
                           CPYTHON_OLDEST, CPYTHON_NEWEST,
                           minor < CPYTHON_OLDEST ? "older" : "newer");
    if (!is_known)
        return format_text("this build is not laid out as CPython 3.%u usually is", minor);
    if (!values_has_flag(python, python_modules(python, python->interpreters.items[0]), FLAG_DICT))
        return xstrdup("sys.modules was not found. Python may be starting or ending");
    return NULL;
}

static void close_python(struct runtime_instance *instance)
{
    struct python *python = (struct python *)instance;
    VECTOR_DEINIT(&python->interpreters);
    VECTOR_DEINIT(&python->states);
    string_list_deinit(&python->thread_names);
    pymalloc_deinit(&python->pymalloc);
    free(python->refusal);
    free(python->reader);
}

static struct runtime_instance *open_in(const struct snapshot *snapshot, struct module *module)
{
    struct python *python = xcalloc(1, sizeof *python);
    python->base = (struct runtime_instance){&runtime_cpython, .module = module};
    python->snapshot = snapshot;
    python->reader = xcalloc(1, sizeof *python->reader);
    python->reader->snapshot = snapshot;
    bool is_known = cpython_init(&python->vm, &snapshot->memory, find_export, python);
    if (is_known)
        python_find_threads(python);
    /* Many programs load the library, and start no interpreter. */
    if (is_known && !python->interpreters.count) {
        close_python(&python->base);
        free(python);
        return NULL;
    }
    python->refusal = explain_refusal(python, is_known);
    python->base.has_stacks = is_known;
    python->base.has_objects = !python->refusal;
    name_version(python);
    if (module->is_executable && !strstr(module->name, "python")) {
        python->table = runtime_cpython;
        python->table.shares_module = true;
        python->base.runtime = &python->table;
    }
    return &python->base;
}

static bool has_pools(const struct snapshot *snapshot)
{
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (snapshot->scope == SCOPE_ALL && mapping->type == MAPPING_ANONYMOUS &&
            pymalloc_is_in(snapshot, mapping->range))
            return true;
    return false;
}

static struct runtime_instance *open_python(const struct snapshot *snapshot, doubt_list *doubts)
{
    struct runtime_instance *instance = NULL;
    VECTOR_EACH (module, &snapshot->modules)
        if (!instance && dynamic_export(module, runtime_cpython.export))
            instance = open_in(snapshot, module);
    const struct python *python = python_of(instance);
    if (python && python->refusal && (python->vm.header_extra || has_pools(snapshot)))
        doubts_add(doubts, DOUBT_HOLDERS_NOTE, "Python objects are unexplained, because %s",
                   python->refusal);
    return instance;
}

static enum code_origin judge_file(const char *path)
{
    if (strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"))
        return CODE_DEPENDENCY;
    return !*path || starts_with(path, "<frozen ") || strstr(path, "/lib/python3") ||
                   strstr(path, "/lib64/python3")
               ? CODE_STANDARD
               : CODE_OWN;
}

static void find_areas(struct runtime_instance *instance, runtime_area_list *out)
{
    struct python *python = (struct python *)instance;
    range_list ranges = {0};
    pymalloc_find(&python->pymalloc, python->snapshot, python->vm.minor);
    pymalloc_list_memory(&python->pymalloc, python->snapshot, &ranges);
    VECTOR_EACH (range, &ranges)
        VECTOR_PUSH(out, (struct runtime_area){*range, KIND_PYTHON_HEAP, .label = "Python heap"});
    VECTOR_DEINIT(&ranges);
}

/* Only the sum matters, so each pool's used blocks stand as one range at its start. */
static bool find_used(const struct runtime_instance *instance, range_list *out)
{
    VECTOR_EACH (pool, &python_of(instance)->pymalloc.list)
        if (pool->used)
            VECTOR_PUSH(out, (struct range){pool_slot_range(pool, 0).start,
                                            pool_slot_range(pool, pool->used).start});
    return true;
}

static char *advise_on_heap_size(const struct runtime_instance *instance, uint64_t live_bytes)
{
    (void)instance, (void)live_bytes;
    return xstrdup("Python will reuse this space. To give it back, avoid the peak by working in "
                   "batches, or do that work in a child process. Or make new copies of the few "
                   "objects that stay, once the others are gone.");
}

static json_t *describe(const struct runtime_instance *instance, const struct heap *heap)
{
    (void)heap;
    const struct python *python = python_of(instance);
    return json_pack("{s:s?, s:b, s:I, s:I}", "version", *python->version ? python->version : NULL,
                     "free_threaded", python->vm.header_extra > 0, "interpreters",
                     (json_int_t)python->interpreters.count, "arenas",
                     (json_int_t)python->pymalloc.arenas.count);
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
    .is_heap = pymalloc_is_in,

    .open = open_python,
    .close = close_python,
    .language = "Python",
    .language_key = "python",
    .key = "cpython",
    .handles_key = "global",

    .may_be_in = may_be_in,
    .capture = python_capture,
    .thread = python_thread,
    .complete_stack = python_complete_stack,
    .name_frame = python_name_frame,
    .judge_file = judge_file,
    .recorded_frame = RECORD_PYTHON_FRAME,

    .find_areas = find_areas,
    .find_used = find_used,
    .objects_kind = KIND_PYTHON_HEAP,
    .has_objects_in_malloc = true,

    .open_heap = python_open_heap,
    .own_owner = "the Python interpreter and imported code",
    .lacks_vtables = true,

    .advise_on_heap_size = advise_on_heap_size,
    .explain_free_space = python_explain_free_space,
    .own_advice = "This is mostly the modules that the program has imported. If it keeps growing, "
                  "look for code that creates modules or adds to sys.modules.",
    .garbage_advice = "Break the cycle with a weakref, or by clearing an attribute when the work "
                      "is done. gc.collect() frees it at once, unless gc.freeze() has kept it, or "
                      "an extension's type hides a part of the cycle from the collector.",
    .lost_advice =
        "Python code cannot cause this. Look in the C extension that makes or takes "
        "these objects for a missing Py_DECREF or PyMem_Free, or try its latest version. "
        "`leaks` gives the address of one, and `dump ADDRESS` shows what is in it.",
    .mapped_file_advice = "Call close() on each mmap object.",
    .describe = describe,
};
