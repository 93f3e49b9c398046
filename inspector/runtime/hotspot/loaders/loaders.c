#include "inspector/runtime/hotspot/loaders/loaders.h"

#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/code.h"
#include "symbols/hotspot/method.h"

enum { MAX_LOADERS = 1 << 22 };

static bool is_builtin(const char *type)
{
    return starts_with(type, "jdk.internal.loader.ClassLoaders$") ||
           starts_with(type, "sun.misc.Launcher$");
}

static uint32_t add_loader(struct loaders *loaders, uint64_t record, struct map *by_object)
{
    const struct jvm *jvm = loaders->jvm;
    uint64_t object = objects_read_root(jvm, record, VM_LOADER_OBJECT);
    bool is_for_one_class = hotspot_read(&jvm->vm, record, VM_LOADER_IS_FOR_ONE_CLASS);
    /* JDK 8 does not say which records are for one class, so those count with their loader. */
    uint32_t known = is_for_one_class ? MAP_ABSENT : map_get(by_object, object);
    if (known != MAP_ABSENT) {
        loaders->list.items[known].record = record;
        return known;
    }
    AUTO_FREE char *type = classes_name(jvm, objects_class(jvm, object));
    bool is_of_builtin = !type || is_builtin(type);
    if (!object || (is_of_builtin && !is_for_one_class))
        return LOADERS_BUILTIN;
    uint32_t number = (uint32_t)loaders->list.count;
    if (!is_for_one_class)
        map_put(by_object, object, number);
    VECTOR_PUSH(&loaders->list,
                (struct loader){object, record,
                                is_of_builtin ? 0 : names_intern(&loaders->types, type),
                                .is_for_one_class = is_for_one_class});
    return number;
}

void loaders_init(struct loaders *loaders, const struct jvm *jvm)
{
    const struct hotspot *vm = &jvm->vm;
    CLEANUP(map_deinit) struct map by_object = {0};
    *loaders = (struct loaders){.jvm = jvm};
    VECTOR_PUSH(
        &loaders->list,
        (struct loader){.type = names_intern(&loaders->types, "the JDK and the class path")});
    for (uint64_t record = hotspot_read(vm, 0, VM_NEWEST_LOADER);
         record && loaders->by_record.count < MAX_LOADERS &&
         map_get(&loaders->by_record, record) == MAP_ABSENT;
         record = hotspot_read(vm, record, VM_LOADER_NEXT))
        map_put(&loaders->by_record, record, add_loader(loaders, record, &by_object));
    VECTOR_EACH (class, &jvm->classes) {
        struct loader *loader = &loaders->list.items[loaders_find(loaders, *class)];
        VECTOR_PUSH(&loader->classes, *class);
    }
}

void loaders_deinit(struct loaders *loaders)
{
    VECTOR_EACH (loader, &loaders->list)
        VECTOR_DEINIT(&loader->classes);
    VECTOR_DEINIT(&loaders->list);
    names_deinit(&loaders->types);
    map_deinit(&loaders->by_record);
}

uint32_t loaders_find(const struct loaders *loaders, uint64_t class)
{
    uint32_t number =
        map_get(&loaders->by_record, hotspot_read(&loaders->jvm->vm, class, VM_CLASS_LOADER_DATA));
    return number == MAP_ABSENT ? LOADERS_BUILTIN : number;
}

/* Returns false, and appends nothing, unless the list that begins at CHUNK has the slot OWN. */
static bool list_chunks(const struct memory *memory, uint64_t chunk, uint64_t own, number_list *out)
{
    enum { SLOTS = 32, COUNT = 8 * SLOTS, NEXT = COUNT + 8, MAX_CHUNKS = 1 << 16 };
    size_t before = out->count;
    bool has_own = false;
    CLEANUP(map_deinit) struct map seen = {0};
    for (; chunk && !has_own && seen.count < MAX_CHUNKS && map_get(&seen, chunk) == MAP_ABSENT;
         chunk = memory_word(memory, chunk + NEXT)) {
        uint64_t count = (uint32_t)memory_word(memory, chunk + COUNT);
        /* Only the newest chunk can have room left. */
        if (count > SLOTS || (count < SLOTS && seen.count))
            break;
        map_put(&seen, chunk, 0);
        has_own = own - chunk < 8 * count;
        for (uint64_t i = 0; i < count; i++)
            VECTOR_PUSH(out, memory_word(memory, chunk + 8 * i));
    }
    out->count = has_own ? out->count : before;
    return has_own;
}

/* Neither layout is exported. In JDK 8, an array of dependencies follows the loader's object.
 * Later, one of the record's first words leads to chunks of handles, and the oldest has that
 * object's. */
