/* Starts, pauses and stops the recorder in a running process. */
#ifndef INSPECTOR_RECORD_CONTROL_H
#define INSPECTOR_RECORD_CONTROL_H

#include "inspector/record/remote_call.h"
#include "recorder/format.h"

struct recorder_status {
    bool is_loaded;
    struct recorder_header header; /* its state is "stopped" once the deadline has passed */
    uint64_t blocks;
    uint64_t held; /* how long the last change stopped a thread, in nanoseconds */
};

/* Fails if the recorder has another version. */
struct error *control_status_of(const struct snapshot *snapshot, uint64_t now,
                                struct recorder_status *out);

/* Does not stop the process. */
struct error *control_status(const struct process *process, const struct capture_options *options,
                             struct recorder_status *out);

/* Loads the recorder if there is none, and waits until it has carried out the request. */
struct error *control_request(const struct process *process, const struct capture_options *options,
                              struct recorder_request request, struct recorder_status *out);

/* Writes these two fields of the header directly, without borrowing a thread. */
void control_set_deadline(const struct process *process, const struct recorder_header *header,
                          uint32_t deadline, uint32_t standing_order);

/* Opens a preview. A program that has only just been started gets time to load its C library. */
struct error *control_open_when_started(const struct process *process,
                                        const struct capture_options *options,
                                        struct snapshot **preview);

#endif
