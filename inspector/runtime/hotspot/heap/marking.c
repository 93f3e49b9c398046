#include "inspector/runtime/hotspot/heap/marking.h"

#include "base/bitmap.h"
#include "base/progress.h"

enum { CHUNK_BITS = 19, MAX_OBJECTS = (1 << 30) - 1, LOOKAHEAD = 16, PROGRESS_STEP = 1 << 16 };
/* The low bits of the header of an object that a collector has copied elsewhere. */
enum { FORWARDED = 3 };

static inline struct marked *marked_at(const struct marking *marking, uint32_t index)
{
    return &marking->chunks.items[index >> CHUNK_BITS][index % (1 << CHUNK_BITS)];
}

static inline uint64_t object_at(const struct marking *marking, uint32_t index)
{
    return (uint64_t)marked_at(marking, index)->word * 8;
}

static const struct shape *shape_of(struct marking *marking, uint64_t object)
{
    return shapes_of(&marking->holders->shapes, &marking->holders->space, object);
}

static inline void enqueue(struct marking *marking, struct marked marked)
{
    if (marking->count >> CHUNK_BITS == marking->chunks.count) {
        void *chunk = NULL;
        if (!marking->error)
            marking->error =
                marking->count + (1 << CHUNK_BITS) > MAX_OBJECTS
                    ? error_create(ERROR_NO_MEMORY, "the heap has over a billion objects")
                    : workspace_allocate(marking->workspace, sizeof marked << CHUNK_BITS, &chunk);
        if (marking->error)
            return;
        // NOLINTNEXTLINE(bugprone-sizeof-expression): a list of pointers
        VECTOR_PUSH(&marking->chunks, chunk);
    }
    *marked_at(marking, marking->count++) = marked;
}

/* Shenandoah moves objects while the program runs, and updates the references later. */
static inline uint64_t follow(struct marking *marking, uint64_t object)
{
    uint64_t header = marking->follows_forwarding && object % 8 == 0
                          ? space_word(&marking->holders->space, object)
                          : 0;
    return header % 4 == FORWARDED && header > FORWARDED ? header - FORWARDED : object;
}

uint64_t marking_follow(struct marking *marking, uint64_t object)
{
    return follow(marking, object);
}

uint64_t marking_read(struct marking *marking, uint64_t address)
{
    return follow(marking,
                  space_reference(&marking->holders->space, marking->holders->jvm, address));
}

/* The index of the object's mark bit, or UINT64_MAX if the address cannot be an object. */
static inline uint64_t bit_of(struct marking *marking, uint64_t object)
{
    const struct space_part *part = space_find(&marking->holders->space, object);
    return part && object % 8 == 0 ? part->first_word + (object - part->range.start) / 8
                                   : UINT64_MAX;
}

static bool is_marked(struct marking *marking, uint64_t object)
{
    uint64_t bit = bit_of(marking, object);
    return bit == UINT64_MAX || bitmap_test(marking->bits, bit);
}

static inline void reach(struct marking *marking, uint64_t object, uint32_t parent, bool below_root)
{
    if (!object)
        return;
    uint64_t bit = bit_of(marking, object);
    if (bit == UINT64_MAX) {
        marking->broken += !marking->is_guessing;
    } else if (!bitmap_test(marking->bits, bit)) {
        bitmap_set(marking->bits, bit);
        enqueue(marking, (struct marked){object / 8, 0, parent, below_root, false});
    }
}

void marking_reach(struct marking *marking, uint64_t object, uint32_t root)
{
    reach(marking, follow(marking, object), root, true);
}

const struct shape *marking_exclude(struct marking *marking, uint64_t object)
{
    uint64_t bit = bit_of(marking, object);
    if (bit == UINT64_MAX)
        return NULL;
    bitmap_set(marking->bits, bit);
    return shape_of(marking, object);
}

