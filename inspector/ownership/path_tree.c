#include "inspector/ownership/path_tree.h"

#include "base/units.h"

/* Past these limits, as among an interpreter's objects, a node stays in its holder's step. */
enum { MAX_DEPTH = 24, MAX_STEPS = 1 << 15, MAX_TYPED_DEPTH = 40, MAX_TYPED_STEPS = 1 << 16 };
/* Beyond this many steps up, two blocks without a class are mostly alike only by chance. */
enum { LONGEST_CYCLE = 3 };

void path_tree_init(struct path_tree *path_tree, size_t owner_count)
{
    memset(path_tree, 0, sizeof *path_tree);
    path_tree->limit = owner_count + MAX_STEPS;
    VECTOR_PUSH(&path_tree->list, (struct path_step){0});
    for (uint32_t owner = 0; owner < owner_count; owner++)
        VECTOR_PUSH(&path_tree->list, (struct path_step){.owner = owner});
}

void path_tree_deinit(struct path_tree *path_tree)
{
    VECTOR_DEINIT(&path_tree->list);
    map_deinit(&path_tree->children);
}

uint32_t path_tree_add_managed(struct path_tree *path_tree, uint32_t parent, uint32_t label,
                               uint32_t holder_type)
{
    const struct path_step *above = &path_tree->list.items[parent];
    path_tree->limit++;
    VECTOR_PUSH(&path_tree->list, (struct path_step){{.parent = parent, .type = label},
                                                     above->owner,
                                                     .depth = above->depth + 1,
                                                     .holder_type = holder_type});
    return (uint32_t)path_tree->list.count - 1;
}

uint32_t path_tree_find_typed(struct path_tree *path_tree, uint32_t parent, uint32_t label,
                              uint32_t declared)
{
    uint64_t key = ((uint64_t)label << 24 | parent) << 3 | 6;
    uint32_t found = map_get(&path_tree->children, key);
    if (found != MAP_ABSENT)
        return found;
    const struct path_step *steps = path_tree->list.items, *above = &steps[parent];
    for (found = parent;
         steps[found].depth && !(steps[found].is_typed && steps[found].key.type == label);)
        found = steps[found].key.parent;
    if (steps[found].depth) {
        path_tree->list.items[found].typed.is_collection = true;
    } else if (above->depth >= MAX_TYPED_DEPTH ||
               (above->depth && path_tree->typed_count >= MAX_TYPED_STEPS)) {
        found = parent;
    } else {
        found = path_tree_add_managed(path_tree, parent, label, above->holder_type);
        path_tree->list.items[found].is_typed = true;
        path_tree->list.items[found].typed.declared = declared;
        path_tree->typed_count++;
    }
    map_put(&path_tree->children, key, found);
    return found;
}

/* Whether the node belongs to the same list or tree as an ancestor DISTANCE steps up. */
static bool repeats(const struct path_step *ancestor, const struct step_key *key, size_t distance)
{
    if (ancestor->key.type != key->type)
        return false;
    if (key->type >= TYPE_MAPPING)
        return true;
    /* A list or a tree has nodes of one size, or links in one field. */
    bool same_size = ancestor->key.size == key->size;
    bool same_field = ancestor->key.field == key->field && key->field != FIELD_ELEMENT;
    /* In a list of many sizes, the links of the larger nodes look like elements of an array. */
    bool is_like_others = ancestor->folded && key->field == FIELD_ELEMENT &&
                          ancestor->smallest <= key->size && key->size <= ancestor->largest;
    if (distance == 0)
        return same_size || is_like_others || (same_field && ancestor->native_depth > 1);
    return same_field && distance < LONGEST_CYCLE &&
           (same_size || (distance == 1 && ancestor->folded));
}

