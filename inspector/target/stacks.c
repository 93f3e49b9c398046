#include "inspector/target/stacks.h"

#include "base/map.h"
#include "inspector/target/modules.h"
#include "inspector/target/musl_threads.h"

/* glibc's struct pthread starts at the thread pointer. These offsets are older than 2.17. */
enum { RECORD_SELF = 16, RECORD_TID = 720, RECORD_ALIGNMENT = 64, RECORD_BYTES = 2368 };
enum { RECORD_STATE = 776, STATE_EXITING = 0x10 };
/* The record is at the top of its stack, apart from the alignment of the thread-locals. */
#define MAX_ABOVE_RECORD (2 * MIN_PAGE_BYTES)

static pid_t read_tid(const struct snapshot *snapshot, uint64_t address)
{
    return (pid_t)(uint32_t)memory_word(&snapshot->memory, address);
}

bool stacks_are_musls(const struct snapshot *snapshot, const struct module *program)
{
    return musl_threads_have_layout(snapshot, program);
}

/* Returns the first struct pthread in *REST and advances *REST past it, or returns 0. */
static uint64_t next_record(struct cursor *cursor, bool is_musl, struct range *rest)
{
    if (is_musl)
        return musl_threads_next_record(cursor, rest);
    for (struct range part; cursor_next(cursor, rest, &part);) {
        for (uint64_t at = align_up(part.start, RECORD_ALIGNMENT); at + RECORD_SELF < part.end;
             at += RECORD_ALIGNMENT) {
            if (load_word(cursor_at(cursor, at)) == at &&
                load_word(cursor_at(cursor, at + RECORD_SELF)) == at) {
                rest->start = at + RECORD_ALIGNMENT;
                return at;
            }
        }
    }
    return 0;
}

/* glibc and musl both keep the stack's start and size side by side in the record. */
struct range stacks_in_record(const struct memory *memory, const mapping_list *mappings,
                              uint64_t record)
{
    uint64_t start = 0, size;
    for (uint64_t at = record; at < record + RECORD_BYTES && memory_read_word(memory, at, &size);
         at += sizeof size, start = size)
        if (start >= MIN_PAGE_BYTES && start < record && size < start && start + size > record &&
            start + size - record <= MAX_ABOVE_RECORD && size >= 2 * MIN_PAGE_BYTES &&
            RANGE_FIND(mappings, start))
            return (struct range){start, start + size};
    return (struct range){0};
}

struct range stacks_ending_at(const struct memory *memory, const mapping_list *mappings,
                              uint64_t top)
{
    uint8_t page[MIN_PAGE_BYTES];
    uint64_t start = top - sizeof page;
    if (!memory_read(memory, start, sizeof page, page))
        return (struct range){0};
    for (uint64_t at = 0; at < sizeof page; at += RECORD_ALIGNMENT)
        if (load_word(page + at) == start + at && load_word(page + at + RECORD_SELF) == start + at)
            return stacks_in_record(memory, mappings, start + at);
    return (struct range){0};
}

/* For threads whose registers came from /proc, which has no thread pointer. */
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
        uint32_t index =
            map_get(&wanted, (uint64_t)read_tid(snapshot,
                                                record + (is_musl ? MUSL_RECORD_TID : RECORD_TID)));
        if (index != MAP_ABSENT && !areas->items[index].thread_pointer) {
            areas->items[index].thread_pointer = record;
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

static void locate(const struct snapshot *snapshot, bool is_musl, uint64_t locals_size,
                   struct thread_area *area)
{
    uint64_t pointer = area->thread_pointer;
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, pointer);
    if (mapping && is_musl) {
        musl_threads_locate(snapshot, pointer, locals_size, &area->stack, &area->locals);
    } else if (mapping) {
        area->stack = stacks_in_record(&snapshot->memory, &snapshot->mappings, pointer);
        uint64_t start = processor_locals_start(snapshot->processor, pointer, locals_size);
        struct range around = {MIN(start, pointer),
                               MAX(start + locals_size, pointer + RECORD_BYTES)};
        area->locals =
            range_intersect(around, range_size(area->stack) ? area->stack : mapping->range);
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
        if (area->thread && !area->thread_pointer &&
            range_contains(found.stack, thread_sp(snapshot, area->thread))) {
            area->thread_pointer = found.thread_pointer;
            area->stack = found.stack;
            area->locals = found.locals;
            return true;
        }
    }
    return false;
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
        map_put(&live, area->thread_pointer, 0);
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
        uint64_t top = tops.items[--tops.count].end;
        struct range rest = {top - MIN(top, MIN_PAGE_BYTES), top};
        struct thread_area area = {.thread_pointer = next_record(&cursor, is_musl, &rest),
                                   .name = ""};
        if (!area.thread_pointer || map_get(&live, area.thread_pointer) != MAP_ABSENT)
            continue;
        map_put(&live, area.thread_pointer, 0);
        locate(snapshot, is_musl, locals_size, &area);
        area.inherited =
            is_musl ? read_tid(snapshot, area.thread_pointer + MUSL_RECORD_TID) != 0
                    : !(memory_word(&snapshot->memory, area.thread_pointer + RECORD_STATE) &
                        STATE_EXITING);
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

/* A core may lack the headers that give the size of the thread-locals. glibc's record points at a
 * table of each module's block, and those that were loaded at the start lie below the record. */
static uint64_t measure_locals(const struct snapshot *snapshot, uint64_t record)
{
    enum { RECORD_TABLE = 8, ENTRY_BYTES = 16, MAX_ENTRIES = 4096 };
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, record);
    uint64_t table = memory_word(&snapshot->memory, record + RECORD_TABLE), lowest = record;
    uint64_t count = MIN(memory_word(&snapshot->memory, table - ENTRY_BYTES), MAX_ENTRIES);
    for (uint64_t i = 1; mapping && i <= count; i++) {
        uint64_t block = memory_word(&snapshot->memory, table + i * ENTRY_BYTES);
        if (block < mapping->range.start || block >= record)
            break;
        lowest = MIN(lowest, block);
    }
    return align_up(record - lowest, RECORD_ALIGNMENT);
}

void stacks_find(const struct snapshot *snapshot, thread_area_list *out)
{
    /* An upper bound: modules that were loaded later keep their thread-locals in malloc blocks. */
    uint64_t locals_size = 0;
    VECTOR_EACH (module, &snapshot->modules)
        locals_size += module->tls_size ? align_up(module->tls_size, RECORD_ALIGNMENT) : 0;
    VECTOR_EACH (thread, &snapshot->threads)
        VECTOR_PUSH(out, (struct thread_area){.thread_pointer = thread->thread_pointer,
                                              .thread = thread,
                                              .name = thread->name});
    bool is_musl = musl_threads_are_present(snapshot);
    search_for_pointers(snapshot, is_musl, out);
    if (out->count && !is_musl && modules_lack_headers(snapshot))
        locals_size = MAX(locals_size, measure_locals(snapshot, out->items[0].thread_pointer));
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
