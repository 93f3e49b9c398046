#include "inspector/target/modules.h"

/* How far from a module's code its header may be mapped. */
enum { MAX_MAPPINGS_BEFORE_CODE = 16 };

static bool same_file(const struct mapping *left, const struct mapping *right)
{
    return left->inode == right->inode && left->device == right->device &&
           strcmp(left->path, right->path) == 0;
}

static bool init_at(const struct snapshot *snapshot, const struct mapping *base,
                    const struct mapping *code, struct module *module)
{
    struct file_image image = code->file ? code->file->image : (struct file_image){0};
    if (!module_init(module, &snapshot->memory, image, base->range.start, base->file_offset))
        return false;
    VECTOR_EACH (segment, &module->segments)
        if (segment->executable && range_size(range_intersect(segment->range, code->range)))
            return true;
    module_deinit(module);
    return false;
}

/* Gives the mapping that the module begins with. A small lld library maps offset 0 many times. */
static const struct mapping *init_module(const struct snapshot *snapshot,
                                         const struct mapping *code, struct module *module)
{
    size_t before = MIN((size_t)(code - snapshot->mappings.items), MAX_MAPPINGS_BEFORE_CODE);
    for (size_t i = 0; i <= before; i++) {
        const struct mapping *base = code - i;
        if (same_file(base, code) && !base->file_offset && init_at(snapshot, base, code, module))
            return base;
    }
    return code->file_offset && init_at(snapshot, code, code, module) ? code : NULL;
}

/* Headers are only a claim: a module ends where its file's mappings and its .bss do. */
static void clip(const struct snapshot *snapshot, const struct mapping *base, struct module *module)
{
    const struct mapping *limit = snapshot->mappings.items + snapshot->mappings.count;
    uint64_t end = base->range.end;
    bool data_mapped = false;
    for (const struct mapping *next = base; next < limit && next->range.start < module->range.end;
         next++) {
        bool own = same_file(next, base);
        if (!own && next->type != MAPPING_ANONYMOUS)
            break;
        data_mapped |= own && next->writable;
        if (own || data_mapped || module->header_in_memory)
            end = next->range.end;
    }
    const struct module *previous = VECTOR_LAST(&snapshot->modules);
    uint64_t start = MAX(base->range.start, previous ? previous->range.end : 0);
    module->range = range_intersect(module->range, (struct range){start, end});
}

void modules_find(struct snapshot *snapshot)
{
    bool has_executable = false;
    VECTOR_EACH (code, &snapshot->mappings) {
        bool has_elf = code->type == MAPPING_FILE || strcmp(code->path, "[vdso]") == 0;
        if (!code->executable || !has_elf || RANGE_FIND(&snapshot->modules, code->range.start))
            continue;
        struct module module;
        const struct mapping *base = init_module(snapshot, code, &module);
        if (!base)
            continue;
        clip(snapshot, base, &module);
        module.path = xstrdup(code->path);
        module.name = lbasename(module.path);
        module.deleted = code->deleted;
        module.fd = code->file ? code->file->fd : -1;
        module.search = &snapshot->debug_search;
        /* V8 maps a part of its own program a second time. That is not the program. */
        module.is_executable = !has_executable && !base->file_offset && snapshot->executable_path &&
                               strcmp(code->path, snapshot->executable_path) == 0;
        has_executable |= module.is_executable;
        if (range_size(module.range))
            VECTOR_PUSH(&snapshot->modules, module);
        else
            module_deinit(&module);
    }
}

struct module *modules_executable(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (module->is_executable)
            return module;
    return NULL;
}
