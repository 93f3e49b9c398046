/* What keeps Java objects alive: static fields, threads, JNI handles, frames and classes. */
#include "inspector/runtime/hotspot/heap/marking_threads.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"

enum { MAX_HANDLE_BLOCKS = 1 << 22 };

struct static_field {
    const char *class;
    uint64_t name, object;
    uint32_t offset;
    int order;
};

typedef VECTOR(struct static_field) static_list;

static uint64_t mirror_of(const struct marking *marking, uint64_t class)
{
    return objects_read_root(marking->holders->jvm, class, VM_CLASS_MIRROR);
}

static void report_static_long(struct marking *marking, const char *class, uint64_t name,
                               uint64_t address)
{
    const struct reference_sink *sink = &marking->holders->base.sink;
    uint64_t value = space_word(&marking->holders->space, address);
    if (!sink->wants(sink->context, value))
        return;
    uint32_t root = holders_root(marking->holders, MANAGED_STATIC,
                                 holders_field_name(marking->holders, class, name));
    sink->take(sink->context, &(struct native_reference){address, value, .step = root});
}

static void list_statics(struct marking *marking, uint64_t class, static_list *out)
{
    struct holders *holders = marking->holders;
    const struct jvm *jvm = holders->jvm;
    uint64_t mirror = marking_follow(marking, mirror_of(marking, class));
    const char *name = NULL;
    struct field_iterator iterator = classes_fields(jvm, class);
    for (struct class_field field;
         mirror && mirror % 8 == 0 && classes_next_field(&iterator, &field);) {
        char type[8];
        if (!field.is_static ||
            !hotspot_symbol_text(&jvm->vm, field.signature, sizeof type, type) ||
            !strchr("JL[", *type) || field.offset % (*type == 'J' ? 8 : jvm_reference_size(jvm)))
            continue;
        if (!name) {
            AUTO_FREE char *text = classes_name(jvm, class);
            name = names_keep(&holders->labels, text ? text : "?");
        }
        uint64_t object = *type == 'J' ? 0 : marking_read(marking, mirror + field.offset);
        if (*type == 'J')
            report_static_long(marking, name, field.name, mirror + field.offset);
        if (!object)
            continue;
        /* Many fields may share one instance. Prefer the field in the instance's own class. */
        bool is_own = objects_class(jvm, object) == class;
        VECTOR_PUSH(out, (struct static_field){name, field.name, object, field.offset,
                                               2 * classes_is_of_jdk(name) + !is_own});
    }
}

/* Sorts the application before the JDK, and then by name, so that results are repeatable. */
static int compare_statics(const void *left, const void *right)
{
    const struct static_field *first = left, *second = right;
    int order = COMPARE(first->order, second->order);
    if (!order && first->class != second->class)
        order = strcmp(first->class, second->class);
    return order ? order : COMPARE(first->offset, second->offset);
}

static void mark_statics(struct marking *marking, const class_list *classes)
{
    static_list fields = {0};
    VECTOR_EACH (class, classes)
        list_statics(marking, *class, &fields);
    VECTOR_SORT(&fields, compare_statics);
    VECTOR_EACH (field, &fields)
        marking_reach(
            marking, field->object,
            marking_add_root(marking, MANAGED_STATIC,
                             holders_field_name(marking->holders, field->class, field->name)));
    VECTOR_DEINIT(&fields);
}

void marking_from_handle_blocks(struct marking *marking, uint64_t block, uint32_t root)
{
    enum { MAX_HANDLES = 64 };
    const struct hotspot *vm = &marking->holders->jvm->vm;
    CLEANUP(map_deinit) struct map seen = {0};
    while (block && seen.count < MAX_HANDLE_BLOCKS && map_get(&seen, block) == MAP_ABSENT) {
        map_put(&seen, block, 0);
        uint64_t first = block + hotspot_value(vm, VM_HANDLES);
        uint64_t count = MIN(hotspot_read(vm, block, VM_HANDLES_COUNT), MAX_HANDLES);
        marking_guess(marking, (struct range){first, first + 8 * count}, root);
        block = count ? hotspot_read(vm, block, VM_HANDLES_NEXT) : 0;
    }
}

/* The layout of OopStorage (since JDK 11) is not exported. One of its first words points to an
 * array of blocks. Each block has 64 slots, a bitmap, and the address of the storage. */
static void mark_storage(struct marking *marking, uint64_t storage, uint32_t root)
{
    enum { STORAGE_WORDS = 8, COUNT = 8, BLOCKS = 24, SLOTS_END = 512, OWNER = 520 };
    const struct memory *memory = marking->holders->jvm->vm.memory;
    for (uint64_t word = 0; storage && word < STORAGE_WORDS; word++) {
        uint64_t array = memory_word(memory, storage + 8 * word), block;
        uint64_t count = MIN(memory_word(memory, array + COUNT), MAX_HANDLE_BLOCKS);
        for (uint64_t i = 0; i < count && (block = memory_word(memory, array + BLOCKS + 8 * i)) &&
                             memory_word(memory, block + OWNER) == storage;
             i++)
            for (uint64_t slot = block; slot < block + SLOTS_END; slot += 8)
                marking_reach(marking, memory_word(memory, slot), root);
    }
}

static void mark_global_handles(struct marking *marking)
{
    const struct hotspot *vm = &marking->holders->jvm->vm;
    uint32_t root = marking_add_root(marking, MANAGED_HANDLE, xstrdup("JNI global references"));
    (hotspot_type_is(vm, VM_GLOBAL_HANDLES, "JNIHandleBlock*")
         ? marking_from_handle_blocks
         : mark_storage)(marking, hotspot_read(vm, 0, VM_GLOBAL_HANDLES), root);
}

void marking_from_roots(struct marking *marking)
{
    marking_block_threads(marking);
    mark_statics(marking, &marking->holders->jvm->classes);
    marking_visit_queued(marking);
    marking_from_thread_locals(marking);
    mark_global_handles(marking);
    marking_visit_queued(marking);
    marking_from_threads(marking);
    uint32_t root = marking_add_root(marking, MANAGED_RUNTIME, xstrdup("Java classes"));
    VECTOR_EACH (class, &marking->holders->jvm->classes)
        marking_reach(marking, mirror_of(marking, *class), root);
    marking_visit_queued(marking);
}
