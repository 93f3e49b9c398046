#include "inspector/runtime/hotspot/heap/marking/marking.h"

#include "base/bitmap.h"
#include "base/progress.h"

enum { MAX_OBJECTS = INT32_MAX, LOOKAHEAD = 16, PROGRESS_STEP = 1 << 16 };

static inline void enqueue(struct marking *marking, struct marked marked)
{
    if (marking->count >> MARKING_CHUNK_BITS == marking->chunks.count) {
        void *chunk = NULL;
        if (!marking->error)
            marking->error =
                marking->count + (1 << MARKING_CHUNK_BITS) > MAX_OBJECTS
                    ? error_create(ERROR_NO_MEMORY, "the heap has over 2 billion objects")
                    : workspace_allocate(marking->workspace, sizeof marked << MARKING_CHUNK_BITS,
                                         &chunk);
        if (marking->error)
            return;
        VECTOR_PUSH(&marking->chunks, chunk);
    }
    *marking_at(marking, marking->count++) = marked;
}

uint64_t marking_follow(struct marking *marking, uint64_t object)
{
    return space_follow(&marking->holders->space, marking->holders->jvm, object);
}

uint64_t marking_read(struct marking *marking, uint64_t address)
{
    return space_reference(&marking->holders->space, marking->holders->jvm, address);
}

/* The index of the object's mark bit, or UINT64_MAX if the address cannot be an object. */
static inline uint64_t bit_of(struct marking *marking, uint64_t object)
{
    const struct space_part *part = space_find(&marking->holders->space, object);
    return part && object % 8 == 0 ? part->first_word + (object - part->range.start) / 8
                                   : UINT64_MAX;
}

bool marking_is_marked(struct marking *marking, uint64_t object)
{
    uint64_t bit = bit_of(marking, object);
    return bit == UINT64_MAX || bitmap_test(marking->bits, bit);
}

static void note_repeat(struct marking *marking, uint64_t object, uint32_t number)
{
    struct edge *edge = &marking->groups.edges.items[number];
    second_roots_note(&marking->repeats, (struct repeat){object, edge->step}, edge->repeats++);
}

static inline void reach(struct marking *marking, uint64_t object, uint32_t edge)
{
    if (!object)
        return;
    uint64_t bit = bit_of(marking, object);
    if (bit == UINT64_MAX) {
        marking->broken += !marking->is_guessing;
    } else if (bitmap_test(marking->bits, bit)) {
        note_repeat(marking, object, edge);
    } else {
        bitmap_set(marking->bits, bit);
        enqueue(marking, (struct marked){object / 8, false, edge});
    }
}

void marking_enqueue(struct marking *marking, struct marked marked)
{
    enqueue(marking, marked);
}

void marking_reach(struct marking *marking, uint64_t object, uint32_t edge)
{
    object = marking_follow(marking, object);
    if (object && !marking->groups.edges.items[edge].group && marking->first_weak == UINT32_MAX)
        VECTOR_PUSH(&marking->root_references, (struct marking_reference){object, edge});
    reach(marking, object, edge);
}

const struct shape *marking_exclude(struct marking *marking, uint64_t object)
{
    uint64_t bit = bit_of(marking, object);
    if (bit == UINT64_MAX)
        return NULL;
    bitmap_set(marking->bits, bit);
    return marking_shape_of(marking, object);
}

bool marking_is_object(struct marking *marking, uint64_t address)
{
    return address && address % 8 == 0 &&
           space_word(&marking->holders->space, address) % 4 != JVM_FORWARDED &&
           marking_shape_of(marking, address);
}

/* Free parts of the heap still have the objects that were there before the last collection. */
static void guess_object(struct marking *marking, uint64_t object, uint32_t edge)
{
    struct holders *holders = marking->holders;
    /* A full collection sets the same bits in the header of each live object. */
    if (marking_is_marked(marking, object) ||
        (space_word(&holders->space, object) % 4 == JVM_FORWARDED && !holders->jvm->is_collecting))
        return;
    const struct shape *shape = marking_shape_of(marking, object);
    if (!shape || !space_is_filled(&holders->space,
                                   (struct range){object, object + holders_object_bytes(
                                                                       holders, object, shape)}))
        return;
    marking->is_guessing |= !marking->groups.edges.items[edge].group;
    marking_reach(marking, object, edge);
}

void marking_guess_word(struct marking *marking, uint64_t word, uint32_t edge)
{
    const struct jvm *jvm = marking->holders->jvm;
    guess_object(marking, marking_follow(marking, word), edge);
    if (jvm->references == JVM_COMPRESSED) {
        guess_object(marking, marking_follow(marking, jvm_widen(jvm, (uint32_t)word)), edge);
        guess_object(marking, marking_follow(marking, jvm_widen(jvm, (uint32_t)(word >> 32))),
                     edge);
    }
    /* Under generational ZGC, a frame has plain addresses, which are updated only later. */
    if (jvm->references == JVM_COLOURED_BELOW &&
        word - jvm->zgc->views[0] <= jvm->zgc->offset_mask) {
        guess_object(marking, zgc_forward(jvm->zgc, ZGC_YOUNG, word), edge);
        guess_object(marking, zgc_forward(jvm->zgc, ZGC_OLD, word), edge);
    }
}

