/*
 * The table that each allocator fills in. Only the allocator's own folder knows its headers, arenas
 * and caches. To add one, write a folder with such a table, and add it to the list in allocators.c.
 *
 * There are three levels of support:
 *  - With a name, signatures and advice, whymem names the allocator and leaves its heap
 * unexplained.
 *  - With `walk`, every command works on its blocks.
 *  - The remaining functions refine the answers. Each of them may be NULL.
 *
 * Other sources of blocks, such as the recorder, have a table with only `walk`.
 */
#ifndef INSPECTOR_HEAP_ALLOCATOR_H
#define INSPECTOR_HEAP_ALLOCATOR_H

#include "inspector/target/stacks.h"

struct heap;
struct heap_free_part;

/* One allocator in one snapshot. */
struct heap_source {
    const struct allocator *allocator;
    void *state; /* the allocator's own */
    uint64_t resident_bytes;
};

struct heap_request {
    const thread_area_list *threads;
    const range_list *foreign; /* memory that is known not to be a heap, whatever it looks like */
    doubt_list *doubts;
};

struct free_block {
    struct range chunk; /* with the allocator's header */
    struct range block; /* as it was while it was in use */
};

/* The call with which an allocator gives its free memory back. */
struct allocator_trim {
    const char *function;
    /* The first argument is TEXT, or else NUMBER. The others are 0. */
    const char *text;
    uint64_t number;
    /* If builds may add a prefix to all names: another name, which every build has. */
    const char *sibling;
    /* How the names of its functions begin, to tell them from those of a program around them. */
    const char *own_names[8];
    const char
        *libc_text; /* if it is part of the C library: a string that shows it in a static program */
    bool wants_main_thread; /* another thread gives less back */
    bool may_remap;         /* its system calls go beyond madvise(MADV_DONTNEED), brk and futex */
};

struct allocator {
    const char *name;
    const char *heap_name;      /* in a sentence, if that is not "the heap of NAME" */
    const char *exports[2];     /* functions that only this allocator has */
    const char *texts[2];       /* strings that survive static linking and strip */
    const char *advice;         /* how to look into its heap where whymem cannot */
    const char *supported;      /* the versions and builds that `walk` can read */
    struct allocator_trim trim; /* it has no function if the allocator cannot trim */

    /*
     * Adds its arenas, areas and used blocks to the heap. It sets *STATE if it has done so. If it
     * is in the process but cannot be walked, it says why in the heap's `failure`.
     */
    struct error *(*walk)(struct heap *heap, const struct heap_request *request, void **state);
    void (*destroy)(void *state);

    bool (*find_free)(const void *state, uint64_t address, struct free_block *out);
    /* Appends the blocks that a thread inside the allocator holds by no ordinary pointer. */
    void (*find_blocks_in_hand)(const void *state, const struct thread *thread, range_list *out);
    /*
     * The word at ADDRESS in the block HOLDER points at the last word of another block. Returns
     * whether the allocator has left it there, from a time when HOLDER was free.
     */
    bool (*is_stale_link)(const void *state, struct range holder, uint64_t address);
    /* Whether an unmapped address is where a large block that was freed would have begun. */
    bool (*was_large_block)(const void *state, uint64_t address);
    /* A guess from a mapping's shape alone, for `watch`. */
    bool (*looks_like_heap)(const struct mapping *mapping);
    /* Also for `watch`: appends the heaps that begin in MAPPING, from a few reads of memory. */
    void (*find_heaps)(const struct memory *memory, const struct mapping *mapping, range_list *out);
    /* What to do about free memory. TRIM_ADVICE is a runtime's own way to trim, or NULL. */
    char *(*advise_on_free)(const struct heap *heap, const struct heap_free_part *largest,
                            const char *trim_advice);
};

/* The caller frees it. */
static inline char *allocator_heap_name(const struct allocator *allocator)
{
    return allocator->heap_name ? xstrdup(allocator->heap_name)
                                : concat("the heap of ", allocator->name, NULL);
}

#endif
