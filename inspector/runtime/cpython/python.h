/* One CPython in one snapshot. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_PYTHON_H
#define INSPECTOR_RUNTIME_CPYTHON_PYTHON_H

#include "inspector/runtime/cpython/pymalloc.h"
#include "inspector/runtime/runtime.h"
#include "inspector/runtime/tracing/reader.h"
#include "inspector/target/modules.h"
#include "symbols/cpython/layout.h"
#include "symbols/dynamic.h"

/* A thread has one state in each interpreter that it has entered. */
struct thread_state {
    uint64_t address, interpreter;
    const struct thread *thread; /* NULL if it is none of the snapshot's */
};

typedef VECTOR(struct thread_state) thread_state_list;

struct python {
    struct runtime_instance base;
    const struct snapshot *snapshot;
    struct reader *reader;
    struct cpython vm;
    char *refusal; /* why its objects cannot be read, as a clause; or NULL */
    char version[24], title[64];

    number_list interpreters; /* the main one first */
    thread_state_list states; /* the oldest first */
    string_list thread_names; /* by the snapshot's threads; NULL where Python has none */
    struct pymalloc pymalloc; /* find_areas fills this in */
    struct runtime table;     /* for a program that has the interpreter built in */
};

static inline const struct python *python_of(const struct runtime_instance *instance)
{
    return (const struct python *)instance;
}

static ALWAYS_INLINE uint64_t python_word(const struct python *python, uint64_t address)
{
    return reader_word(python->reader, address);
}

/* The word at OFFSET in an object. See cpython_field. */
static ALWAYS_INLINE uint64_t python_field(const struct python *python, uint64_t object,
                                           uint64_t offset)
{
    return reader_word(python->reader, cpython_field(&python->vm, object, offset));
}

static ALWAYS_INLINE uint64_t python_type_of(const struct python *python, uint64_t object)
{
    return python_field(python, object, CPYTHON_OBJECT_TYPE);
}

/* A program that links to libpython may have its own copy of a variable, which then is the one in
 * use. */
static inline uint64_t python_export(const struct python *python, const char *name)
{
    const struct module *program = modules_executable(python->snapshot);
    uint64_t copy = program ? dynamic_export(program, name) : 0;
    return copy ? copy : dynamic_export(python->base.module, name);
}

static inline uint64_t python_modules(const struct python *python, uint64_t interpreter)
{
    return python_word(python, interpreter + python->vm.layout.interpreter.modules);
}

#endif
