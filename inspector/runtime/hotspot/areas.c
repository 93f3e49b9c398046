#include "inspector/runtime/hotspot/areas.h"

#include "inspector/runtime/hotspot/reservations.h"

static const char archive[] = "class data archive (CDS)", class_space[] = "class space";

/* The initial size of a mark stack. A larger mapping has most likely merged with another. */
#define MAX_MARK_STACK (32 * MIB)

struct finder {
    const struct jvm *jvm;
    const struct snapshot *snapshot;
    range_list taken; /* normalized */
    runtime_area_list *out;
};

/* Adds the parts of the area that are not taken yet. */
static void add(struct finder *finder, struct runtime_area area)
{
    range_list parts = {0};
    if (area.range.start && area.range.start < area.range.end && area.range.end < UINT64_MAX / 2)
        range_subtract(snapshot_pages_of(finder->snapshot, area.range), &finder->taken, &parts);
    VECTOR_EACH (part, &parts) {
        area.range = *part;
        VECTOR_PUSH(finder->out, area);
        VECTOR_PUSH(&finder->taken, *part);
    }
    if (parts.count)
        range_list_normalize(&finder->taken);
    VECTOR_DEINIT(&parts);
}

static void add_exact(struct finder *finder, uint64_t start, uint64_t end, enum memory_kind kind,
                      const char *label)
{
    add(finder, (struct runtime_area){{start, end}, kind, .label = label});
}

/* Shenandoah does not store the size of this reservation, only a pointer to each record in it. */
static void add_region_records(struct finder *finder)
{
    const struct jvm *jvm = finder->jvm;
    uint64_t pointers = hotspot_read(&jvm->vm, jvm->heap, VM_SHENANDOAH_REGIONS);
    uint64_t count = hotspot_read(&jvm->vm, jvm->heap, VM_SHENANDOAH_REGION_COUNT);
    uint64_t start = memory_word(jvm->vm.memory, pointers);
    uint64_t stride = memory_word(jvm->vm.memory, pointers + 8) - start;
    uint64_t page =
        jvm_flag(jvm, "UseLargePages", 1) ? 2 * MIB : finder->snapshot->memory.page_bytes;
    uint64_t end = start + align_up(count * stride, page);
    if (start % finder->snapshot->memory.page_bytes == 0 &&
        reservations_available_end(finder->snapshot, &finder->taken, start, end) == end)
        add_exact(finder, start, end, KIND_JVM_GC, "GC region records");
}

static void add_exported(struct finder *finder)
{
    const struct jvm *jvm = finder->jvm;
    const struct hotspot *vm = &jvm->vm;
    add_exact(finder, jvm->heap_range.start, jvm->heap_range.end, KIND_JAVA_HEAP, "Java heap");
    for (unsigned i = 0; i < vm->code_heap_count; i++) {
        const struct hotspot_code_heap *heap = &vm->code_heaps[i];
        uint64_t map = heap->address + hotspot_value(vm, VM_CODE_HEAP_SEGMENT_MAP);
        add_exact(finder, heap->start, heap->end, KIND_JVM_CODE, "code cache");
        add_exact(finder, heap->segment_map, hotspot_read(vm, map, VM_SPACE_END), KIND_JVM_CODE,
                  "code cache, segment map");
    }
    /* The other collectors have no card table. */
    uint64_t cards = hotspot_read(vm, jvm->heap, VM_BARRIERS);
    if (hotspot_has(vm, VM_BARRIERS_CARDS))
        cards = hotspot_read(vm, cards, VM_BARRIERS_CARDS);
    uint64_t start = hotspot_read(vm, cards, VM_CARDS_START);
    uint64_t end = start + hotspot_read(vm, cards, VM_CARDS_SIZE);
    if (strstr("G1 Parallel Serial CMS", jvm->collector) &&
        reservations_available_end(finder->snapshot, &finder->taken, start, end) == end)
        add_exact(finder, start, end, KIND_JVM_GC, "GC card table");
    if (strcmp(jvm->collector, "Shenandoah") == 0)
        add_region_records(finder);
    start = hotspot_read(vm, 0, VM_COUNTERS_START);
    add_exact(finder, start, start + hotspot_read(vm, 0, VM_COUNTERS_SIZE), KIND_JVM_OTHER,
              "JVM performance counters");

    add_exact(finder, hotspot_read(vm, 0, VM_ARCHIVE_START), hotspot_read(vm, 0, VM_ARCHIVE_END),
              KIND_JVM_OTHER, archive);
    VECTOR_EACH (mapping, &finder->snapshot->mappings) {
        if (mapping_is_java_heap(mapping))
            VECTOR_PUSH(finder->out, (struct runtime_area){mapping->range, KIND_JAVA_HEAP,
                                                           .label = "Java heap"});
        else if (ends_with(mapping->path, ".jsa"))
            add_exact(finder, mapping->range.start, mapping->range.end, KIND_JVM_OTHER, archive);
    }
}

