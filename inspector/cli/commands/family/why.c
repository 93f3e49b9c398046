/* `why` on a family. */
#include "inspector/cli/commands/why.h"
#include "inspector/cli/commands/objects.h"

#include "inspector/cli/commands/describe/cgroup.h"
#include "inspector/cli/commands/describe/outside.h"
#include "inspector/cli/commands/family/survey.h"

static void put_owner(const struct summed_finding *sum, json_t *row)
{
    AUTO_FREE char *owner = identity_is_owner(&sum->owner) ? identity_name(&sum->owner) : NULL;
    put_text(row, "owner", owner);
    put_texts(row, "path", &sum->path);
}

/* The sum's path may be that of a worker's own data, which is not what the workers inherited. */
static void put_copied_owner(const struct summed_finding *sum, json_t *row)
{
    struct summed_finding shown = *sum;
    if (sum->example != sum->portions.items[0].member)
        shown.path.count = MIN(shown.path.count, 1);
    put_owner(&shown, row);
}

/* Its owner is the one whose data is on most of the copies. */
static void describe_copies(const struct family *family, json_t *row)
{
    enum { MAX_LISTED = 10 };
    summed_finding_list copied = {0};
    json_t *list = json_array();
    family_list_copied(family, &copied);
    for (size_t i = 0; i < MIN(copied.count, MAX_LISTED); i++) {
        json_t *object = json_object();
        put_copied_owner(&copied.items[i], object);
        put_text(object, "kind", memory_kind_name(copied.items[i].kind));
        put_number(object, "bytes", copied.items[i].copied_bytes);
        json_array_append_new(list, object);
        if (!i)
            put_copied_owner(&copied.items[i], row);
    }
    json_object_set_new(row, "unshared", list);
    VECTOR_DEINIT(&copied);
}

static void describe_sum(const struct survey *survey, const struct summed_finding *sum, json_t *row)
{
    CLEANUP(wording_deinit) struct wording wording = {0};
    put_text(row, "verdict", verdict_name(sum->verdict));
    put_text(row, "kind", memory_kind_name(sum->kind));
    put_flag(row, "resident", !sum->outside);
    if (sum->outside) {
        put_text(row, "kind", outside_kind_name(sum->outside->kind));
        put_owner(sum, row);
        describe_outside_group(sum->outside, &survey->family.cgroup, row);
    } else if (sum->owner.kind == IDENTITY_UNSHARED) {
        describe_copies(&survey->family, row);
    } else {
        const struct example *example = &survey->findings.items[sum->number];
        json_object_update(row, example->row);
        wording.summary = xstrdup(example->wording.summary);
        wording.is_harmless = example->wording.is_harmless;
        string_list_merge(&wording.detail, &example->wording.detail);
        string_list_merge(&wording.advice, &example->wording.advice);
    }
    if (sum->portions.count && sum->owner.kind != IDENTITY_UNSHARED)
        put_number(row, "example_pid", (uint64_t)survey->family.members.items[sum->example].pid);
    put_number(row, "huge_zero_bytes", sum->huge_zero_bytes);
    put_number(row, "bytes", sum->bytes);
    put_number(row, "allocated_bytes", sum->allocated_bytes);
    put_number(row, "count", sum->count);
    put_number(row, "object_bytes", sum->object_bytes);
    if (is_known(row, "site_bytes"))
        put_number(row, "site_bytes", MIN(get_number(row, "site_bytes"), sum->bytes));
    family_word_finding(&survey->family, sum, &wording);
    why_describe_wording(&wording, row);
    survey_describe_portions(&survey->family, &sum->portions, summed_finding_is_common(sum), row);
}

struct error *command_family_why(const struct request *request, struct result *result)
{
    const struct survey *survey;
    TRY(survey_require(request, &survey));
    const struct family *family = &survey->family;
    struct footprint all = {0};
    VECTOR_EACH (member, &family->members) {
        all.proportional_bytes += member->footprint.proportional_bytes;
        all.private_bytes += member->footprint.private_bytes;
    }
    result->view = &view_why;
    json_object_set(result->extras, "process", survey->process);
    put_unknown(result->extras, "crash");
    put_number(result->total, "bytes", family->bytes);
    put_number(result->total, "swapped_bytes", family->swapped_bytes);
    put_number(result->total, "huge_bytes", family->huge_bytes);
    put_number(result->total, "anonymous_bytes", family->pages.anonymous_bytes);
    put_number(result->total, "proportional_bytes", all.proportional_bytes);
    put_number(result->total, "private_bytes", all.private_bytes);
    why_describe_ledger(family->ledger, result->extras);
    json_object_set_new(result->extras, "heap_usage", describe_heap_usage(family->objects));
    json_object_set_new(
        result->extras, "cgroup",
        describe_cgroup(&family->cgroup, family->pages.anonymous_bytes, &family->outside.all));
    json_object_set_new(result->extras, "outside", describe_outside(&family->outside.all));
    put_texts(result->extras, "notes", &family->notes);
    VECTOR_EACH (sum, &family->findings.list)
        if (sum->bytes)
            describe_sum(survey, sum, result_add_row(result));
    survey_describe(request, family, result);
    return NULL;
}
