/* Finds the records of the groups, and reads them and the headers of their slots. */
#include "inspector/heap/musl/musl.h"

/* A page of records begins with malloc's secret, the next page and the number of records. */
enum { PAGE_NEXT = 8, PAGE_COUNT = 16, PAGE_RECORDS = 24, RECORDS_PER_PAGE = 101 };
/* malloc's state begins with the secret. Where pages vary in size, that size follows it. */
enum { STATE_FIRST_PAGE = 56, STATE_FIRST_PAGE_IF_SIZED = 64 };
enum { CLASS_COUNT = 48, LARGE_CLASS = 63, SLOT_HEADER_BYTES = 4 };
/* The top three bits of a header's second byte. Lower values are the slack after the block. */
enum { LONG_SLACK = 5, HOLDS_GROUP = 6, BEGINS_LATER = 7 };

struct record {
    uint64_t previous, next, group;
    uint32_t available_mask, freed_mask;
    uint64_t bits;
};

static uint64_t class_stride(unsigned size_class)
{
    static const uint16_t units[CLASS_COUNT] = {
        1,    2,    3,    4,    5,    6,    7,    8,    9,    10,   12,   15,
        18,   20,   25,   31,   36,   42,   50,   63,   72,   84,   102,  127,
        146,  170,  204,  255,  292,  340,  409,  511,  584,  682,  818,  1023,
        1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};
    return units[size_class] * MUSL_UNIT;
}

static uint64_t word_at(const struct musl *musl, uint64_t address)
{
    return memory_word(&musl->slabs.snapshot->memory, address);
}

static bool is_record_page(const struct musl *musl, uint64_t page, uint64_t secret)
{
    return page && page % MUSL_PAGE == 0 && secret && word_at(musl, page) == secret &&
           (uint32_t)word_at(musl, page + PAGE_COUNT) == RECORDS_PER_PAGE;
}

static void list_record_pages(struct musl *musl, uint64_t page, uint64_t last_page)
{
    CLEANUP(map_deinit) struct map seen = {0};
    uint64_t secret = word_at(musl, page), last = 0;
    for (; is_record_page(musl, page, secret) && map_get(&seen, page) == MAP_ABSENT;
         page = word_at(musl, page + PAGE_NEXT)) {
        map_put(&seen, last = page, 0);
        VECTOR_PUSH(&musl->record_pages, (struct range){page, page + MUSL_PAGE});
    }
    /* A new page is linked in before it is filled in, and has no group until then. */
    if (page ? word_at(musl, page + PAGE_NEXT) ||
                   !RANGE_FIND(&musl->slabs.snapshot->mappings, page) ||
                   word_at(musl, page + PAGE_RECORDS + offsetof(struct record, group))
             : last_page && map_get(&seen, last_page) == MAP_ABSENT)
        slabs_report_damage(&musl->slabs, "musl's list of records is broken at 0x%" PRIx64, last);
    range_list_normalize(&musl->record_pages);
}

bool musl_find(struct musl *musl)
{
    struct cursor cursor = {.snapshot = musl->slabs.snapshot};
    range_list all = {0};
    slabs_list_globals(cursor.snapshot, &all);
    VECTOR_EACH (globals, &all) {
        struct range rest = *globals;
        for (uint64_t at, page;
             !musl->record_pages.count && cursor_next_word(&cursor, &rest, &at, &page);) {
            if (page && page % MUSL_PAGE == 0 &&
                (is_record_page(musl, page, word_at(musl, at - STATE_FIRST_PAGE)) ||
                 is_record_page(musl, page, word_at(musl, at - STATE_FIRST_PAGE_IF_SIZED)))) {
                musl->globals = *globals;
                list_record_pages(musl, page, word_at(musl, at + 8));
            }
        }
    }
    VECTOR_DEINIT(&all);
    return musl->record_pages.count > 0;
}

bool musl_read_group(const struct musl *musl, uint64_t record, struct musl_group *out)
{
    struct record fields;
    if (!RANGE_FIND(&musl->record_pages, record) || record % MUSL_PAGE < PAGE_RECORDS ||
        (record % MUSL_PAGE - PAGE_RECORDS) % sizeof fields ||
        !memory_read(&musl->slabs.snapshot->memory, record, sizeof fields, &fields))
        return false;
    unsigned count = (fields.bits & 31) + 1, size_class = fields.bits >> 6 & 63;
    uint64_t mapped = align_down(fields.bits, MUSL_PAGE);
    bool is_lone = mapped && count == 1, is_large = size_class == LARGE_CLASS;
    if (!fields.group || fields.group % (mapped ? MUSL_PAGE : MUSL_UNIT) ||
        (fields.group | mapped) >> 56 || (is_large ? !is_lone : size_class >= CLASS_COUNT))
        return false;
    uint64_t stride = is_lone ? mapped - MUSL_UNIT : class_stride(size_class);
    uint64_t size = MUSL_UNIT + count * stride;
    *out = (struct musl_group){{fields.group, fields.group + MAX(mapped, size)},
                               record,
                               stride,
                               fields.available_mask | fields.freed_mask,
                               (uint8_t)count,
                               .is_mapped = mapped > 0,
                               .is_donated = !mapped && !(fields.bits & 32),
                               .is_large = is_large};
    return !((uint64_t)out->free_mask >> count) &&
           (!mapped || is_large ||
            (size <= mapped && mapped <= count * class_stride(size_class) + 64 * KIB));
}

