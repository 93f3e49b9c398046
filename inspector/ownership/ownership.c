#include "inspector/ownership/ownership.h"

#include "base/text.h"
#include "base/units.h"
#include "inspector/ownership/typed/library.h"

/* A thread that points at one buffer of a pool is just using it, or has a stale word. */
static bool is_passing(const struct ownership *ownership, const struct rivalry *rivalry)
{
    const struct owner *rival = &ownership->roots.owners.items[rivalry->rival];
    return rivalry->nodes == 1 && rival->is_managed && rival->managed_root == MANAGED_THREAD;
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

uint32_t ownership_type_of(const struct ownership *ownership, struct types *types,
                           struct cursor *cursor, const struct block *block)
{
    uint32_t type = types_of_block(types, cursor, block->range);
    if (type >= TYPE_FIRST_CLASS || !ownership)
        return type;
    const struct block_type *stated = ownership_block_type(ownership, block->number);
    if (stated && (stated->size > 1 || type != TYPE_STRING))
        return stated->name;
    if (!ownership->claims)
        return type;
    const struct path_step *path_step =
        &ownership->path_tree.list.items[ownership->links[block->number].path_step];
    uint32_t managed = path_step->owner == ownership->lost_owner
                           ? map_get(&ownership->claims->dropped, block->number)
                           : path_step->holder_type;
    return managed == MAP_ABSENT || managed == TYPE_NONE ? type : managed;
}

void ownership_forget_lost(struct ownership *ownership)
{
    for (uint32_t node = 0; node < ownership->graph.heap->block_count; node++)
        if (ownership->links[node].path_step &&
            ownership_owner_of(ownership, node) == ownership->lost_owner)
            ownership->links[node] = (struct link){0};
    VECTOR_EACH (path_step, &ownership->path_tree.list)
        if (path_step->owner == ownership->lost_owner)
            path_step->own = (struct tally){0};
}

// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
bool ownership_path_to(const struct ownership *ownership, uint32_t number, string_list *path)
{
    const struct path_step *step = &ownership->path_tree.list.items[number];
    const struct owner *owner = &ownership->roots.owners.items[step->owner];
    bool is_weak = step->depth && ownership_path_to(ownership, step->key.parent, path);
    VECTOR_PUSH(path, step->depth ? path_tree_label(&ownership->path_tree, step, ownership->types)
                                  : identity_label(&owner->identity, &owner->threads));
    return is_weak || (step->key.weak && step->key.field != FIELD_TAGGED);
}

void ownership_heaviest_path(const struct ownership *ownership, uint32_t owner, string_list *path)
{
    uint32_t last = path_tree_follow_heaviest(&ownership->path_tree, path_tree_root_of(owner),
                                              false, ownership_total(ownership, owner)->bytes);
    ownership_path_to(ownership, last, path);
}

static bool is_managed(const struct ownership *ownership, const struct path_step *step)
{
    return step->depth ? !step->native_depth && !step->is_typed
                       : ownership->roots.owners.items[step->owner].is_managed;
}

const char *ownership_step_language(const struct ownership *ownership, const struct path_step *step)
{
    return is_managed(ownership, step)
               ? ownership->references.regions->managed->runtime->language_key
               : "native";
}

char *ownership_step_type(const struct ownership *ownership, const struct path_step *step)
{
    struct debug_info *info = ownership->graph.heap->snapshot->modules.debug_info;
    if (step->is_typed)
        return library_name(info, debug_type_at(info, step->typed.declared));
    const char *name = types_name(ownership->types,
                                  is_managed(ownership, step) ? step->holder_type : step->key.type);
    return name ? xstrdup(name) : NULL;
}

enum owner_match ownership_match_name(const char *name, const char *text)
{
    const char *bang = strchr(name, '!');
    if (strcmp(name, text) == 0)
        return MATCH_WHOLE;
    const char *end = ends_with(name, text) ? name + strlen(name) - strlen(text) : name;
    /* A static field may be given without its package, or without its class too. */
    if ((bang && strcmp(bang + 1, text) == 0) || (!bang && end > name && strchr(".$", end[-1])))
        return MATCH_SYMBOL;
    /* A variable may be given without its file. */
    if (starts_with(name, text) && starts_with(name + strlen(text), " in "))
        return MATCH_SYMBOL;
    return strcasestr(name, text) ? MATCH_PART : MATCH_NONE;
}

static enum owner_match match_owner(const struct owner *owner, const char *text)
{
    AUTO_FREE char *label = identity_label(&owner->identity, &owner->threads);
    AUTO_FREE char *printed = text_printable(owner->name);
    return strcmp(label, text) == 0 || strcmp(printed, text) == 0 ? MATCH_WHOLE
           : owner->variable && strcmp(owner->variable, text) == 0
               ? MATCH_SYMBOL
               : ownership_match_name(owner->name, text);
}

bool ownership_has_owner_named(const struct ownership *ownership, const char *text)
{
    for (uint32_t i = 0; i < ownership->roots.owners.count; i++)
        if (i != ownership->lost_owner && ownership_total(ownership, i)->bytes &&
            match_owner(&ownership->roots.owners.items[i], text) <= MATCH_SYMBOL)
            return true;
    return false;
}

bool owner_matches_add(struct owner_matches *matches, enum owner_match match, const char *name)
{
    enum { MAX_LISTED = 8 };
    if (match == MATCH_NONE || (matches->count && match > matches->best))
        return false;
    if (match < matches->best) {
        string_list_deinit(&matches->names);
        matches->count = 0;
    }
    matches->best = match;
    if (matches->count++ < MAX_LISTED)
        string_list_add(&matches->names, "%s", name);
    return true;
}

struct error *owner_matches_check(const struct owner_matches *matches, const char *text)
{
    if (!matches->count)
        return error_create(ERROR_FAILED, "no owner is named '%s'. `owners` lists them", text);
    if (matches->count == 1)
        return NULL;
    AUTO_FREE char *list = string_list_join(&matches->names, ", ");
    return error_create(ERROR_FAILED, "%zu owners match '%s': %s%s. Give more of the name",
                        matches->count, text, list,
                        matches->count > matches->names.count ? ", ..." : "");
}

void owner_matches_deinit(struct owner_matches *matches)
{
    string_list_deinit(&matches->names);
}

struct error *ownership_find_owner(const struct ownership *ownership, const char *text,
                                   uint32_t *owner)
{
    CLEANUP(owner_matches_deinit) struct owner_matches matches = {0};
    for (uint32_t i = 0; i < ownership->roots.owners.count; i++) {
        enum owner_match match = match_owner(&ownership->roots.owners.items[i], text);
        bool is_empty = !ownership_total(ownership, i)->bytes;
        if (i != ownership->lost_owner && !(match == MATCH_PART && is_empty) &&
            owner_matches_add(&matches, match, ownership->roots.owners.items[i].name))
            *owner = i;
    }
    return owner_matches_check(&matches, text);
}
