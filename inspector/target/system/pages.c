#include "inspector/target/system/pages.h"

#include <fcntl.h>

#include "inspector/target/system/pagemap.h"
#include "inspector/target/system/proc.h"

/* pagemap has 8 bytes for each page, even an untouched one. Sanitizers and V8 reserve terabytes. */
#define HUGE_RESERVATION (16 * GIB)
#define HUGE_PAGE_BYTES (2 * MIB)

static void append(page_run_list *out, size_t first, struct range range, enum page_state state)
{
    struct page_run *last = out->count > first ? VECTOR_LAST(out) : NULL;
    if (last && last->range.end == range.start && last->state == state)
        last->range.end = range.end;
    else
        VECTOR_PUSH(out, (struct page_run){range, state});
}

static enum page_state state_of(const struct mapping *mapping, bool present, bool file)
{
    if (!present)
        return mapping->swapped_bytes ? PAGE_SWAPPED : PAGE_DOUBTFUL;
    return file && mapping->type != MAPPING_ANONYMOUS ? PAGE_FILE : PAGE_PRIVATE;
}

static bool scan_by_ioctl(int fd, const struct mapping *mapping, struct range range,
                          page_run_list *out)
{
    const struct scan_query query = {
        .forbidden = SCAN_ZERO,
        .any_of = SCAN_PRESENT | SCAN_SWAPPED,
        /* SCAN_FILE makes the kernel inspect each page, so skip it for anonymous memory. */
        .reported = SCAN_PRESENT | (mapping->type == MAPPING_ANONYMOUS ? 0 : SCAN_FILE),
    };
    scan_region_list regions = {0};
    size_t first = out->count;
    bool is_scanned = pagemap_scan(fd, &query, range, &regions);
    regions.count = is_scanned ? regions.count : 0;
    VECTOR_EACH (region, &regions)
        append(
            out, first, region->range,
            state_of(mapping, region->categories & SCAN_PRESENT, region->categories & SCAN_FILE));
    VECTOR_DEINIT(&regions);
    return is_scanned;
}

/* Before Linux 4.2, both of these bits are always set, as part of the page size. */
static bool is_guard(uint64_t entry)
{
    return (entry & (ENTRY_GUARD | ENTRY_WRITE_PROTECTED)) == ENTRY_GUARD;
}

struct page_tally {
    uint64_t counted; /* certainly part of the mapping's resident or swapped size */
    uint64_t unsure;  /* PAGE_SHARED_OR_ZERO */
};

/* Appends the pages of RANGE to the runs from FIRST on, until ENOUGH bytes are counted. */
static struct page_tally read_runs(int fd, const struct mapping *mapping, struct range range,
                                   uint64_t enough, size_t first, page_run_list *out)
{
    struct page_tally tally = {0};
    uint64_t entries[4096];
    for (size_t count; tally.counted < enough &&
                       (count = pagemap_read(fd, range, ARRAY_SIZE(entries), entries));) {
        for (size_t i = 0; i < count; i++, range.start += native_page_bytes()) {
            uint64_t entry = entries[i];
            if (!(entry & (ENTRY_PRESENT | ENTRY_SWAPPED)) || is_guard(entry))
                continue;
            enum page_state state = state_of(mapping, entry & ENTRY_PRESENT, entry & ENTRY_FILE);
            if (state == PAGE_PRIVATE && mapping->type == MAPPING_ANONYMOUS &&
                !(entry & ENTRY_EXCLUSIVE))
                state = PAGE_SHARED_OR_ZERO;
            if (state != PAGE_DOUBTFUL)
                *(state == PAGE_SHARED_OR_ZERO ? &tally.unsure : &tally.counted) +=
                    native_page_bytes();
            append(out, first, (struct range){range.start, range.start + native_page_bytes()},
                   state);
        }
    }
    return tally;
}

static uint64_t used_bytes(const struct mapping *mapping)
{
    return mapping->resident_bytes + mapping->swapped_bytes;
}

static bool is_unused_reservation(const struct mapping *mapping)
{
    return !mapping->readable && !used_bytes(mapping);
}

/* Whether reading all entries of RANGE would take much longer than copying its pages. */
static bool is_sparse(const struct mapping *mapping, struct range range)
{
    return range_size(range) >= HUGE_RESERVATION && used_bytes(mapping) < range_size(range) / 16;
}

void pages_scan_by_reading(int fd, const struct mapping *mapping, struct range range,
                           page_run_list *out)
{
    bool is_bounded = is_sparse(mapping, range) || is_unused_reservation(mapping);
    size_t first = out->count;
    struct page_tally tally =
        read_runs(fd, mapping, range, is_bounded ? used_bytes(mapping) : UINT64_MAX, first, out);
    /* smaps mostly tells shared pages from zero pages. Linux before 4.2 marks no page exclusive. */
    enum page_state settled = tally.unsure <= mapping->shared_bytes  ? PAGE_PRIVATE
                              : tally.counted >= used_bytes(mapping) ? PAGE_DOUBTFUL
                                                                     : PAGE_SHARED_OR_ZERO;
    for (size_t i = first; i < out->count; i++)
        if (out->items[i].state == PAGE_SHARED_OR_ZERO)
            out->items[i].state = settled;
}

