/* `sites` and `record`. */
#include "inspector/report/view.h"

/* "3.0 MiB", or "39.0 MiB resident (15.0 GiB allocated)". The caller frees it. */
static char *describe_bytes(const json_t *tally)
{
    uint64_t margin = get_number(tally, "margin_bytes");
    AUTO_FREE char *allocated =
        format_text("%s%s%s", get_size(tally, "bytes").text, margin ? " +/- " : "",
                    margin ? units_size(margin).text : "");
    return get_number(tally, "resident_bytes") < get_number(tally, "bytes") / 20 * 19
               ? format_text("%s resident (%s allocated)", get_size(tally, "resident_bytes").text,
                             allocated)
               : xstrdup(allocated);
}

static void print_site(const struct output *output, size_t number, const json_t *row)
{
    const char *kind = get_text(row, "kind");
    bool is_block = strcmp(kind, "block") == 0;
    AUTO_FREE char *bytes = describe_bytes(row), *name = view_site_name(row);
    view_print(
        output, STYLE_BOLD, "\n%zu. %s in %s, from %s\n", number, bytes,
        get_count(row, "blocks", is_block || strcmp(kind, "mapping") == 0 ? kind : "thread stack")
            .text,
        name);
    if (get_flag(row, "is_pool_chunk"))
        view_paragraph(output, 3,
                       "These are a pool's chunks. The callers that happened to open them are left "
                       "out, since many callers share each chunk. `why` shows who holds or has "
                       "lost the buffers in them.");
    view_recorded_stack(output, row);
}

static void print_sites(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"bytes", "ALLOCATED", CELL_SIZE, false},
        {"margin_bytes", "+/-", CELL_SIZE, true},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"name", "NAME", CELL_TEXT, false},
        {0},
    };
    AUTO_FREE char *bytes = describe_bytes(result->total);
    uint64_t sample = get_number(result->extras, "sample_bytes");
    bool has_paused = json_number_value(json_object_get(result->extras, "paused_seconds")) > 0;
    AUTO_FREE char *time = is_known(result->extras, "profile")
                               ? format_text("the %s heap", get_text(result->extras, "profile"))
                               : format_text(has_paused ? "%s of recording" : "the last %s",
                                             get_seconds(result->extras).text);
    if (!get_number(result->total, "blocks")) {
        view_paragraph(output, 0, "Nothing that was %s in %s is still in use.",
                       is_known(result->extras, "profile") ? "sampled" : "allocated", time);
        return;
    }
    view_paragraph(output, 0, "%s in %s was allocated in %s and is still in use.%s%s%s", bytes,
                   get_count(result->total, "blocks", "block").text, time,
                   sample ? " These are estimates, from one sample per " : "",
                   sample ? units_size(sample).text : "", sample ? "." : "");
    size_t index;
    const json_t *row = json_array_get(result->rows, 0);
    if (is_known(row, "name")) {
        view_table(output, result, columns, "smaller row");
        return;
    }
    json_array_foreach (result->rows, index, row)
        print_site(output, index + 1, row);
    view_omitted(output, result->omitted_rows, "smaller site");
}

static void print_record(const struct output *output, const struct result *result)
{
    const json_t *total = result->total;
    const char *state = get_text(result->extras, "state");
    uint64_t sample = get_number(result->extras, "sample_bytes");
    if (!is_known(result->extras, "seconds")) {
        view_paragraph(output, 0, "%s",
                       strcmp(state, "absent") == 0 ? "The process has no recorder."
                                                    : "The recorder has stopped.");
        return;
    }
    view_paragraph(
        output, 0,
        "%s%s%s, started %s ago. The recorder has %s. Its tables use %s, and may grow to %s.",
        strcmp(state, "paused") == 0 ? "Paused. It was recording" : "Recording",
        sample ? " one sample per " : " every block", sample ? units_size(sample).text : "",
        get_seconds(result->extras).text, get_count(total, "blocks", "live block").text,
        get_size(total, "bytes").text, get_size(total, "cap_bytes").text);
    if (get_number(total, "dropped_blocks"))
        view_paragraph(output, 0, "It could not record %s (%s in total).",
                       get_count(total, "dropped_blocks", "allocation").text,
                       get_size(total, "dropped_bytes").text);
    view_paragraph(
        output, 0,
        "`sites` shows which code allocated the blocks. `record stop` ends the recording.");
}

const struct view view_sites = {print_sites};
const struct view view_record = {print_record};
