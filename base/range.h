/* Half-open ranges of target addresses, and sorted arrays of structs that begin with a range. */
#ifndef BASE_RANGE_H
#define BASE_RANGE_H

#include "base/vector.h"

struct range {
    uint64_t start, end;
};

typedef VECTOR(struct range) range_list;

static inline uint64_t range_size(struct range range)
{
    return range.end - range.start;
}

static inline bool range_contains(struct range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/* The overlap of two ranges. Its size is 0 if they do not overlap. */
static inline struct range range_intersect(struct range left, struct range right)
{
    uint64_t start = MAX(left.start, right.start), end = MIN(left.end, right.end);
    return (struct range){start, MAX(start, end)};
}

/*
 * The functions below take sorted arrays of items that begin with a range. The ranges must not
 * overlap. range_search returns the index of the first item that ends after ADDRESS, or COUNT.
 */
static inline size_t range_search(const void *items, size_t count, size_t stride, uint64_t address)
{
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        const struct range *middle = (const void *)((const char *)items + (low + half) * stride);
        bool after = middle->end <= address;
        low = after ? low + half + 1 : low;
        count = after ? count - half - 1 : half;
    }
    return low;
}

/* The item that holds ADDRESS, or NULL. */
static inline void *range_find(void *items, size_t count, size_t stride, uint64_t address)
{
    size_t index = range_search(items, count, stride, address);
    if (index >= count)
        return NULL;
    struct range *found = (void *)((char *)items + index * stride);
    return found->start <= address ? found : NULL;
}

#define RANGE_SEARCH(vector, address) \
    range_search((vector)->items, (vector)->count, sizeof *(vector)->items, address)

#define RANGE_FIND(vector, address)                                            \
    ((__typeof__((vector)->items))range_find((vector)->items, (vector)->count, \
                                             sizeof *(vector)->items, address))

/* Whether any item of a sorted vector overlaps the range WANTED. */
#define RANGE_OVERLAPS(vector, wanted)                                                       \
    (RANGE_SEARCH(vector, (wanted).start) < (vector)->count &&                               \
     ((const struct range *)&(vector)->items[RANGE_SEARCH(vector, (wanted).start)])->start < \
         (wanted).end)

/* For qsort, on any items that begin with a range. */
int range_compare(const void *left, const void *right);

/* Sorts the items, and trims each so that it overlaps no earlier item. Some may end up empty. */
void range_disjoin(void *items, size_t count, size_t stride);

#define RANGE_DISJOIN(vector) \
    range_disjoin((vector)->items, (vector)->count, sizeof *(vector)->items)

/* Appends RANGE, or merges it into the last range if they touch. It must not start earlier. */
void range_list_append(range_list *list, struct range range);

/* Sorts the list, and merges ranges that touch or overlap. */
void range_list_normalize(range_list *list);

/* The number of bytes of RANGE that the normalized LIST covers. */
uint64_t range_list_overlap(const range_list *list, struct range range);

/* Appends to OUT the parts of RANGE that the normalized list HOLES does not cover. */
void range_subtract(struct range range, const range_list *holes, range_list *out);

/* Appends to OUT the parts of RANGE that the normalized LIST covers. */
void range_list_select(const range_list *list, struct range range, range_list *out);

uint64_t range_list_size(const range_list *list);

/* Both lists are normalized, and LIST stays so. */
void range_list_join(range_list *list, const range_list *more);
void range_list_remove(range_list *list, const range_list *holes);

#endif
