/* Members are found by name. If one is missing, as it may be in a new version, the general rules
 * apply, and the elements merely lose their type. */
#include "inspector/ownership/typed/plan_containers.h"

#include "inspector/ownership/typed/library.h"

enum { MAX_DEPTH = 16 };

struct found {
    int32_t offset; /* SLOT_NONE if there is no such member */
    const struct debug_type *type;
};

/* Searches the members' members too. Without a NAME, it finds the first pointer. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static struct found find_within(struct debug_info *info, const struct debug_type *type,
                                const char *name, size_t depth)
{
    VECTOR_EACH (member, &type->members)
        if (name ? strcmp(member->name, name) == 0
                 : debug_type_at(info, member->type)->kind == DEBUG_POINTER)
            return (struct found){(int32_t)member->offset, debug_type_at(info, member->type)};
    VECTOR_EACH (member, &type->members) {
        const struct debug_type *inner = debug_type_at(info, member->type);
        struct found found =
            depth < MAX_DEPTH && inner->kind == DEBUG_STRUCTURE && library_has(inner)
                ? find_within(info, inner, name, depth + 1)
                : (struct found){SLOT_NONE, NULL};
        if (found.type)
            return (struct found){found.offset + (int32_t)member->offset, found.type};
    }
    return (struct found){SLOT_NONE, NULL};
}

static struct found find(const struct position *at, const struct debug_type *type, const char *name)
{
    return find_within(at->plans->info, type, name, 0);
}

/* Takes the names of the two libraries, or of two versions. */
static struct found find_either(const struct position *at, const struct debug_type *type,
                                const char *name, const char *other)
{
    struct found found = find(at, type, name);
    return found.type ? found : find(at, type, other);
}

static uint32_t parameter(const struct debug_type *type, size_t index)
{
    return index < type->parameters.count ? (uint32_t)type->parameters.items[index] : 0;
}

/* Returns NULL unless the pointer and the COUNT others were found. */
static struct slot *add(const struct position *at, enum slot_kind kind, struct found pointer,
                        uint32_t element, size_t count, const struct found *others)
{
    for (size_t i = 0; i < count; i++)
        if (!others[i].type)
            return NULL;
    if (!pointer.type)
        return NULL;
    struct slot *slot = slots_add(at, kind, (uint64_t)pointer.offset, element);
    for (size_t i = 0; i < count; i++)
        slot->others[i] = others[i].offset - pointer.offset;
    return slot;
}

#define ADD(at, kind, pointer, element, ...)                                     \
    add(at, kind, pointer, element, ARRAY_SIZE(((struct found[]){__VA_ARGS__})), \
        (struct found[]){__VA_ARGS__})

static struct plan_number number_at(const struct position *at, struct found found)
{
    return (struct plan_number){(uint32_t)at->offset + (uint32_t)found.offset,
                                (uint32_t)MIN(found.type->size, sizeof(uint64_t))};
}

static bool add_vector(const struct position *at, const struct debug_type *type)
{
    struct found start = find_either(at, type, "_M_start", "__begin_");
    struct found end = find_either(at, type, "_M_end_of_storage", "__end_cap_");
    return start.type && start.type->kind == DEBUG_POINTER &&
           ADD(at, SLOT_VECTOR, start, start.type->target,
               find_either(at, type, "_M_finish", "__end_"),
               end.type ? end : find(at, type, "__cap_"));
}

static bool add_deque(const struct position *at, const struct debug_type *type)
{
    struct found map = find_either(at, type, "_M_map", "__first_");
    uint32_t element = map.type ? debug_type_at(at->plans->info, map.type->target)->target : 0;
    return ADD(at, SLOT_GNU_DEQUE, map, element, find(at, type, "_M_start"),
               find(at, type, "_M_finish")) ||
           ADD(at, SLOT_LLVM_DEQUE, map, element, find(at, type, "__begin_"),
               find(at, type, "__start_"), find(at, type, "__size_"));
}

static bool add_circular_buffer(const struct position *at, const struct debug_type *type)
{
    struct found start = find(at, type, "m_buff");
    return start.type && start.type->kind == DEBUG_POINTER &&
           ADD(at, SLOT_BOOST_RING, start, start.type->target, find(at, type, "m_size"),
               find(at, type, "m_end"), find(at, type, "m_first"));
}

