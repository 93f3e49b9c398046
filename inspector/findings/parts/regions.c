/* Findings on the rest of the private memory: static data, and mappings with no owner. */
#include "inspector/findings/findings.h"
#include "symbols/symbols.h"

/* Less than this of a module's own data is just a part of loading it. */
#define NOTABLE_STATIC_BYTES (256 * KIB)

static void add_static(struct findings *findings, struct identity owner, enum memory_kind kind,
                       uint64_t resident, uint64_t size, struct range range)
{
    struct finding finding = {
        CAUSE_STATIC_DATA,   VERDICT_HELD, kind, resident, size, 1, .owner = identity_copy(&owner),
        .static_data = range};
    VECTOR_PUSH(&finding.path, identity_name(&owner));
    VECTOR_PUSH(&findings->list, finding);
}

/* The resident bytes that the program has written to. The other pages still belong to the file. */
static uint64_t written_bytes(const struct snapshot *snapshot, struct range range)
{
    struct cursor cursor = {.snapshot = snapshot};
    uint64_t total = 0;
    for (struct range part; cursor_next(&cursor, &range, &part);)
        total += snapshot_resident_bytes(snapshot, part);
    return total;
}

/* Leaves out the tables at the start, which the loader fills in and then makes read-only. */
static struct range writable_part(const struct snapshot *snapshot, struct range data)
{
    const struct mapping *mapping;
    while (range_size(data) && (mapping = RANGE_FIND(&snapshot->mappings, data.start)) &&
           !mapping->writable)
        data.start = MIN(mapping->range.end, data.end);
    return data;
}

/* A saved snapshot has the unwritten pages too, so the kernel's count of the others decides. */
static uint64_t private_bytes(const struct snapshot *snapshot, struct range data)
{
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, data.start);
    return mapping && snapshot->has_residency && data.end <= mapping->range.end
               ? MIN(snapshot_resident_bytes(snapshot, data), mapping->anonymous_bytes)
               : written_bytes(snapshot, data);
}

/* A .bss begins in the last page of its file, and an allocator may have its tables in it. */
static uint64_t anonymous_module_bytes(const struct regions *regions, struct range data)
{
    uint64_t total = 0;
    for (size_t i = RANGE_SEARCH(&regions->list, data.start);
         i < regions->list.count && regions->list.items[i].range.start < data.end; i++) {
        const struct region *region = &regions->list.items[i];
        total += region->role == ROLE_MODULE && region->kind == KIND_ANONYMOUS
                     ? region->resident_bytes
                     : 0;
    }
    return total;
}

static void add_static_data(struct findings *findings, const struct regions *regions,
                            struct module *module, struct range data, enum memory_kind kind)
{
    const struct snapshot *snapshot = regions->heap->snapshot;
    uint64_t resident = private_bytes(snapshot, data), size = range_size(data);
    if (kind == KIND_ANONYMOUS)
        resident = MIN(resident, anonymous_module_bytes(regions, data));
    if (resident < NOTABLE_STATIC_BYTES)
        return;
    for (const struct symbol *symbol = symbols_from(module, data.start);
         symbol && symbol->range.start < data.end;
         symbol = symbols_from(module, symbol->range.end)) {
        struct range range = range_intersect(symbol->range, data);
        uint64_t own = MIN(resident, written_bytes(snapshot, range));
        const struct region *middle =
            own < NOTABLE_STATIC_BYTES
                ? NULL
                : RANGE_FIND(&regions->list, range.start + range_size(range) / 2);
        if (!middle || middle->role == ROLE_ARENA)
            continue;
        AUTO_FREE char *name = symbols_variable_name(module, symbol);
        add_static(findings, (struct identity){IDENTITY_GLOBAL, module->name, .name = name}, kind,
                   own, range_size(range), range);
        resident -= own;
        size -= range_size(range);
    }
    if (resident >= NOTABLE_STATIC_BYTES)
        add_static(findings,
                   (struct identity){IDENTITY_GLOBAL, module->name,
                                     .name = kind == KIND_FILE ? ".data" : ".bss"},
                   kind, resident, size, data);
}

static void add_statics(struct findings *findings, const struct model *model)
{
    VECTOR_EACH (module, &model->snapshot->modules) {
        const struct runtime_instance *managed = model->regions->managed;
        if ((model->recording && range_contains(module->range, model->recording->header.self)) ||
            (managed && module == managed->module && !managed->runtime->shares_module))
            continue;
        VECTOR_EACH (segment, &module->segments) {
            struct range data = writable_part(model->snapshot, module_segment_data(segment));
            struct range zeroed = {segment->range.start + segment->file_size, segment->range.end};
            add_static_data(findings, model->regions, module, data, KIND_FILE);
            if (segment->writable)
                add_static_data(findings, model->regions, module,
                                range_intersect(zeroed, segment->pages), KIND_ANONYMOUS);
        }
    }
    VECTOR_EACH (region, &model->regions->list)
        if (region->role == ROLE_THREAD_LOCALS && region->resident_bytes >= NOTABLE_STATIC_BYTES)
            add_static(findings, (struct identity){.kind = IDENTITY_FIRST_THREAD_LOCALS},
                       region->kind, region->resident_bytes, range_size(region->range),
                       region->range);
}

/* The anonymous mappings that no owner was found for. */
struct leftover {
    uint64_t count, bytes, resident_bytes, largest, largest_address;
};

static void add_leftover(struct leftover *leftover, const struct snapshot *snapshot,
                         struct range range)
{
    uint64_t resident = snapshot_resident_bytes(snapshot, range);
    leftover->count += resident > 0;
    leftover->bytes += resident ? range_size(range) : 0;
    leftover->resident_bytes += resident;
    if (resident > leftover->largest) {
        leftover->largest = resident;
        leftover->largest_address = range.start;
    }
}

static struct leftover find_leftover(const struct model *model)
{
    const struct ownership *ownership = model->ownership;
    struct leftover leftover = {0};
    if (!ownership || model->heap->failure) {
        VECTOR_EACH (region, &model->regions->list)
            if (region->kind == KIND_ANONYMOUS && region->role == ROLE_MAPPING)
                add_leftover(&leftover, model->heap->snapshot, region->range);
        /* The blocks that are known in these mappings have findings of their own. */
        for (uint32_t owner = 0; ownership && owner < ownership->roots.owners.count; owner++) {
            const struct tally *total = ownership_total(ownership, owner);
            leftover.resident_bytes -=
                MIN(leftover.resident_bytes,
                    total->resident_bytes - total->file_bytes - total->object_resident_bytes);
        }
        return leftover;
    }
    for (uint32_t node = model->blocks->block_count; node < ownership->graph.node_count; node++) {
        const struct graph_mapping *mapping = graph_mapping(&ownership->graph, node);
        if (mapping->region->kind == KIND_ANONYMOUS &&
            !ownership_counts_mappings(ownership, ownership_owner_of(ownership, node)))
            add_leftover(&leftover, model->heap->snapshot, mapping->range);
    }
    return leftover;
}

void findings_add_regions(struct findings *findings, const struct model *model)
{
    add_statics(findings, model);
    struct leftover leftover = find_leftover(model);
    VECTOR_PUSH(&findings->list, (struct finding){CAUSE_ANONYMOUS,
                                                  VERDICT_UNEXPLAINED,
                                                  KIND_ANONYMOUS,
                                                  leftover.resident_bytes,
                                                  leftover.bytes,
                                                  leftover.count,
                                                  {.kind = IDENTITY_ANONYMOUS},
                                                  .largest_bytes = leftover.largest,
                                                  .largest_address = leftover.largest_address});
}
