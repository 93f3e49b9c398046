#include "symbols/cpython/layout.h"

/* From 3.13, the offsets in the interpreter are read from the process itself. */
static const struct cpython_layout layouts[] = {
    {{32, 0, 8, 616, 856},
     {24, 0, 176, 0, 240},
     {24, 32, 104, 72, 0, 360},
     {176, 40, 104, 112, 120, 72}},
    {{32, 0, 8, 616, 856},
     {24, 48, 176, 0, 240},
     {24, 32, 96, 80, 0, 352},
     {176, 40, 104, 112, 120, 72}},
    {{40, 0, 16, 648, 888},
     {0, 56, 152, 160, 224},
     {48, 32, 56, 64, 69, 72},
     {184, 72, 112, 128, 136, 96}},
    {{40, 0, 72, 112, 944},
     {0, 56, 136, 144, 208},
     {8, 0, 56, 64, 70, 72},
     {192, 68, 112, 128, 136, 96}},
    {{0}, {72, 0, 152, 160, 208}, {8, 0, 56, 64, 70, 72}, {200, 68, 112, 128, 136, 96}},
    {{0}, {72, 0, 152, 160, 208}, {8, 0, 56, 64, 74, 80}, {208, 68, 112, 128, 136, 96}},
};

/* Py_Version exists from 3.11. Each of the two functions was new in its version. */
static unsigned find_minor(const struct memory *memory, cpython_lookup *lookup, void *context)
{
    uint64_t version = lookup(context, "Py_Version");
    if (version)
        return (unsigned)(memory_word(memory, version) >> 16 & 0xff);
    return lookup(context, "Py_NewRef") ? 10 : lookup(context, "PyCMethod_New") ? 9 : 0;
}

/* _PyRuntime begins with a table for debuggers, whose own layout changes with the version. */
static bool read_debug_offsets(struct cpython *python)
{
    enum { FREE_THREADED = 2, FIRST = 5, NEXT = 8, THREADS = 9, COLLECTOR = 10, WORDS = 13 };
    static const uint64_t cookie = 0x7970677562656478; /* "xdebugpy" */
    uint64_t words[WORDS];
    if (!memory_read(python->memory, python->runtime, sizeof words, words) || words[0] != cookie)
        return false;
    const uint64_t *collector = &words[COLLECTOR + (python->minor >= 14)];
    python->header_extra = words[FREE_THREADED] ? 16 : 0;
    python->layout.interpreter.first = (uint16_t)words[FIRST];
    python->layout.interpreter.next = (uint16_t)words[NEXT];
    python->layout.interpreter.threads = (uint16_t)words[THREADS];
    python->layout.interpreter.collector = (uint16_t)collector[0];
    python->layout.interpreter.modules = (uint16_t)collector[1];
    return true;
}

bool cpython_init(struct cpython *python, const struct memory *memory, cpython_lookup *lookup,
                  void *context)
{
    *python = (struct cpython){
        memory, find_minor(memory, lookup, context), .runtime = lookup(context, "_PyRuntime"),
        .type_type = lookup(context, "PyType_Type"), .code_type = lookup(context, "PyCode_Type")};
    if (python->minor < CPYTHON_OLDEST || python->minor > CPYTHON_NEWEST || !python->runtime ||
        !python->type_type)
        return false;
    python->layout = layouts[python->minor - CPYTHON_OLDEST];
    if (python->minor >= 13 && !read_debug_offsets(python))
        return false;
    /* Each thread may have its own copy of the bytecode, which adds a field to frames and code. */
    if (python->minor >= 14 && python->header_extra) {
        python->layout.frame.owner += 4;
        python->layout.code.basic_size += 8;
    }
    return cpython_word(python, python->code_type, CPYTHON_OBJECT_TYPE) == python->type_type &&
           cpython_word(python, python->code_type, CPYTHON_TYPE_BASIC_SIZE) ==
               python->layout.code.basic_size + python->header_extra;
}
