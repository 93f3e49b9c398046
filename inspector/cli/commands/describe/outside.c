#include "inspector/cli/commands/describe/outside.h"

json_t *describe_outside(const struct outside *outside)
{
    if (!outside->is_known)
        return json_null();
    json_t *object = json_object();
    for (enum outside_kind kind = 0; kind < OUTSIDE_OBJECT_KINDS; kind++) {
        uint64_t bytes = outside_total(outside, kind);
        if (!bytes && ((kind == OUTSIDE_SOCKET && outside->unmeasured_sockets) ||
                       (kind == OUTSIDE_PIPE && outside->unmeasured_pipes)))
            put_unknown(object, outside_kind_name(kind));
        else
            put_number(object, outside_kind_name(kind), bytes);
    }
    return object;
}

void describe_outside_group(const struct outside_group *group, const struct cgroup *cgroup,
                            json_t *row)
{
    enum { MAX_DESCRIPTORS = 1000 };
    enum oom_risk risk = outside_group_risk(group, cgroup);
    put_text(row, "scope", group->is_of_cgroup ? "cgroup" : "process");
    if (risk == OOM_UNKNOWN)
        put_unknown(row, "can_cause_oom");
    else
        put_flag(row, "can_cause_oom", risk == OOM_YES);
    json_t *descriptors = json_array();
    for (size_t i = 0; i < MIN(group->descriptors.count, MAX_DESCRIPTORS); i++)
        json_array_append_new(descriptors, json_integer((json_int_t)group->descriptors.items[i]));
    json_object_set_new(row, "descriptors", descriptors);
}
