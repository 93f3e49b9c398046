#include "inspector/target/stacks.h"

#include "base/map.h"
#include "inspector/target/glibc_threads.h"
#include "inspector/target/modules.h"
#include "inspector/target/musl_threads.h"

/* The record is at the top of its stack, apart from the alignment of the thread-locals. */
#define MAX_ABOVE_RECORD (2 * MIN_PAGE_BYTES)
/* On other processors, all of the thread-locals are above it. */
#define MAX_LOCALS_ABOVE (64 * MIB)

bool stacks_are_musls(const struct snapshot *snapshot, const struct module *program)
{
    return musl_threads_have_layout(snapshot, program);
}

static uint64_t next_record(struct cursor *cursor, bool is_musl, struct range *rest)
{
    return (is_musl ? musl_threads_next_record : glibc_threads_next_record)(cursor, rest);
}

static pid_t read_tid(const struct snapshot *snapshot, bool is_musl, uint64_t record)
{
    return (is_musl ? musl_threads_tid : glibc_threads_tid)(&snapshot->memory, record);
}

static void set_record(const struct snapshot *snapshot, bool is_musl, uint64_t record,
                       struct thread_area *area)
{
    area->record = record;
    area->thread_pointer =
        (is_musl ? musl_threads_pointer_of : glibc_threads_pointer_of)(&snapshot->memory, record);
}

uint64_t stacks_record_of(const struct memory *memory, uint64_t thread_pointer)
{
    uint64_t record = musl_threads_record_of(memory, thread_pointer);
    return record ? record : glibc_threads_record_of(memory, thread_pointer);
}

/* glibc and musl both keep the stack's start and size side by side in the record. */
struct range stacks_in_record(const struct memory *memory, const mapping_list *mappings,
                              uint64_t record)
{
    uint64_t most_above =
        processor_of(memory)->has_locals_below_pointer ? MAX_ABOVE_RECORD : MAX_LOCALS_ABOVE;
    uint64_t start = 0, size;
    for (uint64_t at = record;
         at < record + GLIBC_RECORD_BYTES && memory_read_word(memory, at, &size);
         at += sizeof size, start = size)
        if (start >= MIN_PAGE_BYTES && start < record && size < start && start + size > record &&
            start + size - record <= most_above && size >= 2 * MIN_PAGE_BYTES &&
            RANGE_FIND(mappings, start))
            return (struct range){start, start + size};
    return (struct range){0};
}

struct range stacks_ending_at(const struct memory *memory, const mapping_list *mappings,
                              uint64_t top)
{
    uint64_t record = glibc_threads_record_below(memory, top);
    struct range stack = record ? stacks_in_record(memory, mappings, record) : (struct range){0};
    return stack.end + memory->page_bytes > top ? stack : (struct range){0};
}

/* For threads whose registers came from /proc or an old gcore, which have no thread pointer. */
static void search_for_pointers(const struct snapshot *snapshot, bool is_musl,
                                thread_area_list *areas)
{
    CLEANUP(map_deinit) struct map wanted = {0};
    for (size_t i = 0; i < areas->count; i++)
        if (!areas->items[i].thread_pointer)
            map_put(&wanted, (uint64_t)areas->items[i].thread->own_tid, (uint32_t)i);
    struct cursor cursor = {.snapshot = snapshot};
    struct range rest = {0, UINT64_MAX};
    for (uint64_t record, found = 0;
         found < wanted.count && (record = next_record(&cursor, is_musl, &rest));) {
        uint32_t index = map_get(&wanted, (uint64_t)read_tid(snapshot, is_musl, record));
        if (index != MAP_ABSENT && !areas->items[index].record) {
            set_record(snapshot, is_musl, record, &areas->items[index]);
            found++;
        }
    }
}

static struct range first_stack(const struct snapshot *snapshot)
{
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (strcmp(mapping->path, "[stack]") == 0)
            return mapping->range;
    return (struct range){0};
}

