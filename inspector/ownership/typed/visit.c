/* The visit of one object: which of its pointers are followed now, and which must wait. */
#include "inspector/ownership/typed/walker.h"

/* The nearest holder wins, but past these lengths the lists would take more memory than that is
 * worth. */
enum { LONG_WAIT = 1 << 18, ELEMENTS_AT_ONCE = 1 << 11, MANY_UNTYPED = 1 << 12 };
enum { MAX_NESTING = 32, SMALL_BYTES = 512 };

/* The fields from a step of the path tree to a slot. Their steps are made only if they lead on. */
struct way {
    struct way *outer;
    struct slot *slot;  /* NULL for a whole variable */
    const char *prefix; /* the type or the variable that has the field */
    bool is_of_variable, is_capture;
    uint32_t declared;
    uint32_t step; /* 0 until it is needed */
};

/* An object that is being visited. */
struct visit {
    struct plan *plan;
    uint64_t address, end;
    uint32_t node;
    enum hold hold; /* none of its slots holds more firmly */
    struct way *way;
    const char *variable; /* if it is one */
    bool is_block;        /* it is not a variable or a part of another object */
    size_t depth;
};

// NOLINTBEGIN(misc-no-recursion): objects nest, down to MAX_NESTING
static uint32_t step_of(struct walker *walker, struct way *way)
{
    if (way->step || !way->outer)
        return way->step;
    struct slot scratch = {.field = way->slot ? way->slot->field : ""};
    struct slot *slot = way->is_of_variable || !way->slot ? &scratch : way->slot;
    uint32_t parent = step_of(walker, way->outer);
    if (slot->last_parent == parent)
        return way->step = slot->last_step;
    if (!slot->label) {
        AUTO_FREE char *label = concat(way->prefix, slot->field, NULL);
        slot->label = names_intern(&walker->ownership->types->names, label);
    }
    slot->last_parent = parent;
    way->step = slot->last_step =
        path_tree_find_typed(&walker->ownership->path_tree, parent, slot->label, way->declared);
    walker_step(walker, way->step)->typed.is_capture |= way->is_capture;
    return way->step;
}