/* libc++ has the pointer in a union, as its last word. */
static bool add_string(const struct position *at, const struct debug_type *type)
{
    struct found text = find(at, type, "_M_p"), length = find(at, type, "_M_string_length");
    /* In libstdc++, a union with the capacity of a long string follows the length. */
    struct slot *slot = length.type && debug_type_at(at->plans->info, parameter(type, 0))->size == 1
                            ? ADD(at, SLOT_SLICE, text, parameter(type, 0), length,
                                  {length.offset + 8, length.type})
                            : NULL;
    slot = slot ? slot
                : slots_add(at, SLOT_POINTER, text.type ? (uint64_t)text.offset : type->size - 8,
                            parameter(type, 0));
    slot->is_text = true;
    slot->has_long_flag = !text.type && type->size == 24;
    slot->has_buffer = slot->has_long_flag || (length.type && type->size == 32);
    return true;
}

static bool add_alternatives(const struct position *at, const struct debug_type *type)
{
    bool is_optional = library_is(type, "optional");
    struct found tag = is_optional ? find_either(at, type, "_M_engaged", "__engaged_")
                                   : find_either(at, type, "_M_index", "__index");
    for (size_t i = 0; tag.type && i < type->parameters.count; i++) {
        struct slot *slot = slots_add(at, SLOT_PART, 0, parameter(type, i));
        slot->tag = number_at(at, tag);
        slot->tag_value = is_optional ? 1 : i;
    }
    return tag.type && type->parameters.count;
}

/* Raw bytes in which the library builds an object. */
static bool add_storage(const struct position *at, const struct debug_type *type)
{
    struct found bytes = find_either(at, type, "_M_storage", "__storage_");
    if (bytes.type && parameter(type, 0))
        slots_add(at, SLOT_PART, (uint64_t)bytes.offset, parameter(type, 0));
    return bytes.type && parameter(type, 0);
}

static bool add_function(const struct position *at, const struct debug_type *type)
{
    return ADD(at, SLOT_CLOSURE, find(at, type, "_M_functor"), 0, find(at, type, "_M_manager"));
}

/* A container of nodes has an allocator of them. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static uint32_t find_node(struct debug_info *info, const struct debug_type *type, size_t depth)
{
    const struct debug_type *first = debug_type_at(info, parameter(type, 0));
    if (strstr(type->name, "allocator<") && library_has(first) && type->size <= 1 &&
        memmem(first->name, strcspn(first->name, "<") + 1, "_node<", 6))
        return first->number;
    VECTOR_EACH (member, &type->members) {
        const struct debug_type *inner = debug_type_at(info, member->type);
        uint32_t node = depth < MAX_DEPTH && inner->kind == DEBUG_STRUCTURE
                            ? find_node(info, inner, depth + 1)
                            : 0;
        if (node)
            return node;
    }
    return 0;
}

static bool add_rust_vector(const struct position *at, const struct debug_type *type)
{
    struct found start = find(at, type, NULL), capacity = find(at, type, "cap");
    struct found length = find(at, type, "len"), head = find(at, type, "head");
    uint32_t element = parameter(type, 0);
    if (library_is(type, "Vec"))
        return ADD(at, SLOT_SLICE, start, element, length, capacity);
    return ADD(at, SLOT_SLICE, start, element, length, capacity, head) ||
           ADD(at, SLOT_OLD_RING, start, element, head, capacity, find(at, type, "tail"));
}

static bool add_rust_string(const struct position *at, const struct debug_type *type)
{
    struct found bytes = find(at, type, "vec");
    struct slot *slot =
        ADD(at, SLOT_SLICE, find(at, type, NULL), bytes.type ? parameter(bytes.type, 0) : 0,
            find(at, type, "len"), find(at, type, "cap"));
    return slot && (slot->is_text = true);
}

static bool add_table(const struct position *at, const struct debug_type *type)
{
    return ADD(at, SLOT_TABLE, find(at, type, "ctrl"), parameter(type, 0),
               find(at, type, "bucket_mask"));
}

/* An inner node of a B-tree is a leaf with edges after it. The block's size tells them apart. */
static bool add_leaf(const struct position *at, const struct debug_type *type)
{
    struct found arrays[] = {find(at, type, "keys"), find(at, type, "vals")};
    struct found length = find(at, type, "len");
    if (!length.type || !arrays[0].type || !arrays[1].type || !arrays[0].type->count)
        return false;
    for (size_t i = 0; i <= ARRAY_SIZE(arrays); i++) {
        bool is_edges = i == ARRAY_SIZE(arrays);
        struct slot *slot =
            is_edges ? slots_add(at, SLOT_POINTER, align_up(type->size, 8), type->number)
                     : slots_add(at, SLOT_PART, (uint64_t)arrays[i].offset, parameter(type, i));
        slot->count = (uint32_t)arrays[0].type->count + is_edges;
        slot->extra = is_edges;
        slot->stride = is_edges ? 8 : debug_type_at(at->plans->info, slot->type)->size;
        slot->length = number_at(at, length);
    }
    return true;
}

