/* Finds V8's pages by their headers, and its isolates by their pages. */
#include "inspector/runtime/v8/vm.h"

enum { LONGEST_HEADER = 256 << 10, FROM_SPACE = 8, TO_SPACE = 16, MAX_ISOLATES = 4096 };

/* The Heap is a member of the Isolate, and one of its first words points back there. The Isolate
 * has that address near its own start too. */
static uint32_t find_isolate(struct v8 *vm, uint64_t heap)
{
    for (uint32_t i = 0; i < vm->isolates.count; i++)
        if (vm->isolates.items[i].heap == heap)
            return i;
    for (uint64_t at = heap; at < heap + 256 && vm->isolates.count < MAX_ISOLATES; at += 8) {
        uint64_t isolate = v8_word(vm, at);
        if (heap - isolate - 1 < 256 * KIB && v8_word(vm, isolate + 8) == isolate) {
            VECTOR_PUSH(&vm->isolates, (struct v8_isolate){isolate, heap});
            return (uint32_t)vm->isolates.count - 1;
        }
    }
    return MAP_ABSENT;
}

static bool read_page(struct v8 *vm, const struct mapping *mapping, uint64_t start,
                      struct v8_page *out)
{
    const struct v8_page_layout *layout = &vm->version->page;
    uint64_t record = layout->is_apart ? v8_word(vm, start + 8) : start;
    uint64_t first = v8_word(vm, record + layout->start);
    if (first - start - 1 >= LONGEST_HEADER - 1 || first % 8)
        return false;
    uint64_t size = v8_word(vm, record + layout->size), end = v8_word(vm, record + layout->end);
    uint64_t flags = v8_word(vm, start + layout->flags), heap = v8_word(vm, record + layout->heap);
    if (size % MIN_PAGE_BYTES || size > 4 * GIB || end <= first || end - start > size ||
        flags >> 32 || !RANGE_FIND(&vm->reader.snapshot->mappings, end - 1))
        return false;
    const struct mapping *body = RANGE_FIND(&vm->reader.snapshot->mappings, first);
    *out = (struct v8_page){{start, start + size},
                            {first, end},
                            record,
                            v8_word(vm, record + layout->owner),
                            MIN(v8_word(vm, record + layout->allocated), end - first),
                            heap ? find_isolate(vm, heap) : 0,
                            .is_read_only = !heap,
                            .is_code = body && body->executable,
                            .is_large = flags >> layout->large_bit & 1,
                            .is_freed = heap && flags >> layout->unregistered_bit & 1,
                            .is_from_space = flags & FROM_SPACE,
                            .is_to_space = flags & TO_SPACE,
                            .may_move = flags & FROM_SPACE || flags >> layout->evacuated_bit & 1};
    /* The pool of free pages may outlive a worker. */
    if (out->is_freed)
        out->isolate = 0;
    return heap ? out->isolate != MAP_ABSENT : !mapping->executable && size <= V8_PAGE_BYTES;
}

/* Every version so far has the bounds of a page's objects in its header, or in a record that the
 * header points at. That is enough to keep an unknown version's heap from getting a wrong owner. */
static bool guess_page(struct v8 *vm, const struct mapping *mapping, uint64_t start,
                       struct v8_page *out)
{
    enum { HEADER_WORDS = 16, USUAL_HEADER = 16 << 10 };
    if (range_contains(mapping->range, v8_word(vm, start)))
        return false;
    for (uint64_t link = 0; link < 3; link++) {
        uint64_t record = link < 2 ? v8_word(vm, start + 8 * link) : start, first = 0, end = 0;
        for (uint64_t i = 0; i < HEADER_WORDS; i++) {
            uint64_t word = v8_word(vm, record + 8 * i);
            if (word - start - 1 < USUAL_HEADER)
                first = word;
            else if (word > start && word <= mapping->range.end && word % 8 == 0)
                end = end ? MIN(end, word) : word;
        }
        *out = (struct v8_page){
            .range = {start,
                      snapshot_pages_of(vm->reader.snapshot, (struct range){start, end}).end}};
        if (first && end)
            return true;
    }
    return false;
}

