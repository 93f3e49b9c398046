/* Makes plans by the general rules. plan_containers.c has the exceptions. */
#include "inspector/ownership/typed/plan.h"

#include "inspector/ownership/typed/library.h"
#include "inspector/ownership/typed/plan_containers.h"

enum { MAX_DEPTH = 48, MAX_SLOTS = 1 << 13, WORD = 8 };

static void add_object(struct position at, uint32_t number);

static const struct debug_type *type_at(const struct position *at, uint32_t number)
{
    return debug_type_at(at->plans->info, number);
}

static uint64_t mask_of_words(uint64_t offset, uint64_t size)
{
    uint64_t first = offset / WORD, count = size / WORD;
    return first >= 64 ? 0 : (count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1) << first;
}

static bool has_any(const char *name, const char *const *parts)
{
    while (*parts && !strcasestr(name, *parts))
        parts++;
    return *parts;
}

// NOLINTBEGIN(misc-no-recursion): types nest, down to MAX_DEPTH
static bool derives_from(const struct position *at, const struct debug_type *type, uint32_t base,
                         size_t depth)
{
    VECTOR_EACH (member, &type->members)
        if (member->is_base && !member->offset && depth < MAX_DEPTH &&
            (type_at(at, member->type)->number == base ||
             derives_from(at, type_at(at, member->type), base, depth + 1)))
            return true;
    return false;
}

static enum hold rate_pointer(const struct position *at, const struct debug_type *pointer,
                              const struct debug_type *target)
{
    if (pointer->is_reference)
        return HOLD_BORROWED;
    if (at->owns || starts_with(pointer->name, "alloc::boxed::Box<"))
        return HOLD_OWNING;
    if (target->kind == DEBUG_UNKNOWN || target->kind == DEBUG_NUMBER)
        return HOLD_UNTYPED;
    if (library_points_back(at->member))
        return HOLD_BACKWARD;
    return at->is_library && library_has(target) ? HOLD_OWNING : HOLD_PLAIN;
}

static struct slot *add_pointer(const struct position *at, const struct debug_type *pointer)
{
    const struct debug_type *target = type_at(at, pointer->target);
    /* Where blocks have no headers, the end of one is the start of the next. */
    if (target->kind == DEBUG_NUMBER &&
        has_any(at->member, (const char *[]){"end", "limit", NULL}) &&
        !has_any(at->member, (const char *[]){"send", "pend", "vend", NULL}))
        return NULL;
    /* A container's links have the type of its nodes' base class, which lacks the element. */
    const struct debug_type *node = type_at(at, at->node);
    const struct debug_type *linked =
        target->kind == DEBUG_POINTER ? type_at(at, target->target) : target;
    bool is_link = at->node && (linked == node || derives_from(at, node, linked->number, 0));
    enum hold hold = is_link ? HOLD_OWNING : rate_pointer(at, pointer, target);
    if (is_link && linked == target && has_any(at->member, (const char *[]){"prev", NULL}))
        return NULL;
    /* A hash table's buckets only lead to nodes that its list has too. */
    uint32_t type = !is_link ? target->number : linked == target ? node->number : 0;
    bool is_word = target->kind == DEBUG_UNKNOWN && hold != HOLD_OWNING;
    struct slot *slot = slots_add(at, is_word ? SLOT_WORD : SLOT_POINTER, 0, type);
    slot->hold = MAX(slot->hold, hold);
    slot->is_raw = hold != HOLD_OWNING && !pointer->is_reference;
    slot->is_array = at->is_array;
    slot->is_node = is_link && type;
    at->plan->pointer_words |= at->hold ? 0 : mask_of_words(at->offset, WORD);
    return slot;
}

static void add_array(const struct position *at, const struct debug_type *array)
{
    const struct debug_type *element = type_at(at, array->target);
    bool is_tail = at->is_last && at->depth && array->count <= 1 && element->language != DEBUG_RUST;
    at->plan->has_tail |= is_tail;
    struct slot *slot = !array->count && !is_tail        ? NULL
                        : element->kind == DEBUG_POINTER ? add_pointer(at, element)
                        : plans_get(at->plans, element->number)->slots.count
                            ? slots_add(at, SLOT_PART, 0, element->number)
                            : NULL;
    if (!slot)
        return;
    slot->count = is_tail ? SLOT_TO_THE_END : (uint32_t)MIN(array->count, UINT32_MAX - 1);
    slot->stride = element->size;
}

