#include "inspector/findings/growth.h"

#include "base/text.h"
#include "base/units.h"
#include "inspector/findings/objects.h"

static void add_finding(struct growth *growth, const struct finding *finding, int side)
{
    struct identity owner = finding->owner;
    /* One file is known by its name, but the next snapshot may have ten with numbered names. */
    bool is_files = owner.kind == IDENTITY_FILES || owner.kind == IDENTITY_DELETED_FILES;
    AUTO_FREE char *pattern = is_files ? text_pattern(owner.name) : NULL;
    owner.name = is_files ? pattern : owner.name;
    struct growth_entry entry = {.owner = identity_copy(&owner),
                                 .verdict = finding->verdict,
                                 .is_outside = finding->outside};
    entry.bytes[side] = finding->bytes;
    entry.allocated_bytes[side] = finding->allocated_bytes;
    VECTOR_PUSH(&growth->entries, entry);
}

/* The findings are about to become entries, in their order. */
static void follow_blocks(struct growth *growth, const struct findings *findings,
                          const struct ownership *ownership, int side)
{
    size_t size = ownership->roots.owners.count * sizeof(uint32_t);
    AUTO_FREE uint32_t *labels = memset(xmalloc(size), 0xff, size);
    for (size_t i = 0; i < findings->list.count; i++)
        if (findings->list.items[i].root && !findings->list.items[i].group)
            labels[findings->list.items[i].root - ownership->roots.owners.items] =
                (uint32_t)(growth->entries.count + i);
    (side == GROWTH_BEFORE ? owner_changes_begin : owner_changes_end)(&growth->owner_changes,
                                                                      ownership, labels);
}

static void add_types(struct growth *growth, const struct ownership *ownership, int side)
{
    object_group_list types = {0};
    objects_count_types(ownership, NULL, &types);
    VECTOR_EACH (type, &types) {
        struct growth_entry entry = {GROWTH_OF_TYPE,
                                     .owner = {IDENTITY_MANAGED, .name = xstrdup(type->type)}};
        entry.bytes[side] = type->bytes;
        entry.objects[side] = type->objects;
        VECTOR_PUSH(&growth->entries, entry);
    }
    VECTOR_DEINIT(&types);
}

void growth_add_outside(struct growth *growth, const struct outside *outside,
                        struct cgroup_sample cgroup, int side)
{
    growth->sides[side].has_outside = outside->is_known;
    growth->sides[side].cgroup = cgroup;
    for (enum outside_kind kind = 0; kind < OUTSIDE_OBJECT_KINDS; kind++) {
        struct growth_entry entry = {GROWTH_OF_KIND, .is_outside = true, .outside_kind = kind};
        entry.bytes[side] = outside_total(outside, kind);
        growth->sides[side].outside_bytes += entry.bytes[side];
        VECTOR_PUSH(&growth->entries, entry);
    }
}

struct error *growth_add(struct growth *growth, struct model *model, int side)
{
    const struct snapshot *snapshot = model->snapshot;
    TRY(model_require(model, MODEL_OWNERSHIP));
    CLEANUP(findings_deinit) struct findings findings;
    TRY(findings_init(&findings, model));
    if (model->ownership &&
        (side == GROWTH_BEFORE || snapshot->pid == growth->sides[GROWTH_BEFORE].pid))
        follow_blocks(growth, &findings, model->ownership, side);
    VECTOR_EACH (finding, &findings.list)
        add_finding(growth, finding, side);
    bool has_objects = objects_usage(model->ownership).is_known;
    if (has_objects)
        add_types(growth, model->ownership, side);
    bool has_fields = !has_objects && model->ownership && model->ownership->plans;
    if (has_fields)
        TRY(growth_add_typed(growth, model, side));
    uint64_t ledger[KIND_COUNT];
    model_ledger(model, ledger);
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++) {
        struct growth_entry entry = {GROWTH_OF_KIND, .kind = kind};
        entry.bytes[side] = ledger[kind];
        VECTOR_PUSH(&growth->entries, entry);
    }
    const unsigned topics = TOPIC_SNAPSHOT | TOPIC_HEAP | TOPIC_POINTERS;
    const char *path = snapshot->executable_path;
    growth->sides[side] =
        (struct growth_side){model->regions->resident_bytes,
                             snapshot->taken,
                             snapshot->pid,
                             xstrdup(path ? lbasename(path) : snapshot->name),
                             snapshot->has_residency,
                             doubts_make_approximate(&model->doubts, topics | TOPIC_OWNERS),
                             snapshot->scope == SCOPE_ALL,
                             !model->heap->failure,
                             model->known.has_recorded,
                             .has_objects = has_objects,
                             .has_fields = has_fields};
    growth_add_outside(growth, &snapshot->outside,
                       cgroup_sample(&snapshot->cgroup, snapshot->taken), side);
    doubts_warn(&model->doubts, side == GROWTH_BEFORE ? topics | TOPIC_LEDGER : TOPIC_POINTERS,
                side == GROWTH_BEFORE ? "in the base: " : "", &growth->warnings);
    return NULL;
}

