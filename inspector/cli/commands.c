#include "inspector/cli/commands.h"

#define FILTERS (OPTION_BIT(OPTION_LIST) | OPTION_BIT(OPTION_SIZE) | OPTION_BIT(OPTION_TYPE))
#define OF_SITES (OPTION_BIT(OPTION_BY) | OPTION_BIT(OPTION_LOST) | OPTION_BIT(OPTION_OLDER_THAN))
#define OF_START (OPTIONS_OF_RUN | OPTION_BIT(OPTION_FOR))

const struct command command_table[] = {
    {"why", "", "Show where the resident memory is, and what to do about it",
     "It shows resident memory by kind, then the largest findings. Each finding has a next step "
     "and a verdict. Lost: no global or thread leads to the memory. Held: a global or a thread "
     "leads to it. Awaiting-gc: only garbage objects hold it. Retained: it is free, but the "
     "allocator keeps it. Unexplained: whymem cannot tell.",
     command_why, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 5,
     .topics = TOPIC_LEDGER | TOPIC_POINTERS | TOPIC_LOSS, .run_family = command_family_why},
    {"maps", "", "List the memory regions, with their kinds and sizes",
     "Regions are in address order. Mappings that the kernel merged are split again into arenas, "
     "mapped chunks and stacks. --top keeps the regions with the most resident memory.",
     command_maps, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 30, .topics = TOPIC_LEDGER},
    {"heap", "", "Show the used, free and trimmable bytes of each arena",
     "A block counts with its usable size. Chunks in a tcache or a fastbin count as free. Blocks "
     "that have their own mapping belong to no arena, and are in a separate row.",
     command_heap, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 20,
     .topics = TOPIC_HEAP_TOTALS},
    {"blocks", "", "Count the used blocks by size, type or arena",
     "Sizes are usable sizes: up to 23 bytes more than the program asked for, or up to a page more "
     "for a mapped block. A type is a C++ class that has a vtable, or \"string\".",
     command_blocks,
     .options =
         FILTERS | OPTION_BIT(OPTION_BY) | OPTION_BIT(OPTION_OWNER) | OPTION_BIT(OPTION_LOST),
     .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 20, .topics = TOPIC_BLOCKS},
    {"owners", "[OWNER]", "Show what each global and thread holds, or one owner's tree",
     "Each block counts once. It belongs to the nearest global that leads to it, or else to a "
     "thread-local, or else to a stack. Linked blocks form a list or a tree. An inner pointer "
     "points into the middle of a block, which can happen by chance. OWNER can be a finding's "
     "number, any name that a finding prints, or a part of one owner's name.",
     command_owners, .max_arguments = SIZE_MAX, .scope = SCOPE_ALL, .part = MODEL_OWNERSHIP,
     .text_rows = 20, .formats = FORMATS_OF_STACKS, .topics = TOPIC_OWNERS,
     .run_family = command_family_owners},
    {"objects", "", "List a runtime's live objects by class or type",
     "An object is live if a root leads to it, softly or strongly. With --type, it lists the roots "
     "that hold the objects of that class, each with its heaviest path.",
     command_objects, .options = OPTION_BIT(OPTION_TYPE), .scope = SCOPE_ALL, .part = MODEL_HEAP,
     .text_rows = 20, .formats = FORMATS_OF_STACKS, .topics = TOPIC_POINTERS},
    {"leaks", "", "List the lost blocks by allocation stack, or by type and size",
     "A block is lost if no global, thread or mapping leads to it. It is lost directly if nothing "
     "points to it, and indirectly if only other lost blocks point to it. In a cycle of lost "
     "blocks, one counts as lost directly. Only recorded blocks have a stack.",
     command_leaks, .options = FILTERS, .scope = SCOPE_ALL, .part = MODEL_LOSS, .text_rows = 20,
     .formats = FORMATS_OF_STACKS, .topics = TOPIC_BLOCKS, .run_family = command_family_leaks},
    {"who", "ADDRESS", "Show everything that is known about an address",
     "It shows the region, the block and its type, the path from the owner, and every pointer to "
     "it. ADDRESS is a global's name or a hex number, with an optional +offset in hex.",
     command_who, 1, SIZE_MAX, .scope = SCOPE_ALL, .part = MODEL_OWNERSHIP, .text_rows = 10,
     .topics = TOPIC_OWNERS},
    {"dump", "ADDRESS [SIZE]", "Show memory, and what each word points at",
     "Without SIZE, it stops at the end of the block or the global, or after 256 bytes.",
     command_dump, 1, 2, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = SIZE_MAX},
    {"threads", "", "Show each thread's stack, and how much of it is resident",
     "Stacks have native frames, and those of Java, Python, Go and JavaScript. Text output shows "
     "equal stacks once. A stack that does not reach the thread's first frame is marked as cut. "
     "Goroutines and waiting virtual threads are grouped by stack. `bt` and `info threads` do the "
     "same.",
     command_threads, .options = OPTION_BIT(OPTION_KERNEL), .scope = SCOPE_STACKS, .text_rows = 50},
    {"modules", "", "List the program and its libraries, with build ids and symbols",
     "whymem looks for debug files by build id and debuglink: in each --debug-dir, in the target's "
     "root, on this machine, and at DEBUGINFOD_URLS.",
     command_modules, .scope = SCOPE_STACKS, .text_rows = 50},
    {"record", "[start|pause|stop|status]", "Record which code allocates memory",
     "`start` loads a small library into the process, and returns. `pause` records no new blocks "
     "but still follows frees. `stop` removes the hooks and frees the recorder's memory. `record "
     "--for 60s` starts, waits, prints `sites` and stops; a recording that was already running "
     "continues. To record from a program's start, use `whymem run -- PROGRAM`.",
     command_record, 0, 1, OF_START | OF_SITES, SCOPE_ALL, MODEL_HEAP, 5, true,
     .formats = FORMATS_OF_STACKS},
    {"sites", "", "Show recorded live memory by the code that allocated it",
     "Blocks count with their requested size. Mappings and thread stacks count too. A stack is "
     "named after its innermost frame outside libc and the JDK. `--by library` shows the memory of "
     "each native library, which Java's Native Memory Tracking cannot see. Without a "
     "recording, it shows the heap profile that a Go program keeps.",
     command_sites, .options = OF_SITES, .scope = SCOPE_ALL, .part = MODEL_HEAP, .text_rows = 10,
     .formats = FORMATS_OF_STACKS},
    {"trim", "", "Have the allocator give its free memory back to the kernel",
     "One of the process's threads calls the allocator's own function for this. It works with "
     "glibc, "
     "jemalloc, tcmalloc and mimalloc, and shows the resident size before and after. Other threads "
     "keep running, but may have to wait for the allocator's locks. Pages that still have a live "
     "block stay.",
     command_trim, .scope = SCOPE_ALL, .text_rows = SIZE_MAX, .takes_own_snapshots = true},
    {"report", "", "Write an offline HTML page with flame graphs to -o FILE",
     "The page has resident memory by kind, the findings, the arenas, and flame graphs of owners, "
     "recorded sites and lost blocks. With --base it also shows growth. It does not include the "
     "contents of any block, so you can attach it to a ticket.",
     command_report, .options = OPTION_BIT(OPTION_BASE), .scope = SCOPE_ALL, .part = MODEL_HEAP,
     .text_rows = 5, .takes_own_snapshots = true, .run_family = command_report},
    {"save", "FILE", "Save the snapshot, to open later in place of the process",
     "The file is a sparse ELF core that includes the symbols, so it gives the same answers on any "
     "machine. gdb can open it. It contains the process's data, and gets mode 0600.",
     command_save, 1, 1, .scope = SCOPE_ALL},
    {"diff", "[BASE]", "Show what grew since BASE, or during --for TIME",
     "BASE is a saved snapshot or a core. Growth of resident memory is shown by owner and by kind. "
     "Owners are matched by name, so you can also compare two runs of one program.",
     command_diff, 0, 1, OPTION_BIT(OPTION_FOR), SCOPE_ALL, MODEL_HEAP, 10,
     .takes_own_snapshots = true, .topics = TOPIC_LEDGER, .run_family = command_family_diff},
    {"watch", "", "Follow resident memory, and run a command at a threshold",
     "It pauses the process only with --full. `watch --above 3G --then 'save spike.core'` catches "
     "a spike before the OOM killer does. `watch --format prometheus -o FILE` keeps a file up to "
     "date for node_exporter. Ctrl-C ends the watch.",
     command_watch, 0, 0, OPTION_BIT(OPTION_JSON) - OPTION_BIT(OPTION_FOR), SCOPE_ALL, MODEL_HEAP,
     SIZE_MAX, true, .formats = FORMAT_BIT(FORMAT_PROMETHEUS), .run_family = command_watch},
    {"refresh", "", "Drop the snapshot, so that the next command takes a new one",
     "Commands share one snapshot, and the prompt shows its age. A snapshot option, such as "
     "--max-pause, also drops the snapshot, and applies to all later commands.",
     command_refresh, .scope = SCOPE_NONE},
    {"sleep", "TIME", "Wait, and drop the snapshot", "TIME is written like 500ms, 90s or 5m.",
     command_sleep, 1, SIZE_MAX, .scope = SCOPE_NONE},
    {"source", "FILE", "Run the commands in a file",
     "Each line is a command. Blank lines and # comments are skipped. It stops at the first error.",
     command_source, 1, 1, .scope = SCOPE_NONE},
    {"help", "[COMMAND]", "List the commands, or explain one",
     "`whymem help` works without a target.", command_help, 0, 1, .scope = SCOPE_NONE,
     .text_rows = SIZE_MAX},
    {"quit", "", "Leave whymem", "`exit`, `q` and Ctrl-D do the same. The target keeps running.",
     command_quit, .scope = SCOPE_NONE},
    {0},
};

