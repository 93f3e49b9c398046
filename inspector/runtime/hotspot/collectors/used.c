#include "inspector/runtime/hotspot/collectors/used.h"

#include "inspector/runtime/hotspot/collectors/cms.h"
#include "inspector/runtime/hotspot/collectors/zgc.h"

enum { MAX_REGIONS = 1 << 22 };

static bool add(const struct jvm *jvm, uint64_t bottom, uint64_t top, range_list *out)
{
    if (bottom < jvm->heap_range.start || top < bottom || top > jvm->heap_range.end || top % 8)
        return false;
    if (bottom < top)
        VECTOR_PUSH(out, (struct range){bottom, top});
    return true;
}

/* These spaces are filled from the bottom up. FIELD of OWNER points at the space. */
static bool add_space(const struct jvm *jvm, uint64_t owner, enum hotspot_item field,
                      range_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t space = hotspot_read(vm, owner, field);
    bool is_parallel = hotspot_type_is(vm, field, "MutableSpace*");
    return add(jvm, hotspot_read(vm, space, is_parallel ? VM_PARALLEL_BOTTOM : VM_SPACE_BOTTOM),
               hotspot_read(vm, space, is_parallel ? VM_PARALLEL_TOP : VM_SPACE_TOP), out);
}

static bool add_parallel(const struct jvm *jvm, range_list *out)
{
    uint64_t young = hotspot_read(&jvm->vm, jvm->heap, VM_PARALLEL_YOUNG);
    uint64_t old = hotspot_read(&jvm->vm, jvm->heap, VM_PARALLEL_OLD);
    return add_space(jvm, young, VM_PARALLEL_EDEN, out) &&
           add_space(jvm, young, VM_PARALLEL_FROM, out) &&
           add_space(jvm, young, VM_PARALLEL_TO, out) &&
           add_space(jvm, old, VM_PARALLEL_OLD_SPACE, out);
}

static bool add_free_list_space(const struct jvm *jvm, uint64_t space, range_list *out)
{
    struct range whole = {hotspot_read(&jvm->vm, space, VM_SPACE_BOTTOM),
                          hotspot_read(&jvm->vm, space, VM_SPACE_LIMIT)};
    range_list free_chunks = {0};
    bool is_right = whole.start < whole.end &&
                    range_size(range_intersect(whole, jvm->heap_range)) == range_size(whole) &&
                    cms_find_free(&jvm->vm, space, whole, &free_chunks);
    if (is_right)
        range_subtract(whole, &free_chunks, out);
    VECTOR_DEINIT(&free_chunks);
    return is_right;
}

/* Serial and CMS. JDK 8 has the two generations in an array. */
static bool add_generations(const struct jvm *jvm, range_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t young = hotspot_read(vm, jvm->heap, VM_SERIAL_YOUNG);
    uint64_t old = hotspot_has(vm, VM_SERIAL_OLD)
                       ? hotspot_read(vm, jvm->heap, VM_SERIAL_OLD)
                       : hotspot_read(vm, jvm->heap + 8, VM_SERIAL_YOUNG);
    return add_space(jvm, young, VM_SERIAL_EDEN, out) &&
           add_space(jvm, young, VM_SERIAL_FROM, out) && add_space(jvm, young, VM_SERIAL_TO, out) &&
           (strcmp(jvm->collector, "CMS") == 0
                ? add_free_list_space(jvm, hotspot_read(vm, old, VM_CMS_SPACE), out)
                : add_space(jvm, old, VM_SERIAL_OLD_SPACE, out));
}

static bool add_g1(const struct jvm *jvm, range_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t table = jvm->heap + hotspot_value(vm, VM_G1_MANAGER) + hotspot_value(vm, VM_G1_TABLE);
    uint64_t regions = hotspot_read(vm, table, VM_G1_REGIONS);
    uint64_t count = hotspot_read(vm, table, VM_G1_REGION_COUNT);
    unsigned shift = hotspot_read(vm, table, VM_G1_REGION_SHIFT) % 32;
    if (count > MAX_REGIONS || count << shift != range_size(jvm->heap_range))
        return false;
    for (uint64_t i = 0, region; i < count; i++) {
        uint64_t bottom = jvm->heap_range.start + (i << shift);
        /* A region that was never committed has no record. */
        if (!memory_read_word(vm->memory, regions + 8 * i, &region) ||
            (region && (hotspot_read(vm, region, VM_G1_BOTTOM) != bottom ||
                        !add(jvm, bottom, hotspot_read(vm, region, VM_G1_TOP), out))))
            return false;
    }
    return true;
}