char *growth_name(const struct growth_entry *entry)
{
    if (entry->key == GROWTH_OF_FIELD)
        return xstrdup(entry->owner.name);
    if (entry->key == GROWTH_OF_KIND && entry->is_outside)
        return xstrdup(outside_kind_name(entry->outside_kind));
    return entry->key == GROWTH_OF_KIND ? xstrdup(memory_kind_name(entry->kind))
                                        : identity_name(&entry->owner);
}

static int compare_identities(const void *left, const void *right)
{
    const struct growth_entry *first = left, *second = right;
    int order = COMPARE(second->key, first->key);
    order = order ? order : COMPARE(first->kind, second->kind);
    order = order ? order : COMPARE(first->is_outside, second->is_outside);
    order = order ? order : COMPARE(first->outside_kind, second->outside_kind);
    return order ? order : identity_compare(&first->owner, &second->owner);
}

/* Garbage and free space swing with each collection, whether or not anything leaks. */
static bool is_unused_heap(const struct growth_entry *entry)
{
    return entry->owner.kind == IDENTITY_GARBAGE || entry->owner.kind == IDENTITY_FREE_SPACE;
}

static int compare_growth(const void *left, const void *right)
{
    const struct growth_entry *first = left, *second = right;
    int order = COMPARE(is_unused_heap(first), is_unused_heap(second));
    order = order ? order : COMPARE(growth_of(second->bytes), growth_of(first->bytes));
    order = order ? order : COMPARE(second->key, first->key);
    if (order)
        return order;
    AUTO_FREE char *first_name = growth_name(first), *second_name = growth_name(second);
    return strcmp(first_name, second_name);
}

/* A table without a symbol is known by the words that are in use, and those change as it fills. */
static bool is_same(const struct growth_entry *first, const struct growth_entry *second)
{
    return first->key == second->key && first->kind == second->kind &&
           first->is_outside == second->is_outside && first->outside_kind == second->outside_kind &&
           identity_compare_names(&first->owner, &second->owner) == 0 &&
           first->owner.words.start <= second->owner.words.end &&
           second->owner.words.start <= first->owner.words.end;
}

static bool absorb(struct growth_entry *entry, struct growth_entry *next)
{
    if (!is_same(entry, next))
        return false;
    entry->taken_over_bytes += next->taken_over_bytes;
    entry->owner.words.end = MAX(entry->owner.words.end, next->owner.words.end);
    entry->verdict = next->bytes[GROWTH_AFTER] ? next->verdict : entry->verdict;
    for (int side = 0; side < 2; side++) {
        entry->bytes[side] += next->bytes[side];
        entry->allocated_bytes[side] += next->allocated_bytes[side];
        entry->objects[side] += next->objects[side];
    }
    identity_deinit(&next->owner);
    return true;
}

/* A core has no thread names. If the other side has names, all threads count as one group. */
static void drop_thread_names(struct growth *growth)
{
    VECTOR_EACH (entry, &growth->entries) {
        struct identity *owner = &entry->owner;
        if (owner->kind == IDENTITY_STACKS || owner->kind == IDENTITY_THREAD_LOCALS) {
            identity_deinit(owner);
            *owner = (struct identity){owner->kind, .name = xstrdup("*")};
        }
    }
}

static void count_owner_changes(struct growth *growth)
{
    struct growth_entry *entries = growth->entries.items;
    VECTOR_EACH (sample, &growth->owner_changes)
        if (sample->from != MAP_ABSENT && sample->to != MAP_ABSENT &&
            !is_same(&entries[sample->from], &entries[sample->to]))
            entries[sample->to].taken_over_bytes += sample->bytes;
}

