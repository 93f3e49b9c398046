#include "inspector/target/system/pagemap.h"

#include <sys/ioctl.h>

/* The headers of older systems lack this. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, required, any_of, reported;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)

bool pagemap_scan(int fd, const struct scan_query *query, struct range range, scan_region_list *out)
{
    /* The kernel walks 512 regions at a time; asking for more makes it misreport where it ended. */
    struct scan_region regions[512] = {0};
    struct scan_request request = {
        .size = sizeof request,
        .flags = query->protects,
        .start = range.start,
        .end = range.end,
        .regions = (uintptr_t)regions,
        .region_count = ARRAY_SIZE(regions),
        .inverted = query->forbidden,
        .required = query->required | query->forbidden,
        .any_of = query->any_of,
        .reported = query->reported,
    };
    for (; request.start < range.end; request.start = request.walk_end) {
        int count = ioctl(fd, SCAN_IOCTL, &request);
        if (count < 0 || request.walk_end <= request.start)
            return false;
        for (int i = 0; i < count; i++)
            VECTOR_PUSH(out, regions[i]);
    }
    return true;
}
