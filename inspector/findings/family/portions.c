#include "inspector/findings/family/portions.h"

void portions_add(portion_list *portions, uint32_t member, uint64_t bytes)
{
    if (portions_end_with(portions, member))
        portions->items[portions->count - 1].bytes += bytes;
    else
        VECTOR_PUSH(portions, (struct portion){member, bytes, 0});
}

void portions_pass_on(portion_list *portions, uint64_t bytes)
{
    if (portions->count)
        portions->items[0].passed_on_bytes = MAX(portions->items[0].passed_on_bytes, bytes);
}

const struct portion *portions_largest(const portion_list *portions)
{
    const struct portion *largest = portions->items;
    VECTOR_EACH (portion, portions)
        largest = portion_weight(portion) > portion_weight(largest) ? portion : largest;
    return largest;
}

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

uint64_t portions_usual_bytes(const portion_list *portions)
{
    number_list sizes = {0};
    VECTOR_EACH (portion, portions)
        VECTOR_PUSH(&sizes, portion_weight(portion));
    VECTOR_SORT(&sizes, compare_sizes);
    uint64_t median = sizes.count > 1 ? sizes.items[(sizes.count - 1) / 2] : 0;
    VECTOR_DEINIT(&sizes);
    return median;
}

const struct portion *portions_outlier(const portion_list *portions)
{
    if (!portions->count)
        return NULL;
    const struct portion *largest = portions_largest(portions);
    uint64_t usual = portions_usual_bytes(portions);
    return portion_weight(largest) >= MAX(2 * usual, usual + MIB) ? largest : NULL;
}