/* Returns the reservation with ADDRESS whose size is KNOWN_SIZE, in bytes or words, or else the
 * largest. The class space can lie so low that an address in it looks like a size. */
static struct range choose_reservation(const struct reservation_search *search, uint64_t address,
                                       uint64_t known_size)
{
    struct range best = {0};
    VECTOR_EACH (range, &search->sized) {
        uint64_t size = range_size(*range);
        struct range whole = {range->start, range->start + known_size};
        if ((size == known_size || size == known_size / 8) && range_contains(whole, address) &&
            reservations_available_end(search->snapshot, search->taken, whole.start, whole.end) ==
                whole.end)
            return whole;
        if (range_contains(*range, address) && size > range_size(best))
            best = *range;
    }
    return best;
}

/* Finds the reservation with ADDRESS by following the class's loader to its arena and chunks. */
static void add_metadata(struct finder *finder, uint64_t class, uint64_t address, const char *label)
{
    enum { STEPS = 4, CHUNK_ALIGNMENT = 1024, MAX_CHUNKS_BACK = 256 };
    const struct mapping *mapping = RANGE_FIND(&finder->snapshot->mappings, address);
    if (!mapping || mapping->type != MAPPING_ANONYMOUS || RANGE_FIND(&finder->taken, address))
        return;
    const struct hotspot *vm = &finder->jvm->vm;
    CLEANUP(reservations_deinit)
    struct reservation_search search = {finder->snapshot, .taken = &finder->taken};
    reservations_search(&search,
                        reservations_record(&search, hotspot_read(vm, class, VM_CLASS_LOADER_DATA)),
                        STEPS);
    uint64_t known_size =
        label == class_space ? jvm_flag(finder->jvm, "CompressedClassSpaceSize", 8) : 0;
    struct range best = {0};
    for (unsigned back = 0; !range_size(best) && back <= MAX_CHUNKS_BACK; back++) {
        /* Before JDK 16, each chunk's header points at the record of its reservation. */
        uint64_t chunk =
            align_down(address, CHUNK_ALIGNMENT) - (back - 1) * (uint64_t)CHUNK_ALIGNMENT;
        if (back && vm->release < 16)
            reservations_search(&search, (struct range){chunk, chunk + 48}, 1);
        best = choose_reservation(&search, address, known_size);
    }
    /* Newer releases may store the size only in words. */
    uint64_t whole = known_size ? known_size : 64 * MIB;
    if (range_size(best) == whole / 8 && vm->release >= 16)
        best.end = reservations_available_end(finder->snapshot, &finder->taken, best.start,
                                              best.start + whole);
    add(finder, (struct runtime_area){range_size(best) ? best : mapping->range, KIND_JVM_METASPACE,
                                      label, true, .is_guessed = !range_size(best)});
}

static void add_metaspace(struct finder *finder, const class_list *classes)
{
    const struct hotspot *vm = &finder->jvm->vm;
    VECTOR_EACH (class, classes) {
        uint64_t methods = hotspot_read(vm, *class, VM_CLASS_METHODS);
        add_metadata(finder, *class, *class,
                     finder->jvm->has_compressed_classes ? class_space : "metaspace");
        add_metadata(finder, *class, hotspot_read(vm, *class, VM_CLASS_POOL), "metaspace");
        /* Methods can be in yet another reservation, for an archived class or a full chunk. */
        uint64_t first =
            (uint32_t)memory_word(vm->memory, methods) ? memory_word(vm->memory, methods + 8) : 0;
        add_metadata(finder, *class, hotspot_read(vm, first, VM_METHOD_CONSTANT_PART), "metaspace");
    }
}

static int compare_sizes(const void *left, const void *right)
{
    int order =
        COMPARE(range_size(*(const struct range *)right), range_size(*(const struct range *)left));
    return order ? order : range_compare(left, right);
}

/* A mark bitmap or card table is a fixed fraction of the heap, rounded up to some page size. */
static bool fits_heap(const struct jvm *jvm, struct range range)
{
    uint64_t small = jvm->snapshot->memory.page_bytes;
    /* A huge page is what one page of page tables would map. */
    for (uint64_t share = 32; share <= 512; share *= 2)
        for (uint64_t page = small; page <= small * small / 8; page *= small / 8)
            if (range_size(range) == align_up(range_size(jvm->heap_range) / share, page))
                return true;
    return false;
}

/* Unless IS_SURE says that the records are the collector's, a range must have a typical size. */
static void add_reservations(struct finder *finder, struct reservation_search *search, bool is_sure)
{
    struct runtime_area area = {{0}, KIND_JVM_GC, "GC table", .is_inferred = true};
    VECTOR_EACH (range, &search->bounded)
        VECTOR_PUSH(&search->sized, *range);
    VECTOR_SORT(&search->sized, compare_sizes);
    VECTOR_EACH (range, &search->sized) {
        area.range = *range;
        if (is_sure || fits_heap(finder->jvm, *range))
            add(finder, area);
    }
    /* Stacks and queues store their sizes in other units, so use the end of the mapping. */
    for (size_t i = 0; is_sure && i < search->starts.count; i++) {
        uint64_t start = search->starts.items[i].start;
        const struct mapping *mapping = RANGE_FIND(&finder->snapshot->mappings, start);
        area.range =
            (struct range){start, reservations_available_end(finder->snapshot, &finder->taken,
                                                             start, mapping->range.end)};
        if (mapping->writable && start == mapping->range.start &&
            range_size(area.range) <= MAX_MARK_STACK)
            add(finder, area);
    }
    reservations_deinit(search);
}

