/*
 * The index of used blocks, for all allocators of a process together. An allocator adds its blocks
 * in runs, which cost a bit and a half for each slot and nothing for each block, or singly.
 */
#ifndef INSPECTOR_HEAP_HEAP_H
#define INSPECTOR_HEAP_HEAP_H

#include "base/bitmap.h"
#include "inspector/heap/allocator.h"

/* Who serves the program's calls to malloc. */
struct malloc_provider {
    const struct allocator *allocator; /* NULL if it is none that whymem knows */
    const struct allocator *second;    /* another one that the program has built in, or NULL */
    struct module *second_module;
    bool second_serves_malloc;
    char version[16];      /* empty if unknown */
    struct module *module; /* that holds malloc; NULL if none does */
    struct module *libc;   /* glibc, or the program if that may have it built in; else NULL */
    bool has_musl;
};

static inline const char *allocator_name(const struct allocator *allocator)
{
    return allocator ? allocator->name : "unknown";
}

struct heap_totals {
    uint64_t blocks, bytes; /* used; bytes are usable sizes */
    uint64_t free_blocks, free_bytes, free_resident_bytes;
    uint64_t cached_blocks, cached_bytes; /* the part of the free ones that waits in caches */
    uint64_t trimmable_bytes;             /* resident, and the allocator can give them back */
    uint64_t system_bytes, resident_bytes;
    uint64_t reclaimable_bytes; /* free, resident and marked MADV_FREE; only for the whole heap */
};

/* One kind of free memory, in its allocator's terms. */
struct heap_free_part {
    const struct allocator *allocator;
    const char *name;
    uint64_t bytes, resident_bytes;
};

/* A row of the `heap` command. Each block belongs to one. */
struct heap_arena {
    char *name;
    struct heap_totals totals;
    bool is_real; /* and not just a name for the blocks that are in no arena */
};

/* Where two areas overlap, the earlier kind wins. */
enum heap_area_kind { HEAP_AREA_UNWALKED, HEAP_AREA_ARENA, HEAP_AREA_BLOCK };

/* Memory that the ledger counts as the allocator's. */
struct heap_area {
    struct range range;
    enum heap_area_kind kind;
    const char *label; /* lives as long as the heap */
    uint64_t free_resident_bytes;
};

/*
 * A stretch of equal slots, with a bit for each slot where a used block begins. A block is one
 * slot, unless the run has long blocks. Their sizes are then listed, or else the word before each
 * block has its size, including that word, with any flags in its lowest bits.
 */
struct heap_run {
    struct range range; /* a whole number of slots */
    const uint64_t *starts;
    uint32_t slot_bytes; /* a multiple of 8, and a power of two if there are long blocks */
    uint32_t arena : 31;
    uint32_t has_long_blocks : 1;
    const uint16_t *sizes; /* of the long blocks in their order, or NULL */

    /* heap_finish fills these in. */
    uint32_t first_block, block_count;
    const uint32_t *ranks; /* for each word of the starts: how many blocks begin before it */
    uint64_t reciprocal;   /* of the slot size, as a fraction of 2^64 */
};

struct heap_single {
    struct range range;
    uint32_t arena;
};

struct heap {
    const struct snapshot *snapshot;
    struct malloc_provider provider;
    VECTOR(struct heap_source) sources;
    char *failure;   /* why there are no sources; NULL if there are some */
    bool is_partial; /* the sources know only some of the allocator's blocks */

    /* The sources append to these, in any order. */
    VECTOR(struct heap_arena) arenas;
    VECTOR(struct heap_area) areas;
    VECTOR(struct heap_run) runs;
    VECTOR(struct heap_single) singles;
    VECTOR(struct heap_free_part) free_parts; /* heap_finish puts the most resident first */
    range_list unwalked; /* parts of runs that are damaged, or are not the allocator's */
    range_list metadata; /* what the allocators keep among the globals, which is no root */
    range_list keys;     /* words among the thread-locals that only look like pointers to blocks */
    range_list refused;  /* memory of the provider's `second`, whose layout failed the checks */

    /* Blocks are numbered in address order: first those in runs, and then the single ones. */
    uint32_t run_block_count, block_count;
    struct heap_totals totals;
};

/* Building a heap takes these steps in order. A source that finds nothing is left out. */
struct heap *heap_create(const struct snapshot *snapshot, const struct malloc_provider *provider);
struct error *heap_add_source(struct heap *heap, const struct allocator *allocator,
                              const struct heap_request *request, void *state);
