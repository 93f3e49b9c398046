/* Help: paragraphs, then rows of a name and what it does, under the heading that each names. */
#include "inspector/report/view.h"

enum { NAME_WIDTH = 24 };

static void print_help(const struct output *output, const struct result *result)
{
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(result->extras, "usage"), index, item)
        view_print(output, STYLE_PLAIN, "%-7s%s\n", index ? "" : "Usage:", json_string_value(item));
    view_print(output, STYLE_PLAIN, "\n");
    view_paragraph(output, 0, "%s", get_text(result->extras, "description"));
    const char *section = "";
    json_array_foreach (result->rows, index, item) {
        if (strcmp(section, get_text(item, "section")) != 0)
            view_print(output, STYLE_BOLD, "\n%s\n", section = get_text(item, "section"));
        view_print(output, STYLE_PLAIN, "  %-*s %s\n", NAME_WIDTH, get_text(item, "name"),
                   get_text(item, "summary"));
    }
}

const struct view view_help = {print_help};
