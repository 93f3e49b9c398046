/* Reads the recorder's tables from a snapshot. They may be half updated or damaged. */
#ifndef INSPECTOR_RECORD_RECORDING_H
#define INSPECTOR_RECORD_RECORDING_H

#include "inspector/runtime/runtime.h"
#include "inspector/target/recorder_image.h"

/* A format whose arguments are the recorder's version and the newest known one. */
#define RECORDING_OTHER_VERSION                 \
    "the process has recorder version %" PRIu64 \
    ", but this whymem reads versions up to %d. Use the whymem that loaded the recorder"

/* The warning for RECORDER_GAP_UNHOOKED. */
#define RECORDING_UNHOOKED                                                                         \
    "the recorder misses the allocations of libraries that are loaded later, and of calls that "   \
    "the loader has not bound yet, because the process may not make its code writable. Start the " \
    "program without that restriction (MemoryDenyWriteExecute= in systemd), or with "              \
    "LD_BIND_NOW=1 to have every call bound"

struct recorded_frame {
    uint64_t return_address;       /* 0 for a managed frame */
    struct module *module;         /* NULL if the module has been unloaded */
    const char *gone_module;       /* the name of the unloaded module */
    uint64_t offset;               /* within the unloaded module */
    const char *function, *file;   /* of a managed frame */
    const struct runtime *runtime; /* likewise */
    int line;
    bool is_inlined, inferred;
};

/* Stacks that print the same are merged, even if their return addresses differ. */
struct recorded_stack {
    VECTOR(struct recorded_frame) frames; /* innermost first */
    bool is_cut;
};

struct recorded_site {
    uint32_t stack;
    pid_t tid; /* as the target numbers it; 0 if unknown */
    enum recorder_kind kind;
};

struct allocation {
    struct range range; /* as requested; for a thread, an empty range at its pthread_t */
    uint32_t site, tick;
};

struct allocations {
    struct allocation *items; /* in address order */
    size_t count, capacity;
};

struct recording {
    struct snapshot *snapshot;
    struct recorder_header header;
    uint32_t now;   /* the snapshot's tick */
    range_list own; /* the recorder's memory, normalized */

    struct allocations blocks; /* in the workspace */
    struct allocations mappings, threads;
    VECTOR(struct recorded_site) sites;
    VECTOR(struct recorded_stack) stacks;
    struct names texts, stack_keys;
    struct map site_numbers, stack_numbers; /* keyed by the recorder's references */
    struct map thread_names;                /* from a tid to the number of a text */
};

/* *OUT is NULL if there is no recorder. Another version adds a doubt and gives empty tables. */
struct error *recording_create(struct snapshot *snapshot, doubt_list *doubts,
                               struct recording **out);
void recording_destroy(struct recording *recording);

/* Whether HEADER's recorder has tables, and is within its deadline at the time NOW. */
bool recording_is_live(const struct recorder_header *header, uint64_t now);

/* TIME is in nanoseconds since 1970. */
uint32_t recording_tick_at(const struct recorder_header *header, uint64_t time);

/* The number of blocks, stacks and mappings, according to the tables' own counters. */
uint64_t recording_count(const struct memory *memory, const struct recorder_header *header);

/* For how long new blocks were not recorded, in ticks. An older recorder tells only its last use.
 */
static inline uint32_t recording_paused_ticks(const struct recording *recording)
{
    const struct recorder_header *header = &recording->header;
    uint32_t start = header->has_pause_ticks ? header->pause_start : header->last_tick;
    uint64_t current =
        header->state == RECORDER_PAUSED ? recording->now - MIN(start, recording->now) : 0;
    return (uint32_t)MIN(recording->now,
                         current + (header->has_pause_ticks ? header->paused_ticks : 0));
}

/* In nanoseconds. */
uint64_t recording_age(const struct recording *recording, const struct allocation *allocation);

/* Internal. Returns the number of the site with this reference, or MAP_ABSENT. */
uint32_t recording_read_site(struct recording *recording, uint32_t reference);
void recording_read_thread_names(struct recording *recording);

#endif
