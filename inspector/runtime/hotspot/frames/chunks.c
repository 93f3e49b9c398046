/* A stack chunk is an object whose fields are followed by frames. Pointers within those frames have
 * become numbers of words, so that the chunk can move. */
#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/frames/frames.h"
#include "inspector/runtime/hotspot/objects.h"
#include "symbols/hotspot/method.h"
#include "unwind/java.h"
#include "unwind/unwinder.h"

enum { MAX_CHUNK_WORDS = 1 << 24, MAX_CHUNKS = 1 << 12, MAX_SUBCLASSES = 1 << 16 };

static bool is_named(const struct jvm *jvm, uint64_t class, const char *wanted)
{
    AUTO_FREE char *name = classes_name(jvm, class);
    return name && strcmp(name, wanted) == 0;
}

static void read_layout(const struct jvm *jvm, uint64_t class, struct chunk_layout *layout)
{
    struct field_iterator iterator = classes_fields(jvm, class);
    struct class_field field;
    while (classes_next_field(&iterator, &field))
        continue;
    /* The JVM adds fields after those of the source. The second has the flags. */
    for (iterator.left = 2; classes_next_field(&iterator, &field);)
        layout->flags = field.offset;
    layout->parent = classes_find_field(jvm, class, "parent");
    layout->size = classes_find_field(jvm, class, "size");
    layout->sp = classes_find_field(jvm, class, "sp");
    layout->bottom = classes_find_field(jvm, class, "bottom");
    layout->argument_words = classes_find_field(jvm, class, "argsize");
    layout->first_word = (uint32_t)align_down(hotspot_read(&jvm->vm, class, VM_CLASS_LAYOUT), 8);
    layout->class = class;
}

static uint64_t read_int(const struct jvm *jvm, uint64_t address)
{
    uint32_t value;
    return memory_read(jvm->vm.memory, address, sizeof value, &value) ? value : UINT32_MAX;
}

bool chunks_read(struct frame_reader *reader, uint64_t object, struct chunk *out)
{
    enum { IS_PROCESSED = 1 << 3, HAS_BITMAP = 1 << 4 };
    const struct jvm *jvm = reader->jvm;
    struct chunk_layout *layout = &reader->layout;
    uint64_t class = objects_class(jvm, object);
    if (!layout->class && is_named(jvm, class, "jdk.internal.vm.StackChunk"))
        read_layout(jvm, class, layout);
    if (object % 8 || !class || class != layout->class)
        return false;
    uint64_t start = object + layout->first_word, size = read_int(jvm, object + layout->size);
    uint64_t sp = read_int(jvm, object + layout->sp), flags = read_int(jvm, object + layout->flags);
    uint64_t bottom = layout->bottom ? read_int(jvm, object + layout->bottom)
                                     : size - read_int(jvm, object + layout->argument_words);
    *out = (struct chunk){object,
                          start,
                          start + 8 * sp,
                          start + 8 * bottom,
                          start + 8 * size,
                          flags & IS_PROCESSED,
                          flags & HAS_BITMAP};
    return size <= MAX_CHUNK_WORDS && sp <= size && bottom <= size;
}

static uint64_t word_at(const struct hotspot *vm, uint64_t base, int index)
{
    return memory_word(vm->memory, hotspot_slot(base, index));
}

static const struct call_site *find_site(struct frame_reader *reader, struct hotspot_position at)
{
    const struct hotspot *vm = &reader->jvm->vm;
    struct hotspot_frame frame;
    bool is_interpreted = hotspot_is_interpreter(vm, at.pc);
    const struct call_site *site = call_sites_find(
        &reader->sites, is_interpreted ? word_at(vm, at.fp, hotspot_bytecode_slot(vm)) : at.pc);
    if (site)
        return site->is_interpreted == is_interpreted ? site : NULL;
    /* For an interpreted frame this finds the method, and then fails at the caller's pointer. */
    hotspot_read_frame(vm, at, &frame);
    struct hotspot_method method;
    bool is_valid = is_interpreted
                        ? frame.is_exact && hotspot_read_method(vm, frame.scope.method, &method)
                        : frame.is_exact && frame.blob.frame_bytes;
    return is_valid ? call_sites_of(&reader->sites, &frame) : NULL;
}

