#include "inspector/runtime/go/roots/frames.h"

#include "inspector/runtime/go/heap/shapes.h"
#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"
#include "inspector/runtime/go/threads.h"
#include "symbols/types/debug_info.h"

enum { MAX_STACK_OBJECTS = 1 << 16, MAX_DEPTH = 64, MAX_DEFERS = 1 << 20 };

/* A part of a local variable, relative to the end of its frame. */
struct local {
    int64_t start, end, origin;
    uint32_t label;
    struct go_view *view; /* NULL if its type is unknown */
    bool is_whole;
};

/* A map or a struct that stays on the stack has a constant address, so the variable that points at
 * it has no place of its own. */
struct placeless {
    uint32_t label;
    struct go_view *target;
};

struct site_locals {
    VECTOR(struct local) list;
    VECTOR(struct placeless) placeless;
    uint32_t label; /* for the other words */
    enum go_origin origin;
};

/* A variable whose address is taken. It is live only if a live pointer leads to it. */
struct stack_object {
    struct range range;
    uint64_t mask, pointer_words;
    const struct go_frame *frame;
    bool is_taken;
};

struct go_frame_reader {
    struct go_heap *heap;
    VECTOR(struct site_locals) sites;
    struct map site_numbers;

    const struct go_goroutine *goroutine;
    uint32_t root; /* the position */
    VECTOR(struct stack_object) objects;
    unsigned depth;
    number_list postponed; /* objects that were too deep to follow at once */
};

/* The thread may be in a signal handler, or on the runtime's own stack. */
static void read_running(struct go_state *go, struct go_goroutine *goroutine)
{
    struct stack unused = {0};
    go_frame_list *frames = &goroutine->frames;
    go_walk_thread(go, goroutine->thread, &unused, frames);
    VECTOR_DEINIT(&unused.frames);
    size_t first = 0;
    while (first < frames->count && !range_contains(goroutine->stack, frames->items[first].sp))
        first++;
    if (first == frames->count) {
        frames->count = 0;
        return;
    }
    const struct go_frame frame = frames->items[first];
    uint64_t caller = first + 1 < frames->count ? frames->items[first + 1].pc : 0;
    frames->count = 0;
    goroutine->is_complete =
        go_walk(go, (struct go_position){frame.pc, frame.sp, caller, frame.is_interrupted},
                goroutine->stack, frames);
}

void go_goroutine_read(struct go_state *go, uint64_t record, struct go_goroutine *out)
{
    *out = (struct go_goroutine){record, go_goroutine_status(go, record),
                                 go_goroutine_stack(go, record), .frames = out->frames};
    out->frames.count = 0;
    if (out->status == GO_RUNNING)
        out->thread = go_thread_of(go, go_read(go, record, G_THREAD));
    if (out->thread && out->thread->registers.known)
        read_running(go, out);
    else if (out->status != GO_RUNNING && out->status != GO_DEAD)
        out->is_complete = go_walk(go, go_goroutine_position(go, record), out->stack, &out->frames);
}

struct go_frame_reader *go_frame_reader_create(struct go_heap *heap)
{
    struct go_frame_reader *reader = xcalloc(1, sizeof *reader);
    reader->heap = heap;
    return reader;
}

void go_frame_reader_destroy(struct go_frame_reader *reader)
{
    VECTOR_EACH (site, &reader->sites) {
        VECTOR_DEINIT(&site->list);
        VECTOR_DEINIT(&site->placeless);
    }
    VECTOR_DEINIT(&reader->sites);
    VECTOR_DEINIT(&reader->objects);
    VECTOR_DEINIT(&reader->postponed);
    map_deinit(&reader->site_numbers);
    free(reader);
}

/* A variable that has moved to the heap is a pointer, and has an ampersand before its name. */
static void add_local(struct go_heap *heap, const struct go_site *site,
                      const struct debug_local *local, struct site_locals *out)
{
    const char *name = local->variable.name + (*local->variable.name == '&');
    struct go_type *type =
        go_type_from_debug(&heap->go->types, site->function.module, local->variable.type);
    struct go_view *view = go_view_with_noun(heap, VIEW_ONE, type, NULL);
    if (!view || *name == '~' || *name == '.')
        return;
    AUTO_FREE char *text = format_text("local %s of %s", name, local->function);
    uint32_t label = go_heap_label(heap, WAY_FIELD, text);
    struct go_view *target = go_view_of_target(heap, type);
    bool is_known = false;
    VECTOR_EACH (other, &out->placeless)
        is_known |= other->label == label;
    if (!local->pieces.count && target && !is_known &&
        (target->kind == VIEW_MAP || target->kind == VIEW_ONE))
        VECTOR_PUSH(&out->placeless, (struct placeless){label, target});
    VECTOR_EACH (piece, &local->pieces) {
        if (piece->base != DEBUG_BASE_CFA || piece->is_indirect || piece->is_value ||
            piece->start >= type->size)
            continue;
        uint64_t size = MIN(piece->size ? piece->size : type->size, type->size - piece->start);
        VECTOR_PUSH(&out->list,
                    (struct local){(int64_t)piece->offset, (int64_t)(piece->offset + size),
                                   (int64_t)(piece->offset - piece->start), label, view,
                                   size == type->size});
    }
}

