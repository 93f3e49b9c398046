/* V8 in one snapshot: its pages, and how a word becomes an object. */
#ifndef INSPECTOR_RUNTIME_V8_VM_H
#define INSPECTOR_RUNTIME_V8_VM_H

#include "inspector/runtime/runtime.h"
#include "inspector/runtime/tracing/reader.h"
#include "inspector/runtime/v8/layout.h"

/* Each page is aligned to this, and each object begins within so much of its page's start. */
enum { V8_PAGE_BITS = 18, V8_PAGE_BYTES = 1 << V8_PAGE_BITS };

struct v8_page {
    struct range range, objects;
    uint64_t record, owner; /* V8's records of the page and of its space */
    uint64_t allocated_bytes;
    uint32_t isolate; /* an index. Read-only pages belong to all */
    bool is_read_only, is_code, is_large, is_freed;
    bool is_from_space, is_to_space;
    bool may_move; /* a collection may have left forwarding addresses in it */
};

/* The main thread has one, and so has each worker. */
struct v8_isolate {
    uint64_t address, heap;
};

struct v8 {
    struct runtime_instance base;
    struct v8_layout layout;
    const struct v8_version *version; /* the layout's */
    char title[48];
    struct reader reader;

    bool has_pages;
    VECTOR(struct v8_page) pages; /* by address */
    struct map page_numbers;
    VECTOR(struct v8_isolate) isolates;

    /* For each script that a line was needed in: a count, and the position of each line's end. */
    struct map line_tables;
    VECTOR(uint32_t) line_ends;
    uint64_t source_read; /* characters */
};

/* Pages and lines are read on first use, so even a question changes the instance. */
static inline struct v8 *v8_of(const struct runtime_instance *instance)
{
    return (struct v8 *)instance;
}

void v8_find_pages(struct v8 *vm);

/* The resident bytes of the spaces for new objects. */
uint64_t v8_young_bytes(const struct v8 *vm);

/* Appends the parts of the pages that have objects, live or dead. */
void v8_find_used(struct v8 *vm, range_list *out);

static ALWAYS_INLINE uint64_t v8_word(struct v8 *vm, uint64_t address)
{
    return reader_word(&vm->reader, address);
}

static ALWAYS_INLINE uint32_t v8_number(struct v8 *vm, uint64_t address, size_t size)
{
    return (uint32_t)reader_number(&vm->reader, address, size);
}

/* A small integer, or Smi, is the upper half of a word whose lower half is 0. */
static ALWAYS_INLINE bool v8_is_smi(uint64_t word)
{
    return !(uint32_t)word;
}

static ALWAYS_INLINE uint32_t v8_smi(struct v8 *vm, uint64_t address)
{
    return v8_number(vm, address + 4, 4);
}

/* The page of an object, or NULL. */
static ALWAYS_INLINE const struct v8_page *v8_page_of(const struct v8 *vm, uint64_t object)
{
    uint32_t number = map_get(&vm->page_numbers, object >> V8_PAGE_BITS);
    return number == MAP_ABSENT ? NULL : &vm->pages.items[number];
}

/* A strong reference is an address plus 1. A weak one has 3 added. */
static ALWAYS_INLINE bool v8_is_strong(uint64_t word)
{
    return word % 8 == 1;
}

/* A collector copies an object first, then puts the copy's address over the old object's map, and
 * then updates the references. So whenever it is stopped, this gives the one valid copy. Only the
 * scavenger of V8 13 writes the address first, so each of its threads may have one unfinished copy.
 */
static ALWAYS_INLINE uint64_t v8_current_copy(struct v8 *vm, const struct v8_page *page,
                                              uint64_t object)
{
    uint64_t first = page->may_move ? v8_word(vm, object) : 1;
    return first % 8 == 0 && v8_page_of(vm, first) ? first : object;
}

/* The object that a word refers to strongly, or 0. */
static inline uint64_t v8_object(struct v8 *vm, uint64_t word)
{
    const struct v8_page *page = v8_is_strong(word) ? v8_page_of(vm, word) : NULL;
    return page ? v8_current_copy(vm, page, word - 1) : 0;
}

/* The object in a field, or 0. OBJECT may be 0. */
static inline uint64_t v8_field(struct v8 *vm, uint64_t object, uint64_t offset)
{
    return object ? v8_object(vm, v8_word(vm, object + offset)) : 0;
}

#endif
