#include "inspector/cli/commands.h"

#define FILTERS (OPTION_BIT(OPTION_LIST) | OPTION_BIT(OPTION_SIZE) | OPTION_BIT(OPTION_TYPE))

#define OF_SITES (OPTION_BIT(OPTION_BY) | OPTION_BIT(OPTION_LOST) | OPTION_BIT(OPTION_OLDER_THAN))
#define OF_START (OPTION_BIT(OPTION_SAMPLE) | OPTION_BIT(OPTION_CAP) | OPTION_BIT(OPTION_FOR))

const struct command command_table[] = {
    {"why", "", "Where the resident memory is, and what to do about it",
     "The ledger of resident memory, then findings, largest first. Each has a verdict and a next "
     "step. "
     "Lost: nothing points to it. Held: a global or a thread does. Retained: it is free, but the "
     "allocator keeps it. Unexplained: whymem cannot tell.",
     command_why, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 5,
     .topics = TOPIC_LEDGER | TOPIC_POINTERS | TOPIC_LOSS},
    {"maps", "", "Each region: its kind, and what is resident, swapped and huge",
     "The address space in order, with the mappings that the kernel has merged split again into "
     "arenas, "
     "mapped chunks and stacks. --top keeps the regions with the most resident memory.",
     command_maps, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 30, .topics = TOPIC_LEDGER},
    {"heap", "", "Used and free bytes in each arena, and what trimming would return",
     "A block's bytes are its usable size. Chunks in a tcache or a fastbin count as free. Blocks "
     "with a "
     "mapping of their own belong to no arena, and have a row to themselves.",
     command_heap, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 20,
     .topics = TOPIC_HEAP_TOTALS},
    {"blocks", "", "Used blocks by size, type or arena",
     "Sizes are usable sizes, up to 23 bytes more than the program asked for, or a page more for a "
     "mapped "
     "block. A type is a C++ class that has a vtable, or \"string\".",
     command_blocks,
     .options =
         FILTERS | OPTION_BIT(OPTION_BY) | OPTION_BIT(OPTION_OWNER) | OPTION_BIT(OPTION_LOST),
     .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 20, .topics = TOPIC_BLOCKS},
    {"owners", "[OWNER]", "What each global and thread holds; with a name, its tree",
     "Each block counts once, for the nearest global that reaches it, else a thread-local, else a "
     "stack. "
     "In a path, xN is a list or a tree of N blocks, and ~ a pointer into the middle of its "
     "target, which "
     "may be chance. Any part of a name will do if only one owner has it.",
     command_owners, .max_arguments = SIZE_MAX, .scope = SCOPE_ALL, .part = MODEL_OWNERSHIP,
     .text_rows = 20, .formats = FORMATS_OF_STACKS, .topics = TOPIC_OWNERS},
    {"leaks", "", "Lost blocks, by stack where recorded, else by type and size",
     "A block is lost if no global, thread or mapping leads to it. It is lost directly if nothing "
     "at all "
     "points to it, and indirectly if only lost blocks do. Each ring has one direct block.",
     command_leaks, .options = FILTERS, .scope = SCOPE_ALL, .part = MODEL_LOSS, .text_rows = 20,
     .formats = FORMATS_OF_STACKS, .topics = TOPIC_BLOCKS},
    {"who", "ADDRESS", "All that is known of an address",
     "Its region, its block and that block's type, the path from its owner, and every pointer to "
     "it. "
     "ADDRESS is a global's name or hex, either with an optional +offset in hex.",
     command_who, 1, SIZE_MAX, .scope = SCOPE_ALL, .part = MODEL_OWNERSHIP, .text_rows = 10,
     .topics = TOPIC_OWNERS},
    {"dump", "ADDRESS [SIZE]", "Memory, each word with what it points at",
     "Without SIZE, it goes to the end of the block or the global, but no further than 256 bytes.",
     command_dump, 1, 2, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = SIZE_MAX},
    {"threads", "", "Every thread's stack, and how much of it is resident",
     "Native, Java and JIT frames alike. Text shows equal stacks once. A stack that does not reach "
     "the thread's first frame is marked "
     "as cut.",
     command_threads, .options = OPTION_BIT(OPTION_KERNEL), .scope = SCOPE_STACKS, .text_rows = 50},
    {"modules", "", "Each module's build id and source of symbols",
     "Debug files are sought by build id and debuglink: in each --debug-dir, in the target's root, "
     "on this "
     "machine, and at DEBUGINFOD_URLS.",
     command_modules, .scope = SCOPE_STACKS, .text_rows = 50},
    {"record", "[start|pause|stop|status]",
     "Record which code allocates; with --for TIME, show it and stop",
     "`start` loads a small library into the process, and returns. `pause` takes no new blocks but "
     "still follows frees. `stop` unhooks it and gives its memory back. `record --for 60s` starts, "
     "waits, prints `sites` and stops, unless a recording was under way. To record from a "
     "program's start: `whymem run -- PROGRAM`.",
     command_record, 0, 1, OF_START | OF_SITES, SCOPE_ALL, MODEL_HEAP, 5, true,
     .formats = FORMATS_OF_STACKS},
    {"sites", "", "Recorded live memory, by the code that allocated it",
     "Blocks count by the size asked for, beside mappings and thread stacks. Each stack is named "
     "by its innermost frame that is not libc's or the JDK's. `--by library` gives the account "
     "that NMT cannot.",
     command_sites, .options = OF_SITES, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 10,
     .formats = FORMATS_OF_STACKS},
    {"report", "", "One offline HTML page with findings and flame graphs, to -o FILE",
     "It has the ledger, the findings, the arenas, and flame graphs of owners, recorded sites and "
     "lost blocks. With --base it shows growth too. It holds no block's contents, so it can go "
     "into a ticket.",
     command_report, .options = OPTION_BIT(OPTION_BASE), .scope = SCOPE_ALL, .part = MODEL_HEAP,
     .text_rows = 5, .takes_own_snapshots = true},
    {"save", "FILE", "Write the snapshot, to open in place of the process",
     "It is a sparse ELF core with the modules' names in it, so it gives the same answers on any "
     "machine, and gdb opens it. It holds the process's data, and gets mode 0600.",
     command_save, 1, 1, .scope = SCOPE_ALL},
    {"diff", "[BASE]", "What grew since BASE, or during --for TIME",
     "BASE is a saved snapshot or a core. Growth of resident memory is given by owner and by kind. "
     "Owners are matched by name, so two runs of one program compare too.",
     command_diff, 0, 1, OPTION_BIT(OPTION_FOR), SCOPE_ALL, MODEL_HEAP, 10,
     .takes_own_snapshots = true, .topics = TOPIC_LEDGER},
    {"watch", "", "The ledger over time, and an action at a threshold",
     "It stops nothing, unless --full is given. `watch --above 3G --then "
     "'save spike.core'` catches a spike before the OOM killer does. Ctrl-C ends it. `watch "
     "--format prometheus -o FILE` keeps a file for node_exporter.",
     command_watch, 0, 0, OPTION_BIT(OPTION_JSON) - OPTION_BIT(OPTION_FOR), SCOPE_ALL, MODEL_HEAP,
     SIZE_MAX, true, .formats = FORMAT_BIT(FORMAT_PROMETHEUS)},
    {"refresh", "", "Drop the snapshot, so that the next command takes a new one",
     "Commands share one snapshot, whose age the prompt shows. An option of the snapshot, such as "
     "--max-pause, drops it as well and holds from then on.",
     command_refresh, .scope = SCOPE_NONE},
    {"sleep", "TIME", "Wait, and drop the snapshot", "TIME is written like 500ms, 90s or 5m.",
     command_sleep, 1, SIZE_MAX, .scope = SCOPE_NONE},
    {"source", "FILE", "Run the commands in a file",
     "One command a line. Blank lines and # comments are skipped. It stops at the first error.",
     command_source, 1, 1, .scope = SCOPE_NONE},
    {"help", "[COMMAND]", "List the commands, or explain one",
     "`whymem help` works without a target.", command_help, 0, 1, .scope = SCOPE_NONE,
     .text_rows = SIZE_MAX},
    {"quit", "", "Leave; so do `exit` and Ctrl-D",
     "The target has been running since the snapshot was taken.", command_quit,
     .scope = SCOPE_NONE},
    {0},
};

