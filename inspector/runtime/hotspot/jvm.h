/* A HotSpot JVM in a snapshot, as its own tables describe it. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_JVM_H
#define INSPECTOR_RUNTIME_HOTSPOT_JVM_H

#include "inspector/runtime/runtime.h"
#include "symbols/hotspot/layout.h"

#define JVM_LIBRARY "libjvm.so"

/* How a word in the Java heap becomes an address. */
enum jvm_references {
    JVM_PLAIN,
    JVM_COMPRESSED,
    JVM_COLOURED_ABOVE, /* ZGC: a high bit picks one of three views of the heap */
    JVM_COLOURED_BELOW, /* generational ZGC: the low bits say how far the address is shifted */
};

typedef VECTOR(uint64_t) class_list; /* a class is the address of its record */

struct java_thread {
    uint64_t record; /* HotSpot's JavaThread; 0 for a thread that is not a Java thread */
    uint64_t object; /* its java.lang.Thread, or 0 if unreadable */
    char *name;      /* NULL if unreadable */
};

typedef VECTOR(struct java_thread) java_thread_list;

struct jvm {
    struct runtime_instance base;
    const struct snapshot *snapshot;
    struct hotspot vm;
    char *version;            /* NULL if unknown */
    const char *collector;    /* NULL if unknown */
    java_thread_list threads; /* parallel to the snapshot's threads */
    class_list classes;       /* once the areas have been found */

    uint64_t heap;           /* the collector's record */
    struct range heap_range; /* as reserved; of size 0 under ZGC */
    bool is_collecting;
    bool has_forwarded_headers; /* in a collection, and always under Shenandoah */
    struct zgc *zgc;            /* NULL under the other collectors */
    enum jvm_references references;
    bool has_compressed_classes, has_compact_headers;
    uint64_t reference_base, class_base;
    unsigned reference_shift, class_shift;
};

/* NULL unless the process runs HotSpot. If it is unreadable, has_stacks and has_objects are
 * false. */
struct jvm *jvm_create(const struct snapshot *snapshot, doubt_list *doubts);

static inline const struct jvm *jvm_of(const struct runtime_instance *instance)
{
    return (const struct jvm *)instance;
}

/* The value of a -XX flag that is a number of SIZE bytes, or 0 if there is no such flag. */
uint64_t jvm_flag(const struct jvm *jvm, const char *name, size_t size);

static inline uint32_t jvm_reference_size(const struct jvm *jvm)
{
    return jvm->references == JVM_COMPRESSED ? 4 : 8;
}

static inline uint64_t jvm_widen(const struct jvm *jvm, uint32_t reference)
{
    return reference ? jvm->reference_base + ((uint64_t)reference << jvm->reference_shift) : 0;
}

/* The low bits of the header of an object that a collector has copied elsewhere. */
enum { JVM_FORWARDED = 3 };

/* The address of the copy of OBJECT, if its HEADER has one, or else OBJECT. */
static inline uint64_t jvm_forward(const struct jvm *jvm, uint64_t object, uint64_t header)
{
    uint64_t copy = header - JVM_FORWARDED;
    return copy % 8 == 0 && range_contains(jvm->heap_range, copy) ? copy : object;
}

/* The address of the class, given the first two words of an object. */
static inline uint64_t jvm_class_of_header(const struct jvm *jvm, uint64_t first, uint64_t second)
{
    uint64_t class = jvm->has_compact_headers
                         ? first >> hotspot_value(&jvm->vm, VM_HEADER_CLASS_SHIFT) % 64
                         : second;
    if (!jvm->has_compressed_classes)
        return class;
    return (uint32_t) class ? jvm->class_base + ((class & UINT32_MAX) << jvm->class_shift) : 0;
}

/* An array's length follows the header. */
static inline uint64_t jvm_length_offset(const struct jvm *jvm)
{
    return jvm->has_compact_headers ? 8 : jvm->has_compressed_classes ? 12 : 16;
}

#endif
