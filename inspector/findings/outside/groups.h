/*
 * Outside memory as a few groups, each of which is one finding. This needs no model, so it serves
 * for one process, and for the joined objects of several.
 */
#ifndef INSPECTOR_FINDINGS_OUTSIDE_GROUPS_H
#define INSPECTOR_FINDINGS_OUTSIDE_GROUPS_H

#include "inspector/target/outside.h"
#include "inspector/target/system/cgroup.h"

/* What is being explained. */
struct outside_subject {
    const struct outside *outside;
    const struct cgroup *cgroup;
    uint64_t resident_bytes, anonymous_bytes;
    uint64_t file_bytes;      /* the part of the resident bytes that is page cache */
    uint64_t scattered_bytes; /* the part that a runtime maps in small pieces at random places */
};

enum oom_risk { OOM_NO, OOM_YES, OOM_UNKNOWN };

struct outside_group {
    enum outside_kind kind;
    bool is_of_cgroup; /* it is what the objects leave of a cgroup's counter, and has no objects */
    char *pattern;     /* the same in two snapshots; a star stands for what differs */
    bool is_uniform;   /* all objects have the name of the largest */
    const struct outside_object *largest;
    uint64_t bytes, count;
    uint64_t unsent_bytes, mapped_count;
    number_list objects;     /* their places among the subject's */
    number_list descriptors; /* sorted */
};

typedef VECTOR(struct outside_group) outside_group_list;

/* Lists the groups that are large enough to be findings. They point into the subject's objects. */
void outside_groups_find(const struct outside_subject *subject, outside_group_list *out);
void outside_groups_deinit(outside_group_list *groups);

/* The part of outside_groups_find that is in of_cgroup.c. */
void outside_groups_add_cgroup(const struct outside_subject *subject, outside_group_list *out);

static inline const char *outside_group_name(const struct outside_group *group)
{
    return group->is_uniform ? group->largest->name : group->pattern;
}

enum oom_risk outside_group_risk(const struct outside_group *group, const struct cgroup *cgroup);

/* Whether a healthy program has it too, so that a leak may come before it. */
bool outside_group_is_usual(const struct outside_group *group);

/* Whether whymem cannot tell what the memory is for. */
static inline bool outside_group_is_unexplained(const struct outside_group *group)
{
    return group->kind == OUTSIDE_KERNEL ||
           (group->is_of_cgroup && outside_kind_is_tmpfs(group->kind));
}

#endif
