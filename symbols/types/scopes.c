/* An entry of the DWARF does not point to its parent, so this descends to it from its unit. */
#include "symbols/types/tables.h"

enum { MAX_NESTING = 64 };

/* The index of a list in source->children: its length, and then the addresses of the entries. */
static uint32_t list_children(struct source *source, Dwarf_Die *parent)
{
    uint32_t list = map_get(&source->child_lists, (uintptr_t)parent->addr);
    if (list != MAP_ABSENT)
        return list;
    map_put(&source->child_lists, (uintptr_t)parent->addr, list = (uint32_t)source->children.count);
    VECTOR_PUSH(&source->children, 0);
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (index_is_structure(tag) || tag == DW_TAG_namespace || tag == DW_TAG_variable)
            VECTOR_PUSH(&source->children, (uintptr_t)child.addr);
    }
    source->children.items[list] = source->children.count - list - 1;
    return list;
}

/* Moves *SCOPE to its last child that does not begin after ENTRY. */
static bool descend(struct source *source, Dwarf_Die *scope, const Dwarf_Die *entry)
{
    uint32_t list = list_children(source, scope);
    const uint64_t *child = &source->children.items[list + 1];
    uint64_t count = child[-1];
    if (!count || *child > (uintptr_t)entry->addr)
        return false;
    for (; count > 1; count -= count / 2)
        child += child[count / 2] <= (uintptr_t)entry->addr ? count / 2 : 0;
    *scope = (Dwarf_Die){(void *)(uintptr_t)*child, .cu = scope->cu};
    return true;
}

const char *index_scope_of(struct debug_info *info, struct source *source, Dwarf_Die *entry)
{
    Dwarf_Die declared = *entry, scope;
    /* A nested class may be defined outside the class that declares it. */
    entry_follow(entry, DW_AT_specification, &declared);
    if (!dwarf_diecu(&declared, &scope, NULL, NULL) || index_is_c(&scope))
        return "";
    CLEANUP(string_list_deinit) string_list names = {0};
    for (size_t depth = 0; depth < MAX_NESTING && descend(source, &scope, &declared); depth++) {
        if (scope.addr == declared.addr) {
            AUTO_FREE char *whole = string_list_join(&names, "::");
            return names_keep(&info->names, whole);
        }
        /* In a type unit from clang, an enclosing class is only a reference to its own unit. */
        Dwarf_Die named = scope;
        if (!dwarf_diename(&named))
            entry_follow(&scope, DW_AT_signature, &named);
        if (dwarf_diename(&named))
            string_list_add(&names, "%s", dwarf_diename(&named));
    }
    return "";
}
