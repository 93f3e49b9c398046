#include "inspector/heap/slabs.h"

#include "base/map.h"
#include "base/units.h"

enum { MAX_DAMAGE_WARNINGS = 5, WORKING_STACK_WORDS = 192 };

const char slabs_in_caches[] = "caches", slabs_in_slabs[] = "partly used slabs";

void slabs_init(struct slabs *slabs, struct heap *heap, const struct allocator *allocator,
                const struct heap_request *request)
{
    *slabs = (struct slabs){heap, heap->snapshot, allocator, .doubts = request->doubts};
}

void slabs_deinit(struct slabs *slabs)
{
    VECTOR_DEINIT(&slabs->list);
    VECTOR_DEINIT(&slabs->bits);
    VECTOR_DEINIT(&slabs->internal);
}

void slabs_list_globals(const struct snapshot *snapshot, range_list *out)
{
    VECTOR_EACH (module, &snapshot->modules)
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable)
                VECTOR_PUSH(out, segment->pages);
    /* A core without its files may lack a module, but a .bss still follows a file's data. */
    VECTOR_EACH (mapping, &snapshot->mappings) {
        if (mapping->type == MAPPING_ANONYMOUS || !mapping->writable || mapping->shared ||
            !snapshot_is_from_core(snapshot) || module_at(&snapshot->modules, mapping->range.start))
            continue;
        const struct mapping *next = RANGE_FIND(&snapshot->mappings, mapping->range.end);
        uint64_t more = next && next->type == MAPPING_ANONYMOUS ? range_size(next->range) : 0;
        VECTOR_PUSH(out,
                    (struct range){mapping->range.start, mapping->range.end + MIN(more, 64 * MIB)});
    }
}

struct slab *slabs_add(struct slabs *slabs, struct slab slab)
{
    slab.first_word = slabs->bits.count;
    for (uint64_t left = slab_block_count(&slab); left; left -= MIN(left, 64))
        VECTOR_PUSH(&slabs->bits, left < 64 ? (UINT64_C(1) << left) - 1 : UINT64_MAX);
    VECTOR_PUSH(&slabs->list, slab);
    return VECTOR_LAST(&slabs->list);
}

void slabs_sort(struct slabs *slabs)
{
    VECTOR_SORT(&slabs->list, range_compare);
    struct slab *all = slabs->list.items;
    size_t kept = 0;
    for (size_t i = 0, count = slabs->list.count; i < count; i++) {
        struct slab *slab = &all[i], *last = &all[kept ? kept - 1 : 0];
        if (!kept || slab->range.start >= last->range.end) {
            all[kept++] = *slab;
        } else if (slabs->is_busy && (slab->kind == SLAB_FREE || last->kind == SLAB_FREE)) {
            /* A thread is splitting or joining free pages, and has updated only one record. */
            if (last->kind == SLAB_FREE) {
                last->range.end = slab->range.start;
                kept -= !range_size(last->range);
                all[kept++] = *slab;
            }
        } else {
            last->range.end = MAX(last->range.end, slab->range.end);
            slabs_give_up(slabs, last, "overlaps another");
        }
    }
    slabs->list.count = kept;
}

struct range slabs_used_block(const struct slabs *slabs, const struct slab *slab, uint64_t address)
{
    if (!slab || slab->kind > SLAB_LARGE || !range_contains(slab->blocks, address))
        return (struct range){0};
    uint64_t size = slab_block_bytes(slab), slot = (address - slab->blocks.start) / size;
    uint64_t start = slab->blocks.start + slot * size;
    return bitmap_test(slabs_bits(slabs, slab), slot) ? (struct range){start, start + size}
                                                      : (struct range){0};
}

bool slabs_take(struct slabs *slabs, struct slab *slab, uint64_t address, enum slab_use use)
{
    struct range block = slabs_used_block(slabs, slab, address);
    if (!range_size(block) || block.start != address)
        return false;
    uint64_t slot = (address - slab->blocks.start) / range_size(block);
    slabs_bits(slabs, slab)[slot / 64] &= ~(UINT64_C(1) << slot % 64);
    slab->cached_count += use == SLAB_USE_CACHED;
    slab->internal_count += use == SLAB_USE_INTERNAL;
    if (use == SLAB_USE_INTERNAL)
        VECTOR_PUSH(&slabs->internal, block);
    return true;
}

void slabs_report_damage(struct slabs *slabs, const char *format, ...)
{
    doubts_add_silent(slabs->doubts, DOUBT_PARTLY_WALKED);
    /* In a snapshot that is torn or has holes, damage says nothing about the target. */
    if (slabs->damage_count++ >= MAX_DAMAGE_WARNINGS || snapshot_is_approximate(slabs->snapshot))
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = vformat_text(format, arguments);
    va_end(arguments);
    doubts_add(slabs->doubts, DOUBT_DAMAGE, "heap damage: %s", message);
}

