#include "inspector/ownership/search/pointer_filter.h"

uint64_t pointer_filter_plain(const uint8_t *words, uint64_t count, struct range bounds,
                              const struct range *hole, uint64_t address_bits)
{
    uint64_t mask = 0;
    while (count--) {
        uint64_t address = load_word(words + 8 * count) & address_bits;
        mask = 2 * mask + (range_contains(bounds, address) > range_contains(*hole, address));
    }
    return mask;
}
