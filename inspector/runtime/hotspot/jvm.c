#include "inspector/runtime/hotspot/jvm.h"

#include "inspector/runtime/hotspot/collectors/zgc.h"
#include "symbols/dynamic.h"

uint64_t jvm_flag(const struct jvm *jvm, const char *name, size_t size)
{
    uint64_t value = 0;
    return memory_read(jvm->vm.memory, hotspot_find_flag(&jvm->vm, name), size, &value) ? value : 0;
}

static uint64_t find_export(const void *module, const char *name)
{
    return dynamic_export(module, name);
}

static char *read_version(const struct hotspot *vm)
{
    char text[64];
    if (!memory_read_string(vm->memory, hotspot_read(vm, 0, VM_RELEASE), sizeof text, text))
        return vm->release ? format_text("%u", vm->release) : NULL;
    /* The form is "17.0.15+6-Debian", but 8u472 calls itself "25.472-b08". */
    text[strcspn(text, "+-")] = '\0';
    return vm->release == 8 && starts_with(text, "25.") ? concat("8u", text + 3, NULL)
                                                        : xstrdup(text);
}

static void read_settings(struct jvm *jvm)
{
    static const char *const collectors[][2] = {
        {"UseG1GC", "G1"},
        {"UseParallelGC", "Parallel"},
        {"UseZGC", "ZGC"},
        {"UseEpsilonGC", "Epsilon"},
        {"UseShenandoahGC", "Shenandoah"},
        {"UseConcMarkSweepGC", "CMS"},
    };
    const struct hotspot *vm = &jvm->vm;
    /* On a small machine, JDK 8 takes the serial collector without setting its flag. */
    jvm->collector = "Serial";
    for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
        if (jvm_flag(jvm, collectors[i][0], 1))
            jvm->collector = collectors[i][1];
    if (strcmp(jvm->collector, "ZGC") == 0) {
        jvm->references = vm->release >= 24 || jvm_flag(jvm, "ZGenerational", 1)
                              ? JVM_COLOURED_BELOW
                              : JVM_COLOURED_ABOVE;
        jvm->zgc = zgc_create(jvm->snapshot, vm, jvm->heap, jvm->references == JVM_COLOURED_BELOW);
    } else {
        uint64_t reserved = jvm->heap + hotspot_value(vm, VM_HEAP_RESERVED);
        uint64_t start = memory_word(vm->memory, reserved);
        uint64_t end = start + 8 * memory_word(vm->memory, reserved + 8);
        jvm->heap_range = (struct range){start, MAX(start, end)};
        jvm->references = jvm_flag(jvm, "UseCompressedOops", 1) ? JVM_COMPRESSED : JVM_PLAIN;
    }
    /* JDK 27 always compresses class pointers, and no longer has the flag. */
    jvm->has_compressed_classes = jvm_flag(jvm, "UseCompressedClassPointers", 1) ||
                                  !hotspot_find_flag(vm, "UseCompressedClassPointers");
    jvm->has_compact_headers = jvm_flag(jvm, "UseCompactObjectHeaders", 1);
    jvm->reference_base = hotspot_read(vm, 0, VM_REFERENCE_BASE);
    jvm->reference_shift = hotspot_read(vm, 0, VM_REFERENCE_SHIFT) % 32;
    jvm->class_base = hotspot_read(vm, 0, VM_CLASS_BASE);
    jvm->class_shift = hotspot_read(vm, 0, VM_CLASS_SHIFT) % 32;
    jvm->is_collecting = hotspot_read(vm, jvm->heap, VM_HEAP_COLLECTING);
    jvm->has_forwarded_headers = jvm->is_collecting || strcmp(jvm->collector, "Shenandoah") == 0;
}

static bool has_all(struct jvm *jvm, doubt_list *doubts, enum hotspot_item first,
                    enum hotspot_item end, const char *loss)
{
    const char *missing = hotspot_missing(&jvm->vm, first, end);
    if (missing)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "the tables of this JVM (HotSpot %s) lack %.*s, so %s cannot be shown. A newer "
                   "whymem may support this JVM",
                   jvm->version ? jvm->version : "of an unknown release",
                   (int)strcspn(missing, "|"), missing, loss);
    return !missing;
}

static void read_tables(struct jvm *jvm, doubt_list *doubts)
{
    struct hotspot *vm = &jvm->vm;
    bool has_tables = hotspot_init(vm, &jvm->snapshot->memory, find_export, jvm->base.module);
    jvm->heap = hotspot_read(vm, 0, VM_HEAP);
    if (has_tables) {
        jvm->version = read_version(vm);
        jvm->base.has_stacks =
            has_all(jvm, doubts, VM_FIRST_FOR_STACKS, VM_FIRST_FOR_OBJECTS, "Java frames");
        jvm->base.has_objects = has_all(jvm, doubts, VM_FIRST_FOR_OBJECTS, VM_FIRST_FOR_REGIONS,
                                        "Java thread names and JVM regions");
    }
    bool is_starting =
        (jvm->base.has_stacks &&
         (!vm->code_heap_count || !vm->interpreter_start || !hotspot_read(vm, 0, VM_THREADS))) ||
        (jvm->base.has_objects && (!jvm->heap || !hotspot_read(vm, 0, VM_STRING_CLASS)));
    if (!has_tables || is_starting) {
        jvm->base.has_stacks = jvm->base.has_objects = false;
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE, "%s, so the results have no Java information",
                   has_tables ? "the JVM is still starting"
                              : "the tables of " JVM_LIBRARY
                                " are empty or unreadable. Either the JVM is still starting or "
                                "that file is missing");
    }
    if (jvm->base.has_objects)
        read_settings(jvm);
    if (jvm->is_collecting)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "the JVM was in a garbage collection, which moves objects, so some Java "
                   "threads and class loaders may lack their names");
}

struct jvm *jvm_create(const struct snapshot *snapshot, doubt_list *doubts)
{
    struct module *hotspot = NULL, *named = NULL;
    bool is_openj9 = false;
    VECTOR_EACH (module, &snapshot->modules) {
        hotspot = !hotspot && dynamic_export(module, "gHotSpotVMStructs") ? module : hotspot;
        named = strcmp(module->name, JVM_LIBRARY) == 0 ? module : named;
        is_openj9 |= starts_with(module->name, "libj9vm");
    }
    if (!hotspot && (named || is_openj9))
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE, "%s, so the results have no Java information",
                   is_openj9 ? "this JVM is OpenJ9, and whymem reads only HotSpot"
                   : named->fd < 0
                       ? "the file " JVM_LIBRARY ", which has the JVM's tables, is missing"
                       : JVM_LIBRARY " does not export HotSpot's tables (gHotSpotVMStructs)");
    if (!hotspot)
        return NULL;
    struct jvm *jvm = xmalloc(sizeof *jvm);
    *jvm = (struct jvm){{.module = hotspot}, snapshot, .vm = {.memory = &snapshot->memory}};
    read_tables(jvm, doubts);
    /* A collector's tables hold only bits and counts. ZGC's page table is the exception. */
    jvm->base.collector_has_pointers = jvm->references >= JVM_COLOURED_ABOVE;
    return jvm;
}
