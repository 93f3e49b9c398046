#include "inspector/target/family/counted_pages.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <zlib.h>

#include "inspector/target/system/pagemap.h"
#include "inspector/target/system/pages.h"

enum { GROUP_PAGES = 32 };

struct scan {
    struct counted_pages *counted;
    int fd;
    struct cursor cursor; /* its snapshot is NULL if there is none */
    uint64_t lineage;
    range_list *repeated;
    bool lacks_identity; /* of some page that is shared */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

uint64_t counted_pages_lineage(const struct snapshot *snapshot)
{
    /* The kernel gives each exec 16 random bytes. */
    uint64_t address = snapshot_auxiliary(snapshot, AT_RANDOM), random[2] = {0};
    memory_read(&snapshot->memory, address, sizeof random, random);
    return mix(mix(mix(0, address), random[0]), random[1]);
}

/* Returns whether page NUMBER of SPACE was counted before. */
static bool count(struct counted_pages *counted, uint64_t space, uint64_t number)
{
    uint64_t key = mix(space, number / GROUP_PAGES);
    uint32_t uncounted = map_get(&counted->groups, key), bit = UINT32_C(1) << number % GROUP_PAGES;
    if (uncounted & bit)
        map_put(&counted->groups, key, uncounted & ~bit);
    return !(uncounted & bit);
}

static uint64_t space_of_file(const struct mapping *mapping)
{
    /* A System V segment shows its id as its inode, on the device that memfds have too. */
    return mix(mix(mix(1, mapping->device), mapping->inode), starts_with(mapping->path, "/SYSV"));
}

static bool count_anonymous(struct scan *scan, const struct mapping *mapping, uint64_t address,
                            uint64_t entry)
{
    uint64_t page = native_page_bytes();
    bool is_exclusive = entry & ENTRY_EXCLUSIVE;
    /* A huge page has one such flag, though a fork may still share a part of it. */
    if (is_exclusive && !mapping->huge_bytes)
        return false;
    if (entry & ENTRY_FRAME)
        return count(scan->counted, 0, entry & ENTRY_FRAME);
    scan->lacks_identity = true;
    if (!scan->cursor.snapshot)
        return false;
    bool is_copied =
        range_size(cursor_seek(&scan->cursor, (struct range){address, address + page}));
    uint64_t contents = is_copied ? crc32_z(0, cursor_at(&scan->cursor, address), page) : 0;
    return count(scan->counted, mix(scan->lineage, contents), address / page) && !is_exclusive;
}

static bool scan_range(struct scan *scan, const struct mapping *mapping, struct range range)
{
    uint64_t entries[2048], page = native_page_bytes(), file = space_of_file(mapping);
    while (range_size(range)) {
        size_t size = pagemap_read(scan->fd, range, ARRAY_SIZE(entries), entries);
        if (!size) {
            errno = ESRCH;
            return false;
        }
        for (size_t i = 0; i < size; i++, range.start += page) {
            uint64_t offset = mapping->file_offset + (range.start - mapping->range.start);
            bool is_of_file = mapping->shared || entries[i] & ENTRY_FILE;
            if (!is_of_file && !(entries[i] & ENTRY_PRESENT))
                continue;
            if (is_of_file ? count(scan->counted, file, offset / page)
                           : count_anonymous(scan, mapping, range.start, entries[i]))
                range_list_append(scan->repeated, (struct range){range.start, range.start + page});
            else if (!is_of_file && !mapping->hugetlb)
                scan->counted->anonymous_bytes += page;
        }
    }
    return true;
}

static int open_pagemap(pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/pagemap", tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool counted_pages_add(struct counted_pages *counted, const struct snapshot *snapshot,
                       range_list *repeated)
{
    AUTO_CLOSE int fd = open_pagemap(snapshot->reader_tid);
    if (fd < 0)
        return false;
    struct scan scan = {
        counted, fd, {.snapshot = snapshot}, counted_pages_lineage(snapshot), .repeated = repeated};
    VECTOR_EACH (mapping, &snapshot->mappings) {
        for (size_t i = RANGE_SEARCH(&snapshot->resident, mapping->range.start);
             i < snapshot->resident.count &&
             snapshot->resident.items[i].range.start < mapping->range.end;
             i++)
            if (!scan_range(&scan, mapping,
                            range_intersect(snapshot->resident.items[i].range, mapping->range)))
                return false;
    }
    return true;
}

bool counted_pages_add_mappings(struct counted_pages *counted, pid_t tid, mapping_list *mappings)
{
    AUTO_CLOSE int fd = open_pagemap(tid);
    bool is_read = fd >= 0;
    range_list repeated = {0};
    page_run_list runs = {0};
    VECTOR_EACH (mapping, mappings) {
        if (!is_read || !mapping->resident_bytes)
            continue;
        struct scan scan = {counted, fd, .repeated = &repeated};
        uint64_t earlier = counted->anonymous_bytes;
        runs.count = repeated.count = 0;
        pages_scan(fd, mapping, mapping->range, &runs);
        VECTOR_EACH (run, &runs)
            if (run->state == PAGE_PRIVATE || run->state == PAGE_FILE)
                is_read = is_read && scan_range(&scan, mapping, run->range);
        /* The shares of forked pages add up to the right total too. */
        if (scan.lacks_identity && mapping->type == MAPPING_ANONYMOUS && !mapping->hugetlb) {
            mapping->resident_bytes = mapping->proportional_bytes;
            counted->anonymous_bytes = earlier + mapping->resident_bytes;
        } else {
            mapping->resident_bytes -=
                MIN(mapping->resident_bytes, range_list_overlap(&repeated, mapping->range));
        }
    }
    VECTOR_DEINIT(&repeated);
    VECTOR_DEINIT(&runs);
    return is_read;
}

void counted_pages_deinit(struct counted_pages *counted)
{
    map_deinit(&counted->groups);
}