/* Nothing tells which member is in use, so its words have no type. */
static void add_union(struct position at, const struct debug_type *type)
{
    if (library_is(type, "MaybeUninit") && type->parameters.count) {
        at.hold = at.is_set ? at.hold : MAX(at.hold, HOLD_PLAIN);
        at.is_set = false;
        add_object(at, (uint32_t)type->parameters.items[0]);
        return;
    }
    /* Until a LazyLock has its value, it has the address of a function. */
    if (library_is(type, "Data") && ends_with(type->scope, "::lazy_lock") && type->members.count) {
        add_object(at, type->members.items[0].type);
        return;
    }
    bool has_pointers = false;
    VECTOR_EACH (member, &type->members)
        has_pointers |= plans_get(at.plans, member->type)->slots.count > 0;
    if (!has_pointers)
        return;
    struct slot *slot = slots_add(&at, SLOT_WORD, 0, 0);
    slot->hold = MAX(slot->hold, HOLD_UNTYPED);
    slot->count = (uint32_t)MIN(type->size / WORD, UINT32_MAX - 1);
    slot->stride = WORD;
}

static void add_choice(const struct position *at, const struct debug_type *type)
{
    VECTOR_EACH (variant, &type->members) {
        if (!plans_get(at->plans, variant->type)->slots.count)
            continue;
        struct slot *slot = slots_add(at, SLOT_PART, variant->offset, variant->type);
        slot->tag = (struct plan_number){(uint32_t)(at->offset + type->tag_offset),
                                         (uint32_t)MIN(type->tag_size, WORD)};
        slot->tag_value = variant->tag;
        slot->choice = variant->has_tag ? NULL : type;
    }
}

static bool is_link(const struct position *at, const struct debug_type *type)
{
    enum { LARGEST_LINK = 48 };
    size_t links = 0;
    if (type->size > LARGEST_LINK)
        return false;
    VECTOR_EACH (member, &type->members) {
        const struct debug_type *inner = type_at(at, member->type);
        for (int level = 0; level < 2 && inner->kind == DEBUG_POINTER; level++)
            inner = type_at(at, inner->target);
        if (inner != type && type_at(at, member->type)->kind != DEBUG_NUMBER)
            return false;
        links += inner == type;
    }
    return links;
}

/* The heads of <sys/queue.h> and <sys/tree.h> add nothing to their field's name. */
static bool is_list_head(const char *name)
{
    return ends_with(name, "h_first") || ends_with(name, "h_last") || ends_with(name, "h_root");
}

/* A class of another library may be only declared. It reaches to the next member at most. */
static void add_opaque(const struct position *at, const struct debug_type *outer,
                       const struct debug_member *member)
{
    uint64_t end = outer->size;
    VECTOR_EACH (other, &outer->members)
        end = other->offset > member->offset ? MIN(end, other->offset) : end;
    if (end < member->offset + WORD || at->offset % WORD)
        return;
    struct slot *slot = slots_add(at, SLOT_WORD, 0, 0);
    slot->hold = MAX(slot->hold, HOLD_UNTYPED);
    slot->count = (uint32_t)MIN((end - member->offset) / WORD, UINT32_MAX - 1);
    slot->stride = WORD;
    at->plan->possible_words |= mask_of_words(at->offset, end - member->offset);
}

static void add_members(const struct position *outer, const struct debug_type *type)
{
    bool has_names = !outer->is_library && (!outer->depth || !is_link(outer, type));
    VECTOR_EACH (member, &type->members) {
        struct position at = *outer;
        const char *name = member->name;
        if (starts_with(name, "_vptr")) {
            at.plan->has_vtable |= !at.offset && !member->offset;
            continue;
        }
        if (has_names && *name && !is_list_head(name)) {
            /* Rust calls a tuple's fields __0 and __1, and gcc a lambda's captures __name. */
            bool is_made_up =
                starts_with(name, "__") && (type->language == DEBUG_RUST || !*type->name);
            AUTO_FREE char *field = concat(at.field, ".", name + (is_made_up ? 2 : 0), NULL);
            at.field = names_keep(at.plans->names, field);
            at.declared = member->type;
        }
        at.member = *name ? name : at.member;
        at.offset += member->offset;
        at.is_last &= member == VECTOR_LAST(&type->members) && !at.is_library;
        at.depth++;
        if (type->language == DEBUG_CXX && *name &&
            type_at(&at, member->type)->kind == DEBUG_UNKNOWN)
            add_opaque(&at, type, member);
        else
            add_object(at, member->type);
    }
}

static void add_structure(struct position at, const struct debug_type *type)
{
    if (!library_has(type)) {
        add_members(&at, type);
        return;
    }
    at.is_library = true;
    if (library_borrows(type))
        at.hold = HOLD_BORROWED;
    at.is_set |=
        library_is(type, "Storage") || library_is(type, "OnceLock") || library_is(type, "Lazy");
    at.owns |= library_is_counted(type) && type->language == DEBUG_CXX;
    if (library_is_smart_pointer(type)) {
        at.owns = true;
        at.is_array = strstr(type->name, "[]") && ends_with(type->name, "]> >");
    }
    if (!plan_containers_add(&at, type))
        add_members(&at, type);
}

