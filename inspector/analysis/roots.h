/* Where ownership begins: the words that the program can reach without following a pointer. */
#ifndef INSPECTOR_ANALYSIS_ROOTS_H
#define INSPECTOR_ANALYSIS_ROOTS_H

#include "base/names.h"
#include "inspector/analysis/graph.h"
#include "inspector/jvm/holders.h"

/* A node belongs to the best-ranked owner that reaches it. */
enum rank {
    RANK_GLOBAL,  /* and Java's static fields */
    RANK_RUNTIME, /* libc's and the loader's globals, whose many numbers can pass for pointers */
    RANK_JAVA,    /* its other roots */
    RANK_AWAITING_GC,
    RANK_JVM, /* its globals, metadata and code. Each of its threads leads to the same */
    RANK_THREAD_LOCAL,
    RANK_STACK,
    RANK_JAVA_HEAP,  /* every word of it, where it could not be marked */
    RANK_UNRECORDED, /* where only recorded blocks are known: the memory between them */
    RANK_MAPPING,
    RANK_UNREAD, /* what registers that could not be read may hold */
    RANK_LOST,
    RANK_COUNT
};

#define ROOTS_JAVA_OBJECTS "Java objects"
#define ROOTS_JVM "the JVM itself"

struct owner {
    const char *name;
    enum rank rank;
    struct module *module; /* of a global */
    bool is_unnamed;       /* words that no symbol covers */
    bool is_runtime_heap;  /* all objects of a language whose references whymem does not know */
    bool is_java;
    enum holder_root java_root;
};

struct root {
    struct range range;          /* of size 0 for registers */
    const struct thread *thread; /* whose registers, stack or thread-locals these are; else NULL */
    uint32_t owner;
};

struct roots {
    VECTOR(struct owner) owners;
    VECTOR(struct root) list; /* in the order in which they claim: by rank, then to break ties */
    struct names names;       /* an owner's number is its name's */
    /* The mappings of a runtime's heap, as nodes. They are their owner's from the start. */
    VECTOR(uint32_t) heap_nodes;
    uint32_t heap_owner;
};

void roots_init(struct roots *roots, const struct graph *graph, const struct regions *regions,
                bool with_java_heap);
void roots_deinit(struct roots *roots);

/* What kind of root it is, as JSON spells it. */
const char *roots_kind_name(const struct owner *owner);

/* The number of the owner with this name, which is added if it is new. */
uint32_t roots_add_owner(struct roots *roots, struct owner owner);

/* Adds the globals of MODULE that point at a node. For roots_init. */
void roots_add_globals(struct roots *roots, const struct graph *graph, struct module *module);

#endif
