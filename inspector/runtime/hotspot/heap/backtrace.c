/*
 * A backtrace is a list of Object arrays. Each has parallel arrays for 32 frames: the numbers of
 * the methods within their classes, the bytecode indexes in the upper halves of ints, and the
 * classes' own objects. The place of the link to the next one differs by release.
 */
#include "inspector/runtime/hotspot/heap/backtrace.h"

#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"

enum { METHODS, BYTECODES, CLASSES, MAX_SLOTS = 16, MAX_FRAMES = 128 };

static uint64_t find_method(const struct hotspot *vm, uint64_t class, uint64_t number)
{
    uint64_t methods = hotspot_read(vm, class, VM_CLASS_METHODS);
    for (uint64_t i = (uint16_t)memory_word(vm->memory, methods);
         i && hotspot_has(vm, VM_CONST_METHOD_NUMBER); i--) {
        uint64_t method = memory_word(vm->memory, methods + 8 * i);
        if (hotspot_read(vm, hotspot_read(vm, method, VM_METHOD_CONSTANT_PART),
                         VM_CONST_METHOD_NUMBER) == number)
            return method;
    }
    return 0;
}

static uint32_t find_frame(struct backtrace_reader *reader, struct holders *holders, uint32_t class,
                           uint16_t method, uint16_t bytecode)
{
    uint64_t key = (uint64_t) class << 32 | (uint64_t)method << 16 | bytecode;
    uint32_t index = map_get(&reader->known, key);
    if (index != MAP_ABSENT)
        return index;
    const struct jvm *jvm = holders->jvm;
    struct hotspot_source source;
    struct source_frame frame = {0};
    if (class != MAP_ABSENT &&
        hotspot_describe(&jvm->vm, find_method(&jvm->vm, jvm->classes.items[class], method),
                         bytecode, &source))
        frame = (struct source_frame){
            names_keep(&holders->base.labels, source.function),
            names_keep(&holders->base.labels, *source.file ? source.file : NULL), source.line};
    map_put(&reader->known, key, index = (uint32_t)reader->frames.count);
    VECTOR_PUSH(&reader->frames, frame);
    return index;
}

static bool is_link(struct instance array)
{
    const struct shape *first = instance_element(array, METHODS).shape;
    return first && strcmp(first->name, "[S") == 0;
}

static struct instance next_link(struct instance link)
{
    for (uint64_t slot = CLASSES + 1; slot < MAX_SLOTS; slot++)
        if (is_link(instance_element(link, slot)))
            return instance_element(link, slot);
    return instance_at(link.reader, 0);
}

void backtrace_read(struct backtrace_reader *reader, struct instance throwable, number_list *out)
{
    struct marking *marking = throwable.reader->marking;
    const struct jvm *jvm = marking->holders->jvm;
    if (!reader->classes.count)
        for (uint32_t i = 0; i < jvm->classes.count; i++)
            map_put(&reader->classes,
                    marking_follow(marking,
                                   objects_read_root(jvm, jvm->classes.items[i], VM_CLASS_MIRROR)),
                    i);
    for (struct instance link = instance_field(throwable, "backtrace"); is_link(link);
         link = next_link(link)) {
        struct instance methods = instance_element(link, METHODS),
                        bytecodes = instance_element(link, BYTECODES),
                        classes = instance_element(link, CLASSES);
        for (uint32_t i = 0; i < MAX(instance_length(classes), 1); i++) {
            uint64_t class = instance_element(classes, i).address;
            if (!class || out->count >= MAX_FRAMES)
                return;
            VECTOR_PUSH(out, find_frame(reader, marking->holders, map_get(&reader->classes, class),
                                        (uint16_t)instance_number_at(methods, i),
                                        (uint16_t)(instance_number_at(bytecodes, i) >> 16)));
        }
    }
}

void backtrace_reader_deinit(struct backtrace_reader *reader)
{
    map_deinit(&reader->classes);
    map_deinit(&reader->known);
    VECTOR_DEINIT(&reader->frames);
}
