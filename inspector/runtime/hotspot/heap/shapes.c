#include "inspector/runtime/hotspot/heap/shapes.h"

#include "inspector/runtime/hotspot/class_names.h"
#include "inspector/runtime/hotspot/netty/views.h"
#include "symbols/hotspot/method.h"

/* A class's layout: an instance's size, or an array's tag, header size, type and element size. */
enum { OBJECT_ARRAY_TAG = 0x80, PRIMITIVE_ARRAY_TAG = 0xc0, TYPE_LONG = 11 };
enum { MAX_ANCESTORS = 256, MAX_INSTANCE_BYTES = 1 << 20, MAX_FIELDS = 1 << 21 };

/* Returns FIELD_ROLE_COUNT if the field has no role. */
static enum field_role find_role(const char *name, char type, bool is_of_reference)
{
    static const struct {
        const char *name, *types;
        enum field_role role;
    } roles[] = {
        {"referent", "L", FIELD_REFERENT},
        {"next", "L", FIELD_NEXT_IN_QUEUE},
        {"discovered", "L", FIELD_NEXT_PENDING},
        {"closed", "ZL", FIELD_CLOSED},
        {"freed", "ZL", FIELD_CLOSED},
        {"disposed", "ZL", FIELD_CLOSED},
        {"destroyed", "ZL", FIELD_CLOSED},
        {"open", "ZL", FIELD_OPEN},
        {"owningHandle", "ZL", FIELD_OPEN},
        {"released", "ZL", FIELD_RELEASED},
        {"cleaner", "L", FIELD_CLEANER},
        {"cleanable", "L", FIELD_CLEANER},
        {"scope", "L", FIELD_SCOPE},
        {"state", "I", FIELD_STATE},
    };
    name += *name == '_';
    name += starts_with(name, "is") ? 2 : 0;
    size_t length = strcspn(name, "_");
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        if (strlen(roles[i].name) == length && strlen(name) <= length + 1 &&
            strncasecmp(name, roles[i].name, length) == 0 && strchr(roles[i].types, type) &&
            is_of_reference == (roles[i].role <= FIELD_NEXT_PENDING))
            return roles[i].role;
    return FIELD_ROLE_COUNT;
}

static void add_field(struct shapes *shapes, struct shape *shape, shape_field_list *list,
                      uint32_t size, struct shape_field field)
{
    field.number = ++shapes->field_count;
    if (field.offset % size == 0 && field.offset + size <= shape->size && field.number < MAX_FIELDS)
        VECTOR_PUSH(list, field);
}

static void add_fields(struct shapes *shapes, struct shape *shape)
{
    const struct hotspot *vm = &shapes->jvm->vm;
    uint32_t reference_size = jvm_reference_size(shapes->jvm);
    bool is_reference = strcmp(shape->name, "java.lang.ref.Reference") == 0;
    if (shape->super) {
        VECTOR_EACH (field, &shape->super->references)
            add_field(shapes, shape, &shape->references, reference_size, *field);
        VECTOR_EACH (field, &shape->super->longs)
            add_field(shapes, shape, &shape->longs, 8, *field);
        VECTOR_EACH (field, &shape->super->ints)
            add_field(shapes, shape, &shape->ints, 4, *field);
    }
    struct field_iterator iterator = classes_fields(shapes->jvm, shape->class);
    for (struct class_field found; classes_next_field(&iterator, &found);) {
        char type[8], name[32] = "";
        if (found.is_static || found.offset >= shape->size ||
            !hotspot_symbol_text(vm, found.signature, sizeof type, type))
            continue;
        hotspot_symbol_text(vm, found.name, sizeof name, name);
        enum field_role role = find_role(name, *type, is_reference);
        role =
            role == FIELD_STATE && shape->kind == SHAPE_VIRTUAL_THREAD ? FIELD_THREAD_STATE : role;
        if (role < FIELD_ROLE_COUNT &&
            (role != FIELD_STATE || starts_with(shape->name, "jdk.internal.foreign.")) &&
            found.offset % (*type == 'Z'   ? 1
                            : *type == 'I' ? 4
                                           : reference_size) ==
                0)
            shape->roles[role] = found.offset;
        struct shape_field field = {found.offset,
                                    0,
                                    found.name,
                                    shape->class,
                                    shape->is_collection || shape->is_text,
                                    .is_of_text = shape->is_text};
        field.is_of_jvm = class_names_is_jvms_field(shape->name, name);
        if (field.is_of_jvm && *type == 'J')
            continue;
        if (*type == 'J' || *type == 'I')
            add_field(shapes, shape, *type == 'J' ? &shape->longs : &shape->ints,
                      *type == 'J' ? 8 : 4, field);
        else if ((*type == 'L' || *type == '[') && role != FIELD_REFERENT &&
                 role != FIELD_NEXT_PENDING)
            add_field(shapes, shape, &shape->references, reference_size, field);
    }
}

/* A class's constant pool has the names of its interfaces, its members and all that it calls. */
static bool can_free(const struct hotspot *vm, const struct shape *shape)
{
    static const char *const prefixes[] = {"java/lang/AutoCloseable",
                                           "java/io/Closeable",
                                           "free",
                                           "nativeFree",
                                           "dispose",
                                           "owningHandle"};
    for (; shape && shape->super; shape = shape->super) {
        uint64_t pool = hotspot_read(vm, shape->class, VM_CLASS_POOL);
        for (uint16_t slot = (uint16_t)hotspot_read(vm, pool, VM_POOL_LENGTH); slot-- > 0;) {
            char name[32];
            hotspot_symbol_text(vm, hotspot_pool_symbol(vm, pool, slot), sizeof name, name);
            for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
                if (starts_with(name, prefixes[i]))
                    return true;
        }
    }
    return false;
}

