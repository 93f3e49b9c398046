#include "inspector/runtime/go/goroutines.h"

uint64_t go_goroutine_count(struct go_state *go)
{
    return go_word(&go->program, go->goroutine_list + 8);
}

uint64_t go_goroutine_at(struct go_state *go, uint64_t index)
{
    return go_word(&go->program, go_word(&go->program, go->goroutine_list) + 8 * index);
}

enum go_status go_goroutine_status(struct go_state *go, uint64_t goroutine)
{
    enum { BEING_SCANNED = 0x1000 };
    static const enum go_status statuses[] = {
        [1] = GO_RUNNABLE, [2] = GO_RUNNING,  [3] = GO_IN_CALL, [4] = GO_WAITING,
        [8] = GO_RUNNING,  [9] = GO_RUNNABLE, [10] = GO_WAITING};
    uint64_t status = go_read(go, goroutine, G_STATUS) & ~(uint64_t)BEING_SCANNED;
    return status < ARRAY_SIZE(statuses) ? statuses[status] : GO_DEAD;
}

struct range go_goroutine_stack(struct go_state *go, uint64_t goroutine)
{
    uint64_t at = goroutine + go->places[G_STACK].offset;
    struct range stack = {go_word(&go->program, at), go_word(&go->program, at + 8)};
    return stack.start < stack.end && (stack.start | stack.end) % 8 == 0 ? stack
                                                                         : (struct range){0};
}

struct go_position go_goroutine_position(struct go_state *go, uint64_t goroutine)
{
    if (go_read(go, goroutine, G_CALL_SP))
        return (struct go_position){go_read(go, goroutine, G_CALL_PC),
                                    .sp = go_read(go, goroutine, G_CALL_SP)};
    return (struct go_position){go_read(go, goroutine, G_SAVED_PC),
                                go_read(go, goroutine, G_SAVED_SP),
                                .link = go_read(go, goroutine, G_SAVED_LINK)};
}

/* A saved position may be the first instruction of a function, as in a goroutine that has not run
 * yet. Any other position that was not interrupted follows a call. */
static const struct go_site *find_site(struct go_state *go, const struct go_position *at,
                                       bool is_saved)
{
    const struct go_site *site =
        at->is_interrupted || is_saved ? go_site_at(&go->functions, at->pc) : NULL;
    return at->is_interrupted || (site && site->function.code.start == at->pc)
               ? site
               : go_site_at(&go->functions, at->pc - 1);
}

const struct go_frame *go_step(struct go_state *go, struct go_position *at, go_frame_list *out)
{
    struct go_program *program = &go->program;
    const struct go_frame *callee = VECTOR_LAST(out);
    const struct go_site *site = find_site(
        go, at, !callee || callee->end != at->sp || callee->site->role == GO_FRAME_CALLBACK);
    if (!site)
        return NULL;
    uint64_t end = at->sp + site->frame_bytes + (program->has_link_register ? 0 : 8);
    VECTOR_PUSH(out, (struct go_frame){site, at->pc, at->sp, end, at->is_interrupted});
    /* A function with a frame has saved the link register at the bottom of it. */
    uint64_t caller = !program->has_link_register      ? go_word(program, end - 8)
                      : site->frame_bytes || !at->link ? go_word(program, at->sp)
                                                       : at->link;
    *at = (struct go_position){caller, end, .is_interrupted = site->role == GO_FRAME_INTERRUPT};
    /* The handler that has made up the call has pushed the link register. */
    if (at->is_interrupted && program->has_link_register) {
        at->link = go_word(program, at->sp);
        at->sp += 16;
    }
    return &out->items[out->count - 1];
}

bool go_walk(struct go_state *go, struct go_position at, struct range stack, go_frame_list *out)
{
    for (size_t first = out->count; range_contains(stack, at.sp);) {
        const struct go_frame *frame = go_step(go, &at, out);
        if (!frame || frame->site->role == GO_FRAME_TOP)
            return frame;
        /* The position in a system call is saved before the function changes its stack. */
        if (out->count > first + 1 && (frame->site->role == GO_FRAME_SWITCH || at.sp == frame->sp))
            break;
    }
    return false;
}

void go_frame_append(const struct go_frame *frame, struct stack *out)
{
    VECTOR_EACH (source, &frame->site->sources)
        VECTOR_PUSH(&out->frames,
                    (struct frame){frame->pc, frame->sp,
                                   .module = frame->site->function.module->module,
                                   .is_return = !frame->is_interrupted,
                                   .is_inlined = source != VECTOR_LAST(&frame->site->sources),
                                   .bytecode = -1, .method = source->pc});
}
