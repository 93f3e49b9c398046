/* Findings of many like regions: stacks, mapped files and shared memory. */
#include "base/text.h"
#include "base/units.h"
#include "inspector/analysis/findings.h"
#include "inspector/analysis/referrers.h"

enum { MANY_THREADS = 100 };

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

/* A thread or a file can have several regions in a row, which MEMBER tells from the next one's. */
static void add_to_group(struct groups *groups, const char *prefix, const char *name,
                         uint64_t member, const struct region *region)
{
    struct group *group = find_group(groups, prefix, name, region);
    map_put(groups->by_region, region->range.start, (uint32_t)(group - groups->list.items));
    group->is_uniform &= strcmp(group->name, name) == 0;
    group->count += group->last_member != member;
    group->last_member = member;
    group->bytes += range_size(region->range);
    group->resident_bytes += region->resident_bytes;
    group->private_bytes += MIN(region->mapping->anonymous_bytes, region->resident_bytes);
}

static void describe_stacks(const struct group *group, const struct thread_area *area,
                            const char *name, struct finding *finding)
{
    const struct short_text count = units_of(group->count, "thread");
    finding->detail = format_text("Each has %s resident, of %s.",
                                  units_size(group->resident_bytes / group->count).text,
                                  units_size(group->bytes / group->count).text);
    if (area->thread) {
        finding->owner = format_text("stack of %s", name);
        finding->summary = format_text("held in the stack%s of %s named %s",
                                       group->count == 1 ? "" : "s", count.text, name);
        finding->advice = format_text(
            "`threads` shows where they wait. A stack keeps every page that it "
            "has ever touched until its thread ends.%s",
            group->count < MANY_THREADS ? ""
                                        : " So many alike suggest a pool without a bound, or an "
                                          "executor that is never shut down.");
    } else if (area->inherited) {
        finding->owner = xstrdup("stacks of the parent's threads");
        finding->summary =
            format_text("held in the stacks of %s that a fork left behind", count.text);
        finding->advice = xstrdup(
            "These pages are shared with the parent, and cost nothing until it changes them.");
    } else if (group->bytes > STACKS_CACHE_BYTES) {
        finding->owner = xstrdup("stacks of exited threads");
        finding->summary =
            format_text("held in the stacks of %s that exited and were never joined", count.text);
        finding->advice = xstrdup("Join each thread that the program starts, or detach it.");
    } else {
        finding->verdict = VERDICT_RETAINED;
        finding->summary = format_text("retained in the stacks of %s that exited", count.text);
        finding->advice =
            xstrdup("glibc keeps up to 40 MiB of them for new threads; nothing to do.");
    }
}

static void describe_files(const struct group *group, const char *name, bool is_jvm,
                           struct finding *finding)
{
    const struct mapping *mapping = group->first->mapping;
    bool is_file = finding->kind == KIND_FILE, is_deleted = is_file && mapping->deleted;
    finding->owner = format_text("%s%s", name, is_deleted ? " (deleted)" : "");
    finding->summary = format_text("held in %s: %s",
                                   units_of(group->count, !is_file     ? "shared mapping"
                                                          : is_deleted ? "deleted mapped file"
                                                                       : "mapped file")
                                       .text,
                                   name);
    finding->detail = format_text("%s mapped in all.", units_size(group->bytes).text);
    /* The kernel's name for MAP_SHARED | MAP_ANONYMOUS. */
    if (!is_file && strcmp(name, "/dev/zero") == 0) {
        free(finding->summary);
        finding->summary =
            format_text("held in %s", units_of(group->count, "anonymous shared mapping").text);
        finding->advice =
            xstrdup("It is shared with this process's parent or children. It exists once, though "
                    "`ps` counts it for each, and it is freed when the last of them unmaps it.");
    } else if (!is_file)
        finding->advice = xstrdup("Other processes may map it too. It is freed only when all have "
                                  "unmapped it and its name, if it has one, is removed.");
    else if (is_deleted)
        finding->advice =
            format_text("The files are gone, but their pages and disk space stay until the "
                        "program unmaps them. Look for %s.",
                        is_jvm ? "what keeps each MappedByteBuffer, which is unmapped "
                                 "only once it is collected"
                               : "a missing munmap");
    else if (group->private_bytes > group->resident_bytes / 2)
        finding->advice =
            xstrdup("The program has written to its private copy of these pages, so the "
                    "kernel cannot drop them.");
    else
        finding->advice =
            xstrdup("This is page cache, which the kernel can drop when memory is short "
                    "unless the files are on a tmpfs.");
}

/* The region's node if a Java object holds it; else NO_HOLDER. */
static uint32_t find_buffer(const struct model *model, const struct region *region)
{
    const struct ownership *ownership = model->ownership;
    const struct graph_zone *zone = ownership && ownership->claims
                                        ? RANGE_FIND(&ownership->graph.zones, region->range.start)
                                        : NULL;
    return zone && !zone->span && ownership->links[zone->node].holder == JAVA_HOLDER ? zone->node
                                                                                     : NO_HOLDER;
}

/* Puts the files below the Java owner that keeps them mapped. */
static void name_holder(const struct model *model, uint32_t node, struct finding *finding)
{
    const struct ownership *ownership = model->ownership;
    const struct owner *owner = &ownership->roots.owners.items[ownership_owner_of(ownership, node)];
    referrers_path(ownership, node, &finding->path);
    free(finding->path.items[finding->path.count - 1]);
    finding->path.items[finding->path.count - 1] = finding->owner;
    finding->owner = xstrdup(owner->name);
    finding->verdict = verdict_of_owner(owner);
    finding->summary =
        reconcat(finding->summary,
                 owner->rank == RANK_AWAITING_GC ? "awaiting a GC, and held only by " : "held by ",
                 owner->name, finding->summary + strlen("held"), NULL);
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
            /* A directory's members are its patterns, each when it is first seen. */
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
        bool is_stack = first->role == ROLE_STACK;
        AUTO_FREE char *name =
            group->is_uniform && !is_stack ? xstrdup(group->name) : text_pattern(group->name);
        struct finding finding = {
            VERDICT_HELD,          first->kind,
            group->resident_bytes, group->bytes,
            .count = group->count, .subject = SUBJECT_GROUP(group - groups.list.items)};
        if (is_stack)
            describe_stacks(group, &model->threads.items[first->index], name, &finding);
        else
            describe_files(group, name, model->jvm, &finding);
        if (find_buffer(model, first) != NO_HOLDER)
            name_holder(model, find_buffer(model, first), &finding);
        else if (finding.owner)
            string_list_add(&finding.path, "%s", finding.owner);
        VECTOR_PUSH(&findings->list, finding);
    }
    names_deinit(&groups.patterns);
    VECTOR_DEINIT(&groups.list);
}
