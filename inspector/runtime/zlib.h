/* The blocks of a zlib stream, which is what a Java Deflater or Inflater points at. */
#ifndef INSPECTOR_RUNTIME_ZLIB_H
#define INSPECTOR_RUNTIME_ZLIB_H

#include "base/memory.h"
#include "base/range.h"

struct zlib_block {
    struct range range; /* as it was asked for */
    uint64_t data;      /* from here on, it has no pointer that holds anything */
};

enum { ZLIB_MAX_BLOCKS = 6 };

/* Gives their number, which is 0 unless an open stream is at that address. */
size_t zlib_find_blocks(const struct memory *memory, uint64_t stream,
                        struct zlib_block out[ZLIB_MAX_BLOCKS]);

#endif