static void add_object(struct position at, uint32_t number)
{
    const struct debug_type *type = type_at(&at, number);
    size_t before = at.plan->slots.count;
    if (at.depth >= MAX_DEPTH || before >= MAX_SLOTS)
        return;
    bool has_fields = type->kind == DEBUG_STRUCTURE || type->kind == DEBUG_CHOICE;
    if (has_fields && at.is_library && !library_has(type)) {
        if (type->members.count)
            slots_add(&at, SLOT_PART, 0, type->number);
    } else if (type->kind == DEBUG_STRUCTURE) {
        add_structure(at, type);
    } else if (type->kind == DEBUG_POINTER) {
        add_pointer(&at, type);
    } else if (type->kind == DEBUG_ARRAY) {
        add_array(&at, type);
    } else if (type->kind == DEBUG_UNION) {
        add_union(at, type);
    } else if (type->kind == DEBUG_CHOICE) {
        add_choice(&at, type);
    }
    if (type->kind == DEBUG_POINTER ||
        (at.plan->slots.count > before &&
         (type->kind != DEBUG_STRUCTURE || at.is_library || library_has(type))))
        at.plan->possible_words |= mask_of_words(at.offset, type->size ? type->size : UINT32_MAX);
}

struct plan *plans_get(struct plans *plans, uint32_t number)
{
    const struct debug_type *type =
        debug_type_at(plans->info, plans->depth < MAX_DEPTH ? number : 0);
    while (plans->by_type.count <= type->number)
        VECTOR_PUSH(&plans->by_type, NULL);
    struct plan *plan = plans->by_type.items[type->number];
    if (plan)
        return plan;
    plan = plans->by_type.items[type->number] = xcalloc(1, sizeof *plan);
    plan->type = type;
    plan->is_users =
        (type->kind == DEBUG_STRUCTURE || type->kind == DEBUG_CHOICE) && !library_has(type);
    if (plan->is_users && type->kind == DEBUG_STRUCTURE) {
        AUTO_FREE char *prefix = library_prefix(type);
        plan->prefix = names_keep(plans->names, prefix);
    }
    struct position at = {plans,          plan, .field = "", .member = "", .declared = type->number,
                          .is_last = true};
    /* A library's class with a base may be a node, whose links have the type of that base. */
    if (type->language == DEBUG_CXX && library_has(type) && strstr(type->name, "_node<"))
        at.node = type->number;
    plan->is_rust_node =
        type->language == DEBUG_RUST && library_has(type) &&
        (library_is(type, "Node") || library_is(type, "LeafNode") || library_is(type, "Block"));
    plans->depth++;
    add_object(at, type->number);
    plans->depth--;
    plan->is_link = plan->prefix && is_link(&at, type);
    return plan;
}

static bool leads_to(struct plans *plans, uint32_t number, const struct plan *wanted, size_t depth)
{
    enum { MAX_WRAPPERS = 6 };
    const struct plan *plan = plans_get(plans, number);
    if (plan->is_users && plan->type->kind == DEBUG_CHOICE)
        VECTOR_EACH (variant, &plan->type->members)
            if (debug_type_at(plans->info, variant->type) == wanted->type)
                return true;
    if (plan->is_users || plan->is_rust_node || depth == MAX_WRAPPERS)
        return plan == wanted;
    VECTOR_EACH (slot, &plan->slots)
        if ((slot->kind == SLOT_PART || slot->kind == SLOT_POINTER) && slot->hold == HOLD_OWNING &&
            !slot->is_node && !slot->is_array && leads_to(plans, slot->type, wanted, depth + 1))
            return true;
    return false;
}
// NOLINTEND(misc-no-recursion)

bool plans_is_recursive(struct plans *plans, const struct plan *plan, struct slot *slot)
{
    if (slot->recursion == RECURSION_UNKNOWN)
        slot->recursion = slot->hold == HOLD_OWNING && leads_to(plans, slot->declared, plan, 0)
                              ? RECURSION_YES
                              : RECURSION_NO;
    return slot->recursion == RECURSION_YES;
}

void plans_deinit(struct plans *plans)
{
    VECTOR_EACH (plan, &plans->by_type) {
        if (*plan)
            VECTOR_DEINIT(&(*plan)->slots);
        free(*plan);
    }
    VECTOR_DEINIT(&plans->by_type);
}
