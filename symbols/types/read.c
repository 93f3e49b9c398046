/* Turns a DWARF entry into a type. The types that it refers to get numbers, and are read later. */
#include "symbols/types/tables.h"

enum { MAX_TYPEDEFS = 32, MAX_MEMBERS = 1 << 14 };
enum { AT_GO_DESCRIPTOR = 0x2904, AT_GO_CLOSURE_OFFSET = 0x2907 };

uint32_t read_add_slot(struct debug_info *info, struct source *source, Dwarf_Die *entry)
{
    uint32_t number = map_get(&info->slot_numbers, (uintptr_t)entry->addr);
    if (number == MAP_ABSENT) {
        map_put(&info->slot_numbers, (uintptr_t)entry->addr, number = (uint32_t)info->slots.count);
        VECTOR_PUSH(&info->slots, (struct type_slot){*entry, source, NULL});
    }
    return number;
}

uint32_t read_type_of(struct debug_info *info, struct source *source, Dwarf_Die *entry)
{
    Dwarf_Die type;
    return entry_follow(entry, DW_AT_type, &type) ? read_add_slot(info, source, &type) : 0;
}

uint32_t read_find_definition(struct debug_info *info, struct source *first, const char *name)
{
    /* Only modules that are open already are searched besides. */
    for (size_t i = 0; i <= info->modules->count; i++) {
        struct source *source = i ? &info->sources[i - 1] : first;
        const struct definition *found =
            source && source->dwarf ? index_find_definition(source, name) : NULL;
        if (found)
            return read_add_slot(info, source, (Dwarf_Die[]){found->entry});
    }
    return 0;
}

static const char *name_of(struct debug_info *info, Dwarf_Die *entry, const char *otherwise)
{
    const char *name = dwarf_diename(entry);
    return names_keep(&info->names, name ? name : otherwise);
}

static enum debug_language language_of(Dwarf_Die *entry, const char *scope)
{
    Dwarf_Die unit;
    int language = dwarf_diecu(entry, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
    if (language == DW_LANG_Rust)
        return DEBUG_RUST;
    /* The units that dwz makes have no language. */
    return *scope || language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
                   language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14
               ? DEBUG_CXX
               : DEBUG_C;
}

/* A virtual base class has an expression for its offset, and a bit field has no whole bytes. */
static bool read_member(struct debug_info *info, struct source *source, Dwarf_Die *entry,
                        struct debug_member *out)
{
    if (dwarf_hasattr(entry, DW_AT_virtuality) || dwarf_hasattr(entry, DW_AT_bit_size) ||
        dwarf_hasattr(entry, DW_AT_declaration))
        return false;
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    Dwarf_Op *steps;
    size_t count;
    if (dwarf_attr(entry, DW_AT_data_member_location, &attribute) &&
        dwarf_formudata(&attribute, &offset) != 0) {
        if (dwarf_getlocation(&attribute, &steps, &count) != 0 || count != 1 ||
            steps[0].atom != DW_OP_plus_uconst)
            return false;
        offset = steps[0].number;
    }
    *out =
        (struct debug_member){name_of(info, entry, ""), offset, read_type_of(info, source, entry),
                              .is_base = dwarf_tag(entry) == DW_TAG_inheritance};
    return true;
}

static void read_variants(struct debug_info *info, struct source *source, Dwarf_Die *part,
                          struct debug_type *type)
{
    Dwarf_Die tag, tag_type;
    type->kind = DEBUG_CHOICE;
    if (entry_follow(part, DW_AT_discr, &tag) && entry_follow(&tag, DW_AT_type, &tag_type)) {
        type->tag_offset = entry_number(&tag, DW_AT_data_member_location);
        type->tag_size = entry_number(&tag_type, DW_AT_byte_size);
    }
    EACH_CHILD (variant, part) {
        Dwarf_Die entry;
        struct debug_member member;
        if (dwarf_tag(&variant) != DW_TAG_variant || dwarf_child(&variant, &entry) != 0 ||
            !read_member(info, source, &entry, &member))
            continue;
        member.has_tag = dwarf_hasattr(&variant, DW_AT_discr_value);
        member.tag = entry_number(&variant, DW_AT_discr_value);
        VECTOR_PUSH(&type->members, member);
    }
}

static void read_members(struct debug_info *info, struct source *source, Dwarf_Die *entry,
                         struct debug_type *type)
{
    EACH_CHILD (child, entry) {
        struct debug_member member;
        int tag = dwarf_tag(&child);
        if (type->members.count == MAX_MEMBERS)
            return;
        if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
            read_member(info, source, &child, &member))
            VECTOR_PUSH(&type->members, member);
        else if (tag == DW_TAG_variant_part)
            read_variants(info, source, &child, type);
        else if (tag == DW_TAG_template_type_parameter)
            VECTOR_PUSH(&type->parameters, read_type_of(info, source, &child));
        else if (tag == DW_TAG_GNU_template_parameter_pack)
            EACH_CHILD (parameter, &child)
                VECTOR_PUSH(&type->parameters, read_type_of(info, source, &parameter));
    }
}

/* All dimensions count as one. */
static void read_array(Dwarf_Die *entry, struct debug_type *type)
{
    Dwarf_Word size;
    type->kind = DEBUG_ARRAY;
    type->count = 1;
    EACH_CHILD (range, entry)
        type->count *= dwarf_hasattr(&range, DW_AT_upper_bound)
                           ? entry_number(&range, DW_AT_upper_bound) + 1
                           : entry_number(&range, DW_AT_count);
    type->size = dwarf_aggregate_size(entry, &size) == 0 ? size : 0;
}

