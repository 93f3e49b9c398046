/*
 * Where each version of CPython keeps its interpreters, threads, frames and code objects.
 *
 * The recorder shares this folder. So it reads only through `struct memory`, and uses no malloc, no
 * stdio and no floating point.
 */
#ifndef SYMBOLS_CPYTHON_LAYOUT_H
#define SYMBOLS_CPYTHON_LAYOUT_H

#include "base/memory.h"

enum { CPYTHON_OLDEST = 9, CPYTHON_NEWEST = 14 };

/* Offsets that no version has changed. Like all offsets in objects, they are for a build with the
 * GIL; cpython_field adds the longer header of a free-threaded build. */
enum {
    CPYTHON_OBJECT_TYPE = 8,
    CPYTHON_OBJECT_SIZE = 16, /* the number of items */
    CPYTHON_BYTES_DATA = 32,
    CPYTHON_TYPE_BASIC_SIZE = 32,
    CPYTHON_THREAD_NEXT = 8,
    CPYTHON_THREAD_INTERPRETER = 16,
};

/* An offset is 0 if the version has no such field, unless the field comes first. */
struct cpython_layout {
    struct {
        uint16_t first; /* in _PyRuntime */
        uint16_t next, threads, collector, modules;
    } interpreter;
    struct {
        uint16_t frame, c_frame, id, native_id, context;
    } thread;
    /* Up to 3.10 a frame is an object. */
    struct {
        uint16_t previous, code, instruction, stack_top, owner, locals;
    } frame;
    struct {
        uint16_t basic_size, first_line, file, name, lines, local_names;
    } code;
};

struct cpython {
    const struct memory *memory;
    unsigned minor;                         /* 11 for Python 3.11; 0 if it is older than 3.9 */
    unsigned header_extra;                  /* 16 in a free-threaded build, and otherwise 0 */
    uint64_t runtime, type_type, code_type; /* _PyRuntime, PyType_Type and PyCode_Type */
    struct cpython_layout layout;
};

/* The address at which the module with the interpreter exports NAME, or 0. */
typedef uint64_t cpython_lookup(void *context, const char *name);

/* Returns false if the version is unknown, or its own types contradict the layout. */
bool cpython_init(struct cpython *python, const struct memory *memory, cpython_lookup *lookup,
                  void *context);

static inline uint64_t cpython_field(const struct cpython *python, uint64_t object, uint64_t offset)
{
    return object + python->header_extra + offset;
}

/* The word in a field of an object. It is 0 if it cannot be read. */
static inline uint64_t cpython_word(const struct cpython *python, uint64_t object, uint64_t offset)
{
    return memory_word(python->memory, cpython_field(python, object, offset));
}

/* From 3.14, a frame's references have flags in their lowest bits, or are small integers. */
static inline uint64_t cpython_untag(uint64_t reference)
{
    return reference % 4 == 3 ? 0 : reference - reference % 4;
}

#endif
