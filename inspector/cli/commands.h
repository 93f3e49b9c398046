/* The commands, in one table for the command line, the prompt, scripts, help and completion. */
#ifndef INSPECTOR_CLI_COMMANDS_H
#define INSPECTOR_CLI_COMMANDS_H

#include "inspector/cli/options.h"
#include "inspector/report/view.h"

struct request {
    struct session *session;
    const struct command *command;
    const struct options *options;
    struct destination *destination;
    const char *const *arguments;
    size_t argument_count;
    size_t top;               /* rows to show; SIZE_MAX is all */
    struct model *model;      /* with the command's part built; NULL if it needs no snapshot */
    enum process_group group; /* unless it is GROUP_ALONE, there is no model */
};

/* A command fills in the result, and never prints. */
typedef struct error *command_function(const struct request *request, struct result *result);

struct command {
    const char *name;
    const char *arguments; /* as help writes them */
    const char *summary, *description;
    command_function *run;
    size_t min_arguments, max_arguments;
    uint64_t options;          /* which of OPTIONS_OF_SOME it accepts */
    enum snapshot_scope scope; /* SCOPE_NONE if it needs no snapshot */
    enum model_part part;
    size_t text_rows;             /* the default of --top for text output */
    bool takes_own_snapshots;     /* if so, its request has no model */
    unsigned formats;             /* a FORMAT_BIT for each besides text and JSON */
    unsigned topics;              /* topics of doubt, besides those that `part` implies */
    command_function *run_family; /* for --tree and --cgroup; NULL if it reads one process only */
};

/* The last entry has no name. */
extern const struct command command_table[];

/* If the words from FIRST on begin with an alias, such as `info threads`, puts its command there.
 */
void commands_expand_alias(word_list *words, size_t first);

struct error *commands_find(const char *name, const struct command **out);

/* Checks the options and the number of arguments, before anything touches the target. */
struct error *commands_check(const struct command *command, const struct options *options,
                             size_t argument_count);

/* The topics of doubt that its result rests on. */
unsigned commands_topics(const struct command *command);

/* NULL if the command can read several processes as one. Otherwise the part of it that cannot. */
const char *commands_family_obstacle(const struct command *command, const struct options *options,
                                     size_t argument_count);

/* Whether the command writes the -o file itself, so that no other output may go there. */
bool commands_keeps_file(const struct command *command, const struct options *options);

/* The arguments as one text, for a name that has spaces. The caller frees it. */
char *request_joined_arguments(const struct request *request);

command_function command_why, command_maps, command_heap, command_blocks, command_owners,
    command_objects, command_leaks, command_who, command_dump, command_threads, command_modules,
    command_refresh, command_sleep, command_source, command_help, command_quit, command_save,
    command_diff, command_watch, command_record, command_sites, command_report, command_trim;

command_function command_family_why, command_family_owners, command_family_leaks,
    command_family_diff;

/* `whymem run`, which has no target. It returns only if it fails. */
struct error *command_run(const struct options *options);

/* Helpers that several commands share. */

/* Sets `allocator` and `allocator_version`. */
void name_allocator(const struct heap *heap, json_t *out);

/* Sets the keys that say what kinds of free memory the heap has, and what pins it. */
struct pinning;
void describe_retention(const struct model *model, const struct pinning *pinning, json_t *out);

/* Adds the allocator's name. If ARE_KNOWN is false, makes the total unknown. Returns ARE_KNOWN. */
bool describe_allocator(const struct model *model, bool are_known, struct result *result);

void describe_tally(const struct tally *tally, json_t *out);
void describe_own_tally(const struct tally *own, json_t *out);
void describe_counts(const struct block_group *group, bool are_unreached, json_t *out);

/* Adds the total and the TOP rows of `sites`. */
void describe_sites(struct model *model, enum site_grouping by, const struct site_filter *filter,
                    size_t top, struct result *result);

void describe_region(const struct regions *regions, const struct region *region, json_t *out);

#endif
