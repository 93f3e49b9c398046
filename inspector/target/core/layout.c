/* Relates a module's program headers to a core. Without the module's own ELF header there is no
 * build id, so this tells whether a file is the right one. Without NT_FILE, it gives the mappings.
 */
#include <elf.h>

#include "inspector/target/core/core.h"

/* The pages of a segment that come from the file. */
static struct range file_pages(const struct core *core, const struct module_segment *segment)
{
    return snapshot_pages_of(
        core->snapshot,
        (struct range){segment->range.start, segment->range.start + segment->file_size});
}

static bool maps_page(const struct core *core, const struct module_segment *segment,
                      uint64_t address)
{
    const struct mapping *mapping = RANGE_FIND(&core->file_mappings, address);
    return mapping && mapping->range.start - mapping->file_offset ==
                          segment->range.start - segment->file_offset;
}

static bool segments_fit(const struct core *core, const struct module *module, bool is_listed)
{
    VECTOR_EACH (segment, &module->segments) {
        struct range pages = file_pages(core, segment);
        const struct core_segment *dumped = RANGE_FIND(&core->segments, pages.end - 1);
        /* Some programs move their code to anonymous huge pages. */
        if (!segment->file_size || (segment->executable && dumped && dumped->size))
            continue;
        if (is_listed
                ? !maps_page(core, segment, pages.start) || !maps_page(core, segment, pages.end - 1)
                : segment->writable && !dumped)
            return false;
        if (dumped && segment->executable != !!(dumped->flags & PF_X) && !segment->writable)
            return false;
    }
    return true;
}

/* The dynamic section has the exact addresses and sizes of a dozen tables, and the end of the code.
 * The loader changes it only by adding the bias to some entries, and by setting DT_DEBUG. */
static bool dynamic_fits(const struct core *core, const struct module *module,
                         struct file_image image)
{
    const struct module_segment *segment = module_segment_at(module, module->dynamic.start);
    if (!segment)
        return !range_size(module->dynamic);
    uint64_t offset = segment->file_offset + (module->dynamic.start - segment->range.start);
    Elf64_Dyn ours, theirs;
    for (uint64_t at = module->dynamic.start; at < module->dynamic.end;
         at += sizeof ours, offset += sizeof ours) {
        if (offset > image.size || image.size - offset < sizeof ours ||
            !memory_read(&core->memory, at, sizeof theirs, &theirs))
            return false;
        memcpy(&ours, image.bytes + offset, sizeof ours);
        uint64_t change = theirs.d_un.d_val - ours.d_un.d_val;
        if (ours.d_tag != theirs.d_tag ||
            (ours.d_tag != DT_DEBUG && change && change != module->bias))
            return false;
    }
    return true;
}

static bool loader_agrees(const struct core_module *loaded, const struct module *module)
{
    uint64_t end = module->segments.items[module->segments.count - 1].range.end;
    if (loaded->dynamic && loaded->dynamic != module->dynamic.start)
        return false;
    return !range_size(loaded->range) || align_up(loaded->range.end, 8) == align_up(end, 8) ||
           loaded->range.end == module->range.end;
}

const char *core_check_layout(const struct core *core, const struct core_module *loaded,
                              struct file_image image)
{
    struct module module;
    if (!module_init(&module, &core->memory, image, loaded->range.start, 0))
        return "ELF header";
    uint64_t entry = snapshot_auxiliary(core->snapshot, AT_ENTRY);
    const char *difference = !segments_fit(core, &module, loaded->is_listed) ? "list of segments"
                             : range_contains(module.range, entry) && entry != module.entry
                                 ? "entry point"
                             : !dynamic_fits(core, &module, image) ? "dynamic section"
                             : !loader_agrees(loaded, &module)     ? "size in memory"
                                                                   : NULL;
    module_deinit(&module);
    return difference;
}

/* With no program headers at all, the file is taken to end with its first writable mapping. */
static struct range guess_file_pages(const struct core *core, const struct core_module *loaded)
{
    uint64_t start = loaded->range.start;
    size_t index = RANGE_SEARCH(&core->segments, MAX(start, loaded->dynamic));
    while (index < core->segments.count && !(core->segments.items[index].flags & PF_W))
        index++;
    uint64_t end = index < core->segments.count ? core->segments.items[index].range.end : start;
    uint64_t limit =
        range_size(loaded->range) ? align_up(loaded->range.end, MIN_PAGE_BYTES) : start + 4 * GIB;
    return (struct range){start, end <= limit ? end : start};
}

static void add_mapping(const struct core *core, struct mapping mapping, mapping_list *out)
{
    struct range range = mapping.range;
    if (range.start >= range.end ||
        range.end > processor_address_limit(core->snapshot->processor) ||
        (range.start | range.end | mapping.file_offset) % MIN_PAGE_BYTES)
        return;
    mapping.path = xstrdup(mapping.path);
    VECTOR_PUSH(out, mapping);
}

void core_infer_mappings(const struct core *core, const struct core_module *loaded,
                         struct mapped_file file, mapping_list *out)
{
    /* The files of NT_FILE have lower numbers. */
    uint64_t inode = UINT32_MAX + (uint64_t)(loaded - core->loaded.items);
    struct mapping mapping = {guess_file_pages(core, loaded), MAPPING_FILE, .inode = inode,
                              .path = loaded->path, .file = file};
    struct module module;
    if (!module_init(&module, &core->memory, file.image, loaded->range.start, 0)) {
        add_mapping(core, mapping, out);
        return;
    }
    VECTOR_EACH (segment, &module.segments) {
        mapping.range = file_pages(core, segment);
        mapping.file_offset = segment->file_offset - (segment->range.start - mapping.range.start);
        if (segment->file_size)
            add_mapping(core, mapping, out);
    }
    module_deinit(&module);
}
