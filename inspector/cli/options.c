#include "inspector/cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define BY_OF_BLOCKS "size|type|arena"
#define BY_OF_SITES "stack|function|library|thread|owner"

const struct option_info option_table[OPTION_COUNT] = {
    [OPTION_BY] = {"--by", NULL, BY_OF_BLOCKS "|" BY_OF_SITES, "What to group by"},
    [OPTION_LIST] = {"--list", NULL, NULL, "Show each block, not groups"},
    [OPTION_SIZE] = {"--size", NULL, "SIZE[..SIZE]",
                     "Only blocks of these sizes, as in 1k..4k or 1M.."},
    [OPTION_TYPE] = {"--type", NULL, "TEXT", "Only blocks whose type name contains TEXT"},
    [OPTION_OWNER] = {"--owner", NULL, "OWNER", "Only blocks that OWNER holds"},
    [OPTION_LOST] = {"--lost", NULL, NULL, "Only lost blocks"},
    [OPTION_OLDER_THAN] = {"--older-than", NULL, "TIME", "Only memory allocated at least TIME ago"},
    [OPTION_SAMPLE] = {"--sample", NULL, "SIZE",
                       "Record only about one block per SIZE bytes allocated"},
    [OPTION_CAP] = {"--cap", NULL, "SIZE", "Memory limit for the recorder (default 256M)"},
    [OPTION_KERNEL] = {"--kernel", NULL, NULL, "Add the kernel's frames"},
    [OPTION_BASE] = {"--base", NULL, "FILE", "Show growth since this saved snapshot or core"},
    [OPTION_FOR] = {"--for", NULL, "TIME", "How long to wait, watch or record"},
    [OPTION_EVERY] = {"--every", NULL, "TIME", "Time between ticks (default 1s)"},
    [OPTION_TICKS] = {"--count", NULL, "N", "End after N ticks"},
    [OPTION_ABOVE] =
        {"--above", NULL, "SIZE",
         "End as soon as more than SIZE is resident. 90% is that share of the cgroup's limit"},
    [OPTION_THEN] = {"--then", NULL, "COMMAND", "Run COMMAND when --above is exceeded"},
    [OPTION_FULL] = {"--full", NULL, NULL, "Take a snapshot at each tick, to tell used from free"},
    [OPTION_JSON] = {"--json", NULL, NULL, "Print one JSON object on one line"},
    [OPTION_FORMAT] = {"--format", NULL, "text|json|collapsed|pprof|prometheus",
                       "Output format (default text). collapsed and pprof are for sites, leaks and "
                       "owners; prometheus is for watch"},
    [OPTION_OUTPUT] = {"--output", "-o", "FILE", "Write the output to FILE"},
    [OPTION_TOP] = {"--top", NULL, "N", "Show N rows; 0 shows all"},
    [OPTION_FAIL_OVER] = {"--fail-over", NULL, "SIZE", "Exit with 4 if the total is over SIZE"},
    [OPTION_TREE] = {"--tree", NULL, NULL, "Read the target and all of its descendants as one"},
    [OPTION_CGROUP] = {"--cgroup", NULL, NULL,
                       "Read every process in the target's cgroup and below it as one"},
    [OPTION_HELP] = {"--help", "-h", NULL, "Show help"},
    [OPTION_MAX_PAUSE] =
        {"--max-pause", NULL, "TIME",
         "Longest pause of the target (default 1s). 0 never pauses it; `none` sets no limit"},
    [OPTION_SWAPPED] = {"--swapped", NULL, NULL, "Read swapped pages too, which swaps them in"},
    [OPTION_MAX_MEMORY] = {"--max-memory", NULL, "SIZE",
                           "Memory limit for the snapshot (default: half of free memory)"},
    [OPTION_SPILL_DIR] = {"--spill-dir", NULL, "DIR",
                          "Where to put what exceeds --max-memory (default /var/tmp)"},
    [OPTION_FORK] = {"--fork", NULL, NULL, "Copy from a fork of the target, for a shorter pause"},
    [OPTION_TRACK] = {"--track", NULL, NULL,
                      "Copy while the target runs, and pause it only for what changed last"},
    [OPTION_FORCE] = {"--force", NULL, NULL, "Inject even if the seccomp filter cannot be checked"},
    [OPTION_SYSROOT] = {"--sysroot", NULL, "DIR",
                        "Look for a core's program and libraries under DIR"},
    [OPTION_EXE] = {"--exe", NULL, "FILE", "The program that a core came from"},
    [OPTION_DEBUG_DIR] = {"--debug-dir", NULL, "DIR",
                          "Also look for debug files in DIR; may be repeated"},
    [OPTION_PERF_MAP] = {"--perf-map", NULL, "FILE",
                         "Names for JIT code, in place of /tmp/perf-PID.map"},
    [OPTION_EXECUTE] = {"--execute", "-e", "COMMAND", "Run COMMAND; may be repeated"},
    [OPTION_FILE] = {"--file", "-f", "FILE", "Run the commands in FILE; - is standard input"},
    [OPTION_VERSION] = {"--version", "-V", NULL, "Show the version"},
};

