#include "inspector/analysis/growth.h"

#include "base/text.h"
#include "base/units.h"

static const char *stand_in_name(const struct finding *finding)
{
    if (finding->kind == KIND_MALLOC_USED)
        return finding->verdict == VERDICT_LOST ? "(lost)" : "(blocks with no known owner)";
    if (finding->kind == KIND_THREAD_STACK)
        return "(stacks kept for reuse)";
    return finding->kind == KIND_MALLOC_FREE ? "(retained by malloc)" : "(anonymous mappings)";
}

/* A table without a symbol is named by the words that are in use, and those change as it fills. */
static void split_off_words(struct growth_entry *entry)
{
    char *plus = strrchr(entry->name, '+'), *end;
    if (!plus || !starts_with(plus, "+0x"))
        return;
    struct range words = {strtoull(plus + 1, &end, 16), 0};
    words.end = starts_with(end, "..") ? strtoull(end + 2, &end, 16) : words.start + 8;
    if (!*end && words.start < words.end) {
        *plus = '\0';
        entry->words = words;
    }
}

static void add_finding(struct growth *growth, const struct finding *finding, int side)
{
    /* One file goes by its name, but the next snapshot may have ten of its kind. */
    bool is_path = finding->owner && finding->owner[0] == '/';
    struct growth_entry entry = {
        is_path ? text_pattern(finding->owner)
                : xstrdup(finding->owner ? finding->owner : stand_in_name(finding)),
        .verdict = finding->verdict};
    entry.bytes[side] = finding->bytes;
    entry.allocated_bytes[side] = finding->allocated_bytes;
    split_off_words(&entry);
    VECTOR_PUSH(&growth->entries, entry);
}

/* The findings are about to become entries, in their order. */
static void follow_blocks(struct growth *growth, const struct findings *findings,
                          const struct ownership *ownership, int side)
{
    CLEANUP(map_deinit) struct map by_subject = {0};
    for (size_t i = 0; i < findings->list.count; i++)
        map_put(&by_subject, findings->list.items[i].subject,
                (uint32_t)(growth->entries.count + i));
    size_t count = ownership->roots.owners.count;
    AUTO_FREE uint32_t *labels = xmalloc(count * sizeof *labels);
    for (size_t owner = 0; owner < count; owner++)
        labels[owner] = map_get(&by_subject, SUBJECT_OWNER(owner));
    (side == GROWTH_BEFORE ? handovers_begin : handovers_end)(&growth->handovers, ownership,
                                                              labels);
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
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++) {
        struct growth_entry entry = {xstrdup(memory_kind_name(kind)), .is_kind = true};
        entry.bytes[side] = model->regions->ledger[kind];
        VECTOR_PUSH(&growth->entries, entry);
    }
    const struct claims *claims = model->ownership ? model->ownership->claims : NULL;
    if (claims)
        VECTOR_EACH (warning, &claims->warnings)
            string_list_add(&growth->warnings, "%s%s", side == GROWTH_BEFORE ? "in the base: " : "",
                            *warning);
    growth->sides[side] = (struct growth_side){
        model->regions->resident_bytes, snapshot->taken, snapshot->pid, snapshot->has_residency,
        snapshot_is_approximate(snapshot) || model->heap->incomplete ||
            (claims && claims->has_scanned)};
    const string_list *lists[] = {&snapshot->warnings, &model->heap->warnings};
    for (size_t i = 0; i < ARRAY_SIZE(lists) && side == GROWTH_BEFORE; i++)
        VECTOR_EACH (warning, lists[i])
            string_list_add(&growth->warnings, "in the base: %s", *warning);
    return NULL;
}

static int compare_names(const void *left, const void *right)
{
    const struct growth_entry *first = left, *second = right;
    int order = COMPARE(second->is_kind, first->is_kind);
    if (!order)
        order = strcmp(first->name, second->name);
    return order ? order : range_compare(&first->words, &second->words);
}

static int compare_growth(const void *left, const void *right)
{
    const struct growth_entry *first = left, *second = right;
    int order = COMPARE(growth_of(second->bytes), growth_of(first->bytes));
    return order ? order : compare_names(left, right);
}

