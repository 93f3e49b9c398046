#include "inspector/runtime/cpython/heap/frames.h"

#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/classes.h"
#include "inspector/runtime/cpython/heap/follow.h"
#include "inspector/runtime/cpython/heap/source.h"
#include "symbols/cpython/frame.h"

enum { OLD_FRAME = 16 }; /* in a generator, up to 3.10 */

/* The defaults of keyword-only arguments follow the others. */
struct function_layout {
    uint8_t code, defaults, closure, dict;
};

static struct function_layout function_layout(const struct python *python)
{
    return python->vm.minor == 9 ? (struct function_layout){16, 32, 48, 72}
                                 : (struct function_layout){48, 56, 72, 88};
}

static bool is_constant(struct python_heap *heap, uint64_t object)
{
    const struct python_class *class = blocks_class(heap, object);
    return !class || class->form == FORM_LEAF || class->form == FORM_STRING ||
           module_at(&heap->python->snapshot->modules, object);
}

bool frames_function_has_state(struct python_heap *heap, uint64_t function)
{
    enum { MAX_TRIED = 256 };
    const struct python *python = heap->python;
    struct function_layout layout = function_layout(python);
    uint64_t defaults = python_field(python, function, layout.defaults);
    struct entries keywords =
        values_dict_entries(python, python_field(python, function, layout.defaults + 8U));
    for (uint64_t i = MIN(values_tuple_size(python, defaults), MAX_TRIED); i--;)
        if (!is_constant(heap, python_word(python, values_tuple_item(python, defaults, i))))
            return true;
    for (uint64_t i = MIN(keywords.count, MAX_TRIED); i--;)
        if (!is_constant(heap, python_word(python, entries_value(&keywords, i))))
            return true;
    return python_field(python, function, layout.closure) ||
           values_dict_entries(python, python_field(python, function, layout.dict)).count;
}

static uint32_t label_variables(struct python_heap *heap, enum purpose purpose, uint64_t code)
{
    /* No variable has these keys, which end in bits that no purpose has. */
    uint64_t key = code << 4 | (purpose == PURPOSE_CLOSURE ? 6 : 7);
    uint32_t label = map_get(&heap->variable_labels, key);
    if (label == MAP_ABSENT) {
        label =
            tracing_label(&heap->tracing,
                          (struct tracing_label){
                              WAY_PART, purpose == PURPOSE_CLOSURE ? "__closure__" : "__defaults__",
                              .hint = classes_hint(heap, purpose, code)});
        map_put(&heap->variable_labels, key, label);
    }
    return label;
}

/* Each word before its entry point is a reference. */
void frames_visit_function(struct python_heap *heap, const struct traced_object *function)
{
    enum { TYPE_ENTRY_OFFSET = 56 };
    const struct python *python = heap->python;
    struct function_layout layout = function_layout(python);
    uint64_t code = python_field(python, function->address, layout.code);
    uint64_t end = MIN(python_field(python, class_of(function)->layout.type, TYPE_ENTRY_OFFSET),
                       range_size(function->range));
    for (uint64_t offset = 16; offset + python->vm.header_extra < end; offset += 8) {
        if (offset == layout.dict || offset == layout.dict + 8U ||
            !python_field(python, function->address, offset))
            continue;
        uint32_t label = offset == layout.closure    ? label_variables(heap, PURPOSE_CLOSURE, code)
                         : offset == layout.defaults ? label_variables(heap, PURPOSE_DEFAULTS, code)
                         : offset == layout.defaults + 8U ? heap->labels.keyword_defaults
                                                          : heap->labels.part;
        follow_field(heap, label, function->address, offset);
    }
}

static uint64_t code_of(const struct python *python, uint64_t frame)
{
    return cpython_untag(python_word(python, frame + python->vm.layout.frame.code));
}

/* A reference with a flag is not in its object's count. */
static void follow_tagged(struct python_heap *heap, uint32_t label, uint64_t address)
{
    uint64_t reference = python_word(heap->python, address);
    bool was_guessing = heap->is_guessing;
    heap->is_guessing |= reference % 4 != 0;
    tracing_follow(&heap->tracing, label, address, cpython_untag(reference));
    heap->is_guessing = was_guessing;
}

uint64_t frames_globals(const struct python_heap *heap, uint64_t frame)
{
    unsigned minor = heap->python->vm.minor;
    return python_word(heap->python, frame + (minor <= 10 ? 48 : minor == 11 ? 8 : 24));
}

