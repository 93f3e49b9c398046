/* CPython's table: finding the interpreter, and its memory. */
#include <stdio.h>

#include "inspector/runtime/cpython/threads.h"
#include "inspector/runtime/cpython/values.h"
#include "symbols/dynamic.h"

extern const struct runtime runtime_cpython;

/* A program that has the interpreter built in still maps its extension modules. */
static bool may_be_in(const mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        if (strstr(lbasename(mapping->path), "python"))
            return true;
    return false;
}

static uint64_t find_export(void *module, const char *name)
{
    return dynamic_export(module, name);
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
    bool is_known = cpython_init(&python->vm, &snapshot->memory, find_export, module);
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
    name_version(python);
    return &python->base;
}

static struct runtime_instance *open_python(const struct snapshot *snapshot, doubt_list *doubts)
{
    (void)doubts;
    struct runtime_instance *instance = NULL;
    VECTOR_EACH (module, &snapshot->modules)
        if (!instance && dynamic_export(module, runtime_cpython.export))
            instance = open_in(snapshot, module);
    return instance;
}

static enum code_origin judge_file(const char *path)
{
    if (strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"))
        return CODE_DEPENDENCY;
    return starts_with(path, "<frozen ") || strstr(path, "/lib/python3") ||
                   strstr(path, "/lib64/python3")
               ? CODE_STANDARD
               : CODE_OWN;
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
};
