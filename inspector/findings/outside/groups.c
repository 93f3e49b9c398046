#include "inspector/findings/outside/groups.h"

#include "base/text.h"

#define NOTABLE_BYTES (256 * KIB)

static bool is_queue(const struct outside_object *object)
{
    return object->kind == OUTSIDE_SOCKET || object->kind == OUTSIDE_PIPE;
}

/* A port or a peer is known by its number. In other names, numbers only count the objects. */
static char *narrow_pattern(const struct outside_object *object)
{
    bool keeps_numbers = object->is_network || object->kind == OUTSIDE_SYSTEM_V;
    return keeps_numbers ? xstrdup(object->name) : text_pattern(object->name);
}

/* For many names with no pattern: the directory, or else the kind of name. */
static char *wide_pattern(const struct outside_object *object)
{
    const char *name = object->name, *end = strrchr(name, '/');
    if (object->kind == OUTSIDE_MEMFD)
        return xstrdup("memfd:*");
    if (!end && (is_queue(object) || object->kind == OUTSIDE_SYSTEM_V))
        end = strrchr(name, ' ');
    AUTO_FREE char *start = xstrndup(name, end ? (size_t)(end + 1 - name) : 0);
    AUTO_FREE char *pattern = text_pattern(start);
    return concat(pattern, "*", NULL);
}

struct tally_of_name {
    uint64_t bytes, patterns;
};

struct tallies {
    struct names keys;
    VECTOR(struct tally_of_name) list;
};

/* Objects that need different advice never share a group. */
static uint32_t number_of(struct names *keys, const struct outside_object *object,
                          const char *pattern)
{
    AUTO_FREE char *key =
        format_text("%d%d%d %s", object->kind, object->is_deleted, object->is_loose, pattern);
    return names_intern(keys, key);
}

static struct tally_of_name *tally_of(struct tallies *tallies, const struct outside_object *object,
                                      const char *pattern)
{
    uint32_t number = number_of(&tallies->keys, object, pattern);
    if (number == tallies->list.count)
        VECTOR_PUSH(&tallies->list, (struct tally_of_name){0});
    return &tallies->list.items[number];
}

static void tallies_deinit(struct tallies *tallies)
{
    names_deinit(&tallies->keys);
    VECTOR_DEINIT(&tallies->list);
}

static void join(struct outside_group *group, const struct outside_object *object, size_t place)
{
    VECTOR_PUSH(&group->objects, place);
    uint64_t bytes = outside_object_bytes(object);
    group->is_uniform &= strcmp(group->largest->name, object->name) == 0;
    group->largest = bytes > outside_object_bytes(group->largest) ? object : group->largest;
    group->bytes += bytes;
    group->count++;
    group->unsent_bytes += object->is_unsent ? bytes : 0;
    group->mapped_count += object->is_mapped;
    if (object->descriptor != NO_DESCRIPTOR)
        VECTOR_PUSH(&group->descriptors, (uint64_t)object->descriptor);
}

static bool are_named_alike(const struct outside_object *first, const struct outside_object *second)
{
    return first->name == second->name && first->kind == second->kind &&
           first->is_deleted == second->is_deleted && first->is_loose == second->is_loose;
}

static void group_objects(const struct outside *outside, outside_group_list *out)
{
    enum { MAX_PATTERNS = 8 };
    CLEANUP(tallies_deinit) struct tallies narrows = {0}, wides = {0};
    CLEANUP(names_deinit) struct names keys = {0};
    const struct outside_object *objects = outside->objects.items;
    for (int is_second_pass = 0; is_second_pass <= 1; is_second_pass++) {
        /* Thousands of sockets in a row have one name, whose patterns are made only once. */
        for (size_t first = 0, end = 0; first < outside->objects.count; first = end) {
            const struct outside_object *object = &objects[first];
            uint64_t bytes = 0;
            while (end < outside->objects.count && are_named_alike(object, &objects[end]))
                bytes += outside_object_bytes(&objects[end++]);
            if (!bytes)
                continue;
            AUTO_FREE char *narrow = narrow_pattern(object), *wide = wide_pattern(object);
            struct tally_of_name *own = tally_of(&narrows, object, narrow),
                                 *all = tally_of(&wides, object, wide);
            if (!is_second_pass) {
                all->patterns += !own->bytes;
                all->bytes += bytes;
                own->bytes += bytes;
                continue;
            }
            const char *pattern =
                all->patterns > MAX_PATTERNS && own->bytes < all->bytes / 4 ? wide : narrow;
            uint32_t number = number_of(&keys, object, pattern);
            if (number == out->count)
                VECTOR_PUSH(out, (struct outside_group){object->kind, false, xstrdup(pattern), true,
                                                        .largest = object});
            for (size_t i = first; i < end; i++)
                if (outside_object_bytes(&objects[i]))
                    join(&out->items[number], &objects[i], i);
        }
    }
}

/* Page tables normally take 1/512 of the memory that they map. */
static bool is_notable(const struct outside_group *group, const struct outside_subject *subject)
{
    if (group->kind == OUTSIDE_PAGE_TABLES)
        return group->bytes >=
               MAX(MIB, subject->resident_bytes / 50) + subject->scattered_bytes / 20;
    return group->bytes >= NOTABLE_BYTES;
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void sort_descriptors(number_list *descriptors)
{
    size_t kept = 0;
    VECTOR_SORT(descriptors, compare_numbers);
    VECTOR_EACH (descriptor, descriptors)
        if (!kept || descriptors->items[kept - 1] != *descriptor)
            descriptors->items[kept++] = *descriptor;
    descriptors->count = kept;
}

static void group_deinit(struct outside_group *group)
{
    free(group->pattern);
    VECTOR_DEINIT(&group->objects);
    VECTOR_DEINIT(&group->descriptors);
}

void outside_groups_find(const struct outside_subject *subject, outside_group_list *out)
{
    *out = (outside_group_list){0};
    group_objects(subject->outside, out);
    size_t kept = 0;
    VECTOR_EACH (group, out) {
        sort_descriptors(&group->descriptors);
        if (is_notable(group, subject))
            out->items[kept++] = *group;
        else
            group_deinit(group);
    }
    out->count = kept;
    outside_groups_add_cgroup(subject, out);
}

void outside_groups_deinit(outside_group_list *groups)
{
    VECTOR_EACH (group, groups)
        group_deinit(group);
    VECTOR_DEINIT(groups);
}

enum oom_risk outside_group_risk(const struct outside_group *group, const struct cgroup *cgroup)
{
    if (group->kind == OUTSIDE_KERNEL && cgroup->dentry_bytes == CGROUP_NONE)
        return OOM_UNKNOWN;
    return group->kind == OUTSIDE_SWAP || group->kind == OUTSIDE_PAGE_CACHE ||
                   group->kind == OUTSIDE_DENTRIES
               ? OOM_NO
               : OOM_YES;
}

bool outside_group_is_usual(const struct outside_group *group)
{
    enum { FEW = 4 };
    /* A database's buffer pool and ZGC's heap are mapped whole, and touched only in part. */
    return group->kind == OUTSIDE_PAGE_CACHE || group->kind == OUTSIDE_DENTRIES ||
           group->kind == OUTSIDE_KERNEL ||
           (group->count && group->count <= FEW && group->mapped_count == group->count);
}