void frames_follow_rest(struct python_heap *heap, uint64_t frame)
{
    /* The function, the dict of locals and the frame's object. */
    static const uint8_t offsets[2][3] = {{0, 24, 40}, {16, 40, 48}};
    const struct python *python = heap->python;
    if (python->vm.minor <= 10) {
        tracing_follow(&heap->tracing, heap->labels.part, 0, frame);
        return;
    }
    follow_tagged(heap, heap->labels.part, frame + python->vm.layout.frame.code);
    for (size_t i = 0; i < ARRAY_SIZE(*offsets); i++)
        follow_tagged(heap, heap->labels.part, frame + offsets[python->vm.minor >= 12][i]);
}

void frames_add_roots(struct python_heap *heap, uint64_t frame, const char *advice)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t code = code_of(heap->python, frame), count = source_count_variables(heap, code);
    for (uint64_t i = 0; i < count && tracing_may_read(tracing, 1); i++) {
        if (!cpython_untag(python_word(heap->python, frames_local(heap, frame, i))))
            continue;
        uint32_t label = source_variable_label(heap, code, PURPOSE_DATA, i);
        struct managed_step *root =
            tracing_begin_root(tracing, MANAGED_THREAD, tracing->labels.items[label].text);
        root->advice = root->advice ? root->advice : advice;
        follow_tagged(heap, LABEL_DIRECT, frames_local(heap, frame, i));
    }
}

/* The locals and the values of a frame that is not being executed. */
static uint64_t count_words(const struct python_heap *heap, uint64_t frame, uint64_t variables)
{
    const struct python *python = heap->python;
    uint64_t top = python_word(python, frame + python->vm.layout.frame.stack_top);
    uint64_t count = python->vm.minor == 9 || python->vm.minor >= 14
                         ? (top - frames_local(heap, frame, 0)) / 8
                     : python->vm.minor == 10 ? variables + (uint32_t)top
                                              : (uint32_t)top;
    return count <= variables + source_stack_size(heap, code_of(python, frame)) ? count : variables;
}

static void follow_locals(struct python_heap *heap, uint64_t frame, bool with_values)
{
    uint64_t code = code_of(heap->python, frame), variables = source_count_variables(heap, code);
    uint64_t count = with_values ? count_words(heap, frame, variables) : variables;
    if (map_get(&heap->running_frames, frame) != MAP_ABSENT ||
        !tracing_may_read(&heap->tracing, count))
        return;
    for (uint64_t i = 0; i < count; i++)
        if (python_word(heap->python, frames_local(heap, frame, i)))
            follow_tagged(heap,
                          i < variables ? source_variable_label(heap, code, PURPOSE_DATA, i)
                                        : heap->labels.part,
                          frames_local(heap, frame, i));
}

/* The event loop's path to a frame names nothing that the user has written. */
static void root_waiting(struct python_heap *heap, uint64_t frame, bool is_greenlet)
{
    struct tracing *tracing = &heap->tracing;
    uint32_t position = tracing->position;
    if (heap->roots_waiting && !tracing->observer && frames_is_of_program(heap, frame))
        frames_add_roots(
            heap, frame,
            is_greenlet ? "check what that function keeps. If many greenlets wait in it forever, "
                          "kill them, or give them a timeout."
                        : "check what that coroutine keeps. If many tasks wait in it forever, "
                          "cancel them, or give them a timeout.");
    tracing->position = position;
}

/* Up to 3.10, a waiting greenlet's frames say that they are being executed, but no thread has them.
 */
static bool is_of_greenlet(const struct python_heap *heap, uint64_t frame)
{
    enum { IS_EXECUTING = 116, STATE = 108, EXECUTING = 0 };
    const struct python *python = heap->python;
    return map_get(&heap->running_frames, frame) == MAP_ABSENT &&
           (python->vm.minor == 9 ? reader_number(python->reader, frame + IS_EXECUTING, 1) != 0
                                  : reader_number(python->reader, frame + STATE, 1) == EXECUTING);
}

/* A greenlet that waits has frames which belong to a thread, but are on no thread's list. From 3.12
 * their chain goes through the C stack, which the next greenlet overwrites. */