void jvm_areas_find(const struct jvm *jvm, const class_list *classes, runtime_area_list *out)
{
    struct finder finder = {jvm, jvm->snapshot, .out = out};
    add_exported(&finder);
    add_metaspace(&finder, classes);
    /* The archive's reservation extends to the start of the class space. */
    uint64_t end =
        align_up(hotspot_read(&jvm->vm, 0, VM_ARCHIVE_END), jvm->snapshot->memory.page_bytes);
    uint64_t next = reservations_available_end(jvm->snapshot, &finder.taken, end, end + 16 * MIB);
    if (RANGE_FIND(&finder.taken, next))
        add_exact(&finder, end, next, KIND_JVM_OTHER, archive);
    RANGE_DISJOIN(out);
    VECTOR_DEINIT(&finder.taken);
}

void jvm_areas_add_tables(const struct runtime_instance *instance, const range_list *foreign,
                          runtime_area_list *areas)
{
    enum { USUAL_HEAP_RECORD_BYTES = 2 << 10 };
    const struct jvm *jvm = jvm_of(instance);
    struct finder finder = {jvm, jvm->snapshot, .out = areas};
    VECTOR_EACH (range, foreign)
        VECTOR_PUSH(&finder.taken, *range);
    VECTOR_EACH (area, areas)
        VECTOR_PUSH(&finder.taken, area->range);
    range_list_normalize(&finder.taken);
    /* JDK 11's ZGC has its mark stack at a fixed address, to which nothing points. */
    if (jvm->references == JVM_COLOURED_ABOVE && jvm->vm.release == 11)
        add(&finder, (struct runtime_area){{UINT64_C(21) << 40, UINT64_C(22) << 40},
                                           KIND_JVM_GC,
                                           "GC table",
                                           .is_inferred = true});
    struct reservation_search strict = {jvm->snapshot, &finder.taken, .is_strict = true},
                              loose = {jvm->snapshot, .taken = &finder.taken};
    reservations_search(&strict, reservations_record(&strict, jvm->heap), 2);
    add_reservations(&finder, &strict, true);
    reservations_search(&loose, (struct range){jvm->heap, jvm->heap + USUAL_HEAP_RECORD_BYTES}, 2);
    /* The Parallel collector keeps its tables in global variables. */
    VECTOR_EACH (segment, &jvm->base.module->segments) {
        struct range zeroed = range_intersect(
            segment->pages,
            (struct range){segment->range.start + segment->file_size, segment->range.end});
        if (segment->writable && strcmp(jvm->collector, "Parallel") == 0)
            reservations_search(&loose, zeroed, 1);
    }
    add_reservations(&finder, &loose, false);
    RANGE_DISJOIN(areas);
    VECTOR_DEINIT(&finder.taken);
}

void jvm_areas_find_repeats(const struct snapshot *snapshot, range_list *out)
{
    range_list seen = {0}, fresh = {0}; /* by their offsets in the heap's file */
    VECTOR_EACH (mapping, &snapshot->mappings) {
        if (!mapping_is_java_heap(mapping))
            continue;
        uint64_t base = mapping->range.start - mapping->file_offset;
        for (size_t i = RANGE_SEARCH(&snapshot->resident, mapping->range.start);
             i < snapshot->resident.count &&
             snapshot->resident.items[i].range.start < mapping->range.end;
             i++) {
            struct range run = range_intersect(snapshot->resident.items[i].range, mapping->range);
            struct range offsets = {run.start - base, run.end - base};
            VECTOR_PUSH(&fresh, offsets);
            for (size_t j = RANGE_SEARCH(&seen, offsets.start);
                 j < seen.count && seen.items[j].start < offsets.end; j++) {
                struct range both = range_intersect(seen.items[j], offsets);
                VECTOR_PUSH(out, (struct range){base + both.start, base + both.end});
            }
        }
        /* A view maps each offset once, so its pages are compared only with earlier views. */
        const struct mapping *next = mapping + 1;
        if (next == snapshot->mappings.items + snapshot->mappings.count ||
            !mapping_is_java_heap(next)) {
            VECTOR_EACH (range, &fresh)
                VECTOR_PUSH(&seen, *range);
            range_list_normalize(&seen);
            fresh.count = 0;
        }
    }
    range_list_normalize(out);
    VECTOR_DEINIT(&seen);
    VECTOR_DEINIT(&fresh);
}
