/* Detects objects that have been closed. Many of them keep their native address afterwards. */
#include "inspector/runtime/hotspot/heap/holders.h"

/* Follows the reference at OFFSET, updates *OBJECT, and returns the new object's shape or NULL. */
static const struct shape *step_into(struct holders *holders, uint64_t *object, uint32_t offset)
{
    *object = offset ? space_reference(&holders->space, holders->jvm, *object + offset) : 0;
    return *object && *object % 8 == 0 ? shapes_of(&holders->shapes, &holders->space, *object)
                                       : NULL;
}

bool holders_cleaner_has_run(struct holders *holders, uint64_t cleaner, const struct shape *shape)
{
    struct space *space = &holders->space;
    const struct jvm *jvm = holders->jvm;
    /* A cleaner that was run early is linked to itself, or is cleared without being queued. */
    VECTOR_EACH (field, &shape->references)
        if (space_reference(space, jvm, cleaner + field->offset) == cleaner)
            return true;
    return !space_reference(space, jvm, cleaner + shape->roles[FIELD_REFERENT]) &&
           !space_reference(space, jvm, cleaner + shape->roles[FIELD_NEXT_IN_QUEUE]) &&
           !space_reference(space, jvm, cleaner + shape->roles[FIELD_NEXT_PENDING]);
}

/* The value (1 or 0) of the boolean or AtomicBoolean in this role, or -1 if there is none. */
static int read_flag(struct holders *holders, uint64_t object, const struct shape *shape,
                     enum field_role role)
{
    uint32_t offset = shape->roles[role];
    VECTOR_EACH (field, &shape->references) {
        if (field->offset != offset)
            continue;
        const struct shape *atomic = step_into(holders, &object, offset);
        return atomic && atomic->ints.count && ends_with(atomic->name, ".AtomicBoolean")
                   ? space_half(&holders->space, object + atomic->ints.items[0].offset) != 0
                   : -1;
    }
    uint64_t word = space_word(&holders->space, object + align_down(offset, 8));
    return offset ? (uint8_t)(word >> offset % 8 * 8) != 0 : -1;
}

enum closing holders_closing(struct holders *holders, const struct native_reference *reference)
{
    const struct shape *shape = reference->shape;
    if (!shape)
        return CLOSING_NONE;
    uint64_t cleaner = reference->object, scope = reference->object;
    const struct shape *of_cleaner = step_into(holders, &cleaner, shape->roles[FIELD_CLEANER]);
    const struct shape *of_scope = step_into(holders, &scope, shape->roles[FIELD_SCOPE]);
    bool is_flagged = read_flag(holders, reference->object, shape, FIELD_CLOSED) == 1 ||
                      read_flag(holders, reference->object, shape, FIELD_OPEN) == 0;
    if ((is_flagged && shape->can_free) ||
        (of_cleaner && of_cleaner->kind == SHAPE_CLEANER &&
         holders_cleaner_has_run(holders, cleaner, of_cleaner)) ||
        (of_scope && holders_is_closed_scope(holders, scope, of_scope)))
        return CLOSING_SURE;
    return is_flagged || read_flag(holders, reference->object, shape, FIELD_RELEASED) == 1
               ? CLOSING_FLAGGED
               : CLOSING_NONE;
}