static void follow_waiting_frames(struct python_heap *heap, uint64_t first)
{
    enum { COST = 16 };
    struct cpython_walk walk = {.next = first};
    struct cpython_frame frame;
    heap->is_guessing = true;
    while (map_get(&heap->running_frames, walk.next) == MAP_ABSENT &&
           (heap->tracing.observer || tracing_mark(&heap->tracing, walk.next)) &&
           tracing_may_read(&heap->tracing, COST) &&
           cpython_walk_next(&heap->python->vm, &walk, &frame)) {
        root_waiting(heap, frame.address, true);
        follow_locals(heap, frame.address, false);
        frames_follow_rest(heap, frame.address);
        if (frame.is_entry && heap->python->vm.minor >= 12)
            break;
    }
    heap->is_guessing = false;
}

void frames_visit_frame_object(struct python_heap *heap, const struct traced_object *frame)
{
    enum { BACK = 16, RECORD = 24, TRACE = 32, OLD_BACK = 24, OLD_VALUES = 64 };
    enum { OWNED_BY_THREAD = 0, OWNED_BY_OBJECT = 2 };
    const struct python *python = heap->python;
    if (python->vm.minor <= 10) {
        if (is_of_greenlet(heap, frame->address))
            root_waiting(heap, frame->address, true);
        for (uint64_t offset = OLD_BACK; offset < OLD_VALUES; offset += 8)
            follow_field(heap, heap->labels.part, frame->address, offset);
        follow_field(heap, heap->labels.part, frame->address, python->vm.minor == 9 ? 80 : 72);
        follow_locals(heap, frame->address, true);
        return;
    }
    /* From 3.13, dicts of the locals that a debugger has asked for follow the line number. */
    uint64_t end = python->vm.minor <= 12 ? 48 : python->vm.minor == 13 ? 64 : 72;
    follow_field(heap, heap->labels.part, frame->address, BACK);
    follow_field(heap, heap->labels.part, frame->address, TRACE);
    for (uint64_t offset = 48; offset < end; offset += 8)
        follow_field(heap, heap->labels.part, frame->address, offset);
    uint64_t record = python_field(python, frame->address, RECORD);
    uint64_t owner = reader_number(python->reader, record + python->vm.layout.frame.owner, 1);
    if (owner == OWNED_BY_OBJECT) {
        follow_locals(heap, record, true);
        frames_follow_rest(heap, record);
    } else if (owner == OWNED_BY_THREAD && record) {
        follow_waiting_frames(heap, record);
    }
}

uint64_t frames_of_generator(const struct python *python, uint64_t generator)
{
    return python->vm.minor <= 10
               ? python_field(python, generator, OLD_FRAME)
               : cpython_field(&python->vm, generator, python->vm.minor == 11 ? 80 : 72);
}

bool frames_is_of_program(struct python_heap *heap, uint64_t frame)
{
    return frame && source_origin_of_code(heap, code_of(heap->python, frame)) == CODE_OWN;
}

void frames_visit_generator(struct python_heap *heap, const struct traced_object *generator)
{
    enum { EXECUTING = 0 };
    const struct python *python = heap->python;
    const struct python_class *class = class_of(generator);
    uint64_t start = cpython_field(&python->vm, generator->address, 16);
    uint64_t frame = frames_of_generator(python, generator->address);
    uint64_t end = generator->address + class->layout.basic_size;
    int state = EXECUTING;
    if (python->vm.minor >= 11) {
        end = frame;
        state = (int)(int8_t)reader_number(python->reader, frame - 5, 1);
    } else {
        follow_field(heap, heap->labels.part, generator->address, OLD_FRAME);
        start += 8;
    }
    uint64_t weak_list =
        generator->address + python_field(python, class->layout.type, TYPE_WEAK_LIST_OFFSET);
    follow_guesses(heap, heap->labels.part, (struct range){start, MIN(weak_list, end)});
    follow_guesses(heap, heap->labels.part,
                   (struct range){MAX(start, weak_list + 8), MIN(end, generator->range.end)});
    if (state > EXECUTING && python->vm.minor >= 12)
        follow_tagged(heap, heap->labels.part, frame);
    if (!frame || state > EXECUTING)
        return;
    if (class->form == FORM_COROUTINE)
        root_waiting(heap, frame, false);
    /* Up to 3.10 the frame is an object, but the advice on its locals should be the generator's. */
    if (python->vm.minor >= 11 || !heap->tracing.observer)
        follow_locals(heap, frame, state != EXECUTING);
    if (python->vm.minor >= 11)
        frames_follow_rest(heap, frame);
}