static void guess_word(struct marking *marking, uint64_t word, uint32_t parent, bool below_root)
{
    const struct jvm *jvm = marking->holders->jvm;
    uint64_t guesses[] = {word, jvm_widen(jvm, (uint32_t)word),
                          jvm_widen(jvm, (uint32_t)(word >> 32))};
    for (size_t i = 0; i < (jvm->references == JVM_COMPRESSED ? ARRAY_SIZE(guesses) : 1); i++) {
        uint64_t object = follow(marking, guesses[i]);
        if (is_marked(marking, object) ||
            space_word(&marking->holders->space, object) % 4 == FORWARDED ||
            !shape_of(marking, object))
            continue;
        marking->is_guessing |= below_root;
        reach(marking, object, parent, below_root);
    }
}

void marking_guess_word(struct marking *marking, uint64_t word, uint32_t root)
{
    guess_word(marking, word, root, true);
}

void marking_guess(struct marking *marking, struct range range, uint32_t root)
{
    struct cursor cursor = {.snapshot = marking->holders->jvm->snapshot};
    for (uint64_t at, word; cursor_next_word(&cursor, &range, &at, &word);)
        guess_word(marking, word, root, true);
}

uint32_t marking_add_root(struct marking *marking, struct marking_root root)
{
    VECTOR_PUSH(&marking->roots, root);
    return (uint32_t)marking->roots.count - 1;
}

uint32_t marking_root_step(struct marking *marking, uint32_t number)
{
    struct marking_root *root = &marking->roots.items[number];
    if (!root->step)
        root->step =
            holders_root(marking->holders, root->kind,
                         root->field ? holders_field_name(marking->holders, root->name, root->field)
                         : root->kind == MANAGED_GARBAGE ? format_text("%s (garbage)", root->name)
                                                         : xstrdup(root->name));
    return root->step;
}

/* The field through which the search reached this object. It is recomputed to save memory. */
static struct holder_field field_to(struct marking *marking, uint32_t index)
{
    const struct marked *marked = marked_at(marking, index);
    if (marked->below_root)
        return marking->roots.items[marked->parent].through;
    uint64_t parent = object_at(marking, marked->parent);
    const struct shape *shape = shape_of(marking, parent);
    VECTOR_EACH (field, &shape->references)
        if (marking_read(marking, parent + field->offset) == object_at(marking, index))
            return (struct holder_field){shape, field};
    return (struct holder_field){shape, NULL};
}

static uint32_t step_to(struct marking *marking, uint32_t index)
{
    marking->path.count = 0;
    for (uint32_t at = index; !marked_at(marking, at)->step; at = marked_at(marking, at)->parent) {
        VECTOR_PUSH(&marking->path, at);
        if (marked_at(marking, at)->below_root)
            break;
    }
    while (marking->path.count) {
        uint32_t at = marking->path.items[--marking->path.count];
        struct marked *marked = marked_at(marking, at);
        struct holder_field from = field_to(marking, at);
        uint32_t above = marked->below_root ? marking_root_step(marking, marked->parent)
                                            : marked_at(marking, marked->parent)->step;
        uint64_t object = object_at(marking, at);
        marked->step = marked->is_opened
                           ? holders_step_to_cleaner(marking->holders, above,
                                                     object == object_at(marking, marked->parent))
                       : from.shape ? holders_step(marking->holders, above, from.shape, from.field,
                                                   shape_of(marking, object))
                                    : above;
    }
    return marked_at(marking, index)->step;
}

static void report_reference(struct marking *marking, uint32_t index, struct holder_field inner,
                             uint64_t address, uint64_t value)
{
    struct holders *holders = marking->holders;
    if (!holders->base.sink.wants(holders->base.sink.context, value))
        return;
    const struct marked *marked = marked_at(marking, index);
    struct holder_field outer = field_to(marking, index);
    bool is_part = outer.field && !marked->is_opened && !marked->below_root &&
                   (!inner.field || holders_is_part(inner.shape, outer.shape));
    uint32_t step = step_to(marking, is_part ? marked->parent : index);
    if (is_part || inner.field)
        step = holders_last_step(holders, step, is_part ? outer : (struct holder_field){0}, inner);
    holders->base.sink.take(
        holders->base.sink.context,
        &(struct native_reference){address, value, step, object_at(marking, index), inner.shape});
}