static void report_record(struct musl *musl, uint64_t record)
{
    if (!musl_is_in_hand(musl, record))
        slabs_report_damage(&musl->slabs, "musl's record at 0x%" PRIx64 " describes no group",
                            record);
}

static void list_group(struct musl *musl, uint64_t record)
{
    const mapping_list *mappings = &musl->slabs.snapshot->mappings;
    struct musl_group group;
    if (!word_at(musl, record + offsetof(struct record, group)))
        return;
    if (!musl_read_group(musl, record, &group) || !RANGE_FIND(mappings, group.range.start) ||
        !RANGE_FIND(mappings, group.range.end - 1))
        report_record(musl, record);
    else if (group.is_mapped || group.is_donated)
        VECTOR_PUSH(&musl->groups, group);
}

void musl_list_groups(struct musl *musl)
{
    VECTOR_EACH (pages, &musl->record_pages)
        for (uint64_t page = pages->start; page < pages->end; page += MUSL_PAGE)
            for (uint64_t i = 0; i < RECORDS_PER_PAGE; i++)
                list_group(musl, page + PAGE_RECORDS + i * sizeof(struct record));
    VECTOR_SORT(&musl->groups, range_compare);
    size_t kept = 0;
    VECTOR_EACH (group, &musl->groups) {
        if (!kept || group->range.start >= musl->groups.items[kept - 1].range.end)
            musl->groups.items[kept++] = *group;
        else if (!musl_is_in_hand(musl, musl->groups.items[kept - 1].record))
            report_record(musl, group->record);
    }
    musl->groups.count = kept;
}

/* The eight bytes before a slot or a block. */
struct header {
    uint32_t long_offset;
    uint8_t has_long_offset;
    uint8_t index_and_slack;
    uint16_t offset; /* in units, from the group's first slot; or from this one to its block */
};

static ALWAYS_INLINE struct header read_header(struct cursor *cursor, uint64_t address)
{
    uint64_t word = 0;
    struct header header;
    cursor_read_word(cursor, address - 8, &word);
    memcpy(&header, &word, sizeof header);
    return header;
}

/* Whether a block of this slot, or a group, begins at START. */
static bool begins_at(const struct musl_group *group, unsigned index, struct header header,
                      uint64_t start)
{
    uint64_t units = (start - musl_slot_start(group, 0)) / MUSL_UNIT;
    return (header.index_and_slack & 31) == index && header.index_and_slack >> 5 != BEGINS_LATER &&
           (header.has_long_offset && !header.offset && units > UINT16_MAX
                ? header.long_offset == units
                : header.offset == units);
}

static enum musl_slot_kind read_block(struct cursor *cursor, unsigned slack_bits,
                                      struct range *block)
{
    uint64_t slack = slack_bits;
    if (slack_bits == LONG_SLACK)
        slack = read_header(cursor, block->end + SLOT_HEADER_BYTES).long_offset;
    if (slack < slack_bits || slack > range_size(*block))
        return MUSL_DAMAGED;
    /* The result of malloc(0) has no bytes, but a pointer to it must still find it. */
    block->end = MAX(block->end - slack, block->start + 1);
    return MUSL_BLOCK;
}

void musl_read_slot(const struct musl *musl, struct cursor *cursor, const struct musl_group *group,
                    unsigned index, struct musl_slot *out)
{
    uint64_t start = musl_slot_start(group, index), end = start + group->stride - SLOT_HEADER_BYTES;
    out->block = (struct range){start, end};
    out->kind = MUSL_FREE;
    if (group->free_mask >> index & 1)
        return;
    struct header header = read_header(cursor, start);
    if (header.index_and_slack == BEGINS_LATER << 5) {
        /* For an alignment of more than 1 MiB, the offset has lost its upper bits. */
        start += header.offset * MUSL_UNIT;
        while (!begins_at(group, index, header = read_header(cursor, start), start) &&
               start + MIB < end && start - out->block.start < 4 * GIB)
            start += MIB;
    }
    /* free marks the header first, and the record later. */
    if (header.index_and_slack == UINT8_MAX && !header.offset && musl->slabs.is_busy)
        return;
    out->kind = MUSL_DAMAGED;
    if (start > end || !begins_at(group, index, header, start))
        return;
    struct range block = {start, end};
    if (header.index_and_slack >> 5 != HOLDS_GROUP) {
        out->kind = read_block(cursor, header.index_and_slack >> 5, &block);
        out->block = out->kind == MUSL_BLOCK ? block : out->block;
    } else if (musl_read_group(musl, word_at(musl, start), &out->group) &&
               out->group.range.start == start && !out->group.is_mapped &&
               out->group.range.end <= end + SLOT_HEADER_BYTES && !group->is_large) {
        out->kind = MUSL_GROUP;
    }
}
