#include "inspector/target/system/live_pages.h"

#include <fcntl.h>

#include "base/map.h"
#include "inspector/target/system/pages.h"

enum { MAX_PAGES = 8192 };

struct live_page {
    uint64_t address;
    uint8_t *bytes;
    bool is_unwritten;
};

struct live {
    int memory_fd, pagemap_fd;
    bool with_swapped;
    struct map by_address;
    VECTOR(struct live_page) pages;
};

struct live *live_create(int memory_fd, int pagemap_fd, bool with_swapped)
{
    struct live *live = xmalloc(sizeof *live);
    *live = (struct live){fcntl(memory_fd, F_DUPFD_CLOEXEC, 0),
                          fcntl(pagemap_fd, F_DUPFD_CLOEXEC, 0), .with_swapped = with_swapped};
    return live;
}

void live_forget(struct live *live, range_list *pages)
{
    VECTOR_EACH (page, &live->pages) {
        if (pages && page->bytes)
            VECTOR_PUSH(pages, (struct range){page->address, page->address + native_page_bytes()});
        free(page->bytes);
    }
    VECTOR_DEINIT(&live->pages);
    map_deinit(&live->by_address);
}

void live_destroy(struct live *live)
{
    if (!live)
        return;
    live_forget(live, NULL);
    cleanup_close(&live->memory_fd);
    cleanup_close(&live->pagemap_fd);
    free(live);
}

static struct live_page fetch(const struct live *live, uint64_t address, bool with_file_pages)
{
    struct live_page page = {.address = address};
    enum page_state state;
    if (!pages_look_up(live->pagemap_fd, address, &state))
        return page;
    page.is_unwritten = state == PAGE_ABSENT || (state == PAGE_FILE && !with_file_pages);
    if (page.is_unwritten || (state == PAGE_SWAPPED && !live->with_swapped))
        return page;
    page.bytes = xmalloc(native_page_bytes());
    if (pread(live->memory_fd, page.bytes, native_page_bytes(), (off_t)address) !=
        (ssize_t)native_page_bytes()) {
        free(page.bytes);
        page.bytes = NULL;
    }
    return page;
}

const uint8_t *live_page(struct live *live, uint64_t address, bool with_file_pages,
                         bool *is_unwritten)
{
    uint32_t index = map_get(&live->by_address, address);
    if (index == MAP_ABSENT) {
        if (live->pages.count == MAX_PAGES)
            live_forget(live, NULL);
        map_put(&live->by_address, address, index = (uint32_t)live->pages.count);
        VECTOR_PUSH(&live->pages, fetch(live, address, with_file_pages));
    }
    *is_unwritten = live->pages.items[index].is_unwritten;
    return live->pages.items[index].bytes;
}

bool live_is_open(const struct live *live)
{
    enum page_state state;
    return pages_look_up(live->pagemap_fd, 0, &state);
}

uint64_t live_resident_bytes(const struct live *live, const struct mapping *mapping,
                             struct range range)
{
    page_run_list runs = {0};
    uint64_t total = 0;
    pages_scan(live->pagemap_fd, mapping, range, &runs);
    VECTOR_EACH (run, &runs)
        total +=
            run->state == PAGE_SWAPPED || run->state == PAGE_DOUBTFUL ? 0 : range_size(run->range);
    VECTOR_DEINIT(&runs);
    return total;
}
