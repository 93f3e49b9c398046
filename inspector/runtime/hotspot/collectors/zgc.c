#include "inspector/runtime/hotspot/collectors/zgc.h"

/* The low bits of a generational reference. It has exactly one of the four remap bits. */
enum { REMAP_SHIFT = 12, REMAP_BITS = 0xf000, OLD_TO_OLD_BITS = 0x30 };
/* Other processors than x86-64 invert those bits, and always have the address at this place. */
enum { FIXED_SHIFT = 16 };
enum { MAX_HEAP_RECORD_BYTES = 1 << 18, MAX_ENTRIES = 1 << 20, MAX_PROBES = 1 << 10 };
enum { PAGE_SMALL, PAGE_MEDIUM };

/* JDK 21 has both forms of ZGC. Give the item of the non-generational form. */
static enum hotspot_item item_of(const struct zgc *zgc, enum hotspot_item item)
{
    return zgc->is_generational ? item + (VM_Z_GLOBALS - VM_X_GLOBALS) : item;
}

static uint64_t word_at(const struct zgc *zgc, uint64_t address)
{
    return memory_word(&zgc->snapshot->memory, address);
}

static uint64_t read_global(const struct zgc *zgc, enum hotspot_item item)
{
    return word_at(zgc, hotspot_read(zgc->vm, zgc->globals, item_of(zgc, item)));
}

/* Up to JDK 12, a page has its forwarding table within it. */
static bool has_tables_in_pages(const struct zgc *zgc)
{
    return hotspot_has(zgc->vm, VM_Z_PAGE_FORWARDING);
}

/* Each view begins at a power of two, which is twice that of the view before it. */
static void find_views(struct zgc *zgc)
{
    uint64_t base = hotspot_has(zgc->vm, item_of(zgc, VM_X_OFFSET_MASK))
                        ? read_global(zgc, VM_X_OFFSET_MASK) + 1
                        : hotspot_value(zgc->vm, VM_Z_FIXED_BASE);
    if (base <= UINT32_MAX || base >> 48 || base & (base - 1))
        return;
    zgc->offset_mask = base - 1;
    zgc->view_count = zgc->is_generational ? 1 : ZGC_MAX_VIEWS;
    for (unsigned view = 0; view < zgc->view_count; view++)
        zgc->views[view] = base << (zgc->view_count - 1 - view);
}

/* The generations are parts of the heap's record, and are not exported. Each has its number, the
 * addresses of the page allocator and the page table, and then its map's length and address. */
static void find_generations(struct zgc *zgc, uint64_t page_table)
{
    const struct hotspot *vm = zgc->vm;
    uint64_t allocator = zgc->heap + hotspot_value(vm, VM_Z_ALLOCATOR);
    uint64_t size = MIN(hotspot_value(vm, VM_Z_HEAP_SIZE), MAX_HEAP_RECORD_BYTES);
    for (uint64_t offset = 8; offset < size; offset += 8) {
        uint64_t at = zgc->heap + offset, map = at + 16;
        if (word_at(zgc, at) != allocator || word_at(zgc, at + 8) != page_table ||
            word_at(zgc, map) - 1 >= word_at(zgc, page_table))
            continue;
        uint8_t number = (uint8_t)word_at(zgc, at - 8);
        if (number < ZGC_GENERATIONS && !zgc->forwardings[number])
            zgc->forwardings[number] = hotspot_read(vm, map, VM_Z_MAP);
    }
}

static bool find_tables(struct zgc *zgc)
{
    const struct hotspot *vm = zgc->vm;
    uint64_t page_table = zgc->heap + hotspot_value(vm, item_of(zgc, VM_X_PAGE_TABLE));
    zgc->pages = hotspot_read(vm, page_table, VM_Z_MAP);
    if (has_tables_in_pages(zgc)) {
        zgc->forwardings[ZGC_YOUNG] = zgc->pages;
        return zgc->pages;
    }
    if (zgc->is_generational)
        find_generations(zgc, page_table);
    else if (hotspot_has(vm, VM_X_FORWARDINGS))
        zgc->forwardings[ZGC_YOUNG] =
            hotspot_read(vm, zgc->heap + hotspot_value(vm, VM_X_FORWARDINGS), VM_Z_MAP);
    return zgc->pages && zgc->forwardings[ZGC_YOUNG] &&
           (zgc->forwardings[ZGC_OLD] || !zgc->is_generational) &&
           hotspot_has(vm, VM_Z_FORWARDING_ENTRIES);
}

