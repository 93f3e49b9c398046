/*
 * Shared by the files that read glibc's malloc, 2.12 to 2.43. Everything is found by its layout,
 * never by symbol or version: users lack libc's debug symbols, and distributions backport
 * changes.
 */
#ifndef INSPECTOR_HEAP_GLIBC_GLIBC_H
#define INSPECTOR_HEAP_GLIBC_GLIBC_H

#include "inspector/heap/heap.h"

/* The maximum size of one heap of a thread arena. Each heap is aligned to this size. */
#define HEAP_MAX_SIZE (64 * MIB)

/* A chunk holds the previous chunk's size (if that is free), its own size and flags, then data. */
enum {
    CHUNK_SIZE_FIELD = 8,
    CHUNK_HEADER = 16,
    CHUNK_ALIGNMENT = 16,
    CHUNK_MIN_SIZE = 32,
    CHUNK_PREVIOUS_USED = 1,
    CHUNK_IS_MAPPED = 2,
    CHUNK_NON_MAIN = 4,
    CHUNK_FLAGS = 15,
};

/* This many valid chunks in a row are not a coincidence. */
enum { CONVINCING_CHUNKS = 16 };

/* Offsets in struct malloc_state. */
struct arena_layout {
    uint64_t fastbins; /* 0 if there are none */
    uint64_t top;      /* last_remainder, the bins, the bin map and `next` follow it */
    uint64_t system;   /* from `next` to system_mem */
};

enum { ARENA_FASTBIN_COUNT = 10, ARENA_BIN_COUNT = 127 };

/* Also an offset in `cached`: a tcache sets the bit of the chunk's data, a fastbin the next bit. */
enum cache_kind { CACHE_TCACHE, CACHE_FASTBIN };

/* A contiguous part of an arena that consists only of chunks. */
struct glibc_span {
    struct range range;  /* from the first chunk's header */
    struct range region; /* also covers the heap's header and its room to grow */
    uint32_t arena;
    uint64_t top;            /* the chunk that ends the arena's last span; else 0 */
    uint64_t *starts;        /* a bit for each 16 bytes, set where a used block begins */
    uint64_t *cached;        /* the same for cached blocks; only during the walk */
    struct range last_chunk; /* the last used chunk */
    struct range unfinished; /* a free chunk whose header a thread has yet to write */
    struct heap_totals totals;
};

/* A block that has its own mapping. */
struct glibc_mapped {
    struct range region, block;
};

struct glibc {
    struct heap *heap;
    const struct snapshot *snapshot;
    const struct memory *memory;
    uint64_t page_bytes;
    doubt_list *doubts;
    const range_list *foreign;
    const struct module *libc; /* NULL if its data is missing */

    VECTOR(uint64_t) arenas;         /* their addresses, the main one first */
    VECTOR(struct glibc_span) spans; /* in address order, as are the mapped chunks */
    VECTOR(struct glibc_mapped) mapped;
    struct range main_arena_range; /* the main arena, among libc's globals */
    struct arena_layout layout;
    uint64_t main_system_bytes; /* as the main arena counts them */
    bool main_is_scattered;     /* brk failed, so the main arena continued with mmap */
    bool masks_links;           /* a complete free list has shown that safe-linking is on */
    bool may_be_changing;       /* a thread may have left an arena half changed */
    size_t damage_count;
};

/* Counts a damaged place, and adds a warning for the first few. */
void glibc_report_damage(struct glibc *glibc, const char *format, ...) PRINTF_LIKE(2, 3);

enum arena_search { ARENA_FOUND, ARENA_UNUSED, ARENA_NOT_FOUND };

/* Lists the arenas and their spans. glibc_find_mapped adds the main arena's scattered parts. */
enum arena_search glibc_find_arenas(struct glibc *glibc);

/* Lists memory that looks like spans and that no arena leads to. False if there is no span. */
bool glibc_salvage(struct glibc *glibc);

/* Searches the remaining anonymous memory for mapped chunks and scattered main arena parts. */
void glibc_find_mapped(struct glibc *glibc);

/* Marks the chunks in the fastbins and in each thread's tcache. */
void glibc_mark_cached(struct glibc *glibc, const thread_area_list *threads);

/* Sets `unfinished` in the span that THREAD, which may be inside the allocator, was changing. */
void glibc_find_unfinished(struct glibc *glibc, const struct thread *thread);

/* Fills in each span's starts and totals. */
struct error *glibc_walk(struct glibc *glibc);

/* Follows at most LIMIT chunks from ADDRESS. Returns where they end: at the span's top or end,
 * after a pair of fenceposts, or at the limit. Returns 0 if a chunk is invalid. */
uint64_t glibc_follow_chunks(struct cursor *cursor, const struct glibc_span *span, uint64_t address,
                             uint64_t limit);

/* Whether the chunk's neighbour in a bin, which is read with LINKS, points back at it. */
bool glibc_is_in_bin(struct cursor *cursor, struct cursor *links, uint64_t chunk);

/* The first address from FROM on at which valid chunks begin, or the span's top or end. */
uint64_t glibc_resynchronize(struct cursor *cursor, const struct glibc_span *span, uint64_t from);

/* Where the chunk ends according to its header, which is not checked. */
uint64_t glibc_chunk_end(const struct glibc *glibc, uint64_t chunk);

/* Whether the thread may have been inside the allocator, or was waiting for an arena's lock. */
bool glibc_may_be_in_use_by(const struct glibc *glibc, const struct thread *thread);

/* For the allocator table; see allocator.h. */
bool glibc_find_free(const void *state, uint64_t address, struct free_block *out);
void glibc_find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out);
bool glibc_is_stale_link(const void *state, struct range holder, uint64_t address);
bool glibc_was_large_block(const void *state, uint64_t address);
bool glibc_looks_like_heap(const struct mapping *mapping);
void glibc_find_heaps(const struct memory *memory, const struct mapping *mapping, range_list *out);
char *glibc_advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                           const char *trim_advice);

#endif
