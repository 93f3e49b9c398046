/*
 * generate VERSION <TEMPLATE: fills in the man page and the shells' completions from what `help`
 * says, so that they cannot drift from the commands. It runs at build time.
 */
#include <stdio.h>

#include "inspector/cli/commands.h"

/* Gets the help for one command, or the general help if TOPIC is NULL. */
static void ask_help(const char *topic, struct result *help)
{
    result_init(help, "help");
    error_destroy(command_help(
        &(struct request){.arguments = &topic, .argument_count = topic != NULL}, help));
}

/* One line of roff. What help puts between backquotes is bold. */
static void print_roff(const char *request, const char *text)
{
    bool is_bold = false;
    printf("%s\\&", request);
    for (; *text; text++) {
        if (*text == '`')
            fputs((is_bold = !is_bold) ? "\\fB" : "\\fR", stdout);
        else if (*text == '\'' || *text == '~')
            fputs(*text == '~' ? "\\(ti" : "\\(aq", stdout);
        else
            printf("%s%c", *text == '-' || *text == '\\' ? "\\" : "", *text);
    }
    putchar('\n');
}

static void print_entry(const char *name, const char *text)
{
    print_roff(".TP\n.B ", name);
    print_roff("", text);
}

static void print_command(const char *name, uint64_t options)
{
    CLEANUP(result_deinit) struct result help;
    ask_help(name, &help);
    const json_t *usage = json_array_get(json_object_get(help.extras, "usage"), 0);
    print_entry(json_string_value(usage), get_text(help.extras, "description"));
    puts(".RS");
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        const struct option_info *option = &option_table[id];
        AUTO_FREE char *whole =
            concat(option->name, option->value ? " " : NULL, options_value_for(id, name), NULL);
        if (options & OPTION_BIT(id))
            print_entry(whole, option->summary);
    }
    puts(".RE");
}

static void print_section(const char *section)
{
    CLEANUP(result_deinit) struct result help;
    size_t index;
    const json_t *row;
    ask_help(NULL, &help);
    json_array_foreach (help.rows, index, row)
        if (strcmp(get_text(row, "section"), section) == 0)
            print_entry(get_text(row, "name"), get_text(row, "summary"));
}

/* An element of an associative array, as both bash and zsh read it. */
static void print_element(const char *array, const char *key, const char *value)
{
    printf("    %s[%s]='", array, key);
    for (; *value; value++)
        fputs(*value == '\'' ? "'\\''" : (char[]){*value, '\0'}, stdout);
    puts("'");
}

static void print_option_names(const char *key, uint64_t options)
{
    CLEANUP(string_list_deinit) string_list names = {0};
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (options & OPTION_BIT(id))
            string_list_add(&names, "%s", option_table[id].name);
    AUTO_FREE char *joined = string_list_join(&names, " ");
    print_element("options_of", key, joined);
}

static void print_shell_tables(void)
{
    for (const struct command *command = command_table; command->name; command++) {
        print_element("arguments_of", command->name, command->arguments);
        print_option_names(command->name, command->options);
        AUTO_FREE char *key = concat(command->name, "--by", NULL);
        if (command->options & OPTION_BIT(OPTION_BY))
            print_element("value_of", key, options_value_for(OPTION_BY, command->name));
    }
    print_option_names("run", OPTIONS_OF_RUN);
    print_option_names("all", ~OPTIONS_OF_SOME);
    for (const struct option_info *option = option_table; option < option_table + OPTION_COUNT;
         option++) {
        if (option->value)
            print_element("value_of", option->name, option->value);
        if (option->value && option->short_name)
            print_element("value_of", option->short_name, option->value);
    }
}

static void print_shell_summaries(void)
{
    for (const struct command *command = command_table; command->name; command++)
        print_element("summary_of", command->name, command->summary);
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        print_element("summary_of", option_table[id].name, option_table[id].summary);
}

static void fill_in(const char *marker, const char *version)
{
    if (strcmp(marker, "title") == 0) {
        printf(".TH WHYMEM 1 \"\" \"%s\" \"User Commands\"\n", version);
    } else if (strcmp(marker, "commands") == 0) {
        for (const struct command *command = command_table; command->name; command++)
            print_command(command->name, command->options);
        print_command("run", OPTIONS_OF_RUN);
    } else if (strcmp(marker, "tables") == 0) {
        print_shell_tables();
    } else if (strcmp(marker, "summaries") == 0) {
        print_shell_summaries();
    } else {
        print_section(marker);
    }
}

/* Replaces each line that has "@@NAME". NAME is a marker of fill_in, or a heading of `help`. */
int main(int argc, char **argv)
{
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *marker = strstr(line, "@@");
        if (marker)
            fill_in(marker + 2, argv[argc - 1]);
        else
            puts(line);
    }
    return fflush(stdout) != 0;
}
