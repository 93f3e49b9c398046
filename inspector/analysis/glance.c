#include "inspector/analysis/glance.h"

static enum memory_kind guess_kind(const struct mapping *mapping, const struct mapping *below)
{
    if (mapping->type != MAPPING_ANONYMOUS)
        return mapping->type == MAPPING_SHARED_MEMORY ? KIND_SHARED : KIND_FILE;
    /* A thread arena's heaps are aligned, and unlike a JVM's are mapped without reserve. */
    if (strcmp(mapping->path, "[heap]") == 0 ||
        (mapping->unreserved && mapping->range.start % (64 * MIB) == 0))
        return KIND_MALLOC_USED;
    bool guarded = below && below->type == MAPPING_ANONYMOUS && !below->readable &&
                   below->range.end == mapping->range.start && range_size(below->range) <= 64 * KIB;
    return guarded || starts_with(mapping->path, "[stack") ? KIND_THREAD_STACK : KIND_ANONYMOUS;
}

struct glance glance_at(const mapping_list *mappings)
{
    struct glance glance = {0};
    VECTOR_EACH (mapping, mappings) {
        glance.ledger[guess_kind(mapping, mapping == mappings->items ? NULL : mapping - 1)] +=
            mapping->resident_bytes;
        glance.resident_bytes += mapping->resident_bytes;
        glance.swapped_bytes += mapping->swapped_bytes;
    }
    return glance;
}
