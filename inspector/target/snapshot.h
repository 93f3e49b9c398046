/*
 * One moment of the target: its mappings, the memory that was copied, and its threads. Nothing
 * that reads a snapshot knows where it came from, and nothing changes it.
 */
#ifndef INSPECTOR_TARGET_SNAPSHOT_H
#define INSPECTOR_TARGET_SNAPSHOT_H

#include <sys/types.h>

#include "base/names.h"
#include "inspector/target/doubts.h"
#include "inspector/target/outside.h"
#include "inspector/target/system/cgroup.h"
#include "inspector/target/system/live_pages.h"
#include "inspector/target/workspace.h"
#include "symbols/module.h"
#include "symbols/perf_map.h"
#include "unwind/unwinder.h"

/* Pages that were copied, or that should have been. */
struct extent {
    struct range range;
    const uint8_t *bytes; /* NULL if they are missing */
    bool resident;
};

struct resident_run {
    struct range range;
    uint64_t bytes_before; /* in all earlier runs */
};

struct thread {
    pid_t tid;
    pid_t own_tid; /* as the target's pid namespace numbers it */
    char name[64];
    struct registers registers;
    uint64_t thread_pointer; /* 0 if unknown */
    bool in_syscall;
    VECTOR(uint64_t) other_words; /* vector registers, if they can be live */
    char *kernel_stack;           /* as /proc prints it, or NULL if it is hidden */
    struct stack saved_stack;     /* from a saved snapshot; else without frames */
};

typedef VECTOR(struct thread) thread_list;

enum snapshot_scope {
    SCOPE_NONE,   /* what /proc alone tells */
    SCOPE_STACKS, /* also what stacks and modules need */
    SCOPE_ALL,
};

enum snapshot_source { SOURCE_PROCESS, SOURCE_CORE, SOURCE_SAVED };

enum capture_method { METHOD_STOPPED, METHOD_RUNNING, METHOD_FORK, METHOD_TRACK, METHOD_COUNT };

/* As JSON spells it. */
const char *capture_method_name(enum capture_method method);

struct crash {
    int signal; /* 0 if the process did not crash */
    int code;   /* si_code */
    uint64_t address;
    pid_t tid, sender;
};

struct snapshot {
    struct memory memory; /* first, so that a reader finds the snapshot */
    const struct processor *processor;
    enum snapshot_source source;
    bool has_residency; /* false for a core, where pages with nonzero bytes count as resident */
    struct crash crash;
    pid_t pid;
    pid_t reader_tid; /* a thread whose /proc directory shows the address space; 0 for a file */
    char *name;
    char *executable_path; /* NULL if unknown */
    uint64_t taken;        /* nanoseconds since 1970 */
    uint64_t pause;        /* nanoseconds */
    enum capture_method method;
    uint64_t peak_bytes; /* the most that has ever been resident; 0 if unknown */
    enum snapshot_scope scope;
    char *scope_reason; /* why the scope is less than was asked for, or NULL */
    doubt_list doubts;
    struct cgroup cgroup; /* the one with the tightest limit, read before whymem took any memory */
    struct outside outside; /* read just after the pause */
    number_list auxiliary_vector;
    number_list kernel_pointers; /* see kernel_pointers.h */
    bool has_kernel_pointers;    /* false if they are unknown, as in a core */
    struct names texts;          /* read from a file, for the members that only borrow their text */

    mapping_list mappings;
    VECTOR(struct extent) extents; /* anonymous memory outside them is zero */
    struct live *live; /* reads missing extents if the scope is not SCOPE_ALL; else NULL */
    VECTOR(struct resident_run) resident;
    range_list swapped;
    thread_list threads; /* by tid */
    VECTOR(struct mapped_file) files;
    module_list modules;
    struct perf_map perf_map;
    struct debug_search debug_search;
    struct workspace *workspace; /* holds the copy, and the models' large arrays */
};

/* An empty snapshot of the native processor, whose memory can be read. */
struct snapshot *snapshot_create(void);
void snapshot_destroy(struct snapshot *snapshot);

/* A view of SNAPSHOT that also counts PAGES as resident. It consumes PAGES and shares the rest. */
struct snapshot *snapshot_create_view(const struct snapshot *snapshot, range_list *pages);
void snapshot_destroy_view(struct snapshot *view);

