#include "base/range.h"

int range_compare(const void *left, const void *right)
{
    const struct range *first = left, *second = right;
    return first->start != second->start ? COMPARE(first->start, second->start)
                                         : COMPARE(first->end, second->end);
}

void range_disjoin(void *items, size_t count, size_t stride)
{
    budgeted_sort(items, count, stride, range_compare);
    uint64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        struct range *range = (void *)((char *)items + i * stride);
        *range = range_intersect(*range, (struct range){covered, UINT64_MAX});
        covered = range->end;
    }
}

void range_list_append(range_list *list, struct range range)
{
    struct range *last = VECTOR_LAST(list);
    if (range.start >= range.end)
        return;
    if (last && last->end >= range.start)
        last->end = MAX(last->end, range.end);
    else
        VECTOR_PUSH(list, range);
}

void range_list_normalize(range_list *list)
{
    VECTOR_SORT(list, range_compare);
    size_t count = list->count;
    list->count = 0;
    for (size_t i = 0; i < count; i++)
        range_list_append(list, list->items[i]);
}

void range_subtract(struct range range, const range_list *holes, range_list *out)
{
    for (size_t i = RANGE_SEARCH(holes, range.start);
         i < holes->count && holes->items[i].start < range.end; i++) {
        if (range.start < holes->items[i].start)
            VECTOR_PUSH(out, (struct range){range.start, holes->items[i].start});
        range.start = holes->items[i].end;
    }
    if (range.start < range.end)
        VECTOR_PUSH(out, range);
}

uint64_t range_list_overlap(const range_list *list, struct range range)
{
    uint64_t total = 0;
    for (size_t i = RANGE_SEARCH(list, range.start);
         i < list->count && list->items[i].start < range.end; i++)
        total += range_size(range_intersect(list->items[i], range));
    return total;
}

void range_list_select(const range_list *list, struct range range, range_list *out)
{
    for (size_t i = RANGE_SEARCH(list, range.start);
         i < list->count && list->items[i].start < range.end; i++)
        range_list_append(out, range_intersect(list->items[i], range));
}

uint64_t range_list_size(const range_list *list)
{
    return range_list_overlap(list, (struct range){0, UINT64_MAX});
}

void range_list_join(range_list *list, const range_list *more)
{
    VECTOR_EACH (range, more)
        VECTOR_PUSH(list, *range);
    range_list_normalize(list);
}

void range_list_remove(range_list *list, const range_list *holes)
{
    range_list rest = {0};
    VECTOR_EACH (range, list)
        range_subtract(*range, holes, &rest);
    VECTOR_DEINIT(list);
    *list = rest;
}