void marking_guess(struct marking *marking, struct range range, uint32_t edge)
{
    struct cursor cursor = {.snapshot = marking->holders->jvm->snapshot};
    for (uint64_t at, word; cursor_next_word(&cursor, &range, &at, &word);)
        marking_guess_word(marking, word, edge);
}

uint32_t marking_add_root(struct marking *marking, enum managed_root kind, char *name)
{
    return groups_add_edge(&marking->groups, holders_root(marking->holders, kind, name), 0);
}

/* An object that is being visited. */
struct visit {
    uint32_t index, edge, group;
    uint64_t object;
    const struct shape *shape;
};

/* FIELD is NULL for an element of an array of longs. */
static void report_reference(struct marking *marking, const struct visit *visit,
                             const struct shape_field *field, uint64_t address, uint64_t value)
{
    struct holders *holders = marking->holders;
    if (visit->index >= marking->first_weak ||
        !holders->base.sink.wants(holders->base.sink.context, value))
        return;
    if (holders->base.steps.items[marking->groups.list.items[visit->group].step].is_runtimes_own)
        return;
    const struct edge *edge = &marking->groups.edges.items[visit->edge];
    struct holder_field inner = {visit->shape, field}, outer = edge->from;
    bool is_part = outer.field && !outer.field->is_internal &&
                   (!field || holders_is_part(inner.shape, outer.shape));
    uint32_t step = is_part ? edge->step : marking->groups.list.items[visit->group].step;
    if (is_part || field)
        step = holders_last_step(holders, step, is_part ? outer : (struct holder_field){0}, inner);
    holders->base.sink.take(
        holders->base.sink.context,
        &(struct native_reference){address, value, step, .object = visit->object, inner.shape});
}

static void visit_elements(struct marking *marking, const struct visit *visit)
{
    struct space *space = &marking->holders->space;
    const struct shape *shape = visit->shape;
    uint32_t edge = groups_last_edge(&marking->groups, visit->group);
    uint64_t count = holders_length(marking->holders, visit->object, shape);
    uint64_t size =
        shape->kind == SHAPE_OBJECT_ARRAY ? jvm_reference_size(marking->holders->jvm) : 8;
    uint64_t start = visit->object + shape->size, end = start + size * count;
    if (start % size || end > space->bounds.end || !marking->elements_left) {
        marking->broken += !marking->is_guessing || !marking->elements_left;
        return;
    }
    for (size_t i = RANGE_SEARCH(&space->parts, start);
         i < space->parts.count && space->parts.items[i].range.start < end; i++) {
        const struct space_part *part = &space->parts.items[i];
        struct range range = range_intersect(part->range, (struct range){start, end});
        marking->elements_left -= MIN(marking->elements_left, range_size(range) / 4);
        for (uint64_t at = range.start; at < range.end; at += size) {
            if (shape->kind == SHAPE_OBJECT_ARRAY) {
                reach(marking, space_reference(space, marking->holders->jvm, at), edge);
                continue;
            }
            uint64_t word = load_word(space_at(part, at));
            if (range_contains(marking->holders->base.sink.bounds, word))
                report_reference(marking, visit, NULL, at, word);
        }
    }
}

/* Cleaners form linked lists, so follow only the references to other cleaners. */
static void pass_cleaner(struct marking *marking, const struct visit *visit)
{
    if (!holders_cleaner_has_run(marking->holders, visit->object, visit->shape))
        VECTOR_PUSH(&marking->cleaners, visit->index);
    uint32_t edge = marking->groups.list.items[visit->group].first_edge;
    VECTOR_EACH (field, &visit->shape->references) {
        uint64_t next = marking_read(marking, visit->object + field->offset);
        const struct shape *other =
            marking_is_marked(marking, next) ? NULL : marking_shape_of(marking, next);
        if (other && other->kind == SHAPE_CLEANER)
            reach(marking, next, edge);
        /* Until its action has run, a cleaner keeps the loader of that action. */
        else if (other && other->loader)
            marking_loaders_visit(marking, next, other, visit->group);
        edge++;
    }
}

static inline void count_object(struct marking *marking, const struct visit *visit)
{
    struct holders *holders = marking->holders;
    uint64_t bytes = holders_object_bytes(holders, visit->object, visit->shape), resident = bytes;
    if (bytes >= MIN_PAGE_BYTES || !space_find(&holders->space, visit->object)->is_resident)
        resident = space_resident_bytes(holders->jvm, holders->base.residency,
                                        (struct range){visit->object, visit->object + bytes});
    marking->resident_bytes += resident;
    if (visit->index >= marking->first_weak)
        return;
    struct group *group = &marking->groups.list.items[visit->group];
    group->objects++;
    group->bytes += bytes;
    group->resident_bytes += resident;
}