static bool add_shenandoah(const struct jvm *jvm, range_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t regions = hotspot_read(vm, jvm->heap, VM_SHENANDOAH_REGIONS);
    uint64_t count = hotspot_read(vm, jvm->heap, VM_SHENANDOAH_REGION_COUNT);
    if (count > MAX_REGIONS || !hotspot_has(vm, VM_SHENANDOAH_TRASH))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t region = memory_word(vm->memory, regions + 8 * i);
        /* A region that has been collected keeps its top until it is used again. */
        if (hotspot_read(vm, region, VM_SHENANDOAH_STATE) !=
                hotspot_value(vm, VM_SHENANDOAH_TRASH) &&
            !add(jvm, hotspot_read(vm, region, VM_SHENANDOAH_BOTTOM),
                 hotspot_read(vm, region, VM_SHENANDOAH_TOP), out))
            return false;
    }
    return true;
}

static bool add_all(const struct jvm *jvm, range_list *out)
{
    if (jvm->zgc)
        return zgc_find_used(jvm->zgc, out);
    if (strcmp(jvm->collector, "G1") == 0)
        return add_g1(jvm, out);
    if (strcmp(jvm->collector, "Parallel") == 0)
        return add_parallel(jvm, out);
    if (strcmp(jvm->collector, "Shenandoah") == 0)
        return add_shenandoah(jvm, out);
    if (strcmp(jvm->collector, "Epsilon") == 0)
        return add_space(jvm, jvm->heap, VM_EPSILON_SPACE, out);
    return add_generations(jvm, out);
}

bool used_find(const struct jvm *jvm, range_list *out)
{
    if (!jvm->base.has_objects || !add_all(jvm, out))
        out->count = 0;
    range_list_normalize(out);
    return out->count;
}

bool used_find_filled(const struct jvm *jvm, range_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    range_list used = {0}, empty = {0};
    used_find(jvm, &used);
    VECTOR_EACH (thread, &jvm->threads) {
        uint64_t buffer = thread->record + hotspot_value(vm, VM_THREAD_BUFFER);
        uint64_t top = hotspot_read(vm, buffer, VM_BUFFER_TOP);
        uint64_t end = hotspot_read(vm, buffer, VM_BUFFER_END);
        uint64_t start = jvm->zgc ? zgc_in_view(jvm->zgc, 0, top) : top;
        if (thread->record && top && top < end && end - top <= UINT32_MAX)
            VECTOR_PUSH(&empty, (struct range){start, start + (end - top)});
    }
    range_list_normalize(&empty);
    VECTOR_EACH (range, &used)
        range_subtract(*range, &empty, out);
    VECTOR_DEINIT(&used);
    VECTOR_DEINIT(&empty);
    return out->count;
}

/* Appends each piece of RANGE in the first view that has it resident, or else in the first view. */
static void add_in_views(const struct zgc *zgc, struct range range, range_list *out)
{
    const struct snapshot *snapshot = zgc->snapshot;
    for (uint64_t size; range.start < range.end; range.start += size) {
        struct range piece = {0};
        for (unsigned view = 0; view < zgc->view_count && !range_size(piece); view++) {
            uint64_t at = zgc_in_view(zgc, view, range.start);
            const struct resident_run *run = RANGE_FIND(&snapshot->resident, at);
            piece = (struct range){at, run ? run->range.end : at};
        }
        if (!range_size(piece)) {
            /* Skip to where any view is resident again. */
            piece = range;
            for (unsigned view = 0; view < zgc->view_count; view++) {
                uint64_t at = zgc_in_view(zgc, view, range.start);
                size_t next = RANGE_SEARCH(&snapshot->resident, at);
                if (next < snapshot->resident.count)
                    piece.end = piece.start + MIN(range_size(piece),
                                                  snapshot->resident.items[next].range.start - at);
            }
        }
        size = MIN(range_size(piece), range_size(range));
        VECTOR_PUSH(out, (struct range){piece.start, piece.start + size});
    }
}

bool jvm_find_used(const struct runtime_instance *instance, range_list *out)
{
    const struct jvm *jvm = jvm_of(instance);
    range_list used = {0};
    bool is_known = !jvm->is_collecting && used_find(jvm, &used);
    VECTOR_EACH (range, &used) {
        if (jvm->zgc)
            add_in_views(jvm->zgc, *range, out);
        else
            VECTOR_PUSH(out, *range);
    }
    VECTOR_DEINIT(&used);
    return is_known;
}
