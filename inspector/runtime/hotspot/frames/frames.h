/*
 * The frames of Java code as they lie in memory: on a thread's stack, or in the stack chunks of the
 * Java heap, where a virtual thread keeps the frames that are not running.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_FRAMES_FRAMES_H
#define INSPECTOR_RUNTIME_HOTSPOT_FRAMES_FRAMES_H

#include "inspector/runtime/hotspot/frames/call_sites.h"
#include "inspector/runtime/hotspot/jvm.h"

/* Beyond this, the frames of a virtual thread are not told apart. */
enum { MAX_CHUNK_FRAMES = 1 << 16 };

struct chunk {
    uint64_t object;
    uint64_t start, sp, bottom, end; /* its frames are from `sp` to about `bottom` */
    bool is_processed;               /* a collector has seen it */
    bool has_bitmap; /* at `end`, for its references, which are then stored as in any object */
};

struct java_frame {
    const struct call_site *site;
    uint64_t sp;
    uint64_t fp;           /* in a compiled frame, that register may hold a reference */
    uint64_t saved_fp;     /* in a chunk, the address of that register's value */
    uint64_t locals;       /* in an interpreted frame, the first one. The others are below it */
    struct range locks;    /* each is a word that may be stale, and then its object */
    struct range operands; /* without the arguments of the call that it makes */
    struct range unknown;  /* words of it that no map describes, and that may be stale */
    struct chunk chunk;    /* all 0 on a thread's stack */
};

typedef VECTOR(struct java_frame) java_frame_list; /* innermost first */

/* The offsets of the fields that lead to a virtual thread's frames. */
struct chunk_layout {
    uint64_t class;
    uint32_t parent, size, sp, bottom, argument_words, flags, first_word;
};

struct frame_reader {
    const struct jvm *jvm;
    struct call_sites sites;
    struct chunk_layout layout; /* filled in when the first chunk is met */
    struct unwinder *unwinder;  /* made when it is first needed */
};

void frame_reader_init(struct frame_reader *reader, const struct jvm *jvm);
void frame_reader_deinit(struct frame_reader *reader);

/* Appends a frame that was stopped at a call. IS_CALLER says that it called the frame before it. */
void frames_append(struct frame_reader *reader, struct java_frame frame, bool is_caller,
                   java_frame_list *out);

/* Appends the methods of these frames, as the unwinder would. */
void frames_to_stack(const java_frame_list *frames, struct stack *out);

struct thread_frames {
    java_frame_list list;
    bool is_running;      /* so its registers may hold references */
    struct range unknown; /* a part of its stack that could not be split into frames */
};

/* INDEX is among the snapshot's threads. The frames of a mounted virtual thread are included. */
void frames_of_thread(struct frame_reader *reader, size_t index, struct range live_part,
                      struct thread_frames *out);

/* The rest is in chunks.c. */

/* Returns false if OBJECT is no valid chunk. */
bool chunks_read(struct frame_reader *reader, uint64_t object, struct chunk *out);

/* Appends its frames. Returns the part that could not be read, which is normally empty. */
struct range chunks_append_frames(struct frame_reader *reader, const struct chunk *chunk,
                                  java_frame_list *out);

/* Appends the frames of the virtual thread that this thread carries. False if any are missing. */
bool chunks_append_mounted(struct frame_reader *reader, size_t index, java_frame_list *out);

/* The runtime's function `complete_stack`. */
void chunks_complete_stack(const struct runtime_instance *instance, size_t index,
                           struct stack *stack);

/* Whether the program has ever made a virtual thread. This reads only a few words. */
bool chunks_may_exist(const struct runtime_instance *instance);

#endif
