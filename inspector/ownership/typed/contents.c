/* Decides what a block contains. A raw pointer may be stale or cast, and a wrong name is worse than
 * none. */
#include "inspector/ownership/typed/library.h"
#include "inspector/ownership/typed/walker.h"

/* The most that an allocator adds to a request. */
static uint64_t slack_of(uint64_t size)
{
    return MAX(32, size / 4);
}

static bool is_mapped(const struct walker *walker, uint64_t value)
{
    return RANGE_FIND(&walker->cursor.snapshot->mappings, value) != NULL;
}

bool contents_fit(struct walker *walker, const struct plan *plan, uint64_t address)
{
    for (uint64_t i = 0; i < MIN(plan->type->size / 8, 64); i++) {
        uint64_t value = walker_word(walker, address + 8 * i);
        struct graph_node node;
        if (value && value != UINT64_MAX &&
            (plan->pointer_words >> i & 1
                 ? !is_mapped(walker, value)
                 : !(plan->possible_words >> i & 1) && graph_find(&walker->checker, value, &node) &&
                       node.range.start == value))
            return false;
    }
    return true;
}

/* A quicker check, for an object whose size fits. A few of its fields may never have been set. */
static bool is_plausible(struct walker *walker, const struct plan *plan, uint64_t address)
{
    int wrong = 0;
    for (uint64_t mask = plan->pointer_words; mask; mask &= mask - 1) {
        uint64_t value = walker_word(walker, address + 8 * (uint64_t)__builtin_ctzll(mask));
        wrong +=
            value && value != UINT64_MAX &&
            (value < MIN_PAGE_BYTES || processor_untag(walker->cursor.snapshot->processor, value) >
                                           walker->ownership->graph.address_bits);
    }
    return 2 * wrong <= __builtin_popcountll(plan->pointer_words);
}

/* "Cache" for "shop::Cache<int>". */
static char *bare_name(const char *name)
{
    const char *start = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<') - (*at == '>');
        start = !depth && *at == ':' ? at + 1 : start;
    }
    return xstrndup(start, strcspn(start, "<"));
}

/* DWARF and the run-time type information spell a template's arguments differently. So the class
 * is found by one of its own virtual functions, and by its name only if it has none. */
static uint32_t find_class(struct walker *walker, uint64_t vtable)
{
    enum { MAX_FUNCTIONS = 8 };
    const struct snapshot *snapshot = walker->cursor.snapshot;
    struct debug_info *info = walker->plans->info;
    AUTO_FREE char *name = types_name_vtable(snapshot, vtable);
    if (!name)
        return 0;
    AUTO_FREE char *wanted = bare_name(name);
    for (uint64_t i = 0; i < MAX_FUNCTIONS; i++) {
        uint64_t function = memory_word(&snapshot->memory, vtable + 8 * i);
        const struct debug_type *class =
            debug_type_at(info, debug_class_of_function(info, function));
        if (class->kind == DEBUG_STRUCTURE && library_is(class, wanted))
            return class->number;
    }
    return debug_class_named(info, module_at(&snapshot->modules, vtable), name);
}

struct plan *contents_of_vtable(struct walker *walker, uint64_t vtable)
{
    struct types *types = walker->ownership->types;
    uint32_t class = map_get(&types->classes, vtable);
    if (class == MAP_ABSENT && !module_at(&types->snapshot->modules, vtable))
        return NULL;
    if (class == MAP_ABSENT)
        map_put(&types->classes, vtable, class = find_class(walker, vtable));
    return class ? plans_get(walker->plans, class) : NULL;
}

/* The pointer may be to a base class within the object. Its vtable has the distance to the start.
 */
static struct contents of_class(struct walker *walker, struct plan *stated, uint64_t value,
                                struct range block)
{
    const struct snapshot *snapshot = walker->cursor.snapshot;
    uint64_t vtable = walker_word(walker, value), start = value;
    struct plan *class = contents_of_vtable(walker, vtable);
    if (!class && !module_at(&snapshot->modules, vtable))
        return (struct contents){0};
    if (!class) {
        start += memory_word(&snapshot->memory, vtable - 16);
        class = range_contains(block, start)
                    ? contents_of_vtable(walker, walker_word(walker, start))
                    : NULL;
    }
    if (!class)
        return (struct contents){value == block.start ? stated : NULL, value, 1, false};
    bool fits = class->type->size <= block.end - start && start - block.start < GRAPH_STRONG_BYTES;
    return (struct contents){fits ? class : NULL, start, 1, true};
}

