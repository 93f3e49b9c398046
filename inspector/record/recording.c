#include "inspector/record/recording.h"

#include "base/clock.h"
#include "base/units.h"

#define TICK (SECOND / RECORDER_TICKS_A_SECOND)
#define MAX_GLOBALS_BYTES (4 * MIB)

static struct range range_of(recorder_area area)
{
    return (struct range){recorder_area_address(area),
                          recorder_area_address(area) + recorder_area_bytes(area)};
}

static struct recorder_shard read_shard(const struct memory *memory,
                                        const struct recorder_header *header, size_t index)
{
    struct recorder_shard shard;
    return memory_read(memory, header->shards + index * sizeof shard, sizeof shard, &shard)
               ? shard
               : (struct recorder_shard){0};
}

uint64_t recording_count(const struct memory *memory, const struct recorder_header *header)
{
    uint64_t count = header->mapping_count;
    for (size_t i = 0; i < RECORDER_SHARDS; i++) {
        struct recorder_shard shard = read_shard(memory, header, i);
        count += (uint64_t)shard.count + shard.recent_count;
    }
    return count;
}

uint32_t recording_tick_at(const struct recorder_header *header, uint64_t time)
{
    return MAX((uint32_t)((time - MIN(time, header->started)) / TICK), header->last_tick);
}

bool recording_is_live(const struct recorder_header *header, uint64_t now)
{
    return header->state != RECORDER_STOPPED &&
           (!header->deadline || recording_tick_at(header, now) < header->deadline);
}

uint64_t recording_age(const struct recording *recording, const struct allocation *allocation)
{
    /* A recorded tick can be one ahead of the snapshot's tick. */
    uint32_t ticks = (recording->now + 1 - allocation->tick) % (1U << RECORDER_TICK_BITS);
    return (ticks - MIN(ticks, 1)) * TICK;
}

/* The header may be damaged, so accept only memory that is mapped as the recorder maps it. */
static bool add_own(struct recording *recording, struct range range)
{
    const struct mapping *first = RANGE_FIND(&recording->snapshot->mappings, range.start);
    const struct mapping *last = RANGE_FIND(&recording->snapshot->mappings, range.end - 1);
    bool fits = range.start < range.end && range_size(range) <= recording->header.cap_bytes &&
                first && last && first->writable && last->type == MAPPING_ANONYMOUS;
    if (fits)
        VECTOR_PUSH(&recording->own, range);
    return fits;
}

static void find_own(struct recording *recording, range_list *tables)
{
    const struct recorder_header *header = &recording->header;
    const struct memory *memory = &recording->snapshot->memory;
    struct range globals = {header->globals, align_up(header->globals_end, MIN_PAGE_BYTES)};
    struct range recent = {header->recent,
                           header->recent + RECORDER_RECENT_BLOCKS * sizeof(struct recorder_block)};
    if (header->globals_end - header->globals < MAX_GLOBALS_BYTES) {
        VECTOR_PUSH(&recording->own, globals);
        if (recent.start % MIN_PAGE_BYTES == 0 && range_contains(globals, recent.start) &&
            range_contains(globals, recent.end - 1))
            VECTOR_PUSH(tables, recent);
    }
    add_own(recording, range_of(header->index));
    add_own(recording, range_of(header->mappings));
    for (uint64_t i = 0, chunk;
         i < RECORDER_CHUNKS && (chunk = memory_word(memory, header->chunks + 8 * i)); i++)
        add_own(recording, (struct range){chunk, chunk + RECORDER_CHUNK_BYTES});
    for (size_t i = 0; i < RECORDER_SHARDS; i++) {
        struct range table = range_of(read_shard(memory, header, i).blocks);
        if (add_own(recording, table))
            VECTOR_PUSH(tables, table);
    }
    range_list_normalize(tables);
    range_list_normalize(&recording->own);
}

/* The first pass counts the entries and the second stores them. Returns how many are damaged. */
static uint64_t read_blocks(struct recording *recording, const range_list *tables,
                            bool is_second_pass)
{
    struct cursor cursor = {.snapshot = recording->snapshot};
    struct allocations *blocks = &recording->blocks;
    uint64_t damaged = 0, version = recording->header.version;
    VECTOR_EACH (table, tables) {
        for (struct range rest = *table, part; cursor_next(&cursor, &rest, &part);) {
            for (uint64_t at = part.start; at < part.end; at += sizeof(struct recorder_block)) {
                struct recorder_block block = {load_word(cursor_at(&cursor, at)),
                                               load_word(cursor_at(&cursor, at + 8))};
                blocks->capacity += block.key && !is_second_pass;
                if (!block.key || !is_second_pass)
                    continue;
                uint64_t start = recorder_block_address(version, block);
                struct allocation allocation = {
                    {start, start + recorder_block_size(version, block)},
                    recording_read_site(recording, recorder_block_site(block)),
                    recorder_block_tick(version, block)};
                if (allocation.site == MAP_ABSENT)
                    damaged++;
                else if (recording->sites.items[allocation.site].kind == RECORDER_THREAD)
                    VECTOR_PUSH(&recording->threads, allocation);
                else if (blocks->count < blocks->capacity)
                    blocks->items[blocks->count++] = allocation;
            }
        }
    }
    return damaged;
}

