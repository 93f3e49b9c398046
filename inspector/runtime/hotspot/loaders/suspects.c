#include "inspector/runtime/hotspot/loaders/suspects.h"

#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"

/* A server has a loader for each application or plugin, and those have more classes than this. */
enum { MANY_LOADERS = 100, FEW_CLASSES = 4, MAX_ANCESTORS = 64 };

enum field { PARENT, CLASSES, ELEMENTS, STATE, NAME, CLASS_PATH, CLOSED, FIELD_COUNT };

struct reader {
    const struct loaders *loaders;
    struct map offsets;   /* by class and field */
    struct map by_object; /* the loaders that have classes */
    struct map definers;  /* from a class's name and its loader's parent to the last loader seen */
    uint32_t *named;      /* by loader: how many of its classes have names that can repeat */
};

/* 0 if the object has no such field. */
static uint64_t find_field(struct reader *reader, uint64_t object, enum field field)
{
    static const char *const names[] = {"parent", "classes", "elementData", "state",
                                        "name",   "ucp",     "closed"};
    uint64_t class = objects_class(reader->loaders->jvm, object), key = class * FIELD_COUNT + field;
    uint32_t offset = map_get(&reader->offsets, key);
    if (offset == MAP_ABSENT)
        map_put(&reader->offsets, key,
                offset = classes_find_field(reader->loaders->jvm, class, names[field]));
    return offset ? object + offset : 0;
}

static uint64_t read_field(struct reader *reader, uint64_t object, enum field field)
{
    return objects_read_reference(reader->loaders->jvm, find_field(reader, object, field));
}

/* The nearest ancestor that has classes, or LOADERS_BUILTIN. */
static uint32_t find_parent(struct reader *reader, uint64_t object)
{
    for (int i = 0; i < MAX_ANCESTORS && (object = read_field(reader, object, PARENT)); i++)
        if (map_get(&reader->by_object, object) != MAP_ABSENT)
            return map_get(&reader->by_object, object);
    return LOADERS_BUILTIN;
}

/* Returns false unless it is the loader of a web application in Tomcat or Jetty. */
static bool ask_server(struct reader *reader, const struct loader *loader, bool *is_stopped)
{
    const struct jvm *jvm = reader->loaders->jvm;
    const char *type = loaders_type(reader->loaders, loader);
    if (strstr(type, ".jetty.") && strstr(type, "WebAppClassLoader")) {
        uint64_t flag = find_field(reader, read_field(reader, loader->object, CLASS_PATH), CLOSED);
        *is_stopped = (uint8_t)memory_word(jvm->vm.memory, flag) == 1;
        return true;
    }
    uint64_t state = read_field(reader, loader->object, STATE);
    AUTO_FREE char *class = classes_name(jvm, objects_class(jvm, state));
    if (!class || !ends_with(class, ".catalina.LifecycleState"))
        return false;
    AUTO_FREE char *name =
        objects_read_text(jvm, objects_string_layout(jvm), read_field(reader, state, NAME));
    *is_stopped = name && (strcmp(name, "STOPPED") == 0 || starts_with(name, "DESTROY"));
    return true;
}

/* A ClassLoader lists its classes in the order in which it has defined them. */
static uint64_t find_first_class(struct reader *reader, const struct loader *loader)
{
    const struct jvm *jvm = reader->loaders->jvm;
    uint64_t array = read_field(reader, read_field(reader, loader->object, CLASSES), ELEMENTS);
    uint8_t header =
        (uint8_t)(hotspot_read(&jvm->vm, objects_class(jvm, array), VM_CLASS_LAYOUT) >> 16);
    return classes_of_mirror(jvm, objects_read_reference(jvm, array + header));
}

/* The JVM keeps each name once, so equal names have equal addresses. */
static uint64_t key_of(const struct hotspot *vm, uint64_t class, uint32_t parent)
{
    return hotspot_read(vm, class, VM_CLASS_NAME) + parent * UINT64_C(0x9e3779b97f4a7c15);
}

/*
 * The next newer loader of the same program, or LOADERS_BUILTIN. Two plugins can have most classes
 * in common, those of a library, so the first class must be the same too.
 */
