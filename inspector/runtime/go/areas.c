/* The kernel merges neighbouring mappings, so each table is found by the pointer to it. */
#include "inspector/runtime/go/areas.h"

#define ARENA_TABLE_BYTES (32 * MIB)
#define RECORD_CHUNK_BYTES (256 * KIB)
#define BIT_CHUNK_BYTES (64 * KIB)

struct finder {
    struct go_state *go;
    runtime_area_list *areas;
    range_list chunks;
    uint64_t link_offset, chunk_bytes, wanted; /* of the list that is being looked for */
    uint64_t steps_left;
};

static bool may_begin_table(const struct go_state *go, uint64_t address)
{
    if (address % go_snapshot(go)->memory.page_bytes || RANGE_FIND(&go->arenas, address))
        return false;
    const struct mapping *mapping = RANGE_FIND(&go_snapshot(go)->mappings, address);
    return mapping && mapping->type == MAPPING_ANONYMOUS &&
           !module_at(&go_snapshot(go)->modules, address);
}

static void add_table(struct finder *finder, uint64_t start, uint64_t size, const char *label)
{
    if (may_begin_table(finder->go, start))
        VECTOR_PUSH(finder->areas,
                    (struct runtime_area){snapshot_pages_of(go_snapshot(finder->go),
                                                            (struct range){start, start + size}),
                                          KIND_GO_RUNTIME, .label = label});
}

/* Reads a list of chunks, and returns whether it ends properly. */
static bool read_chunks(struct finder *finder, uint64_t chunk)
{
    finder->chunks.count = 0;
    for (uint64_t mark = 0;
         finder->steps_left && chunk != mark && may_begin_table(finder->go, chunk);
         finder->steps_left--) {
        VECTOR_PUSH(&finder->chunks, (struct range){chunk, chunk + finder->chunk_bytes});
        /* A list that loops comes back to the mark. */
        mark = __builtin_popcountll(finder->chunks.count) == 1 ? chunk : mark;
        chunk = go_word(&finder->go->program, chunk + finder->link_offset);
    }
    return !chunk;
}

static bool has_wanted_chunk(const struct finder *finder)
{
    VECTOR_EACH (chunk, &finder->chunks)
        if (range_contains(*chunk, finder->wanted))
            return true;
    return false;
}

static void add_chunks(struct finder *finder, const char *label)
{
    VECTOR_EACH (chunk, &finder->chunks)
        add_table(finder, chunk->start, range_size(*chunk), label);
}

/* Several globals point into the list, and only one at its head. */
static bool take_record_chunks(void *context, uint64_t address, uint64_t value)
{
    struct finder *finder = context;
    (void)address;
    if (read_chunks(finder, value) && has_wanted_chunk(finder))
        add_chunks(finder, "Go's records of spans, caches and profiles");
    return false;
}

/* A chunk begins with how many of its bytes are taken. */
static bool read_bit_chunks(struct finder *finder, uint64_t first)
{
    return read_chunks(finder, first) &&
           go_word(&finder->go->program, first) - 1 < 2 * BIT_CHUNK_BYTES;
}

static bool is_list_of_bits(void *context, uint64_t address, uint64_t value)
{
    struct finder *finder = context;
    (void)address;
    return read_bit_chunks(finder, value) && has_wanted_chunk(finder);
}

/* Four lists lie next to each other. */
static void add_bit_chunks(struct finder *finder)
{
    struct go_program *program = &finder->go->program;
    finder->link_offset = 8;
    finder->chunk_bytes = BIT_CHUNK_BYTES;
    finder->wanted = go_read(finder->go, finder->go->first_span, SPAN_MARK_BITS);
    uint64_t found = go_find_global(program, is_list_of_bits, finder);
    for (uint64_t at = found - 24; found && at <= found + 16; at += 8)
        if (read_bit_chunks(finder, go_word(program, at)))
            add_chunks(finder, "Go's mark bits");
}

/* The page allocator begins with five slices, each eight times as large as the one before. */
static bool has_summaries(struct go_program *program, uint64_t address)
{
    for (uint64_t level = 0; level < 5; level++)
        if (go_word(program, address + 24 * level + 16) != UINT64_C(1) << (14 + 3 * level))
            return false;
    return true;
}

