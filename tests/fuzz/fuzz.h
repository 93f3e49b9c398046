/* What the fuzzers share: everything that whymem does with a snapshot. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "inspector/cli/commands.h"
#include "inspector/target/core/core.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Files are sought only in an empty root, and nothing goes to a disk. */
static inline struct snapshot *fuzz_open(const char *path)
{
    static const string_list no_directories;
    static const struct capture_options options = {SCOPE_ALL, 64 * MIB, "/dev/shm", &no_directories,
                                                   .sysroot = "/proc/self/fdinfo"};
    struct snapshot *snapshot;
    error_destroy(core_open(path, &options, &snapshot));
    return snapshot;
}

/* Takes the snapshot. */
static inline void fuzz_examine(struct snapshot *snapshot)
{
    static FILE *sink;
    sink = sink ? sink : fopen("/dev/null", "we");
    struct model *model = model_create(snapshot);
    struct options options;
    options_init(&options);
    for (const struct command *command = command_table; command->name; command++) {
        if (command->scope == SCOPE_NONE || command->min_arguments || command->takes_own_snapshots)
            continue;
        struct result result;
        result_init(&result, command->name);
        struct error *error = model_require(model, command->part);
        if (!error)
            error = command->run(&(struct request){.options = &options, .top = 20, .model = model},
                                 &result);
        if (!error)
            render_text(&(struct output){sink, .top = 20}, &result);
        error_destroy(error);
        result_deinit(&result);
    }
    model_destroy(model);
}

#endif