static uint64_t read_number(struct walker *walker, uint64_t address, uint32_t size)
{
    uint64_t word = walker_word(walker, align_down(address, 8)) >> address % 8 * 8;
    return size < 8 ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

static bool is_present(struct walker *walker, const struct slot *slot, uint64_t object)
{
    uint64_t tag = read_number(walker, object + slot->tag.offset, slot->tag.size);
    uint64_t mask = UINT64_MAX >> (64 - 8 * slot->tag.size);
    if (!slot->choice)
        return tag == (slot->tag_value & mask);
    VECTOR_EACH (variant, &slot->choice->members)
        if (variant->has_tag && tag == (variant->tag & mask))
            return false;
    return true;
}

static void postpone(struct walker *walker, const struct pointer *pointer, enum hold hold)
{
    waiting_list *list = &walker->waiting[walker_rank_of(walker, pointer->step)][hold];
    /* If there are too many, the search finds these words with the other untyped ones. */
    if (list->count >= LONG_WAIT && hold != HOLD_PLAIN && hold != HOLD_UNTYPED)
        return;
    VECTOR_PUSH(list,
                (struct waiting){pointer->slot, pointer->address, pointer->holder, pointer->step});
    if (hold == HOLD_BORROWED)
        map_put(&walker->guide.ignored_words, pointer->address, 0);
}

/* The search names the block by its size, below the field. It is slow to spread from very many
 * blocks at once, since each level then crosses the whole heap. So it gets those in portions. */
static void leave_to_search(struct walker *walker, const struct pointer *pointer)
{
    struct search *search = walker->search;
    size_t before = search->next_count;
    if (!walker->is_lost)
        search_take(search, &(struct holder){pointer->holder, pointer->step, {0}, false},
                    pointer->value);
    if (search->next_count == before)
        return;
    while (walker->handed_over.count <= pointer->step)
        VECTOR_PUSH(&walker->handed_over, 0);
    if (++walker->handed_over.items[pointer->step] > MANY_UNTYPED)
        VECTOR_PUSH(&walker->held_back,
                    search->next_level[(ptrdiff_t)--search->next_count * search->direction]);
}

void visit_pointer(struct walker *walker, const struct pointer *pointer, enum hold hold)
{
    if (follow_slot(walker, pointer) || pointer->slot->is_node)
        return;
    if (hold >= HOLD_UNTYPED)
        leave_to_search(walker, pointer);
    else
        postpone(walker, pointer,
                 hold < HOLD_BACKWARD && pointer->slot->kind == SLOT_POINTER ? HOLD_BACKWARD
                                                                             : HOLD_UNTYPED);
}

static bool leads_on(struct walker *walker, const struct visit *visit, const struct slot *slot,
                     uint64_t value)
{
    uint32_t node;
    uint64_t start;
    /* A parameter may point at an object in an outer frame, whose own variable is not described. */
    if (!graph_candidate(&walker->reader, value, &node, &start))
        return value > walker->ownership->graph.address_bits ||
               (visit->variable && visit->hold == HOLD_OWNING && slot->kind == SLOT_POINTER &&
                visit->plan->type->kind == DEBUG_POINTER);
    return walker_is_free(walker, node) ||
           (value != start && slot->kind == SLOT_POINTER && slot->hold != HOLD_UNTYPED &&
            !slot->is_node && walker_may_be_pool(walker, node));
}

/* Whether the pointer leads from one node of the user's list or tree to the next. */
static bool is_link(struct walker *walker, const struct visit *visit, struct slot *slot)
{
    const struct plan *target = plans_target(walker->plans, slot);
    return visit->is_block && visit->plan->prefix &&
           (target == visit->plan ||
            (target->is_link && slot->declared == target->type->number && !visit->plan->is_link &&
             slot->is_raw && walker_step(walker, visit->way->step)->typed.link == target));
}

static void visit_object(struct walker *walker, const struct visit *visit);

/* libc++'s std::function keeps a small closure in a buffer before its pointer to that. */
static void visit_own_buffer(struct walker *walker, const struct visit *visit, struct slot *slot,
                             struct range buffer, struct way *way)
{
    struct plan *class = plans_target(walker->plans, slot)->has_vtable
                             ? contents_of_vtable(walker, walker_word(walker, buffer.start))
                             : NULL;
    if (class && class->type->size <= range_size(buffer))
        visit_object(walker, &(struct visit){class, buffer.start, buffer.end, visit->node,
                                             visit->hold, way, .depth = visit->depth + 1});
}

static void ignore_word(struct walker *walker, uint64_t address)
{
    uint64_t start;
    uint32_t node;
    if (graph_candidate(&walker->reader, walker_word(walker, address), &node, &start) &&
        walker_is_free(walker, node) && walker->guide.ignored_words.count < LONG_WAIT)
        map_put(&walker->guide.ignored_words, address, 0);
}

/* A C++ string has a buffer for a short text, and the unused part of that has stale words. Returns
 * whether the text is short. */
static bool skip_string_buffer(struct walker *walker, const struct slot *slot, uint64_t address,
                               uint64_t value)
{
    bool is_short =
        slot->has_long_flag ? !(walker_word(walker, address - 16) & 1) : value == address + 16;
    uint64_t last = slot->has_long_flag ? address : address + 24;
    if (is_short)
        ignore_word(walker, last - 8);
    if (is_short || !slot->has_long_flag)
        ignore_word(walker, last);
    return is_short;
}

static void take_pointer(struct walker *walker, const struct visit *visit, struct slot *slot,
                         uint64_t address, struct way *way)
{
    uint64_t value = walker_pointer(walker, address);
    if (slot->has_buffer && skip_string_buffer(walker, slot, address, value))
        return;
    if (value && value == walker->cycle_start && MAX(visit->hold, slot->hold) == HOLD_OWNING &&
        !walker->closing_step &&
        (!walker->guess || slot->kind == SLOT_DYNAMIC ||
         plans_target(walker->plans, slot) == walker->guess))
        walker->closing_step = step_of(walker, way);
    if (value >= visit->address && value < address && slot->hold == HOLD_OWNING &&
        slot->kind == SLOT_POINTER)
        visit_own_buffer(walker, visit, slot, (struct range){value, address}, way);
    if (!value || !leads_on(walker, visit, slot, value))
        return;
    bool continues = slot->kind == SLOT_POINTER && is_link(walker, visit, slot);
    struct pointer pointer = {slot, address, value, visit->node,
                              step_of(walker, continues ? visit->way : way)};
    struct typed_step *step = &walker_step(walker, pointer.step)->typed;
    step->is_collection |= continues || (slot->count > 1 && slot->kind == SLOT_POINTER);
    if (slot->kind == SLOT_POINTER && slot->target->is_link && !step->link)
        step->link = slot->target;
    enum hold hold = MAX(visit->hold, slot->hold);
    /* A reference parameter or `this` may be all that describes its object. */
    if (visit->variable &&
        (visit->plan->type->is_reference ||
         (visit->plan->type->kind == DEBUG_POINTER && strcmp(visit->variable, "this") == 0)) &&
        walker_rank_of(walker, pointer.step) == RANK_STACK)
        hold = HOLD_BACKWARD;
    bool is_in_c = visit->plan->type->language == DEBUG_C && !visit->variable;
    if (hold == HOLD_OWNING || (hold == HOLD_PLAIN && is_in_c && walker->loosest >= HOLD_PLAIN) ||
        ((hold == HOLD_PLAIN || hold == HOLD_UNTYPED) &&
         walker->waiting[walker_rank_of(walker, pointer.step)][hold].count >= LONG_WAIT))
        visit_pointer(walker, &pointer, hold);
    else
        postpone(walker, &pointer, hold);
}

static void count_object(struct walker *walker, const struct plan *plan, uint32_t number,
                         uint64_t count)
{
    struct typed_step *step = &walker_step(walker, number)->typed;
    step->has_several_types |= step->objects && step->type != plan->type->number;
    step->type = step->objects ? step->type : plan->type->number;
    step->objects += count;
}

/* The first array of a B-tree's node has its keys. */
static void count_keys(struct walker *walker, const struct slot *slot, uint32_t number,
                       uint64_t count)
{
    struct typed_step *step = &walker_step(walker, number)->typed;
    step->counter = step->counter ? step->counter : slot;
    step->entries += step->counter == slot ? count : 0;
}

static void visit_slot(struct walker *walker, const struct visit *visit, struct slot *slot,
                       struct way *way)
{
    uint64_t address = visit->address + slot->offset, count = slot->count;
    struct plan *part = slot->kind == SLOT_PART ? plans_target(walker->plans, slot) : NULL;
    uint64_t size = part ? part->type->size : 8;
    if (address + size > visit->end || visit->depth == MAX_NESTING)
        return;
    if (slot->stride) {
        uint64_t room = (visit->end - address - size) / slot->stride + 1;
        /* The edges of a B-tree are there only in the nodes that have room for all of them. */
        count = slot->extra && room < count ? 0 : MIN(count, room);
    }
    if (slot->length.size)
        count = MIN(count, slot->extra + read_number(walker, visit->address + slot->length.offset,
                                                     slot->length.size));
    if (slot->length.size && part && way->step)
        count_keys(walker, slot, way->step, count);
    if (part && part->is_users && way->step &&
        !(visit->plan->type->kind == DEBUG_CHOICE && visit->plan->is_users))
        count_object(walker, part, way->step, count);
    for (; count; count--, address += slot->stride) {
        if (!part)
            take_pointer(walker, visit, slot, address, way);
        else if (part->slots.count)
            visit_object(walker, &(struct visit){part, address, address + size, visit->node,
                                                 MAX(visit->hold, slot->hold), way,
                                                 .depth = visit->depth + 1});
        else
            break;
    }
    if (part && slot->count > 1 && way->step)
        walker_step(walker, way->step)->typed.is_collection = true;
}

static void visit_object(struct walker *walker, const struct visit *visit)
{
    const struct plan *plan = visit->plan;
    struct way whole = {visit->way, NULL, visit->variable, true, .declared = plan->type->number};
    struct way *outer = visit->variable && !plan->prefix ? &whole : visit->way;
    VECTOR_EACH (slot, &plan->slots) {
        struct way field = {outer,
                            slot,
                            visit->variable ? visit->variable : plan->prefix,
                            visit->variable != NULL,
                            !*plan->type->name || starts_with(plan->type->name, "{closure"),
                            .declared = slot->declared};
        if (slot->tag.size && !is_present(walker, slot, visit->address))
            continue;
        /* All nodes of a list or a tree have one step. A cycle needs the names of its links. */
        bool continues = plan->prefix && !visit->variable && !walker->is_lost &&
                         plans_is_recursive(walker->plans, plan, slot);
        uint64_t claimed = walker->claimed_bytes;
        visit_slot(walker, visit, slot, plan->prefix && !continues ? &field : outer);
        if (continues && claimed != walker->claimed_bytes)
            walker_step(walker, outer->step)->typed.is_collection = true;
    }
}
// NOLINTEND(misc-no-recursion)

static bool has_unexplained(struct walker *walker, struct range block)
{
    const struct graph *graph = &walker->ownership->graph;
    struct range rest = block, part;
    if (range_size(block) > SMALL_BYTES || !cursor_next(&walker->cursor, &rest, &part) ||
        range_size(part) != range_size(block))
        return true;
    const uint8_t *words = cursor_at(&walker->cursor, block.start);
    for (uint64_t mask = walker->search->pointer_filter(words, range_size(block) / 8, graph->bounds,
                                                        &graph->hole, graph->address_bits);
         mask; mask &= mask - 1) {
        uint64_t value = load_word(words + 8 * (size_t)__builtin_ctzll(mask)), start;
        uint32_t node;
        if (graph_candidate(&walker->reader, value, &node, &start) ? walker_is_free(walker, node)
                                                                   : value > graph->address_bits)
            return true;
    }
    return false;
}

void visit_objects(struct walker *walker, struct objects objects)
{
    struct plan *plan = objects.plan;
    uint64_t size = plan->type->size, count = objects.count;
    struct way way = {.step = objects.step};
    if (plan->slots.count && count > ELEMENTS_AT_ONCE) {
        struct objects rest = objects;
        count = ELEMENTS_AT_ONCE;
        rest.address += count * size;
        rest.count -= count;
        rest.control -= rest.control ? count : 0;
        VECTOR_PUSH(&walker->queue, rest);
        objects.block = 0;
    }
    if (plan->is_users && !objects.control)
        count_object(walker, plan, objects.step, count);
    for (uint64_t i = 0; plan->slots.count && i < count; i++) {
        uint64_t address = objects.address + i * size;
        if (!objects.control || read_number(walker, objects.control - i, 1) < 0x80)
            visit_object(walker,
                         &(struct visit){plan, address,
                                         objects.count > 1 ? address + size : objects.end,
                                         objects.node, HOLD_OWNING, &way, .is_block = true});
    }
    if (!objects.block || walker->is_lost ||
        !has_unexplained(walker, (struct range){objects.block, objects.end}))
        return;
    /* A buffer's spare room has stale words, which must not take what a thread holds. */
    enum rank rank = walker_rank_of(walker, objects.step);
    struct range block = {objects.block, objects.end};
    struct range used = {align_up(block.start + objects.spare_before, 8),
                         align_down(objects.address + count * size, 8)};
    if (objects.has_spare && used.start < used.end)
        VECTOR_PUSH(&walker->unexplained[rank], used);
    if (!objects.has_spare || range_size(used) != range_size(block))
        VECTOR_PUSH(&walker->unexplained[objects.has_spare ? MAX(RANK_KERNEL, rank) : rank], block);
}

void visit_variable(struct walker *walker, const struct root *root)
{
    struct plan *plan = plans_get(walker->plans, root->variable.type);
    struct way way = {.step = path_tree_root_of(root->owner)};
    visit_object(walker, &(struct visit){plan, root->object.start, root->object.end, NO_HOLDER,
                                         HOLD_OWNING, &way, .variable = root->variable.name});
}