static void warn_of_owner_changes(struct growth *growth)
{
    enum { MAX_WARNINGS = 3 };
    int given = 0;
    VECTOR_EACH (entry, &growth->entries) {
        int64_t grown = growth_of(entry->allocated_bytes);
        int64_t taken = MIN((int64_t)entry->taken_over_bytes, grown);
        AUTO_FREE char *name = growth_name(entry);
        if (taken >= (int64_t)MIB && taken >= grown / 4 && given++ < MAX_WARNINGS)
            string_list_add(&growth->warnings,
                            "about %s of the growth of %s is not new memory: another owner had "
                            "these blocks in the base. The growth by kind is not affected",
                            units_size((uint64_t)taken).text, name);
    }
}

static void check_sides(struct growth *growth)
{
    const struct growth_side *before = &growth->sides[GROWTH_BEFORE],
                             *after = &growth->sides[GROWTH_AFTER];
    growth->is_comparable = before->is_copied && after->is_copied &&
                            before->is_walked == after->is_walked &&
                            before->has_recorded_blocks == after->has_recorded_blocks;
    if (!growth->is_comparable)
        string_list_add(&growth->warnings,
                        "only the totals can be compared, because the %s of the %s could not be %s",
                        before->is_copied && after->is_copied ? "heap" : "memory",
                        !before->is_copied || (after->is_copied && !before->is_walked)
                            ? "base"
                            : "later snapshot",
                        before->is_copied && after->is_copied ? "walked" : "copied");
    if (growth->is_comparable && before->has_objects != after->has_objects)
        string_list_add(&growth->warnings,
                        "only the kinds of memory can be compared, because the objects of the %s "
                        "could not be followed",
                        after->has_objects ? "base" : "later snapshot");
    if (strcmp(before->program, after->program) != 0)
        string_list_add(&growth->warnings,
                        "the base is of another program: it is of %s, and the target is %s. Their "
                        "differences are not growth",
                        before->program, after->program);
}

void growth_finish(struct growth *growth)
{
    check_sides(growth);
    if (growth->sides[GROWTH_BEFORE].has_residency != growth->sides[GROWTH_AFTER].has_residency)
        drop_thread_names(growth);
    count_owner_changes(growth);
    VECTOR_SORT(&growth->entries, compare_identities);
    struct growth_entry *entries = growth->entries.items;
    size_t kept = 0;
    bool has_owners =
        growth->sides[GROWTH_BEFORE].has_objects == growth->sides[GROWTH_AFTER].has_objects;
    bool has_fields =
        growth->sides[GROWTH_BEFORE].has_fields && growth->sides[GROWTH_AFTER].has_fields;
    for (size_t i = 0, count = growth->entries.count; i < count;) {
        struct growth_entry entry = entries[i++];
        while (i < count && absorb(&entry, &entries[i]))
            i++;
        /* The rows by kind already show the memory that no finding of an owner has. */
        bool is_shown =
            entry.is_outside
                ? growth_has_outside(growth) &&
                      (growth->is_comparable || llabs(growth_of(entry.bytes)) >= (int64_t)MIB)
                : growth->is_comparable && entry.owner.kind != IDENTITY_REST &&
                      (has_owners || entry.key == GROWTH_OF_KIND) &&
                      (has_fields || entry.key < GROWTH_OF_FIELD);
        if (is_shown && (growth_of(entry.bytes) || growth_of(entry.allocated_bytes)))
            entries[kept++] = entry;
        else
            identity_deinit(&entry.owner);
    }
    growth->entries.count = kept;
    VECTOR_SORT(&growth->entries, compare_growth);
    warn_of_owner_changes(growth);
    if (growth->sides[GROWTH_BEFORE].has_residency != growth->sides[GROWTH_AFTER].has_residency)
        string_list_add(&growth->warnings,
                        "one side is a core, which does not tell what was resident, so mapped "
                        "files and pages of zeros differ for that reason alone");
}

void growth_deinit(struct growth *growth)
{
    VECTOR_EACH (entry, &growth->entries)
        identity_deinit(&entry->owner);
    free(growth->sides[GROWTH_BEFORE].program);
    free(growth->sides[GROWTH_AFTER].program);
    VECTOR_DEINIT(&growth->entries);
    VECTOR_DEINIT(&growth->owner_changes);
    string_list_deinit(&growth->warnings);
}
