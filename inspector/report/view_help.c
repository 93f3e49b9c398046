/* Help: the usage, a description, and sections of names with their summaries. */
#include "inspector/report/view.h"

enum { MAX_COLUMN = 24, PIPED_WIDTH = 100 };

static void print_help(const struct output *output, const struct result *result)
{
    struct output wrapped = *output;
    wrapped.width = output->width ? output->width : PIPED_WIDTH;
    int column = (int)MIN(MAX_COLUMN, wrapped.width / 2);
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(result->extras, "usage"), index, item)
        view_print(output, STYLE_PLAIN, "%-7s%s\n", index ? "" : "Usage:", json_string_value(item));
    view_print(output, STYLE_PLAIN, "\n");
    view_wrap(&wrapped, 0, 0, get_text(result->extras, "description"));
    const char *section = "";
    json_array_foreach (result->rows, index, item) {
        if (strcmp(section, get_text(item, "section")) != 0)
            view_print(output, STYLE_BOLD, "\n%s\n", section = get_text(item, "section"));
        /* A name that does not fit before the column has its summary on the next line. */
        int end = 2 + (int)strlen(get_text(item, "name"));
        bool fits = end + 2 <= column;
        view_print(output, STYLE_PLAIN, fits ? "  %s" : "  %s\n", get_text(item, "name"));
        view_wrap(&wrapped, fits ? end : 0, column, get_text(item, "summary"));
    }
}

const struct view view_help = {print_help};
