/*
 * glibc's malloc on x86-64, 2.17 to 2.43. Everything is found by its shape, never by a symbol or a
 * version number: users lack libc's debug symbols, and distributions backport changes.
 */
#ifndef INSPECTOR_HEAP_GLIBC_H
#define INSPECTOR_HEAP_GLIBC_H

#include "inspector/heap/heap.h"

/* Fills in the heap, or sets `unreadable`. */
struct error *glibc_read(struct heap *heap, struct workspace *workspace,
                         const thread_area_list *threads);

/* The rest is shared by the glibc_*.c files. */

/* A chunk is the size of the one before it if that is free, its own size and flags, and its data.
 */
enum {
    CHUNK_SIZE_FIELD = 8,
    CHUNK_HEADER = 16,
    CHUNK_MIN_SIZE = 32,
    CHUNK_PREVIOUS_USED = 1,
    CHUNK_IS_MAPPED = 2,
    CHUNK_NON_MAIN = 4,
    CHUNK_FLAGS = 15,
};

/* Offsets in struct malloc_state. */
struct arena_layout {
    uint64_t fastbins; /* 0 if there are none */
    uint64_t top;      /* last_remainder, the bins, the bin map and `next` follow it */
    bool has_attached_threads;
};

enum { ARENA_FASTBIN_COUNT = 10, ARENA_BIN_COUNT = 127 };

/* How a chunk that looks used is marked as free: by the bit of its data, or the one after. */
enum cache_kind { CACHE_TCACHE, CACHE_FASTBIN };

struct glibc {
    struct heap *heap;
    const struct snapshot *snapshot;
    const struct memory *memory;
    struct arena_layout layout;
    uint64_t main_system_bytes; /* as the main arena counts them */
    bool main_is_scattered;     /* brk has failed, and the main arena has gone on with mmap */
    bool masks_links;           /* a whole free list has shown that it does */
    bool is_in_use;             /* by a thread that may have left an arena half changed */
    uint64_t **cached;          /* for each span, a bitmap like its starts */
    size_t damage_count;
};

/* Counts a finding of damage, and makes a warning of the first few. */
void glibc_report_damage(struct glibc *glibc, const char *format, ...) PRINTF_LIKE(2, 3);

enum arena_search { ARENA_FOUND, ARENA_UNUSED, ARENA_NOT_FOUND };

/* Lists the arenas and their spans, but for the scattered parts of the main one. */
enum arena_search glibc_find_arenas(struct glibc *glibc);

/* Without the main arena: lists what has the shape of a span. Returns false if nothing has. */
bool glibc_salvage(struct glibc *glibc);

/* Searches the anonymous memory that is left for mapped chunks, and for those scattered parts. */
void glibc_find_mapped(struct glibc *glibc);

/* Marks the chunks in the fastbins and in each thread's tcache. */
void glibc_mark_cached(struct glibc *glibc, const thread_area_list *threads);

/* Fills in each span's starts, ranks and totals. */
struct error *glibc_walk(struct glibc *glibc);

/*
 * Follows at most LIMIT chunks from ADDRESS within SPAN. Returns where they end: at the span's top
 * or end, past the fenceposts that close a stretch, or at the limit. Returns 0 if one is invalid.
 */
uint64_t glibc_follow_chunks(struct cursor *cursor, const struct heap_span *span, uint64_t address,
                             uint64_t limit);

/* The first address from FROM on at which valid chunks begin, or the span's top or end. */
uint64_t glibc_resynchronize(struct cursor *cursor, const struct heap_span *span, uint64_t from);

#endif
