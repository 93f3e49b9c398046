/* glibc's allocator table, and the order of the steps that read its heap. */
#include <elf.h>

#include "base/units.h"
#include "inspector/heap/glibc/glibc.h"
#include "inspector/target/modules.h"

enum { MAX_DAMAGE_WARNINGS = 5 };

extern const struct allocator allocator_glibc;

void glibc_report_damage(struct glibc *glibc, const char *format, ...)
{
    doubts_add_silent(glibc->doubts, DOUBT_PARTLY_WALKED);
    /* In a torn or incomplete snapshot, apparent damage says nothing about the target. */
    if (glibc->damage_count++ >= MAX_DAMAGE_WARNINGS || snapshot_is_approximate(glibc->snapshot))
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = vformat_text(format, arguments);
    va_end(arguments);
    doubts_add(glibc->doubts, DOUBT_DAMAGE, "heap damage: %s", message);
}

static void explain_damage(struct glibc *glibc)
{
    if (!glibc->damage_count || snapshot_is_approximate(glibc->snapshot))
        return;
    if (glibc->damage_count > MAX_DAMAGE_WARNINGS)
        doubts_add(glibc->doubts, DOUBT_DAMAGE, "more heap damage, in %s",
                   units_of(glibc->damage_count - MAX_DAMAGE_WARNINGS, "other place").text);
    heap_explain_damage(glibc->doubts, glibc->may_be_changing);
}

/* One allocation serves all spans, since a process may have thousands. */
static struct error *allocate_bitmaps(struct glibc *glibc, void **cached)
{
    uint64_t words = 0;
    VECTOR_EACH (span, &glibc->spans)
        words += bitmap_words(range_size(span->range) / CHUNK_ALIGNMENT);
    void *starts;
    TRY(workspace_allocate(glibc->snapshot->workspace, words * sizeof(uint64_t), &starts));
    TRY(workspace_allocate(glibc->snapshot->workspace, words * sizeof(uint64_t), cached));
    words = 0;
    VECTOR_EACH (span, &glibc->spans) {
        span->starts = (uint64_t *)starts + words;
        span->cached = (uint64_t *)*cached + words;
        words += bitmap_words(range_size(span->range) / CHUNK_ALIGNMENT);
    }
    return NULL;
}

/* Damaged heap headers can claim the same memory twice. */
static void drop_overlapping_spans(struct glibc *glibc)
{
    VECTOR_SORT(&glibc->spans, range_compare);
    size_t kept = 0;
    VECTOR_EACH (span, &glibc->spans) {
        if (kept && span->range.start < glibc->spans.items[kept - 1].range.end)
            glibc_report_damage(glibc, "two heaps overlap at 0x%" PRIx64, span->range.start);
        else
            glibc->spans.items[kept++] = *span;
    }
    glibc->spans.count = kept;
}

/* The walk ignores the size of a top chunk, but an overflow of the last block overwrites it. */
static void check_tops(struct glibc *glibc)
{
    VECTOR_EACH (span, &glibc->spans) {
        uint64_t header;
        if (!span->top || glibc->may_be_changing ||
            !memory_read_word(glibc->memory, span->top + CHUNK_SIZE_FIELD, &header) ||
            align_down(header, CHUNK_ALIGNMENT) == span->range.end - span->top)
            continue;
        AUTO_FREE char *place = span->last_chunk.end == span->top
                                    ? format_text(", just past the block at 0x%" PRIx64,
                                                  span->last_chunk.start + CHUNK_HEADER)
                                    : xstrdup("");
        glibc_report_damage(
            glibc, "the top chunk's header at 0x%" PRIx64 " is overwritten with 0x%" PRIx64 "%s",
            span->top + CHUNK_SIZE_FIELD, header, place);
    }
}

