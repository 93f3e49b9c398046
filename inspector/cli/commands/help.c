/* `help`, from the tables of commands and options. */
#include "inspector/cli/commands.h"

static void add_entry(struct result *result, const char *section, const char *name,
                      const char *after, const char *summary)
{
    json_t *row = result_add_row(result);
    AUTO_FREE char *whole = concat(name, after && *after ? " " : NULL, after, NULL);
    put_text(row, "section", section);
    put_text(row, "name", whole);
    put_text(row, "summary", summary);
}

static void add_options(struct result *result, const char *section, const char *command,
                        uint64_t options)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        const struct option_info *option = &option_table[id];
        AUTO_FREE char *name = option->short_name
                                   ? concat(option->short_name, ", ", option->name, NULL)
                                   : xstrdup(option->name);
        if (options & OPTION_BIT(id))
            add_entry(result, section, name, options_value_for(id, command), option->summary);
    }
}

#define OPTIONS_OF_OUTPUT (OPTION_BIT(OPTION_HELP) - OPTION_BIT(OPTION_JSON))

static void describe_all(struct result *result, string_list *usage)
{
    static const char *const exit_codes[] = {"Done", "A command failed", "Wrong usage",
                                             "The target cannot be opened",
                                             "The total is over --fail-over"};
    string_list_add(usage, "whymem [OPTIONS] TARGET [COMMAND [ARGS]]");
    string_list_add(usage, "whymem [OPTIONS] TARGET -e COMMAND ...");
    string_list_add(usage, "whymem [OPTIONS] PROGRAM CORE ...");
    string_list_add(usage, "whymem run [OPTIONS] -- PROGRAM ...");
    string_list_add(usage, "whymem help [COMMAND]");
    put_text(result->extras, "description",
             "whymem says why a process uses its memory, and who owns it. Start with `whymem PID "
             "why`. TARGET is a pid, a core, a saved snapshot, or the name of exactly one process. "
             "A core may be compressed, and - reads it from standard input. "
             "Without a command, whymem opens a prompt, or reads a script from standard input. "
             "`whymem run` starts a program and records its allocations.");
    for (const struct command *command = command_table; command->name; command++)
        add_entry(result, "Commands", command->name, command->arguments, command->summary);
    add_options(result, "Output", NULL, OPTIONS_OF_OUTPUT);
    add_options(result, "Snapshot", NULL, OPTIONS_OF_SNAPSHOT);
    add_options(result, "Command line", NULL, OPTIONS_OF_COMMAND_LINE | OPTION_BIT(OPTION_HELP));
    for (size_t code = 0; code < ARRAY_SIZE(exit_codes); code++)
        add_entry(result, "Exit codes", (char[]){(char)('0' + code), '\0'}, NULL, exit_codes[code]);
}

/* `run` has no target, so it is not in the table of commands. */
static void describe_run(struct result *result, string_list *usage)
{
    string_list_add(usage, "whymem run [OPTIONS] -- PROGRAM ...");
    put_text(result->extras, "description",
             "Run PROGRAM and record its allocations from the start. It keeps whymem's pid, and "
             "whymem prints nothing. `whymem PID sites` then shows what it has allocated.");
    add_options(result, "Options", NULL, OPTIONS_OF_RUN);
}

struct error *command_help(const struct request *request, struct result *result)
{
    CLEANUP(string_list_deinit) string_list usage = {0};
    if (request->argument_count && strcmp(request->arguments[0], "run") == 0) {
        describe_run(result, &usage);
    } else if (request->argument_count) {
        const struct command *command;
        TRY(commands_find(request->arguments[0], &command));
        AUTO_FREE char *description = format_text("%s. %s", command->summary, command->description);
        string_list_add(&usage, "%s%s%s", command->name, *command->arguments ? " " : "",
                        command->arguments);
        put_text(result->extras, "description", description);
        add_options(result, "Options", command->name,
                    command->options | (command->scope == SCOPE_NONE ? 0 : OPTIONS_OF_OUTPUT));
    } else {
        describe_all(result, &usage);
    }
    put_texts(result->extras, "usage", &usage);
    result->view = &view_help;
    return NULL;
}
