/* One run of whymem: its target, the snapshot that its commands share, and where they print. */
#ifndef INSPECTOR_CLI_SESSION_H
#define INSPECTOR_CLI_SESSION_H

#include "inspector/cli/commands.h"
#include "inspector/cli/destination.h"

enum { EXIT_USAGE = 2, EXIT_NO_TARGET = 3, EXIT_OVER = 4 };

struct session {
    const struct options *defaults; /* from the command line */
    const char *file;               /* the target if it is a core or a saved snapshot; else NULL */
    struct process process;
    enum process_group group; /* that the target's name or id stands for */
    struct capture_options capture;
    struct names paths; /* strings that the capture options point at */
    string_list debug_directories;
    struct model *model; /* NULL until a command needs a snapshot */
    bool is_caught;      /* it was taken for the next command, with that one's options */

    /* The same for a family; see commands/family/survey.h. */
    struct survey *survey;
    enum process_group survey_group;
    void (*destroy_survey)(struct survey *survey);

    struct destination destination;
    string_list warnings; /* added to every result */
    string_list shown;    /* warnings already printed for this snapshot */
    bool is_one_command, finished, went_over;
    word_list running_scripts; /* their paths, the outermost first */

    /* These describe the last command, for its error report. */
    const char *command_name;
    bool wants_json;
};

void session_init(struct session *session, const struct options *defaults);
void session_deinit(struct session *session);

/* A snapshot option applies to its own command and to all later ones. */
void session_take_snapshot_options(struct session *session, const struct options *options);

void session_drop_snapshot(struct session *session);

/* Takes or opens the snapshot if there is none. A single command may ask for a partial one. */
struct error *session_require_model(struct session *session, enum snapshot_scope scope,
                                    enum model_part part);

/* Prepares a snapshot, and takes it if the trigger fires. Otherwise the session has no model. */
struct error *session_catch(struct session *session, const struct capture_trigger *trigger);

/* Fails if the target is a file, which WHAT cannot work on. */
struct error *session_require_process(const struct session *session, const char *what);

/* Drops the snapshot and waits, unless Ctrl-C comes first. */
struct error *session_wait(struct session *session, uint64_t duration);

/* Adds the pause, and the warnings about the snapshot, to a result of COMMAND. */
void session_describe_capture(const struct session *session, const struct command *command,
                              struct result *result);

/* Prints a result in the format that was asked for. */
struct error *session_print(const struct request *request, const struct result *result);

/* Prints a result and checks --fail-over. A command with several results calls this itself. */
struct error *session_emit(const struct request *request, struct result *result);

/* Fails if the command that starts at word FIRST would write over an input. */
struct error *session_check_output(const struct session *session, const struct options *options,
                                   size_t first);

/* Runs and prints the command that starts at word FIRST. */
struct error *session_run(struct session *session, const struct options *options, size_t first);

/* Prints the error, destroys it, and returns its exit code. */
int session_report(struct session *session, struct error *error);

#endif