/* What gdb's users type. */
static const struct {
    const char *words[5], *command;
} aliases[] = {
    {{"bt"}, "threads"},
    {{"info", "threads"}, "threads"},
    {{"thread", "apply", "all", "bt"}, "threads"},
    {{"exit"}, "quit"},
    {{"q"}, "quit"},
};

void commands_expand_alias(word_list *words, size_t first)
{
    first += first < words->count && strcmp(words->items[first], "help") == 0;
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
        const char *const *alias = aliases[i].words;
        size_t length = 0;
        while (alias[length] && first + length < words->count &&
               strcmp(alias[length], words->items[first + length]) == 0)
            length++;
        if (!length || alias[length])
            continue;
        const char **typed = words->items + first;
        *typed = aliases[i].command;
        memmove(typed + 1, typed + length, (words->count - first - length) * sizeof *typed);
        words->count -= length - 1;
    }
}

struct error *commands_find(const char *name, const struct command **out)
{
    const char *wanted = name;
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (!aliases[i].words[1] && strcmp(name, aliases[i].words[0]) == 0)
            wanted = aliases[i].command;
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
        return error_create(ERROR_USAGE, "record needs start, pause, stop, status or --for TIME");
    if (action && options_want_stacks(options))
        return error_create(
            ERROR_USAGE,
            "`record %s` prints no stacks. Use that format with `sites` or `record --for`", action);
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

unsigned commands_topics(const struct command *command)
{
    return TOPIC_SNAPSHOT | command->topics | (command->part >= MODEL_HEAP ? TOPIC_HEAP : 0) |
           (command->part >= MODEL_LOSS ? TOPIC_POINTERS : 0);
}

const char *commands_family_obstacle(const struct command *command, const struct options *options,
                                     size_t argument_count)
{
    if (!command->run_family)
        return command->name;
    if (command->run == command_diff && argument_count)
        return "diff BASE";
    return options_has(options, OPTION_LIST) ? "leaks --list"
           : options->base                   ? "report --base"
                                             : NULL;
}

static struct error *check_family(const struct command *command, const struct options *options,
                                  size_t argument_count)
{
    const char *obstacle = commands_family_obstacle(command, options, argument_count);
    bool is_tree = options_has(options, OPTION_TREE);
    if (!obstacle || command->scope == SCOPE_NONE ||
        !(is_tree || options_has(options, OPTION_CGROUP)))
        return NULL;
    return error_create(ERROR_USAGE,
                        "`%s` is about one process. %s works with why, owners, leaks, diff --for, "
                        "watch and report",
                        obstacle, is_tree ? "--tree" : "--cgroup");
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
        return error_create(ERROR_USAGE,
                            "a lost block has no owner. Use --lost or --owner, not both");
    TRY(options_check_by(options, command->name));
    TRY(check_output(command, options));
    TRY(check_family(command, options, argument_count));
    if (command->run == command_record)
        TRY(check_record(options, argument_count));
    if (options_has(options, OPTION_THEN) && !options_has(options, OPTION_ABOVE))
        return error_create(ERROR_USAGE, "--then needs --above SIZE, to know when to act");
    if (command->run == command_diff && options_has(options, OPTION_FOR) == (argument_count > 0))
        return error_create(ERROR_USAGE, "diff needs either BASE (a saved snapshot) or --for TIME");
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
