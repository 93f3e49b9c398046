/*
 * Several processes as one. They are read one at a time, a parent before its children, and only the
 * sums outlive each snapshot. A page or a block that several have counts for the first.
 */
#ifndef INSPECTOR_FINDINGS_FAMILY_FAMILY_H
#define INSPECTOR_FINDINGS_FAMILY_FAMILY_H

#include "inspector/findings/family/sum_findings.h"
#include "inspector/findings/family/sum_leaks.h"
#include "inspector/findings/family/sum_outside.h"
#include "inspector/findings/family/sum_paths.h"
#include "inspector/findings/objects.h"
#include "inspector/target/family/counted_pages.h"
#include "inspector/target/family/relatives.h"
#include "inspector/target/options.h"

enum member_state { MEMBER_READ, MEMBER_LEFT_OUT, MEMBER_EXITED, MEMBER_FAILED };

struct member {
    pid_t pid;
    const char *name;
    enum member_state state;
    char *reason; /* why it was not read; else NULL */
    struct footprint footprint;
    uint64_t threads;
    doubt_list doubts;
    struct inheritance inheritance; /* until the family is read */
};

/* Whoever wants sentences or frames must make them while the process's snapshot exists. */
struct family_witness {
    void *context;
    void (*see_process)(void *context, struct model *model);
    /* These are called for each process that has more of a sum than all before it. */
    void (*see_finding)(void *context, uint32_t number, struct model *model,
                        const struct findings *findings, const struct finding *finding);
    void (*see_leak)(void *context, uint32_t number, struct model *model,
                     const struct block_group *group);
};

struct family {
    pid_t target;
    struct relatives relatives;
    VECTOR(struct member) members; /* in the order of the relatives */
    size_t read_count;
    uint64_t taken, longest_pause;
    enum capture_method method; /* of the process with that pause */
    struct cgroup cgroup;
    struct counted_pages pages;
    uint64_t ledger[KIND_COUNT], bytes, huge_bytes, swapped_bytes;
    struct objects_usage objects; /* not known unless it is for every heap of objects */
    bool has_unfollowed_objects;
    string_list notes;
    const char *fork_advice; /* of a runtime; may be NULL */

    struct summed_findings findings;
    struct summed_paths paths;
    struct summed_leaks leaks;
    struct summed_outside outside;
    bool has_owners; /* of some process */
};

struct family_request {
    const struct process *target;
    enum process_group group;
    const struct capture_options *options;
    struct block_filter leaks; /* which sizes and types to count */
    struct family_witness witness;
};

void family_deinit(struct family *family);

/* Initializes FAMILY and reads each member. It fails only if none can be read, or on Ctrl-C.
 * Deinitialize FAMILY even then. */
struct error *family_read(struct family *family, const struct family_request *request);

/* The same for the ledger alone, as quick_ledger.h gives it. This stops no process. */
struct error *family_glance(struct family *family, const struct family_request *request);

/* Appends each warning once, with the processes that it is about. Returns whether an answer on
 * these topics is approximate. */
bool family_warn(const struct family *family, unsigned topics, string_list *warnings);

#endif
