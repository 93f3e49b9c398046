#include "inspector/heap/allocator.h"

/* It needs no signatures, since it is recognised as the C library. */
const struct allocator allocator_musl = {.name = "musl"};
