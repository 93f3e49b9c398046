#include "inspector/runtime/hotspot/classes.h"

#include "base/map.h"
#include "symbols/hotspot/method.h"

enum { MAX_CLASSES = 1 << 22, MAX_ANCESTORS = 256, ACCESS_STATIC = 8 };

void classes_list(const struct jvm *jvm, class_list *out)
{
    const struct hotspot *vm = &jvm->vm;
    CLEANUP(map_deinit) struct map seen = {0};
    class_list pending = {0};
    VECTOR_PUSH(&pending, hotspot_read(vm, 0, VM_OBJECT_CLASS));
    while (pending.count && seen.count < MAX_CLASSES) {
        uint64_t class = pending.items[--pending.count];
        if (!hotspot_read(vm, class, VM_CLASS_NAME) || map_get(&seen, class) != MAP_ABSENT)
            continue;
        map_put(&seen, class, 0);
        /* The layout is the size of an instance, and negative for an array. */
        if ((int32_t)hotspot_read(vm, class, VM_CLASS_LAYOUT) > 0)
            VECTOR_PUSH(out, class);
        VECTOR_PUSH(&pending, hotspot_read(vm, class, VM_CLASS_SIBLING));
        VECTOR_PUSH(&pending, hotspot_read(vm, class, VM_CLASS_SUBCLASS));
    }
    VECTOR_DEINIT(&pending);
}

char *classes_name(const struct jvm *jvm, uint64_t class)
{
    char name[1024];
    return hotspot_class_name(&jvm->vm, class, sizeof name, name) ? xstrdup(name) : NULL;
}

uint64_t classes_of_mirror(const struct jvm *jvm, uint64_t mirror)
{
    uint64_t offset = hotspot_read(&jvm->vm, 0, VM_MIRROR_CLASS_OFFSET);
    return mirror && offset ? memory_word(jvm->vm.memory, mirror + offset) : 0;
}

bool classes_is_of_jdk(const char *name)
{
    static const char *const packages[] = {"java.", "javax.", "jdk.", "sun.", "com.sun."};
    for (size_t i = 0; i < ARRAY_SIZE(packages); i++)
        if (starts_with(name, packages[i]))
            return true;
    return false;
}

/* Since JDK 21 the fields are a stream of packed numbers. Before, each was six 16-bit values. */
static bool is_stream(const struct hotspot *vm)
{
    return vm->entries[VM_CLASS_FIELDS].spelling == 1;
}

struct field_iterator classes_fields(const struct jvm *jvm, uint64_t class)
{
    const struct hotspot *vm = &jvm->vm;
    /* The array begins with its length. The fields that the VM adds come last, and are left out. */
    struct field_iterator iterator = {vm, hotspot_read(vm, class, VM_CLASS_POOL),
                                      hotspot_read(vm, class, VM_CLASS_FIELDS) + sizeof(uint32_t),
                                      (uint32_t)hotspot_read(vm, class, VM_CLASS_FIELD_COUNT)};
    uint32_t added;
    if (is_stream(vm) && (!hotspot_unpack(vm, &iterator.next, &iterator.left) ||
                          !hotspot_unpack(vm, &iterator.next, &added)))
        iterator.left = 0;
    iterator.left = MIN(iterator.left, UINT16_MAX);
    return iterator;
}

bool classes_next_field(struct field_iterator *iterator, struct class_field *out)
{
    enum { NAME, SIGNATURE, OFFSET, ACCESS, FLAGS, COUNT };
    /* Each of these flags adds one more number: initialized, generic and contended. */
    enum { FLAGS_WITH_VALUE = 1 << 0 | 1 << 2 | 1 << 4 };
    const struct hotspot *vm = iterator->vm;
    uint32_t values[COUNT] = {0}, unused;
    bool read = iterator->left > 0;
    if (is_stream(vm)) {
        for (size_t i = 0; i < COUNT; i++)
            read = read && hotspot_unpack(vm, &iterator->next, &values[i]);
        for (int i = __builtin_popcount(values[FLAGS] & FLAGS_WITH_VALUE); i > 0; i--)
            read = read && hotspot_unpack(vm, &iterator->next, &unused);
    } else {
        struct {
            uint16_t access, name, signature, initial_value;
            uint32_t tagged_offset;
        } field = {0};
        read = read && memory_read(vm->memory, iterator->next, sizeof field, &field);
        iterator->next += sizeof field;
        memcpy(values,
               (uint32_t[]){field.name, field.signature, field.tagged_offset >> 2, field.access, 0},
               sizeof values);
    }
    iterator->left = read ? iterator->left - 1 : 0;
    *out = (struct class_field){hotspot_pool_symbol(vm, iterator->pool, values[NAME]),
                                hotspot_pool_symbol(vm, iterator->pool, values[SIGNATURE]),
                                values[OFFSET], values[ACCESS] & ACCESS_STATIC};
    return read;
}

uint32_t classes_find_field(const struct jvm *jvm, uint64_t class, const char *name)
{
    uint32_t offset = 0;
    char text[64];
    for (int i = 0; class && i < MAX_ANCESTORS; i++) {
        struct field_iterator iterator = classes_fields(jvm, class);
        for (struct class_field field; classes_next_field(&iterator, &field);)
            if (!field.is_static && hotspot_symbol_text(&jvm->vm, field.name, sizeof text, text) &&
                strcmp(text, name) == 0)
                offset = field.offset;
        class = hotspot_read(&jvm->vm, class, VM_CLASS_SUPER);
    }
    return offset;
}
