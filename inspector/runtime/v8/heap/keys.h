/*
 * Tells the names of properties, which are source, from the keys of an object that is used as a
 * map, which are data. V8 stores both alike. So a key counts as a name only if the source of a
 * loaded script uses it as one.
 */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_KEYS_H
#define INSPECTOR_RUNTIME_V8_HEAP_KEYS_H

#include "inspector/runtime/v8/heap/heap.h"

/* How the sources use a word. */
enum key_use {
    KEY_IS_NAME = 1,
    KEY_IS_PROGRAMS_NAME = 2, /* outside Node's own source */
    KEY_IS_LITERAL = 4,
};

void js_keys_read_sources(struct js_heap *heap);

/* The uses of a string, or of a symbol's description. */
unsigned js_key_uses(struct js_heap *heap, uint64_t key);

#endif