static void add_to_heap(const struct glibc *glibc, struct heap *heap)
{
    uint32_t first = (uint32_t)heap->arenas.count;
    for (size_t i = 0; i < glibc->arenas.count; i++)
        heap_add_arena(heap, i ? format_text("arena %zu", i) : xstrdup("main arena"), true);
    VECTOR_EACH (span, &glibc->spans) {
        struct heap_arena *arena = &heap->arenas.items[first + span->arena];
        heap_totals_add(&arena->totals, &span->totals);
        heap_add_free_part(heap, &allocator_glibc, "free chunks", span->totals.free_bytes,
                           span->totals.free_resident_bytes);
        VECTOR_PUSH(&heap->runs, (struct heap_run){span->range, span->starts, CHUNK_ALIGNMENT,
                                                   first + span->arena, .has_long_blocks = true});
        VECTOR_PUSH(&heap->areas, (struct heap_area){span->region, HEAP_AREA_ARENA, arena->name,
                                                     span->totals.free_resident_bytes});
    }
    VECTOR_EACH (range, &heap->unwalked)
        VECTOR_PUSH(&heap->areas, (struct heap_area){*range, HEAP_AREA_UNWALKED,
                                                     "in an arena, but not readable as chunks", 0});
    uint32_t arena =
        glibc->mapped.count ? heap_add_arena(heap, xstrdup("mapped chunks"), false) : 0;
    VECTOR_EACH (mapped, &glibc->mapped) {
        VECTOR_PUSH(&heap->singles, (struct heap_single){mapped->block, arena});
        VECTOR_PUSH(&heap->areas,
                    (struct heap_area){mapped->region, HEAP_AREA_BLOCK, "mapped chunk", 0});
        heap_totals_add(&heap->arenas.items[arena].totals,
                        &(struct heap_totals){.blocks = 1,
                                              .bytes = range_size(mapped->block),
                                              .system_bytes = range_size(mapped->region),
                                              .resident_bytes = snapshot_resident_bytes(
                                                  heap->snapshot, mapped->region)});
    }
    /* The bins and `top` point at headers, which overlap the end of the previous block. */
    VECTOR_PUSH(&heap->metadata, glibc->main_arena_range);
}

/* Just after exec, the only thread is in the dynamic loader, which has not yet set up libc. */
static bool is_starting(const struct snapshot *snapshot)
{
    const struct module *loader =
        module_at(&snapshot->modules, snapshot_auxiliary(snapshot, AT_BASE));
    return loader && snapshot->threads.count == 1 &&
           module_at(&snapshot->modules, thread_pc(snapshot, snapshot->threads.items)) == loader;
}

/* Returns NULL if there is no sign that malloc is glibc's. */
static char *explain_no_arena(const struct heap *heap)
{
    const doubt_list *doubts = &heap->snapshot->doubts;
    const struct malloc_provider *provider = &heap->provider;
    if (doubts_have(doubts, DOUBT_MISSING) ||
        (doubts_have(doubts, DOUBT_TORN) && provider->allocator))
        return format_text("the allocator's metadata is not in this snapshot, so its blocks cannot "
                           "be counted. To count them, %s",
                           doubts_remedy(doubts));
    if (is_starting(heap->snapshot))
        return format_text(
            "the program has only just been started, and its C library is not loaded "
            "yet, so there is no heap to read%s",
            heap->snapshot->source == SOURCE_PROCESS ? ". Run whymem again in a moment" : "");
    if (!provider->allocator)
        return NULL;
    return format_text(
        "the blocks of this glibc (%s) cannot be counted. Its malloc has an unknown "
        "layout, or its main arena is overwritten or not yet loaded. whymem supports "
        "glibc 2.12 to 2.43. `why`, `maps` and `threads` still work",
        *provider->version ? provider->version : "version unknown");
}

/* Without the program's file, an allocator that is linked into the program cannot be seen. */
static bool lacks_program(const struct snapshot *snapshot)
{
    const struct module *program = modules_executable(snapshot);
    return snapshot_is_from_core(snapshot) && (!program || program->fd < 0);
}

