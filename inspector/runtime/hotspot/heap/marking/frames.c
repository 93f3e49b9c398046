/* Marks from the slots of frames, and gives each to the method that has it. */
#include "inspector/runtime/hotspot/heap/marking/threads.h"

/* One method of one frame. */
struct holder {
    struct marking *marking;
    const struct frame_walk *walk;
    const struct java_frame *frame;
    const struct site_scope *application; /* this method, or the nearest caller that is one */
    const struct site_scope *callee;      /* the JDK's method that this one has called, or NULL */
};

struct frame_marking *marking_frames(struct marking *marking)
{
    if (!marking->frames) {
        marking->frames = xcalloc(1, sizeof *marking->frames);
        frame_reader_init(&marking->frames->reader, marking->holders->jvm);
        marking->frames->stacks_label =
            names_keep(&marking->holders->base.labels, "(their stacks)");
    }
    return marking->frames;
}

void marking_forget_frames(struct marking *marking)
{
    struct frame_marking *frames = marking->frames;
    if (!frames)
        return;
    frame_reader_deinit(&frames->reader);
    map_deinit(&frames->edges);
    map_deinit(&frames->roots);
    VECTOR_DEINIT(&frames->scratch);
    free(frames);
    marking->frames = NULL;
}

static uint32_t step_of(const struct marking *marking, uint32_t edge)
{
    return marking->groups.edges.items[edge].step;
}

static uint32_t edge_with_label(struct marking *marking, uint32_t parent, const char *before,
                                const char *text, const char *after)
{
    struct map *edges = &marking_frames(marking)->edges;
    uint64_t key = (uint64_t)parent << (64 - MANAGED_STEP_BITS) ^ (uintptr_t)text;
    uint32_t edge = map_get(edges, key);
    if (edge == MAP_ABSENT) {
        uint32_t step =
            holders_step_below(marking->holders, parent, concat(before, text, after, NULL));
        map_put(edges, key, edge = groups_add_edge(&marking->groups, step, 0));
    }
    return edge;
}

uint32_t marking_edge_below(struct marking *marking, uint32_t parent, const char *label)
{
    return edge_with_label(marking, parent, "", label, "");
}

/* A method is one owner whatever line it has reached, so that two snapshots can be compared. */
static uint32_t root_of_method(struct marking *marking, const struct site_scope *scope)
{
    struct map *roots = &marking_frames(marking)->roots;
    uint32_t edge = map_get(roots, (uintptr_t)scope->function);
    if (edge != MAP_ABSENT)
        return edge;
    edge = marking_add_root(marking, MANAGED_THREAD, concat("a local of ", scope->located, NULL));
    AUTO_FREE char *name = concat("a local of ", scope->function, NULL);
    struct managed_step *step = &marking->holders->base.steps.items[step_of(marking, edge)];
    step->lasting_name = names_keep(&marking->holders->base.labels, name);
    step->advice = "look for code that adds to the collection on this path and never removes. The "
                   "method keeps it for as long as it runs, and `threads` shows its stack.";
    map_put(roots, (uintptr_t)scope->function, edge);
    return edge;
}

static uint32_t edge_of(const struct holder *holder, const char *name)
{
    struct marking *marking = holder->marking;
    if (!holder->application)
        return holder->walk->fallback;
    uint32_t edge = holder->walk->below
                        ? edge_with_label(marking, holder->walk->below, "a local of ",
                                          holder->application->located, "")
                        : root_of_method(marking, holder->application);
    if (holder->callee)
        return edge_with_label(marking, step_of(marking, edge), "(in its call to ",
                               holder->callee->function, ")");
    return name ? marking_edge_below(marking, step_of(marking, edge), name) : edge;
}

static uint64_t read_in_chunk(struct marking *marking, const struct chunk *chunk, uint64_t address,
                              bool is_narrow)
{
    const struct jvm *jvm = marking->holders->jvm;
    struct space *space = &marking->holders->space;
    uint64_t bit = (address - chunk->start) / jvm_reference_size(jvm);
    if (address < chunk->start || address >= chunk->end ||
        address % (is_narrow ? jvm_reference_size(jvm) : 8) ||
        (chunk->has_bitmap && !(space_word(space, chunk->end + bit / 64 * 8) >> bit % 64 & 1)))
        return 0;
    return is_narrow || chunk->has_bitmap || (chunk->is_processed && jvm_reference_size(jvm) == 8)
               ? marking_read(marking, address)
               : marking_follow(marking, space_word(space, address));
}

