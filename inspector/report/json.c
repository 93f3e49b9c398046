#include "base/progress.h"
#include "inspector/report/render.h"

/* ASCII only, so that no control character from the target reaches a terminal. */
#define FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10))

static json_t *envelope(const char *command)
{
    json_t *object = json_object();
    put_number(object, "schema", RESULT_SCHEMA);
    put_text(object, "command", command);
    return object;
}

void render_json(const struct output *output, const struct result *result)
{
    size_t count = result_row_count(result), shown = MIN(count, output->top);
    json_t *head = envelope(result->command);
    json_object_set(head, "capture", result->capture ? result->capture : json_null());
    put_texts(head, "warnings", &result->warnings);
    json_object_set(head, "total", result->total);
    json_object_update(head, result->extras);
    put_number(head, "omitted_rows", result->omitted_rows + count - shown);
    fputc('{', output->file);
    json_dumpf(head, output->file, FLAGS | JSON_EMBED);
    json_decref(head);

    fputs(", \"rows\": [", output->file);
    for (size_t i = 0; i < shown && !progress_interrupted() && !ferror(output->file); i++) {
        json_t *row = result_row(result, i);
        fputs(i ? ", " : "", output->file);
        json_dumpf(row, output->file, FLAGS);
        json_decref(row);
    }
    /* A list that Ctrl-C has cut short must not parse as a whole one. */
    fputs(progress_interrupted() ? "\n" : "]}\n", output->file);
}

void render_json_error(const struct output *output, const char *command, const struct error *error)
{
    json_t *object = envelope(command), *details = json_object();
    put_text(details, "code", error_code_name(error->code));
    put_text(details, "message", error->message);
    json_object_set_new(object, "error", details);
    json_dumpf(object, output->file, FLAGS);
    fputc('\n', output->file);
    json_decref(object);
}
