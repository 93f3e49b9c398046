#include "inspector/findings/family/sum_outside.h"

static void add_files(struct outside *all, const outside_file_list *files)
{
    VECTOR_EACH (file, files) {
        bool is_known = false;
        VECTOR_EACH (known, &all->open_files)
            is_known |= strcmp(known->name, file->name) == 0;
        if (!is_known)
            outside_keep_file(all, &all->open_files, *file);
    }
}

void summed_outside_add(struct summed_outside *sums, uint32_t member, const struct outside *outside,
                        const mapping_list *mappings, const range_list *repeated)
{
    size_t first = sums->all.objects.count;
    VECTOR_EACH (object, &outside->objects) {
        outside_add(&sums->all, *object);
        struct holding holding = {*object, member};
        holding.object.name = NULL;
        VECTOR_PUSH(&sums->holdings, holding);
    }
    VECTOR_EACH (mapping, mappings) {
        uint64_t bytes =
            mapping->inode || mapping->shared ? range_list_overlap(repeated, mapping->range) : 0;
        struct outside_object key = {.inode = mapping->inode};
        for (key.kind = 0; bytes && outside_kind_is_tmpfs(key.kind); key.kind++) {
            if ((key.kind == OUTSIDE_SYSTEM_V) != starts_with(mapping->path, "/SYSV"))
                continue;
            key.device = key.kind == OUTSIDE_SYSTEM_V ? 0 : mapping->device;
            struct outside_object *object =
                outside->objects.count
                    ? bsearch(&key, sums->all.objects.items + first, outside->objects.count,
                              sizeof key, outside_compare_keys)
                    : NULL;
            if (object)
                object->mapped_bytes -= MIN(object->mapped_bytes, bytes);
        }
    }
    add_files(&sums->all, &outside->open_files);
    sums->all.is_known |= outside->is_known;
    sums->all.unmeasured_sockets += outside->unmeasured_sockets;
    sums->all.unmeasured_pipes += outside->unmeasured_pipes;
}

/* The holdings of OBJECT, which lie side by side in the order of their members. */
static const struct holding *find_holdings(const struct summed_outside *sums,
                                           const struct outside_object *object, size_t *count)
{
    const struct holding *all = sums->holdings.items, *end = all + sums->holdings.count;
    const struct holding *first =
        bsearch(object, all, sums->holdings.count, sizeof *all, outside_compare_keys);
    while (first && first > all && !outside_compare_keys(first - 1, object))
        first--;
    for (*count = 0;
         first && first + *count < end && !outside_compare_keys(first + *count, object);)
        ++*count;
    return first;
}

static int compare_members(const void *left, const void *right)
{
    return COMPARE(((const struct portion *)left)->member, ((const struct portion *)right)->member);
}

static void find_portions(const struct summed_outside *sums, const struct outside_group *group,
                          portion_list *out)
{
    portion_list each = {0};
    VECTOR_EACH (place, &group->objects) {
        struct outside_object *object = &sums->all.objects.items[*place];
        size_t count;
        const struct holding *holdings = find_holdings(sums, object, &count);
        uint64_t bytes = outside_object_bytes(object);
        for (size_t i = 0; i < count; i++)
            VECTOR_PUSH(&each, (struct portion){holdings[i].member, i ? 0 : bytes,
                                                !i && count > 1 ? bytes : 0});
    }
    VECTOR_SORT(&each, compare_members);
    VECTOR_EACH (portion, &each) {
        portions_add(out, portion->member, portion->bytes);
        out->items[out->count - 1].passed_on_bytes += portion->passed_on_bytes;
    }
    VECTOR_DEINIT(&each);
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A descriptor means something only in its own process. */
static void keep_descriptors_of(const struct summed_outside *sums, struct outside_group *group,
                                uint32_t member)
{
    const struct outside_object *largest = NULL;
    group->descriptors.count = 0;
    VECTOR_EACH (place, &group->objects) {
        struct outside_object *object = &sums->all.objects.items[*place];
        size_t count;
        const struct holding *holdings = find_holdings(sums, object, &count);
        for (const struct holding *at = holdings; count && at < holdings + count; at++) {
            if (at->member != member)
                continue;
            if (at->object.descriptor != NO_DESCRIPTOR)
                VECTOR_PUSH(&group->descriptors, (uint64_t)at->object.descriptor);
            object->descriptor = at->object.descriptor;
            if (!largest || outside_object_bytes(object) > outside_object_bytes(largest))
                largest = object;
        }
    }
    VECTOR_SORT(&group->descriptors, compare_numbers);
    group->largest = largest ? largest : group->largest;
}

void summed_outside_finish(struct summed_outside *sums, struct summed_findings *findings)
{
    VECTOR_SORT(&sums->holdings, outside_compare_keys);
    outside_groups_find(&sums->subject, &sums->groups);
    VECTOR_EACH (group, &sums->groups) {
        portion_list portions = {0};
        find_portions(sums, group, &portions);
        uint32_t example = portions.count ? portions_largest(&portions)->member : 0;
        keep_descriptors_of(sums, group, example);
        const struct finding finding = findings_describe_outside(group);
        VECTOR_PUSH(&findings->list,
                    (struct summed_finding){
                        (uint32_t)findings->list.count, CAUSE_OUTSIDE, finding.verdict,
                        .owner = finding.owner, .path = finding.path, .bytes = finding.bytes,
                        .allocated_bytes = finding.bytes, .count = finding.count,
                        .portions = portions, .example = example, .outside = group});
    }
}

void summed_outside_deinit(struct summed_outside *sums)
{
    outside_groups_deinit(&sums->groups);
    outside_deinit(&sums->all);
    VECTOR_DEINIT(&sums->holdings);
}
