/* The names and lines of Python functions, from their code objects. */
#ifndef SYMBOLS_CPYTHON_CODE_H
#define SYMBOLS_CPYTHON_CODE_H

#include "symbols/cpython/layout.h"

struct cpython_string {
    uint64_t characters, length;
    unsigned width; /* of a character: 1, 2 or 4 bytes */
    bool is_interned, is_ascii;
    bool is_compact; /* its characters follow it. Otherwise they have a block of their own */
};

/* Returns false if the object at ADDRESS is no str. */
bool cpython_read_string(const struct cpython *python, uint64_t address,
                         struct cpython_string *out);

/* Writes UTF-8, truncated to CAPACITY. If there is no text, it writes "" and returns false. */
bool cpython_text(const struct cpython *python, uint64_t address, size_t capacity, char *out);

struct cpython_source {
    char function[256]; /* "Cart.add"; before 3.11, only "add" */
    char file[1024];
    int line; /* 0 if unknown */
};

/* OFFSET is that of a frame. -1 gives the function's first line. */
int cpython_line(const struct cpython *python, uint64_t code, int32_t offset);

/* Returns false if CODE is no code object. */
bool cpython_describe(const struct cpython *python, uint64_t code, int32_t offset,
                      struct cpython_source *out);

#endif
