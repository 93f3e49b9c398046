#include "inspector/heap/allocators.h"

#include <stdio.h>

#include "inspector/target/modules.h"
#include "inspector/target/recorder_image.h"
#include "symbols/dynamic.h"

extern const struct allocator allocator_glibc, allocator_jemalloc, allocator_tcmalloc,
    allocator_mimalloc, allocator_musl;

/* glibc is last, because it searches the memory that the others leave for its mapped chunks. */
static const struct allocator *const allocators[] = {&allocator_jemalloc, &allocator_tcmalloc,
                                                     &allocator_mimalloc, &allocator_musl,
                                                     &allocator_glibc,    NULL};

/* Libraries that map a heap of their own beside malloc's. */
static const struct allocator *const libraries[] = {
    &(const struct allocator){"apr",
                              "the heap of APR's pools",
                              {"apr_pool_create_ex"},
                              .advice =
                                  "in Apache, MaxMemFree and MaxConnectionsPerChild limit it"},
    &(const struct allocator){"boehm",
                              "the heap of the Boehm collector",
                              {"GC_malloc_atomic"},
                              .advice = "GC_PRINT_STATS=1 shows how much of it is live"},
    NULL};

static struct error *walk_nothing(struct heap *heap, const struct heap_request *request,
                                  void **state)
{
    (void)request;
    *state = heap;
    return NULL;
}

/* Only a Go program has no malloc, and the JSON names the allocator that it has instead. */
const struct allocator allocator_none = {.name = "go", .walk = walk_nothing};

const struct allocator *const *allocators_list(void)
{
    return allocators;
}

static bool is_exported_by(const struct allocator *allocator, const struct module *module)
{
    for (size_t i = 0; i < ARRAY_SIZE(allocator->exports) && allocator->exports[i]; i++)
        if (dynamic_export(module, allocator->exports[i]) ||
            (module->fd < 0 && starts_with(module->name, "lib") &&
             starts_with(module->name + 3, allocator->name)))
            return true;
    return false;
}

static const struct allocator *identify_by_export(const struct module *module)
{
    for (const struct allocator *const *each = allocators; *each; each++)
        if (is_exported_by(*each, module))
            return *each;
    return NULL;
}

static const struct allocator *identify_by_text(const struct allocator *const *list,
                                                const struct module *module)
{
    for (; list && *list; list++)
        for (size_t i = 0; i < ARRAY_SIZE((*list)->texts) && (*list)->texts[i]; i++)
            if (module_find_text(module, (*list)->texts[i]))
                return *list;
    return NULL;
}

static const struct allocator *identify(const struct module *module,
                                        const struct allocator *const *others)
{
    const struct allocator *found = identify_by_export(module);
    found = found ? found : identify_by_text(allocators, module);
    return found ? found : identify_by_text(others, module);
}

/* Whether the module is in the loader's list for the program itself, as debuggers read it. */
static bool is_in_first_namespace(const struct snapshot *snapshot, const struct module *module)
{
    enum { DEBUG_FIRST = 8, LINK_DYNAMIC = 16, LINK_NEXT = 24, MAX_LINKS = 1 << 16 };
    uint64_t link = 0;
    VECTOR_EACH (loader, &snapshot->modules)
        if (!link && dynamic_export(loader, "_r_debug"))
            link = memory_word(&snapshot->memory, dynamic_export(loader, "_r_debug") + DEBUG_FIRST);
    for (int i = 0; link && i < MAX_LINKS;
         i++, link = memory_word(&snapshot->memory, link + LINK_NEXT))
        if (memory_word(&snapshot->memory, link + LINK_DYNAMIC) == module->dynamic.start)
            return true;
    return false;
}

/* dlmopen and LD_AUDIT each load another copy, which the program's own code does not call. */
static struct module *find_libc(const struct snapshot *snapshot)
{
    struct module *found = NULL;
    VECTOR_EACH (module, &snapshot->modules)
        if (dynamic_export(module, "__libc_start_main") &&
            (!found || !is_in_first_namespace(snapshot, found)))
            found = module;
    return found;
}