struct zgc *zgc_create(const struct snapshot *snapshot, const struct hotspot *vm, uint64_t heap,
                       bool is_generational)
{
    struct zgc *zgc = xcalloc(1, sizeof *zgc);
    zgc->snapshot = snapshot;
    zgc->vm = vm;
    zgc->is_generational = is_generational;
    zgc->globals = hotspot_read(vm, 0, item_of(zgc, VM_X_GLOBALS));
    zgc->heap = heap + hotspot_value(vm, item_of(zgc, VM_X_HEAP));
    zgc->inverted_bits = is_generational && vm->elf_machine != EM_X86_64 ? REMAP_BITS : 0;
    zgc_refresh(zgc);
    find_views(zgc);
    zgc->is_readable = find_tables(zgc) && zgc->view_count && zgc->stale_colours &&
                       (!is_generational || __builtin_popcountll(zgc->stale_colours) == 3);
    return zgc;
}

void zgc_refresh(struct zgc *zgc)
{
    zgc->stale_colours = read_global(zgc, VM_X_STALE_COLOURS) ^ zgc->inverted_bits;
    memset(zgc->recent, 0, sizeof zgc->recent);
}

/* The lowest bit of the page table's ENTRY says that the page has a table. */
static struct zgc_forwarding read_table_in_page(const struct zgc *zgc, uint64_t entry)
{
    const struct hotspot *vm = zgc->vm;
    if (entry % 2 == 0)
        return (struct zgc_forwarding){0};
    uint64_t page = entry - 1, table = page + hotspot_value(vm, VM_Z_PAGE_FORWARDING);
    uint8_t type = (uint8_t)word_at(zgc, page);
    uint64_t shift = type == PAGE_SMALL
                         ? word_at(zgc, hotspot_read(vm, zgc->globals, VM_Z_SMALL_SHIFT))
                     : type == PAGE_MEDIUM ? hotspot_value(vm, VM_Z_MEDIUM_SHIFT)
                                           : ZGC_GRANULE_SHIFT;
    return (struct zgc_forwarding){0, hotspot_read(vm, page, VM_X_PAGE_START), word_at(zgc, table),
                                   word_at(zgc, table + 8), shift % 32};
}

static struct zgc_forwarding read_table(const struct zgc *zgc, uint64_t record)
{
    const struct hotspot *vm = zgc->vm;
    return (struct zgc_forwarding){0, hotspot_read(vm, record, VM_Z_FORWARDING_START),
                                   record + hotspot_value(vm, item_of(zgc, VM_X_FORWARDING_SIZE)),
                                   hotspot_read(vm, record, VM_Z_FORWARDING_ENTRIES),
                                   hotspot_read(vm, record, VM_Z_FORWARDING_SHIFT) % 32};
}

static inline const struct zgc_forwarding *
find_table(struct zgc *zgc, enum zgc_generation generation, uint64_t address)
{
    uint64_t granule = (address & zgc->offset_mask) >> ZGC_GRANULE_SHIFT;
    uint64_t key = ZGC_GENERATIONS * granule + generation + 1;
    struct zgc_forwarding *table = &zgc->recent[key % ZGC_RECENT_TABLES];
    if (table->key == key)
        return table;
    uint64_t entry =
        zgc->is_readable ? word_at(zgc, zgc->forwardings[generation] + 8 * granule) : 0;
    *table = has_tables_in_pages(zgc) ? read_table_in_page(zgc, entry) : read_table(zgc, entry);
    table->key = key;
    if (table->length > MAX_ENTRIES || table->length & (table->length - 1))
        table->length = 0;
    return table;
}

/* ZGC uses Thomas Wang's hash of 32 bits. */
static uint32_t hash_index(uint32_t value)
{
    value = value * 32767 - 1;
    value = (value ^ value >> 12) * 5;
    value = (value ^ value >> 4) * 2057;
    return value ^ value >> 16;
}

uint64_t zgc_forward(struct zgc *zgc, enum zgc_generation generation, uint64_t address)
{
    const struct zgc_forwarding *table = find_table(zgc, generation, address);
    if (!table->length)
        return address;
    /* An entry has the object's index in its high bits, and then the new offset. An empty entry
     * was all ones at first. Now it is 0, and the lowest bit of any other entry is set. */
    bool is_early = has_tables_in_pages(zgc);
    uint64_t index = ((address & zgc->offset_mask) - table->start) >> table->alignment_shift;
    uint64_t slot = hash_index((uint32_t)index);
    for (uint64_t i = 0; i < MIN(table->length, MAX_PROBES); i++) {
        uint64_t entry = word_at(zgc, table->entries + 8 * ((slot + i) & (table->length - 1)));
        if (entry == (is_early ? UINT64_MAX : 0))
            break;
        if (entry >> (is_early ? 42 : 46) == index)
            return zgc_in_view(zgc, 0, is_early ? entry : entry >> 1);
    }
    return address;
}

/* The number of a remap bit has two bits. The lower one flips when the young generation begins to
 * move objects, and the higher one when the old generation does. COLOUR is a reference's low bits.
 */
