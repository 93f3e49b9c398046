/*
 * Who an owner is, apart from how it is printed. Two owners with equal identities are the same, in
 * one snapshot or in two, and in two runs of one program.
 */
#ifndef INSPECTOR_OWNERSHIP_IDENTITY_H
#define INSPECTOR_OWNERSHIP_IDENTITY_H

#include "base/range.h"

enum identity_kind {
    /* These have a module and a name. */
    IDENTITY_GLOBAL,
    IDENTITY_THREAD_LOCAL,
    IDENTITY_UNNAMED_WORDS, /* that no symbol covers. The name is their section's, or NULL */
    IDENTITY_LOCAL,         /* its function takes the module's place */
    IDENTITY_FRAME,         /* the rest of a function's frames. It has only the name */

    /* These have a name, in which a star stands for any number. */
    IDENTITY_STACKS,
    IDENTITY_THREAD_LOCALS,
    IDENTITY_DELETED_FILES,
    IDENTITY_FILES,
    IDENTITY_MANAGED, /* a root, or another part, of a language runtime */
    IDENTITY_OTHER_HEAP,
    IDENTITY_OUTSIDE, /* files or queues that are not in the resident set */
    IDENTITY_DELETED_OUTSIDE,

    /* There is one of each of the rest. */
    IDENTITY_PARENTS_STACKS,
    IDENTITY_EXITED_STACKS,
    IDENTITY_EXITED_RECORDS,
    IDENTITY_FIRST_THREAD_LOCALS,
    IDENTITY_KERNEL,
    IDENTITY_UNRECORDED,
    IDENTITY_UNHELD_MAPPINGS,
    IDENTITY_UNREAD_REGISTERS,

    /* These stand for memory that has no owner. */
    IDENTITY_LOST,
    IDENTITY_UNKNOWN_BLOCKS,
    IDENTITY_CACHED_STACKS,
    IDENTITY_FREE,
    IDENTITY_ANONYMOUS,
    IDENTITY_GARBAGE,
    IDENTITY_FREE_SPACE,
    IDENTITY_OUTSIDE_REST, /* it has a name */
    IDENTITY_UNSHARED,
    IDENTITY_REST,
};

struct identity {
    enum identity_kind kind;
    const char *module, *name;
    struct range words; /* as offsets in their section or module */
    const char *shown;  /* printed in place of the name, and not compared; may be NULL */
};

static inline bool identity_is_owner(const struct identity *identity)
{
    return identity->kind < IDENTITY_LOST;
}

/* A copy that owns its texts, until identity_deinit. */
struct identity identity_copy(const struct identity *identity);
void identity_deinit(struct identity *identity);

int identity_compare(const struct identity *first, const struct identity *second);

/* The same, but for the words. */
int identity_compare_names(const struct identity *first, const struct identity *second);

/* The name that results print and that commands accept. The caller frees it. */
char *identity_name(const struct identity *identity);

/* The threads whose names fit one pattern. All zero is empty. */
struct thread_group {
    const char *first_name;
    uint32_t count;
    bool has_other_names;
};

void thread_group_add(struct thread_group *group, const char *name);

/* As a path begins: a pattern gives way to the threads' real name. The caller frees it. */
char *identity_label(const struct identity *identity, const struct thread_group *threads);

#endif
