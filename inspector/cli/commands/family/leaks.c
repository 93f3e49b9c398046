/* `leaks` on a family. */
#include "inspector/cli/commands/family/survey.h"

static void describe_leak(const struct survey *survey, size_t number, json_t *row)
{
    const struct family *family = &survey->family;
    const struct summed_leak *sum = &family->leaks.list.items[number];
    describe_counts(&sum->counts, true, row);
    if (sum->counts.size)
        put_number(row, "size", sum->counts.size);
    else
        put_unknown(row, "size");
    if (number < survey->leaks.count && survey->leaks.items[number].row)
        json_object_update(row, survey->leaks.items[number].row);
    put_text(row, "type", sum->type);
    put_address(row, "example", sum->counts.example);
    put_number(row, "example_pid", (uint64_t)family->members.items[sum->example].pid);
    put_text(row, "verdict", sum->is_proven ? "lost" : "unexplained");
    survey_describe_portions(family, &sum->portions, false, row);
}

struct error *command_family_leaks(const struct request *request, struct result *result)
{
    const struct survey *survey;
    TRY(survey_require(request, &survey));
    const struct summed_leaks *sums = &survey->family.leaks;
    result->view = &view_leaks;
    result->topics |= TOPIC_LOSS | TOPIC_ALL_LOSS;
    result->approximate = sums->is_unproven;
    survey_describe_allocator(survey, survey->family.has_owners, result);
    survey_describe(request, &survey->family, result);
    if (!survey->family.has_owners)
        return NULL;
    describe_counts(&sums->lost, true, result->total);
    const char *key;
    const json_t *value;
    if (!sums->is_counted)
        json_object_foreach (result->total, key, value)
            put_unknown(result->total, key);
    put_number(result->total, "unexplained_blocks", sums->unexplained_blocks);
    put_number(result->total, "unexplained_bytes", sums->unexplained_bytes);
    put_number(result->total, "unwalked_bytes", sums->unwalked_bytes);
    for (size_t i = 0; i < sums->list.count; i++)
        describe_leak(survey, i, result_add_row(result));
    result_sort_rows(result, "bytes");
    return NULL;
}
