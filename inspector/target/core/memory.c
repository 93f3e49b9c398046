/* Builds a core's mappings and extents. A core does not say which pages were resident, and gcore
 * writes even untouched pages. So a page counts as resident if it is not all zero. */
#include <elf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/parallel.h"
#include "base/progress.h"
#include "inspector/target/core/core.h"

#define PIECE_BYTES (16 * MIB)

/* The kernel writes a segment for every mapping. gcore leaves out those that a file can supply. */
static void build_mappings(struct core *core)
{
    mapping_list *mappings = &core->snapshot->mappings;
    range_list dumped = {0}, rest = {0};
    VECTOR_EACH (segment, &core->segments) {
        const struct mapping *file = RANGE_FIND(&core->file_mappings, segment->range.start);
        struct mapping mapping = file ? *file : (struct mapping){0};
        mapping.path = xstrdup(file ? file->path : "");
        mapping.file_offset += file ? segment->range.start - file->range.start : 0;
        mapping.range = segment->range;
        mapping.readable = segment->flags & PF_R;
        mapping.writable = segment->flags & PF_W;
        mapping.executable = segment->flags & PF_X;
        mapping.anonymous_bytes = mapping.writable ? segment->size : 0;
        VECTOR_PUSH(mappings, mapping);
        range_list_append(&dumped, segment->range);
    }
    VECTOR_EACH (file, &core->file_mappings) {
        rest.count = 0;
        range_subtract(file->range, &dumped, &rest);
        VECTOR_EACH (range, &rest) {
            struct mapping mapping = *file;
            mapping.path = xstrdup(file->path);
            mapping.file_offset += range->start - file->range.start;
            mapping.range = *range;
            /* This may be code. core_find_modules corrects it from the module's headers. */
            mapping.readable = mapping.executable = true;
            VECTOR_PUSH(mappings, mapping);
        }
    }
    VECTOR_SORT(mappings, range_compare);
    VECTOR_DEINIT(&dumped);
    VECTOR_DEINIT(&rest);
}

static void name_mapping(struct snapshot *snapshot, uint64_t inside, const char *name)
{
    struct mapping *mapping = RANGE_FIND(&snapshot->mappings, inside);
    if (mapping && !*mapping->path)
        mapping_set_path(mapping, name, strlen(name));
}

/* A part of a segment that the file has data for. */
struct piece {
    struct extent extent;
    uint64_t page_bytes;
    bool is_anonymous;
    range_list filled;
};

typedef VECTOR(struct piece) piece_list;

static bool is_zero(const uint8_t *bytes, uint64_t size)
{
    static const uint8_t zeros[MIN_PAGE_BYTES];
    for (uint64_t at = 0; at < size; at += sizeof zeros)
        if (load_word(bytes + at) | load_word(bytes + at + 8) ||
            memcmp(bytes + at, zeros, sizeof zeros) != 0)
            return false;
    return true;
}

static void find_filled_pages(void *context, size_t index)
{
    struct piece *piece = &((piece_list *)context)->items[index];
    const struct extent *extent = &piece->extent;
    if (!progress_advance(range_size(extent->range)))
        return;
    /* One call maps all pages, which is faster than one fault for every sixteen pages. */
    uint64_t skew = (uintptr_t)extent->bytes % native_page_bytes();
    madvise((void *)(extent->bytes - skew), range_size(extent->range) + skew, MADV_POPULATE_READ);
    for (uint64_t at = 0; at < range_size(extent->range); at += piece->page_bytes) {
        uint64_t size = MIN(piece->page_bytes, range_size(extent->range) - at);
        __builtin_prefetch((const void *)((uintptr_t)extent->bytes + at + 8 * piece->page_bytes));
        if (!is_zero(extent->bytes + at, size))
            range_list_append(&piece->filled, (struct range){extent->range.start + at,
                                                             extent->range.start + at + size});
    }
}

/* The next pages of REST that are not in a hole of the file. Reading a hole would fill memory. */
static struct range next_data(const struct core *core, const struct core_segment *segment,
                              struct range rest)
{
    uint64_t base = segment->range.start - segment->offset;
    off_t start = lseek(core->file.fd, (off_t)(rest.start - base), SEEK_DATA);
    off_t end = start < 0 ? -1 : lseek(core->file.fd, start, SEEK_HOLE);
    if (end < 0)
        return errno == ENXIO ? (struct range){rest.end, rest.end} : rest;
    return range_intersect(
        rest, snapshot_pages_of(core->snapshot,
                                (struct range){base + (uint64_t)start, base + (uint64_t)end}));
}

