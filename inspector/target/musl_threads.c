#include "inspector/target/musl_threads.h"

#include "inspector/target/modules.h"

/* The record is only aligned to a word. Its stack is a mapping, or the program's own. */
enum { MUSL_RECORD_BYTES = 200 };
/* Above it are its table of thread-locals, and the values of pthread_setspecific. */
#define MAX_ABOVE_RECORD (16 * MIN_PAGE_BYTES)
#define MAX_LOCALS_ABOVE (64 * MIB)

struct offsets {
    uint64_t thread_pointer, table, previous, next, tid, mapping, stack_top, most_above;
};

/* The table's address and the stack's canary are at the end that the thread pointer is at. */
static const struct offsets *offsets_of(const struct memory *memory)
{
    static const struct offsets locals_below = {0, 8, 16, 24, 48, 72, 88, MAX_ABOVE_RECORD};
    static const struct offsets locals_above = {MUSL_RECORD_BYTES, 192, 8, 16, 32, 56, 72,
                                                MAX_LOCALS_ABOVE};
    return processor_of(memory)->has_locals_below_pointer ? &locals_below : &locals_above;
}

uint64_t musl_threads_record_of(const struct memory *memory, uint64_t thread_pointer)
{
    uint64_t record = thread_pointer - offsets_of(memory)->thread_pointer;
    return memory_word(memory, record) == record ? record : 0;
}

uint64_t musl_threads_pointer_of(const struct memory *memory, uint64_t record)
{
    return record + offsets_of(memory)->thread_pointer;
}

pid_t musl_threads_tid(const struct memory *memory, uint64_t record)
{
    return (pid_t)(uint32_t)memory_word(memory, record + offsets_of(memory)->tid);
}

static bool is_musl_record(const struct snapshot *snapshot, uint64_t record, pid_t tid)
{
    return record && musl_threads_tid(&snapshot->memory, record) == tid;
}

static bool has_first_record(const struct snapshot *snapshot, struct range rest)
{
    struct cursor cursor = {.snapshot = snapshot};
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);)
        if (value == at && is_musl_record(snapshot, at, snapshot->threads.items[0].own_tid))
            return true;
    return false;
}

bool musl_threads_have_layout(const struct snapshot *snapshot, const struct module *program)
{
    VECTOR_EACH (thread, &snapshot->threads)
        if (thread->thread_pointer)
            return is_musl_record(snapshot,
                                  musl_threads_record_of(&snapshot->memory, thread->thread_pointer),
                                  thread->own_tid);
    if (!program || !snapshot->threads.count)
        return false;
    /*
     * No thread was stopped. musl keeps the first thread's record in the program's data, or after
     * many thread-locals at the end of a mapping.
     */
    uint64_t distance = 2 * snapshot->memory.page_bytes +
                        (snapshot->processor->has_locals_below_pointer ? 0 : program->tls_size);
    VECTOR_EACH (segment, &program->segments)
        if (segment->writable && has_first_record(snapshot, segment->pages))
            return true;
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (program->tls_size && mapping->type == MAPPING_ANONYMOUS && mapping->writable &&
            has_first_record(snapshot,
                             range_intersect(mapping->range,
                                             (struct range){mapping->range.end -
                                                                MIN(mapping->range.end, distance),
                                                            UINT64_MAX})))
            return true;
    return false;
}

bool musl_threads_are_present(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (module_is_libc_name(module->name) || starts_with(module->name, "ld-musl"))
            return strstr(module->path, "musl") || musl_threads_have_layout(snapshot, NULL);
    return musl_threads_have_layout(snapshot, modules_executable(snapshot));
}

/* The stack of a thread that pthread_create made, with its record near the top; or of size 0. */
static struct range musl_stack(const struct snapshot *snapshot, uint64_t record)
{
    const struct offsets *offsets = offsets_of(&snapshot->memory);
    uint64_t start = memory_word(&snapshot->memory, record + offsets->mapping);
    uint64_t end = start + memory_word(&snapshot->memory, record + offsets->mapping + 8);
    if (!start) {
        uint64_t top = memory_word(&snapshot->memory, record + offsets->stack_top);
        start = top - memory_word(&snapshot->memory, record + offsets->stack_top + 8);
        end = top <= record && start < top ? record + MUSL_RECORD_BYTES : 0;
    }
    bool is_right = start < record && end > record && end - record <= offsets->most_above &&
                    RANGE_FIND(&snapshot->mappings, start);
    return is_right ? (struct range){start, end} : (struct range){0};
}

/* A running thread is in a ring of all threads. One that has exited is in a ring of its own. */
uint64_t musl_threads_next_record(struct cursor *cursor, struct range *rest)
{
    const struct memory *memory = &cursor->snapshot->memory;
    const struct offsets *offsets = offsets_of(memory);
    for (uint64_t at, value; cursor_next_word(cursor, rest, &at, &value);)
        if (value == at && (range_size(musl_stack(cursor->snapshot, at)) ||
                            memory_word(memory, memory_word(memory, at + offsets->previous) +
                                                    offsets->next) == at))
            return at;
    return 0;
}

/* The kernel merges a stack with the heap's groups above it, so its mapping may end much later. */
uint64_t musl_threads_top_above(const struct snapshot *snapshot, const struct mapping *guard)
{
    const struct mapping *above = RANGE_FIND(&snapshot->mappings, guard->range.end);
    if (guard->readable || range_size(guard->range) > MIB || !above ||
        above->type != MAPPING_ANONYMOUS)
        return 0;
    struct cursor cursor = {.snapshot = snapshot};
    struct range rest = {above->range.start, MIN(above->range.end, above->range.start + 64 * MIB)};
    for (uint64_t record; (record = musl_threads_next_record(&cursor, &rest));)
        if (musl_stack(snapshot, record).start == guard->range.start)
            return musl_stack(snapshot, record).end;
    return 0;
}

/* The record's table has each module's thread-locals. Those beside the record are the static ones.
 */
void musl_threads_locate(const struct snapshot *snapshot, uint64_t record, uint64_t locals_size,
                         struct range *stack, struct range *locals)
{
    enum { MAX_ENTRIES = 4096 };
    uint64_t table = memory_word(&snapshot->memory, record + offsets_of(&snapshot->memory)->table);
    uint64_t count = MIN(memory_word(&snapshot->memory, table), MAX_ENTRIES);
    *stack = musl_stack(snapshot, record);
    *locals = (struct range){record, MAX(record + MUSL_RECORD_BYTES, stack->end)};
    locals_size = modules_lack_headers(snapshot) ? MAX(locals_size, MIB) : locals_size;
    if (!snapshot->processor->has_locals_below_pointer) {
        /* The first table follows the thread-locals. dlopen may have replaced it since. */
        uint64_t start = record + MUSL_RECORD_BYTES + snapshot->processor->locals_offset;
        const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, record);
        uint64_t end = table - start <= locals_size + MIN_PAGE_BYTES ? table + 8 * (count + 1)
                       : range_size(*stack)                          ? stack->end
                                                                     : start + locals_size;
        locals->end = MAX(locals->end, MIN(end, mapping ? mapping->range.end : 0));
        return;
    }
    for (uint64_t i = 1; i <= count; i++) {
        uint64_t block = memory_word(&snapshot->memory, table + 8 * i);
        if (block <= locals->start && record - block <= locals_size)
            locals->start = block;
    }
}
