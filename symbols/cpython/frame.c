#include "symbols/cpython/frame.h"

static uint32_t read_32(const struct cpython *python, uint64_t address)
{
    uint32_t number;
    return memory_read(python->memory, address, sizeof number, &number) ? number : 0;
}

static uint8_t read_8(const struct cpython *python, uint64_t address)
{
    uint8_t number;
    return memory_read(python->memory, address, sizeof number, &number) ? number : 0;
}

struct cpython_walk cpython_walk_begin(const struct cpython *python, uint64_t thread_state)
{
    const struct cpython_layout *layout = &python->layout;
    uint64_t c_frame = layout->thread.c_frame
                           ? memory_word(python->memory, thread_state + layout->thread.c_frame)
                           : 0;
    uint64_t place = layout->thread.frame  ? thread_state + layout->thread.frame
                     : python->minor == 11 ? c_frame + 8
                                           : c_frame;
    return (struct cpython_walk){memory_word(python->memory, place), c_frame};
}

static uint64_t find_bytecode(const struct cpython *python, const struct cpython_frame *frame)
{
    enum { FRAME_COPY = 72, CODE_COPIES = 208, FIRST_COPY = 8 };
    uint64_t copy = python->minor >= 14 && python->header_extra
                        ? read_32(python, frame->address + FRAME_COPY)
                        : 0;
    return copy ? memory_word(python->memory, cpython_word(python, frame->code, CODE_COPIES) +
                                                  FIRST_COPY + 8 * copy)
                : cpython_field(python, frame->code, python->layout.code.basic_size);
}

static int32_t find_offset(const struct cpython *python, const struct cpython_frame *frame)
{
    uint64_t place = frame->address + python->layout.frame.instruction;
    uint64_t offset = python->minor >= 11
                          ? memory_word(python->memory, place) - find_bytecode(python, frame)
                          : (uint64_t)read_32(python, place) * (python->minor == 10 ? 2 : 1);
    return offset <= INT32_MAX ? (int32_t)offset : -1;
}

/* From 3.12, each call of the evaluation loop begins with a frame that is on the C stack. */
static bool is_on_c_stack(const struct cpython *python, uint64_t frame)
{
    enum { OWNED_BY_C_STACK = 3 };
    return python->minor >= 12 && frame &&
           read_8(python, frame + python->layout.frame.owner) >= OWNED_BY_C_STACK;
}

/* From 3.13, a frame of the interpreter's own checks what __init__ returns. Its code is named
 * after its file. */
static bool is_trampoline(const struct cpython *python, uint64_t frame)
{
    const struct cpython_layout *layout = &python->layout;
    if (python->minor < 13 || !frame)
        return false;
    uint64_t code = cpython_untag(memory_word(python->memory, frame + layout->frame.code));
    return cpython_word(python, code, layout->code.file) ==
               cpython_word(python, code, layout->code.name) &&
           cpython_word(python, code, CPYTHON_OBJECT_TYPE) == python->code_type;
}

static uint64_t previous_of(const struct cpython *python, uint64_t frame)
{
    return memory_word(python->memory, frame + python->layout.frame.previous);
}

bool cpython_walk_next(const struct cpython *python, struct cpython_walk *walk,
                       struct cpython_frame *out)
{
    enum { MAX_SKIPPED = 8, IS_ENTRY = 68 };
    for (int i = 0; i < MAX_SKIPPED &&
                    (is_on_c_stack(python, walk->next) || is_trampoline(python, walk->next));
         i++)
        walk->next = previous_of(python, walk->next);
    if (!walk->next)
        return false;
    uint64_t code = memory_word(python->memory, walk->next + python->layout.frame.code);
    *out = (struct cpython_frame){walk->next, .code = cpython_untag(code)};
    if (cpython_word(python, out->code, CPYTHON_OBJECT_TYPE) != python->code_type)
        return false;
    out->offset = find_offset(python, out);
    walk->next = previous_of(python, out->address);
    if (python->minor >= 12) {
        out->is_entry = is_on_c_stack(python, walk->next);
        out->native_frame = out->is_entry ? walk->next : 0;
    } else if (python->minor <= 10 || read_8(python, out->address + IS_ENTRY)) {
        out->is_entry = true;
        out->native_frame = walk->c_frame;
        if (walk->c_frame)
            walk->c_frame =
                memory_word(python->memory, walk->c_frame + (python->minor == 11 ? 16 : 8));
    }
    return true;
}
