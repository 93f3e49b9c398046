/* Findings outside malloc: stacks, mapped files, shared memory, static data, other mappings. */
#include "base/text.h"
#include "base/units.h"
#include "inspector/analysis/findings.h"
#include "symbols/demangle.h"
#include "symbols/symbols.h"

/* glibc keeps no more than this of the stacks of joined threads. */
#define STACK_CACHE_BYTES (40 * MIB)
/* Less than this of a module's own data is just a part of loading it. */
#define NOTABLE_STATIC_BYTES (256 * KIB)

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
};

/* A thread or a file can have several regions in a row, which MEMBER tells from the next one's. */
static void add_to_group(struct groups *groups, const char *prefix, const char *name,
                         uint64_t member, const struct region *region)
{
    AUTO_FREE char *pattern = text_pattern(name), *key = concat(prefix, pattern, NULL);
    uint32_t index = names_intern(&groups->patterns, key);
    if (index == groups->list.count)
        VECTOR_PUSH(&groups->list, (struct group){region, name, true, .last_member = ~member});
    struct group *group = &groups->list.items[index];
    group->is_uniform &= strcmp(group->name, name) == 0;
    group->count += group->last_member != member;
    group->last_member = member;
    group->bytes += range_size(region->range);
    group->resident_bytes += region->resident_bytes;
    group->private_bytes += MIN(region->mapping->anonymous_bytes, region->resident_bytes);
}

static void describe_stacks(const struct group *group, const struct thread *thread,
                            const char *name, struct finding *finding)
{
    const struct short_text count = units_of(group->count, "thread");
    finding->detail = format_text("Each has %s resident, of %s.",
                                  units_size(group->resident_bytes / group->count).text,
                                  units_size(group->bytes / group->count).text);
    if (thread) {
        finding->owner = format_text("stack of %s", name);
        finding->summary = format_text("held in the stack%s of %s named %s",
                                       group->count == 1 ? "" : "s", count.text, name);
        finding->advice =
            xstrdup("`threads` shows where they wait. A stack keeps every page that it "
                    "has ever touched until its thread ends.");
    } else if (group->bytes > STACK_CACHE_BYTES) {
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

static void describe_files(const struct group *group, const char *name, struct finding *finding)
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
    if (!is_file)
        finding->advice = xstrdup("Other processes may map it too. It is freed only when all have "
                                  "unmapped it and its name, if it has one, is removed.");
    else if (is_deleted)
        finding->advice =
            xstrdup("The files are gone, but their pages and disk space stay until the "
                    "program unmaps them. Look for a missing munmap.");
    else if (group->private_bytes > group->resident_bytes / 2)
        finding->advice =
            xstrdup("The program has written to its private copy of these pages, so the "
                    "kernel cannot drop them.");
    else
        finding->advice =
            xstrdup("This is page cache, which the kernel can drop when memory is short "
                    "unless the files are on a tmpfs.");
}

static void add_groups(struct findings *findings, const struct model *model)
{
    struct groups groups = {0};
    VECTOR_EACH (region, &model->regions->list) {
        const struct mapping *mapping = region->mapping;
        if (region->role == ROLE_STACK) {
            const struct thread *thread = model->threads.items[region->index].thread;
            add_to_group(&groups, thread ? "t" : "x", thread ? thread->name : "", region->index,
                         region);
        } else if (region->role == ROLE_MAPPING && region->kind != KIND_ANONYMOUS) {
            add_to_group(&groups, mapping->deleted ? "d" : "f", mapping->path, mapping->inode,
                         region);
        }
    }
    VECTOR_EACH (group, &groups.list) {
        const struct region *first = group->first;
        bool is_stack = first->role == ROLE_STACK;
        AUTO_FREE char *name =
            group->is_uniform && !is_stack ? xstrdup(group->name) : text_pattern(group->name);
        struct finding finding = {VERDICT_HELD, first->kind, group->resident_bytes, group->bytes,
                                  .count = group->count};
        if (is_stack)
            describe_stacks(group, model->threads.items[first->index].thread, name, &finding);
        else
            describe_files(group, name, &finding);
        if (finding.owner)
            string_list_add(&finding.path, "%s", finding.owner);
        VECTOR_PUSH(&findings->list, finding);
    }
    names_deinit(&groups.patterns);
    VECTOR_DEINIT(&groups.list);
}

/* Takes OWNER. */
static void add_static(struct findings *findings, char *owner, uint64_t resident, uint64_t size)
{
    struct finding finding = {VERDICT_HELD,
                              KIND_ANONYMOUS,
                              resident,
                              size,
                              1,
                              owner,
                              .summary = format_text("held in the static data of %s", owner),
                              .advice =
                                  format_text("Its size is fixed, so it can grow to %s and no "
                                              "further.",
                                              units_size(size).text)};
    string_list_add(&finding.path, "%s", owner);
    VECTOR_PUSH(&findings->list, finding);
}

static void add_static_data(struct findings *findings, const struct snapshot *snapshot,
                            struct module *module)
{
    struct range bss = range_intersect(module->bss, module->range);
    uint64_t resident = snapshot_resident_bytes(snapshot, bss), size = range_size(bss);
    if (resident < NOTABLE_STATIC_BYTES)
        return;
    for (const struct symbol *symbol = symbols_from(module, bss.start);
         symbol && symbol->range.start < bss.end;
         symbol = symbols_from(module, symbol->range.end)) {
        struct range range = range_intersect(symbol->range, bss);
        uint64_t own = snapshot_resident_bytes(snapshot, range);
        if (own < NOTABLE_STATIC_BYTES)
            continue;
        AUTO_FREE char *name = demangle_symbol(symbol->name);
        add_static(findings, format_text("%s!%s", module->name, name), own, range_size(range));
        resident -= own;
        size -= range_size(range);
    }
    if (resident >= NOTABLE_STATIC_BYTES)
        add_static(findings, format_text("%s!.bss", module->name), resident, size);
}

/* The anonymous mappings that no owner was found for. */
struct leftover {
    uint64_t count, bytes, resident_bytes, largest, largest_address;
};

static void add_leftover(struct leftover *leftover, const struct snapshot *snapshot,
                         struct range range)
{
    uint64_t resident = snapshot_resident_bytes(snapshot, range);
    leftover->count += resident > 0;
    leftover->bytes += resident ? range_size(range) : 0;
    leftover->resident_bytes += resident;
    if (resident > leftover->largest) {
        leftover->largest = resident;
        leftover->largest_address = range.start;
    }
}

static struct leftover find_leftover(const struct model *model)
{
    const struct ownership *ownership = model->ownership;
    struct leftover leftover = {0};
    if (!ownership) {
        VECTOR_EACH (region, &model->regions->list)
            if (region->kind == KIND_ANONYMOUS && region->role == ROLE_MAPPING)
                add_leftover(&leftover, model->snapshot, region->range);
        return leftover;
    }
    for (uint32_t node = model->heap->block_count; node < ownership->graph.node_count; node++) {
        const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node);
        if (mapping->region->kind == KIND_ANONYMOUS &&
            !ownership_counts_mappings(ownership, ownership_owner_of(ownership, node)))
            add_leftover(&leftover, model->snapshot, mapping->range);
    }
    return leftover;
}

