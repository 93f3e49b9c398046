/* The pointers on one goroutine's stack, by the collector's maps of its frames. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_FRAMES_H
#define INSPECTOR_RUNTIME_GO_ROOTS_FRAMES_H

#include "inspector/runtime/go/goroutines.h"
#include "inspector/runtime/go/heap/heap.h"

struct go_goroutine {
    uint64_t record;
    enum go_status status;
    struct range stack;
    go_frame_list frames;        /* innermost first */
    bool is_complete;            /* the frames go on to the outermost */
    const struct thread *thread; /* that runs it, or NULL */
};

/* This reuses the list of frames. */
void go_goroutine_read(struct go_state *go, uint64_t record, struct go_goroutine *out);

struct go_frame_reader *go_frame_reader_create(struct go_heap *heap);
void go_frame_reader_destroy(struct go_frame_reader *reader);

/* Follows its live pointers from the position, each through a step for its local variable. */
void go_follow_frames(struct go_frame_reader *reader, const struct go_goroutine *goroutine);

#endif
