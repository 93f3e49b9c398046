#include "inspector/target/live/zero_pages.h"

static bool is_zero(const struct snapshot *snapshot, uint64_t address)
{
    static const uint8_t zeros[MIN_PAGE_BYTES];
    uint8_t page[MIN_PAGE_BYTES];
    return !memory_read(&snapshot->memory, address, sizeof page, page) ||
           memcmp(page, zeros, sizeof page) == 0;
}

void zero_pages_resolve(const struct snapshot *snapshot, range_list *unsure, range_list *resident)
{
    range_list_normalize(unsure);
    range_list_normalize(resident);
    range_list left_out = {0};
    VECTOR_EACH (mapping, &snapshot->mappings) {
        uint64_t counted = range_list_overlap(unsure, mapping->range) +
                           range_list_overlap(resident, mapping->range);
        for (size_t i = RANGE_SEARCH(unsure, mapping->range.start);
             i < unsure->count && unsure->items[i].start < mapping->range.end; i++) {
            struct range part = range_intersect(unsure->items[i], mapping->range);
            for (uint64_t at = part.start; at < part.end && counted > mapping->resident_bytes;
                 at += snapshot->memory.page_bytes) {
                if (is_zero(snapshot, at)) {
                    range_list_append(&left_out,
                                      (struct range){at, at + snapshot->memory.page_bytes});
                    counted -= snapshot->memory.page_bytes;
                }
            }
        }
    }
    VECTOR_EACH (range, unsure)
        range_subtract(*range, &left_out, resident);
    VECTOR_DEINIT(&left_out);
}
