/*
 * The one list of everything that makes an answer less sure. Each stage appends to it. Warnings,
 * `approximate`, the verdict `unexplained` and --fail-over all come from this list.
 */
#ifndef INSPECTOR_TARGET_DOUBTS_H
#define INSPECTOR_TARGET_DOUBTS_H

#include "base/string_list.h"

/* What an answer depends on. Each command and each doubt has a set of these topics. */
enum topic {
    TOPIC_SNAPSHOT = 1 << 0,    /* every answer */
    TOPIC_HEAP = 1 << 1,        /* the walk of the heap, or the recorder's tables */
    TOPIC_LEDGER = 1 << 2,      /* the resident bytes by kind */
    TOPIC_HEAP_TOTALS = 1 << 3, /* the allocator's used and free bytes */
    TOPIC_BLOCKS = 1 << 4,      /* a count of all blocks */
    TOPIC_OWNERS = 1 << 5,      /* the total that each owner holds */
    TOPIC_POINTERS = 1 << 6,    /* who holds a block */
    TOPIC_LOSS = 1 << 7,        /* which blocks are lost */
    TOPIC_SITES = 1 << 8,       /* the recorder's totals */
    TOPIC_ALL_LOSS = 1 << 9,    /* that no more is lost than was found */
};

/* doubts.c says which topics each cause affects. */
enum doubt_cause {
    DOUBT_TORN,          /* some memory was copied while the target ran */
    DOUBT_MISSING,       /* memory or threads that may hold pointers are not in the snapshot */
    DOUBT_UNSEARCHED,    /* shared memory was left out for its size */
    DOUBT_SNAPSHOT_NOTE, /* only a warning, such as that a file is missing */

    DOUBT_DAMAGE,           /* a damaged place in the heap */
    DOUBT_PARTLY_WALKED,    /* the heap's totals leave something out */
    DOUBT_BROKEN_FREE_LIST, /* free blocks may pass for used ones */
    DOUBT_NOT_WALKED,       /* the heap could not be walked at all */
    DOUBT_RECORDED_BLOCKS,  /* only recorded blocks are known */
    DOUBT_DROPPED_BLOCKS,   /* the recorder could not keep every block */
    DOUBT_HEAP_NOTE,

    DOUBT_GUESSED_HOLDERS, /* a runtime's objects could not be followed from their roots */
    DOUBT_HOLDERS_NOTE,
    DOUBT_MAYBE_HELD,      /* blocks that look lost may be held from somewhere that was not read */
    DOUBT_KERNEL_POINTERS, /* the same, from epoll */
    DOUBT_UNWALKED_MEMORY, /* lost blocks may hide in these bytes */
};

struct doubt {
    enum doubt_cause cause;
    unsigned topics; /* answers on these topics show the warning */
    uint64_t bytes;  /* the affected bytes, if known */
    char *warning;   /* NULL if another doubt has the warning */
    /* An instruction to the user that would remove the doubt, or NULL. It must outlive the list. */
    const char *remedy;
};

typedef VECTOR(struct doubt) doubt_list;

/* These return the entry, so that the caller can set more fields. Duplicates are merged. */
struct doubt *doubts_add(doubt_list *doubts, enum doubt_cause cause, const char *format, ...)
    PRINTF_LIKE(3, 4);
struct doubt *doubts_add_silent(doubt_list *doubts, enum doubt_cause cause);

void doubts_copy(doubt_list *doubts, const doubt_list *from);
void doubts_deinit(doubt_list *doubts);

bool doubts_have(const doubt_list *doubts, enum doubt_cause cause);
uint64_t doubts_bytes(const doubt_list *doubts, enum doubt_cause cause);

/* Whether an answer on any of these topics is approximate. */
bool doubts_make_approximate(const doubt_list *doubts, unsigned topics);

/* Whether a block is certainly lost if no pointer to it was found. */
bool doubts_allow_loss(const doubt_list *doubts);

/* The first remedy in the list, or NULL. */
const char *doubts_remedy(const doubt_list *doubts);

/* Appends the warnings on these topics that WARNINGS does not have yet, each after PREFIX. */
void doubts_warn(const doubt_list *doubts, unsigned topics, const char *prefix,
                 string_list *warnings);

#endif