void options_init(struct options *options)
{
    *options = (struct options){.by = GROUP_BY_SIZE,
                                .largest = UINT64_MAX,
                                .max_pause = SECOND,
                                .interval = SECOND,
                                .max_memory = UINT64_MAX,
                                .spill_directory = "/var/tmp"};
}

void options_deinit(struct options *options)
{
    VECTOR_DEINIT(&options->debug_directories);
    VECTOR_DEINIT(&options->scripts);
    VECTOR_DEINIT(&options->words);
}

void options_inherit(struct options *options, const struct options *defaults)
{
    options_init(options);
    options->given = defaults->given & (OPTION_BIT(OPTION_TOP) | OPTION_BIT(OPTION_FAIL_OVER));
    options->format = defaults->format == FORMAT_JSON ? FORMAT_JSON : FORMAT_TEXT;
    options->group = defaults->group;
    options->top = defaults->top;
    options->fail_over = defaults->fail_over;
}

enum option_id options_find(const char *name)
{
    enum option_id id = 0;
    while (id < OPTION_COUNT && strcmp(name, option_table[id].name) != 0 &&
           !(option_table[id].short_name && strcmp(name, option_table[id].short_name) == 0))
        id++;
    return id;
}

char *options_suggest(const char *typed, const word_list *names)
{
    enum { LONGEST_TYPO = 64 };
    const char *nearest = NULL;
    size_t least = strlen(typed) > 5 ? 3 : 2;
    for (size_t i = 0; i < names->count && strlen(typed) <= LONGEST_TYPO; i++) {
        const char *name = names->items[i];
        bool is_start = strlen(typed) > 2 && strncasecmp(name, typed, strlen(typed)) == 0;
        size_t distance = is_start ? 1 : text_distance(typed, name);
        nearest = distance < least ? name : nearest;
        least = MIN(least, distance);
    }
    return nearest ? format_text(" Did you mean %s?", nearest) : xstrdup("");
}

static struct error *refuse_unknown(const char *name)
{
    word_list names = {0};
    for (size_t id = 0; id < OPTION_COUNT; id++)
        VECTOR_PUSH(&names, option_table[id].name);
    AUTO_FREE char *suggestion = options_suggest(name, &names);
    VECTOR_DEINIT(&names);
    return error_create(ERROR_USAGE, "there is no option %s.%s `whymem help` lists them", name,
                        suggestion);
}

/* Finds the position of VALUE among CHOICES, which have '|' between them. */
static bool find_choice(const char *choices, const char *value, unsigned *index)
{
    AUTO_FREE char *copy = xstrdup(choices);
    *index = 0;
    for (char *rest = copy, *choice; (choice = strsep(&rest, "|")); ++*index)
        if (strcasecmp(choice, value) == 0)
            return true;
    return false;
}

const char *options_value_for(enum option_id id, const char *command)
{
    if (id != OPTION_BY || !command)
        return option_table[id].value;
    return strcmp(command, "blocks") == 0 ? BY_OF_BLOCKS : BY_OF_SITES;
}

struct error *options_check_by(const struct options *options, const char *command)
{
    const char *choices = options_value_for(OPTION_BY, command);
    unsigned choice;
    if (!options->by_name || find_choice(choices, options->by_name, &choice))
        return NULL;
    return error_create(ERROR_USAGE, "--by: '%s' is not one of %s", options->by_name, choices);
}

static struct error *parse_sizes(struct options *options, const char *value)
{
    const char *dots = strstr(value, "..");
    AUTO_FREE char *low = dots ? xstrndup(value, (size_t)(dots - value)) : xstrdup(value);
    const char *high = dots ? dots + 2 : low;
    if (*low || !dots)
        TRY(units_parse_size(low, &options->smallest));
    if (*high)
        TRY(units_parse_size(high, &options->largest));
    if (options->smallest > options->largest)
        return error_create(ERROR_USAGE, "'%s' is an empty range. Put the smaller size first",
                            value);
    return NULL;
}

/* 0 stands for no limit. */
static struct error *parse_count(const char *value, const char *noun, size_t *count)
{
    char *end;
    *count = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end)
        return error_create(ERROR_USAGE, "'%s' is not a number of %s. 0 means no limit", value,
                            noun);
    *count = *count ? *count : SIZE_MAX;
    return NULL;
}

static struct error *parse_threshold(struct options *options, const char *value)
{
    options->above_share = 0;
    if (!ends_with(value, "%"))
        return units_parse_size(value, &options->above);
    char *end;
    options->above_share = strtod(value, &end) / 100;
    if (strcmp(end + strspn(end, " "), "%") != 0 ||
        !(options->above_share > 0 && options->above_share <= 1))
        return error_create(ERROR_USAGE, "'%s' is not a share above 0%% and up to 100%%", value);
    return NULL;
}

static struct error *check_directory(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return error_create(ERROR_USAGE, "'%s' is not a directory", path);
    return NULL;
}

