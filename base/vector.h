/* A growable array of any type. A zeroed vector is empty and ready for use. */
#ifndef BASE_VECTOR_H
#define BASE_VECTOR_H

#include "base/budgeted.h"

#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

typedef VECTOR(uint64_t) number_list;

/* Makes room for WANTED items in all, if there is less. This invalidates pointers to items. */
#define VECTOR_RESERVE(vector, wanted)                                                           \
    do {                                                                                         \
        size_t vector_wanted = (wanted), vector_item = sizeof *(vector)->items;                  \
        if (vector_wanted > (vector)->capacity) {                                                \
            (vector)->items = budgeted_resize((vector)->items, (vector)->capacity * vector_item, \
                                              vector_wanted * vector_item);                      \
            (vector)->capacity = vector_wanted;                                                  \
        }                                                                                        \
    } while (0)

// NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers

/* Appends the value, which may be a compound literal. This invalidates pointers to items. */
#define VECTOR_PUSH(vector, ...)                                                         \
    do {                                                                                 \
        __typeof__(*(vector)->items) vector_value = (__VA_ARGS__);                       \
        if (!(vector)->items || (vector)->count == (vector)->capacity) {                 \
            size_t vector_old = (vector)->capacity * sizeof vector_value;                \
            (vector)->capacity = (vector)->capacity * 2 + 8;                             \
            (vector)->items = budgeted_resize((vector)->items, vector_old,               \
                                              (vector)->capacity * sizeof vector_value); \
        }                                                                                \
        (vector)->items[(vector)->count++] = vector_value;                               \
    } while (0)

/* The last item, or NULL if there is none. */
#define VECTOR_LAST(vector) ((vector)->count ? &(vector)->items[(vector)->count - 1] : NULL)

/* Declares ITEM as a pointer to each item in turn. The body must not push to the vector. */
#define VECTOR_EACH(item, vector)            \
    for (__auto_type item = (vector)->items; \
         (vector)->count && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_SORT(vector, compare) \
    budgeted_sort((vector)->items, (vector)->count, sizeof *(vector)->items, compare)

#define VECTOR_DEINIT(vector)                                                         \
    do {                                                                              \
        budgeted_free((vector)->items, (vector)->capacity * sizeof *(vector)->items); \
        (vector)->items = NULL;                                                       \
        (vector)->count = (vector)->capacity = 0;                                     \
    } while (0)

// NOLINTEND(bugprone-sizeof-expression)

#endif