static enum shape_kind kind_by_name(const char *name, enum shape_kind inherited)
{
    static const struct {
        const char *name;
        enum shape_kind kind;
    } kinds[] = {{"java.lang.ref.SoftReference", SHAPE_SOFT_REFERENCE},
                 {"java.lang.ref.WeakReference", SHAPE_WEAK_REFERENCE},
                 {"java.lang.ref.PhantomReference", SHAPE_CLEANER},
                 {"java.lang.ref.FinalReference", SHAPE_CLEANER},
                 {"java.lang.VirtualThread", SHAPE_VIRTUAL_THREAD},
                 {"jdk.internal.vm.StackChunk", SHAPE_STACK_CHUNK}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    return inherited;
}

/* Returns the class's layout word, or 0. CLASS may be any value, so the checks are strict. */
static uint32_t check_class(const struct shapes *shapes, uint64_t class)
{
    const struct hotspot *vm = &shapes->jvm->vm;
    const struct runtime_area *area = class % 8 ? NULL : RANGE_FIND(shapes->areas, class);
    if (!area || (area->kind != KIND_JVM_METASPACE && area->kind != KIND_JVM_OTHER))
        return 0;
    uint32_t layout = (uint32_t)hotspot_read(vm, class, VM_CLASS_LAYOUT);
    char name[8];
    if (layout >> 24 == OBJECT_ARRAY_TAG || layout >> 24 == PRIMITIVE_ARRAY_TAG)
        return (uint8_t)(layout >> 16) % 4 == 0 && (uint8_t)(layout >> 16) <= 24 &&
                       hotspot_class_name(vm, class, sizeof name, name) && *name == '['
                   ? layout
                   : 0;
    return layout <= MAX_INSTANCE_BYTES &&
                   hotspot_read(vm, hotspot_read(vm, class, VM_CLASS_POOL), VM_POOL_CLASS) == class
               ? layout
               : 0;
}

static const struct shape *add_one(struct shapes *shapes, uint64_t class, const struct shape *super)
{
    uint32_t layout = check_class(shapes, class);
    char *name = layout ? classes_name(shapes->jvm, class) : NULL;
    if (!name)
        return NULL;
    struct shape *shape = xmalloc(sizeof *shape);
    *shape = (struct shape){class,
                            .super = super,
                            .name = name,
                            .source_name = class_names_as_in_source(name),
                            .short_name = class_names_short(name),
                            .number = (uint32_t)shapes->list.count,
                            .is_collection = class_names_is_collection(name),
                            .is_text = class_names_is_text(name)};
    shape->loader = loaders_find(shapes->loaders, class);
    shape->is_loader = (super && super->is_loader) || strcmp(name, "java.lang.ClassLoader") == 0;
    shape->is_mirror = strcmp(name, "java.lang.Class") == 0;
    shape->leads_to_loader = shape->loader || shape->is_loader || shape->is_mirror;
    if (layout > MAX_INSTANCE_BYTES) {
        shape->kind = layout >> 24 == OBJECT_ARRAY_TAG      ? SHAPE_OBJECT_ARRAY
                      : (uint8_t)(layout >> 8) == TYPE_LONG ? SHAPE_LONG_ARRAY
                                                            : SHAPE_OTHER_ARRAY;
        shape->size = (uint8_t)(layout >> 16);
        shape->element_shift = layout % 4;
    } else {
        shape->size = (uint32_t)align_down(layout, 8);
        shape->kind = kind_by_name(name, super && !shape_is_array(super) ? super->kind : 0);
        if (super)
            memcpy(shape->roles, super->roles, sizeof shape->roles);
        add_fields(shapes, shape);
        uint32_t view_state = netty_find_view_state(shapes->jvm, class, name);
        shape->roles[FIELD_STATE] = view_state ? view_state : shape->roles[FIELD_STATE];
        shape->closed_bit = view_state ? 1 : super ? super->closed_bit : UINT32_C(1) << 31;
        shape->can_free = shape->longs.count &&
                          (shape->roles[FIELD_CLOSED] || shape->roles[FIELD_OPEN]) &&
                          can_free(&shapes->jvm->vm, shape);
    }
    map_put(&shapes->by_class, class, (uint32_t)shapes->list.count);
    VECTOR_PUSH(&shapes->list, shape); // NOLINT(bugprone-sizeof-expression): a list of pointers
    return shape;
}

const struct shape *shapes_add(struct shapes *shapes, uint64_t class)
{
    uint64_t ancestors[MAX_ANCESTORS];
    size_t count = 0;
    uint32_t known = MAP_ABSENT;
    for (uint64_t at = class; count < MAX_ANCESTORS && check_class(shapes, at) &&
                              (known = map_get(&shapes->by_class, at)) == MAP_ABSENT;
         at = hotspot_read(&shapes->jvm->vm, at, VM_CLASS_SUPER))
        ancestors[count++] = at;
    const struct shape *shape = known == MAP_ABSENT ? NULL : shapes->list.items[known];
    while (count)
        shape = add_one(shapes, ancestors[--count], shape);
    return shape;
}

bool shape_is_a(const struct shape *shape, uint64_t class)
{
    while (shape && shape->class != class)
        shape = shape->super;
    return shape;
}

void shapes_deinit(struct shapes *shapes)
{
    VECTOR_EACH (shape, &shapes->list) {
        VECTOR_DEINIT(&(*shape)->references);
        VECTOR_DEINIT(&(*shape)->longs);
        VECTOR_DEINIT(&(*shape)->ints);
        free((*shape)->name);
        free((*shape)->source_name);
        free((*shape)->short_name);
        free(*shape);
    }
    VECTOR_DEINIT(&shapes->list);
    map_deinit(&shapes->by_class);
}
