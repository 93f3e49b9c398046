/* What a class keeps alive: its static fields and its constants. */
#include "inspector/runtime/hotspot/heap/marking/loaders.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"

enum { MAX_DIMENSIONS = 255 };

struct static_field {
    const char *class;
    uint64_t name, object;
    uint32_t offset;
    int order;
};

typedef VECTOR(struct static_field) static_list;

uint64_t marking_mirror_of(struct marking *marking, uint64_t class)
{
    return marking_follow(marking,
                          objects_read_root(marking->holders->jvm, class, VM_CLASS_MIRROR));
}

static uint32_t step_of(struct marking *marking, uint32_t parent, const char *class, uint64_t name)
{
    char *label = holders_field_name(marking->holders, class, name);
    return parent ? holders_named_step(marking->holders, parent, label)
                  : holders_root(marking->holders, MANAGED_STATIC, label);
}

static void report_static_long(struct marking *marking, uint32_t parent, const char *class,
                               uint64_t name, uint64_t address)
{
    const struct reference_sink *sink = &marking->holders->base.sink;
    uint64_t value = space_word(&marking->holders->space, address);
    if (!sink->wants(sink->context, value))
        return;
    uint32_t step = step_of(marking, parent, class, name);
    sink->take(sink->context, &(struct native_reference){address, value, .step = step});
}

static void list_statics(struct marking *marking, uint64_t class, uint32_t parent, static_list *out)
{
    struct holders *holders = marking->holders;
    const struct jvm *jvm = holders->jvm;
    uint64_t mirror = marking_mirror_of(marking, class);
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
            name = names_keep(&holders->base.labels, text ? text : "?");
        }
        uint64_t object = *type == 'J' ? 0 : marking_read(marking, mirror + field.offset);
        if (*type == 'J')
            report_static_long(marking, parent, name, field.name, mirror + field.offset);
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

void marking_reach_statics(struct marking *marking, const class_list *classes, uint32_t parent,
                           uint32_t group)
{
    static_list fields = {0};
    VECTOR_EACH (class, classes)
        list_statics(marking, *class, parent, &fields);
    VECTOR_SORT(&fields, compare_statics);
    VECTOR_EACH (field, &fields)
        marking_reach(marking, field->object,
                      groups_add_edge(&marking->groups,
                                      step_of(marking, parent, field->class, field->name), group));
    VECTOR_DEINIT(&fields);
}

/* JDK 8 has a JNI handle in the pool. Later releases have an OopHandle in the pool's cache. */
static uint64_t resolved_references_of(const struct jvm *jvm, uint64_t class)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t pool = hotspot_read(vm, class, VM_CLASS_POOL);
    return hotspot_type_is(vm, VM_RESOLVED_REFERENCES, "jobject")
               ? memory_word(vm->memory, hotspot_read(vm, pool, VM_RESOLVED_REFERENCES))
               : objects_read_root(jvm, hotspot_read(vm, pool, VM_POOL_CACHE),
                                   VM_RESOLVED_REFERENCES);
}

void marking_reach_constants(struct marking *marking, const class_list *classes, uint32_t edge)
{
    const struct jvm *jvm = marking->holders->jvm;
    VECTOR_EACH (class, classes) {
        marking_reach(marking, marking_mirror_of(marking, *class), edge);
        marking_reach(marking, resolved_references_of(jvm, *class), edge);
        uint64_t array = hotspot_read(&jvm->vm, *class, VM_CLASS_ARRAY);
        for (int i = 0; array && i < MAX_DIMENSIONS; i++) {
            marking_reach(marking, marking_mirror_of(marking, array), edge);
            array = hotspot_read(&jvm->vm, array, VM_ARRAY_CLASS_ARRAY);
        }
    }
}
