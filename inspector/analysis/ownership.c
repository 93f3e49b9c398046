#include "inspector/analysis/ownership.h"

#include "base/units.h"
#include "inspector/analysis/marker.h"
#include "inspector/analysis/zlib.h"

/* A thread mostly has one buffer of a pool in hand, or a stale word of its stack has. */
static bool is_passing(const struct ownership *ownership, const struct rivalry *rivalry)
{
    const struct owner *rival = &ownership->roots.owners.items[rivalry->rival];
    return rivalry->nodes == 1 && rival->is_java && rival->java_root == HOLDER_THREAD;
}

char *ownership_describe_rivalry(const struct ownership *ownership, uint32_t owner)
{
    const struct rivalry *most = NULL;
    uint64_t won = 0;
    VECTOR_EACH (rivalry, &ownership->claims->rivalries)
        if (rivalry->owner == owner && (!most || rivalry->nodes > most->nodes))
            most = rivalry;
    if (!most)
        return NULL;
    VECTOR_EACH (step, &ownership->claims->steps)
        won += step->owner == owner ? step->won : 0;
    const struct owner *owners = ownership->roots.owners.items;
    return 20 * most->nodes < won || (won > 1 && is_passing(ownership, most))
               ? NULL
               : format_text("%s also points at %s of the %s that %s points at. Either they share "
                             "them, or one has closed its objects and keeps stale addresses",
                             owners[most->rival].name, units_count(MIN(most->nodes, won)).text,
                             units_of(won, "block").text, owners[owner].name);
}

static void warn_of_rivals(struct ownership *ownership)
{
    for (uint32_t owner = 0; ownership->claims && owner < ownership->roots.owners.count; owner++) {
        AUTO_FREE char *rivalry = ownership_total(ownership, owner)->bytes >= MIB
                                      ? ownership_describe_rivalry(ownership, owner)
                                      : NULL;
        if (rivalry)
            string_list_add(&ownership->claims->warnings, "%s", rivalry);
    }
}

/* Too few to matter are not worth a pass over the whole Java heap. */
static struct error *name_dropped(struct ownership *ownership)
{
    if (!ownership->claims || ownership->claims->has_scanned ||
        ownership_total(ownership, ownership->lost_owner)->bytes < MIB)
        return NULL;
    return claims_find_dropped(ownership->claims, ownership->types);
}

/* zlib does not clear its buffers, so they are full of the pointers that were there before. */
static void find_plain_data(struct ownership *ownership)
{
    const struct memory *memory = &ownership->graph.heap->snapshot->memory;
    struct zlib_block blocks[ZLIB_MAX_BLOCKS];
    VECTOR_EACH (claim, &ownership->claims->list)
        for (size_t i = claim->has_won ? zlib_find_blocks(memory, claim->value, blocks) : 0; i--;)
            if (blocks[i].data < blocks[i].range.end)
                VECTOR_PUSH(&ownership->plain_data,
                            (struct range){blocks[i].data, blocks[i].range.end});
    RANGE_DISJOIN(&ownership->plain_data);
}

static struct error *build(struct ownership *ownership, const struct regions *regions,
                           const struct holder_roots *java, struct workspace *workspace)
{
    struct roots *roots = &ownership->roots;
    graph_init(&ownership->graph, regions, &(range_list){0});
    if (regions->jvm)
        TRY(claims_create(&ownership->graph, regions, java, workspace, &ownership->claims));
    /* Java's fields have shown that the kernel has merged mappings, so the nodes are others. */
    if (ownership->claims && ownership->claims->cuts.count) {
        graph_deinit(&ownership->graph);
        graph_init(&ownership->graph, regions, &ownership->claims->cuts);
        claims_destroy(ownership->claims);
        TRY(claims_create(&ownership->graph, regions, java, workspace, &ownership->claims));
    }
    roots_init(roots, &ownership->graph, regions,
               ownership->claims && ownership->claims->has_scanned);
    if (ownership->claims) {
        claims_add_owners(ownership->claims, roots);
        find_plain_data(ownership);
    }
    ownership->mappings_owner = roots_add_owner(
        roots, (struct owner){.name = "mappings that nothing points to", .rank = RANK_MAPPING});
    ownership->unread_owner =
        roots_add_owner(roots, (struct owner){.name = "unread registers", .rank = RANK_UNREAD});
    ownership->lost_owner =
        roots_add_owner(roots, (struct owner){.name = "(lost)", .rank = RANK_LOST});
    places_init(&ownership->places, roots->owners.count);
    if (ownership->claims)
        claims_add_places(ownership->claims, &ownership->places, ownership->types);
    TRY(marker_run(ownership, workspace));
    places_finish(&ownership->places);
    warn_of_rivals(ownership);
    return name_dropped(ownership);
}

