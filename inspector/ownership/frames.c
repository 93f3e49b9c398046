#include "inspector/ownership/frames.h"

#include "symbols/symbols.h"

enum { LARGEST_IN_PIECES = 1024 };

struct scan {
    struct graph_reader reader;
    struct range live;
    frame_root_function *take;
    void *context;
    const struct frame *frame;
    uint64_t end; /* of the frame; DWARF calls it the CFA */
    uint32_t depth;
};

/* Returns false if a register that it needs is not known. */
static bool locate(const struct scan *scan, const struct debug_piece *piece, uint64_t *out)
{
    const struct registers *registers = &scan->frame->registers;
    if (piece->base != DEBUG_BASE_CFA && !registers_known(registers, piece->base))
        return false;
    *out = piece->offset +
           (piece->base == DEBUG_BASE_CFA ? scan->end : registers->values[piece->base]);
    return !piece->is_indirect ||
           memory_read_word(&scan->reader.cursor.snapshot->memory, *out, out);
}

/* An optimiser splits a small structure over registers and slots. A part that is gone stays 0. */
static void gather(const struct scan *scan, const struct debug_local *local, uint64_t size,
                   number_list *words)
{
    do
        VECTOR_PUSH(words, 0);
    while (words->count < align_up(size, 8) / 8);
    VECTOR_EACH (piece, &local->pieces) {
        uint64_t place;
        if (piece->start >= size || !locate(scan, piece, &place))
            continue;
        uint64_t length = MIN(piece->size ? piece->size : size, size - piece->start);
        uint8_t *to = (uint8_t *)words->items + piece->start;
        if (piece->is_value)
            memcpy(to, &place, MIN(length, sizeof place));
        else
            memory_read(&scan->reader.cursor.snapshot->memory, place, length, to);
    }
}

static void add_local(struct scan *scan, struct debug_info *info, const struct debug_local *local)
{
    const struct debug_type *type = debug_type_at(info, local->variable.type);
    const struct debug_piece *piece = local->pieces.items;
    struct frame_root root = {local->function, local, .module = scan->frame->module,
                              .depth = scan->depth};
    number_list words = {0};
    uint64_t start;
    if (!local->pieces.count || type->size < 8 || type->kind == DEBUG_NUMBER)
        return;
    if (local->pieces.count == 1 && !piece->start && !piece->is_value &&
        (!piece->size || piece->size >= type->size) && locate(scan, piece, &start) &&
        range_contains(scan->live, start)) {
        root.range = range_intersect(scan->live, (struct range){start, start + type->size});
    } else if (type->size <= LARGEST_IN_PIECES) {
        gather(scan, local, type->size, &words);
        root.words = &words;
    }
    if (range_size(root.range) || root.words)
        scan->take(scan->context, &root);
    VECTOR_DEINIT(&words);
}

/* The outermost function at the frame's instruction that is not the standard library's, or NULL. */
static const char *name_function(const struct frame *frame)
{
    const struct source_frame *functions;
    for (size_t i = symbols_source_frames(frame->module, frame_instruction(frame), &functions);
         i--;)
        if (functions[i].function && !symbols_is_standard(functions[i].function, functions[i].file))
            return functions[i].function;
    return NULL;
}

static void add_frame(struct scan *scan)
{
    const struct snapshot *snapshot = scan->reader.cursor.snapshot;
    const struct frame *frame = scan->frame;
    const char *function = name_function(frame);
    if (!function || strcmp(function, "_start") == 0)
        return;
    struct debug_info *info = snapshot->modules.debug_info;
    const debug_local_list *locals = debug_locals_at(info, frame_instruction(frame));
    VECTOR_EACH (local, locals)
        add_local(scan, info, local);
    /* A callee saves these registers in its own frame, but their values are this function's. */
    number_list words = {0};
    struct graph_node node;
    for (unsigned i = 0; i < snapshot->processor->register_count; i++)
        if (registers_known(&frame->registers, i) &&
            graph_find(&scan->reader, frame->registers.values[i], &node))
            VECTOR_PUSH(&words, frame->registers.values[i]);
    if (words.count)
        scan->take(scan->context,
                   &(struct frame_root){function, .words = &words, .module = scan->frame->module,
                                        .depth = scan->depth});
    VECTOR_DEINIT(&words);
    struct range range = range_intersect(scan->live, (struct range){frame->sp, scan->end});
    if (range_size(range))
        scan->take(scan->context,
                   &(struct frame_root){function, .range = range, .module = scan->frame->module,
                                        .depth = scan->depth});
}

void frames_find_roots(const struct graph *graph, const struct stack *stack, struct range live,
                       frame_root_function *take, void *context)
{
    struct scan scan = {graph_reader_begin(graph), live, take, .context = context};
    for (size_t i = stack->frames.count; i-- > 1; scan.depth++) {
        const struct frame *caller = &stack->frames.items[i];
        scan.frame = caller - 1;
        scan.end = caller->sp;
        if (scan.frame->module && !caller->after_gap && !scan.frame->is_signal &&
            range_contains(live, scan.frame->sp) && !symbols_is_standard_module(scan.frame->module))
            add_frame(&scan);
    }
}