/* Returns whether there is a heap to walk. If so, it records glibc as the provider of malloc. */
static bool find_heap(struct glibc *glibc)
{
    struct malloc_provider *provider = &glibc->heap->provider;
    enum arena_search search = glibc_find_arenas(glibc);
    if (search == ARENA_NOT_FOUND) {
        if (!doubts_have(&glibc->snapshot->doubts, DOUBT_MISSING) || !glibc_salvage(glibc))
            return false;
        glibc->layout = (struct arena_layout){0};
        glibc->libc = provider->module = provider->libc = NULL;
        doubts_add(glibc->doubts, DOUBT_PARTLY_WALKED,
                   "libc's data is missing, so only the chunks that are in the snapshot were "
                   "counted. Some free chunks are counted as used");
    } else if (glibc->damage_count && doubts_have(&glibc->snapshot->doubts, DOUBT_MISSING)) {
        glibc_salvage(glibc);
    }
    if (!glibc->spans.count && !glibc->main_system_bytes && lacks_program(glibc->snapshot)) {
        provider->allocator = NULL;
        glibc->heap->failure = xstrdup(
            "glibc's arenas were never used, and the program may have another malloc built in, "
            "so its blocks cannot be counted. Give the program's file with --exe");
        return false;
    }
    /* If glibc's arena is in use behind an unknown malloc, that malloc forwards its calls to
     * glibc. */
    if (provider->module != provider->libc) {
        static const struct allocator unknown = {"unknown",
                                                 .heap_name = "the heap of an unknown malloc"};
        if (!glibc->spans.count)
            return false;
        provider->second = &unknown;
        provider->second_module = provider->module;
        provider->second_serves_malloc = !provider->module->is_executable;
        doubts_add(glibc->doubts, DOUBT_HEAP_NOTE,
                   "%s provides malloc. The blocks that it gets from glibc are counted. If it also "
                   "has its own heap, that heap is shown as anonymous memory",
                   provider->module->name);
    }
    provider->allocator = &allocator_glibc;
    provider->module = provider->libc;
    return true;
}

static void destroy(void *state)
{
    struct glibc *glibc = state;
    VECTOR_DEINIT(&glibc->arenas);
    VECTOR_DEINIT(&glibc->spans);
    VECTOR_DEINIT(&glibc->mapped);
    free(glibc);
}

static struct error *walk(struct heap *heap, const struct heap_request *request, void **state)
{
    const struct snapshot *snapshot = heap->snapshot;
    const struct malloc_provider *provider = &heap->provider;
    if ((provider->allocator && provider->allocator != &allocator_glibc) ||
        (!provider->libc && snapshot->source == SOURCE_PROCESS &&
         !doubts_have(&snapshot->doubts, DOUBT_MISSING)))
        return NULL;
    struct glibc *glibc = xmalloc(sizeof *glibc);
    *glibc = (struct glibc){heap,
                            snapshot,
                            &snapshot->memory,
                            snapshot->memory.page_bytes,
                            request->doubts,
                            request->foreign,
                            .libc = provider->libc};
    if (!find_heap(glibc)) {
        heap->failure = heap->failure ? heap->failure : explain_no_arena(heap);
        destroy(glibc);
        return NULL;
    }
    *state = glibc;
    drop_overlapping_spans(glibc);
    glibc_find_mapped(glibc);
    drop_overlapping_spans(glibc);
    VECTOR_EACH (thread, &snapshot->threads)
        if (glibc_may_be_in_use_by(glibc, thread)) {
            glibc->may_be_changing = true;
            glibc_find_unfinished(glibc, thread);
        }
    void *cached;
    TRY(allocate_bitmaps(glibc, &cached));
    glibc_mark_cached(glibc, request->threads);
    struct error *error = glibc_walk(glibc);
    workspace_release(snapshot->workspace, cached);
    TRY(error);
    check_tops(glibc);
    explain_damage(glibc);
    add_to_heap(glibc, heap);
    return NULL;
}

const struct allocator allocator_glibc = {
    .name = "glibc",
    .trim = {"malloc_trim", .libc_text = "malloc(): ",
             .own_names = {"__libc_malloc", "__libc_calloc", "__libc_realloc", "_int_", "__lll_",
                           "__malloc_", "sysmalloc"}},
    .walk = walk,
    .destroy = destroy,
    .find_free = glibc_find_free,
    .find_blocks_in_hand = glibc_find_blocks_in_hand,
    .is_stale_link = glibc_is_stale_link,
    .was_large_block = glibc_was_large_block,
    .looks_like_heap = glibc_looks_like_heap,
    .find_heaps = glibc_find_heaps,
    .advise_on_free = glibc_advise_on_free,
};