struct error *commands_find(const char *name, const struct command **out)
{
    const char *wanted = strcmp(name, "exit") == 0 ? "quit" : name;
    for (*out = command_table; (*out)->name; ++*out)
        if (strcmp((*out)->name, wanted) == 0)
            return NULL;
    word_list names = {0};
    for (const struct command *command = command_table; command->name; command++)
        VECTOR_PUSH(&names, command->name);
    AUTO_FREE char *suggestion = options_suggest(name, &names);
    VECTOR_DEINIT(&names);
    return error_create(ERROR_USAGE, "there is no command '%.64s'.%s `whymem help` lists them",
                        name, suggestion);
}

static struct error *check_record(const struct options *options, size_t argument_count)
{
    const char *action = argument_count ? options->words.items[options->words.count - 1] : NULL;
    bool is_start = action && strcmp(action, "start") == 0;
    if (action ? !is_start && strcmp(action, "pause") != 0 && strcmp(action, "stop") != 0 &&
                     strcmp(action, "status") != 0
               : !options_has(options, OPTION_FOR))
        return error_create(ERROR_USAGE,
                            "record takes start, pause, stop or status, or else --for TIME");
    if (action && options_want_stacks(options))
        return error_create(
            ERROR_USAGE,
            "`record %s` prints no stacks. Give that format to `sites` or `record --for`", action);
    uint64_t foreign = action ? options->given & (is_start ? OF_SITES : OF_SITES | OF_START) : 0;
    return foreign ? error_create(ERROR_USAGE, "`record %s` does not take %s", action,
                                  option_table[__builtin_ctzll(foreign)].name)
                   : NULL;
}