static void add_anonymous(struct findings *findings, const struct model *model)
{
    const struct heap *heap = model->heap;
    const struct allocator *allocator = &heap->allocator;
    struct leftover leftover = find_leftover(model);
    struct short_text count = units_of(leftover.count, "anonymous mapping");
    struct finding finding = {
        VERDICT_UNEXPLAINED,
        KIND_ANONYMOUS,
        leftover.resident_bytes,
        leftover.bytes,
        leftover.count,
        .detail = format_text("The largest has %s resident, at 0x%" PRIx64 ".",
                              units_size(leftover.largest).text, leftover.largest_address)};
    if (model->snapshot->scope != SCOPE_ALL)
        finding.summary = format_text("unexplained: %s, malloc's among them", count.text);
    else if (heap->unreadable)
        finding.summary = format_text("unexplained: %s, with the heap of the %s allocator",
                                      count.text, allocator->name);
    else
        finding.summary = format_text("unexplained: %s outside malloc, with no owner", count.text);

    if (allocator->advice)
        finding.advice =
            format_text("whymem cannot look inside the heap of %s; %s.",
                        allocator->second ? allocator->second : allocator->name, allocator->advice);
    else if (heap->unreadable)
        finding.advice =
            xstrdup("`maps` lists them. The warning says why whymem cannot tell more.");
    else if (findings->runtime_advice)
        finding.advice =
            xstrdup("`maps` lists them. They are most likely the language runtime's own.");
    else
        finding.advice =
            format_text("`maps` lists them, and `dump 0x%" PRIx64 "` shows what is in one. Look "
                        "for an mmap with no munmap, or with one of the wrong length.",
                        leftover.largest_address);
    VECTOR_PUSH(&findings->list, finding);
}

void findings_add_regions(struct findings *findings, struct model *model)
{
    add_groups(findings, model);
    VECTOR_EACH (module, &model->snapshot->modules)
        add_static_data(findings, model->snapshot, module);
    add_anonymous(findings, model);
}
