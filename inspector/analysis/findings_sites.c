/* Gives each finding the recorded stack that has allocated most of it. */
#include "base/text.h"
#include "inspector/analysis/census.h"
#include "inspector/analysis/findings.h"
#include "inspector/analysis/sites.h"

/* Resident bytes by finding and stack. */
struct votes {
    struct findings *findings;
    struct map indexes;
    VECTOR(double) bytes;
};

static void vote(struct votes *votes, uint32_t number, uint32_t stack, double bytes)
{
    if (number == MAP_ABSENT)
        return;
    uint64_t key = (uint64_t)number << 32 | stack;
    uint32_t index = map_get(&votes->indexes, key);
    if (index == MAP_ABSENT) {
        map_put(&votes->indexes, key, index = (uint32_t)votes->bytes.count);
        VECTOR_PUSH(&votes->bytes, 0);
    }
    struct finding *finding = &votes->findings->list.items[number];
    if ((votes->bytes.items[index] += bytes) > (double)finding->stack_bytes) {
        finding->stack_bytes = (uint64_t)votes->bytes.items[index];
        finding->stack = stack;
    }
}

static uint32_t first_of_kind(const struct findings *findings, enum memory_kind kind)
{
    VECTOR_EACH (finding, &findings->list)
        if (finding->kind == kind &&
            (kind != KIND_ANONYMOUS || finding->verdict == VERDICT_UNEXPLAINED))
            return (uint32_t)(finding - findings->list.items);
    return MAP_ABSENT;
}

/* The sentence that asks for a recording gives way to one that points at it. */
static void advise_sites(struct finding *finding)
{
    const char *advice = finding->advice, *start = strstr(advice, "`record --for");
    const char *end = start ? strstr(start, ". ") : NULL;
    while (start && start > advice && !(start - advice >= 2 && starts_with(start - 2, ". ")))
        start--;
    char *text = format_text("%.*s%s`sites` shows that stack, and any others.%s",
                             (int)(start ? (size_t)(start - advice) : strlen(advice)), advice,
                             start ? "" : " ", end ? end + 1 : "");
    free(finding->advice);
    finding->advice = text;
}

void findings_add_sites(struct findings *findings, const struct model *model)
{
    const struct recording *recording = model->recording;
    if (!recording)
        return;
    struct votes votes = {.findings = findings};
    CLEANUP(map_deinit) struct map by_subject = {0};
    for (uint32_t i = 0; i < findings->list.count; i++)
        map_put(&by_subject, findings->list.items[i].subject, i);
    uint32_t anonymous = first_of_kind(findings, KIND_ANONYMOUS);
    uint32_t metaspace = first_of_kind(findings, KIND_JVM_METASPACE);

    site_group_list groups = {0};
    sites_count(model, &(struct site_filter){.with_owners = model->ownership}, &groups);
    VECTOR_EACH (group, &groups) {
        const struct recorded_site *site = &recording->sites.items[group->site];
        if (site->kind == RECORDER_BLOCK)
            vote(&votes,
                 group->owner != ANY_OWNER ? map_get(&by_subject, SUBJECT_OWNER(group->owner))
                                           : anonymous,
                 site->stack, group->tally.resident_bytes);
    }
    struct graph_reader reader = {0};
    if (model->ownership)
        reader = graph_reader_begin(&model->ownership->graph);
    const struct allocations *lists[] = {&recording->mappings, &recording->threads};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        VECTOR_EACH (allocation, lists[i]) {
            const struct region *region =
                RANGE_FIND(&model->regions->list, allocation->range.end - 1);
            if (!region)
                continue;
            uint32_t owner =
                model->ownership ? sites_owner_of(model, &reader, allocation) : ANY_OWNER;
            uint32_t group = map_get(&findings->region_groups, region->range.start);
            vote(&votes,
                 group != MAP_ABSENT                  ? map_get(&by_subject, SUBJECT_GROUP(group))
                 : region->kind == KIND_JVM_METASPACE ? metaspace
                 : region->kind != KIND_ANONYMOUS     ? MAP_ABSENT
                 : owner != ANY_OWNER                 ? map_get(&by_subject, SUBJECT_OWNER(owner))
                                                      : anonymous,
                 recording->sites.items[allocation->site].stack,
                 (double)snapshot_resident_bytes(model->snapshot, allocation->range));
        }
    }
    VECTOR_EACH (finding, &findings->list)
        if (finding->stack_bytes)
            advise_sites(finding);
    VECTOR_DEINIT(&groups);
    VECTOR_DEINIT(&votes.bytes);
    map_deinit(&votes.indexes);
}
