#include "inspector/analysis/findings.h"

#include "base/units.h"
#include "inspector/analysis/runtime.h"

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
            regions->jvm ? " Since a JVM zeroes its buffers, each used block counts in full." : "");
    uint64_t modules = 0;
    VECTOR_EACH (region, &regions->list)
        if (region->role == ROLE_MODULE && region->kind == KIND_FILE)
            modules += region->resident_bytes -
                       MIN(region->resident_bytes, region->mapping->anonymous_bytes);
    if (modules > regions->resident_bytes / 2 && model->snapshot->has_residency)
        string_list_add(&findings->notes,
                        "Most of it, %s, is the program and its libraries. The kernel shares such "
                        "pages between processes and can drop them; `modules` lists them.",
                        units_size(modules).text);
    if (findings->runtime_advice)
        string_list_add(&findings->notes, "%s", findings->runtime_advice);
    const char *server_advice = runtime_server_advice(model->snapshot);
    if (server_advice)
        string_list_add(&findings->notes, "%s", server_advice);
    if (regions->hugetlb_bytes)
        string_list_add(&findings->notes,
                        "%s of it is in hugetlb pages, which `ps` and `top` leave out.",
                        units_size(regions->hugetlb_bytes).text);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : strcmp(first->summary, second->summary);
}

static void finding_deinit(struct finding *finding)
{
    free(finding->owner);
    string_list_deinit(&finding->path);
    free(finding->summary);
    free(finding->detail);
    free(finding->advice);
}

struct error *findings_init(struct findings *findings, struct model *model)
{
    const struct runtime *runtime = model->regions->jvm ? NULL : runtime_find(model->snapshot);
    *findings = (struct findings){.runtime_advice = runtime ? runtime->heap_advice : NULL};
    TRY(findings_add_heap(findings, model));
    findings_add_groups(findings, model);
    findings_add_regions(findings, model);
    add_notes(findings, model);
    findings_add_jvm(findings, model);
    VECTOR_SORT(&findings->list, compare_findings);
    while (findings->list.count && !findings->list.items[findings->list.count - 1].bytes)
        finding_deinit(&findings->list.items[--findings->list.count]);
    findings_add_sites(findings, model);
    return NULL;
}

void findings_deinit(struct findings *findings)
{
    VECTOR_EACH (finding, &findings->list)
        finding_deinit(finding);
    VECTOR_DEINIT(&findings->list);
    string_list_deinit(&findings->notes);
    tracking_deinit(&findings->tracking);
    map_deinit(&findings->region_groups);
}
