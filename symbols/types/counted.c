/* Lists the types of the blocks of Rust's Rc and Arc, which have no vtable to tell them by. */
#include "symbols/types/tables.h"

/* They are kept among the answers on containers. */
static uint64_t key_of(uint32_t index)
{
    return hash_text(HASH_SEED + index, "counted");
}

static bool is_named(Dwarf_Die *entry, const char *start)
{
    return dwarf_diename(entry) && starts_with(dwarf_diename(entry), start);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static void add_types(struct debug_info *info, struct source *source, Dwarf_Die *parent,
                      struct map *seen, size_t depth)
{
    EACH_CHILD (child, parent) {
        if (dwarf_tag(&child) == DW_TAG_namespace) {
            if (depth ? depth == 1 && (is_named(&child, "rc") || is_named(&child, "sync"))
                      : is_named(&child, "alloc"))
                add_types(info, source, &child, seen, depth + 1);
        } else if (is_named(&child, "RcInner<") || is_named(&child, "RcBox<") ||
                   is_named(&child, "ArcInner<")) {
            uint64_t name = hash_text(HASH_SEED, dwarf_diename(&child));
            if (map_get(seen, name) != MAP_ABSENT)
                continue;
            map_put(&info->answers[ASK_CONTAINER], key_of((uint32_t)seen->count),
                    read_add_slot(info, source, &child));
            map_put(seen, name, 0);
        }
    }
}

uint32_t debug_counted_type(struct debug_info *info, uint32_t index)
{
    if (!index && map_get(&info->answers[ASK_CONTAINER], key_of(0)) == MAP_ABSENT) {
        CLEANUP(map_deinit) struct map seen = {0};
        for (size_t i = 0; i < info->modules->count; i++) {
            struct source *source = &info->sources[i];
            Dwarf_Die unit, split;
            uint8_t type;
            for (Dwarf_CU *next = NULL;
                 source->dwarf &&
                 dwarf_get_units(source->dwarf, next, &next, NULL, &type, &unit, &split) == 0;) {
                Dwarf_Die *whole = type == DW_UT_skeleton && split.addr ? &split : &unit;
                if (dwarf_srclang(whole) == DW_LANG_Rust)
                    add_types(info, source, whole, &seen, 0);
            }
        }
    }
    uint32_t found = map_get(&info->answers[ASK_CONTAINER], key_of(index));
    return found == MAP_ABSENT ? 0 : found;
}
