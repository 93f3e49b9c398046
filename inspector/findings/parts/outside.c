/* Findings on memory that is not in the resident set. They are no part of the ledger. */
#include "inspector/findings/findings.h"

struct finding findings_describe_outside(const struct outside_group *group)
{
    bool has_owner = !group->is_of_cgroup && group->kind <= OUTSIDE_PIPE;
    bool is_deleted = has_owner && group->largest->is_deleted;
    struct identity shown = {!has_owner   ? IDENTITY_OUTSIDE_REST
                             : is_deleted ? IDENTITY_DELETED_OUTSIDE
                                          : IDENTITY_OUTSIDE,
                             .name = outside_group_name(group)};
    struct finding finding = {CAUSE_OUTSIDE,
                              outside_group_is_unexplained(group) ? VERDICT_UNEXPLAINED
                                                                  : VERDICT_HELD,
                              .bytes = group->bytes,
                              .allocated_bytes = group->bytes,
                              .count = MAX(group->count, 1),
                              .owner = {shown.kind, .name = xstrdup(group->pattern)},
                              .outside = group};
    if (has_owner)
        VECTOR_PUSH(&finding.path, identity_name(&shown));
    return finding;
}

void findings_add_outside(struct findings *findings, const struct model *model)
{
    const struct snapshot *snapshot = model->snapshot;
    findings->outside_subject =
        (struct outside_subject){&snapshot->outside,
                                 &snapshot->cgroup,
                                 model->regions->resident_bytes,
                                 mapping_list_anonymous_bytes(&snapshot->mappings),
                                 model->regions->ledger[KIND_FILE],
                                 model->regions->ledger[KIND_JS_HEAP]};
    outside_groups_find(&findings->outside_subject, &findings->outside_groups);
    VECTOR_EACH (group, &findings->outside_groups)
        VECTOR_PUSH(&findings->list, findings_describe_outside(group));
}
