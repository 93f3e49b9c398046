#include "inspector/findings/findings.h"

#include "base/units.h"
#include "inspector/findings/pools.h"
#include "inspector/findings/servers.h"

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {[VERDICT_LOST] = "lost",
                                        [VERDICT_HELD] = "held",
                                        [VERDICT_AWAITING_GC] = "awaiting-gc",
                                        [VERDICT_RETAINED] = "retained",
                                        [VERDICT_UNEXPLAINED] = "unexplained"};
    return names[verdict];
}

static void add_notes(struct findings *findings, const struct model *model)
{
    const struct regions *regions = model->regions;
    if (!model->snapshot->has_residency)
        string_list_add(
            &findings->notes,
            "A core does not tell what was resident. These figures count its pages that are not "
            "all zero, so they include swap. Files that are mapped read-only are left out.%s",
            model->recounted
                ? " Each used block counts in full, because the runtime zeroes its buffers."
                : "");
    if (runtimes_advice(&model->runtimes))
        string_list_add(&findings->notes, "%s", runtimes_advice(&model->runtimes));
    const char *server_advice = servers_advice(model->snapshot);
    if (server_advice)
        string_list_add(&findings->notes, "%s", server_advice);
    pools_add_note(model, &findings->notes);
    if (regions->hugetlb_bytes)
        string_list_add(&findings->notes,
                        "%s of the memory is in hugetlb pages, which `ps` and `top` leave out.",
                        units_size(regions->hugetlb_bytes).text);
}

static void add_runtime(struct findings *findings, const struct model *model)
{
    const struct regions *regions = model->regions;
    if (!regions->managed || !regions->managed->runtime->add_findings)
        return;
    const struct runtime_usage usage = {model->heap,
                                        &regions->runtime_areas,
                                        regions->ledger,
                                        regions->resident_bytes,
                                        regions->repeated_bytes,
                                        model->ownership ? model->ownership->references.heap
                                                         : NULL};
    regions->managed->runtime->add_findings(regions->managed, &usage, &findings->of_runtime,
                                            &findings->notes);
    VECTOR_EACH (each, &findings->of_runtime) {
        struct finding finding = {CAUSE_RUNTIME,
                                  VERDICT_HELD,
                                  each->kind,
                                  each->bytes,
                                  each->bytes,
                                  each->count,
                                  {IDENTITY_MANAGED, .name = xstrdup(each->owner)},
                                  .of_runtime = each};
        string_list_add(&finding.path, "%s", each->owner);
        VECTOR_PUSH(&findings->list, finding);
    }
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    order = order ? order : COMPARE(first->verdict, second->verdict);
    order = order ? order : COMPARE(first->cause, second->cause);
    if (!order && first->group)
        order = COMPARE(first->count, second->count);
    if (!order && first->cause == CAUSE_OWNER)
        order = strcmp(first->root->name, second->root->name);
    order = order ? order : identity_compare(&first->owner, &second->owner);
    return order ? order : COMPARE(first->last_step, second->last_step);
}

/* What a runtime needs for itself: its working memory, its classes, and files that it reads. */
static bool is_runtime_cost(const struct findings *findings, const struct finding *finding,
                            uint64_t resident_bytes, uint64_t young_bytes)
{
    switch (finding->cause) {
    case CAUSE_RUNTIME:
        return !finding->of_runtime->advice;
    case CAUSE_OWNER:
        return finding_is_runtimes_own(finding, resident_bytes) &&
               !memory_kind_has_objects(finding->kind);
    case CAUSE_FREE:
        return (findings->of_runtime.count || young_bytes) && finding->bytes < 32 * MIB;
    default:
        return finding_is_small_cache(finding, resident_bytes);
    }
}

/* What every such program has, whether it leaks or not: its code, or the room that a collector
 * needs. */
static bool is_usual_cost(const struct model *model, const struct finding *finding,
                          uint64_t young_bytes)
{
    if (young_bytes && finding->verdict == VERDICT_AWAITING_GC)
        return true;
    if (finding->outside)
        return outside_group_is_usual(finding->outside);
    /* A runtime's code may be most of a small process. */
    if (finding->cause == CAUSE_REST)
        return !memory_kind_has_objects(finding->kind) &&
               (2 * finding->bytes <= model->regions->resident_bytes ||
                (model->regions->managed && finding->owner.name));
    return finding->cause == CAUSE_GARBAGE || finding->cause == CAUSE_FREE_SPACE ||
           finding_is_runtimes_own(finding, model->regions->resident_bytes);
}

