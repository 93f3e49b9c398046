/* What a command returns and every renderer prints. Its keys are those of the JSON output. */
#ifndef INSPECTOR_REPORT_RESULT_H
#define INSPECTOR_REPORT_RESULT_H

#include <jansson.h>

#include "base/error.h"
#include "base/string_list.h"

#define RESULT_SCHEMA 1

/* Rows that are made one at a time as they are printed, for lists of millions. */
struct row_source {
    size_t count;
    json_t *(*make)(void *context, size_t index);
    void (*release)(void *context);
    void *context;
};

struct result {
    const char *command;
    json_t *capture;     /* NULL if the command needed no snapshot */
    const char *program; /* this and `taken` are set with the capture */
    uint64_t taken;      /* in nanoseconds since 1970 */
    string_list warnings;
    json_t *total, *extras; /* objects; the extras stand beside the rows */
    json_t *rows;           /* an array, unless the source has a function */
    struct row_source source;
    size_t omitted_rows; /* rows that the command left out because of --top */
    bool approximate;
    unsigned topics;         /* topics of doubt, besides those of its command */
    const struct view *view; /* how it looks as text; NULL if there is nothing to print */
};

void result_init(struct result *result, const char *command);
void result_deinit(struct result *result);

/* Call this once `approximate` is known. */
void result_set_capture(struct result *result, uint64_t pause_microseconds, const char *method);

size_t result_row_count(const struct result *result);

/* A new reference. */
json_t *result_row(const struct result *result, size_t index);

/* Appends an empty row and returns it. The result keeps the reference. */
json_t *result_add_row(struct result *result);

/* Fails if the command could count nothing, because an empty graph would look like no memory. */
struct error *result_require_total(const struct result *result);

/* Sorts the rows by an integer key, largest first and otherwise in their order. */
void result_sort_rows(struct result *result, const char *key);

/* These set a key of OBJECT. Text may be any bytes; NULL becomes null. */
void put_number(json_t *object, const char *key, uint64_t number);
void put_address(json_t *object, const char *key, uint64_t address);
void put_text(json_t *object, const char *key, const char *text);
void put_texts(json_t *object, const char *key, const string_list *texts);
void put_flag(json_t *object, const char *key, bool flag);
void put_unknown(json_t *object, const char *key);

/* A key that is absent or null gives 0, NULL or false. */
uint64_t get_number(const json_t *object, const char *key);
const char *get_text(const json_t *object, const char *key);
bool get_flag(const json_t *object, const char *key);
bool is_known(const json_t *object, const char *key);

#endif
