/* How each result looks as text, and the tools that views print with. */
#ifndef INSPECTOR_REPORT_VIEW_H
#define INSPECTOR_REPORT_VIEW_H

#include "base/clock.h"
#include "base/units.h"
#include "inspector/report/render.h"

struct view {
    void (*print)(const struct output *output, const struct result *result);
};

extern const struct view view_why, view_maps, view_heap, view_blocks, view_owners, view_owner_tree,
    view_objects, view_leaks, view_who, view_dump, view_threads, view_modules, view_help, view_diff,
    view_watch, view_save, view_sites, view_record, view_report, view_trim;

/* These format a number from a result. */
static inline struct short_text get_size(const json_t *object, const char *key)
{
    return units_size(get_number(object, key));
}

static inline struct short_text get_count(const json_t *object, const char *key, const char *noun)
{
    return units_of(get_number(object, key), noun);
}

static inline struct short_text get_seconds(const json_t *object)
{
    return units_duration(
        (uint64_t)(json_number_value(json_object_get(object, "seconds")) * SECOND));
}

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_RED, STYLE_YELLOW, STYLE_CYAN };

/*
 * Views print only through the next three functions, because any argument may come from the target.
 * A newline is written only if it is at the start or the end of the format.
 */
void view_print(const struct output *output, enum style style, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* A whole paragraph, wrapped to the output's width. */
void view_paragraph(const struct output *output, int indent, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The same, on a line whose first COLUMN characters are already printed. */
void view_wrap(const struct output *output, int column, int indent, const char *text);

/* Joins the steps from FIRST on. Unless WHOLE, a long path loses its middle. The caller frees. */
char *view_path(const json_t *steps, size_t first, bool whole);

/* The `frames` of a thread or a crash, and why they are cut if they are. */
void view_stack(const struct output *output, const json_t *thread);

/* The frame after which a recorded stack is named; NULL if the row has no frames. */
const json_t *view_leading_frame(const json_t *row);

/* The leading frame and its line. In a stripped module, adds the nearest caller with a name. */
char *view_site_name(const json_t *row);

/* The frame's function, or else its address. FRAME may be NULL. The caller frees it. */
char *view_frame_name(const json_t *frame, bool with_line);

/* Without --top, the stack ends a few frames after the leading frame. */
void view_recorded_stack(const struct output *output, const json_t *row);

/* Says that COUNT of NOUN were not shown, if any. */
void view_omitted(const struct output *output, size_t count, const char *noun);

/* For a result that has `processes`. */
void view_family_heading(const struct output *output, const struct result *result);
void view_family_processes(const struct output *output, const struct result *result);

/* The row's `pids` and `outlier` in a few words. The caller frees it. */
char *view_family_pids(const json_t *row);

enum cell {
    CELL_TEXT,
    CELL_ADDRESS, /* text, aligned to the right */
    CELL_COUNT,
    CELL_ID, /* a number without separators */
    CELL_SIZE,
    CELL_CHANGE, /* a size with a sign */
    CELL_SITE,   /* the row's leading frame */
    CELL_PATH,   /* without its first step */
    CELL_PIDS,   /* the processes that have the row */
};

struct column {
    const char *key, *heading;
    enum cell cell;
    bool optional; /* left out if no row has a value other than 0 */
};

/* Prints the first rows, and how many were left out. The last of COLUMNS has no key. */
void view_table(const struct output *output, const struct result *result,
                const struct column *columns, const char *noun);

#endif