static uint64_t forward_by_colour(struct zgc *zgc, uint64_t address, uint64_t colour)
{
    if (!(colour & zgc->stale_colours) || address - zgc->views[0] > zgc->offset_mask)
        return address;
    unsigned flipped = (unsigned)(__builtin_ctzll(colour >> REMAP_SHIFT) ^
                                  __builtin_ctzll(~zgc->stale_colours >> REMAP_SHIFT));
    bool is_young =
        flipped == 1 || (flipped == 3 && (colour & OLD_TO_OLD_BITS) != OLD_TO_OLD_BITS &&
                         find_table(zgc, ZGC_YOUNG, address)->length);
    return zgc_forward(zgc, is_young ? ZGC_YOUNG : ZGC_OLD, address);
}

static uint64_t follow_generational(struct zgc *zgc, uint64_t reference)
{
    if (reference - zgc->views[0] <= zgc->offset_mask)
        return reference;
    reference ^= zgc->inverted_bits;
    if (!(reference & REMAP_BITS))
        return 0;
    int shift = zgc->inverted_bits ? FIXED_SHIFT : __builtin_ctzll(reference & REMAP_BITS) + 1;
    return forward_by_colour(zgc, reference >> shift, reference);
}

/* The collector's part of the record is not exported. It begins with the good colour, and then the
 * three others. */
uint64_t zgc_thread_colour(const struct zgc *zgc, uint64_t thread)
{
    enum { FURTHEST = 128 };
    for (uint64_t at = thread; zgc->is_generational && at < thread + FURTHEST; at += 8) {
        uint64_t good = word_at(zgc, at), colour = good ^ zgc->inverted_bits;
        if ((good ^ word_at(zgc, at + 8)) == REMAP_BITS && !(colour & ~(uint64_t)REMAP_BITS) &&
            __builtin_popcountll(colour) == 1)
            return colour;
    }
    return 0;
}

/* A thread takes the new colour as soon as it runs, but updates each frame only as it returns to
 * it. Which frames it has updated is not known here. */
size_t zgc_follow_in_frame(struct zgc *zgc, uint64_t address, uint64_t colour,
                           uint64_t out[ZGC_MAX_PLACES])
{
    size_t count = 0;
    out[count++] = forward_by_colour(zgc, address, colour);
    if (colour & zgc->stale_colours || address - zgc->views[0] > zgc->offset_mask)
        return count;
    for (enum zgc_generation generation = ZGC_YOUNG; generation < ZGC_GENERATIONS; generation++) {
        out[count] = zgc_forward(zgc, generation, address);
        count += out[count] != address;
    }
    return count;
}

uint64_t zgc_follow(struct zgc *zgc, uint64_t reference)
{
    if (zgc->is_generational)
        return follow_generational(zgc, reference);
    /* The bit above those of the views says that only a finalizer reaches the object. */
    uint64_t colour = reference & ~zgc->offset_mask & ~(2 * zgc->views[0]);
    if (!colour || colour > zgc->views[0] || colour & (colour - 1))
        return reference;
    uint64_t address = zgc_in_view(zgc, 0, reference);
    return reference & zgc->stale_colours ? zgc_forward(zgc, ZGC_YOUNG, address) : address;
}

static bool add_page(const struct zgc *zgc, uint64_t page, uint64_t offset, range_list *out)
{
    const struct hotspot *vm = zgc->vm;
    enum hotspot_item start_item = item_of(zgc, VM_X_PAGE_START);
    /* JDK 11 exports less. Its top follows the page's range. It leaves a free page in the table,
     * with a reference count of 0, which comes just before the forwarding table. */
    bool is_early = has_tables_in_pages(zgc);
    uint64_t start = hotspot_read(vm, page, start_item);
    uint64_t top = is_early ? word_at(zgc, page + hotspot_value(vm, start_item) + 16)
                            : hotspot_read(vm, page, item_of(zgc, VM_X_PAGE_TOP));
    if (start > offset || top < start || top > zgc->offset_mask)
        return false;
    if (start == offset &&
        (!is_early || (uint32_t)word_at(zgc, page + hotspot_value(vm, VM_Z_PAGE_FORWARDING) - 8)))
        VECTOR_PUSH(out, (struct range){zgc->views[0] + start, zgc->views[0] + top});
    return true;
}

bool zgc_find_used(const struct zgc *zgc, range_list *out)
{
    enum { GRANULE = 1 << ZGC_GRANULE_SHIFT };
    const struct range view = {zgc->views[0], zgc->views[0] + zgc->offset_mask};
    if (!zgc->is_readable)
        return false;
    VECTOR_EACH (mapping, &zgc->snapshot->mappings) {
        struct range range = range_intersect(mapping->range, view);
        for (uint64_t at = align_up(range.start, GRANULE);
             mapping_is_java_heap(mapping) && at < range.end; at += GRANULE) {
            uint64_t offset = at - view.start;
            uint64_t page = align_down(word_at(zgc, zgc->pages + 8 * (offset / GRANULE)), 8);
            if (page && !add_page(zgc, page, offset, out))
                return false;
        }
    }
    return true;
}