/* The size from which a leak goes before a usual cost. A collector's room can be many times what is
 * live, so it yields to a large owner, and to the owners that come near the first one. */
static uint64_t bytes_to_precede(const struct finding *cost, const struct finding *first,
                                 uint64_t young_bytes, const struct cgroup *cgroup)
{
    /* The kernel lets its caches grow while no limit is near. */
    bool is_idle_cache =
        cost->outside && cost->outside->is_of_cgroup && !cgroup_is_large_part(cgroup, cost->bytes);
    uint64_t bytes = cost->bytes / (is_idle_cache ? 32 : 4);
    if (cost->cause != CAUSE_REST)
        bytes = MIN(bytes - MIN(bytes, young_bytes / 4), MAX(cost->bytes / 16, 48 * MIB));
    return MAX(first != cost && first->root ? MIN(bytes, first->bytes / 8) : bytes, MIB);
}

/* A young leak goes before the usual costs that are not far larger. */
static void promote_leaks(struct findings *findings, const struct model *model)
{
    const struct managed_heap *objects =
        model->ownership ? model->ownership->references.heap : NULL;
    uint64_t resident_bytes = model->regions->resident_bytes;
    uint64_t young_bytes = objects ? objects->usage.young_bytes : 0;
    struct finding *list = findings->list.items;
    uint64_t least = 0;
    for (size_t first = 0, at = 0; at < findings->list.count; at++) {
        struct finding next = list[at];
        /* A healthy server's own structures reach a third of these. */
        if (is_runtime_cost(findings, &next, resident_bytes, young_bytes)) {
            least = MAX(least, next.bytes / 2);
            continue;
        }
        if (next.bytes < least)
            return;
        if (is_usual_cost(model, &next, young_bytes))
            continue;
        bool may_leak = next.root ? next.root->rank != RANK_RUNTIME
                                  : next.outside && identity_is_owner(&next.owner);
        if (at > first &&
            (!may_leak || next.bytes < bytes_to_precede(&list[first], list, young_bytes,
                                                        &model->snapshot->cgroup)))
            return;
        memmove(list + first + 1, list + first, (at - first) * sizeof *list);
        list[first++] = next;
    }
}

static void finding_deinit(struct finding *finding)
{
    identity_deinit(&finding->owner);
    identity_deinit(&finding->files);
    string_list_deinit(&finding->path);
    VECTOR_DEINIT(&finding->field_steps);
}

struct error *findings_init(struct findings *findings, struct model *model)
{
    *findings = (struct findings){0};
    TRY(findings_add_heap(findings, model));
    findings_add_groups(findings, model);
    findings_add_regions(findings, model);
    add_notes(findings, model);
    add_runtime(findings, model);
    findings_add_rest(findings, model);
    findings_add_pins(findings, model);
    findings_add_outside(findings, model);
    VECTOR_SORT(&findings->list, compare_findings);
    while (findings->list.count && !findings->list.items[findings->list.count - 1].bytes)
        finding_deinit(&findings->list.items[--findings->list.count]);
    promote_leaks(findings, model);
    findings_add_huge_pages(findings, model);
    findings_add_sites(findings, model);
    return NULL;
}

void findings_deinit(struct findings *findings)
{
    VECTOR_EACH (finding, &findings->list)
        finding_deinit(finding);
    VECTOR_EACH (each, &findings->of_runtime) {
        free(each->owner);
        free(each->summary);
        free(each->detail);
        free(each->advice);
    }
    VECTOR_DEINIT(&findings->list);
    VECTOR_DEINIT(&findings->of_runtime);
    string_list_deinit(&findings->notes);
    outside_groups_deinit(&findings->outside_groups);
    block_groups_deinit(&findings->unreached);
    pinning_deinit(&findings->pinning);
    map_deinit(&findings->region_groups);
    map_deinit(&findings->split_steps);
}