/* Also visits a virtual thread's frames, which follow their object like array elements. */
static void visit_elements(struct marking *marking, uint32_t index, const struct shape *shape,
                           uint64_t count)
{
    struct space *space = &marking->holders->space;
    uint64_t size =
        shape->kind == SHAPE_OBJECT_ARRAY ? jvm_reference_size(marking->holders->jvm) : 8;
    uint64_t start = object_at(marking, index) + shape->size, end = start + size * count;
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
                reach(marking, marking_read(marking, at), index, false);
                continue;
            }
            uint64_t word = load_word(space_at(part, at));
            if (shape->kind == SHAPE_STACK_CHUNK)
                guess_word(marking, word, index, false);
            if (range_contains(marking->holders->base.sink.bounds, word))
                report_reference(marking, index, (struct holder_field){shape, NULL}, at, word);
        }
    }
}

/* Cleaners form linked lists, so follow only the references to other cleaners. */
static void pass_cleaner(struct marking *marking, uint32_t index, const struct shape *shape)
{
    VECTOR_EACH (field, &shape->references) {
        uint64_t next = marking_read(marking, object_at(marking, index) + field->offset);
        const struct shape *other = is_marked(marking, next) ? NULL : shape_of(marking, next);
        if (other && other->kind == SHAPE_CLEANER)
            reach(marking, next, index, false);
    }
}

static inline void visit(struct marking *marking, uint32_t index)
{
    struct space *space = &marking->holders->space;
    uint64_t object = object_at(marking, index);
    const struct shape *shape = shape_of(marking, object);
    marking->broken += !shape && !marking->is_guessing;
    /* A closed scope still lists the memory that it has freed. */
    if (!shape || shape->kind == SHAPE_OTHER_ARRAY ||
        holders_is_closed_scope(marking->holders, object, shape))
        return;
    if (shape_is_array(shape)) {
        visit_elements(marking, index, shape,
                       space_half(space, object + jvm_length_offset(marking->holders->jvm)));
        return;
    }
    /* A stack chunk's first int field is the number of words in its frames. */
    if (shape->kind == SHAPE_STACK_CHUNK && shape->ints.count) {
        visit_elements(marking, index, shape,
                       space_half(space, object + shape->ints.items[0].offset));
    } else if (shape->kind == SHAPE_SOFT_REFERENCE) {
        VECTOR_PUSH(&marking->soft, index);
    } else if (shape->kind == SHAPE_CLEANER && !marked_at(marking, index)->is_opened) {
        if (!holders_cleaner_has_run(marking->holders, object, shape))
            VECTOR_PUSH(&marking->cleaners, index);
        pass_cleaner(marking, index, shape);
        return;
    }
    VECTOR_EACH (field, &shape->references)
        reach(marking, marking_read(marking, object + field->offset), index, false);
    VECTOR_EACH (field, &shape->longs) {
        uint64_t value = space_word(space, object + field->offset);
        if (range_contains(marking->holders->base.sink.bounds, value))
            report_reference(marking, index, (struct holder_field){shape, field},
                             object + field->offset, value);
    }
}

void marking_visit_queued(struct marking *marking)
{
    while (marking->visited < marking->count && !marking->error) {
        if (marking->count - marking->visited > LOOKAHEAD) {
            uint64_t ahead = object_at(marking, marking->visited + LOOKAHEAD);
            __builtin_prefetch(space_at(space_find(&marking->holders->space, ahead), ahead));
        }
        visit(marking, marking->visited++);
        if (marking->visited % PROGRESS_STEP == 0 && !progress_advance(PROGRESS_STEP))
            marking->error = progress_end();
    }
}

static uint64_t referent_of(struct marking *marking, uint32_t index)
{
    uint64_t object = object_at(marking, index);
    return marking_read(marking, object + shape_of(marking, object)->roles[FIELD_REFERENT]);
}

static void open_cleaner(struct marking *marking, uint32_t index, uint32_t parent)
{
    enqueue(marking, (struct marked){object_at(marking, index) / 8, 0, parent, false, true});
}