struct range chunks_append_frames(struct frame_reader *reader, const struct chunk *chunk,
                                  java_frame_list *out)
{
    enum { LINK_BYTES = 16 };
    const struct hotspot *vm = &reader->jvm->vm;
    /* The return address and the frame pointer are below `above_link`. An interpreted method may
     * have put its locals between those and the caller's `sp`. */
    uint64_t above_link = chunk->sp, sp = chunk->sp;
    while (above_link + LINK_BYTES < chunk->bottom) {
        struct java_frame frame = {.sp = sp, .saved_fp = above_link - LINK_BYTES, .chunk = *chunk};
        uint64_t pc = hotspot_return_at(vm, above_link - 8);
        if (hotspot_is_interpreter(vm, pc)) {
            frame.fp = frame.saved_fp + 8 * word_at(vm, frame.saved_fp, 0);
            frame.sp = frame.fp + 8 * word_at(vm, frame.fp, HOTSPOT_SLOT_LAST_SP);
        }
        struct range rest = {frame.saved_fp, chunk->end};
        frame.site = range_contains(rest, frame.sp) && frame.fp < chunk->end
                         ? find_site(reader, (struct hotspot_position){pc, frame.sp, frame.fp})
                         : NULL;
        if (!frame.site || out->count >= MAX_CHUNK_FRAMES ||
            (frame.site->is_interpreted && frame.fp < above_link))
            return rest;
        uint64_t end = frame.site->is_interpreted
                           ? frame.fp + LINK_BYTES + UINT64_C(8) * frame.site->local_count
                           : frame.sp + frame.site->frame_bytes;
        if (!frame.site->has_map)
            frame.unknown = (struct range){frame.saved_fp, MIN(end, chunk->end)};
        frames_append(reader, frame, true, out);
        if (!frame.site->is_interpreted) {
            if (end <= above_link)
                return rest;
            above_link = sp = end;
        } else if (out->items[out->count - 1].locals + 8 >= chunk->bottom) {
            break;
        } else {
            above_link = frame.fp + LINK_BYTES;
            sp = frame.fp + 8 * word_at(vm, frame.fp, HOTSPOT_SLOT_CALLER_SP);
        }
    }
    return (struct range){0};
}

static uint64_t read_field(const struct jvm *jvm, uint64_t object, const char *name)
{
    uint32_t offset = classes_find_field(jvm, objects_class(jvm, object), name);
    return offset ? objects_read_reference(jvm, object + offset) : 0;
}

bool chunks_append_mounted(struct frame_reader *reader, size_t index, java_frame_list *out)
{
    const struct jvm *jvm = reader->jvm;
    uint64_t object =
        read_field(jvm, read_field(jvm, jvm->threads.items[index].object, "cont"), "tail");
    size_t before = out->count;
    struct chunk chunk;
    for (int i = 0; object && i < MAX_CHUNKS; i++) {
        if (!chunks_read(reader, object, &chunk) ||
            range_size(chunks_append_frames(reader, &chunk, out)))
            return false;
        object = objects_read_reference(jvm, object + reader->layout.parent);
    }
    return !object && out->count > before;
}

void chunks_complete_stack(const struct runtime_instance *instance, size_t index,
                           struct stack *stack)
{
    size_t carrier = 0;
    while (carrier < stack->frames.count && !stack->frames.items[carrier].is_carrier)
        carrier++;
    /* Only a whole snapshot has the Java heap as it was when the thread was stopped. */
    if (carrier == stack->frames.count || jvm_of(instance)->snapshot->scope != SCOPE_ALL ||
        jvm_of(instance)->is_collecting)
        return;
    CLEANUP(frame_reader_deinit) struct frame_reader reader;
    frame_reader_init(&reader, jvm_of(instance));
    java_frame_list frames = {0};
    if (chunks_append_mounted(&reader, index, &frames)) {
        struct stack whole = {.cut = stack->cut == java_cut_at_barrier ? NULL : stack->cut};
        stack->frames.items[carrier].after_gap = false;
        for (size_t i = 0; i < stack->frames.count; i++) {
            if (i == carrier)
                frames_to_stack(&frames, &whole);
            VECTOR_PUSH(&whole.frames, stack->frames.items[i]);
        }
        unwinder_limit(&whole);
        VECTOR_DEINIT(&stack->frames);
        *stack = whole;
    }
    VECTOR_DEINIT(&frames);
}

static uint64_t find_subclass(const struct jvm *jvm, uint64_t class, const char *name)
{
    class = hotspot_read(&jvm->vm, class, VM_CLASS_SUBCLASS);
    for (int i = 0; class && i < MAX_SUBCLASSES; i++) {
        if (is_named(jvm, class, name))
            return class;
        class = hotspot_read(&jvm->vm, class, VM_CLASS_SIBLING);
    }
    return 0;
}

/* The class is always loaded. Its static fields are set when the first virtual thread is made. */
bool chunks_may_exist(const struct runtime_instance *instance)
{
    const struct jvm *jvm = jvm_of(instance);
    uint64_t class = find_subclass(jvm,
                                   find_subclass(jvm, hotspot_read(&jvm->vm, 0, VM_THREAD_CLASS),
                                                 "java.lang.BaseVirtualThread"),
                                   "java.lang.VirtualThread");
    uint64_t mirror = objects_read_root(jvm, class, VM_CLASS_MIRROR);
    struct field_iterator iterator = classes_fields(jvm, class);
    char name[32];
    for (struct class_field field; mirror && classes_next_field(&iterator, &field);)
        if (field.is_static && hotspot_symbol_text(&jvm->vm, field.name, sizeof name, name) &&
            strcmp(name, "DEFAULT_SCHEDULER") == 0)
            return objects_read_reference(jvm, mirror + field.offset);
    return false;
}