void loaders_list_handles(const struct loaders *loaders, const struct loader *loader,
                          number_list *out)
{
    enum { RECORD_WORDS = 16 };
    const struct hotspot *vm = &loaders->jvm->vm;
    if (!loader->record)
        return;
    if (vm->release == 8) {
        VECTOR_PUSH(out, memory_word(vm->memory, loader->record + 8));
        return;
    }
    uint64_t own = hotspot_read(vm, loader->record, VM_LOADER_OBJECT);
    for (uint64_t i = 0; i < RECORD_WORDS; i++) {
        uint64_t word = memory_word(vm->memory, loader->record + 8 * i);
        if (8 * i != hotspot_value(vm, VM_LOADER_OBJECT) && list_chunks(vm->memory, word, own, out))
            return;
    }
}

bool loaders_is_internal(const struct loaders *loaders, const struct loader *loader)
{
    const char *type = loaders_type(loaders, loader);
    return loader->is_for_one_class || starts_with(type, "jdk.internal.reflect.") ||
           starts_with(type, "sun.reflect.");
}

static uint64_t metadata_bytes(const struct hotspot *vm, uint64_t class)
{
    /* Rough sizes of a class record with its tables, and of a method record. */
    enum { CLASS_BYTES = 512, METHOD_BYTES = 96 };
    uint64_t methods = hotspot_read(vm, class, VM_CLASS_METHODS);
    uint64_t count = (uint16_t)memory_word(vm->memory, methods);
    uint64_t words =
        (uint16_t)hotspot_read(vm, hotspot_read(vm, class, VM_CLASS_POOL), VM_POOL_LENGTH);
    for (uint64_t i = 1; i <= count; i++) {
        uint64_t method = memory_word(vm->memory, methods + 8 * i);
        words += (uint32_t)hotspot_read(vm, hotspot_read(vm, method, VM_METHOD_CONSTANT_PART),
                                        VM_CONST_METHOD_WORDS);
    }
    return CLASS_BYTES + METHOD_BYTES * count + 8 * words;
}

bool loaders_is_in_metaspace(const runtime_area_list *areas, uint64_t class)
{
    const struct runtime_area *area = RANGE_FIND(areas, class);
    return area && area->kind == KIND_JVM_METASPACE;
}

void loaders_measure_metaspace(struct loaders *loaders, const runtime_area_list *areas,
                               uint64_t resident)
{
    /* Each loader has chunks of its own, which it does not fill. Far more than the estimate is
     * free space that unloaded classes have left. */
    enum { UNUSED_BYTES = 2 << 10, MAX_FACTOR = 3 };
    uint64_t estimate = 0;
    VECTOR_EACH (loader, &loaders->list) {
        loader->metaspace_bytes = loader->classes.count ? UNUSED_BYTES : 0;
        VECTOR_EACH (class, &loader->classes)
            if (loaders_is_in_metaspace(areas, *class))
                loader->metaspace_bytes += metadata_bytes(&loaders->jvm->vm, *class);
        estimate += loader->metaspace_bytes;
    }
    double factor = MIN((double)resident / (double)MAX(estimate, 1), MAX_FACTOR);
    VECTOR_EACH (loader, &loaders->list)
        loader->metaspace_bytes = (uint64_t)(factor * (double)loader->metaspace_bytes);
}

/* A code heap is a row of blocks, and each block begins with its length in segments. */
static void measure_code(struct loaders *loaders, const struct hotspot_code_heap *heap,
                         const struct snapshot *residency)
{
    const struct hotspot *vm = &loaders->jvm->vm;
    uint64_t header = hotspot_value(vm, VM_CODE_BLOCK_SIZE);
    for (uint64_t block = heap->start, size;
         (size = hotspot_read(vm, block, VM_CODE_BLOCK_LENGTH) << heap->segment_shift) &&
         size <= heap->end - block;
         block += size) {
        struct hotspot_blob blob;
        struct hotspot_method method;
        if (hotspot_find_blob(vm, block + header, &blob) && blob.method &&
            hotspot_read_method(vm, blob.method, &method))
            loaders->list.items[loaders_find(loaders, method.holder)].code_bytes +=
                snapshot_resident_bytes(residency, (struct range){block, block + size});
    }
}

void loaders_measure(struct loaders *loaders, const runtime_area_list *areas,
                     const struct snapshot *residency)
{
    const struct hotspot *vm = &loaders->jvm->vm;
    uint64_t resident = 0;
    VECTOR_EACH (area, areas)
        if (area->kind == KIND_JVM_METASPACE)
            resident += snapshot_resident_bytes(residency, area->range);
    loaders_measure_metaspace(loaders, areas, resident);
    for (unsigned i = 0; i < vm->code_heap_count; i++)
        measure_code(loaders, &vm->code_heaps[i], residency);
}