static struct range stack_by_mapping(const struct snapshot *snapshot, const struct thread *thread)
{
    if (thread->tid == snapshot->pid && range_size(first_stack(snapshot)))
        return first_stack(snapshot);
    /* Without a record, only a guard page below a mapping shows that all of it is a stack. */
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, thread_sp(snapshot, thread));
    const struct mapping *below =
        mapping ? RANGE_FIND(&snapshot->mappings, mapping->range.start - 1) : NULL;
    bool guarded = below && !below->readable && range_size(below->range) <= 64 * KIB;
    return guarded && mapping->type == MAPPING_ANONYMOUS ? mapping->range : (struct range){0};
}

/* The record and the thread-locals, on either side of the thread pointer. */
static struct range around_pointer(const struct snapshot *snapshot, uint64_t locals_size,
                                   const struct thread_area *area)
{
    uint64_t pointer = area->thread_pointer;
    if (snapshot->processor->has_locals_below_pointer)
        return (struct range){pointer - MIN(pointer, locals_size), pointer + GLIBC_RECORD_BYTES};
    return (struct range){area->record ? area->record : pointer,
                          range_size(area->stack)
                              ? area->stack.end
                              : pointer + snapshot->processor->locals_offset + locals_size};
}

static void locate(const struct snapshot *snapshot, bool is_musl, uint64_t locals_size,
                   struct thread_area *area)
{
    const struct mapping *mapping =
        RANGE_FIND(&snapshot->mappings, area->record ? area->record : area->thread_pointer);
    if (mapping && is_musl && area->record) {
        musl_threads_locate(snapshot, area->record, locals_size, &area->stack, &area->locals);
    } else if (mapping) {
        area->stack = stacks_in_record(&snapshot->memory, &snapshot->mappings, area->record);
        area->locals = range_intersect(around_pointer(snapshot, locals_size, area),
                                       range_size(area->stack) ? area->stack : mapping->range);
    }
    if (!range_size(area->stack) && area->thread)
        area->stack = stack_by_mapping(snapshot, area->thread);
}

/* A thread whose record was not found, as in another pid namespace, owns the stack that it is on.
 */
static bool give_to_thread(const struct snapshot *snapshot, struct thread_area found,
                           thread_area_list *areas)
{
    VECTOR_EACH (area, areas) {
        if (area->thread && !area->record &&
            range_contains(found.stack, thread_sp(snapshot, area->thread))) {
            area->record = found.record;
            area->thread_pointer = found.thread_pointer;
            area->stack = found.stack;
            area->locals = found.locals;
            return true;
        }
    }
    return false;
}

/* The record of a stack that ends at TOP, or 0. */
static uint64_t record_below(struct cursor *cursor, bool is_musl, uint64_t locals_size,
                             uint64_t top)
{
    const struct snapshot *snapshot = cursor->snapshot;
    if (snapshot->processor->has_locals_below_pointer)
        return next_record(cursor, is_musl, &(struct range){top - MIN(top, MIN_PAGE_BYTES), top});
    /* The size of the thread-locals is only an upper bound, so this may span several stacks. */
    uint64_t distance =
        MIN(locals_size, MAX_LOCALS_ABOVE) + MAX_ABOVE_RECORD + snapshot->memory.page_bytes;
    struct range rest = {top - MIN(top, distance), top};
    uint64_t last = 0;
    for (uint64_t record; (record = next_record(cursor, is_musl, &rest));)
        last = record;
    return last;
}