static uint64_t decode(struct marking *marking, uint64_t word, bool is_narrow)
{
    return marking_follow(marking,
                          is_narrow ? jvm_widen(marking->holders->jvm, (uint32_t)word) : word);
}

static uint64_t read_reference(const struct holder *holder, uint64_t address, bool is_narrow)
{
    struct marking *marking = holder->marking;
    return holder->frame->chunk.object
               ? read_in_chunk(marking, &holder->frame->chunk, address, is_narrow)
               : decode(marking, memory_word(marking->holders->jvm->vm.memory, address), is_narrow);
}

/* That is the only register that keeps its value across a Java call. */
static bool is_frame_pointer(const struct holder *holder, const struct slot *slot)
{
    return slot->position ==
           hotspot_processor_of(&holder->marking->holders->jvm->vm)->frame_pointer;
}

/* 0 if it is still in the frame pointer, or in a register that nothing has saved. */
static uint64_t address_of(const struct holder *holder, const struct slot *slot)
{
    const struct java_frame *frame = holder->frame;
    if (slot->place != SLOT_IN_REGISTER)
        return slot->place == SLOT_LOCAL ? frame->locals - UINT64_C(8) * slot->position
                                         : frame->sp + slot->position;
    if (frame > holder->walk->frames->items)
        VECTOR_EACH (saved, &frame[-1].site->slots)
            if (saved->type == SLOT_SAVED_REGISTER && saved->saved == slot->position)
                return frame[-1].sp + saved->position;
    return is_frame_pointer(holder, slot) ? frame->saved_fp : 0;
}

static void reach_object(const struct holder *holder, uint64_t object, const char *name)
{
    struct marking *marking = holder->marking;
    const struct frame_walk *walk = holder->walk;
    bool is_own = holder->application && !holder->callee;
    if (object && object == walk->thread && is_own && !*walk->has_met_thread) {
        /* The fields of a subclass of Thread outlast the locals of its methods. */
        *walk->has_met_thread = true;
        marking_enqueue(marking, (struct marked){object / 8, false, walk->fallback});
    } else if ((is_own || !marking_is_marked(marking, object)) &&
               marking_is_object(marking, object)) {
        marking_reach(marking, object, edge_of(holder, name));
    }
    if (walk->visits)
        marking_visit_queued(marking);
}

/* Under generational ZGC, the object may have moved since its frame was last updated. */
static void reach(const struct holder *holder, uint64_t object, const char *name)
{
    struct holders *holders = holder->marking->holders;
    const struct chunk *chunk = &holder->frame->chunk;
    uint64_t places[ZGC_MAX_PLACES] = {object}, colour = chunk->object ? 0 : holder->walk->colour;
    size_t count = holders->jvm->references == JVM_COLOURED_BELOW && !chunk->is_processed
                       ? zgc_follow_in_frame(holders->jvm->zgc, object, colour, places)
                       : 1;
    for (size_t i = count; i--;)
        if (count == 1 ||
            space_is_filled(&holders->space, (struct range){places[i], places[i] + 8}))
            reach_object(holder, places[i], name);
}

/* The search for native pointers covers the stacks of threads, but not the Java heap. */
static void report_long(const struct holder *holder, uint64_t address, const char *name)
{
    struct holders *holders = holder->marking->holders;
    const struct reference_sink *sink = &holders->base.sink;
    if (!holder->frame->chunk.object || !holder->application || address % 8 ||
        holder->marking->first_weak != UINT32_MAX)
        return;
    uint64_t value = space_word(&holders->space, address);
    if (range_contains(sink->bounds, value) && sink->wants(sink->context, value))
        sink->take(sink->context,
                   &(struct native_reference){
                       address, value, .step = step_of(holder->marking, edge_of(holder, name))});
}

