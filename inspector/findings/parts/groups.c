/* Findings that each stand for many similar regions: stacks, mapped files and shared memory. */
#include "base/text.h"
#include "inspector/findings/findings.h"
#include "inspector/ownership/referrers.h"

/* Regions that make one finding. */
struct group {
    const struct region *first;
    const char *name;
    bool is_uniform; /* all have the first one's name, and not only its pattern */
    uint64_t count, bytes, resident_bytes, private_bytes;
    uint64_t last_member;
};

struct groups {
    struct names patterns;
    VECTOR(struct group) list; /* by the pattern's number */
    struct map *by_region;
};

/* NAME must outlive the groups. */
static struct group *find_group(struct groups *groups, const char *prefix, const char *name,
                                const struct region *region)
{
    AUTO_FREE char *pattern = text_pattern(name), *key = concat(prefix, pattern, NULL);
    uint32_t index = names_intern(&groups->patterns, key);
    if (index == groups->list.count)
        VECTOR_PUSH(&groups->list, (struct group){region, name, true, .last_member = UINT64_MAX});
    return &groups->list.items[index];
}

/* A thread or a file can have several regions in a row. MEMBER is the same for all of them. */
static void add_to_group(struct groups *groups, const char *prefix, const char *name,
                         uint64_t member, const struct region *region)
{
    struct group *group = find_group(groups, prefix, name, region);
    map_put(groups->by_region, region->range.start, (uint32_t)(group - groups->list.items) + 1);
    group->is_uniform &= strcmp(group->name, name) == 0;
    group->count += group->last_member != member;
    group->last_member = member;
    group->bytes += range_size(region->range);
    group->resident_bytes += region->resident_bytes;
    group->private_bytes += MIN(region->mapping->anonymous_bytes, region->resident_bytes);
}

/* musl keeps no stack of a thread that was joined. */
static void describe_stacks(const struct group *group, const struct thread_area *area, bool is_musl,
                            struct finding *finding)
{
    finding->cause = CAUSE_STACKS;
    if (area->thread) {
        finding->owner = (struct identity){IDENTITY_STACKS, .name = text_pattern(group->name)};
        finding->threads =
            (struct thread_group){group->name, (uint32_t)group->count, !group->is_uniform};
    } else if (area->inherited) {
        finding->owner.kind = IDENTITY_PARENTS_STACKS;
    } else if (is_musl || group->bytes > STACKS_CACHE_BYTES) {
        finding->owner.kind = IDENTITY_EXITED_STACKS;
    } else {
        finding->owner.kind = IDENTITY_CACHED_STACKS;
        finding->verdict = VERDICT_RETAINED;
        return;
    }
    VECTOR_PUSH(&finding->path, identity_label(&finding->owner, &finding->threads));
}

/* The region's node if a managed object holds it; else NO_HOLDER. */
static uint32_t find_buffer(const struct model *model, const struct region *region)
{
    const struct ownership *ownership = model->ownership;
    const struct graph_zone *zone = ownership && ownership->claims
                                        ? RANGE_FIND(&ownership->graph.zones, region->range.start)
                                        : NULL;
    return zone && !zone->run && ownership->links[zone->node].holder == MANAGED_HOLDER ? zone->node
                                                                                       : NO_HOLDER;
}

/* If a managed object keeps the files mapped, they go below its owner. */
static void describe_files(const struct model *model, const struct group *group,
                           struct finding *finding)
{
    const struct ownership *ownership = model->ownership;
    bool is_deleted = finding->kind == KIND_FILE && group->first->mapping->deleted;
    finding->files = (struct identity){is_deleted ? IDENTITY_DELETED_FILES : IDENTITY_FILES,
                                       .name = group->is_uniform ? xstrdup(group->name)
                                                                 : text_pattern(group->name)};
    finding->private_bytes = group->private_bytes;
    uint32_t node = find_buffer(model, group->first);
    if (node != NO_HOLDER) {
        finding->root = &ownership->roots.owners.items[ownership_owner_of(ownership, node)];
        finding->verdict = verdict_of_owner(finding->root);
        referrers_path(ownership, node, &finding->path);
        free(finding->path.items[--finding->path.count]);
    }
    finding->owner = identity_copy(finding->root ? &finding->root->identity : &finding->files);
    VECTOR_PUSH(&finding->path, identity_name(&finding->files));
}

static bool is_mapped_data(const struct region *region)
{
    return region->role == ROLE_MAPPING && region->kind != KIND_ANONYMOUS;
}

/* For names with no pattern, as mkstemp makes them: the directory, a star, and any extension. */
static char *directory_pattern(const struct mapping *mapping)
{
    const char *name = lbasename(mapping->path), *dot = strrchr(name, '.');
    bool is_extension = dot && strlen(dot) < sizeof ".XXXXXX" - 1;
    return format_text("%.*s*%s", (int)(name - mapping->path), mapping->path,
                       is_extension ? dot : "");
}

static void group_files(struct groups *groups, const struct model *model, struct names *labels)
{
    enum { MAX_PATTERNS = 4 };
    struct groups directories = {0};
    CLEANUP(names_deinit) struct names patterns = {0};
    for (int is_second_pass = 0; is_second_pass <= 1; is_second_pass++) {
        VECTOR_EACH (region, &model->regions->list) {
            if (!is_mapped_data(region))
                continue;
            const struct mapping *mapping = region->mapping;
            const char *prefix = mapping->deleted ? "d" : "f";
            AUTO_FREE char *wide = directory_pattern(mapping),
                           *narrow = text_pattern(mapping->path);
            /* A directory counts how many different patterns its files have. */
            size_t known = patterns.list.count;
            uint32_t pattern = names_intern(&patterns, narrow);
            struct group *directory =
                find_group(&directories, prefix, names_keep(labels, wide), region);
            directory->count += pattern == known;
            uint32_t node = find_buffer(model, region);
            AUTO_FREE char *held =
                format_text("%s%u ", prefix,
                            node == NO_HOLDER ? node : ownership_owner_of(model->ownership, node));
            if (is_second_pass)
                add_to_group(groups, held,
                             directory->count > MAX_PATTERNS ? names_keep(labels, wide)
                                                             : mapping->path,
                             mapping->inode, region);
        }
    }
    names_deinit(&directories.patterns);
    VECTOR_DEINIT(&directories.list);
}

void findings_add_groups(struct findings *findings, const struct model *model)
{
    struct groups groups = {.by_region = &findings->region_groups};
    CLEANUP(names_deinit) struct names labels = {0};
    group_files(&groups, model, &labels);
    VECTOR_EACH (region, &model->regions->list) {
        const struct thread_area *area =
            region->role == ROLE_STACK ? &model->threads.items[region->index] : NULL;
        if (area)
            add_to_group(&groups,
                         area->thread      ? "t"
                         : area->inherited ? "i"
                                           : "x",
                         area->name, region->index, region);
    }
    VECTOR_EACH (group, &groups.list) {
        const struct region *first = group->first;
        struct finding finding = {CAUSE_FILES,
                                  VERDICT_HELD,
                                  first->kind,
                                  group->resident_bytes,
                                  group->bytes,
                                  group->count,
                                  .group = (uint32_t)(group - groups.list.items) + 1};
        if (first->role == ROLE_STACK)
            describe_stacks(group, &model->threads.items[first->index],
                            model->heap->provider.has_musl, &finding);
        else
            describe_files(model, group, &finding);
        VECTOR_PUSH(&findings->list, finding);
    }
    names_deinit(&groups.patterns);
    VECTOR_DEINIT(&groups.list);
}
