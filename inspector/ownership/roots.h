/* Where ownership begins: the words that the program can reach without following a pointer. */
#ifndef INSPECTOR_OWNERSHIP_ROOTS_H
#define INSPECTOR_OWNERSHIP_ROOTS_H

#include "base/names.h"
#include "inspector/ownership/graph.h"
#include "inspector/ownership/identity.h"
#include "symbols/types/debug_info.h"
#include "unwind/stack.h"

/* A node belongs to the best-ranked owner that reaches it. */
enum rank {
    RANK_GLOBAL,  /* and the static fields of a runtime's classes */
    RANK_LIBC,    /* libc's and the loader's globals, whose many numbers can pass for pointers */
    RANK_MANAGED, /* a runtime's other roots */
    RANK_AWAITING_GC,
    RANK_RUNTIME, /* a runtime's own globals, metadata and code */
    RANK_THREAD_LOCAL,
    RANK_STACK,
    RANK_KERNEL,
    RANK_MANAGED_HEAP, /* every word of it, where it could not be marked */
    RANK_OTHER_HEAP,   /* that whymem cannot walk, and whose free memory has stale pointers */
    RANK_UNRECORDED,   /* where only recorded blocks are known: the memory between them */
    RANK_MAPPING,
    RANK_UNREAD, /* what registers that could not be read may hold */
    RANK_LOST,
};

struct owner {
    struct identity identity;
    enum rank rank;
    const char *root_kind;             /* as JSON spells it */
    struct module *module;             /* of a global */
    const struct allocator *allocator; /* of a heap that cannot be walked, if it is known */
    bool is_structure;                 /* a global without a type whose fields are told apart */
    bool is_whole_heap; /* all objects of a language whose references whymem does not know */
    bool is_managed;    /* it is a root of a runtime's objects */
    bool is_pool;       /* it has the parts of a pool that are not handed out */
    enum managed_root managed_root;
    struct thread_group threads;
    const char *variable; /* its name in the source, if the DWARF has it */
    const char *file;     /* where a local is declared, or NULL */
    int line;
    char *name; /* for printing; roots_add_owner sets it */
};

struct root {
    struct range range;          /* of size 0 for registers, and for the kernel's pointers */
    const struct thread *thread; /* whose registers, stack or thread-locals these are; else NULL */
    uint32_t owner;
    uint32_t depth; /* of its frame, from 1 for the outermost; else 0 */
    /* A variable, or a frame's registers. It is among the copies if it is not in memory as a whole.
     */
    struct range object;
    struct debug_variable variable; /* its type is 0 if it has none */
};

/* The copies have addresses from here on, where no process has any. */
#define ROOTS_COPIES (UINT64_C(1) << 62)

struct heap_node {
    uint32_t node, owner;
};

struct roots {
    VECTOR(struct owner) owners;
    VECTOR(struct root) list; /* in the order in which they claim: by rank, then to break ties */
    struct names keys;        /* one for each identity, by the owner's number */
    /* The mappings of heaps that cannot be walked. They belong to their owner from the start. */
    VECTOR(struct heap_node) heap_nodes;
    number_list copies;
};

struct roots_request {
    const struct known_blocks *known;
    bool with_managed_heap;
    bool with_types;
    const stack_list *stacks; /* by thread. If it is empty, each thread's stack is one root */
};

static inline uint64_t roots_read_copy(const struct roots *roots, uint64_t address)
{
    uint64_t index = (address - ROOTS_COPIES) / 8;
    return index < roots->copies.count ? roots->copies.items[index] : 0;
}

void roots_init(struct roots *roots, const struct graph *graph,
                const struct roots_request *request);
void roots_deinit(struct roots *roots);

/* The number of the owner with this identity, which is added if it is new. */
uint32_t roots_add_owner(struct roots *roots, struct owner owner);

#endif