static uint32_t find_successor(struct reader *reader, uint32_t number, uint32_t parent)
{
    const struct hotspot *vm = &reader->loaders->jvm->vm;
    const struct loader *loader = &reader->loaders->list.items[number];
    uint32_t newer =
        map_get(&reader->definers, key_of(vm, find_first_class(reader, loader), parent));
    uint64_t shared = 0;
    VECTOR_EACH (class, &loader->classes) {
        char name[512];
        hotspot_class_name(vm, *class, sizeof name, name);
        if (strstr(name, "$$") || strstr(name, "$Proxy"))
            continue;
        reader->named[number]++;
        shared += map_get(&reader->definers, key_of(vm, *class, parent)) != MAP_ABSENT;
        map_put(&reader->definers, key_of(vm, *class, parent), number);
    }
    return newer != MAP_ABSENT &&
                   4 * shared >= UINT64_C(3) * MIN(reader->named[number], reader->named[newer])
               ? newer
               : LOADERS_BUILTIN;
}

static bool is_suspect(const struct suspects *suspects, uint32_t number)
{
    return suspects->list[number].is_stopped || suspects->list[number].family != number;
}

static void choose_leaders(struct suspects *suspects, const uint32_t *parents)
{
    for (uint32_t i = 1; i < suspects->loaders->list.count; i++) {
        uint32_t at = parents[i];
        for (int depth = 0; at && depth < MAX_ANCESTORS; depth++, at = parents[at])
            if (is_suspect(suspects, at) && !suspects->list[i].is_stopped)
                suspects->list[i].leader = at;
    }
}

void suspects_init(struct suspects *suspects, const struct loaders *loaders)
{
    size_t count = loaders->list.count, types = loaders->types.list.count;
    AUTO_FREE uint32_t *named = xcalloc(count, sizeof *named);
    AUTO_FREE uint32_t *parents = xcalloc(count, sizeof *parents);
    AUTO_FREE uint32_t *small = xcalloc(types, sizeof *small);
    struct reader reader = {loaders, .named = named};
    *suspects = (struct suspects){loaders, xcalloc(count, sizeof *suspects->list),
                                  xcalloc(types, sizeof *suspects->small_alive)};
    for (uint32_t i = 1; i < count; i++)
        if (loaders->list.items[i].classes.count && !loaders->list.items[i].is_for_one_class)
            map_put(&reader.by_object, loaders->list.items[i].object, i);
    for (uint32_t i = 1; i < count; i++) {
        const struct loader *loader = &loaders->list.items[i];
        struct suspect *suspect = &suspects->list[i];
        uint32_t host = map_get(&reader.by_object, loader->object);
        suspect->leader = suspect->family = i;
        parents[i] = host != i && host != MAP_ABSENT ? host : find_parent(&reader, loader->object);
        if (host != i || loaders_is_internal(loaders, loader) ||
            ask_server(&reader, loader, &suspect->is_stopped))
            continue;
        uint32_t newer = find_successor(&reader, i, parents[i]);
        suspect->family = newer ? suspects->list[newer].family : i;
        small[loader->type] += suspect->is_one_of_many = named[i] <= FEW_CLASSES;
    }
    for (uint32_t i = 1; i < count; i++)
        suspects->list[i].is_one_of_many &= small[loaders->list.items[i].type] >= MANY_LOADERS;
    choose_leaders(suspects, parents);
    map_deinit(&reader.offsets);
    map_deinit(&reader.by_object);
    map_deinit(&reader.definers);
}

void suspects_deinit(struct suspects *suspects)
{
    free(suspects->list);
    free(suspects->small_alive);
}

bool suspects_include(const struct suspects *suspects, uint32_t loader)
{
    return is_suspect(suspects, suspects->list[loader].leader) ||
           suspects->list[loader].is_one_of_many;
}

void suspects_note_alive(struct suspects *suspects, uint32_t loader)
{
    uint32_t *newest = &suspects->list[suspects->list[loader].family].newest_alive;
    *newest = *newest ? MIN(*newest, loader) : loader;
    suspects->small_alive[suspects->loaders->list.items[loader].type] +=
        suspects->list[loader].is_one_of_many;
}

static bool is_superseded(const struct suspects *suspects, uint32_t loader)
{
    uint32_t newest = suspects->list[suspects->list[loader].family].newest_alive;
    return newest && newest < loader;
}

enum suspicion suspects_judge(const struct suspects *suspects, uint32_t loader)
{
    const struct suspect *suspect = &suspects->list[loader];
    if (suspects->list[suspect->leader].is_stopped)
        return SUSPICION_STOPPED;
    if (suspect->is_one_of_many &&
        suspects->small_alive[suspects->loaders->list.items[loader].type] >= MANY_LOADERS)
        return SUSPICION_ONE_OF_MANY;
    return is_superseded(suspects, suspect->leader) || is_superseded(suspects, loader)
               ? SUSPICION_SUPERSEDED
               : SUSPICION_NONE;
}
