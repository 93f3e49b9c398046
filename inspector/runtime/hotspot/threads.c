#include "inspector/runtime/hotspot/threads.h"

#include "base/map.h"
#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/objects.h"
#include "inspector/target/stacks.h"

enum { MAX_THREADS = 1 << 20 };

struct name_reader {
    const struct jvm *jvm;
    struct string_layout string;
    uint32_t name, record; /* offsets in a Thread */
};

static void read_name(struct name_reader *reader, struct java_thread *thread)
{
    const struct jvm *jvm = reader->jvm;
    uint64_t object = objects_read_root(jvm, thread->record, VM_THREAD_OBJECT);
    if (!reader->record) {
        reader->name = classes_find_field(jvm, objects_class(jvm, object), "name");
        reader->record = classes_find_field(jvm, objects_class(jvm, object), "eetop");
    }
    /* A collector may have moved the object. A valid Thread points back at its record. */
    if (!reader->record || memory_word(jvm->vm.memory, object + reader->record) != thread->record)
        return;
    thread->object = object;
    thread->name =
        objects_read_text(jvm, reader->string, objects_read_reference(jvm, object + reader->name));
}

/* The record at INDEX, after PREVIOUS; 0 at the end. JDK 17 has an array but no linked list. */
static uint64_t next_record(const struct hotspot *vm, uint64_t index, uint64_t previous)
{
    uint64_t list = hotspot_read(vm, 0, VM_THREADS);
    if (vm->entries[VM_THREADS].spelling != 1)
        return index ? hotspot_read(vm, previous, VM_THREAD_NEXT) : list;
    return index < hotspot_read(vm, list, VM_THREADS_LENGTH)
               ? memory_word(vm->memory, hotspot_read(vm, list, VM_THREADS_DATA) + 8 * index)
               : 0;
}

void java_threads_find(const struct jvm *jvm, const thread_list *threads, java_thread_list *out)
{
    /* Prefer the C library's records: a core taken outside a container has other thread ids than
     * the JVM. */
    CLEANUP(map_deinit) struct map by_key = {0};
    for (uint32_t i = 0; i < threads->count; i++) {
        const struct thread *thread = &threads->items[i];
        VECTOR_PUSH(out, (struct java_thread){0});
        uint64_t record = stacks_record_of(jvm->vm.memory, thread->thread_pointer);
        map_put(&by_key, record ? record : (uint64_t)thread->own_tid, i);
    }
    if (!jvm->base.has_stacks)
        return;
    const struct hotspot *vm = &jvm->vm;
    struct name_reader reader = {jvm, .string = objects_string_layout(jvm)};
    for (uint64_t i = 0, record = 0; i < MAX_THREADS && (record = next_record(vm, i, record));
         i++) {
        uint64_t system = hotspot_read(vm, record, VM_THREAD_SYSTEM_THREAD);
        uint32_t index = map_get(&by_key, hotspot_read(vm, system, VM_SYSTEM_THREAD_POINTER));
        if (index == MAP_ABSENT)
            index = map_get(&by_key, hotspot_read(vm, system, VM_SYSTEM_THREAD_ID));
        if (index >= out->count || out->items[index].record)
            continue;
        out->items[index].record = record;
        if (jvm->base.has_objects)
            read_name(&reader, &out->items[index]);
    }
}

void java_threads_deinit(java_thread_list *threads)
{
    VECTOR_EACH (thread, threads)
        free(thread->name);
    VECTOR_DEINIT(threads);
}
