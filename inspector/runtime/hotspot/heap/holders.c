/* The steps of the paths to holders, and their labels. */
#include "inspector/runtime/hotspot/heap/holders.h"

#include "inspector/runtime/hotspot/class_names.h"
#include "symbols/hotspot/method.h"

/* Takes ownership of LABEL. */
static struct managed_step *add_step(struct holders *holders, uint32_t parent, char *label)
{
    uint32_t step = managed_steps_add(&holders->base, parent, label);
    free(label);
    return &holders->base.steps.items[step];
}

static uint32_t number_of(const struct holders *holders, const struct managed_step *step)
{
    return (uint32_t)(step - holders->base.steps.items);
}

uint32_t holders_root(struct holders *holders, enum managed_root kind, char *name)
{
    struct managed_step *step = add_step(holders, 0, name);
    step->kind = kind;
    return number_of(holders, step);
}

uint32_t holders_step_below(struct holders *holders, uint32_t parent, char *label)
{
    if (managed_steps_have_room(&holders->base, parent))
        return number_of(holders, add_step(holders, parent, label));
    free(label);
    return parent;
}

uint32_t holders_step_to_cleaner(struct holders *holders, uint32_t parent, bool is_due)
{
    struct managed_step *step =
        add_step(holders, parent, xstrdup(is_due ? "(waiting to be run)" : "(its cleaner)"));
    step->is_cleaner = true;
    return number_of(holders, step);
}

char *holders_field_name(const struct holders *holders, const char *class, uint64_t field)
{
    char name[256];
    hotspot_symbol_text(&holders->jvm->vm, field, sizeof name, name);
    return format_text("%.*s%s%s", class_names_stable_length(class), class, *class ? "." : "",
                       name);
}

bool holders_is_part(const struct shape *inner, const struct shape *outer)
{
    size_t length = class_names_package_length(inner->name);
    return starts_with(inner->name, "java.") && inner != outer && !inner->is_collection &&
           class_names_package_length(outer->name) == length &&
           !strncmp(inner->name, outer->name, length);
}

/* Takes LABEL. */
static uint32_t make_step(struct holders *holders, uint32_t parent, char *label,
                          const struct shape *from, bool is_of_elements)
{
    uint32_t step = managed_steps_through(&holders->base, parent, label, from ? from->name : NULL,
                                          is_of_elements);
    free(label);
    return step;
}

uint32_t holders_named_step(struct holders *holders, uint32_t parent, char *label)
{
    return make_step(holders, parent, label, NULL, false);
}

uint32_t holders_step(struct holders *holders, uint32_t parent, struct holder_field from,
                      const struct shape *to)
{
    if (from.field ? from.field->is_internal : shape_is_array(from.shape)) {
        bool is_part = to->is_collection || to->kind == SHAPE_OBJECT_ARRAY ||
                       (from.field && from.field->is_of_text);
        return is_part ? parent : make_step(holders, parent, xstrdup(to->short_name), to, true);
    }
    /* The links of a list or a tree do not get their own steps. */
    if (from.field && shape_is_a(to, from.field->declarer))
        return parent;
    char *label = from.field ? holders_field_name(holders, from.shape->short_name, from.field->name)
                             : xstrdup(from.shape->kind == SHAPE_SOFT_REFERENCE ? "(soft reference)"
                                                                                : "(frames)");
    uint32_t step = make_step(holders, parent, label, from.shape, false);
    /* In a path that is too long, one step stands for many fields, and has no holder. */
    if (from.field && from.field->is_of_jvm &&
        holders->base.steps.items[step].holder == from.shape->name)
        holders->base.steps.items[step].is_runtimes_own = true;
    return step;
}

static uint64_t edge_key(uint32_t parent, const struct shape_field *first, uint64_t second)
{
    return (uint64_t)parent << 44 | (uint64_t)(first ? first->number : 0) << 23 | second;
}

uint32_t holders_last_step(struct holders *holders, uint32_t parent, struct holder_field outer,
                           struct holder_field inner)
{
    uint64_t key =
        edge_key(parent, inner.field, (uint64_t)(outer.shape ? outer.field->number : 0) << 1 | 1);
    uint32_t number = map_get(&holders->edges, key);
    if (number != MAP_ABSENT)
        return number;
    struct holder_field first = outer.shape ? outer : inner;
    AUTO_FREE char *type =
        xstrndup(first.shape->name, (size_t)class_names_stable_length(first.shape->name));
    char *label = holders_field_name(holders, type, first.field->name);
    if (outer.shape) {
        AUTO_FREE char *rest =
            inner.field ? holders_field_name(holders, "", inner.field->name) : NULL;
        label = reconcat(label, label, rest ? "." : "[]", rest, NULL);
    }
    /* Without a known path, the field is the only name for the owner. */
    struct managed_step *step = add_step(holders, parent, label);
    step->kind = parent ? step->kind : MANAGED_UNKNOWN;
    step->type = step->holder = names_keep(&holders->base.labels, type);
    step->is_boxed = strcmp(type, "java.lang.Long") == 0;
    map_put(&holders->edges, key, number_of(holders, step));
    return number_of(holders, step);
}
