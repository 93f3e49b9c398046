/* The HTML report: the results of several commands, and the sources in page/ that draw them. */
#ifndef INSPECTOR_REPORT_PAGE_H
#define INSPECTOR_REPORT_PAGE_H

#include "inspector/report/profile.h"
#include "inspector/report/render.h"

struct page_graph {
    const char *name;
    struct profile profile;
};

struct page {
    json_t *parts; /* by name; each is like a command's JSON */
    VECTOR(struct page_graph) graphs;
    char *text; /* for a reader that runs no script */
};

void page_init(struct page *page);
void page_deinit(struct page *page);

/* These keep what they need from the result. NAME is not copied. */
void page_add_rows(struct page *page, const char *name, const struct result *result);
void page_add_graph(struct page *page, const char *name, const struct result *result);
void page_set_text(struct page *page, const struct result *result, size_t top);

/* Says why the part is missing. */
void page_add_failure(struct page *page, const char *name, const char *message);

void page_write(const struct page *page, FILE *file);

#endif
