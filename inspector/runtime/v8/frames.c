/*
 * On each processor, V8's frame pointer points at the caller's frame pointer and the return
 * address, and the caller's stack begins after those. So no register is needed here.
 */
#include "inspector/runtime/v8/frames.h"

#include "inspector/runtime/v8/areas.h"
#include "inspector/runtime/v8/positions.h"
#include "inspector/runtime/v8/source.h"
#include "unwind/unwinder.h"

/* Below the frame pointer. */
enum { FRAME_FUNCTION = 16, FRAME_BYTECODE = 32, FRAME_OFFSET = 40 };
enum { CODE_KIND_MASK = 15, CODE_START = 40 };

static uint64_t code_start(struct v8 *vm, uint64_t code)
{
    return vm->layout.code_header ? code + vm->layout.code_header : v8_word(vm, code + CODE_START);
}

/* The Code object whose instructions have PC, or 0. Its header is the nearest map before PC. */
static uint64_t find_code(struct v8 *vm, uint64_t pc)
{
    enum { ALIGNMENT = 16 };
    const struct v8_page *page = RANGE_FIND(&vm->pages, pc);
    if (!page || !page->is_code)
        return 0;
    for (uint64_t at = page->is_large ? page->objects.start : align_down(pc, ALIGNMENT);
         at >= page->objects.start; at -= ALIGNMENT) {
        enum v8_form form = v8_kind_of(vm, at).form;
        uint64_t code = form == FORM_INSTRUCTIONS ? v8_field(vm, at, 8) : at;
        if (form == FORM_INSTRUCTIONS || form == FORM_CODE)
            return v8_as(vm, code, FORM_CODE) && pc - code_start(vm, code) <
                                                     v8_number(vm, code + vm->version->code.size, 4)
                       ? code
                       : 0;
    }
    return 0;
}

/* An item of an optimised function's deoptimization data. */
static uint64_t deoptimization_item(struct v8 *vm, uint64_t code, unsigned index)
{
    uint64_t data = v8_as(vm, v8_field(vm, code, vm->version->code.data), FORM_INTERNAL);
    return data && index < v8_smi(vm, data + V8_LENGTH)
               ? v8_field(vm, data, V8_ITEMS + 8 * (uint64_t)index)
               : 0;
}

/* The function's data is its bytecode, or a record that has the bytecode in its first fields. */
static bool has_bytecode(struct v8 *vm, uint64_t shared, uint64_t bytecode)
{
    uint64_t data = v8_field(vm, shared, V8_SHARED_DATA);
    return bytecode && (data == bytecode || v8_field(vm, data, 8) == bytecode ||
                        v8_field(vm, data, 16) == bytecode);
}

bool v8_frame_at(struct v8 *vm, const struct stack *stack, size_t index, struct v8_frame *out)
{
    const struct frame *frame = &stack->frames.items[index];
    if (index + 1 == stack->frames.count || frame[1].sp < frame->sp + 8)
        return false;
    uint64_t pointer = frame[1].sp - 16, code = find_code(vm, frame_instruction(frame));
    *out = (struct v8_frame){{frame->sp, MAX(frame->sp, pointer)}, .code = code};
    if (code && (v8_number(vm, code + vm->version->code.flags, 4) & CODE_KIND_MASK) !=
                    vm->version->code.baseline_kind) {
        uint64_t shared = deoptimization_item(vm, code, vm->version->code.shared);
        out->shared = v8_as(vm, v8_as(vm, shared, FORM_INTERNAL) ? v8_field(vm, shared, 8) : shared,
                            FORM_SHARED);
        return out->shared;
    }
    /* The heap may have been read after the stack, so the function has to match the bytecode. */
    out->bytecode = v8_as(vm,
                          code ? v8_field(vm, code, vm->version->code.data)
                               : v8_field(vm, pointer - FRAME_BYTECODE, 0),
                          FORM_BYTECODE);
    out->shared = v8_function_shared(vm, v8_field(vm, pointer - FRAME_FUNCTION, 0));
    return range_size(out->slots) >= FRAME_OFFSET && has_bytecode(vm, out->shared, out->bytecode);
}

