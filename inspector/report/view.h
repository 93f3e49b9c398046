/* How each result looks as text, and the tools that views print with. */
#ifndef INSPECTOR_REPORT_VIEW_H
#define INSPECTOR_REPORT_VIEW_H

#include "inspector/report/render.h"

struct view {
    void (*print)(const struct output *output, const struct result *result);
};

extern const struct view view_why, view_maps, view_heap, view_blocks, view_owners, view_owner_tree,
    view_leaks, view_who, view_dump, view_threads, view_modules, view_help, view_diff, view_watch,
    view_save, view_sites, view_record, view_report;

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_RED, STYLE_YELLOW, STYLE_CYAN };

/*
 * Views print through these two alone, as any argument may come from the target. A newline is
 * written only if it stands in the format's first or last places.
 */
void view_print(const struct output *output, enum style style, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* A whole paragraph, wrapped to the output's width. */
void view_paragraph(const struct output *output, int indent, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The steps from FIRST on, joined by " > "; unless WHOLE, without a long middle. Caller frees. */
char *view_path(const json_t *steps, size_t first, bool whole);

/* The `frames` of a thread or a crash, and why they are cut if they are. */
void view_stack(const struct output *output, const json_t *thread);

/* The frame that a row with a recorded stack goes by; NULL if it has no frames. */
const json_t *view_leading_frame(const json_t *row);

/* That frame with its line; or, in a stripped module, with the nearest caller that has a name. */
char *view_site_name(const json_t *row);

/* Its function, or else where it is. FRAME may be NULL. The caller frees it. */
char *view_frame_name(const json_t *frame, bool with_line);

/* Such a stack, to a few frames past the leading one unless --top is given. */
void view_recorded_stack(const struct output *output, const json_t *row);

/* Says that COUNT of NOUN were not shown, if any. */
void view_omitted(const struct output *output, size_t count, const char *noun);

enum cell {
    CELL_TEXT,
    CELL_ADDRESS, /* text, aligned to the right */
    CELL_COUNT,
    CELL_SIZE,
    CELL_CHANGE, /* a size with a sign */
    CELL_SITE,   /* the leading one of the row's frames */
    CELL_PATH,   /* without its first step */
};

struct column {
    const char *key, *heading;
    enum cell cell;
    bool optional; /* left out if no row has a value other than 0 */
};

/* COLUMNS end with one that has no key. Prints the first rows, then says how many more there are.
 */
void view_table(const struct output *output, const struct result *result,
                const struct column *columns, const char *noun);

#endif
