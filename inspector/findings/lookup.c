#include "inspector/findings/lookup.h"

#include "base/text.h"
#include "base/units.h"
#include "inspector/findings/objects.h"

static bool is_printed_as(const char *name, const char *text)
{
    AUTO_FREE char *printed = name ? text_printable(name) : NULL;
    return name && (strcmp(name, text) == 0 || strcmp(printed, text) == 0);
}

static void take_finding(struct lookup *lookup, const struct ownership *ownership,
                         const struct finding *finding)
{
    lookup->finding = finding;
    if (finding->field_steps.count == 1)
        lookup->step = (uint32_t)finding->field_steps.items[0];
    else if (finding->cause == CAUSE_OWNER)
        lookup->step = path_tree_root_of((uint32_t)(finding->root - ownership->roots.owners.items));
}

static struct error *find_by_number(struct lookup *lookup, const struct ownership *ownership,
                                    const char *text)
{
    uint64_t number = strtoull(text, NULL, 10);
    if (!number || number > lookup->findings.list.count)
        return error_create(ERROR_FAILED, "there is no finding %s. `why --top 0` lists all %s",
                            text, units_count(lookup->findings.list.count).text);
    take_finding(lookup, ownership, &lookup->findings.list.items[number - 1]);
    return NULL;
}

static bool find_by_finding(struct lookup *lookup, const struct ownership *ownership,
                            const char *text)
{
    VECTOR_EACH (finding, &lookup->findings.list) {
        AUTO_FREE char *name = identity_name(&finding->owner);
        if (is_printed_as(name, text) ||
            (finding->path.count && is_printed_as(finding->path.items[0], text))) {
            take_finding(lookup, ownership, finding);
            return true;
        }
    }
    return false;
}

static bool is_step_named(const struct ownership *ownership, const struct path_step *step,
                          const char *text)
{
    const struct types *types = ownership->types;
    AUTO_FREE char *label = path_tree_label(&ownership->path_tree, step, types);
    return is_printed_as(label, text) || is_printed_as(types_name(types, step->key.type), text);
}

/* The heaviest step of that name. */
static uint32_t find_step(const struct ownership *ownership, const char *text)
{
    const struct path_step *steps = ownership->path_tree.list.items;
    uint32_t best = 0;
    uint64_t most = 0;
    for (uint32_t at = 1; at < ownership->path_tree.list.count; at++)
        if (steps[at].depth && steps[at].total.bytes > most &&
            steps[at].owner != ownership->lost_owner && is_step_named(ownership, &steps[at], text))
            most = steps[best = at].total.bytes;
    return best;
}

/* The step that has most bytes in objects of that type. */
static uint32_t find_objects(const struct ownership *ownership, const char *type)
{
    const struct managed_heap *heap = ownership->references.heap;
    const struct managed_group *best = NULL;
    if (!heap)
        return 0;
    VECTOR_EACH (group, &heap->groups)
        if ((!best || group->bytes > best->bytes) &&
            objects_match_type(group->type, type) >= TYPE_MATCH_SHORT)
            best = group;
    return best ? ownership->claims->steps.items[best->step].path_step : 0;
}

struct error *lookup_init(struct lookup *lookup, struct model *model, const char *text)
{
    const struct ownership *ownership = model->ownership;
    bool is_number = *text && !text[strspn(text, "0123456789")];
    uint32_t owner;
    *lookup = (struct lookup){0};
    if (is_number || !ownership_has_owner_named(ownership, text)) {
        TRY(findings_init(&lookup->findings, model));
        if (is_number)
            return find_by_number(lookup, ownership, text);
        if (find_by_finding(lookup, ownership, text) ||
            (lookup->step = find_step(ownership, text)) ||
            (lookup->step = find_objects(ownership, text)))
            return NULL;
    }
    TRY(ownership_find_owner(ownership, text, &owner));
    lookup->step = path_tree_root_of(owner);
    return NULL;
}

void lookup_deinit(struct lookup *lookup)
{
    findings_deinit(&lookup->findings);
}