static bool is_same(const struct growth_entry *first, const struct growth_entry *second)
{
    return first->is_kind == second->is_kind && strcmp(first->name, second->name) == 0 &&
           first->words.start <= second->words.end && second->words.start <= first->words.end;
}

static bool absorb(struct growth_entry *entry, struct growth_entry *next)
{
    if (!is_same(entry, next))
        return false;
    entry->taken_over_bytes += next->taken_over_bytes;
    entry->words.end = MAX(entry->words.end, next->words.end);
    entry->verdict = next->bytes[GROWTH_AFTER] ? next->verdict : entry->verdict;
    for (int side = 0; side < 2; side++) {
        entry->bytes[side] += next->bytes[side];
        entry->allocated_bytes[side] += next->allocated_bytes[side];
    }
    free(next->name);
    return true;
}

/* A core has no names for its threads, so against a snapshot that has, all go together. */
static void drop_thread_names(struct growth *growth)
{
    static const char *const prefixes[] = {"stack of ", "thread-locals of "};
    VECTOR_EACH (entry, &growth->entries)
        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
            if (starts_with(entry->name, prefixes[i]))
                entry->name = reconcat(entry->name, prefixes[i], "*", NULL);
}

static void count_handovers(struct growth *growth)
{
    struct growth_entry *entries = growth->entries.items;
    VECTOR_EACH (sample, &growth->handovers)
        if (sample->from != MAP_ABSENT && sample->to != MAP_ABSENT &&
            !is_same(&entries[sample->from], &entries[sample->to]))
            entries[sample->to].taken_over_bytes += sample->bytes;
}

static void warn_of_handovers(struct growth *growth)
{
    enum { MAX_WARNINGS = 3 };
    int given = 0;
    VECTOR_EACH (entry, &growth->entries) {
        int64_t grown = growth_of(entry->allocated_bytes);
        int64_t taken = MIN((int64_t)entry->taken_over_bytes, grown);
        if (taken >= (int64_t)MIB && taken >= grown / 4 && given++ < MAX_WARNINGS)
            string_list_add(&growth->warnings,
                            "about %s of the growth of %s is no new memory: another owner had "
                            "these blocks in the base. The growth by kind is not affected",
                            units_size((uint64_t)taken).text, entry->name);
    }
}

void growth_finish(struct growth *growth)
{
    if (growth->sides[GROWTH_BEFORE].has_residency != growth->sides[GROWTH_AFTER].has_residency)
        drop_thread_names(growth);
    count_handovers(growth);
    VECTOR_SORT(&growth->entries, compare_names);
    struct growth_entry *entries = growth->entries.items;
    size_t kept = 0;
    for (size_t i = 0, count = growth->entries.count; i < count;) {
        struct growth_entry entry = entries[i++];
        while (i < count && absorb(&entry, &entries[i]))
            i++;
        char *name = entry.name;
        if (range_size(entry.words) > 8)
            entry.name = format_text("%s+0x%" PRIx64 "..0x%" PRIx64, name, entry.words.start,
                                     entry.words.end);
        else
            entry.name = range_size(entry.words)
                             ? format_text("%s+0x%" PRIx64, name, entry.words.start)
                             : xstrdup(name);
        free(name);
        if (growth_of(entry.bytes) || growth_of(entry.allocated_bytes))
            entries[kept++] = entry;
        else
            free(entry.name);
    }
    growth->entries.count = kept;
    VECTOR_SORT(&growth->entries, compare_growth);
    warn_of_handovers(growth);
    if (growth->sides[GROWTH_BEFORE].has_residency != growth->sides[GROWTH_AFTER].has_residency)
        string_list_add(&growth->warnings,
                        "one side is a core, which does not tell what was resident, so mapped "
                        "files and pages of zeros differ for that reason alone");
}

void growth_deinit(struct growth *growth)
{
    VECTOR_EACH (entry, &growth->entries)
        free(entry->name);
    VECTOR_DEINIT(&growth->entries);
    VECTOR_DEINIT(&growth->handovers);
    string_list_deinit(&growth->warnings);
}
