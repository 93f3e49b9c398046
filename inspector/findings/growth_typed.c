/* What the DWARF adds to a comparison: the memory of each field, and of each type of block. */
#include "inspector/findings/growth.h"

/* Whether a field counts as a collection can change between snapshots, so this has no "[*]". */
// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
static char *name_fields(const struct ownership *ownership, const struct path_step *step)
{
    const struct path_step *above = &ownership->path_tree.list.items[step->key.parent];
    if (!step->depth)
        return xstrdup(ownership->roots.owners.items[step->owner].name);
    if (!step->is_typed)
        return name_fields(ownership, above);
    AUTO_FREE char *before = above->depth ? name_fields(ownership, above) : NULL;
    return concat(before ? before : "", before ? " > " : "",
                  types_name(ownership->types, step->key.type), NULL);
}

/* A field has the untyped blocks below it too. Returns the bytes that no field has taken yet. */
// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
static uint64_t add_fields(struct growth *growth, const struct ownership *ownership,
                           const struct path_step *step, int side)
{
    const struct path_step *steps = ownership->path_tree.list.items;
    uint64_t bytes = step->own.resident_bytes - step->own.file_bytes;
    for (uint32_t child = step->first_child; child; child = steps[child].next_sibling)
        bytes += add_fields(growth, ownership, &steps[child], side);
    if (!step->is_typed)
        return bytes;
    struct growth_entry entry = {GROWTH_OF_FIELD,
                                 .owner = {IDENTITY_MANAGED,
                                           xstrdup(ownership->roots.owners.items[step->owner].name),
                                           .name = name_fields(ownership, step)}};
    entry.bytes[side] = bytes;
    VECTOR_PUSH(&growth->entries, entry);
    return 0;
}

struct error *growth_add_typed(struct growth *growth, struct model *model, int side)
{
    const struct ownership *ownership = model->ownership;
    for (uint32_t owner = 0; owner < ownership->roots.owners.count; owner++)
        if (owner != ownership->lost_owner)
            add_fields(growth, ownership,
                       &ownership->path_tree.list.items[path_tree_root_of(owner)], side);
    struct block_filter filter = ALL_BLOCKS;
    CLEANUP(block_groups_deinit) struct block_groups types;
    TRY(block_groups_count(model, &filter, GROUP_BY_TYPE, &types));
    VECTOR_EACH (group, &types.groups) {
        if (group->type == TYPE_NONE)
            continue;
        struct growth_entry entry = {
            GROWTH_OF_BLOCK_TYPE,
            .owner = {IDENTITY_MANAGED, .name = xstrdup(types_name(model->types, group->type))}};
        entry.bytes[side] = group->resident_bytes;
        entry.objects[side] = group->blocks;
        VECTOR_PUSH(&growth->entries, entry);
    }
    return NULL;
}