/* The ioctl reports a guard region as swapped. Before Linux 6.16, it also reports the huge zero
 * page as an ordinary one. The entries of such runs say more. */
static bool scan_by_ioctl_and_check(int fd, const struct mapping *mapping, struct range range,
                                    page_run_list *out)
{
    page_run_list runs = {0};
    bool is_scanned = scan_by_ioctl(fd, mapping, range, &runs);
    uint64_t present = 0;
    VECTOR_EACH (run, &runs)
        present += run->state == PAGE_PRIVATE ? range_size(run->range) : 0;
    bool has_excess =
        mapping->type == MAPPING_ANONYMOUS && present >= mapping->resident_bytes + HUGE_PAGE_BYTES;
    size_t first = out->count;
    VECTOR_EACH (run, &runs) {
        if (run->state == PAGE_SWAPPED || run->state == PAGE_DOUBTFUL ||
            (has_excess && range_size(run->range) >= HUGE_PAGE_BYTES))
            read_runs(fd, mapping, run->range, UINT64_MAX, first, out);
        else
            append(out, first, run->range, run->state);
    }
    VECTOR_DEINIT(&runs);
    return is_scanned;
}

void pages_scan(int fd, const struct mapping *mapping, struct range range, page_run_list *out)
{
    if (!scan_by_ioctl_and_check(fd, mapping, range, out))
        pages_scan_by_reading(fd, mapping, range, out);
}

void pages_scan_stopped(int fd, pid_t tid, mapping_list *current, const struct mapping *mapping,
                        struct range range, page_run_list *out)
{
    if (scan_by_ioctl_and_check(fd, mapping, range, out))
        return;
    struct mapping sized = *mapping;
    if (is_sparse(mapping, range) && !is_unused_reservation(mapping)) {
        if (!current->count)
            proc_read_mappings(tid, true, current);
        const struct mapping *now = RANGE_FIND(current, range.start);
        if (now && now->range.end >= range.end)
            sized = *now;
        else
            sized.resident_bytes = range_size(range);
    }
    pages_scan_by_reading(fd, &sized, range, out);
}

/* Reading a part of shared memory that was never written would make the kernel allocate it. */
static bool find_written(pid_t tid, const struct mapping *mapping, range_list *out)
{
    if (mapping->resident_bytes + mapping->swapped_bytes == range_size(mapping->range)) {
        VECTOR_PUSH(out, mapping->range);
        return true;
    }
    AUTO_FREE char *path = format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
                                       mapping->range.start, mapping->range.end);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    uint64_t base = mapping->range.start - mapping->file_offset;
    for (off_t start, end = (off_t)mapping->file_offset;
         base + (uint64_t)end < mapping->range.end && (start = lseek(fd, end, SEEK_DATA)) >= 0 &&
         (end = lseek(fd, start, SEEK_HOLE)) > start;) {
        struct range data = {base + (uint64_t)start,
                             base + align_up((uint64_t)end, native_page_bytes())};
        VECTOR_PUSH(out, range_intersect(data, mapping->range));
    }
    return fd >= 0;
}

bool pages_add_swapped_shared(pid_t tid, const struct mapping *mapping, page_run_list *runs)
{
    range_list written = {0}, present = {0}, swapped = {0};
    bool is_found = find_written(tid, mapping, &written);
    VECTOR_EACH (run, runs)
        range_list_append(&present, run->range);
    VECTOR_EACH (range, &written)
        range_subtract(*range, &present, &swapped);
    VECTOR_EACH (range, &swapped)
        VECTOR_PUSH(runs, (struct page_run){*range, PAGE_SWAPPED});
    VECTOR_DEINIT(&written);
    VECTOR_DEINIT(&present);
    VECTOR_DEINIT(&swapped);
    return is_found;
}

bool pages_look_up(int fd, uint64_t address, enum page_state *out)
{
    uint64_t entry;
    if (!pagemap_read(fd, (struct range){address, address + native_page_bytes()}, 1, &entry))
        return false;
    if (entry & ENTRY_PRESENT)
        *out = entry & ENTRY_FILE ? PAGE_FILE : PAGE_PRIVATE;
    else
        *out = entry & ENTRY_SWAPPED ? PAGE_SWAPPED : PAGE_ABSENT;
    return true;
}

bool pages_are_exclusive(int fd, struct range range)
{
    uint64_t entries[PAGES_MAX_CHECKED], all = ENTRY_PRESENT | ENTRY_EXCLUSIVE;
    size_t count = pagemap_read(fd, range, ARRAY_SIZE(entries), entries);
    for (size_t i = 0; i < count; i++)
        all &= entries[i];
    return count * native_page_bytes() == range_size(range) &&
           all == (ENTRY_PRESENT | ENTRY_EXCLUSIVE);
}