static void mark_slots(const struct holder *holder, uint32_t scope)
{
    const struct java_frame *frame = holder->frame;
    VECTOR_EACH (slot, &frame->site->slots) {
        if (slot->scope != scope || slot->type == SLOT_SAVED_REGISTER)
            continue;
        uint64_t address = address_of(holder, slot);
        bool is_narrow = slot->type == SLOT_NARROW_REFERENCE;
        if (slot->type == SLOT_LONG)
            report_long(holder, address, slot->name);
        else if (address)
            reach(holder, read_reference(holder, address, is_narrow), slot->name);
        else if (is_frame_pointer(holder, slot))
            reach(holder, decode(holder->marking, frame->fp, is_narrow), slot->name);
    }
    for (uint64_t at = frame->locks.start + 8; at < frame->locks.end; at += 16)
        reach(holder, read_reference(holder, at, false), NULL);
    /* The types of operands are not known, but few are left over during a call. */
    for (uint64_t at = frame->operands.start; at < frame->operands.end; at += 8) {
        uint64_t object = read_reference(holder, at, false);
        holder->marking->is_guessing |=
            !frame->chunk.has_bitmap && !marking_is_marked(holder->marking, object);
        reach(holder, object, NULL);
    }
}

void marking_from_chunk_words(struct marking *marking, const struct chunk *chunk,
                              struct range range, uint32_t edge)
{
    uint32_t size = jvm_reference_size(marking->holders->jvm);
    if (!chunk->has_bitmap)
        marking_guess(marking, range, edge);
    for (uint64_t at = range.start; chunk->has_bitmap && at < range.end; at += size)
        marking_reach(marking, read_in_chunk(marking, chunk, at, size == 4), edge);
}

static void guess(const struct holder *holder)
{
    struct marking *marking = holder->marking;
    const struct java_frame *frame = holder->frame;
    const struct thread *running =
        frame == holder->walk->frames->items ? holder->walk->running : NULL;
    if (!range_size(frame->unknown) && !running)
        return;
    uint32_t edge = edge_of(holder, NULL);
    if (running)
        marking_guess_registers(marking, running, edge);
    marking_from_chunk_words(marking, &frame->chunk, frame->unknown, edge);
    if (holder->walk->visits)
        marking_visit_queued(marking);
}

void marking_from_frames(struct marking *marking, const struct frame_walk *walk, unsigned passes)
{
    struct holder holder = {marking, .walk = walk};
    for (size_t i = walk->frames->count; i-- > 0 && !marking->error;) {
        holder.frame = &walk->frames->items[i];
        const struct call_site *site = holder.frame->site;
        /* A stub has no method, and counts for its caller. */
        for (uint32_t number = 0; number < MAX(site->scopes.count, 1); number++) {
            const struct site_scope *scope =
                site->scopes.count ? &site->scopes.items[number] : NULL;
            if (scope && scope->is_application) {
                holder.application = scope;
                holder.callee = NULL;
            } else if (scope && !holder.callee) {
                holder.callee = scope;
            }
            bool is_own = holder.application && !holder.callee;
            if (passes & (is_own ? PASS_APPLICATION : PASS_JDK))
                mark_slots(&holder, number);
            if (!number && passes & (is_own ? PASS_APPLICATION_GUESSES : PASS_JDK_GUESSES))
                guess(&holder);
        }
    }
}

void marking_visit_chunk(struct marking *marking, uint64_t object, uint32_t group)
{
    struct frame_marking *frames = marking_frames(marking);
    uint32_t step = marking->groups.list.items[group].step;
    struct chunk chunk;
    /* The frames of a virtual thread are marked along with it. */
    if (marking->holders->base.steps.items[step].label == frames->stacks_label)
        return;
    if (!chunks_read(&frames->reader, object, &chunk) ||
        marking->elements_left < (chunk.end - chunk.start) / 8) {
        marking->broken += !marking->is_guessing;
        return;
    }
    marking->elements_left -= (chunk.end - chunk.start) / 8;
    frames->scratch.count = 0;
    struct range rest = chunks_append_frames(&frames->reader, &chunk, &frames->scratch);
    struct frame_walk walk = {&frames->scratch, step,
                              .fallback = groups_last_edge(&marking->groups, group)};
    marking_from_frames(marking, &walk, PASS_ALL);
    marking_from_chunk_words(marking, &chunk, rest, walk.fallback);
}
