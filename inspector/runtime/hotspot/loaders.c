#include "inspector/runtime/hotspot/loaders.h"

#include "inspector/runtime/hotspot/objects.h"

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

static uint32_t find_group(const struct jvm *jvm, uint64_t loader, struct loader_groups *all)
{
    AUTO_FREE char *type = classes_name(jvm, objects_class(jvm, loader));
    uint32_t number = names_intern(&all->names, type     ? type
                                                : loader ? "a loader that has moved"
                                                         : "the JDK's boot loader");
    if (number == all->groups.count)
        VECTOR_PUSH(&all->groups,
                    (struct loader_group){all->names.list.items[number],
                                          .is_builtin = !type ||
                                                        starts_with(type, "jdk.internal.loader.") ||
                                                        starts_with(type, "sun.misc.Launcher$")});
    return number;
}

static int compare_groups(const void *left, const void *right)
{
    const struct loader_group *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : strcmp(first->name, second->name);
}

void loaders_count(const struct jvm *jvm, const class_list *classes, const runtime_area_list *areas,
                   struct loader_groups *out)
{
    CLEANUP(map_deinit) struct map by_loader = {0};
    *out = (struct loader_groups){0};
    VECTOR_EACH (class, classes) {
        const struct runtime_area *area = RANGE_FIND(areas, *class);
        if (!area || area->kind != KIND_JVM_METASPACE)
            continue;
        uint64_t record = hotspot_read(&jvm->vm, *class, VM_CLASS_LOADER_DATA);
        uint64_t loader = objects_read_root(jvm, record, VM_LOADER_OBJECT);
        uint32_t number = map_get(&by_loader, loader);
        bool is_new = number == MAP_ABSENT;
        if (is_new)
            map_put(&by_loader, loader, number = find_group(jvm, loader, out));
        struct loader_group *group = &out->groups.items[number];
        group->loaders += is_new;
        group->classes++;
        group->bytes += metadata_bytes(&jvm->vm, *class);
    }
    VECTOR_SORT(&out->groups, compare_groups);
}

void loaders_deinit(struct loader_groups *all)
{
    VECTOR_DEINIT(&all->groups);
    names_deinit(&all->names);
}
