/* Prints results. */
#ifndef INSPECTOR_REPORT_RENDER_H
#define INSPECTOR_REPORT_RENDER_H

#include <stdio.h>

#include "inspector/report/result.h"

struct output {
    FILE *file;
    size_t top;     /* rows to print; SIZE_MAX is all */
    bool top_given; /* if the user gave --top, even very small rows are shown */
    bool colour, unicode;
    size_t width; /* to wrap prose at; 0 for none */
};

void render_json(const struct output *output, const struct result *result);
void render_json_error(const struct output *output, const char *command, const struct error *error);

void render_text(const struct output *output, const struct result *result);

/* For `sites`, `leaks` and owners' trees. */
void render_collapsed(const struct output *output, const struct result *result);
void render_pprof(const struct output *output, const struct result *result);

/* For a tick of `watch`. A tick without a total means that the process has exited. */
void render_prometheus(const struct output *output, const struct result *result);

#endif
