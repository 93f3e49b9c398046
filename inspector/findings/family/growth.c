#include "inspector/findings/family/growth.h"

#include "base/text.h"

/* Files go by their pattern, as they do for one process. The caller deinitializes it. */
static struct identity identify(const struct summed_finding *sum)
{
    struct identity owner = sum->owner;
    bool is_files = owner.kind == IDENTITY_FILES || owner.kind == IDENTITY_DELETED_FILES;
    AUTO_FREE char *pattern = is_files ? text_pattern(owner.name) : NULL;
    owner.name = is_files ? pattern : owner.name;
    return identity_copy(&owner);
}

/* As for one process, a field has the untyped blocks below it too. ABOVE is the path of fields to
 * the step, or NULL. Returns the bytes that no field has taken yet. */
// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
static uint64_t add_fields(struct growth *growth, const struct summed_step *steps,
                           const struct summed_step *step, const char *owner, const char *above,
                           int side)
{
    AUTO_FREE char *name =
        step->field ? concat(above ? above : "", above ? " > " : "", step->field, NULL) : NULL;
    const char *path = name ? name : above || !step->depth ? above : owner;
    uint64_t bytes = step->own.resident_bytes - MIN(step->own.resident_bytes, step->own.file_bytes);
    for (uint32_t child = step->first_child; child; child = steps[child].next_sibling)
        bytes += add_fields(growth, steps, &steps[child], owner, path, side);
    if (!name)
        return bytes;
    struct growth_entry entry = {
        GROWTH_OF_FIELD, .owner = {IDENTITY_MANAGED, xstrdup(owner), .name = xstrdup(name)}};
    entry.bytes[side] = bytes;
    VECTOR_PUSH(&growth->entries, entry);
    return 0;
}

void family_add_to_growth(struct growth *growth, const struct family *family, int side)
{
    VECTOR_EACH (sum, &family->findings.list) {
        struct growth_entry entry = {
            .owner = identify(sum), .verdict = sum->verdict, .is_outside = sum->outside};
        entry.bytes[side] = sum->bytes;
        entry.allocated_bytes[side] = sum->allocated_bytes;
        VECTOR_PUSH(&growth->entries, entry);
    }
    const struct summed_step *steps = family->paths.list.items;
    for (uint32_t at = steps[0].first_child; at; at = steps[at].next_sibling) {
        AUTO_FREE char *owner = identity_name(&steps[at].owner);
        add_fields(growth, steps, &steps[at], owner, NULL, side);
    }
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++) {
        struct growth_entry entry = {GROWTH_OF_KIND, .kind = kind};
        entry.bytes[side] = family->ledger[kind];
        VECTOR_PUSH(&growth->entries, entry);
    }
    const unsigned topics = TOPIC_SNAPSHOT | TOPIC_HEAP | TOPIC_POINTERS | TOPIC_LEDGER;
    CLEANUP(string_list_deinit) string_list warnings = {0};
    growth->sides[side] = (struct growth_side){
        family->bytes,
        family->taken,
        family->target,
        xstrdup(""),
        .has_residency = true,
        .is_approximate = family_warn(family, topics | TOPIC_OWNERS, &warnings),
        .is_copied = true,
        .has_fields = true};
    growth_add_outside(growth, &family->outside.all, cgroup_sample(&family->cgroup, family->taken),
                       side);
    for (size_t i = 0; side == GROWTH_BEFORE && i < warnings.count; i++)
        string_list_add(&growth->warnings, "at the start: %s", warnings.items[i]);
}

/* Adds SIGN times each process's bytes of the owner to CHANGES, which NUMBERS indexes by pid. */
static void add_changes(const struct family *family, const struct identity *wanted,
                        const struct map *numbers, int64_t sign, int64_t *changes)
{
    VECTOR_EACH (sum, &family->findings.list) {
        if (sum->owner.kind != wanted->kind || sum->owner.words.start > wanted->words.end ||
            wanted->words.start > sum->owner.words.end)
            continue;
        CLEANUP(identity_deinit) struct identity owner = identify(sum);
        for (size_t i = 0; !identity_compare_names(&owner, wanted) && i < sum->portions.count;
             i++) {
            const struct portion *portion = &sum->portions.items[i];
            uint32_t number =
                map_get(numbers, (uint64_t)family->members.items[portion->member].pid);
            if (number != MAP_ABSENT)
                changes[number] += sign * (int64_t)portion->bytes;
        }
    }
}

void family_find_growers(const struct family *before, const struct family *after,
                         const struct growth_entry *entry, portion_list *out)
{
    CLEANUP(map_deinit) struct map numbers = {0};
    AUTO_FREE int64_t *changes = xcalloc(after->members.count, sizeof *changes);
    for (uint32_t i = 0; i < after->members.count; i++)
        map_put(&numbers, (uint64_t)after->members.items[i].pid, i);
    add_changes(before, &entry->owner, &numbers, -1, changes);
    add_changes(after, &entry->owner, &numbers, 1, changes);
    for (uint32_t i = 0; i < after->members.count; i++)
        if (changes[i] > 0)
            portions_add(out, i, (uint64_t)changes[i]);
}