static inline bool snapshot_is_approximate(const struct snapshot *snapshot)
{
    return doubts_make_approximate(&snapshot->doubts, TOPIC_SNAPSHOT);
}

/* This holds for a snapshot that was saved from a core, too. */
static inline bool snapshot_is_from_core(const struct snapshot *snapshot)
{
    return snapshot->source != SOURCE_PROCESS && !snapshot->has_residency;
}

static inline uint64_t thread_sp(const struct snapshot *snapshot, const struct thread *thread)
{
    return thread->registers.values[snapshot->processor->stack_pointer];
}

static inline uint64_t thread_pc(const struct snapshot *snapshot, const struct thread *thread)
{
    return thread->registers.values[snapshot->processor->program_counter];
}

/* RANGE, widened to whole pages. */
static inline struct range snapshot_pages_of(const struct snapshot *snapshot, struct range range)
{
    uint64_t page = snapshot->memory.page_bytes;
    return (struct range){align_down(range.start, page), align_up(range.end, page)};
}

/* The value in the auxiliary vector, or 0. */
uint64_t snapshot_auxiliary(const struct snapshot *snapshot, uint64_t type);

/* Call this after workspace_init, because it may lower the workspace's budget. */
void snapshot_read_cgroup(struct snapshot *snapshot);

/* Appends EXTENT unless it is empty, and merges it with the last extent if possible. */
void snapshot_add_extent(struct snapshot *snapshot, struct extent extent);

/* Records which pages are resident, and frees the list. */
void snapshot_set_resident(struct snapshot *snapshot, range_list *pages);

uint64_t snapshot_resident_bytes(const struct snapshot *snapshot, struct range range);

/* Reads many nearby addresses without a search for each. Initialize it as {snapshot}. */
struct cursor {
    const struct snapshot *snapshot;
    struct extent extent; /* the last extent used, which is never a missing one */
};

/* Moves to the first copied memory in RANGE and returns that part, or an empty range. */
struct range cursor_seek(struct cursor *cursor, struct range range);

static inline const uint8_t *cursor_at(const struct cursor *cursor, uint64_t address)
{
    return cursor->extent.bytes + (address - cursor->extent.range.start);
}

/* ADDRESS is a multiple of 8. */
static inline bool cursor_read_word(struct cursor *cursor, uint64_t address, uint64_t *out)
{
    if (!range_contains(cursor->extent.range, address) &&
        !range_size(cursor_seek(cursor, (struct range){address, address + 8})))
        return memory_read_word(&cursor->snapshot->memory, address, out);
    *out = load_word(cursor_at(cursor, address));
    return true;
}

/* The next copied part of *REST, which shrinks to what follows it. Returns false at the end. */
static inline bool cursor_next(struct cursor *cursor, struct range *rest, struct range *part)
{
    if (rest->start >= rest->end)
        return false;
    if (range_contains(cursor->extent.range, rest->start))
        *part = (struct range){rest->start, MIN(rest->end, cursor->extent.range.end)};
    else
        *part = cursor_seek(cursor, *rest);
    rest->start = part->end;
    return part->start < part->end;
}

/* The next copied, aligned word of *REST. This is simpler but slower than cursor_next. */
static inline bool cursor_next_word(struct cursor *cursor, struct range *rest, uint64_t *address,
                                    uint64_t *value)
{
    struct range left = {align_up(rest->start, 8), align_down(rest->end, 8)}, part;
    if (!cursor_next(cursor, &left, &part))
        return false;
    *address = part.start;
    *value = load_word(cursor_at(cursor, part.start));
    rest->start = part.start + 8;
    return true;
}

static inline uint64_t cursor_resident_bytes(const struct cursor *cursor, struct range range)
{
    if (cursor->extent.resident && range.start >= cursor->extent.range.start &&
        range.end <= cursor->extent.range.end)
        return range_size(range);
    return snapshot_resident_bytes(cursor->snapshot, range);
}

/* Compares threads by tid. */
int thread_compare(const void *left, const void *right);

void thread_list_deinit(thread_list *threads);

#endif
