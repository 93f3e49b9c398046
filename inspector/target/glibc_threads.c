/*
 * If the thread-locals are below the thread pointer, the record begins there and points at itself.
 * Otherwise it ends there, and its size differs by version.
 */
#include "inspector/target/glibc_threads.h"

/* In the processor's header. */
enum { HEADER_TABLE = 8, HEADER_SELF = 16 };
/* From the end of that header. These offsets are older than 2.17. */
enum { TID = 16, STATE = 72, FIRST_KEYS = 80, POINTER_TO_FIRST_KEYS = 592 };
enum { STATE_EXITING = 0x10, TABLE_ENTRY_BYTES = 16 };
/* For a record that ends at the thread pointer. */
enum { LEAST_ALIGNMENT = 16, LEAST_BYTES = 1536 };

/* What shows that there is a record: the word at `offset` points at the record's `target`. */
struct mark {
    uint64_t offset, target, alignment;
};

static struct mark mark_of(const struct memory *memory)
{
    const struct processor *processor = processor_of(memory);
    uint64_t header = processor->glibc_header_bytes;
    return processor->has_locals_below_pointer
               ? (struct mark){HEADER_SELF, 0, GLIBC_RECORD_ALIGNMENT}
               : (struct mark){header + POINTER_TO_FIRST_KEYS, header + FIRST_KEYS,
                               LEAST_ALIGNMENT};
}

/* Confirms a record that has its mark. */
static bool is_record(const struct memory *memory, uint64_t record)
{
    enum { ROBUST_LOCK_OFFSET = 40, LOCK_FROM_LINK = -32 };
    const struct processor *processor = processor_of(memory);
    if (processor->has_locals_below_pointer)
        return memory_word(memory, record) == record;
    return (int64_t)memory_word(memory, record + processor->glibc_header_bytes +
                                            ROBUST_LOCK_OFFSET) == LOCK_FROM_LINK;
}

/* The last record whose mark is in RANGE, which is at most a page long. */
static uint64_t find_in(const struct memory *memory, struct range range)
{
    struct mark mark = mark_of(memory);
    uint8_t bytes[MIN_PAGE_BYTES];
    if (!memory_read(memory, range.start, range_size(range), bytes))
        return 0;
    for (uint64_t record = align_down(range.end - 8 - mark.offset, mark.alignment);
         range_contains(range, record + mark.offset); record -= mark.alignment)
        if (load_word(bytes + (record + mark.offset - range.start)) == record + mark.target &&
            is_record(memory, record))
            return record;
    return 0;
}

uint64_t glibc_threads_record_of(const struct memory *memory, uint64_t thread_pointer)
{
    if (processor_of(memory)->has_locals_below_pointer || thread_pointer < MIN_PAGE_BYTES)
        return thread_pointer;
    uint64_t end = thread_pointer + mark_of(memory).offset;
    return find_in(memory, (struct range){end - GLIBC_RECORD_BYTES, end - LEAST_BYTES + 8});
}

uint64_t glibc_threads_record_below(const struct memory *memory, uint64_t stack_top)
{
    enum { PAGES_OF_LOCALS = 16 };
    uint64_t pages = processor_of(memory)->has_locals_below_pointer ? 1 : PAGES_OF_LOCALS,
             record = 0;
    for (uint64_t end = stack_top; !record && pages-- && end > MIN_PAGE_BYTES;
         end -= MIN_PAGE_BYTES)
        record = find_in(memory, (struct range){end - MIN_PAGE_BYTES, end});
    return record;
}

uint64_t glibc_threads_table(const struct memory *memory, uint64_t thread_pointer)
{
    return memory_word(memory,
                       thread_pointer +
                           (processor_of(memory)->has_locals_below_pointer ? HEADER_TABLE : 0));
}

/* The first module's thread-locals follow the thread pointer, as closely as their alignment lets.
 */
uint64_t glibc_threads_pointer_of(const struct memory *memory, uint64_t record)
{
    if (processor_of(memory)->has_locals_below_pointer || !record)
        return record;
    for (uint64_t at = record + LEAST_BYTES; at <= record + GLIBC_RECORD_BYTES;
         at += LEAST_ALIGNMENT) {
        uint64_t gap =
            memory_word(memory, glibc_threads_table(memory, at) + TABLE_ENTRY_BYTES) - at;
        if (gap >= LEAST_ALIGNMENT && gap <= 64 * KIB && !(gap & (gap - 1)))
            return at;
    }
    return 0;
}

uint64_t glibc_threads_next_record(struct cursor *cursor, struct range *rest)
{
    const struct memory *memory = &cursor->snapshot->memory;
    struct mark mark = mark_of(memory);
    for (struct range part; cursor_next(cursor, rest, &part);) {
        for (uint64_t record = align_up(part.start - mark.offset, mark.alignment);
             record + mark.offset + 8 <= part.end; record += mark.alignment) {
            if (load_word(cursor_at(cursor, record + mark.offset)) == record + mark.target &&
                is_record(memory, record)) {
                rest->start = record + mark.offset + 8;
                return record;
            }
        }
    }
    return 0;
}

pid_t glibc_threads_tid(const struct memory *memory, uint64_t record)
{
    return (pid_t)(uint32_t)memory_word(memory,
                                        record + processor_of(memory)->glibc_header_bytes + TID);
}

bool glibc_threads_is_exiting(const struct memory *memory, uint64_t record)
{
    return memory_word(memory, record + processor_of(memory)->glibc_header_bytes + STATE) &
           STATE_EXITING;
}

uint64_t glibc_threads_measure_locals(const struct snapshot *snapshot, uint64_t thread_pointer)
{
    /* The table has only where each block starts. The C library's own is shorter than this. */
    enum { MAX_ENTRIES = 4096, LAST_BLOCK_BYTES = 256 };
    const struct memory *memory = &snapshot->memory;
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, thread_pointer);
    bool are_below = snapshot->processor->has_locals_below_pointer;
    uint64_t table = glibc_threads_table(memory, thread_pointer), size = 0;
    uint64_t count = MIN(memory_word(memory, table - TABLE_ENTRY_BYTES), MAX_ENTRIES);
    for (uint64_t i = 1; mapping && i <= count; i++) {
        uint64_t block = memory_word(memory, table + i * TABLE_ENTRY_BYTES);
        if (!range_contains(mapping->range, block) || (block < thread_pointer) != are_below)
            break;
        size = MAX(size,
                   are_below ? thread_pointer - block : block - thread_pointer + LAST_BLOCK_BYTES);
    }
    return align_up(size, GLIBC_RECORD_ALIGNMENT);
}