static void take_segment(struct core *core, const struct core_segment *segment, piece_list *pieces)
{
    struct snapshot *snapshot = core->snapshot;
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, segment->range.start);
    struct range present = core_segment_present(core, segment);
    struct range cut = {present.end,
                        segment->range.start + align_down(segment->size, MIN_PAGE_BYTES)};
    bool is_anonymous = mapping->type == MAPPING_ANONYMOUS;
    /* Counting a large heap's pages reads all of it from disk, and stacks do not need the count. */
    bool is_counted = core->options->scope == SCOPE_ALL || range_size(present) <= PIECE_BYTES;
    /* A JVM makes the kernel dump its mapped files in full, whether they are resident or not. */
    is_counted &= mapping->type != MAPPING_FILE || mapping->writable;
    if (range_size(present) && (!is_anonymous || !is_counted))
        VECTOR_PUSH(&snapshot->extents,
                    (struct extent){present, core->file.image.bytes + segment->offset, false});
    for (struct range rest = present, data; is_counted && range_size(rest); rest.start = data.end) {
        data = next_data(core, segment, rest);
        if (!range_size(data))
            break;
        for (uint64_t at = data.start; at < data.end; at += PIECE_BYTES) {
            const uint8_t *bytes =
                core->file.image.bytes + segment->offset + (at - segment->range.start);
            VECTOR_PUSH(pieces, (struct piece){{{at, MIN(at + PIECE_BYTES, data.end)}, bytes, true},
                                               snapshot->memory.page_bytes,
                                               .is_anonymous = is_anonymous});
        }
    }
    if (range_size(cut))
        VECTOR_PUSH(&snapshot->extents, (struct extent){cut, NULL, false});
    core->missing_bytes += mapping->writable ? range_size(cut) : 0;
}

/* A mapping that coredump_filter left out looks untouched, but a thread's stack never is. */
static void check_filter(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    bool is_filtered = false;
    VECTOR_EACH (thread, &snapshot->threads) {
        const struct core_segment *stack = RANGE_FIND(&core->segments, thread_sp(snapshot, thread));
        is_filtered |= stack && (stack->flags & PF_W) && !stack->size;
    }
    VECTOR_EACH (segment, &core->segments) {
        if (is_filtered && (segment->flags & PF_W) && !segment->size) {
            VECTOR_PUSH(&snapshot->extents, (struct extent){segment->range, NULL, false});
            core->missing_bytes += range_size(segment->range);
        }
    }
}

/* gcore gives up on a mapping at the first page that it cannot read, and leaves zeros. Since glibc
 * 2.42, a thread's stack begins with such a page. */
static void check_stacks(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    range_list blank = {0};
    VECTOR_EACH (thread, &snapshot->threads) {
        uint64_t sp = thread_sp(snapshot, thread);
        const struct core_segment *stack = RANGE_FIND(&core->segments, sp);
        if (!stack || !(stack->flags & PF_W) ||
            core_segment_present(core, stack).end != stack->range.end)
            continue;
        struct range above = {align_down(sp, MIN_PAGE_BYTES), stack->range.end};
        if (!RANGE_OVERLAPS(&snapshot->extents, above))
            VECTOR_PUSH(&blank, above);
    }
    range_list_normalize(&blank);
    VECTOR_EACH (range, &blank) {
        VECTOR_PUSH(&snapshot->extents, (struct extent){*range, NULL, false});
        core->missing_bytes += range_size(*range);
        core->lacks_stacks = true;
    }
    VECTOR_SORT(&snapshot->extents, range_compare);
    VECTOR_DEINIT(&blank);
}

struct error *core_build_memory(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    build_mappings(core);
    name_mapping(snapshot, snapshot_auxiliary(snapshot, AT_RANDOM), "[stack]");
    name_mapping(snapshot, snapshot_auxiliary(snapshot, AT_SYSINFO_EHDR), "[vdso]");

    piece_list pieces = {0};
    range_list filled = {0};
    VECTOR_EACH (segment, &core->segments)
        take_segment(core, segment, &pieces);
    check_filter(core);
    progress_begin("Reading the core", core->file.image.size);
    parallel_for(pieces.count, find_filled_pages, &pieces);
    VECTOR_EACH (piece, &pieces) {
        VECTOR_EACH (range, &piece->filled) {
            range_list_append(&filled, *range);
            if (piece->is_anonymous)
                snapshot_add_extent(snapshot,
                                    (struct extent){*range,
                                                    piece->extent.bytes +
                                                        (range->start - piece->extent.range.start),
                                                    true});
        }
        VECTOR_DEINIT(&piece->filled);
    }
    VECTOR_DEINIT(&pieces);
    VECTOR_SORT(&snapshot->extents, range_compare);
    check_stacks(core);
    snapshot_set_resident(snapshot, &filled);
    return progress_end();
}