/* A message of a channel is there from when it is written until it is read. */
static bool add_message(const struct position *at, const struct debug_type *type)
{
    enum { WRITTEN = 1 };
    struct found state = find(at, type, "state");
    struct slot *slot = ends_with(type->scope, "::list") && state.type
                            ? add(at, SLOT_PART, find(at, type, "msg"), parameter(type, 0), 0, NULL)
                            : NULL;
    if (slot) {
        slot->tag = number_at(at, state);
        slot->tag_value = WRITTEN;
    }
    return slot;
}

/* A pointer to a slice has a length, and one to a `dyn` object has a vtable. */
static bool add_wide_pointer(const struct position *at, const struct debug_type *type)
{
    struct found start = type->members.count == 2 && *type->name != '('
                             ? find_either(at, type, "data_ptr", "pointer")
                             : (struct found){0};
    if (!start.type || start.type->kind != DEBUG_POINTER)
        return false;
    const struct debug_type *target = debug_type_at(at->plans->info, start.type->target);
    bool is_counted = library_is_counted(target);
    struct found length = find(at, type, "length");
    /* The type parameter of the block of an Rc<[T]> is that of one element. */
    uint32_t element = is_counted ? parameter(target, 0) : target->number;
    struct slot *slot = length.type ? ADD(at, SLOT_SLICE, start, element, length)
                                    : ADD(at, SLOT_DYNAMIC, start, 0, find(at, type, "vtable"));
    if (slot) {
        slot->is_counted = is_counted;
        slot->is_text = strstr(type->name, "<str>") || strstr(type->name, "<str,");
        slot->hold = MAX(slot->hold, *type->name == '*' && !is_counted ? HOLD_PLAIN : HOLD_OWNING);
    }
    return slot;
}

bool plan_containers_add(struct position *at, const struct debug_type *type)
{
    static const struct {
        const char *scope, *name;
        bool (*add)(const struct position *at, const struct debug_type *type);
    } readers[] = {
        {"std", "vector", add_vector},
        {"std", "deque", add_deque},
        {"std", "basic_string", add_string},
        {"std", "optional", add_alternatives},
        {"std", "variant", add_alternatives},
        {"std", "function", add_function},
        {"std", "__shared_ptr_emplace", add_storage},
        {"__gnu_cxx", "__aligned_buffer", add_storage},
        {"__gnu_cxx", "__aligned_membuf", add_storage},
        {"boost", "circular_buffer", add_circular_buffer},
        {"alloc::vec", "Vec", add_rust_vector},
        {"alloc::collections", "VecDeque", add_rust_vector},
        {"alloc::string", "String", add_rust_string},
        {"alloc::collections::btree", "LeafNode", add_leaf},
        {"hashbrown::raw", "RawTable", add_table},
        {"std::sync", "Slot", add_message},
        {"crossbeam_channel", "Slot", add_message},
    };
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
        if (starts_with(type->scope, readers[i].scope) && library_is(type, readers[i].name))
            return readers[i].add(at, type);
    if (type->language == DEBUG_RUST)
        return !*type->scope && add_wide_pointer(at, type);
    if (ends_with(type->name, "> >") && strstr(type->name, "allocator<") && *type->name != '_' &&
        !library_is(type, "pair") && !library_is(type, "tuple") && !library_is_smart_pointer(type))
        at->node = find_node(at->plans->info, type, 0);
    return false;
}