static struct error *take_value(struct options *options, enum option_id id, const char *value)
{
    unsigned choice;
    switch (id) {
    case OPTION_BY:
        options->by_name = value;
        if (find_choice(BY_OF_BLOCKS, value, &choice))
            options->by = 1U << choice;
        if (find_choice(BY_OF_SITES, value, &choice))
            options->sites_by = choice;
        return NULL;
    case OPTION_FORMAT:
        if (!find_choice(option_table[id].value, value, &choice))
            return error_create(ERROR_USAGE, "'%s' is not one of %s", value,
                                option_table[id].value);
        options->format = choice;
        return NULL;
    case OPTION_SIZE:
        return parse_sizes(options, value);
    case OPTION_TOP:
        return parse_count(value, "rows", &options->top);
    case OPTION_TICKS:
        return parse_count(value, "ticks", &options->count);
    case OPTION_FOR:
        return units_parse_duration(value, &options->duration);
    case OPTION_OLDER_THAN:
        return units_parse_duration(value, &options->older_than);
    case OPTION_SAMPLE:
        TRY(units_parse_size(value, &options->sample));
        return options->sample <= 16 * GIB
                   ? NULL
                   : error_create(ERROR_USAGE, "the maximum is 16G. A usual value is 512k");
    case OPTION_CAP:
        TRY(units_parse_size(value, &options->cap));
        return options->cap >= RECORDER_LEAST_CAP && options->cap <= 512 * GIB
                   ? NULL
                   : error_create(ERROR_USAGE, "the size must be from 2M to 512G");
    case OPTION_EVERY:
        TRY(units_parse_duration(value, &options->interval));
        return options->interval ? NULL : error_create(ERROR_USAGE, "the time must be more than 0");
    case OPTION_ABOVE:
        return parse_threshold(options, value);
    case OPTION_THEN:
        options->action = value;
        return NULL;
    case OPTION_BASE:
        options->base = value;
        return NULL;
    case OPTION_SYSROOT:
        return check_directory(options->sysroot = value);
    case OPTION_EXE:
    case OPTION_PERF_MAP:
        *(id == OPTION_EXE ? &options->executable : &options->perf_map) = value;
        return access(value, R_OK) == 0
                   ? NULL
                   : error_create(ERROR_USAGE, "cannot read '%s': %s", value, strerror(errno));
    case OPTION_FAIL_OVER:
        return units_parse_size(value, &options->fail_over);
    case OPTION_MAX_MEMORY:
        return units_parse_size(value, &options->max_memory);
    case OPTION_MAX_PAUSE:
        options->max_pause = PAUSE_UNLIMITED;
        return strcasecmp(value, "none") == 0 ? NULL
                                              : units_parse_duration(value, &options->max_pause);
    case OPTION_SPILL_DIR:
        return check_directory(options->spill_directory = value);
    case OPTION_DEBUG_DIR:
        VECTOR_PUSH(&options->debug_directories, value);
        return check_directory(value);
    case OPTION_EXECUTE:
    case OPTION_FILE:
        VECTOR_PUSH(&options->scripts, (struct script_source){id == OPTION_FILE, value});
        return NULL;
    default:
        *(id == OPTION_TYPE    ? &options->type
          : id == OPTION_OWNER ? &options->owner
                               : &options->output) = value;
        return NULL;
    }
}

/* Parses the option at *INDEX. If its value is a separate word, moves *INDEX to that word. */
static struct error *take_option(struct options *options, char *const *words, size_t count,
                                 size_t *index)
{
    const char *word = words[*index];
    size_t length = word[1] == '-' ? strcspn(word, "=") : strlen(word);
    AUTO_FREE char *name = xstrndup(word, length);
    const char *value = word[length] ? word + length + 1 : NULL;
    enum option_id id = options_find(name);
    if (id == OPTION_COUNT)
        return refuse_unknown(name);
    options->given |= OPTION_BIT(id);
    options->format = id == OPTION_JSON ? FORMAT_JSON : options->format;
    if (id == OPTION_TREE || id == OPTION_CGROUP)
        options->group = id == OPTION_TREE ? GROUP_TREE : GROUP_CGROUP;
    if (options_has(options, OPTION_TREE) && options_has(options, OPTION_CGROUP))
        return error_create(ERROR_USAGE, "use --tree or --cgroup, not both");
    if (options_has(options, OPTION_FORK) && options_has(options, OPTION_TRACK))
        return error_create(ERROR_USAGE, "use --fork or --track, not both");
    if (!option_table[id].value)
        return value ? error_create(ERROR_USAGE, "%s takes no value", name) : NULL;
    if (!value && ++*index == count)
        return error_create(ERROR_USAGE, "%s needs a value: %s %s", name, name,
                            option_table[id].value);
    struct error *error = take_value(options, id, value ? value : words[*index]);
    return error ? error_prefix(error, "%s", name) : NULL;
}

struct error *options_parse(struct options *options, char *const *words, size_t count)
{
    bool ended = false;
    for (size_t i = 0; i < count; i++) {
        if (ended || words[i][0] != '-' || !words[i][1])
            VECTOR_PUSH(&options->words, words[i]);
        else if (!(ended = strcmp(words[i], "--") == 0))
            TRY(take_option(options, words, count, &i));
    }
    return NULL;
}