/* glibc keeps the stack of an exited thread until it is joined, and up to 40 MiB for reuse. */
static void find_exited(const struct snapshot *snapshot, bool is_musl, uint64_t locals_size,
                        thread_area_list *out)
{
    CLEANUP(map_deinit) struct map live = {0};
    range_list tops = {0};
    bool lacks_threads =
        snapshot->source == SOURCE_CORE && doubts_have(&snapshot->doubts, DOUBT_MISSING);
    VECTOR_EACH (area, out) {
        map_put(&live, area->record, 0);
        VECTOR_PUSH(&tops, (struct range){0, area->stack.start});
    }
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (mapping->type == MAPPING_ANONYMOUS && mapping->writable)
            VECTOR_PUSH(&tops, (struct range){0, mapping->range.end});
    struct cursor cursor = {.snapshot = snapshot};
    VECTOR_EACH (area, out)
        map_put(&live, area->stack.start, 0);
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (is_musl && map_get(&live, mapping->range.start) == MAP_ABSENT)
            VECTOR_PUSH(&tops, (struct range){0, musl_threads_top_above(snapshot, mapping)});
    while (tops.count) {
        uint64_t record = record_below(&cursor, is_musl, locals_size, tops.items[--tops.count].end);
        if (!record || map_get(&live, record) != MAP_ABSENT)
            continue;
        map_put(&live, record, 0);
        struct thread_area area = {.name = ""};
        set_record(snapshot, is_musl, record, &area);
        locate(snapshot, is_musl, locals_size, &area);
        area.inherited = is_musl ? read_tid(snapshot, is_musl, record) != 0
                                 : !glibc_threads_is_exiting(&snapshot->memory, record);
        if (!range_size(area.stack))
            continue;
        VECTOR_PUSH(&tops, (struct range){0, area.stack.start});
        /* A record that is not marked as exiting may be that of a thread which the core lacks. */
        if (!area.inherited || (!give_to_thread(snapshot, area, out) && !lacks_threads))
            VECTOR_PUSH(out, area);
    }
    VECTOR_DEINIT(&tops);
}

/* The main thread's stack remains after that thread exits, and contains no record. */
static void add_first_stack(const struct snapshot *snapshot, thread_area_list *out)
{
    struct range first = first_stack(snapshot);
    VECTOR_EACH (area, out)
        if (range_size(range_intersect(area->stack, first)))
            return;
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, first.start);
    if (range_size(first) && mapping)
        VECTOR_PUSH(out, (struct thread_area){
                             .stack = first, .name = "", .inherited = mapping->shared_bytes > 0});
}

void stacks_find(const struct snapshot *snapshot, thread_area_list *out)
{
    /* An upper bound: modules that were loaded later keep their thread-locals in malloc blocks. */
    uint64_t locals_size = 0;
    VECTOR_EACH (module, &snapshot->modules)
        locals_size += align_up(module->tls_size, GLIBC_RECORD_ALIGNMENT) +
                       (snapshot->processor->has_locals_below_pointer ? 0 : module->tls_alignment);
    VECTOR_EACH (thread, &snapshot->threads)
        VECTOR_PUSH(out, (struct thread_area){
                             .thread_pointer = thread->thread_pointer,
                             .record = stacks_record_of(&snapshot->memory, thread->thread_pointer),
                             .thread = thread,
                             .name = thread->name});
    bool is_musl = musl_threads_are_present(snapshot);
    search_for_pointers(snapshot, is_musl, out);
    if (out->count && !is_musl && modules_lack_headers(snapshot))
        locals_size =
            MAX(locals_size, glibc_threads_measure_locals(snapshot, out->items[0].thread_pointer));
    VECTOR_EACH (area, out)
        locate(snapshot, is_musl, locals_size, area);
    find_exited(snapshot, is_musl, locals_size, out);
    add_first_stack(snapshot, out);
}

struct range stacks_live_part(const struct snapshot *snapshot, const struct thread_area *area)
{
    /* If the thread is running on another stack, all of its own stack counts as live. */
    struct range live = area->stack;
    uint64_t sp = thread_sp(snapshot, area->thread);
    if (range_contains(live, sp))
        live.start = MAX(live.start, align_down(sp - snapshot->processor->red_zone_bytes, 8));
    if (range_contains(live, area->locals.start))
        live.end = area->locals.start;
    return live;
}