static void add_page_allocator(struct finder *finder)
{
    static const char label[] = "Go's page allocator";
    enum { CHUNK_TABLES = 8192, NEARBY_BYTES = 2048 };
    struct go_program *program = &finder->go->program;
    uint64_t end = finder->go->arena_table_field, at = end - 8UL * CHUNK_TABLES;
    for (uint64_t limit = at - NEARBY_BYTES; !has_summaries(program, at); at -= 8)
        if (at == limit)
            return;
    for (int level = 0; level < 5; level++, at += 24)
        add_table(finder, go_word(program, at), 8 * go_word(program, at + 16), label);
    for (int i = 0; i < CHUNK_TABLES; i++, at += 8)
        add_table(finder, go_word(program, at), MIB, label);
    /* The scavenger's index and the list of all spans follow. The index had bytes until Go 1.21. */
    for (; at < end; at += 8) {
        uint64_t start = go_word(program, at), capacity = go_word(program, at + 16);
        if (go_word(program, at + 8) > capacity || capacity < 8192 || capacity > 1 << 26)
            continue;
        bool is_index = capacity == (program->release < 21 ? 1 << 23 : 1 << 26);
        add_table(finder, start, is_index && program->release < 21 ? capacity : 8 * capacity,
                  is_index ? label : "Go's list of spans");
    }
}

/* Each entry leads to records whose hashes belong there. */
static bool take_profile_table(void *context, uint64_t address, uint64_t table)
{
    enum { ENTRIES = 179999, HASH = 24 };
    struct finder *finder = context;
    struct go_program *program = &finder->go->program;
    (void)address;
    if (!may_begin_table(finder->go, table))
        return false;
    for (uint64_t i = 0; i < ENTRIES && finder->steps_left; i++, finder->steps_left--) {
        uint64_t record = go_word(program, table + 8 * i);
        if (!record)
            continue;
        if (!i || go_word(program, record + HASH) % ENTRIES != i)
            return false;
        add_table(finder, table, 8UL * ENTRIES, "Go's index of profiled stacks");
        return true;
    }
    return false;
}

void go_find_areas(struct runtime_instance *instance, runtime_area_list *out)
{
    enum { SPAN_TABLE_BYTES = 64 << 10, OTHER_FIELDS = (3 << 10) + 16, NEWER_FIELDS = 1 << 10 };
    struct go_state *go = go_of(instance);
    runtime_area_list areas = {0};
    struct finder finder = {go, &areas, .chunk_bytes = RECORD_CHUNK_BYTES, .wanted = go->first_span,
                            .steps_left = 1 << 22};
    VECTOR_EACH (arena, &go->arenas) {
        VECTOR_PUSH(&areas, (struct runtime_area){arena->range, KIND_GO_HEAP, .label = "Go heap"});
        add_table(&finder, arena->record,
                  go->spans_offset + SPAN_TABLE_BYTES + OTHER_FIELDS +
                      (go->program.release >= 25 ? NEWER_FIELDS : 0),
                  "Go's tables for its arenas");
    }
    add_table(&finder, go_word(&go->program, go->arena_table_field), ARENA_TABLE_BYTES,
              "Go's tables for its arenas");
    add_page_allocator(&finder);
    go_find_global(&go->program, take_record_chunks, &finder);
    add_bit_chunks(&finder);
    go_find_global(&go->program, take_profile_table, &finder);
    RANGE_DISJOIN(&areas);
    VECTOR_EACH (area, &areas) {
        struct runtime_area *last = VECTOR_LAST(out);
        if (last && last->label == area->label && last->range.end == area->range.start)
            last->range.end = area->range.end;
        else if (range_size(area->range))
            VECTOR_PUSH(out, *area);
    }
    VECTOR_DEINIT(&areas);
    VECTOR_DEINIT(&finder.chunks);
}

bool go_may_be_in(const mapping_list *mappings)
{
    bool has_table = false, has_summary = false;
    VECTOR_EACH (mapping, mappings) {
        uint64_t size = mapping->type == MAPPING_ANONYMOUS ? range_size(mapping->range) : 0;
        has_table |= mapping->writable && size >= ARENA_TABLE_BYTES;
        has_summary |= !mapping->readable && size >= 255 * MIB;
    }
    return has_table && has_summary;
}
