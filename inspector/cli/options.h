/* The options, in one table for the command line, the prompt, help and completion. */
#ifndef INSPECTOR_CLI_OPTIONS_H
#define INSPECTOR_CLI_OPTIONS_H

#include "inspector/findings/block_groups.h"
#include "inspector/target/live/capture.h"

enum option_id {
    /* Options of some commands. */
    OPTION_BY,
    OPTION_LIST,
    OPTION_SIZE,
    OPTION_TYPE,
    OPTION_OWNER,
    OPTION_LOST,
    OPTION_OLDER_THAN,
    OPTION_SAMPLE,
    OPTION_CAP,
    OPTION_KERNEL,
    OPTION_BASE,
    OPTION_FOR,
    OPTION_EVERY,
    OPTION_TICKS,
    OPTION_ABOVE,
    OPTION_THEN,
    OPTION_FULL,
    /* Options of every command. */
    OPTION_JSON,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_TOP,
    OPTION_FAIL_OVER,
    OPTION_TREE,
    OPTION_CGROUP,
    OPTION_HELP,
    /* Snapshot options. */
    OPTION_MAX_PAUSE,
    OPTION_SWAPPED,
    OPTION_MAX_MEMORY,
    OPTION_SPILL_DIR,
    OPTION_FORK,
    OPTION_TRACK,
    OPTION_FORCE,
    OPTION_SYSROOT,
    OPTION_EXE,
    OPTION_DEBUG_DIR,
    OPTION_PERF_MAP,
    /* Options that only the command line accepts. */
    OPTION_EXECUTE,
    OPTION_FILE,
    OPTION_VERSION,
    OPTION_COUNT
};

#define OPTION_BIT(id) (UINT64_C(1) << (id))
#define OPTIONS_OF_SOME (OPTION_BIT(OPTION_JSON) - 1)
#define OPTIONS_OF_RUN (OPTION_BIT(OPTION_SAMPLE) | OPTION_BIT(OPTION_CAP))
#define OPTIONS_OF_SNAPSHOT (OPTION_BIT(OPTION_EXECUTE) - OPTION_BIT(OPTION_MAX_PAUSE))
#define OPTIONS_OF_COMMAND_LINE (OPTION_BIT(OPTION_COUNT) - OPTION_BIT(OPTION_EXECUTE))

struct option_info {
    const char *name;       /* with its dashes */
    const char *short_name; /* may be NULL */
    const char *value;      /* as help writes it, with '|' between choices; NULL if it takes none */
    const char *summary;
};

extern const struct option_info option_table[OPTION_COUNT];

/* In the same order as the values of `sites --by`. */
enum site_grouping {
    SITES_BY_STACK,
    SITES_BY_FUNCTION,
    SITES_BY_LIBRARY,
    SITES_BY_THREAD,
    SITES_BY_OWNER
};

/* In the same order as the values of --format. Every command has the first two. */
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_COLLAPSED, FORMAT_PPROF, FORMAT_PROMETHEUS };

#define FORMAT_BIT(format) (1U << (format))
#define FORMATS_OF_STACKS (FORMAT_BIT(FORMAT_COLLAPSED) | FORMAT_BIT(FORMAT_PPROF))

struct script_source {
    bool is_file;
    const char *text; /* a command, or a file's path */
};

typedef VECTOR(const char *) word_list;

/* Strings point into the words that were parsed. */
struct options {
    uint64_t given; /* an OPTION_BIT for each option that was given */
    enum format format;
    enum process_group group; /* given or inherited */
    const char *output, *type, *owner, *spill_directory, *sysroot, *executable, *perf_map, *action;
    const char *base, *by_name;
    size_t top, count;
    enum grouping by;
    enum site_grouping sites_by;
    uint64_t older_than, sample, cap;
    uint64_t smallest, largest, fail_over, max_pause, max_memory, duration, interval, above;
    double above_share; /* of the cgroup's limit; 0 if the threshold is a size */
    word_list debug_directories;
    VECTOR(struct script_source) scripts;
    word_list words; /* the words that are not options */
};

static inline bool options_has(const struct options *options, enum option_id id)
{
    return options->given & OPTION_BIT(id);
}

static inline bool options_want_stacks(const struct options *options)
{
    return FORMAT_BIT(options->format) & FORMATS_OF_STACKS;
}

void options_init(struct options *options);
void options_deinit(struct options *options);

/* Initialises OPTIONS with the --json, --top, --fail-over, --tree and --cgroup of DEFAULTS. */
void options_inherit(struct options *options, const struct options *defaults);

/* Options may be anywhere among the words, until "--". Names are never abbreviated. */
struct error *options_parse(struct options *options, char *const *words, size_t count);

/* The option's value as help writes it for COMMAND, which may be NULL. */
const char *options_value_for(enum option_id id, const char *command);

/* The values of --by depend on the command, so they are checked after parsing. */
struct error *options_check_by(const struct options *options, const char *command);

/* The option with this name, or OPTION_COUNT. */
enum option_id options_find(const char *name);

/* " Did you mean X?" for the nearest of NAMES, or "". The caller frees it. */
char *options_suggest(const char *typed, const word_list *names);

#endif
