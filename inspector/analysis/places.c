#include "inspector/analysis/places.h"

#include "base/units.h"

/* Past these, as in an interpreter's web of objects, a node stays in the place of its holder. */
enum { MAX_DEPTH = 24, MAX_PLACES = 1 << 15 };
/* Further up, two kinds of block without a class are alike more often by chance than not. */
enum { LONGEST_CYCLE = 3 };

void places_init(struct places *places, size_t owner_count)
{
    memset(places, 0, sizeof *places);
    places->limit = owner_count + MAX_PLACES;
    VECTOR_PUSH(&places->list, (struct place){0});
    for (uint32_t owner = 0; owner < owner_count; owner++)
        VECTOR_PUSH(&places->list, (struct place){.owner = owner});
}

void places_deinit(struct places *places)
{
    VECTOR_DEINIT(&places->list);
    map_deinit(&places->children);
}

uint32_t places_add_java(struct places *places, uint32_t parent, uint32_t label,
                         uint32_t holder_type)
{
    const struct place *above = &places->list.items[parent];
    places->limit++;
    VECTOR_PUSH(&places->list, (struct place){{.parent = parent, .type = label},
                                              above->owner,
                                              .depth = above->depth + 1,
                                              .java_depth = above->depth + 1,
                                              .holder_type = holder_type});
    return (uint32_t)places->list.count - 1;
}

/* Whether the node is one more of those that an ancestor DISTANCE places up stands for. */
static bool repeats(const struct place *ancestor, const struct step_key *key, size_t distance)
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
        return same_size || is_like_others || (same_field && places_native_depth(ancestor) > 1);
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

static uint32_t find_child(struct places *places, const struct step_key *key)
{
    uint32_t child = map_get(&places->children, child_key(key, false));
    if (child != MAP_ABSENT)
        return child;
    child = map_get(&places->children, child_key(key, true));
    const struct place *parent = &places->list.items[key->parent];
    if (child == MAP_ABSENT) {
        /* Even a full tree gives an owner children, so that its own place has no nodes. */
        if (places_native_depth(parent) == MAX_DEPTH ||
            (places_native_depth(parent) && places->list.count >= places->limit))
            return 0;
        child = (uint32_t)places->list.count;
        VECTOR_PUSH(&places->list,
                    (struct place){*key, parent->owner, .depth = parent->depth + 1,
                                   .java_depth = parent->java_depth,
                                   .holder_type = parent->holder_type, .smallest = key->size});
        map_put(&places->children, child_key(key, true), child);
    }
    map_put(&places->children, child_key(key, false), child);
    return child;
}

uint32_t places_find_slowly(struct places *places, const struct step_key *key)
{
    uint32_t found = 0;
    size_t distance = 0;
    for (uint32_t at = key->parent; !found && places_native_depth(&places->list.items[at]);
         at = places->list.items[at].key.parent)
        if (repeats(&places->list.items[at], key, distance++))
            found = at;
    bool folded = found;
    if (!found && !(found = find_child(places, key))) {
        found = key->parent;
        folded = true;
    }
    struct place *place = &places->list.items[found];
    place->folded |= folded;
    place->smallest = MIN(place->smallest, key->size);
    place->largest = MAX(place->largest, key->size);
    return found;
}

void tally_add(struct tally *sum, const struct tally *more)
{
    sum->blocks += more->blocks;
    sum->bytes += more->bytes;
    sum->resident_bytes += more->resident_bytes;
    sum->file_bytes += more->file_bytes;
    sum->mapped_bytes += more->mapped_bytes;
    sum->mapped_resident_bytes += more->mapped_resident_bytes;
}

static int compare_totals(const void *left, const void *right, void *context)
{
    const struct place *places = context;
    uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
    int order = COMPARE(places[first].total.bytes, places[second].total.bytes);
    return order ? order : COMPARE(second, first);
}

void places_finish(struct places *places)
{
    struct place *list = places->list.items;
    size_t count = places->list.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof *order);
    /* A child is always made after its parent. */
    for (uint32_t i = (uint32_t)count - 1; i > 0; i--) {
        tally_add(&list[i].total, &list[i].own);
        tally_add(&list[list[i].key.parent].total, &list[i].total);
        order[i] = i;
    }
    qsort_r(order + 1, count - 1, sizeof *order, compare_totals, list);
    for (size_t i = 1; i < count; i++) {
        struct place *place = &list[order[i]];
        place->next_sibling = list[place->key.parent].first_child;
        list[place->key.parent].first_child = order[i];
    }
}

static char *describe_sizes(const struct place *place)
{
    if (strcmp(units_size(place->smallest).text, units_size(place->largest).text) != 0)
        return format_text("block of %s to %s", units_size(place->smallest).text,
                           units_size(place->largest).text);
    return place->largest < 64 * KIB && place->smallest == place->largest
               ? format_text("%s-byte block", units_count(place->largest).text)
               : format_text("%s block", units_size(place->largest).text);
}

char *places_label(const struct place *place, const struct types *types)
{
    const char *type = types_name(types, place->key.type);
    AUTO_FREE char *what = type ? xstrdup(type) : describe_sizes(place);
    bool counted = place->folded && place->own.blocks > 1;
    return format_text("%s%s%s%s", place->key.weak ? "~ " : "", what, counted ? " x" : "",
                       counted ? units_count(place->own.blocks).text : "");
}

static uint64_t weight(const struct tally *tally, bool by_resident)
{
    return by_resident ? tally->resident_bytes - tally->file_bytes : tally->bytes;
}

void places_heaviest_path(const struct places *places, const struct types *types, uint32_t place,
                          bool by_resident, string_list *path)
{
    const struct place *list = places->list.items;
    uint64_t whole = weight(&list[place].total, by_resident);
    for (;;) {
        uint32_t heaviest = list[place].first_child;
        for (uint32_t child = heaviest; child; child = list[child].next_sibling)
            if (weight(&list[child].total, by_resident) >
                weight(&list[heaviest].total, by_resident))
                heaviest = child;
        if (!heaviest ||
            (list[place].depth && weight(&list[heaviest].total, by_resident) <= whole / 8))
            return;
        place = heaviest;
        VECTOR_PUSH(path, places_label(&list[place], types));
    }
}
