/* NMT is not in the exported tables. Its counters and their names are found through .symtab. */
#include "inspector/runtime/hotspot/nmt.h"

#include "symbols/symbols.h"

enum { MAX_CATEGORIES = 256 };

static struct range find_global(const struct jvm *jvm, const char *name)
{
    const struct symbol *symbol =
        symbols_at(jvm->base.module, symbols_lookup(jvm->base.module, name));
    return symbol ? symbol->range : (struct range){0};
}

void nmt_read(const struct jvm *jvm, uint64_t mapped_blocks, struct nmt *out)
{
    const struct memory *memory = jvm->vm.memory;
    char level[16];
    *out =
        (struct nmt){.is_on = memory_read_string(memory, jvm_flag(jvm, "NativeMemoryTracking", 8),
                                                 sizeof level, level) &&
                              strcmp(level, "off") != 0};
    if (!out->is_on)
        return;
    struct range counters = find_global(jvm, "_ZN19MallocMemorySummary9_snapshotE");
    /* Newer releases have two names for each category. The second is the readable one. */
    struct range names = find_global(jvm, "_ZN7NMTUtil8_stringsE");
    uint64_t name_stride = range_size(names) ? 16 : 8;
    if (!range_size(names))
        names = find_global(jvm, "_ZN7NMTUtil18_memory_type_namesE");
    uint64_t count = MIN(range_size(names) / name_stride, MAX_CATEGORIES);
    /* Each category has a malloc counter and an arena counter. One more counter follows them
     * all. */
    uint64_t stride = count ? align_down(2 * range_size(counters) / (2 * count + 1), 16) : 0;
    for (uint64_t i = 0; stride && i < count; i++) {
        struct nmt_category category = {.blocks = memory_word(memory, counters.start + i * stride),
                                        .bytes =
                                            memory_word(memory, counters.start + i * stride + 8)};
        if (!memory_read_string(memory,
                                memory_word(memory, names.start + (i + 1) * name_stride - 8),
                                sizeof category.name, category.name))
            strcpy(category.name, "Unknown");
        VECTOR_PUSH(&out->categories, category);
        out->blocks += category.blocks;
        out->bytes += category.bytes;
    }
    /* NMT adds 16 bytes and malloc about 8. A mapped block of a round size grows by a whole
     * page. */
    out->overhead_bytes = 24 * out->blocks + memory->page_bytes * mapped_blocks;
}

void nmt_deinit(struct nmt *nmt)
{
    VECTOR_DEINIT(&nmt->categories);
}
