#include "inspector/runtime/v8/areas.h"

static const char *label_of(const struct v8_page *page)
{
    return page->is_freed                             ? "JavaScript heap, free pages"
           : page->is_read_only                       ? "JavaScript heap, read-only objects"
           : page->is_code                            ? "JavaScript heap, compiled code"
           : page->is_large                           ? "JavaScript heap, large objects"
           : page->is_from_space || page->is_to_space ? "JavaScript heap, new space"
           : page->record                             ? "JavaScript heap, old space"
                                                      : "JavaScript heap";
}

uint64_t v8_original_builtin(const struct v8 *vm, uint64_t address)
{
    const struct module *module = vm->base.module;
    const struct mapping *mapping = RANGE_FIND(&vm->reader.snapshot->mappings, address);
    if (!mapping || !mapping->executable || range_contains(module->range, address) ||
        strcmp(mapping->path, module->path) != 0)
        return 0;
    uint64_t offset = mapping->file_offset + (address - mapping->range.start);
    VECTOR_EACH (segment, &module->segments)
        if (offset - segment->file_offset < segment->file_size)
            return segment->range.start + (offset - segment->file_offset);
    return 0;
}

static void add_area(runtime_area_list *out, struct runtime_area area)
{
    struct runtime_area *last = VECTOR_LAST(out);
    if (last && last->range.end == area.range.start && last->label == area.label)
        last->range.end = area.range.end;
    else if (area.range.start < area.range.end)
        VECTOR_PUSH(out, area);
}

/* From V8 12 on, all the room for compiled code is one executable mapping, with pages in it. */
static void add_room_for_code(const struct v8 *vm, struct range mapping, runtime_area_list *out)
{
    static const char label[] = "JavaScript heap, room for code";
    uint64_t start = mapping.start;
    for (size_t i = RANGE_SEARCH(&vm->pages, start);
         i < vm->pages.count && vm->pages.items[i].range.start < mapping.end; i++) {
        add_area(out, (struct runtime_area){
                          {start, vm->pages.items[i].range.start}, KIND_JS_HEAP, .label = label});
        start = vm->pages.items[i].range.end;
    }
    add_area(out, (struct runtime_area){{start, mapping.end}, KIND_JS_HEAP, .label = label});
}

void v8_find_areas(struct runtime_instance *instance, runtime_area_list *out)
{
    struct v8 *vm = v8_of(instance);
    v8_find_pages(vm);
    VECTOR_EACH (page, &vm->pages)
        add_area(out, (struct runtime_area){page->range, KIND_JS_HEAP, label_of(page),
                                            .is_inferred = !vm->version});
    VECTOR_EACH (mapping, &vm->reader.snapshot->mappings) {
        if (mapping->executable && RANGE_OVERLAPS(&vm->pages, mapping->range))
            add_room_for_code(vm, mapping->range, out);
        else if (mapping->executable && v8_original_builtin(vm, mapping->range.start))
            add_area(out, (struct runtime_area){mapping->range, KIND_FILE,
                                                .label = "V8's built-in code, mapped again"});
    }
    RANGE_DISJOIN(out);
}
