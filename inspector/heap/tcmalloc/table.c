#include "inspector/heap/allocator.h"

/* The first signatures are those of gperftools, and the second those of Google's TCMalloc. */
const struct allocator allocator_tcmalloc = {
    .name = "tcmalloc",
    .exports = {"tc_malloc", "TCMalloc_Internal_GetStats"},
    .texts = {"TCMALLOC_RELEASE_RATE", "TCMALLOC_MADVISE"},
    .advice = "tcmalloc's own statistics (MallocExtension::GetStats) show how much is in use",
};