bool marking_open_cleaners(struct marking *marking)
{
    __auto_type cleaners = &marking->cleaners;
    CLEANUP(map_deinit) struct map indexes = {0};
    VECTOR_EACH (cleaner, cleaners)
        if (is_marked(marking, referent_of(marking, *cleaner)))
            map_put(&indexes, referent_of(marking, *cleaner), MAP_ABSENT - 1);
    /* The bitmap does not tell where in the queue an object is. */
    for (uint32_t i = 0; indexes.count && i < marking->count; i++)
        if (map_get(&indexes, object_at(marking, i)) == MAP_ABSENT - 1)
            map_put(&indexes, object_at(marking, i), i);
    size_t kept = 0, count = cleaners->count;
    for (size_t i = 0; i < count; i++) {
        uint32_t cleaner = cleaners->items[i];
        uint32_t parent = map_get(&indexes, referent_of(marking, cleaner));
        if (parent < MAP_ABSENT - 1 && shape_of(marking, object_at(marking, parent)))
            open_cleaner(marking, cleaner, parent);
        else
            cleaners->items[kept++] = cleaner;
    }
    cleaners->count = kept;
    return kept < count;
}

/* Makes a root of each unmarked object that has a cleaner, under its class's name. */
static void reach_garbage(struct marking *marking)
{
    CLEANUP(map_deinit) struct map roots = {0};
    VECTOR_EACH (index, &marking->cleaners) {
        uint64_t object = referent_of(marking, *index);
        const struct shape *shape = is_marked(marking, object) ? NULL : shape_of(marking, object);
        if (!shape)
            continue;
        if (map_get(&roots, shape->class) == MAP_ABSENT)
            map_put(&roots, shape->class,
                    marking_add_root(marking,
                                     (struct marking_root){MANAGED_GARBAGE, .name = shape->name}));
        reach(marking, object, map_get(&roots, shape->class), true);
    }
}

/* Each round follows the strongest kind of reference that still reaches new objects. Weak
 * references are never followed: a collection clears them without freeing native memory. */
static void follow_references(struct marking *marking)
{
    enum { MAX_ROUNDS = 64 };
    __auto_type soft = &marking->soft;
    for (int round = 0; round < MAX_ROUNDS && !marking->error; round++) {
        while (soft->count && !marking->error) {
            VECTOR_EACH (index, soft)
                reach(marking, referent_of(marking, *index), *index, false);
            soft->count = 0;
            marking_visit_queued(marking);
        }
        if (!marking_open_cleaners(marking))
            reach_garbage(marking);
        if (marking->visited == marking->count)
            break;
        marking_visit_queued(marking);
    }
    /* The remaining cleaners have lost their objects, and are waiting to be run. */
    VECTOR_EACH (index, &marking->cleaners)
        open_cleaner(marking, *index, *index);
    marking_visit_queued(marking);
}

struct error *holders_mark(struct holders *holders, struct marking_counts *out)
{
    struct workspace *workspace = holders->jvm->snapshot->workspace;
    enum { USUAL_OBJECT_WORDS = 8 };
    struct marking marking = {holders, workspace, .elements_left = 4 * holders->space.word_count,
                              .follows_forwarding =
                                  strcmp(holders->jvm->collector, "Shenandoah") == 0};
    void *bits;
    TRY(workspace_allocate(workspace, 8 * bitmap_words(holders->space.word_count + 1), &bits));
    marking.bits = bits;
    progress_begin("Marking the Java heap", holders->space.word_count / USUAL_OBJECT_WORDS);
    marking_from_roots(&marking);
    follow_references(&marking);
    struct error *interruption = progress_end();
    *out = (struct marking_counts){marking.count, marking.broken};
    workspace_release(workspace, bits);
    VECTOR_EACH (chunk, &marking.chunks)
        workspace_release(workspace, *chunk);
    VECTOR_DEINIT(&marking.chunks);
    VECTOR_DEINIT(&marking.roots);
    VECTOR_DEINIT(&marking.path);
    VECTOR_DEINIT(&marking.soft);
    VECTOR_DEINIT(&marking.cleaners);
    error_destroy(marking.error ? interruption : NULL);
    return marking.error ? marking.error : interruption;
}