static int32_t find_bytecode_position(struct v8 *vm, const struct frame *frame,
                                      const struct v8_frame *found)
{
    uint64_t saved = v8_word(vm, found->slots.end - FRAME_OFFSET);
    int64_t offset = (int64_t)(saved >> 32) - vm->version->bytecodes + 1;
    if (found->code)
        offset = v8_baseline_offset(vm, v8_field(vm, found->code, vm->version->code.positions),
                                    found->bytecode,
                                    frame_instruction(frame) - code_start(vm, found->code));
    else if (!v8_is_smi(saved))
        return -1;
    uint64_t table = v8_field(vm, found->bytecode, vm->version->bytecode_positions);
    return v8_position_at(vm, table, offset).in_script;
}

/* Appends a frame for each function that is inlined at the pc, and returns the outer position. */
static int32_t add_inlined(struct v8 *vm, struct frame frame, uint64_t code, struct stack *out)
{
    enum { MAX_DEPTH = 64, INLINING_BYTES = 16 };
    const struct v8_code_layout *layout = &vm->version->code;
    uint64_t inlinings = deoptimization_item(vm, code, layout->inlinings);
    uint64_t literals = deoptimization_item(vm, code, layout->literals);
    struct v8_position position =
        v8_position_at(vm, v8_field(vm, code, layout->positions),
                       (int64_t)(frame_instruction(&frame) - code_start(vm, code)));
    for (int depth = 0; position.inlining >= 0; depth++) {
        uint64_t entry = inlinings + V8_ITEMS + INLINING_BYTES * (uint64_t)position.inlining;
        if (!inlinings || !literals || depth == MAX_DEPTH)
            return -1;
        uint64_t weak =
            v8_word(vm, literals + V8_ITEMS + 8 * (uint64_t)v8_number(vm, entry + 8, 4));
        frame.method = v8_as(vm, v8_object(vm, weak & ~UINT64_C(2)), FORM_SHARED);
        frame.bytecode = position.in_script;
        frame.is_inlined = true;
        if (frame.method)
            VECTOR_PUSH(&out->frames, frame);
        position = v8_position_decode(v8_word(vm, entry));
    }
    return position.in_script;
}

void v8_complete_stack(const struct runtime_instance *instance, size_t index, struct stack *stack)
{
    (void)index;
    struct v8 *vm = v8_of(instance);
    struct stack named = {.cut = stack->cut};
    v8_find_pages(vm);
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct frame frame = stack->frames.items[i];
        struct v8_frame found;
        if (v8_frame_at(vm, stack, i, &found)) {
            frame.bytecode = found.bytecode ? find_bytecode_position(vm, &frame, &found)
                                            : add_inlined(vm, frame, found.code, &named);
            frame.method = found.shared;
        }
        VECTOR_PUSH(&named.frames, frame);
    }
    VECTOR_DEINIT(&stack->frames);
    *stack = named;
    unwinder_limit(stack);
}

struct runtime_frame v8_name_frame(const struct runtime_instance *instance,
                                   const struct frame *frame)
{
    struct v8 *vm = v8_of(instance);
    v8_find_pages(vm);
    uint64_t shared = v8_as(vm, frame->method, FORM_SHARED), script = v8_shared_script(vm, shared);
    char *name = v8_shared_name(vm, shared);
    return (struct runtime_frame){name ? name : xstrdup("(anonymous)"), v8_script_file(vm, script),
                                  v8_script_line(vm, script, frame->bytecode),
                                  !RANGE_FIND(&vm->pages, frame->pc)};
}

char *v8_name_code(const struct runtime_instance *instance, uint64_t pc)
{
    struct v8 *vm = v8_of(instance);
    uint64_t original = v8_original_builtin(vm, pc);
    const struct symbol *symbol = original ? symbols_at(instance->module, original) : NULL;
    if (symbol)
        return xstrdup(symbol->name);
    v8_find_pages(vm);
    return find_code(vm, pc) ? xstrdup("(code that V8 has generated)") : NULL;
}
