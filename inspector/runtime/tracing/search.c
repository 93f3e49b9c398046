/* The mark bits, the queue, and the visit of each queued object. */
#include "base/progress.h"
#include "inspector/runtime/tracing/groups.h"

enum { CHUNK_WORDS = (1 << READER_SHIFT) / 8 / 64, LOOKAHEAD = 12, PROGRESS_STEP = 1 << 16 };

#define NO_BIT UINT64_MAX

/* A vector cannot fail to grow, so this asks the budget first. */
static bool has_room(struct tracing *tracing, uint64_t bytes)
{
    if (!tracing->error)
        tracing->error = workspace_check(tracing->reader.snapshot->workspace, bytes);
    return !tracing->error;
}

static bool add_chunk(struct tracing *tracing, uint64_t key, uint64_t address)
{
    number_list *marks = &tracing->marks;
    if (!RANGE_FIND(&tracing->reader.snapshot->mappings, address))
        return false;
    if (marks->count == marks->capacity) {
        if (!has_room(tracing, 16 * (marks->count + CHUNK_WORDS)))
            return false;
        VECTOR_RESERVE(marks, 2 * (marks->count + CHUNK_WORDS));
    }
    map_put(&tracing->chunks, key, (uint32_t)(marks->count / CHUNK_WORDS));
    memset(marks->items + marks->count, 0, sizeof(uint64_t[CHUNK_WORDS]));
    marks->count += CHUNK_WORDS;
    return true;
}

/* NO_BIT if the address cannot be an object. */
static ALWAYS_INLINE uint64_t bit_of(struct tracing *tracing, uint64_t address)
{
    uint64_t key = (address >> READER_SHIFT) + 1;
    struct recent_chunk *recent = &tracing->recent_chunks[key % READER_RECENT];
    if (__builtin_expect(recent->key != key, 0)) {
        if (map_get(&tracing->chunks, key) == MAP_ABSENT && !add_chunk(tracing, key, address))
            return NO_BIT;
        *recent = (struct recent_chunk){key, 64UL * CHUNK_WORDS * map_get(&tracing->chunks, key)};
    }
    return address % 8 ? NO_BIT : recent->first_bit + address / 8 % (64UL * CHUNK_WORDS);
}

bool tracing_is_marked(struct tracing *tracing, uint64_t address)
{
    uint64_t bit = bit_of(tracing, address);
    return bit == NO_BIT || bitmap_test(tracing->marks.items, bit);
}

bool tracing_mark(struct tracing *tracing, uint64_t address)
{
    if (tracing->observer || tracing_is_marked(tracing, address))
        return false;
    bitmap_set(tracing->marks.items, bit_of(tracing, address));
    return true;
}

static inline void enqueue(struct tracing *tracing, uint32_t label, uint64_t object)
{
    if (tracing->queue.count == tracing->queue.capacity) {
        if (!tracing->error && tracing->queue.count > INT32_MAX)
            tracing->error = error_create(ERROR_NO_MEMORY, "the heap has over 2 billion objects");
        if (!has_room(tracing, 2 * tracing->queue.count * sizeof(struct traced_entry)))
            return;
    }
    VECTOR_PUSH(&tracing->queue, (struct traced_entry){object / 8, traced_edge(tracing, label)});
}

static void note_root_reference(struct tracing *tracing, uint64_t object)
{
    if (!tracing->groups.items[tracing->position].type)
        VECTOR_PUSH(&tracing->root_references, (struct repeat){object, tracing_step(tracing)});
}

void tracing_release(struct tracing *tracing, uint32_t label, uint64_t object)
{
    note_root_reference(tracing, object);
    enqueue(tracing, label, object);
}

void tracing_follow(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t object)
{
    if (!object)
        return;
    if (tracing->observer) {
        tracing->observer(tracing->observer_context, label, address, object, false);
        return;
    }
    uint64_t bit = bit_of(tracing, object);
    if (!tracing->object)
        note_root_reference(tracing, object);
    if (bit == NO_BIT) {
        tracing->broken++;
    } else if (!bitmap_test(tracing->marks.items, bit)) {
        bitmap_set(tracing->marks.items, bit);
        enqueue(tracing, label, object);
    } else if (tracing->labels.items[label].way != WAY_PART || !tracing->object) {
        uint32_t edge = traced_edge(tracing, label);
        second_roots_note(&tracing->repeats, (struct repeat){object, tracing_step(tracing)},
                          tracing->edges.items[edge].repeats++);
    }
}

