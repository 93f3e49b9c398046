#include "inspector/cli/completion.h"

#include "base/text.h"
#include "inspector/cli/script.h"

static void offer(const char *candidate, const char *word, string_list *out)
{
    /* readline writes a match to the terminal as it is. */
    AUTO_FREE char *printable = text_printable(candidate);
    if (starts_with(candidate, word) && strcmp(printable, candidate) == 0)
        string_list_add(out, "%s", candidate);
}

/* TYPED is the part of the name that earlier words have given, as in "stack of ". */
static void offer_owners(const struct session *session, bool globals_only, const char *typed,
                         const char *word, string_list *out)
{
    const struct ownership *ownership = session->model ? session->model->ownership : NULL;
    for (uint32_t i = 0; ownership && i < ownership->roots.owners.count; i++) {
        const struct owner *owner = &ownership->roots.owners.items[i];
        const char *bang = strchr(owner->name, '!');
        if (i == ownership->lost_owner || !ownership_total(ownership, i)->bytes ||
            (globals_only && !owner->module))
            continue;
        if (starts_with(owner->name, typed))
            offer(owner->name + strlen(typed), word, out);
        if (bang && *word && !*typed)
            offer(bang + 1, word, out);
    }
}

static bool offer_value(const struct session *session, const struct command *command,
                        enum option_id id, const char *word, string_list *out)
{
    AUTO_FREE char *choices = xstrdup(options_value_for(id, command ? command->name : NULL));
    if (id == OPTION_OWNER)
        offer_owners(session, false, "", word, out);
    if (id == OPTION_MAX_PAUSE)
        offer("none", word, out);
    if (id == OPTION_TYPE && session->model)
        for (size_t type = TYPE_STRING; type < session->model->types->names.list.count; type++)
            if (type != TYPE_MAPPING)
                offer(session->model->types->names.list.items[type], word, out);
    if (strchr(choices, '|'))
        for (char *rest = choices, *choice; (choice = strsep(&rest, "|"));)
            offer(choice, word, out);
    return strcmp(choices, "FILE") != 0 && strcmp(choices, "DIR") != 0;
}

static void offer_options(const struct command *command, const char *word, string_list *out)
{
    uint64_t allowed = command->options | ~(OPTIONS_OF_SOME | OPTIONS_OF_COMMAND_LINE);
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (allowed & OPTION_BIT(id))
            offer(option_table[id].name, word, out);
}

bool completion_find(const struct session *session, const char *before, const char *word,
                     string_list *out)
{
    /* An unclosed quote is not an error here. The words before it are still split. */
    CLEANUP(string_list_deinit) string_list words = {0};
    error_destroy(script_split(before, &words));
    const struct command *command = NULL;
    struct error *error = words.count ? commands_find(words.items[0], &command) : NULL;
    enum option_id last = words.count ? options_find(words.items[words.count - 1]) : OPTION_COUNT;
    if (error) {
        error_destroy(error);
    } else if (last != OPTION_COUNT && option_table[last].value) {
        return offer_value(session, command, last, word, out);
    } else if (command && *word == '-') {
        offer_options(command, word, out);
    } else if (!command || command->run == command_help) {
        for (command = command_table; command->name; command++)
            offer(command->name, word, out);
    } else if (command->run == command_owners) {
        string_list name = {words.items + 1, words.count - 1, 0};
        AUTO_FREE char *joined = string_list_join(&name, " ");
        AUTO_FREE char *typed =
            strchr(joined, '-') == joined || !*joined ? xstrdup("") : concat(joined, " ", NULL);
        offer_owners(session, false, typed, word, out);
    } else if (strstr(command->arguments, "ADDRESS")) {
        offer_owners(session, true, "", word, out);
    } else {
        return !strstr(command->arguments, "FILE") && !strstr(command->arguments, "BASE");
    }
    return true;
}
