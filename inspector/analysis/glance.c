#include "inspector/analysis/glance.h"

static enum memory_kind guess_kind(const mapping_list *mappings, const jvm_area_list *areas,
                                   const struct mapping *mapping)
{
    const struct mapping *below = mapping == mappings->items ? NULL : mapping - 1;
    if (mapping->type != MAPPING_ANONYMOUS)
        return mapping->type == MAPPING_SHARED_MEMORY ? KIND_SHARED : KIND_FILE;
    /* A thread arena's heaps are aligned, and unlike a JVM's are mapped without reserve. */
    if (strcmp(mapping->path, "[heap]") == 0 ||
        (mapping->unreserved && mapping->range.start % (64 * MIB) == 0))
        return KIND_MALLOC_USED;
    /* The unused end of a JVM's reservation looks like a stack's guard. */
    bool guarded = below && below->type == MAPPING_ANONYMOUS && !below->readable &&
                   below->range.end == mapping->range.start &&
                   range_size(below->range) <= 64 * KIB && !RANGE_FIND(areas, below->range.end - 1);
    return guarded || starts_with(mapping->path, "[stack") ? KIND_THREAD_STACK : KIND_ANONYMOUS;
}

static void find_jvm_areas(const mapping_list *mappings, const struct snapshot *preview,
                           jvm_area_list *out)
{
    struct jvm *jvm = jvm_create(preview);
    class_list classes = {0};
    range_list foreign = {0};
    if (jvm && jvm->has_objects) {
        classes_list(jvm, &classes);
        jvm_areas_find(jvm, &classes, out);
        VECTOR_EACH (mapping, mappings)
            if (guess_kind(mappings, out, mapping) == KIND_THREAD_STACK)
                range_list_append(&foreign, mapping->range);
        jvm_areas_add_tables(jvm, &foreign, out);
    }
    VECTOR_DEINIT(&foreign);
    VECTOR_DEINIT(&classes);
    jvm_destroy(jvm);
}

struct glance glance_at(const mapping_list *mappings, const struct snapshot *preview)
{
    struct glance glance = {0};
    jvm_area_list areas = {0};
    if (preview)
        find_jvm_areas(mappings, preview, &areas);
    VECTOR_EACH (mapping, mappings) {
        uint64_t rest = mapping->resident_bytes;
        for (size_t i = RANGE_SEARCH(&areas, mapping->range.start);
             rest && i < areas.count && areas.items[i].range.start < mapping->range.end; i++) {
            struct range part = range_intersect(areas.items[i].range, mapping->range);
            uint64_t bytes = range_size(part) == range_size(mapping->range)
                                 ? rest
                                 : MIN(rest, live_resident_bytes(preview->live, mapping, part));
            glance.ledger[KIND_JAVA_HEAP + areas.items[i].purpose] += bytes;
            rest -= bytes;
        }
        glance.ledger[guess_kind(mappings, &areas, mapping)] += rest;
        glance.resident_bytes += mapping->resident_bytes;
        glance.swapped_bytes += mapping->swapped_bytes;
    }
    VECTOR_DEINIT(&areas);
    return glance;
}