static const struct site_locals *find_locals(struct go_frame_reader *reader,
                                             const struct go_site *site)
{
    struct go_heap *heap = reader->heap;
    uint32_t number = map_get(&reader->site_numbers, (uintptr_t)site);
    if (number != MAP_ABSENT)
        return &reader->sites.items[number];
    const struct go_source *owner = &site->sources.items[site->sources.count - 1];
    while (owner->is_wrapper && owner > site->sources.items)
        owner--;
    AUTO_FREE char *text = concat("a local of ", owner->function, NULL);
    struct site_locals locals = {.origin = owner->is_wrapper ? MAX(owner->origin, GO_STANDARD)
                                                             : owner->origin};
    if (owner->origin != GO_RUNTIME) {
        locals.label = owner->is_wrapper ? LABEL_DIRECT : go_heap_label(heap, WAY_FIELD, text);
        /* The DWARF moves a variable to the stack only from the end of the call on. */
        for (uint64_t after = 2; after-- > 0;) {
            uint64_t pc = site->sources.items[0].pc + after;
            const debug_local_list *found = debug_locals_at(
                go_snapshot(heap->go)->modules.debug_info, MIN(pc, site->function.code.end - 1));
            VECTOR_EACH (local, found)
                add_local(heap, site, local, &locals);
        }
    }
    map_put(&reader->site_numbers, (uintptr_t)site, (uint32_t)reader->sites.count);
    VECTOR_PUSH(&reader->sites, locals);
    return &reader->sites.items[reader->sites.count - 1];
}

/* Moves the position to the variable that has the word, and returns its slot. */
static struct go_slot *enter_local(struct go_frame_reader *reader, const struct go_frame *frame,
                                   uint64_t address)
{
    struct go_heap *heap = reader->heap;
    const struct site_locals *locals = find_locals(reader, frame->site);
    int64_t offset = (int64_t)(address - frame->end);
    heap->tracing.position = reader->root;
    VECTOR_EACH (local, &locals->list) {
        if (offset < local->start || offset >= local->end)
            continue;
        struct go_slot *slot = go_slot_at(heap, local->view, (uint64_t)(offset - local->origin));
        if (slot->kind == GO_NUMBER)
            continue;
        tracing_descend(&heap->tracing, local->label);
        /* The two words of an interface may lie apart. */
        return slot->kind == GO_INTERFACE && !local->is_whole ? &heap->direct_slot : slot;
    }
    tracing_descend(&heap->tracing, locals->label);
    return &heap->direct_slot;
}

/* FRAME may be NULL. */
static void follow_guesses(struct go_frame_reader *reader, const struct go_frame *frame,
                           struct range range)
{
    struct go_heap *heap = reader->heap;
    struct cursor cursor = {.snapshot = go_snapshot(heap->go)};
    heap->tracing.position = reader->root;
    for (uint64_t at, value; cursor_next_word(&cursor, &range, &at, &value);)
        if (RANGE_FIND(&heap->go->arenas, value))
            go_follow_guess(heap, frame ? enter_local(reader, frame, at) : &heap->direct_slot, at,
                            value);
}

/* The locals lie below the return address and the saved frame pointer. */
static uint64_t end_of_locals(const struct go_program *program, const struct go_frame *frame)
{
    uint64_t end = frame->end - (program->has_link_register ? 0 : 8);
    return end > frame->sp ? end - 8 : end;
}

static uint64_t start_of_arguments(const struct go_program *program, const struct go_frame *frame)
{
    return frame->end + (program->has_link_register ? 8 : 0);
}

static void list_objects(struct go_frame_reader *reader, const struct go_frame *frame)
{
    struct go_program *program = &reader->heap->go->program;
    uint64_t table = frame->site->stack_objects, count = table ? go_word(program, table) : 0;
    for (uint64_t i = 0, at = table + 8; i < MIN(count, MAX_STACK_OBJECTS); i++, at += 16) {
        int32_t offset = (int32_t)go_number(program, at, 4),
                pointer_bytes = (int32_t)go_number(program, at + 8, 4);
        uint64_t start =
            (offset < 0 ? end_of_locals : start_of_arguments)(program, frame) + (uint64_t)offset;
        struct range range = {start, start + go_number(program, at + 4, 4)};
        /* Until Go 1.23, a large type has a program in place of its mask. */
        uint64_t mask = frame->site->function.module->constants + go_number(program, at + 12, 4);
        if (start >= frame->sp && start < range.end && range.end <= reader->goroutine->stack.end)
            VECTOR_PUSH(&reader->objects,
                        (struct stack_object){range, pointer_bytes < 0 ? 0 : mask,
                                              MIN((uint32_t)pointer_bytes, range_size(range)) / 8,
                                              frame, false});
    }
}

