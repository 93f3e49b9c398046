/* The names and lines of Java methods, from HotSpot's metadata. */
#ifndef SYMBOLS_HOTSPOT_METHOD_H
#define SYMBOLS_HOTSPOT_METHOD_H

#include "symbols/hotspot/layout.h"

struct hotspot_method {
    uint64_t const_method, pool, holder;
    uint64_t code, code_size; /* of its bytecodes */
    uint64_t name;            /* a symbol */
    bool is_native;
};

/* Returns false if ADDRESS does not point to a valid Method. */
bool hotspot_read_method(const struct hotspot *vm, uint64_t address, struct hotspot_method *out);

/* The symbol in this slot of a constant pool, or 0. */
uint64_t hotspot_pool_symbol(const struct hotspot *vm, uint64_t pool, uint64_t index);

/* These write UTF-8, truncated to CAPACITY. If there is no text, they write "" and return false. */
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

/* Whether the JVM generated this function to carry out a call through a method handle. */
bool hotspot_is_glue(const char *function);

#endif
