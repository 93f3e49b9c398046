#include "inspector/report/view.h"

#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"

void render_text(const struct output *output, const struct result *result)
{
    result->view->print(output, result);
}

void view_print(const struct output *output, enum style style, const char *format, ...)
{
    static const char *const codes[] = {[STYLE_BOLD] = "1",
                                        [STYLE_FAINT] = "2",
                                        [STYLE_RED] = "1;31",
                                        [STYLE_YELLOW] = "1;33",
                                        [STYLE_CYAN] = "36"};
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = vformat_text(format, arguments);
    va_end(arguments);
    size_t before = strspn(format, "\n");
    bool after = format[before] && ends_with(format, "\n");
    text[strlen(text) - after] = '\0';
    AUTO_FREE char *printable = text_printable(text + before);
    fwrite(format, 1, before, output->file);
    if (output->colour && style != STYLE_PLAIN)
        fprintf(output->file, "\033[%sm%s\033[0m", codes[style], printable);
    else
        fputs(printable, output->file);
    fputs(after ? "\n" : "", output->file);
}

void view_paragraph(const struct output *output, int indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = vformat_text(format, arguments);
    va_end(arguments);
    view_wrap(output, 0, indent, text);
}

/* The last space that fits, or else the first. A command in backquotes stays whole, to be copied.
 */
static size_t find_break(const char *line, size_t room)
{
    size_t found = 0, at = 0;
    for (bool is_in_command = false; line[at] && (at <= room || !found); at++) {
        is_in_command ^= line[at] == '`';
        found = line[at] == ' ' && !is_in_command ? at : found;
    }
    return found ? found : at;
}

void view_wrap(const struct output *output, int column, int indent, const char *text)
{
    enum { NARROWEST = 20 };
    size_t room =
        output->width ? MAX(output->width, (size_t)indent + NARROWEST) - (size_t)indent : SIZE_MAX;
    for (const char *line = text; *line;) {
        size_t length = strlen(line);
        if (length > room)
            length = find_break(line, room);
        view_print(output, STYLE_PLAIN, "%*s%.*s\n", line == text ? indent - column : indent, "",
                   (int)length, line);
        line += length + (line[length] == ' ');
    }
}

char *view_path(const json_t *steps, size_t first, bool whole)
{
    CLEANUP(string_list_deinit) string_list list = {0};
    enum { KEPT_AT_EACH_END = 4 };
    size_t count = json_array_size(steps);
    for (size_t i = first; i < count; i++) {
        if (whole || i < KEPT_AT_EACH_END || i + KEPT_AT_EACH_END >= count)
            string_list_add(&list, "%s", json_string_value(json_array_get(steps, i)));
        else if (i == KEPT_AT_EACH_END)
            string_list_add(&list, "...");
    }
    return string_list_join(&list, " > ");
}

void view_omitted(const struct output *output, size_t count, const char *noun)
{
    if (count)
        view_print(output, STYLE_FAINT, "%s left out; --top 0 shows all.\n",
                   units_of(count, noun).text);
}

static char *cell_text(const json_t *row, const struct column *column)
{
    const json_t *value = json_object_get(row, column->key);
    if (!is_known(row, column->key))
        return xstrdup(column->cell == CELL_TEXT ? "" : "-");
    if (column->cell == CELL_SITE) {
        AUTO_FREE char *name = view_site_name(row);
        return text_printable(name);
    }
    if (column->cell == CELL_PATH)
        return view_path(value, 1, false);
    if (column->cell == CELL_PIDS)
        return view_family_pids(row);
    if (json_is_boolean(value))
        return xstrdup(json_is_true(value) ? "yes" : "no");
    if (json_is_string(value))
        return text_printable(json_string_value(value));
    uint64_t number = get_number(row, column->key);
    if (column->cell == CELL_ID)
        return format_text("%" PRIu64, number);
    if (column->cell == CELL_CHANGE)
        return xstrdup(units_change((int64_t)number).text);
    return xstrdup(column->cell == CELL_SIZE ? units_size(number).text : units_count(number).text);
}

enum {
    MAX_COLUMNS = 16,
    MAX_WIDTH = 48, /* a longer cell pushes the rest of its own row to the right */
    ROWS_MEASURED = 4096,
};

/* A width of 0 leaves the column out. */
static void measure(const struct result *result, size_t rows, const struct column *columns,
                    int *widths)
{
    bool has_value[MAX_COLUMNS] = {false};
    for (size_t i = 0; i < MIN(rows, ROWS_MEASURED); i++) {
        json_t *row = result_row(result, i);
        for (size_t c = 0; columns[c].key; c++) {
            AUTO_FREE char *text = cell_text(row, &columns[c]);
            const json_t *value = json_object_get(row, columns[c].key);
            widths[c] = MAX(widths[c], (int)MIN(strlen(text), MAX_WIDTH));
            has_value[c] |= is_known(row, columns[c].key) &&
                            (!json_is_integer(value) || json_integer_value(value));
        }
        json_decref(row);
    }
    for (size_t c = 0; columns[c].key; c++)
        widths[c] = columns[c].optional && !has_value[c]
                        ? 0
                        : MAX(widths[c], (int)strlen(columns[c].heading));
}

/* Prints the headings if ROW is NULL. */
static void print_line(const struct output *output, const json_t *row, const struct column *columns,
                       const int *widths)
{
    CLEANUP(string_list_deinit) string_list cells = {0};
    for (size_t c = 0; columns[c].key; c++) {
        AUTO_FREE char *text = row ? cell_text(row, &columns[c]) : xstrdup(columns[c].heading);
        bool left = columns[c].cell == CELL_TEXT || columns[c].cell >= CELL_SITE;
        if (widths[c])
            string_list_add(&cells, "%*s", left ? -widths[c] : widths[c], text);
    }
    AUTO_FREE char *line = string_list_join(&cells, "  ");
    int length = (int)strlen(line);
    while (length && line[length - 1] == ' ')
        length--;
    view_print(output, row ? STYLE_PLAIN : STYLE_BOLD, "%.*s\n", length, line);
}

void view_table(const struct output *output, const struct result *result,
                const struct column *columns, const char *noun)
{
    size_t count = result_row_count(result), shown = MIN(count, output->top);
    int widths[MAX_COLUMNS] = {0};
    if (!count)
        return;
    measure(result, shown, columns, widths);
    view_print(output, STYLE_PLAIN, "\n");
    print_line(output, NULL, columns, widths);
    for (size_t i = 0; i < shown && !progress_interrupted() && !ferror(output->file); i++) {
        json_t *row = result_row(result, i);
        print_line(output, row, columns, widths);
        json_decref(row);
    }
    view_omitted(output, result->omitted_rows + count - shown, noun);
}