static struct error *check_output(const struct command *command, const struct options *options)
{
    if (options->format > FORMAT_JSON && !(command->formats & FORMAT_BIT(options->format)))
        return error_create(
            ERROR_USAGE, "%s does not have that format. %s", command->name,
            options_want_stacks(options)
                ? "collapsed and pprof are for sites, leaks, owners and record --for"
                : "prometheus is for watch");
    if (command->run == command_report && !options->output)
        return error_create(ERROR_USAGE, "report needs a file: report -o FILE.html");
    return NULL;
}

bool commands_keeps_file(const struct command *command, const struct options *options)
{
    return options->output &&
           (command->run == command_report || options->format == FORMAT_PROMETHEUS);
}

struct error *commands_check(const struct command *command, const struct options *options,
                             size_t argument_count)
{
    uint64_t foreign = options->given & OPTIONS_OF_SOME & ~command->options;
    if (foreign)
        return error_create(ERROR_USAGE, "%s does not take %s. `whymem help %s` lists its options",
                            command->name, option_table[__builtin_ctzll(foreign)].name,
                            command->name);
    if (options_has(options, OPTION_LOST) && options_has(options, OPTION_OWNER))
        return error_create(ERROR_USAGE, "a lost block has no owner. Give --lost or --owner");
    if (options_has(options, OPTION_BY) &&
        options->is_by_of_sites == (command->run == command_blocks))
        return error_create(ERROR_USAGE, "%s groups --by %s", command->name,
                            options->is_by_of_sites ? "size, type or arena"
                                                    : "stack, function, library, thread or owner");
    TRY(check_output(command, options));
    if (command->run == command_record)
        TRY(check_record(options, argument_count));
    if (options_has(options, OPTION_THEN) && !options_has(options, OPTION_ABOVE))
        return error_create(ERROR_USAGE, "--then needs --above SIZE, to know when to act");
    if (command->run == command_diff && options_has(options, OPTION_FOR) == (argument_count > 0))
        return error_create(ERROR_USAGE,
                            "diff takes either a saved snapshot as its BASE, or --for TIME");
    if (command->run == command_save && argument_count && options->output &&
        strcmp(options->output, options->words.items[options->words.count - 1]) == 0)
        return error_create(ERROR_USAGE,
                            "-o would write over the snapshot. Leave it out, or name another file");
    if (argument_count < command->min_arguments || argument_count > command->max_arguments)
        return error_create(ERROR_USAGE, "%s takes %s%s", command->name,
                            *command->arguments ? command->arguments : "no arguments",
                            argument_count && !command->max_arguments
                                ? ". To run several commands, give each with -e"
                                : "");
    return NULL;
}

char *request_joined_arguments(const struct request *request)
{
    CLEANUP(string_list_deinit) string_list words = {0};
    for (size_t i = 0; i < request->argument_count; i++)
        string_list_add(&words, "%s", request->arguments[i]);
    return string_list_join(&words, " ");
}
