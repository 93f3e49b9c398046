/*
 * The findings of `why`: the memory as a few things that someone can act on. A finding is
 * data. wording.h turns it into sentences.
 */
#ifndef INSPECTOR_FINDINGS_FINDINGS_H
#define INSPECTOR_FINDINGS_FINDINGS_H

#include "inspector/findings/block_groups.h"
#include "inspector/findings/outside/groups.h"
#include "inspector/findings/pinning.h"

/* Of findings with equal bytes, the earlier verdict comes first, and then the earlier cause. */
enum verdict {
    VERDICT_AWAITING_GC,
    VERDICT_HELD,
    VERDICT_LOST,
    VERDICT_RETAINED,
    VERDICT_UNEXPLAINED
};

enum finding_cause {
    CAUSE_OWNER,   /* a root leads to these blocks and mappings */
    CAUSE_FILES,   /* mapped files, or shared memory */
    CAUSE_RUNTIME, /* a runtime's own finding */
    CAUSE_FREE,    /* the allocator keeps what the program has freed */
    CAUSE_STACKS,
    CAUSE_STATIC_DATA,
    CAUSE_UNREACHED,    /* no pointer to these blocks was found */
    CAUSE_LOST_BUFFERS, /* no object has these parts of a pool */
    CAUSE_ANONYMOUS,    /* mappings with no owner */
    CAUSE_NO_SEARCH,    /* there was no room to look for owners */
    CAUSE_GARBAGE,      /* in a runtime's heap */
    CAUSE_FREE_SPACE,   /* likewise */
    CAUSE_REST,         /* what no other finding has of one kind of memory */
    CAUSE_OUTSIDE,      /* not in the resident set. The kind is that of its group */
};

/* As JSON spells it. */
const char *verdict_name(enum verdict verdict);

static inline enum verdict verdict_of_owner(const struct owner *owner)
{
    if (owner->rank == RANK_UNREAD || owner->rank == RANK_OTHER_HEAP || owner->is_whole_heap)
        return VERDICT_UNEXPLAINED;
    if (owner->is_managed && owner->managed_root == MANAGED_LOST)
        return VERDICT_LOST;
    if (owner->is_pool)
        return VERDICT_RETAINED;
    return owner->rank == RANK_AWAITING_GC ? VERDICT_AWAITING_GC : VERDICT_HELD;
}

/* The part of an owner's finding that is due to the class loaders which it keeps. */
struct pinned {
    const struct managed_pin *heaviest; /* NULL if it keeps none */
    uint64_t loaders, classes;
    uint64_t bytes, metadata_bytes, code_bytes; /* the first has the others, and their variables */
    bool is_main_part;
};

/* It has none of a block's contents. */
struct finding {
    enum finding_cause cause;
    enum verdict verdict;
    enum memory_kind kind;
    uint64_t bytes; /* resident, unless it is outside */
    uint64_t allocated_bytes;
    uint64_t count; /* of blocks, threads, classes or mappings, as the kind has it */
    struct identity owner;
    string_list path;

    /* Each cause has some of these. */
    const struct owner *root;    /* that holds it; or the stand-in for unreached blocks */
    struct tally total;          /* of what the root holds */
    bool is_part;                /* its root has other findings too */
    number_list field_steps;     /* where it was split off; the heaviest is first */
    uint32_t last_step;          /* of its path */
    bool has_weak_step;          /* in its path */
    uint32_t group;              /* of stacks or files: its number, from 1 */
    struct thread_group threads; /* whose stacks these are */
    struct identity files;       /* that are mapped, whoever holds them */
    uint64_t private_bytes;      /* of those files' pages, that the program has written to */
    uint64_t largest_bytes, largest_address; /* among anonymous mappings */
    const struct runtime_finding *of_runtime;
    struct pinned pinned;
    const struct outside_group *outside; /* NULL if it is resident */
    struct range static_data;

    uint64_t huge_zero_bytes; /* of its bytes, the zeros in sparse transparent huge pages */
    bool asks_for_huge;       /* the program has asked for those with madvise */

    uint32_t stack;       /* the recorded stack that has allocated most of it */
    uint64_t stack_bytes; /* how much of that is resident; 0 if there is no such stack */
};

/* One file that a managed object maps and only reads, as a JVM does with its own classes. */
static inline bool finding_is_small_cache(const struct finding *finding, uint64_t resident_bytes)
{
    return finding->cause == CAUSE_FILES && finding->root && finding->kind == KIND_FILE &&
           finding->files.kind == IDENTITY_FILES && finding->count == 1 &&
           !finding->private_bytes && finding->bytes < resident_bytes / 10;
}

/* What a runtime keeps for itself, at a size that is normal. Its objects are the program's loaded
 * code, of which a large application has much. */
static inline bool finding_is_runtimes_own(const struct finding *finding, uint64_t resident_bytes)
{
    uint64_t normal = memory_kind_has_objects(finding->kind) ? 512 * MIB : 64 * MIB;
    return finding->cause == CAUSE_OWNER && finding->root->rank == RANK_RUNTIME &&
           finding->bytes < MAX(normal, resident_bytes / 10);
}

/* Whether transparent huge pages are the main cause of its size. */
static inline bool finding_is_inflated(const struct finding *finding)
{
    return finding->huge_zero_bytes >= MAX(MIB, finding->bytes / 2);
}

/* As JSON spells it. */
static inline const char *finding_kind_name(const struct finding *finding)
{
    return finding->outside ? outside_kind_name(finding->outside->kind)
                            : memory_kind_name(finding->kind);
}

struct findings {
    VECTOR(struct finding) list; /* largest first, except that a leak can precede a fixed cost */
    string_list notes;           /* on the process as a whole */
    struct block_groups unreached;
    struct pinning pinning;
    runtime_finding_list of_runtime;
    struct map split_steps; /* the field steps of all findings */
    struct outside_subject outside_subject;
    outside_group_list outside_groups;
    struct map region_groups; /* from the start of a stack or a mapped file to its group's number */
};

/* The model has the ownership if any blocks are known and there was room for it. */
struct error *findings_init(struct findings *findings, struct model *model);
void findings_deinit(struct findings *findings);

/* The nearest of the findings' field steps at or above STEP, or 0. */
uint32_t findings_top_of(const struct findings *findings, const struct ownership *ownership,
                         uint32_t step);
bool findings_has_step(const struct findings *findings, const struct finding *finding,
                       const struct ownership *ownership, uint32_t step);

/* A finding without a path, on memory that OWNER holds. */
struct finding findings_describe_held(const struct ownership *ownership, const struct owner *owner,
                                      const struct tally *total);

/* The caller owns its owner and its path. */
struct finding findings_describe_outside(const struct outside_group *group);

/* The parts of findings_init, each in a file of parts/. The last five need the others. */
struct error *findings_add_heap(struct findings *findings, struct model *model);
void findings_add_owner(struct findings *findings, const struct model *model, uint32_t number);
void findings_add_groups(struct findings *findings, const struct model *model);
void findings_add_regions(struct findings *findings, const struct model *model);
void findings_add_rest(struct findings *findings, const struct model *model);
void findings_add_pins(struct findings *findings, const struct model *model);
void findings_add_outside(struct findings *findings, const struct model *model);
void findings_add_huge_pages(struct findings *findings, const struct model *model);
void findings_add_sites(struct findings *findings, const struct model *model);

#endif