struct error *heap_finish(struct heap *heap);
void heap_destroy(struct heap *heap);

/* For a source. Takes NAME, and returns the arena's number. */
uint32_t heap_add_arena(struct heap *heap, char *name, bool is_real);
/* NAME outlives the heap, and has the same address in each call. */
void heap_add_free_part(struct heap *heap, const struct allocator *allocator, const char *name,
                        uint64_t bytes, uint64_t resident_bytes);
/* Says that the totals are approximate, and what may have caused the damage. */
void heap_explain_damage(doubt_list *doubts, bool is_busy);
void heap_totals_add(struct heap_totals *sum, const struct heap_totals *more);

/* The allocator that has most of the resident memory; or else the provider, which may be NULL. */
const struct allocator *heap_main_allocator(const struct heap *heap);
size_t heap_count_real_arenas(const struct heap *heap);

/* These ask each source; see allocator.h. */
bool heap_find_free(const struct heap *heap, uint64_t address, struct free_block *out);
void heap_find_blocks_in_hand(const struct heap *heap, const struct thread *thread,
                              range_list *out);
bool heap_is_stale_link(const struct heap *heap, struct range holder, uint64_t address);
bool heap_was_large_block(const struct heap *heap, uint64_t address);

struct block {
    struct range range; /* what malloc_usable_size gives */
    uint32_t number, arena;
};

/* The used block that holds ADDRESS. */
bool heap_find(const struct heap *heap, struct cursor *cursor, uint64_t address, struct block *out);

/* The run of the block with this number, which is less than run_block_count, and its start. */
const struct heap_run *heap_find_by_number(const struct heap *heap, uint32_t number,
                                           uint64_t *start);

/* Goes through the used blocks by number. Initialize it with heap_iterate. */
struct heap_iterator {
    const struct heap *heap;
    struct cursor cursor;
    size_t run;
    uint64_t word; /* of the run's starts */
};

static inline struct heap_iterator heap_iterate(const struct heap *heap)
{
    return (struct heap_iterator){.heap = heap, .cursor = {.snapshot = heap->snapshot}};
}

/* The block with this number, which is no less than the last one asked for. */
struct block heap_advance(struct heap_iterator *iterator, uint32_t number);

/* The rest is the fast path of heap_find, for the search for pointers. */

static ALWAYS_INLINE uint64_t heap_run_slot(const struct heap_run *run, uint64_t address)
{
    return (uint64_t)((unsigned __int128)(address - run->range.start) * run->reciprocal >> 64);
}

/* HEADER is the word before the block with this number. */
static ALWAYS_INLINE uint64_t heap_run_block_size(const struct heap_run *run, uint32_t number,
                                                  uint64_t header)
{
    return !run->has_long_blocks ? run->slot_bytes
           : run->sizes          ? run->sizes[number - run->first_block]
                                 : align_down(header, run->slot_bytes) - 8;
}

static inline uint64_t heap_run_block_end(const struct heap_run *run, struct cursor *cursor,
                                          uint32_t number, uint64_t start)
{
    uint64_t header = 0;
    if (run->has_long_blocks && !run->sizes)
        cursor_read_word(cursor, start - 8, &header);
    return start + heap_run_block_size(run, number, header);
}

/* The start of the run's block with this rank, which lies in or before WORD of its starts. */
uint64_t heap_run_select(const struct heap_run *run, uint64_t word, uint32_t rank);

static ALWAYS_INLINE void heap_run_prefetch(const struct heap_run *run, uint64_t address)
{
    uint64_t word = heap_run_slot(run, address) / 64;
    __builtin_prefetch(&run->starts[word]);
    __builtin_prefetch(&run->ranks[word]);
}

/* The only block of the run that can hold ADDRESS. A long one may end before ADDRESS. */
static ALWAYS_INLINE bool heap_run_candidate(const struct heap_run *run, uint64_t address,
                                             uint32_t *number, uint64_t *start)
{
    uint64_t slot = heap_run_slot(run, address), word = slot / 64;
    uint64_t bits = run->starts[word] << (63 - slot % 64);
    uint32_t rank = run->ranks[word] + (uint32_t)__builtin_popcountll(bits);
    if (run->has_long_blocks ? !rank : !(bits >> 63))
        return false;
    *number = run->first_block + rank - 1;
    *start = bits ? run->range.start + (slot - (uint64_t)__builtin_clzll(bits)) * run->slot_bytes
                  : heap_run_select(run, word, rank - 1);
    return true;
}

#endif
