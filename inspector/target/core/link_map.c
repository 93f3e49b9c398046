/* Reads the dynamic loader's list of modules. It is found by its shape, because the usual way to it
 * leads through the program's headers, which a core may lack. */
#include <limits.h>
#include <link.h>

#include "inspector/target/core/core.h"

enum { MAX_MODULES = 1 << 14, LINK_MAP_BYTES = 1280 };
#define SEARCH_BYTES (64 * KIB)
/* Older linkers leave 2 MiB between the code and the data, and other mappings may lie there. */
#define MAX_LOADER_BYTES (4 * MIB)

static uint64_t word(const struct core *core, uint64_t address)
{
    return memory_word(&core->memory, address);
}

/* Returns NULL if the core does not have the text, or if it is empty. */
static char *read_path(const struct core *core, uint64_t address)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof path && memory_read(&core->memory, address + i, 1, &path[i]); i++)
        if (!path[i])
            return i ? xstrdup(path) : NULL;
    return NULL;
}

/* Returns the first entry if ADDRESS has a struct r_debug of the loader with this bias, else 0. */
static uint64_t try_debug(const struct core *core, uint64_t address, uint64_t loader)
{
    struct r_debug debug;
    struct link_map first;
    bool fits = memory_read(&core->memory, address, sizeof debug, &debug) &&
                (debug.r_version == 1 || debug.r_version == 2) && debug.r_ldbase == loader &&
                debug.r_brk > loader &&
                memory_read(&core->memory, (uintptr_t)debug.r_map, sizeof first, &first) &&
                !first.l_prev && first.l_ld;
    return fits ? (uintptr_t)debug.r_map : 0;
}

/* Searches around the start of each writable segment that may be the data of the module at BASE. */
static uint64_t search_data(const struct core *core, uint64_t base, uint64_t loader)
{
    uint64_t found = 0, limit = UINT64_MAX;
    for (size_t i = RANGE_SEARCH(&core->segments, base);
         !found && i < core->segments.count && core->segments.items[i].range.start < limit; i++) {
        uint64_t start = core->segments.items[i].range.start;
        if (!(core->segments.items[i].flags & PF_W))
            continue;
        limit = base + MAX_LOADER_BYTES;
        for (uint64_t at = start - MIN(start, SEARCH_BYTES); !found && at < start + SEARCH_BYTES;
             at += 8)
            found = try_debug(core, word(core, at) == DT_DEBUG ? word(core, at + 8) : at, loader);
    }
    return found;
}

/* glibc keeps l_map_start and l_map_end side by side, at an offset that varies by version. */
static struct range find_extent(const struct core *core, uint64_t entry,
                                const struct core_module *module)
{
    for (uint64_t at = entry + sizeof(struct link_map); at < entry + LINK_MAP_BYTES; at += 8) {
        struct range range = {word(core, at), word(core, at + 8)};
        if (range.start && range.start % MIN_PAGE_BYTES == 0 && range.start >= module->bias &&
            range.start < module->dynamic && module->dynamic < range.end &&
            range_size(range) < 64 * GIB &&
            range.end < processor_address_limit(core->snapshot->processor))
            return range;
    }
    return (struct range){module->bias, module->bias};
}

static void read_entries(struct core *core, uint64_t first, uint64_t loader)
{
    const struct core_segment *vdso =
        RANGE_FIND(&core->segments, snapshot_auxiliary(core->snapshot, AT_SYSINFO_EHDR));
    struct link_map link;
    for (uint64_t entry = first, previous = 0;
         entry && core->loaded.count < MAX_MODULES &&
         memory_read(&core->memory, entry, sizeof link, &link) &&
         (uintptr_t)link.l_prev == previous;
         previous = entry, entry = (uintptr_t)link.l_next) {
        struct core_module module = {.bias = link.l_addr, .dynamic = (uintptr_t)link.l_ld};
        if (vdso && range_contains(vdso->range, module.dynamic))
            continue;
        module.range = find_extent(core, entry, &module);
        module.path = previous ? read_path(core, (uintptr_t)link.l_name) : NULL;
        /* The loader's name is in the program's first page. The ABI fixes it for glibc. */
        if (!module.path && previous)
            module.path = xstrdup(module.bias == loader ? core->snapshot->processor->glibc_loader
                                                        : "unnamed");
        VECTOR_PUSH(&core->loaded, module);
    }
}

/* Whether NT_FILE has the module's first mapping, and one that may be its code. */
static bool lists_code(const struct core *core, const struct core_module *module)
{
    const mapping_list *mappings = &core->file_mappings;
    const struct mapping *first = RANGE_FIND(mappings, module->range.start);
    for (const struct mapping *each = first;
         each && each < mappings->items + mappings->count && each->inode == first->inode; each++) {
        const struct core_segment *dumped = RANGE_FIND(&core->segments, each->range.start);
        if (!dumped || (dumped->flags & PF_X))
            return true;
    }
    return false;
}

void core_read_link_map(struct core *core)
{
    const struct snapshot *snapshot = core->snapshot;
    uint64_t program = align_down(snapshot_auxiliary(snapshot, AT_PHDR), MIN_PAGE_BYTES);
    uint64_t loader = snapshot_auxiliary(snapshot, AT_BASE);
    if (!program || program >= processor_address_limit(snapshot->processor))
        return;
    /* The loader's data has r_debug. AT_BASE is 0 if the loader is prelinked, and then DT_DEBUG in
     * the program's data leads there. It is also 0 if the loader was run as the program. */
    uint64_t entry = search_data(core, loader ? loader : program, loader);
    read_entries(core, entry || loader ? entry : search_data(core, program, program), loader);
    core->lacks_libraries = loader && !core->loaded.count;
    if (!core->loaded.count)
        VECTOR_PUSH(&core->loaded, (struct core_module){0});
    struct core_module *first = core->loaded.items;
    if (!range_size(first->range))
        first->range = (struct range){program, program};
    if (!first->path)
        first->path = read_path(core, snapshot_auxiliary(snapshot, AT_EXECFN));
    if (!first->path)
        first->path = xstrdup(*snapshot->name ? snapshot->name : "program");
    /* The loader has the names that were asked for. NT_FILE has the real paths. */
    VECTOR_EACH (module, &core->loaded) {
        const struct mapping *listed = RANGE_FIND(&core->file_mappings, module->dynamic);
        module->is_listed = lists_code(core, module);
        if (listed) {
            free(module->path);
            module->path = xstrdup(listed->path);
        }
    }
}
