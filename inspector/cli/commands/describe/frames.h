/* Names stack frames, and writes them into results. */
#ifndef INSPECTOR_CLI_COMMANDS_DESCRIBE_FRAMES_H
#define INSPECTOR_CLI_COMMANDS_DESCRIBE_FRAMES_H

#include "inspector/findings/model.h"
#include "inspector/report/result.h"
#include "symbols/symbols.h"

/* Stacks have most of their frames in common, so each is built once and shared. */
struct frame_namer {
    struct model *model;
    struct names keys;
    json_t *named;      /* for each key, an array: the inlined frames, and then the real frame */
    struct map callers; /* from a return address in recorded stacks to a hash of its one caller */
    bool has_unnamed_jit;
};

void frame_namer_init(struct frame_namer *namer, struct model *model);
void frame_namer_deinit(struct frame_namer *namer);

/* Frames with the same number are shown alike. */
uint32_t frame_namer_number(struct frame_namer *namer, const struct frame *frame);

/* Appends what that number stands for. */
void frame_namer_append(const struct frame_namer *namer, uint32_t number, json_t *frames);

/* Says what is wrong with the perf map, and how to get names for JIT frames that had none. */
void frame_namer_warn(const struct frame_namer *namer, string_list *warnings);

/* Appends a frame without an address, and returns it. */
json_t *frames_add(json_t *frames, const char *kind, const struct source_frame *source,
                   const char *module);

/* Sets `frames`, `complete` and `cut_reason`. THREAD may be NULL. */
void frames_describe_stack(struct model *model, const struct thread *thread, json_t *out,
                           string_list *warnings);

/* Sets `frames`, `leading_frame` and `complete`, from the recorded stack with this number. */
void frames_describe_recorded(struct frame_namer *namer, uint32_t number, json_t *out);

/* The frame in which a pool opens a chunk, or NULL. The pool's callers are then left out. */
const struct recorded_frame *frames_find_chunk_opener(const struct model *model, uint32_t number);

/* The native library that such a stack allocates for. The caller frees it. */
char *frames_library(const struct model *model, uint32_t number);

#endif
