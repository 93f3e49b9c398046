/* `who` and `dump`. */
#include "base/progress.h"
#include "inspector/report/view.h"

static void print_field(const struct output *output, const char *name, const char *value)
{
    if (!value)
        return;
    view_print(output, STYLE_BOLD, "%-10s", name);
    view_print(output, STYLE_PLAIN, "%s\n", value);
}

static void print_object(const struct output *output, const json_t *object)
{
    size_t index;
    const json_t *field;
    if (!json_is_object(object))
        return;
    AUTO_FREE char *text =
        format_text("%s at %s, %s", get_text(object, "type"), get_text(object, "address"),
                    get_count(object, "size", "byte").text);
    print_field(output, "Object", text);
    json_array_foreach (json_object_get(object, "fields"), index, field) {
        AUTO_FREE char *offset = format_text("+%" PRIu64, get_number(field, "offset"));
        view_print(output, STYLE_PLAIN, "  %-8s%s = %s\n", is_known(field, "offset") ? offset : "",
                   get_text(field, "name"), get_text(field, "value"));
    }
}

static void print_who(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"address", "POINTER AT", CELL_ADDRESS, false}, {"value", "VALUE", CELL_ADDRESS, false},
        {"where", "WHICH IS", CELL_TEXT, false},        {"field", "FIELD", CELL_TEXT, true},
        {"owner", "OWNER", CELL_TEXT, false},           {0},
    };
    const json_t *facts = result->extras, *region = json_object_get(facts, "region");
    const json_t *block = json_object_get(facts, "block"), *holds = json_object_get(facts, "holds");
    AUTO_FREE char *heading =
        format_text("%s: %s", get_text(facts, "address"), get_text(facts, "description"));
    AUTO_FREE char *place =
        format_text("%s-%s %s, %s", get_text(region, "start"), get_text(region, "end"),
                    get_text(region, "permissions"), get_text(region, "label"));
    AUTO_FREE char *path = view_path(json_object_get(facts, "path"), 0, true);
    print_field(output, "Address", heading);
    print_field(output, "Region", place);
    if (is_known(facts, "block")) {
        AUTO_FREE char *text =
            format_text("%s, %s, %s resident, %s", get_text(block, "address"),
                        get_count(block, "size", "byte").text,
                        get_size(block, "resident_bytes").text, get_text(block, "state"));
        print_field(output, "Block", text);
        print_field(output, "Type", get_text(block, "type"));
    }
    print_field(output, "Field", get_text(facts, "field"));
    print_object(output, json_object_get(facts, "object"));
    print_field(output, "Verdict", get_text(facts, "verdict"));
    print_field(output, "Path", *path ? path : NULL);
    print_field(output, "Text", get_text(facts, "text"));
    if (is_known(facts, "holds")) {
        AUTO_FREE char *text =
            format_text("%s in %s, as the owner %s", get_size(holds, "bytes").text,
                        get_count(holds, "blocks", "block").text, get_text(holds, "owner"));
        print_field(output, "Holds", text);
    }
    if (is_known(facts, "frames")) {
        AUTO_FREE char *name = view_site_name(facts);
        AUTO_FREE char *text = format_text("%s, %s s ago, in thread %" PRIu64, name,
                                           units_count(get_number(facts, "age_seconds")).text,
                                           get_number(facts, "tid"));
        print_field(output, "From", text);
        view_recorded_stack(output, facts);
    }
    if (is_known(result->total, "referrers"))
        print_field(output, "Pointers", units_count(get_number(result->total, "referrers")).text);
    view_table(output, result, columns, "pointer");
}

static void print_dump(const struct output *output, const struct result *result)
{
    size_t count = result_row_count(result), shown = MIN(count, output->top);
    print_object(output, json_object_get(result->extras, "object"));
    for (size_t i = 0; i < shown && !progress_interrupted() && !ferror(output->file); i++) {
        json_t *row = result_row(result, i);
        const char *value = get_text(row, "value"), *target = get_text(row, "points_at");
        view_print(output, STYLE_FAINT, "%s +%-5" PRIu64, get_text(row, "address"),
                   get_number(row, "offset"));
        if (value)
            view_print(output, STYLE_PLAIN, " %016llx  %s", strtoull(value, NULL, 16),
                       get_text(row, "text"));
        else
            view_print(output, STYLE_PLAIN, " (not in the snapshot)");
        if (is_known(row, "field"))
            view_print(output, STYLE_BOLD, "  %s", get_text(row, "field"));
        view_print(output, STYLE_CYAN, "%s%s\n", target ? "  -> " : "", target ? target : "");
        json_decref(row);
    }
    view_omitted(output, count - shown, "word");
}

const struct view view_who = {print_who};
const struct view view_dump = {print_dump};