struct error *ownership_create(const struct regions *regions, const struct holder_roots *java,
                               struct types *types, bool is_only_loss, struct workspace *workspace,
                               struct ownership **out)
{
    struct ownership *ownership = xcalloc(1, sizeof *ownership);
    ownership->types = types;
    ownership->is_only_loss = is_only_loss;
    struct error *error = build(ownership, regions, java, workspace);
    if (error)
        ownership_destroy(ownership);
    *out = error ? NULL : ownership;
    return error;
}

void ownership_destroy(struct ownership *ownership)
{
    if (!ownership)
        return;
    claims_destroy(ownership->claims);
    VECTOR_DEINIT(&ownership->plain_data);
    graph_deinit(&ownership->graph);
    roots_deinit(&ownership->roots);
    places_deinit(&ownership->places);
    free(ownership);
}

uint32_t ownership_type_of(const struct ownership *ownership, struct types *types,
                           struct cursor *cursor, const struct block *block)
{
    uint32_t type = types_of_block(types, cursor, block->range);
    if (type >= TYPE_FIRST_CLASS || !ownership || !ownership->claims)
        return type;
    const struct place *place =
        &ownership->places.list.items[ownership->links[block->number].place];
    uint32_t java = place->owner == ownership->lost_owner
                        ? map_get(&ownership->claims->dropped, block->number)
                        : place->holder_type;
    return java == MAP_ABSENT || java == TYPE_NONE ? type : java;
}

bool ownership_proves_loss(const struct ownership *ownership)
{
    const struct heap *heap = ownership->graph.heap;
    return !snapshot_is_approximate(heap->snapshot) && !heap->free_uncertain &&
           (!heap->unreadable || heap->is_recorded);
}

void ownership_path(const struct ownership *ownership, uint32_t owner, bool by_resident,
                    string_list *path)
{
    string_list_add(path, "%s", ownership->roots.owners.items[owner].name);
    places_heaviest_path(&ownership->places, ownership->types, places_of_owner(owner), by_resident,
                         path);
}

enum match { MATCH_WHOLE, MATCH_SYMBOL, MATCH_PART, MATCH_NONE };

static enum match match_name(const char *name, const char *text)
{
    const char *bang = strchr(name, '!');
    if (strcmp(name, text) == 0)
        return MATCH_WHOLE;
    const char *end = ends_with(name, text) ? name + strlen(name) - strlen(text) : name;
    /* A Java field goes without its package, or its class too. */
    if ((bang && strcmp(bang + 1, text) == 0) || (!bang && end > name && strchr(".$", end[-1])))
        return MATCH_SYMBOL;
    return strcasestr(name, text) ? MATCH_PART : MATCH_NONE;
}

struct error *ownership_find_owner(const struct ownership *ownership, const char *text,
                                   uint32_t *owner)
{
    enum { MAX_LISTED = 8 };
    CLEANUP(string_list_deinit) string_list matches = {0};
    enum match best = MATCH_NONE;
    size_t count = 0;
    for (uint32_t i = 0; i < ownership->roots.owners.count; i++) {
        const char *name = ownership->roots.owners.items[i].name;
        enum match match = match_name(name, text);
        bool is_empty = !ownership_total(ownership, i)->bytes;
        if (match == MATCH_NONE || match > best || (match == MATCH_PART && is_empty) ||
            i == ownership->lost_owner)
            continue;
        if (match < best) {
            string_list_deinit(&matches);
            count = 0;
        }
        best = match;
        *owner = i;
        if (count++ < MAX_LISTED)
            string_list_add(&matches, "%s", name);
    }
    if (!count)
        return error_create(ERROR_FAILED, "no owner is named '%s'. `owners` lists them", text);
    AUTO_FREE char *list = string_list_join(&matches, ", ");
    if (count > 1)
        return error_create(ERROR_FAILED, "%zu owners match '%s': %s%s. Give more of the name",
                            count, text, list, count > MAX_LISTED ? ", ..." : "");
    return NULL;
}