void v8_find_pages(struct v8 *vm)
{
    const struct snapshot *snapshot = vm->reader.snapshot;
    uint64_t next = 0;
    if (vm->has_pages)
        return;
    vm->has_pages = true;
    VECTOR_EACH (mapping, &snapshot->mappings) {
        if (mapping->type != MAPPING_ANONYMOUS || !mapping->readable)
            continue;
        for (next = MAX(next, mapping->range.start); next < mapping->range.end;) {
            /* Memory outside the extents has never been written. */
            size_t index = RANGE_SEARCH(&snapshot->extents, next);
            if (index == snapshot->extents.count)
                return;
            uint64_t start =
                align_up(MAX(next, snapshot->extents.items[index].range.start), V8_PAGE_BYTES);
            struct v8_page page;
            if (start >= mapping->range.end || start < next)
                break;
            next = start + 1;
            if (!(vm->version ? read_page : guess_page)(vm, mapping, start, &page))
                continue;
            if (!page.is_freed)
                map_put(&vm->page_numbers, start >> V8_PAGE_BITS, (uint32_t)vm->pages.count);
            VECTOR_PUSH(&vm->pages, page);
            next = page.range.end;
        }
    }
}

static bool is_in_semispace(const struct v8_page *page)
{
    return page->is_to_space && !page->is_large && !page->is_freed;
}

uint64_t v8_young_bytes(const struct v8 *vm)
{
    uint64_t bytes = 0;
    VECTOR_EACH (page, &vm->pages)
        if ((page->is_to_space || page->is_from_space) && !page->is_large)
            bytes += snapshot_resident_bytes(vm->reader.snapshot, page->range);
    return bytes;
}

/* Where a page's record has the next page of its space, with the previous one after it; or 0. */
static uint64_t find_link(struct v8 *vm, const struct map *by_record, uint64_t record)
{
    for (uint64_t offset = 80; offset < 512; offset += 8) {
        uint64_t next = v8_word(vm, record + offset);
        if (next != record && map_get(by_record, next) != MAP_ABSENT &&
            v8_word(vm, next + offset + 8) == record)
            return offset;
    }
    return 0;
}

/* New objects fill a list of pages in order. The space's record has the first page, the last one,
 * and the current one. Those after the current one are empty. */
static void mark_empty(struct v8 *vm, const struct map *by_record, uint64_t space, bool *is_empty)
{
    uint64_t current = 0, found = 0;
    for (uint64_t offset = 0; offset < 512 && found < 3; offset += 8)
        found += map_get(by_record, current = v8_word(vm, space + offset)) != MAP_ABSENT;
    uint64_t link = found == 3 ? find_link(vm, by_record, current) : 0;
    while (link) {
        uint32_t number = map_get(by_record, current = v8_word(vm, current + link));
        if (number == MAP_ABSENT || is_empty[number])
            break;
        is_empty[number] = true;
    }
}

void v8_find_used(struct v8 *vm, range_list *out)
{
    CLEANUP(map_deinit) struct map by_record = {0};
    CLEANUP(map_deinit) struct map spaces = {0};
    AUTO_FREE bool *is_empty = xcalloc(vm->pages.count, sizeof *is_empty);
    VECTOR_EACH (page, &vm->pages)
        if (is_in_semispace(page))
            map_put(&by_record, page->record, (uint32_t)(page - vm->pages.items));
    VECTOR_EACH (page, &vm->pages) {
        if (is_in_semispace(page) && map_get(&spaces, page->owner) == MAP_ABSENT) {
            map_put(&spaces, page->owner, 0);
            mark_empty(vm, &by_record, page->owner, is_empty);
        }
    }
    /* V8 counts a page's allocated bytes. Where in the page they are does not matter here. */
    VECTOR_EACH (page, &vm->pages)
        if (!page->is_freed && !page->is_from_space && !is_empty[page - vm->pages.items])
            VECTOR_PUSH(out, (struct range){page->objects.start,
                                            page->objects.start + page->allocated_bytes});
}
