/* A tick of `watch` in Prometheus's text format. node_exporter refuses a file with timestamps. */
#include "base/text.h"
#include "inspector/report/render.h"

static void print_family(FILE *file, const char *name, const char *help)
{
    fprintf(file, "# HELP whymem_%s %s\n# TYPE whymem_%s gauge\n", name, help, name);
}

/* KIND may be NULL. */
static void print_sample(FILE *file, const char *name, const json_t *process, const char *kind,
                         uint64_t value)
{
    AUTO_FREE char *printable = text_printable(get_text(process, "name"));
    fprintf(file, "whymem_%s{process=\"", name);
    for (const char *at = printable; *at; at++)
        fprintf(file, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    fprintf(file, "\",pid=\"%" PRIu64 "\"", get_number(process, "pid"));
    if (kind)
        fprintf(file, ",kind=\"%s\"", kind);
    fprintf(file, "} %" PRIu64 "\n", value);
}

void render_prometheus(const struct output *output, const struct result *result)
{
    FILE *file = output->file;
    const json_t *process = json_object_get(result->extras, "process"), *bytes;
    bool is_up = is_known(result->total, "bytes");
    print_family(file, "up", "1 while the process runs, and 0 once it has exited.");
    print_sample(file, "up", process, NULL, is_up);
    if (!is_up)
        return;
    const char *kind;
    print_family(file, "resident_bytes", "Resident memory by kind. The kinds sum to the whole.");
    json_object_foreach (json_object_get(result->extras, "ledger"), kind, bytes)
        print_sample(file, "resident_bytes", process, kind, (uint64_t)json_integer_value(bytes));
    json_t *usage = json_object_get(result->extras, "heap_usage");
    if (json_is_object(usage))
        print_family(file, "heap_bytes", "The resident part of a runtime's heap, by its use.");
    json_object_foreach (usage, kind, bytes) {
        AUTO_FREE char *part = xstrndup(kind, strcspn(kind, "_"));
        if (json_is_integer(bytes))
            print_sample(file, "heap_bytes", process, part, (uint64_t)json_integer_value(bytes));
    }
    json_t *outside = json_object_get(result->extras, "outside");
    if (json_is_object(outside))
        print_family(file, "outside_bytes", "Memory kept alive outside the resident set, by kind.");
    json_object_foreach (outside, kind, bytes)
        if (json_is_integer(bytes))
            print_sample(file, "outside_bytes", process, kind, (uint64_t)json_integer_value(bytes));
    print_family(file, "swapped_bytes", "Memory in swap.");
    print_sample(file, "swapped_bytes", process, NULL, get_number(result->total, "swapped_bytes"));
}
