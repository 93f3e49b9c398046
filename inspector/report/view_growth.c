/* `diff`, `watch`, `save` and `report`. */
#include "inspector/report/view.h"

static void print_part(const struct output *output, const struct result *result, const char *by,
                       const char *heading)
{
    const struct column columns[] = {
        {"bytes", "GROWTH", CELL_CHANGE, false},
        {"bytes_per_second", "PER SECOND", CELL_CHANGE, true},
        {"before_bytes", "BEFORE", CELL_SIZE, false},
        {"after_bytes", "AFTER", CELL_SIZE, false},
        {"verdict", "VERDICT", CELL_TEXT, true},
        {"name", heading, CELL_TEXT, false},
        {0},
    };
    struct result part;
    result_init(&part, result->command);
    size_t index;
    json_t *row;
    json_array_foreach (result->rows, index, row)
        if (strcmp(get_text(row, "by"), by) == 0)
            json_array_append(part.rows, row);
    view_table(output, &part, columns, "row");
    result_deinit(&part);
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
    print_part(output, result, "owner", "OWNER");
    print_part(output, result, "field", "FIELD");
    print_part(output, result, "site", "ALLOCATED BY");
    print_part(output, result, "type", "TYPE");
    print_part(output, result, "kind", "KIND");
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
