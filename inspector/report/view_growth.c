/* `diff`, `watch`, `save` and `report`. */
#include "inspector/report/view.h"

static void print_part(const struct output *output, const struct result *result, const char *by,
                       bool is_resident, const char *heading)
{
    const struct column columns[] = {
        {"bytes", "GROWTH", CELL_CHANGE, false},
        {"bytes_per_second", "PER SECOND", CELL_CHANGE, true},
        {"before_bytes", "BEFORE", CELL_SIZE, false},
        {"after_bytes", "AFTER", CELL_SIZE, false},
        {"verdict", "VERDICT", CELL_TEXT, true},
        {"pids", "IN", CELL_PIDS, true},
        {"name", heading, CELL_TEXT, false},
        {0},
    };
    struct result part;
    result_init(&part, result->command);
    size_t index;
    json_t *row;
    json_array_foreach (result->rows, index, row)
        if (strcmp(get_text(row, "by"), by) == 0 && get_flag(row, "resident") == is_resident)
            json_array_append(part.rows, row);
    view_table(output, &part, columns, "row");
    result_deinit(&part);
}

static struct short_text time_to_limit(const json_t *cgroup)
{
    double seconds = json_number_value(json_object_get(cgroup, "seconds_to_limit"));
    return units_duration((uint64_t)(MIN(seconds, 1e9) * SECOND));
}

static void print_trend(const struct output *output, const json_t *cgroup)
{
    if (is_known(cgroup, "seconds_to_limit"))
        view_paragraph(output, 0,
                       "Its cgroup grows by %s per second. At this rate it reaches its limit of %s "
                       "in about %s.",
                       get_size(cgroup, "bytes_per_second").text,
                       get_size(cgroup, "limit_bytes").text, time_to_limit(cgroup).text);
    else if (is_known(cgroup, "limit_bytes"))
        view_paragraph(output, 0, "Its cgroup has %s left before its limit of %s.",
                       get_size(cgroup, "headroom_bytes").text,
                       get_size(cgroup, "limit_bytes").text);
}

static void print_diff(const struct output *output, const struct result *result)
{
    const json_t *total = result->total;
    view_print(output, STYLE_BOLD, "Resident memory: %s, from %s to %s",
               units_change((int64_t)get_number(total, "bytes")).text,
               get_size(total, "before_bytes").text, get_size(total, "after_bytes").text);
    if (is_known(total, "bytes_per_second"))
        view_print(output, STYLE_PLAIN, " in %s (%s per second)", get_seconds(result->extras).text,
                   units_change((int64_t)get_number(total, "bytes_per_second")).text);
    view_print(output, STYLE_PLAIN, ".\n");
    const json_t *outside = json_object_get(result->extras, "outside_total");
    int64_t change = (int64_t)get_number(outside, "bytes");
    bool shows_outside = llabs(change) >= 256 << 10 &&
                         llabs(change) > llabs((int64_t)get_number(total, "bytes")) / 50;
    if (shows_outside)
        view_print(output, STYLE_BOLD, "Outside the resident set: %s, from %s to %s.\n",
                   units_change(change).text, get_size(outside, "before_bytes").text,
                   get_size(outside, "after_bytes").text);
    print_trend(output, json_object_get(result->extras, "cgroup"));
    print_part(output, result, "owner", true, "OWNER");
    print_part(output, result, "owner", false, "NOT RESIDENT");
    print_part(output, result, "field", true, "FIELD");
    print_part(output, result, "site", true, "ALLOCATED BY");
    print_part(output, result, "type", true, "TYPE");
    print_part(output, result, "kind", true, "KIND");
    if (shows_outside)
        print_part(output, result, "kind", false, "KIND, NOT RESIDENT");
}

static void print_watch(const struct output *output, const struct result *result)
{
    const char *kind;
    const json_t *bytes;
    view_print(output, STYLE_FAINT, "%.8s ",
               get_text(result->extras, "time") + strlen("YYYY-MM-DDT"));
    view_print(output, STYLE_BOLD, "%10s %11s", get_size(result->total, "bytes").text,
               units_change((int64_t)get_number(result->total, "growth_bytes")).text);
    json_object_foreach (json_object_get(result->extras, "ledger"), kind, bytes)
        if (json_integer_value(bytes))
            view_print(output, STYLE_PLAIN, "  %s %s", kind,
                       units_size((uint64_t)json_integer_value(bytes)).text);
    if (is_known(result->extras, "heap_usage"))
        view_print(output, STYLE_PLAIN, "  (live objects %s)",
                   get_size(json_object_get(result->extras, "heap_usage"), "live_bytes").text);
    if (get_number(result->total, "swapped_bytes"))
        view_print(output, STYLE_PLAIN, "  (swap %s)",
                   get_size(result->total, "swapped_bytes").text);
    uint64_t least = MAX(256 * KIB, get_number(result->total, "bytes") / 50);
    json_object_foreach (json_object_get(result->extras, "outside"), kind, bytes)
        if ((uint64_t)json_integer_value(bytes) >= least && strcmp(kind, "swap") != 0)
            view_print(output, STYLE_PLAIN, "  (%s %s)", kind,
                       units_size((uint64_t)json_integer_value(bytes)).text);
    const json_t *cgroup = json_object_get(result->extras, "cgroup");
    if (is_known(cgroup, "seconds_to_limit"))
        view_print(output, STYLE_YELLOW, "  limit in about %s", time_to_limit(cgroup).text);
    view_print(output, STYLE_YELLOW, "%s\n",
               get_flag(result->extras, "above") ? "  above the threshold" : "");
}

static void print_save(const struct output *output, const struct result *result)
{
    view_paragraph(
        output, 0,
        "Saved %s: %s on disk. It contains the process's data, so only its owner can read it.",
        get_text(result->extras, "file"), get_size(result->total, "bytes").text);
}

static void print_report(const struct output *output, const struct result *result)
{
    view_paragraph(output, 0, "Wrote %s. It opens offline, and includes no memory contents.",
                   get_text(result->extras, "file"));
}

const struct view view_diff = {print_diff};
const struct view view_watch = {print_watch};
const struct view view_save = {print_save};
const struct view view_report = {print_report};