/* VIEW may be NULL. It begins at ORIGIN. */
static void follow_object(struct go_frame_reader *reader, const struct stack_object *object,
                          struct go_view *view, uint64_t origin)
{
    struct go_heap *heap = reader->heap;
    uint32_t position = heap->tracing.position;
    if (view && view->kind == VIEW_MAP)
        go_follow_map(heap, view, origin);
    bool is_typed = view && (view->kind == VIEW_ONE || view->kind == VIEW_ARRAY);
    for (uint64_t word = 0; word < object->pointer_words; word++) {
        uint64_t at = object->range.start + 8 * word, value = go_heap_word(heap, at);
        if (!value || (object->mask && !go_bit(&heap->go->program, object->mask, word)))
            continue;
        struct go_slot *slot = &heap->direct_slot;
        heap->tracing.position = position;
        if (is_typed && at >= origin &&
            (view->kind == VIEW_ARRAY || at - origin < view->type->size))
            slot = go_slot_at(heap, view, (at - origin) % view->type->size);
        else if (!view)
            slot = enter_local(reader, object->frame, at);
        (object->mask ? go_follow : go_follow_guess)(heap, slot, at, value);
    }
}

static bool follow_into_stack(void *context, struct go_slot *slot, uint64_t address, uint64_t value)
{
    struct go_frame_reader *reader = context;
    struct tracing *tracing = &reader->heap->tracing;
    struct stack_object *object = RANGE_FIND(&reader->objects, value);
    (void)address;
    if (!object || object->is_taken)
        return object;
    if (reader->depth == MAX_DEPTH) {
        VECTOR_PUSH(&reader->postponed, value);
        return true;
    }
    uint32_t position = tracing->position;
    object->is_taken = true;
    reader->depth++;
    if (slot)
        tracing_descend(tracing, slot->bare_label);
    follow_object(reader, object, slot ? slot->target : NULL, value);
    reader->depth--;
    tracing->position = position;
    return true;
}

static bool may_be_object(struct go_heap *heap, const struct go_view *view,
                          const struct stack_object *object)
{
    enum { MAP_BYTES = 48 };
    uint64_t words = MIN(object->pointer_words, 63), valid = (UINT64_C(1) << words) - 1;
    uint64_t bits = go_heap_word(heap, object->mask) & valid;
    if (view->kind == VIEW_ONE)
        return view->type->size == range_size(object->range) &&
               (!view->mask || bits == (view->mask & valid));
    return range_size(object->range) == MAP_BYTES && (bits & 7) == 4 &&
           go_shape_confirms_map(heap, view, object->range.start);
}

/* Follows the whole object that has the word, if just one variable can be the one that names it. */
static bool follow_placeless(struct go_frame_reader *reader, const struct go_frame *frame,
                             uint64_t address)
{
    struct stack_object *object = RANGE_FIND(&reader->objects, address);
    const struct site_locals *locals = find_locals(reader, frame->site);
    const struct placeless *found = NULL;
    if (!object || object->is_taken)
        return object;
    VECTOR_EACH (local, &locals->list)
        if ((int64_t)(address - frame->end) >= local->start &&
            (int64_t)(address - frame->end) < local->end)
            return false;
    VECTOR_EACH (each, &locals->placeless) {
        if (!may_be_object(reader->heap, each->target, object))
            continue;
        if (found)
            return false;
        found = each;
    }
    if (!found)
        return false;
    object->is_taken = true;
    reader->heap->tracing.position = reader->root;
    tracing_descend(&reader->heap->tracing, found->label);
    follow_object(reader, object, found->target, object->range.start);
    return true;
}

static void follow_bits(struct go_frame_reader *reader, const struct go_frame *frame,
                        struct go_bits bits, uint64_t start)
{
    struct go_heap *heap = reader->heap;
    for (uint64_t first = 0; first < bits.count; first += 8) {
        uint64_t byte = go_number(&heap->go->program, bits.address + first / 8, 1);
        for (; byte; byte &= byte - 1) {
            uint64_t word = first + (uint64_t)__builtin_ctzll(byte), at = start + 8 * word,
                     value = word < bits.count ? go_heap_word(heap, at) : 0;
            if (value && !follow_placeless(reader, frame, at))
                go_follow(heap, enter_local(reader, frame, at), at, value);
        }
    }
}

