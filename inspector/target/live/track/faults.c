#include "inspector/target/live/track/faults.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "inspector/target/live/plan.h"
#include "inspector/target/live/track/pieces.h"
#include "inspector/target/system/pagemap.h"

/* The headers of older systems lack it. */
#define FEATURE_WP_ASYNC (UINT64_C(1) << 15)

struct search {
    int fd;
    struct scan_query query;
};

static void scan_piece(void *context, struct range piece, range_list *out)
{
    const struct search *search = context;
    scan_region_list regions = {0};
    pagemap_scan(search->fd, &search->query, piece, &regions);
    VECTOR_EACH (region, &regions)
        range_list_append(out, region->range);
    VECTOR_DEINIT(&regions);
}

static void scan(int fd, struct scan_query query, const range_list *ranges, range_list *out)
{
    pieces_search(ranges, scan_piece, &(struct search){fd, query}, out);
}

bool faults_are_supported(int pagemap_fd)
{
    scan_region_list none = {0};
    bool is_supported = pagemap_scan(pagemap_fd, &(struct scan_query){.required = SCAN_TRACKED},
                                     (struct range){0, native_page_bytes()}, &none);
    VECTOR_DEINIT(&none);
    return is_supported;
}

bool faults_begin(struct write_faults *faults, int fd)
{
    faults->fd = fd;
    if (ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API, .features = FEATURE_WP_ASYNC}) == 0)
        return true;
    cleanup_close(&faults->fd);
    faults->fd = -1;
    return false;
}

static bool register_range(struct write_faults *faults, struct range range)
{
    struct uffdio_register request = {{range.start, range_size(range)},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(faults->fd, UFFDIO_REGISTER, &request) == 0;
}

static void unprotect(void *context, struct range range, range_list *unused)
{
    (void)unused;
    const struct write_faults *faults = context;
    struct uffdio_writeprotect request = {.range = {range.start, range_size(range)}};
    ioctl(faults->fd, UFFDIO_WRITEPROTECT, &request);
}

void faults_register(struct write_faults *faults, int pagemap_fd, const mapping_list *mappings)
{
    range_list wanted = {0}, stale = {0};
    pieces_list_trackable(mappings, &wanted);
    /* Before Linux 6.13, a page that mremap has moved stays marked, and yet can be written. */
    if (faults->has_registered)
        scan(
            pagemap_fd,
            (struct scan_query){.required = SCAN_PRESENT, .forbidden = SCAN_TRACKED | SCAN_WRITTEN},
            &wanted, &stale);
    VECTOR_EACH (range, &wanted) {
        if (register_range(faults, *range))
            continue;
        /* One mapping that the kernel refuses, such as a droppable one, fails the whole range. */
        for (size_t i = RANGE_SEARCH(mappings, range->start);
             i < mappings->count && mappings->items[i].range.start < range->end; i++)
            register_range(faults, mappings->items[i].range);
    }
    VECTOR_EACH (range, &stale)
        unprotect(faults, *range, NULL);
    VECTOR_DEINIT(&stale);
    VECTOR_DEINIT(&wanted);
    faults->has_registered = true;
}

uint64_t faults_count_unregistered(int pagemap_fd, const mapping_list *mappings)
{
    range_list wanted = {0}, pages = {0};
    pieces_list_trackable(mappings, &wanted);
    scan(pagemap_fd,
         (struct scan_query){.required = SCAN_PRESENT, .forbidden = SCAN_TRACKED | SCAN_ZERO},
         &wanted, &pages);
    uint64_t bytes = range_list_size(&pages);
    VECTOR_DEINIT(&wanted);
    VECTOR_DEINIT(&pages);
    return bytes;
}

/* Protecting absent pages too would make page tables for them. */
void faults_protect(int pagemap_fd, const mapping_list *mappings, range_list *out)
{
    range_list wanted = {0};
    pieces_list_trackable(mappings, &wanted);
    scan(pagemap_fd,
         (struct scan_query){
             .protects = true, .required = SCAN_PRESENT | SCAN_WRITTEN, .forbidden = SCAN_ZERO},
         &wanted, out);
    VECTOR_DEINIT(&wanted);
}

/* The kernel's quicker search for written pages would miss those whose page table it has freed. */
void faults_find_unchanged(int pagemap_fd, const range_list *pages, range_list *out)
{
    scan(pagemap_fd,
         (struct scan_query){.required = SCAN_PRESENT | SCAN_TRACKED, .forbidden = SCAN_WRITTEN},
         pages, out);
}

/* The kernel lets a thread that waits for the address space go first after each call. */
static void unregister(const struct write_faults *faults, struct range range)
{
    ioctl(faults->fd, UFFDIO_UNREGISTER, &(struct uffdio_range){range.start, range_size(range)});
}

/* The close would do all of this. But it takes about 16 ms for each GiB, and all that time the
 * process can neither map memory nor take a page fault. */
void faults_end(struct write_faults *faults, const range_list *pages, const range_list *fixed)
{
    if (faults->fd < 0)
        return;
    range_list rest = {0}, none = {0};
    VECTOR_EACH (heap, fixed) {
        for (struct range left = *heap, piece; range_size(left); left.start = piece.end) {
            piece = (struct range){left.start,
                                   MIN(align_up(left.start + 1, ARENA_HEAP_ALIGNMENT), left.end)};
            if (RANGE_OVERLAPS(pages, piece))
                unregister(faults, piece);
        }
    }
    VECTOR_EACH (range, pages)
        range_subtract(*range, fixed, &rest);
    pieces_search(&rest, unprotect, faults, &none);
    VECTOR_DEINIT(&rest);
    close(faults->fd);
    faults->fd = -1;
}