static uint64_t read_mappings(struct recording *recording)
{
    struct range table = range_of(recording->header.mappings);
    struct recorder_mapping mapping;
    uint64_t damaged = 0;
    for (uint64_t i = 0;
         RANGE_FIND(&recording->own, table.start) && i < recording->header.mapping_count &&
         i < range_size(table) / sizeof mapping &&
         memory_read(&recording->snapshot->memory, table.start + i * sizeof mapping, sizeof mapping,
                     &mapping);
         i++) {
        if (mapping.start >= mapping.end || !mapping.site)
            continue;
        uint32_t site = recording_read_site(recording, mapping.site);
        damaged += site == MAP_ABSENT;
        if (site != MAP_ABSENT)
            VECTOR_PUSH(&recording->mappings,
                        (struct allocation){{mapping.start, mapping.end}, site, mapping.tick});
    }
    return damaged;
}

/* Keeps the newer of two overlapping entries. The other is a duplicate, or was freed unseen. */
static void sort_and_drop_overlaps(struct allocations *list)
{
    if (list->items)
        VECTOR_SORT(list, range_compare);
    size_t kept = 0;
    VECTOR_EACH (next, list) {
        struct allocation *last = kept ? &list->items[kept - 1] : NULL;
        if (!last ||
            (next->range.start >= last->range.end && next->range.start > last->range.start))
            list->items[kept++] = *next;
        else if (next->tick > last->tick)
            *last = *next;
    }
    list->count = kept;
}

static struct error *read_tables(struct recording *recording, doubt_list *doubts)
{
    const struct recorder_header *header = &recording->header;
    range_list tables = {0};
    find_own(recording, &tables);
    read_blocks(recording, &tables, false);
    void *room;
    struct error *error =
        workspace_allocate(recording->snapshot->workspace,
                           (recording->blocks.capacity + 1) * sizeof(struct allocation), &room);
    recording->blocks.items = error ? NULL : room;
    uint64_t damaged = error ? 0 : read_blocks(recording, &tables, true) + read_mappings(recording);
    VECTOR_DEINIT(&tables);
    sort_and_drop_overlaps(&recording->blocks);
    sort_and_drop_overlaps(&recording->mappings);
    sort_and_drop_overlaps(&recording->threads);
    recording_read_thread_names(recording);
    if (damaged)
        doubts_add(doubts, DOUBT_HEAP_NOTE,
                   "%s in the recorder's tables cannot be read, and are left out",
                   units_of(damaged, "block").text);
    if (header->gaps & RECORDER_GAP_UNHOOKED)
        doubts_add(doubts, DOUBT_DROPPED_BLOCKS, RECORDING_UNHOOKED);
    if (header->dropped_blocks)
        doubts_add(
            doubts, DOUBT_DROPPED_BLOCKS,
            header->table_bytes > header->cap_bytes / 4
                ? "the recorder has dropped %s (%s in total), because its tables reached their cap "
                  "of %s. Restart the recording with a larger --cap, or with --sample"
                : "the recorder has dropped %s (%s in total). Either a signal handler interrupted "
                  "the recorder, or its tables were at their cap of %s",
            units_of(header->dropped_blocks, "allocation").text,
            units_size(header->dropped_bytes).text, units_size(header->cap_bytes).text);
    return error;
}

struct error *recording_create(struct snapshot *snapshot, doubt_list *doubts,
                               struct recording **out)
{
    struct recorder_header header;
    *out = NULL;
    if (snapshot->scope != SCOPE_ALL || !recorder_find(snapshot, &header))
        return NULL;
    struct recording *recording = xmalloc(sizeof *recording);
    *recording = (struct recording){snapshot, .header = {.version = header.version}};
    struct error *error = NULL;
    if (recorder_version_is_known(header.version)) {
        recording->header = header;
        recording->now = recording_tick_at(&header, snapshot->taken);
        error = read_tables(recording, doubts);
    } else {
        doubts_add(doubts, DOUBT_HEAP_NOTE, RECORDING_OTHER_VERSION, header.version,
                   RECORDER_NEWEST_VERSION);
    }
    if (error)
        recording_destroy(recording);
    *out = error ? NULL : recording;
    return error;
}

void recording_destroy(struct recording *recording)
{
    if (!recording)
        return;
    workspace_release(recording->snapshot->workspace, recording->blocks.items);
    VECTOR_DEINIT(&recording->own);
    VECTOR_DEINIT(&recording->mappings);
    VECTOR_DEINIT(&recording->threads);
    VECTOR_DEINIT(&recording->sites);
    VECTOR_EACH (stack, &recording->stacks)
        VECTOR_DEINIT(&stack->frames);
    VECTOR_DEINIT(&recording->stacks);
    names_deinit(&recording->texts);
    names_deinit(&recording->stack_keys);
    map_deinit(&recording->site_numbers);
    map_deinit(&recording->stack_numbers);
    map_deinit(&recording->thread_names);
    free(recording);
}
