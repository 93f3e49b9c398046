/* What a method's bytecodes and tables tell of its local variables. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_FRAMES_METHODS_H
#define INSPECTOR_RUNTIME_HOTSPOT_FRAMES_METHODS_H

#include "base/common.h"
#include "symbols/hotspot/method.h"

enum local_type { LOCAL_OTHER, LOCAL_REFERENCE, LOCAL_LONG };

struct method_handler {
    uint16_t start, end, target, type;
};

/* A long takes two. The first local is `this`, unless the method is static. */
uint32_t methods_local_count(const struct hotspot *vm, const struct hotspot_method *method);

bool methods_is_static(const struct hotspot *vm, uint64_t method);

/* Where its exception handlers are, and how many it has. */
uint64_t methods_handlers(const struct hotspot *vm, const struct hotspot_method *method,
                          uint16_t *count);

/* The name that local INDEX has at this bytecode, or NULL. The caller frees it. */
char *methods_local_name(const struct hotspot *vm, uint64_t address, int32_t bytecode,
                         uint32_t index);

/*
 * The `enum local_type` that each local has on every way to this bytecode. The collector ignores
 * any other value in an interpreted frame, so that value may be stale. Returns NULL if the
 * bytecodes cannot be read. The caller frees it.
 */
uint8_t *methods_local_types(const struct hotspot *vm, uint64_t address, int32_t bytecode);

#endif