/* No map is valid at an instruction where a signal has stopped the function. */
static void follow_frame(struct go_frame_reader *reader, const struct go_frame *frame)
{
    const struct go_program *program = &reader->heap->go->program;
    const struct go_site *site = frame->site;
    uint64_t arguments = start_of_arguments(program, frame);
    if (frame->is_interrupted || !site->has_maps || site->role == GO_FRAME_INTERRUPT) {
        follow_guesses(
            reader, frame,
            range_intersect(reader->goroutine->stack,
                            (struct range){frame->sp, arguments + site->argument_bytes}));
        return;
    }
    if (site->frame_bytes > (program->has_link_register ? 16 : 0))
        follow_bits(reader, frame, site->locals,
                    end_of_locals(program, frame) - 8UL * site->locals.count);
    follow_bits(reader, frame, site->arguments, arguments);
}

/* The records of deferred calls may be on the stack, where no map has them. */
static void follow_defers(struct go_frame_reader *reader)
{
    struct go_heap *heap = reader->heap;
    struct go_state *go = heap->go;
    uint64_t record = go_read(go, reader->goroutine->record, G_DEFER);
    if (!record)
        return;
    tracing_descend(&heap->tracing, go_heap_label(heap, WAY_FIELD, "deferred calls"));
    go_note_container(heap, 1, NULL);
    uint64_t count = 0;
    for (; record && count < MAX_DEFERS && tracing_may_read(&heap->tracing, 4); count++) {
        go_follow_guess(heap, &heap->direct_slot, 0, record);
        go_follow(heap, &heap->direct_slot, record + go->places[DEFER_FUNCTION].offset,
                  go_read(go, record, DEFER_FUNCTION));
        record = go_read(go, record, DEFER_NEXT);
    }
    go_note_container(heap, count > 16 ? count : 0,
                      "look for a defer in a loop. Deferred calls run only when their function "
                      "returns, and keep their arguments until then.");
}

static void follow_registers(struct go_frame_reader *reader, const struct thread *thread)
{
    struct go_heap *heap = reader->heap;
    struct go_state *go = heap->go;
    uint64_t record = go_read(go, reader->goroutine->record, G_THREAD),
             sp = thread_sp(go_snapshot(go), thread);
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (registers_known(&thread->registers, i))
            go_follow_guess(heap, &heap->direct_slot, 0, thread->registers.values[i]);
    VECTOR_EACH (word, &thread->other_words)
        go_follow_guess(heap, &heap->direct_slot, 0, *word);
    /* A signal handler has the registers on its stack, and the allocator has a new object on its.
     */
    for (enum go_member member = M_SYSTEM_G; member <= M_SIGNAL_G; member++) {
        struct range stack = go_goroutine_stack(go, go_read(go, record, member));
        if (range_contains(stack, sp))
            follow_guesses(reader, NULL, (struct range){sp, MIN(stack.end, sp + 64 * KIB)});
    }
}

/* The part of the stack that no frame was found for. */
static struct range find_rest(const struct go_goroutine *goroutine)
{
    const struct go_frame *last = VECTOR_LAST(&goroutine->frames);
    return goroutine->is_complete
               ? (struct range){0}
               : (struct range){last ? last->sp : goroutine->stack.start, goroutine->stack.end};
}

void go_follow_frames(struct go_frame_reader *reader, const struct go_goroutine *goroutine)
{
    struct go_heap *heap = reader->heap;
    struct tracing *tracing = &heap->tracing;
    const go_frame_list *frames = &goroutine->frames;
    reader->goroutine = goroutine;
    reader->root = tracing->position;
    reader->objects.count = 0;
    heap->outside = follow_into_stack;
    heap->outside_context = reader;
    VECTOR_EACH (frame, frames)
        list_objects(reader, frame);
    RANGE_DISJOIN(&reader->objects);
    /* The user's own functions come first, and a caller before those that it has called. */
    for (enum go_origin origin = GO_PROGRAM; origin <= GO_RUNTIME; origin++)
        for (size_t i = frames->count; i-- > 0;)
            if (find_locals(reader, frames->items[i].site)->origin == origin)
                follow_frame(reader, &frames->items[i]);
    follow_guesses(reader, NULL, find_rest(goroutine));
    if (goroutine->thread)
        follow_registers(reader, goroutine->thread);
    go_follow(heap, &heap->direct_slot, 0, go_read(heap->go, goroutine->record, G_SAVED_CLOSURE));
    follow_defers(reader);
    while (reader->postponed.count)
        follow_into_stack(reader, NULL, 0, reader->postponed.items[--reader->postponed.count]);
    tracing->position = reader->root;
    if (heap->has_malloc && !tracing->observer)
        go_hold_numbers(heap, NULL,
                        (struct range){frames->count ? frames->items[0].sp : goroutine->stack.start,
                                       goroutine->stack.end});
    heap->outside = NULL;
}