static uint64_t read_descriptor(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    return dwarf_formaddr(dwarf_attr(entry, AT_GO_DESCRIPTOR, &attribute), &address) == 0 ? address
                                                                                          : 0;
}

static void read_captured(struct debug_info *info, struct source *source, Dwarf_Die *function,
                          struct debug_type *type)
{
    EACH_CHILD (child, function) {
        struct debug_member member = {name_of(info, &child, ""),
                                      entry_number(&child, AT_GO_CLOSURE_OFFSET),
                                      read_type_of(info, source, &child), .is_base = false};
        if (!member.offset || type->members.count == MAX_MEMBERS)
            continue;
        type->kind = DEBUG_STRUCTURE;
        VECTOR_PUSH(&type->members, member);
    }
}

/* Sets *ALIAS to the name of the last typedef on the way. Returns false for void. */
static bool peel(Dwarf_Die *entry, const char **alias)
{
    for (size_t i = 0; i < MAX_TYPEDEFS; i++) {
        int tag = dwarf_tag(entry);
        if (dwarf_hasattr(entry, DW_AT_signature) && entry_follow(entry, DW_AT_signature, entry))
            continue;
        /* Go's maps and channels are typedefs, which only their descriptors explain. */
        if (read_descriptor(entry))
            return true;
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type)
            return true;
        if (tag == DW_TAG_typedef && dwarf_diename(entry))
            *alias = dwarf_diename(entry);
        if (!entry_follow(entry, DW_AT_type, entry))
            return false;
    }
    return false;
}

/* Each unit repeats the structures that it uses. Returns the number of the first such copy. */
static uint32_t find_equal(struct debug_info *info, Dwarf_Die *entry, const struct debug_type *type)
{
    if (!dwarf_diename(entry) || *type->name == '{')
        return type->number;
    uint64_t key = hash_text(hash_text(HASH_SEED, type->scope), type->name) + type->size +
                   (entry_number(entry, DW_AT_decl_line) << 32);
    if (map_get(&info->equal_types, key) == MAP_ABSENT)
        map_put(&info->equal_types, key, type->number);
    return map_get(&info->equal_types, key);
}

/* Returns another number if the type is to be found there. */
static uint32_t read_structure(struct debug_info *info, struct source *source, Dwarf_Die *entry,
                               struct debug_type *type)
{
    Dwarf_Die target;
    type->scope = index_scope_of(info, source, entry);
    type->language = language_of(entry, type->scope);
    if (dwarf_hasattr(entry, DW_AT_declaration)) {
        AUTO_FREE char *name = concat(type->scope, *type->scope ? "::" : "", type->name, NULL);
        uint32_t found = read_find_definition(info, source, name);
        return found ? found : type->number;
    }
    uint32_t equal = find_equal(info, entry, type);
    if (equal != type->number)
        return equal;
    type->kind = dwarf_tag(entry) == DW_TAG_union_type ? DEBUG_UNION : DEBUG_STRUCTURE;
    if (type->language == DEBUG_RUST && entry_follow(entry, DW_AT_containing_type, &target))
        type->target = read_add_slot(info, source, &target);
    read_members(info, source, entry, type);
    return type->number;
}

static uint32_t read_entry(struct debug_info *info, struct source *source, Dwarf_Die *entry,
                           struct debug_type *type)
{
    int tag = dwarf_tag(entry);
    type->size = entry_number(entry, DW_AT_byte_size);
    type->language = language_of(entry, "");
    type->descriptor = read_descriptor(entry);
    switch (tag) {
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return read_structure(info, source, entry, type);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        type->kind = DEBUG_POINTER;
        type->size = sizeof(uint64_t);
        type->is_reference = tag != DW_TAG_pointer_type || *type->name == '&';
        type->target = read_type_of(info, source, entry);
        break;
    case DW_TAG_array_type:
        read_array(entry, type);
        type->target = read_type_of(info, source, entry);
        break;
    case DW_TAG_subprogram:
        read_captured(info, source, entry, type);
        break;
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        type->kind = DEBUG_NUMBER;
        break;
    default:
        break;
    }
    return type->number;
}

// NOLINTNEXTLINE(misc-no-recursion): a declaration leads to one definition
struct debug_type *read_type(struct debug_info *info, uint32_t number)
{
    struct type_slot slot = info->slots.items[number];
    const char *alias = "";
    if (slot.type || !slot.source || !peel(&slot.entry, &alias))
        return slot.type ? slot.type : info->slots.items[0].type;
    /* Several typedefs can lead to one entry. */
    uint32_t own = read_add_slot(info, slot.source, &slot.entry);
    if (!info->slots.items[own].type) {
        int tag = dwarf_tag(&slot.entry);
        bool takes_alias = tag != DW_TAG_pointer_type && tag != DW_TAG_array_type;
        struct debug_type type = {own, .scope = "",
                                  .name = name_of(info, &slot.entry, takes_alias ? alias : "")};
        uint32_t other = read_entry(info, slot.source, &slot.entry, &type);
        /* This ends a circle of declarations in damaged DWARF. */
        info->slots.items[own].type = info->slots.items[0].type;
        struct debug_type *found =
            other == own ? xmemdup(&type, sizeof type, sizeof type) : read_type(info, other);
        info->slots.items[own].type = found;
    }
    return info->slots.items[number].type = info->slots.items[own].type;
}