void slabs_give_up(struct slabs *slabs, struct slab *slab, const char *reason)
{
    if (slab->kind != SLAB_DAMAGED)
        slabs_report_damage(slabs, "%s's extent at 0x%" PRIx64 " %s", slabs->allocator->name,
                            slab->range.start, reason);
    slab->kind = SLAB_DAMAGED;
}

static void explain_damage(const struct slabs *slabs)
{
    if (!slabs->damage_count || snapshot_is_approximate(slabs->snapshot))
        return;
    if (slabs->damage_count > MAX_DAMAGE_WARNINGS)
        doubts_add(slabs->doubts, DOUBT_DAMAGE, "more heap damage, in %s",
                   units_of(slabs->damage_count - MAX_DAMAGE_WARNINGS, "place").text);
    heap_explain_damage(slabs->doubts, slabs->is_busy);
}

static uint64_t count_used(const struct slabs *slabs, const struct slab *slab)
{
    uint64_t used = 0, words = bitmap_words(slab_block_count(slab));
    for (uint64_t i = 0; i < words; i++)
        used += (uint64_t)__builtin_popcountll(slabs_bits(slabs, slab)[i]);
    return used;
}

/* The resident bytes of the blocks that are not used, in a slab that is only partly resident. */
static uint64_t count_idle_resident(const struct slabs *slabs, const struct slab *slab)
{
    const uint64_t *bits = slabs_bits(slabs, slab);
    uint64_t size = slab_block_bytes(slab), count = slab_block_count(slab), bytes = 0;
    for (uint64_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && !bitmap_test(bits, end);)
            end++;
        bytes += snapshot_resident_bytes(
            slabs->snapshot,
            (struct range){slab->blocks.start + first * size, slab->blocks.start + end * size});
    }
    return bytes;
}

static struct heap_totals count_blocks(struct slabs *slabs, const struct slab *slab,
                                       uint64_t resident)
{
    uint64_t size = slab_block_bytes(slab), used = count_used(slabs, slab);
    uint64_t free_count = slab_block_count(slab) - used - slab->internal_count;
    uint64_t free_resident = free_count * size;
    if (free_count && resident < range_size(slab->range)) {
        free_resident = count_idle_resident(slabs, slab);
        for (size_t i = RANGE_SEARCH(&slabs->internal, slab->range.start),
                    left = slab->internal_count;
             left--; i++)
            free_resident -= snapshot_resident_bytes(slabs->snapshot, slabs->internal.items[i]);
    }
    /* Where only some free slots are resident, the cached ones were used last, so those are. */
    uint64_t cached = slab->cached_count * size, cached_resident = MIN(cached, free_resident);
    heap_add_free_part(slabs->heap, slabs->allocator, slabs_in_caches, cached, cached_resident);
    heap_add_free_part(slabs->heap, slabs->allocator, slabs_in_slabs, free_count * size - cached,
                       free_resident - cached_resident);
    return (struct heap_totals){
        used,          used * size,        free_count, free_count * size,
        free_resident, slab->cached_count, cached,     .system_bytes = range_size(slab->range)};
}

static struct heap_totals count_extent(struct slabs *slabs, const struct slab *slab,
                                       struct cursor *cursor)
{
    if (!range_contains(cursor->extent.range, slab->range.start))
        cursor_seek(cursor, slab->range);
    uint64_t resident = cursor_resident_bytes(cursor, slab->range), size = range_size(slab->range);
    struct heap_totals totals = {.system_bytes = size};
    if (slab->kind <= SLAB_LARGE) {
        totals = count_blocks(slabs, slab, resident);
    } else if (slab->kind == SLAB_FREE) {
        size = slab->pages->is_released ? resident : size;
        heap_add_free_part(slabs->heap, slabs->allocator, slab->pages->name, size, resident);
        totals = (struct heap_totals){.free_blocks = !slab->pages->is_released,
                                      .free_bytes = size,
                                      .free_resident_bytes = resident,
                                      .trimmable_bytes = slab->pages->is_trimmable ? resident : 0,
                                      .system_bytes = size};
    }
    totals.resident_bytes = resident;
    return totals;
}

static uint32_t find_arena(struct slabs *slabs, struct map *arenas, const struct slab *slab)
{
    bool is_metadata = slab->kind == SLAB_METADATA;
    uint64_t key = is_metadata ? UINT64_MAX : slab->arena;
    uint32_t number = map_get(arenas, key);
    if (number != MAP_ABSENT)
        return number;
    const char *name = slabs->allocator->name;
    number = heap_add_arena(slabs->heap,
                            is_metadata ? concat(name, "'s records", NULL)
                            : slabs->arena_noun
                                ? format_text("%s %s %u", name, slabs->arena_noun, slab->arena)
                                : xstrdup(name),
                            !is_metadata);
    map_put(arenas, key, number);
    return number;
}

