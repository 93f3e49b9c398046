/* What the results on several processes have besides those on one. */
#include "inspector/report/view.h"

static struct short_text count_processes(size_t count)
{
    return units_of(count, count == 1 ? "process" : "processe");
}

void view_family_heading(const struct output *output, const struct result *result)
{
    const json_t *process = json_object_get(result->extras, "process");
    double pause = json_number_value(json_object_get(result->capture, "pause_ms"));
    view_print(output, STYLE_BOLD, "The %s of %s (pid %" PRIu64 ")",
               get_text(result->extras, "group"), get_text(process, "name"),
               get_number(process, "pid"));
    view_print(output, STYLE_PLAIN, ": %s. ",
               count_processes(json_array_size(json_object_get(result->extras, "processes"))).text);
    if (pause > 0)
        view_print(output, STYLE_PLAIN, "Paused one at a time, for up to %s.",
                   units_duration((uint64_t)(pause * MILLISECOND)).text);
    else
        view_print(output, STYLE_PLAIN, "Not paused.");
    view_print(output, STYLE_YELLOW, "%s\n", result->approximate ? " Approximate." : "");
}

void view_family_processes(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"private_bytes", "PRIVATE", CELL_SIZE, false},
        {"proportional_bytes", "PROPORTIONAL", CELL_SIZE, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"pid", "PID", CELL_ID, false},
        {"name", "PROCESS", CELL_TEXT, false},
        {0},
    };
    struct result table = {.rows = json_copy(json_object_get(result->extras, "processes"))};
    result_sort_rows(&table, "proportional_bytes");
    view_table(output, &table, columns, "row");
    json_decref(table.rows);
}

char *view_family_pids(const json_t *row)
{
    const json_t *pids = json_object_get(row, "pids"), *outlier = json_object_get(row, "outlier");
    size_t count = json_array_size(pids);
    if (count == 1)
        return format_text("pid %lld", json_integer_value(json_array_get(pids, 0)));
    if (!json_is_object(outlier))
        return xstrdup(count ? count_processes(count).text : "");
    return format_text("%s; %s in pid %" PRIu64, count_processes(count).text,
                       get_size(outlier, "bytes").text, get_number(outlier, "pid"));
}