/* A class is one child however it is reached. Other blocks go together by field, or by size. */
static uint64_t child_key(const struct step_key *key, bool by_size)
{
    uint64_t detail = key->type >= TYPE_MAPPING ? key->type
                      : by_size                 ? key->size / 8 * 2 + key->type
                                                : key->field * UINT64_C(2) + key->type;
    uint64_t way = key->type >= TYPE_MAPPING ? 2 : by_size;
    return ((detail << 24 | key->parent) << 2 | way) << 1 | key->weak;
}

static uint32_t find_child(struct path_tree *path_tree, const struct step_key *key)
{
    uint32_t child = map_get(&path_tree->children, child_key(key, false));
    if (child != MAP_ABSENT)
        return child;
    const struct path_step *parent = &path_tree->list.items[key->parent];
    if (!parent->keeps_fields_apart)
        child = map_get(&path_tree->children, child_key(key, true));
    if (child == MAP_ABSENT) {
        /* Even in a full tree an owner gets children, because its own step must have no nodes. */
        if (parent->native_depth == MAX_DEPTH ||
            (parent->native_depth && path_tree->list.count >= path_tree->limit))
            return 0;
        child = (uint32_t)path_tree->list.count;
        VECTOR_PUSH(&path_tree->list,
                    (struct path_step){*key, parent->owner, .depth = parent->depth + 1,
                                       .native_depth = parent->native_depth + 1,
                                       .holder_type = parent->holder_type, .smallest = key->size});
        map_put(&path_tree->children, child_key(key, true), child);
    }
    map_put(&path_tree->children, child_key(key, false), child);
    return child;
}

uint32_t path_tree_find_slowly(struct path_tree *path_tree, const struct step_key *key)
{
    uint32_t found = 0;
    size_t distance = 0;
    for (uint32_t at = key->parent; !found && path_tree->list.items[at].native_depth;
         at = path_tree->list.items[at].key.parent)
        if (repeats(&path_tree->list.items[at], key, distance++))
            found = at;
    bool folded = found;
    if (!found && !(found = find_child(path_tree, key))) {
        found = key->parent;
        folded = true;
    }
    struct path_step *path_step = &path_tree->list.items[found];
    path_step->folded |= folded;
    path_step->smallest = MIN(path_step->smallest, key->size);
    path_step->largest = MAX(path_step->largest, key->size);
    return found;
}

void tally_add(struct tally *sum, const struct tally *more)
{
    sum->blocks += more->blocks;
    sum->unused_bytes += more->unused_bytes;
    sum->bytes += more->bytes;
    sum->resident_bytes += more->resident_bytes;
    sum->objects += more->objects;
    sum->object_bytes += more->object_bytes;
    sum->object_resident_bytes += more->object_resident_bytes;
    sum->buffers += more->buffers;
    sum->buffer_bytes += more->buffer_bytes;
    sum->file_bytes += more->file_bytes;
    sum->mapped_bytes += more->mapped_bytes;
    sum->mapped_resident_bytes += more->mapped_resident_bytes;
}

void tally_subtract(struct tally *sum, const struct tally *part)
{
    sum->blocks -= part->blocks;
    sum->buffers -= part->buffers;
    sum->buffer_bytes -= part->buffer_bytes;
    sum->unused_bytes -= part->unused_bytes;
    sum->bytes -= part->bytes;
    sum->resident_bytes -= part->resident_bytes;
    sum->objects -= part->objects;
    sum->object_bytes -= part->object_bytes;
    sum->object_resident_bytes -= part->object_resident_bytes;
    sum->file_bytes -= part->file_bytes;
    sum->mapped_bytes -= part->mapped_bytes;
    sum->mapped_resident_bytes -= part->mapped_resident_bytes;
}

static int compare_totals(const void *left, const void *right, void *context)
{
    const struct path_step *path_tree = context;
    uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
    int order = COMPARE(path_tree[first].total.bytes, path_tree[second].total.bytes);
    return order ? order : COMPARE(second, first);
}

