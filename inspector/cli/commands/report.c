/* `report`: runs other commands on one snapshot, and puts their results on a page. */
#include <sys/stat.h>

#include "base/progress.h"
#include "base/text.h"
#include "inspector/cli/session.h"
#include "inspector/ownership/identity.h"
#include "inspector/report/page.h"

struct report {
    const struct request *request;
    struct result *result;
    struct page page;
};

/* Runs the command that OUT is the result of. Its warnings become the report's. */
static struct error *ask(struct report *report, const struct options *options, const char *argument,
                         struct result *out)
{
    struct session *session = report->request->session;
    struct request request = {session,
                              .options = options,
                              .arguments = &argument,
                              .argument_count = argument != NULL,
                              .top = SIZE_MAX,
                              .group = report->request->group};
    TRY(commands_find(out->command, &request.command));
    if (request.group) {
        TRY(request.command->run_family(&request, out));
    } else {
        if (!request.command->takes_own_snapshots)
            TRY(session_require_model(session, SCOPE_ALL, request.command->part));
        request.model = session->model;
        TRY(request.command->run(&request, out));
        session_describe_capture(session, request.command, out);
    }
    string_list_merge(&report->result->warnings, &out->warnings);
    report->result->approximate |= out->approximate;
    return NULL;
}

static struct error *add_why(struct report *report, const struct options *options)
{
    CLEANUP(result_deinit) struct result why;
    result_init(&why, "why");
    TRY(ask(report, options, NULL, &why));
    page_add_rows(&report->page, "why", &why);
    page_set_text(&report->page, &why, report->request->command->text_rows);
    json_object_update(report->result->total, why.total);
    if (report->request->group) {
        json_object_set(report->result->extras, "processes",
                        json_object_get(why.extras, "processes"));
        report->result->capture = json_incref(why.capture);
    }
    return NULL;
}

/* The sites that grew make a graph, and the first of them a table too. */
static struct error *add_growth(struct report *report, const struct options *options)
{
    enum { MAX_SITE_ROWS = 20 };
    CLEANUP(result_deinit) struct result diff, sites;
    result_init(&diff, "diff");
    result_init(&sites, "sites");
    TRY(ask(report, options, report->request->options->base, &diff));
    json_auto_t *rows = diff.rows;
    diff.rows = json_array();
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        bool is_site = is_known(row, "frames");
        if (is_site && (int64_t)get_number(row, "bytes") <= 0)
            continue;
        if (is_site)
            json_array_append(sites.rows, row);
        if (is_site && json_array_size(sites.rows) > MAX_SITE_ROWS)
            continue;
        json_t *listed = json_copy(row);
        json_object_del(listed, "frames");
        json_array_append_new(diff.rows, listed);
    }
    page_add_rows(&report->page, "diff", &diff);
    page_add_graph(&report->page, "growth", &sites);
    return NULL;
}

/* Each thread counts as one block of its stack's size, below the owner that `why` gives it. */
static void add_threads(struct page *page, const char *name, const struct result *result)
{
    enum { MAX_DEPTH = 200 }; /* a browser cannot draw a graph of thousands of rows */
    size_t index;
    json_t *row;
    json_array_foreach (result->rows, index, row) {
        json_t *frames = json_object_get(row, "frames"); /* equal stacks share this list */
        while (json_array_size(frames) > MAX_DEPTH)
            json_array_remove(frames, json_array_size(frames) - 1);
        if (json_array_size(frames) == MAX_DEPTH)
            put_flag(row, "complete", false);
        AUTO_FREE char *pattern = text_pattern(is_known(row, "name") ? get_text(row, "name") : "");
        AUTO_FREE char *owner = identity_name(&(struct identity){IDENTITY_STACKS, .name = pattern});
        put_text(row, "group", owner);
        put_number(row, "blocks", 1);
        put_number(row, "bytes", get_number(row, "stack_bytes"));
        put_number(row, "resident_bytes", get_number(row, "stack_resident_bytes"));
    }
    page_add_graph(page, name, result);
}

struct part {
    const char *name, *command;
    enum site_grouping by;
    void (*add)(struct page *page, const char *name, const struct result *result);
};

/* The page is worth having without such a part, and says why it is missing. */
static struct error *add_part(struct report *report, struct options *options,
                              const struct part *part)
{
    CLEANUP(result_deinit) struct result result;
    result_init(&result, part->command);
    options->sites_by = part->by;
    struct error *error = ask(report, options, NULL, &result);
    if (!error)
        error = result_require_total(&result);
    if (error && error->code == ERROR_INTERRUPTED)
        return error;
    if (error)
        page_add_failure(&report->page, part->name, error->message);
    else
        part->add(&report->page, part->name, &result);
    error_destroy(error);
    return progress_end();
}

static struct error *gather(struct report *report)
{
    static const struct part parts[] = {
        {"heap", "heap", .add = page_add_rows},
        {"owners", "owners", .add = page_add_graph},
        {"leaks", "leaks", .add = page_add_graph},
        {"threads", "threads", .add = add_threads},
        {"sites", "sites", SITES_BY_STACK, page_add_graph},
        {"functions", "sites", SITES_BY_FUNCTION, page_add_rows},
        {"libraries", "sites", SITES_BY_LIBRARY, page_add_rows},
    };
    CLEANUP(options_deinit) struct options options;
    options_init(&options);
    options.format = FORMAT_COLLAPSED; /* for which `owners` gives whole trees */
    /* The base is read first, so that its memory is free again before the target is copied. */
    if (report->request->options->base)
        TRY(add_growth(report, &options));
    TRY(add_why(report, &options));
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const struct command *command;
        TRY(commands_find(parts[i].command, &command));
        if (!report->request->group || command->run_family)
            TRY(add_part(report, &options, &parts[i]));
    }
    if (!report->request->group && report->request->session->model->regions->managed)
        TRY(add_part(report, &options, &(struct part){"objects", "objects", .add = page_add_rows}));
    return NULL;
}

static bool is_standard_output(FILE *file)
{
    struct stat own, standard;
    return fstat(fileno(file), &own) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
           own.st_dev == standard.st_dev && own.st_ino == standard.st_ino;
}

static struct error *write_report(struct report *report, struct destination *destination)
{
    if (isatty(fileno(destination->file)))
        return error_create(ERROR_USAGE, "a page is not for a terminal. Give -o FILE.html");
    TRY(gather(report));
    TRY(destination_begin(destination));
    page_write(&report->page, destination->file);
    TRY(destination_commit(destination));
    put_text(report->result->extras, "file", report->request->options->output);
    report->result->view = is_standard_output(destination->file) ? NULL : &view_report;
    return NULL;
}

struct error *command_report(const struct request *request, struct result *result)
{
    struct report report = {request, .result = result};
    struct destination destination;
    TRY(destination_open(&destination, request->options->output));
    page_init(&report.page);
    struct error *error = write_report(&report, &destination);
    page_deinit(&report.page);
    return destination_close(&destination, error);
}
