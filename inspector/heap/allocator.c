#include "inspector/heap/allocator.h"

#include <stdio.h>

#include "inspector/target/modules.h"
#include "inspector/target/recorder_image.h"
#include "inspector/target/stacks.h"
#include "symbols/dynamic.h"

struct signature {
    const char *name;
    const char *export; /* a function that it alone has */
    const char *text;   /* a string that survives static linking and strip */
    const char *advice;
};

static const struct signature signatures[] = {
    {"jemalloc", "mallctl", "<jemalloc>: ",
     "jemalloc's own statistics (malloc_stats_print, or the program's command for them) show how "
     "much is in use"},
    {"tcmalloc", "tc_malloc", "TCMALLOC_RELEASE_RATE",
     "tcmalloc's own statistics (MallocExtension::GetStats) show how much is in use"},
    {"tcmalloc", "TCMalloc_Internal_GetStats", "TCMALLOC_MADVISE",
     "tcmalloc's own statistics (MallocExtension::GetStats) show how much is in use"},
    {"mimalloc", "mi_malloc", "mimalloc: ",
     "mimalloc's own statistics (mi_stats_print, or MIMALLOC_SHOW_STATS=1) show how much is in "
     "use"},
    {"go", NULL, "runtime.mallocgc", "a heap profile from Go's pprof shows what the Go heap holds"},
};

static const struct signature *identify(const struct module *module, bool by_text)
{
    for (const struct signature *each = signatures; each < signatures + ARRAY_SIZE(signatures);
         each++)
        if (each->export && (dynamic_export(module, each->export) ||
                             (module->fd < 0 && starts_with(module->name, "lib") &&
                              starts_with(module->name + 3, each->name))))
            return each;
    for (const struct signature *each = signatures; each < signatures + ARRAY_SIZE(signatures);
         each++)
        if (by_text && module_find_text(module, each->text))
            return each;
    return NULL;
}

static struct module *find_exporter(const struct snapshot *snapshot, const char *name)
{
    /* From the top, where the first library to be loaded is: dlmopen can load a second libc. */
    for (size_t i = snapshot->modules.count; i-- > 0;)
        if (dynamic_export(&snapshot->modules.items[i], name))
            return &snapshot->modules.items[i];
    return NULL;
}

/* A core that comes without its files has only their names, and the data that was written. */
static struct module *find_libc_by_name(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (module_is_libc_name(module->name) || starts_with(module->name, "ld-musl"))
            return module;
    return NULL;
}

static struct module *find_provider_by_data(const struct snapshot *snapshot, struct module *libc)
{
    struct cursor cursor = {.snapshot = snapshot};
    VECTOR_EACH (segment, &libc->segments) {
        struct range data = module_segment_data(segment);
        for (uint64_t at, value; cursor_next_word(&cursor, &data, &at, &value);) {
            struct module *other = module_at(&snapshot->modules, value);
            if (other && other != libc && identify(other, false))
                return other;
        }
    }
    return libc;
}

/* The loader bound libc's own calls to the allocator in use. One that is merely loaded is not. */
static struct module *find_provider(const struct snapshot *snapshot, struct module *libc)
{
    struct recorder_header recorder;
    uint64_t bound = recorder_find(snapshot, &recorder) && recorder.version == RECORDER_VERSION
                         ? recorder.real_free
                         : dynamic_binding(libc, "free");
    struct module *module = module_at(&snapshot->modules, bound);
    if (module && dynamic_export(module, "malloc"))
        return module;
    /* A program that is not position independent binds it to a stub of its own; musl, to none. */
    VECTOR_EACH (other, &snapshot->modules)
        if (other != libc && dynamic_export(other, "malloc") &&
            (other->is_executable || identify(other, false)))
            return other;
    return libc;
}

static void read_glibc_version(struct allocator *allocator)
{
    static const char banner[] = "release version ";
    char text[sizeof allocator->version] = "";
    uint64_t found = module_find_text(allocator->libc, banner);
    unsigned major, minor;
    if (found &&
        memory_read(allocator->libc->memory, found + strlen(banner), sizeof text - 1, text) &&
        sscanf(text, "%3u.%3u", &major, &minor) == 2)
        snprintf(allocator->version, sizeof allocator->version, "%u.%u", major, minor);
}

void allocator_detect(const struct snapshot *snapshot, struct allocator *out)
{
    struct module *program = modules_executable(snapshot);
    struct module *libc = find_exporter(snapshot, "__libc_start_main");
    bool is_glibc = libc && dynamic_export(libc, "gnu_get_libc_version"), by_name = !libc;
    if (by_name && (libc = find_libc_by_name(snapshot)))
        is_glibc = !strstr(libc->path, "musl");
    bool is_musl =
        libc ? !is_glibc && (strstr(libc->path, "musl") || module_find_text(libc, "musl libc"))
             : stacks_are_musls(snapshot, program);
    *out = (struct allocator){.name = "unknown",
                              .module = !libc     ? program
                                        : by_name ? find_provider_by_data(snapshot, libc)
                                                  : find_provider(snapshot, libc),
                              .libc = is_glibc          ? libc
                                      : libc || is_musl ? NULL
                                                        : program};

    const struct signature *found =
        out->module && out->module != libc ? identify(out->module, true) : NULL;
    if (found) {
        out->name = found->name;
    } else if (is_musl && (!libc || out->module == libc)) {
        out->name = "musl";
    } else if (is_glibc) {
        out->name = out->module == libc ? "glibc" : "unknown";
        read_glibc_version(out);
        /* Rust programs and Redis may link one in under other names, and Go has its own heap. */
        found = program && program != out->module ? identify(program, true) : NULL;
        out->second = found ? found->name : NULL;
    }
    out->advice = found ? found->advice : NULL;
}
