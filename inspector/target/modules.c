#include "inspector/target/modules.h"
#include "symbols/types/debug_info.h"

#include <elf.h>

/* How far from a module's code its header may be mapped. */
enum { MAX_MAPPINGS_BEFORE_CODE = 16 };

static bool same_file(const struct mapping *left, const struct mapping *right)
{
    return left->inode == right->inode && left->device == right->device &&
           strcmp(left->path, right->path) == 0;
}

/* A saved snapshot has no files. For code that is mapped twice, use the first mapping's header. */
static struct file_image find_header(const struct snapshot *snapshot, const struct mapping *code,
                                     uint8_t page[MIN_PAGE_BYTES])
{
    VECTOR_EACH (first, &snapshot->mappings)
        if (!code->file.image.bytes && !first->file_offset && !strcmp(first->path, code->path) &&
            memory_read(&snapshot->memory, first->range.start, MIN_PAGE_BYTES, page))
            return (struct file_image){page, MIN_PAGE_BYTES};
    return code->file.image;
}

static bool init_at(const struct snapshot *snapshot, const struct mapping *base,
                    const struct mapping *code, struct module *module)
{
    uint8_t page[MIN_PAGE_BYTES];
    if (!module_init(module, &snapshot->memory,
                     base->file_offset ? find_header(snapshot, code, page) : code->file.image,
                     base->range.start, base->file_offset))
        return false;
    /* Code that lld has put in the header's page of the file is not where the module begins. */
    VECTOR_EACH (segment, &module->segments)
        if (segment->executable && range_size(range_intersect(segment->range, code->range)) &&
            (code->file_offset || segment->range.start - segment->file_offset == code->range.start))
            return true;
    module_deinit(module);
    return false;
}

/* A core may have a module's data without its header or its file. Each mapping is then a segment.
 */
static bool init_from_mappings(const struct snapshot *snapshot, const struct mapping *base,
                               struct module *module)
{
    const struct mapping *end = snapshot->mappings.items + snapshot->mappings.count;
    const struct memory *memory = &snapshot->memory;
    uint64_t word;
    if (!snapshot_is_from_core(snapshot) || memory_read_word(memory, base->range.start, &word))
        return false;
    /* Only a program that is not position independent lies this low. */
    *module = (struct module){
        .fd = -1, .memory = memory, .bias = base->range.start < 2 * GIB ? 0 : base->range.start};
    bool has_data = false;
    for (const struct mapping *each = base;
         each < end && each->inode == base->inode && each->device == base->device; each++) {
        /* The loader makes a part of the data read-only after it has written it. */
        bool is_data = !each->executable &&
                       (each->writable || (each + 1 < end && each[1].writable)) &&
                       memory_read_word(memory, each->range.start, &word);
        has_data |= is_data;
        VECTOR_PUSH(&module->segments, (struct module_segment){
                                           each->range, each->range, each->file_offset,
                                           each->type == MAPPING_FILE ? range_size(each->range) : 0,
                                           is_data, each->executable});
    }
    module->aligned_start = base->range.start;
    if (!has_data)
        module_deinit(module);
    return has_data;
}

/* Returns the module's first mapping. A small library from lld maps offset 0 several times. */
static const struct mapping *init_module(const struct snapshot *snapshot,
                                         const struct mapping *code, struct module *module)
{
    size_t before = MIN((size_t)(code - snapshot->mappings.items), MAX_MAPPINGS_BEFORE_CODE);
    for (size_t i = 0; i <= before; i++) {
        const struct mapping *base = code - i;
        if (same_file(base, code) && !base->file_offset && init_at(snapshot, base, code, module))
            return base;
    }
    if (code->file_offset && init_at(snapshot, code, code, module))
        return code;
    const struct mapping *base = code;
    while (base > code - before && base->file_offset && same_file(base - 1, code))
        base--;
    return !base->file_offset && init_from_mappings(snapshot, base, module) ? base : NULL;
}

/* Headers may be wrong, so a segment gets only the pages that map its file range or its .bss. */
static void find_pages(const struct snapshot *snapshot, const struct mapping *code,
                       const struct module *module, struct module_segment *segment)
{
    const mapping_list *mappings = &snapshot->mappings;
    struct range claimed = {align_down(segment->range.start, snapshot->memory.page_bytes),
                            align_up(segment->range.end, snapshot->memory.page_bytes)};
    for (size_t i = RANGE_SEARCH(mappings, claimed.start);
         i < mappings->count && mappings->items[i].range.start < claimed.end; i++) {
        const struct mapping *mapping = &mappings->items[i];
        struct range part = range_intersect(mapping->range, claimed);
        bool begun = range_size(segment->pages);
        bool own = same_file(mapping, code) && mapping->range.start - mapping->file_offset ==
                                                   segment->range.start - segment->file_offset;
        /* Some programs move their code to anonymous huge pages, at the same address. */
        bool accepted = own || (mapping->type == MAPPING_ANONYMOUS &&
                                (module->header_in_memory || (begun && segment->writable)));
        if (begun && (!accepted || part.start != segment->pages.end))
            return;
        if (accepted)
            segment->pages = (struct range){begun ? segment->pages.start : part.start, part.end};
    }
}

static void add_module(struct snapshot *snapshot, const struct mapping *code, struct module module)
{
    module_list *modules = &snapshot->modules;
    module.path = xstrdup(code->path);
    module.name = lbasename(module.path);
    module.deleted = code->deleted;
    module.fd = code->file.image.bytes ? code->file.fd : -1;
    module.search = &snapshot->debug_search;
    module.range = (struct range){0};
    VECTOR_EACH (segment, &module.segments) {
        if (!range_size(segment->pages))
            find_pages(snapshot, code, &module, segment);
        if (!range_size(segment->pages))
            continue;
        module.range = (struct range){module.range.end ? module.range.start : segment->pages.start,
                                      segment->pages.end};
        VECTOR_PUSH(&modules->parts,
                    (struct module_part){segment->pages, (uint32_t)modules->count});
    }
    VECTOR_PUSH(modules, module);
}

void modules_find(struct snapshot *snapshot)
{
    module_list *modules = &snapshot->modules;
    VECTOR_EACH (code, &snapshot->mappings) {
        const struct module *last = VECTOR_LAST(modules);
        bool has_elf = code->type == MAPPING_FILE || strcmp(code->path, "[vdso]") == 0;
        bool is_of_last = last && range_contains(last->range, code->range.start) &&
                          strcmp(last->path, code->path) == 0;
        struct module module;
        const struct mapping *base = code->executable && has_elf && !is_of_last
                                         ? init_module(snapshot, code, &module)
                                         : NULL;
        if (!base)
            continue;
        /* V8 maps a part of its executable a second time. Only the first mapping is the program. */
        module.is_executable = !base->file_offset && snapshot->executable_path &&
                               strcmp(code->path, snapshot->executable_path) == 0 &&
                               !modules_executable(snapshot);
        add_module(snapshot, code, module);
    }
    RANGE_DISJOIN(&modules->parts);
    modules->debug_info = debug_info_create(modules);
}

struct module *modules_executable(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (module->is_executable)
            return module;
    return NULL;
}

bool modules_lack_headers(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (snapshot_is_from_core(snapshot) && !module->header_in_memory && module->fd < 0)
            return true;
    return modules_are_unknown(snapshot);
}

bool modules_are_unknown(const struct snapshot *snapshot)
{
    uint64_t loader = snapshot_auxiliary(snapshot, AT_BASE);
    return snapshot_is_from_core(snapshot) &&
           !(loader ? module_at(&snapshot->modules, loader) : modules_executable(snapshot));
}