static bool find_second_by_export(const struct snapshot *snapshot,
                                  const struct allocator *const *list,
                                  struct malloc_provider *provider)
{
    for (; list && *list; list++) {
        VECTOR_EACH (module, &snapshot->modules) {
            if (is_exported_by(*list, module)) {
                provider->second = *list;
                provider->second_module = module;
                return true;
            }
        }
    }
    return false;
}

/* Rust programs and Redis link an allocator in under other names. Go, PHP and Ruby have their own.
 */
static void find_second(const struct snapshot *snapshot, const struct allocator *const *others,
                        struct malloc_provider *provider)
{
    if (find_second_by_export(snapshot, others, provider) ||
        find_second_by_export(snapshot, libraries, provider))
        return;
    struct module *program = modules_executable(snapshot);
    provider->second = program && program != provider->module ? identify(program, others) : NULL;
    provider->second_module = provider->second ? program : NULL;
    VECTOR_EACH (module, &snapshot->modules)
        if (!provider->second && module != provider->module && module != provider->libc &&
            (provider->second = identify_by_export(module)))
            provider->second_module = module;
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
            if (other && other != libc && identify_by_export(other))
                return other;
        }
    }
    return libc;
}

/* The loader bound libc's own calls to the allocator in use. One that is merely loaded is not. */
static struct module *find_provider(const struct snapshot *snapshot, struct module *libc)
{
    struct recorder_header recorder;
    uint64_t bound =
        recorder_find(snapshot, &recorder) && recorder_version_is_known(recorder.version)
            ? recorder.real_free
            : dynamic_binding(libc, "free");
    struct module *module = module_at(&snapshot->modules, bound);
    if (module && dynamic_export(module, "malloc"))
        return module;
    /* A program that is not position independent binds it to a stub of its own; musl, to none. */
    VECTOR_EACH (other, &snapshot->modules)
        if (other != libc && dynamic_export(other, "malloc") &&
            (other->is_executable || identify_by_export(other)))
            return other;
    return libc;
}

static void read_glibc_version(struct malloc_provider *provider)
{
    static const char banner[] = "release version ";
    char text[sizeof provider->version] = "";
    uint64_t found = module_find_text(provider->libc, banner);
    unsigned major, minor;
    if (found &&
        memory_read(provider->libc->memory, found + strlen(banner), sizeof text - 1, text) &&
        sscanf(text, "%3u.%3u", &major, &minor) == 2)
        snprintf(provider->version, sizeof provider->version, "%u.%u", major, minor);
}

void allocators_find_provider(const struct snapshot *snapshot,
                              const struct allocator *const *others, struct malloc_provider *out)
{
    struct module *program = modules_executable(snapshot);
    struct module *libc = find_libc(snapshot);
    bool is_glibc = libc && dynamic_export(libc, "gnu_get_libc_version"), by_name = !libc;
    if (by_name && (libc = find_libc_by_name(snapshot)))
        is_glibc = !strstr(libc->path, "musl");
    bool is_musl =
        libc ? !is_glibc && (strstr(libc->path, "musl") || module_find_text(libc, "musl libc"))
             : stacks_are_musls(snapshot, program);
    *out = (struct malloc_provider){.module = !libc     ? program
                                              : by_name ? find_provider_by_data(snapshot, libc)
                                                        : find_provider(snapshot, libc),
                                    .libc = is_glibc          ? libc
                                            : libc || is_musl ? NULL
                                                              : program,
                                    .has_musl = is_musl};

    out->allocator = out->module && out->module != libc ? identify(out->module, others) : NULL;
    find_second(snapshot, others, out);
    if (out->allocator)
        return;
    if (is_musl && (!libc || out->module == libc)) {
        out->allocator = &allocator_musl;
    } else if (is_glibc) {
        out->allocator = out->module == libc ? &allocator_glibc : NULL;
        read_glibc_version(out);
    }
}

