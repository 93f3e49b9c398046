#include "inspector/ownership/typed/fields.h"

#include "inspector/ownership/typed/library.h"
#include "inspector/ownership/typed/plan.h"

enum { MAX_DEPTH = 32 };

/* The user's own object within a library's, as in the node of a map. */
static const struct slot *find_part(struct plans *plans, const struct debug_type *type,
                                    uint64_t offset)
{
    const struct plan *plan = plans_get(plans, type->number);
    VECTOR_EACH (slot, &plan->slots)
        if (slot->kind == SLOT_PART && !slot->tag.size && slot->count == 1 &&
            offset - slot->offset < debug_type_at(plans->info, slot->type)->size)
            return slot;
    return NULL;
}

static const struct debug_member *find_member(struct debug_info *info,
                                              const struct debug_type *type, uint64_t offset)
{
    VECTOR_EACH (member, &type->members) {
        const struct debug_type *inner = debug_type_at(info, member->type);
        bool is_empty = member->is_base && inner->size <= 1;
        if (!is_empty && offset - member->offset < inner->size)
            return member;
    }
    return NULL;
}

/* Takes NAME, and appends to it. */
static char *descend(struct plans *plans, uint32_t number, uint64_t offset, char *name)
{
    for (size_t depth = 0; depth < MAX_DEPTH; depth++) {
        const struct debug_type *type = debug_type_at(plans->info, number);
        uint64_t stride = debug_type_at(plans->info, type->target)->size;
        bool is_structure = type->kind == DEBUG_STRUCTURE;
        const struct slot *part =
            is_structure && library_has(type) ? find_part(plans, type, offset) : NULL;
        const struct debug_member *member =
            is_structure && !library_has(type) ? find_member(plans->info, type, offset) : NULL;
        if (type->kind == DEBUG_ARRAY && stride > 1) {
            AUTO_FREE char *index = format_text("[%" PRIu64 "]", offset / stride);
            name = reconcat(name, name, index, NULL);
            number = type->target;
            offset %= stride;
        } else if (part || member) {
            if (member && *member->name)
                name = reconcat(name, name, *name ? "." : "", member->name, NULL);
            number = part ? part->type : member->type;
            offset -= part ? part->offset : member->offset;
        } else {
            break;
        }
    }
    if (*name)
        return name;
    free(name);
    return NULL;
}

char *fields_name(const struct ownership *ownership, uint64_t address)
{
    struct graph_reader reader = graph_reader_begin(&ownership->graph);
    struct graph_node node;
    if (!ownership->block_types)
        return NULL;
    if (!graph_find(&reader, address, &node)) {
        VECTOR_EACH (root, &ownership->roots.list)
            if (root->variable.type && range_contains(root->object, address))
                return descend(ownership->plans, root->variable.type, address - root->object.start,
                               xstrdup(root->variable.name));
        return NULL;
    }
    const struct block_type *type = ownership_block_type(ownership, node.number);
    if (!type || address < node.range.start + type->offset)
        return NULL;
    uint64_t offset = address - node.range.start - type->offset;
    uint64_t size = type->size;
    return type->is_array && size > 1 ? descend(ownership->plans, type->type, offset % size,
                                                format_text("[%" PRIu64 "]", offset / size))
                                      : descend(ownership->plans, type->type, offset, xstrdup(""));
}