void path_tree_finish(struct path_tree *path_tree)
{
    struct path_step *list = path_tree->list.items;
    size_t count = path_tree->list.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof *order);
    /* A child is always made after its parent. */
    for (uint32_t i = (uint32_t)count - 1; i > 0; i--) {
        tally_add(&list[i].total, &list[i].own);
        tally_add(&list[list[i].key.parent].total, &list[i].total);
        order[i] = i;
    }
    qsort_r(order + 1, count - 1, sizeof *order, compare_totals, list);
    for (size_t i = 1; i < count; i++) {
        struct path_step *path_step = &list[order[i]];
        /* A field gets its step before it is known whether it wins any block. */
        if (path_step->is_typed && !path_step->total.bytes)
            continue;
        path_step->next_sibling = list[path_step->key.parent].first_child;
        list[path_step->key.parent].first_child = order[i];
    }
}

/* "56 bytes each", "72 to 152 bytes", "520 B to 32.0 MiB". */
static char *describe_sizes(const struct path_step *step, const char *each)
{
    struct short_text smallest = units_size(step->smallest), largest = units_size(step->largest);
    if (step->largest >= 64 * KIB)
        return strcmp(smallest.text, largest.text) == 0
                   ? concat(largest.text, each, NULL)
                   : format_text("%s to %s", smallest.text, largest.text);
    return step->smallest == step->largest
               ? concat(units_of(step->largest, "byte").text, each, NULL)
               : format_text("%s to %s", units_count(step->smallest).text,
                             units_of(step->largest, "byte").text);
}

static char *describe_nodes(const struct path_step *step, const char *type)
{
    bool is_linked = step->folded && step->own.blocks > 1;
    AUTO_FREE char *sizes = describe_sizes(step, is_linked ? " each" : "");
    if (is_linked)
        return format_text("%s linked blocks (%s)", units_count(step->own.blocks).text,
                           type ? type : sizes);
    if (type)
        return xstrdup(type);
    if (step->smallest != step->largest)
        return format_text("blocks of %s", sizes);
    return step->largest < 64 * KIB ? format_text("%s-byte block", units_count(step->largest).text)
                                    : format_text("%s block", sizes);
}

char *path_tree_label(const struct path_tree *path_tree, const struct path_step *step,
                      const struct types *types)
{
    if (step->is_typed)
        return concat(
            types_name(types, step->key.type),
            step->typed.is_collection && (step->typed.objects || step->first_child) ? "[*]" : "",
            NULL);
    char *nodes = describe_nodes(step, types_name(types, step->key.type));
    if (step->native_depth && path_tree->list.items[step->key.parent].keeps_fields_apart &&
        step->key.field < FIELD_STALE && step->key.type < TYPE_MAPPING) {
        AUTO_FREE char *target = nodes;
        nodes = format_text("field at +0x%x: %s", step->key.field, target);
    }
    const char *way = step->key.field == FIELD_TAGGED  ? " (by a tagged pointer)"
                      : step->key.field == FIELD_STALE ? " (by an address that may be stale)"
                                                       : " (by an inner pointer)";
    return step->key.weak ? reconcat(nodes, nodes, way, NULL) : nodes;
}

static uint64_t weight(const struct tally *tally, bool by_resident)
{
    return by_resident ? tally->resident_bytes - tally->file_bytes : tally->bytes;
}

uint32_t path_tree_follow_heaviest(const struct path_tree *path_tree, uint32_t path_step,
                                   bool by_resident, uint64_t whole)
{
    const struct path_step *list = path_tree->list.items;
    for (;;) {
        uint32_t heaviest = list[path_step].first_child;
        for (uint32_t child = heaviest; child; child = list[child].next_sibling)
            if (weight(&list[child].total, by_resident) >
                weight(&list[heaviest].total, by_resident))
                heaviest = child;
        if (!heaviest ||
            (list[path_step].depth && weight(&list[heaviest].total, by_resident) <= whole / 8))
            return path_step;
        path_step = heaviest;
    }
}