bool tracing_may_read(struct tracing *tracing, uint64_t words)
{
    bool may_read = words <= tracing->words_left;
    tracing->words_left -= may_read ? words : 0;
    tracing->broken += !may_read;
    return may_read;
}

/* Gives the whole block that an object begins, or an empty range if another object has it. */
static struct range take_block(struct tracing *tracing, uint64_t start, uint32_t step)
{
    enum { LONGEST_HEADER = 64 };
    struct block block;
    if (!heap_find(tracing->base.native, &tracing->block_cursor, start, &block) ||
        start - block.range.start > LONGEST_HEADER ||
        bitmap_test(tracing->own_blocks, block.number))
        return (struct range){0};
    bitmap_set(tracing->own_blocks, block.number);
    VECTOR_PUSH(&tracing->base.blocks, (struct managed_block){block.number, step});
    return block.range;
}

static ALWAYS_INLINE void count_bytes(struct tracing *tracing, struct marked_group *group,
                                      struct range range, enum object_place place)
{
    if (place == PLACE_MALLOC)
        range = take_block(tracing, range.start, group->step);
    if (place == PLACE_STATIC || range.end <= range.start)
        return;
    const struct extent *extent = reader_extent(&tracing->reader, range.start);
    uint64_t resident = extent && extent->resident && range.end <= extent->range.end
                            ? range_size(range)
                            : snapshot_resident_bytes(tracing->base.residency, range);
    group->bytes += range_size(range);
    group->resident_bytes += resident;
    tracing->base.usage.block_bytes += place == PLACE_MALLOC ? resident : 0;
}

void tracing_count(struct tracing *tracing, const struct traced_type *type, struct range range,
                   enum object_place place)
{
    if (tracing->part_observer && place == PLACE_HEAP)
        tracing->part_observer(tracing->observer_context, range);
    if (tracing->observer || (!type && !tracing->groups.items[tracing->position].type))
        return;
    uint32_t number =
        type ? traced_group_at(tracing, tracing_step(tracing), type) : tracing->position;
    struct marked_group *group = &tracing->groups.items[number].marked;
    group->objects += type != NULL;
    count_bytes(tracing, group, range, place);
}

static inline void visit_next(struct tracing *tracing)
{
    struct traced_entry *entry = &tracing->queue.items[tracing->visited++];
    uint32_t edge = entry->way;
    const struct tracing_label *label = &tracing->labels.items[tracing->edges.items[edge].label];
    bool is_element = label->way == WAY_ELEMENT;
    struct traced_object object = {.address = (uint64_t)entry->word * 8};
    if (!tracing->rules->identify(tracing, label->hint, &object)) {
        entry->way = 0;
        tracing->broken++;
        return;
    }
    tracing->position = entry->way = traced_group(tracing, edge, object.type);
    tracing->object = object.address;
    struct traced_group *group = &tracing->groups.items[tracing->position];
    group->marked.objects++;
    group->elements += is_element;
    count_bytes(tracing, &group->marked, object.range, object.place);
    tracing->rules->visit(tracing, &object);
}

void tracing_search(struct tracing *tracing)
{
    while (tracing->visited < tracing->queue.count && !tracing->error) {
        if (tracing->queue.count - tracing->visited > LOOKAHEAD) {
            uint64_t ahead = (uint64_t)tracing->queue.items[tracing->visited + LOOKAHEAD].word * 8;
            __builtin_prefetch(reader_bytes(&tracing->reader, ahead, 1));
        }
        visit_next(tracing);
        if (tracing->visited % PROGRESS_STEP == 0 && !progress_advance(PROGRESS_STEP) &&
            !tracing->error)
            tracing->error = progress_end();
    }
    tracing->object = 0;
}

void tracing_observe(struct tracing *tracing, const struct traced_object *object,
                     tracing_observer *observer, void *context)
{
    tracing->observer = observer;
    tracing->observer_context = context;
    tracing->rules->visit(tracing, object);
    tracing->observer = NULL;
}