static inline void visit_object(struct marking *marking, uint32_t index)
{
    struct marked *marked = marking_at(marking, index);
    uint64_t object = (uint64_t)marked->word * 8;
    const struct shape *shape = marking_shape_of(marking, object);
    if (shape && shape->kind == SHAPE_VIRTUAL_THREAD &&
        marking_put_off_thread(marking, object, shape)) {
        marked->way = 0;
        return;
    }
    struct visit visit = {index, marked->way,
                          shape ? groups_find(&marking->groups, marked->way, shape) : 0, object,
                          shape};
    marked->way = visit.group;
    marking->broken += !shape && !marking->is_guessing;
    if (shape && !marked->is_opened)
        count_object(marking, &visit);
    if (shape && shape->leads_to_loader)
        marking_loaders_visit(marking, object, shape, visit.group);
    /* A closed scope still lists the memory that it has freed. */
    if (!shape || shape->kind == SHAPE_OTHER_ARRAY ||
        holders_is_closed_scope(marking->holders, object, shape))
        return;
    if (shape_is_array(shape)) {
        visit_elements(marking, &visit);
    } else if (shape->kind == SHAPE_STACK_CHUNK) {
        marking_visit_chunk(marking, object, visit.group);
    } else if (shape->kind == SHAPE_SOFT_REFERENCE) {
        VECTOR_PUSH(&marking->soft, index);
    } else if (shape->kind == SHAPE_WEAK_REFERENCE) {
        VECTOR_PUSH(&marking->weak, index);
    } else if (shape->kind == SHAPE_CLEANER && !marked->is_opened) {
        pass_cleaner(marking, &visit);
        return;
    }
    uint32_t edge = marking->groups.list.items[visit.group].first_edge;
    VECTOR_EACH (field, &shape->references)
        reach(marking,
              space_reference(&marking->holders->space, marking->holders->jvm,
                              object + field->offset),
              edge++);
    VECTOR_EACH (field, &shape->longs) {
        uint64_t value = space_word(&marking->holders->space, object + field->offset);
        if (range_contains(marking->holders->base.sink.bounds, value))
            report_reference(marking, &visit, field, object + field->offset, value);
    }
}

void marking_visit_queued(struct marking *marking)
{
    while (marking->visited < marking->count && !marking->error) {
        if (marking->count - marking->visited > LOOKAHEAD) {
            uint64_t ahead = marking_object_at(marking, marking->visited + LOOKAHEAD);
            __builtin_prefetch(space_at(space_find(&marking->holders->space, ahead), ahead));
        }
        visit_object(marking, marking->visited++);
        if (marking->visited % PROGRESS_STEP == 0 && !progress_advance(PROGRESS_STEP))
            marking->error = progress_end();
    }
}

static uint64_t find_marked(const void *context, uint32_t index, uint32_t *group)
{
    *group = marking_at(context, index)->way;
    return marking_object_at(context, index);
}

struct error *holders_mark(struct holders *holders, struct marking_counts *out)
{
    struct workspace *workspace = holders->jvm->snapshot->workspace;
    enum { USUAL_OBJECT_WORDS = 8 };
    void *bits;
    TRY(workspace_allocate(workspace, 8 * bitmap_words(holders->space.word_count + 1), &bits));
    struct marking *marking = holders->marking = xmalloc(sizeof *marking);
    *marking = (struct marking){holders, workspace, .bits = bits, .first_weak = UINT32_MAX,
                                .elements_left = 4 * holders->space.word_count};
    groups_init(&marking->groups, holders);
    progress_begin("Marking the Java heap", holders->space.word_count / USUAL_OBJECT_WORDS);
    marking_from_roots(marking);
    marking_follow_references(marking);
    struct error *interruption = progress_end();
    marking_forget_frames(marking);
    *out = (struct marking_counts){marking->count, marking->broken};
    error_destroy(marking->error ? interruption : NULL);
    TRY(marking->error ? marking->error : interruption);
    marking_advise_on_pools(marking);
    second_roots_find(&holders->base,
                      &(struct marked_objects){marking->groups.list.items,
                                               marking->groups.list.count, sizeof(struct group),
                                               marking->visited, find_marked, marking},
                      &marking->repeats);
    marking_loaders_publish(marking);
    groups_publish(&marking->groups);
    return NULL;
}

void holders_unmark(struct holders *holders)
{
    struct marking *marking = holders->marking;
    managed_steps_forget(&holders->base);
    holders->marking = NULL;
    if (!marking)
        return;
    workspace_release(marking->workspace, marking->bits);
    VECTOR_EACH (chunk, &marking->chunks)
        workspace_release(marking->workspace, *chunk);
    VECTOR_DEINIT(&marking->chunks);
    VECTOR_DEINIT(&marking->soft);
    VECTOR_DEINIT(&marking->weak);
    VECTOR_DEINIT(&marking->cleaners);
    VECTOR_DEINIT(&marking->root_references);
    VECTOR_DEINIT(&marking->repeats);
    marking_loaders_destroy(marking->loaders);
    groups_deinit(&marking->groups);
    free(marking);
}
