/* Finds a core's modules, and completes the mappings with what the modules tell. */
#include "inspector/target/modules.h"

#include "inspector/target/core/core.h"

/* The kernel merges a .bss with the anonymous memory after it. Where no program header says how
 * long it is, the loader does. The .bss then becomes a mapping with the inode of the module's file.
 */
static void mark_bss(struct core *core, const struct core_module *module)
{
    mapping_list *mappings = &core->snapshot->mappings;
    struct range pages = snapshot_pages_of(core->snapshot, module->range);
    const struct mapping *first = RANGE_FIND(mappings, pages.start);
    struct mapping *bss = RANGE_FIND(mappings, pages.end - 1);
    uint64_t header;
    if (!range_size(pages) || !first || !first->inode || !bss || bss <= first || bss->inode ||
        bss[-1].inode != first->inode ||
        memory_read_word(&core->snapshot->memory, pages.start, &header))
        return;
    struct mapping rest = *bss;
    bss->inode = first->inode;
    bss->range.end = rest.range.start = pages.end;
    bss->anonymous_bytes = MIN(bss->anonymous_bytes, range_size(bss->range));
    if (!range_size(rest.range))
        return;
    rest.anonymous_bytes -= bss->anonymous_bytes;
    rest.path = xstrdup(rest.path);
    VECTOR_PUSH(mappings, rest);
    VECTOR_SORT(mappings, range_compare);
}

void core_find_modules(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    VECTOR_EACH (module, &core->loaded)
        mark_bss(core, module);
    modules_find(snapshot);
    VECTOR_EACH (mapping, &snapshot->mappings) {
        const struct core_segment *dumped = RANGE_FIND(&core->segments, mapping->range.start);
        const struct module *module = module_at(&snapshot->modules, mapping->range.start);
        /* The kernel leaves out shared file mappings, although they may hold pointers. */
        if (dumped && !dumped->size && mapping->writable && mapping->inode && !module)
            doubts_add_silent(&snapshot->doubts, DOUBT_UNSEARCHED)->bytes +=
                range_size(mapping->range);
        if (dumped)
            continue;
        const struct module_segment *segment =
            module ? module_segment_at(module, mapping->range.start) : NULL;
        mapping->executable = segment && segment->executable;
    }
}