static char *explain_no_walk(const struct heap *heap)
{
    const struct malloc_provider *provider = &heap->provider;
    const struct allocator *allocator = provider->allocator;
    const char *place = provider->module ? provider->module->name : "the program";
    const char *remedy = doubts_remedy(&heap->snapshot->doubts);
    AUTO_FREE char *cause =
        allocator
            ? format_text("the allocator is %s (in %s), and whymem cannot walk its heap",
                          allocator->name, place)
            : format_text("malloc comes from %s, and is not an allocator that whymem knows", place);
    AUTO_FREE char *reason =
        !allocator || !allocator->supported ? xstrdup("")
        : remedy
            ? concat(". Its records may not be in this snapshot. To get them, ", remedy, NULL)
            : concat(". Either it has allocated nothing yet, or its layout fails the checks for ",
                     allocator->supported, NULL);
    return concat(cause, ", so its blocks cannot be counted", reason,
                  ". `why`, `maps` and `threads` still work", NULL);
}

static bool was_walked(const struct heap *heap, const struct allocator *allocator)
{
    VECTOR_EACH (source, &heap->sources)
        if (source->allocator == allocator)
            return true;
    return false;
}

/* Each allocator is told of the memory that those before it have found. */
static struct error *walk_each(struct heap *heap, struct heap_request request)
{
    range_list foreign = {0};
    VECTOR_EACH (range, request.foreign)
        VECTOR_PUSH(&foreign, *range);
    request.foreign = &foreign;
    struct error *error = NULL;
    for (const struct allocator *const *each = allocators; *each && !error; each++) {
        size_t first = heap->areas.count;
        error = (*each)->walk ? heap_add_source(heap, *each, &request, NULL) : NULL;
        for (size_t i = first; i < heap->areas.count; i++)
            VECTOR_PUSH(&foreign, heap->areas.items[i].range);
    }
    VECTOR_DEINIT(&foreign);
    return error;
}

/* From here on, `second` is an allocator that the process has and that was not walked. */
static void settle_provider(struct heap *heap)
{
    struct malloc_provider *provider = &heap->provider;
    if (provider->allocator && !was_walked(heap, provider->allocator)) {
        provider->second = provider->allocator;
        provider->second_module = provider->module;
        provider->second_serves_malloc = true;
    } else if (provider->second && was_walked(heap, provider->second)) {
        provider->second = NULL;
        provider->second_module = NULL;
    }
    free(heap->failure);
    heap->failure = NULL;
}

struct error *allocators_walk(const struct snapshot *snapshot,
                              const struct malloc_provider *provider,
                              const struct heap_request *request, struct heap **out)
{
    struct heap *heap = heap_create(snapshot, provider);
    struct error *error = NULL;
    if (snapshot->scope != SCOPE_ALL)
        heap->failure = xstrdup(snapshot->scope_reason);
    else if (provider->allocator == &allocator_none)
        error = heap_add_source(heap, &allocator_none, request, NULL);
    else
        error = walk_each(heap, *request);
    if (heap->sources.count)
        settle_provider(heap);
    else if (!heap->failure)
        heap->failure = explain_no_walk(heap);
    VECTOR_EACH (module, &snapshot->modules)
        if (provider->libc && module != provider->libc &&
            dynamic_export(module, "__libc_start_main"))
            doubts_add(
                request->doubts, DOUBT_HEAP_NOTE,
                "dlmopen or LD_AUDIT has loaded a second C library. The heap of that copy is "
                "neither walked nor recorded, and shows as anonymous memory");
    error = error ? error : heap_finish(heap);
    if (error)
        heap_destroy(heap);
    *out = error ? NULL : heap;
    return error;
}

void allocators_find_heaps(const struct memory *memory, const struct mapping *mapping,
                           range_list *out)
{
    for (const struct allocator *const *each = allocators; *each; each++)
        if ((*each)->find_heaps)
            (*each)->find_heaps(memory, mapping, out);
}

bool allocators_may_own(const struct mapping *mapping)
{
    for (const struct allocator *const *each = allocators; *each; each++)
        if ((*each)->looks_like_heap && (*each)->looks_like_heap(mapping))
            return true;
    return false;
}
