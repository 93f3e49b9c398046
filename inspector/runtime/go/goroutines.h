/* The goroutines, and the frames on their stacks. */
#ifndef INSPECTOR_RUNTIME_GO_GOROUTINES_H
#define INSPECTOR_RUNTIME_GO_GOROUTINES_H

#include "inspector/runtime/go/go.h"

enum go_status { GO_DEAD, GO_RUNNABLE, GO_RUNNING, GO_IN_CALL, GO_WAITING };

/* Where a walk of a stack has come to. */
struct go_position {
    uint64_t pc, sp;
    uint64_t link;       /* the link register, or 0 if its value is on the stack */
    bool is_interrupted; /* at any instruction, and not in a call */
};

struct go_frame {
    const struct go_site *site;
    uint64_t pc, sp;
    uint64_t end; /* the stack pointer of its caller */
    bool is_interrupted;
};

typedef VECTOR(struct go_frame) go_frame_list;

uint64_t go_goroutine_count(struct go_state *go);
/* The address of its record. */
uint64_t go_goroutine_at(struct go_state *go, uint64_t index);
enum go_status go_goroutine_status(struct go_state *go, uint64_t goroutine);
struct range go_goroutine_stack(struct go_state *go, uint64_t goroutine);
/* Where it has stopped, or has left its own stack. The stack pointer is 0 if it has done neither.
 */
struct go_position go_goroutine_position(struct go_state *go, uint64_t goroutine);

/* Appends the frame at *AT, and moves to its caller. Returns NULL if that is no Go code. */
const struct go_frame *go_step(struct go_state *go, struct go_position *at, go_frame_list *out);

/* Appends the frames from AT on, within STACK. Returns whether it has come to the outermost. */
bool go_walk(struct go_state *go, struct go_position at, struct range stack, go_frame_list *out);

/* Appends the frame as the source has it, with its inlined functions. */
void go_frame_append(const struct go_frame *frame, struct stack *out);

#endif
