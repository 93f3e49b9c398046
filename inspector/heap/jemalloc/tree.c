/* Finds jemalloc's base blocks and its radix tree, and lists the extents in that tree. */
#include "inspector/heap/jemalloc/jemalloc.h"

#define BASE_ALIGNMENT (2 * MIB)
/* A leaf's word has a size class above the address of a record, and flags below it. */
#define RECORD_BITS UINT64_C(0xffffffffffc0)
enum { CLASS_SHIFT = 48, LEAF_ALIGNMENT = 64 };

static const unsigned page_shifts[] = {12, 14, 16};

/* A leaf has a word for each page. The root and the leaves each take half of a page's number. */
static uint64_t node_words(unsigned page_shift)
{
    return UINT64_C(1) << (48 - page_shift) / 2;
}

static uint64_t node_bytes(unsigned page_shift)
{
    return 8 * node_words(page_shift);
}

#define LEAST_ROOT_BYTES (512 * KIB)

/* A base block begins with its size, a link, and a record of its unused end. */
static void find_base_blocks(struct jemalloc *jemalloc)
{
    const struct snapshot *snapshot = jemalloc->slabs.snapshot;
    uint64_t covered = 0;
    VECTOR_EACH (extent, &snapshot->extents) {
        for (uint64_t at = align_up(MAX(extent->range.start, covered), BASE_ALIGNMENT);
             extent->bytes && at < extent->range.end; at = MAX(at + BASE_ALIGNMENT, covered)) {
            struct {
                uint64_t size, next;
                struct jemalloc_record rest;
            } block;
            memcpy(&block, extent->bytes + (at - extent->range.start), sizeof block);
            if (block.size && block.size % BASE_ALIGNMENT == 0 && block.size < 64 * GIB &&
                block.rest.size < block.size &&
                block.rest.address + block.rest.size == at + block.size &&
                RANGE_FIND(&snapshot->mappings, at + block.size - 1)) {
                covered = at + block.size;
                VECTOR_PUSH(&jemalloc->base_blocks, (struct range){at, covered});
            }
        }
    }
}

static bool is_leaf(const struct jemalloc *jemalloc, uint64_t address, unsigned shift)
{
    const struct range *block =
        address % LEAF_ALIGNMENT ? NULL : RANGE_FIND(&jemalloc->base_blocks, address);
    return block && address + node_bytes(shift) <= block->end;
}

static bool read_record(const struct jemalloc *jemalloc, struct cursor *cursor, uint64_t address,
                        struct jemalloc_record *out)
{
    return RANGE_FIND(&jemalloc->base_blocks, address) &&
           cursor_read_word(cursor, address, &out->bits) &&
           cursor_read_word(cursor, address + 8, &out->address) &&
           cursor_read_word(cursor, address + 16, &out->size);
}

/* Takes LEAF for a leaf. If most of its first records have the pages that name them, gives its
 * number.
 */
static uint64_t find_leaf_number(const struct jemalloc *jemalloc, uint64_t leaf, unsigned shift)
{
    enum { TRIED = 16 };
    struct cursor cursor = {.snapshot = jemalloc->slabs.snapshot}, records = cursor;
    struct range rest = {leaf, leaf + node_bytes(shift)};
    uint64_t number = UINT64_MAX, right = 0, wrong = 0;
    for (uint64_t at, word;
         right + wrong < TRIED && cursor_next_word(&cursor, &rest, &at, &word);) {
        struct jemalloc_record record = {0};
        if (!(word & RECORD_BITS))
            continue;
        bool is_right = read_record(jemalloc, &records, word & RECORD_BITS, &record) &&
                        (record.address >> shift) % node_words(shift) == (at - leaf) / 8;
        /* The other pages of a slab repeat its word, and a large extent has it on its last page. */
        bool is_later_page = !is_right && RANGE_FIND(&jemalloc->base_blocks, word & RECORD_BITS) &&
                             (number != UINT64_MAX || at - leaf < node_bytes(shift) / 2) &&
                             ((at - leaf) / 8 - (record.address >> shift)) % node_words(shift) <
                                 record.size >> shift;
        number = is_right ? (record.address >> shift) / node_words(shift) : number;
        right += is_right;
        wrong += !is_right && !is_later_page;
    }
    return right > wrong ? number : UINT64_MAX;
}