/* Extents that touch make one area, since a large heap has hundreds of thousands. */
static void add_area(struct heap *heap, const struct slab *slab, const char *label,
                     uint64_t free_resident_bytes)
{
    struct heap_area *last = VECTOR_LAST(&heap->areas);
    if (slab->kind == SLAB_DAMAGED) {
        VECTOR_PUSH(&heap->areas, (struct heap_area){slab->range, HEAP_AREA_UNWALKED,
                                                     "in a heap, but damaged", 0});
    } else if (last && last->range.end == slab->range.start && last->label == label) {
        last->range.end = slab->range.end;
        last->free_resident_bytes += free_resident_bytes;
    } else {
        VECTOR_PUSH(&heap->areas,
                    (struct heap_area){slab->range, HEAP_AREA_ARENA, label, free_resident_bytes});
    }
}

struct error *slabs_finish(struct slabs *slabs)
{
    struct heap *heap = slabs->heap;
    CLEANUP(map_deinit) struct map arenas = {0};
    struct cursor cursor = {.snapshot = slabs->snapshot};
    TRY(workspace_check(slabs->snapshot->workspace, slabs->list.count * sizeof(struct heap_run)));
    VECTOR_RESERVE(&heap->runs, heap->runs.count + slabs->list.count);
    VECTOR_SORT(&slabs->internal, range_compare);
    VECTOR_EACH (slab, &slabs->list) {
        uint32_t arena = find_arena(slabs, &arenas, slab);
        struct heap_totals totals = count_extent(slabs, slab, &cursor);
        heap_totals_add(&heap->arenas.items[arena].totals, &totals);
        add_area(heap, slab,
                 slab->kind == SLAB_METADATA ? heap->arenas.items[arena].name
                                             : slabs->allocator->name,
                 totals.free_resident_bytes);
        if (totals.blocks && slab->kind == SLAB_LARGE)
            VECTOR_PUSH(&heap->singles, (struct heap_single){slab->blocks, arena});
        else if (totals.blocks)
            VECTOR_PUSH(&heap->runs, (struct heap_run){slab->blocks, slabs_bits(slabs, slab),
                                                       slab->slot_bytes, .arena = arena});
    }
    explain_damage(slabs);
    return NULL;
}

void slabs_list_working_words(const struct slabs *slabs, const struct thread *thread,
                              number_list *out)
{
    const struct processor *processor = slabs->snapshot->processor;
    uint64_t start = thread_sp(slabs->snapshot, thread) - processor->red_zone_bytes;
    for (unsigned i = 0; i < processor->register_count; i++)
        VECTOR_PUSH(out, thread->registers.values[i]);
    for (uint64_t i = 0; i < WORKING_STACK_WORDS; i++)
        VECTOR_PUSH(out, memory_word(&slabs->snapshot->memory, start + 8 * i));
}

static bool is_code_of(const struct module *module, uint64_t word)
{
    const struct module_segment *segment =
        module_segment_at(module, processor_return_address(module->memory, word));
    return segment && segment->executable;
}

bool slabs_may_be_inside(const struct slabs *slabs, const struct module *module,
                         const struct thread *thread)
{
    enum { CALL_INTO_LIBC_WORDS = 24 };
    const struct snapshot *snapshot = slabs->snapshot;
    bool is_linked_in = !module || module->is_executable;
    if (thread->in_syscall) {
        /* The allocator's own system calls are on its locks or its pages, or are an mmap. */
        uint64_t argument = thread->registers.values[snapshot->processor->first_argument];
        const struct slab *slab = slabs_find(slabs, argument);
        uint64_t length = thread->registers.values[snapshot->processor->second_argument];
        bool is_mmap = !argument && length && length % MIN_PAGE_BYTES == 0 &&
                       !RANGE_FIND(&snapshot->mappings, length);
        return is_mmap || (slab && (slab->kind > SLAB_LARGE || argument == slab->range.start)) ||
               RANGE_FIND(&slabs->heap->metadata, argument);
    }
    bool is_inside = is_linked_in || is_code_of(module, thread_pc(snapshot, thread));
    /* It may have called the C library, for a lock or for memset. */
    is_inside = is_inside ||
                is_code_of(module, thread->registers.values[snapshot->processor->return_address]);
    for (uint64_t i = 0; i < CALL_INTO_LIBC_WORDS && !is_inside; i++)
        is_inside =
            is_code_of(module, memory_word(&snapshot->memory, thread_sp(snapshot, thread) + 8 * i));
    return is_inside;
}

bool slabs_find_free(const void *state, uint64_t address, struct free_block *out)
{
    const struct slabs *slabs = state;
    const struct slab *slab = slabs_find(slabs, address);
    if (slab && slab->kind == SLAB_FREE) {
        out->chunk = out->block = slab->range;
        return true;
    }
    if (!slab || slab->kind > SLAB_LARGE || !range_contains(slab->blocks, address) ||
        range_size(slabs_used_block(slabs, slab, address)) || RANGE_FIND(&slabs->internal, address))
        return false;
    uint64_t size = slab_block_bytes(slab), start = address - (address - slab->blocks.start) % size;
    out->chunk = out->block = (struct range){start, start + size};
    return true;
}