/* A link is a member of some structure, which the DWARF does not name. */
static struct contents of_link(struct walker *walker, const struct plan *link, uint64_t value,
                               struct range block)
{
    enum { TIGHT_SLACK = 16 };
    uint64_t size = range_size(block), offset = value - block.start;
    uint64_t key = (uint64_t)link->type->number << 40 | size << 20 | offset;
    uint32_t type = size >> 20 ? 0 : map_get(&walker->ownership->types->containers, key);
    const uint64_t slacks[] = {TIGHT_SLACK, slack_of(size)};
    for (size_t i = 0; i < ARRAY_SIZE(slacks) && (type == MAP_ABSENT || (i && !type)); i++) {
        type = debug_find_container(walker->plans->info, link->type->number, offset,
                                    (struct range){size - MIN(size, slacks[i]) + 1, size + 1});
        map_put(&walker->ownership->types->containers, key, type);
    }
    struct plan *plan = type ? plans_get(walker->plans, type) : NULL;
    return (struct contents){plan && is_plausible(walker, plan, block.start) ? plan : NULL,
                             block.start, 1, true};
}

/* Of an array's capacity, only the first elements need to have been set. */
static bool is_array_of(struct walker *walker, const struct plan *plan, uint64_t value,
                        uint64_t count)
{
    enum { CHECKED = 4 };
    for (uint64_t i = 0; i < MIN(count, CHECKED); i++)
        if (!contents_fit(walker, plan, value + i * plan->type->size))
            return false;
    return true;
}

static struct contents of_raw_pointer(struct walker *walker, struct plan *plan, uint64_t value,
                                      struct range block)
{
    uint64_t size = plan->type->size, room = block.end - value, count = room / size;
    bool is_single = room - size < MIN(slack_of(room), MAX(size, 17)) || plan->has_tail;
    if (plan->is_link && (!is_single || value != block.start)) {
        struct contents outer = of_link(walker, plan, value, block);
        if (outer.plan)
            return outer;
    }
    /* new[] keeps the count before the elements, and some wrappers of malloc have a header. */
    if (value - block.start >= GRAPH_STRONG_BYTES || (plan->is_link && value != block.start))
        return (struct contents){0};
    if (is_single && plan->type->kind != DEBUG_POINTER)
        return (struct contents){is_plausible(walker, plan, value) ? plan : NULL, value, 1, true};
    if (room % size < slack_of(room) && is_array_of(walker, plan, value, count))
        return (struct contents){plan, value, count, true};
    bool is_header = value == block.start && plan->slots.count && contents_fit(walker, plan, value);
    return (struct contents){is_header ? plan : NULL, value, 1, false};
}

struct contents contents_of_block(struct walker *walker, struct slot *slot, uint64_t value,
                                  struct range block)
{
    struct plan *plan = plans_target(walker->plans, slot);
    uint64_t size = plan->type->size, room = block.end - value;
    bool is_near = value - block.start < GRAPH_STRONG_BYTES;
    /* A base class may be defined only in a library without DWARF. */
    if (!size && *plan->type->name && contents_of_vtable(walker, walker_word(walker, value)))
        return of_class(walker, plan, value, block);
    if (!size || plan->type->kind == DEBUG_NUMBER)
        return (struct contents){is_near ? plan : NULL, value, size ? room / size : 0, true};
    if (size > room)
        return (struct contents){0};
    if (plan->has_vtable && !slot->is_array)
        return of_class(walker, plan, value, block);
    if (slot->is_raw)
        return of_raw_pointer(walker, plan, value, block);
    /* A container's last node leads back to its head, which may be in the middle of a block. */
    bool is_aligned = value % GRAPH_STRONG_BYTES == 0 && size >= GRAPH_STRONG_BYTES &&
                      value - block.start < MIN(size, room - size + 256) && !slot->is_node;
    if (value != block.start && !(is_near && slot->is_array) && !is_aligned)
        return (struct contents){0};
    return (struct contents){plan, value, slot->is_array ? room / size : 1, true};
}

uint32_t contents_type(struct walker *walker, struct contents contents, struct range block)
{
    struct types *types = walker->ownership->types;
    const struct debug_type *type = contents.plan->type;
    bool is_array = contents.count != 1;
    uint64_t offset = contents.address - block.start;
    uint32_t *known = &contents.plan->block_types[is_array];
    if (!contents.is_whole || !type->size)
        return 0;
    if (*known && types->of_blocks.items[*known - 1].offset == offset)
        return *known;
    uint64_t key = (uint64_t)type->number << 32 | (uint32_t)offset << 1 | is_array;
    if (map_get(&types->block_type_numbers, key) == MAP_ABSENT) {
        AUTO_FREE char *name = library_name(walker->plans->info, type);
        name = reconcat(name, name, is_array ? "[]" : "", NULL);
        VECTOR_PUSH(&types->of_blocks,
                    (struct block_type){names_intern(&types->names, name), type->number,
                                        (uint32_t)offset, type->size, is_array});
        map_put(&types->block_type_numbers, key, (uint32_t)types->of_blocks.count);
    }
    return *known = map_get(&types->block_type_numbers, key);
}