static void search_for_roots(struct jemalloc *jemalloc, struct range data,
                             const struct module *module)
{
    struct cursor cursor = {.snapshot = jemalloc->slabs.snapshot};
    struct range rest = data;
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
        for (size_t i = 0; i < ARRAY_SIZE(page_shifts); i++) {
            unsigned shift = page_shifts[i];
            uint64_t number = is_leaf(jemalloc, value, shift)
                                  ? find_leaf_number(jemalloc, value, shift)
                                  : UINT64_MAX;
            uint64_t root = at - 8 * number;
            /* A thread's cache of recent leaves, which may be among the globals, fails this check.
             */
            if (number >= node_words(shift) || root < data.start ||
                root + node_bytes(shift) > data.end)
                continue;
            VECTOR_PUSH(&jemalloc->trees, (struct jemalloc_tree){root, shift, module});
            rest.start = root + node_bytes(shift);
            break;
        }
    }
}

void jemalloc_find(struct jemalloc *jemalloc)
{
    const struct snapshot *snapshot = jemalloc->slabs.snapshot;
    find_base_blocks(jemalloc);
    if (!jemalloc->base_blocks.count)
        return;
    VECTOR_EACH (module, &snapshot->modules)
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable && range_size(segment->pages) >= LEAST_ROOT_BYTES)
                search_for_roots(jemalloc, segment->pages, module);
    /* A core without its files has no modules, but a .bss still follows a file's data. */
    for (size_t i = 1; i < snapshot->mappings.count && !jemalloc->trees.count; i++) {
        const struct mapping *mapping = &snapshot->mappings.items[i];
        if (mapping->type == MAPPING_ANONYMOUS && mapping[-1].writable &&
            !module_at(&snapshot->modules, mapping[-1].range.start) &&
            mapping[-1].range.end == mapping->range.start &&
            range_size(mapping->range) >= LEAST_ROOT_BYTES - snapshot->memory.page_bytes)
            search_for_roots(
                jemalloc,
                (struct range){mapping[-1].range.start,
                               MIN(mapping->range.end, mapping->range.start + 64 * MIB)},
                NULL);
    }
}

static void list_leaf(struct jemalloc *jemalloc, uint64_t leaf, uint64_t first_page, unsigned shift,
                      jemalloc_extent_list *out)
{
    struct cursor cursor = {.snapshot = jemalloc->slabs.snapshot}, records = cursor;
    struct range rest = {leaf, leaf + node_bytes(shift)};
    for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);) {
        struct jemalloc_extent extent = {.record_address = word & RECORD_BITS,
                                         .size_class = (unsigned)(word >> CLASS_SHIFT)};
        uint64_t page = (first_page + (at - leaf) / 8) << shift;
        if (extent.record_address &&
            read_record(jemalloc, &records, extent.record_address, &extent.record) &&
            extent.record.address >> shift << shift == page && extent.record.size >> shift)
            VECTOR_PUSH(out, extent);
    }
}

void jemalloc_list_extents(struct jemalloc *jemalloc, const struct jemalloc_tree *tree,
                           jemalloc_extent_list *out)
{
    struct cursor cursor = {.snapshot = jemalloc->slabs.snapshot};
    unsigned shift = tree->page_shift;
    struct range rest = {tree->root, tree->root + node_bytes(shift)};
    for (uint64_t at, leaf; cursor_next_word(&cursor, &rest, &at, &leaf);) {
        if (is_leaf(jemalloc, leaf, shift))
            list_leaf(jemalloc, leaf, (at - tree->root) / 8 * node_words(shift), shift, out);
        else if (leaf)
            slabs_report_damage(&jemalloc->slabs,
                                "jemalloc's tree has a wrong pointer at 0x%" PRIx64, at);
    }
}
