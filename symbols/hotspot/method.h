/* The names and lines of Java methods, from HotSpot's metadata. */
#ifndef SYMBOLS_HOTSPOT_METHOD_H
#define SYMBOLS_HOTSPOT_METHOD_H

#include "symbols/hotspot/layout.h"

struct hotspot_method {
    uint64_t constant_part, pool, holder;
    uint64_t code, code_size; /* of its bytecodes */
    uint64_t name;            /* a symbol */
    bool is_native;
};

/* Returns false if ADDRESS does not lead to the parts of a method. */
bool hotspot_read_method(const struct hotspot *vm, uint64_t address, struct hotspot_method *out);

/* The symbol in this slot of a constant pool, or 0. */
uint64_t hotspot_pool_symbol(const struct hotspot *vm, uint64_t pool, uint64_t index);

/* These give UTF-8, cut to fit CAPACITY. They return false, and give "", if there is no text. */
bool hotspot_symbol_text(const struct hotspot *vm, uint64_t symbol, size_t capacity, char *out);
bool hotspot_class_name(const struct hotspot *vm, uint64_t class, size_t capacity, char *out);

struct hotspot_source {
    char function[1024]; /* "java.util.zip.Deflater.init" */
    char file[256];      /* empty if the class was compiled without it */
    int line;            /* 0 if unknown */
};

/* BYTECODE is an index, or -1. */
bool hotspot_describe(const struct hotspot *vm, uint64_t method, int32_t bytecode,
                      struct hotspot_source *out);

/* Whether this is one of the functions that the JVM spins to carry out a method handle's call. */
bool hotspot_is_glue(const char *function);

#endif
