#include "inspector/target/live/staging.h"

#include "base/memory.h"

void staging_reserve(struct staging *staging, struct workspace *workspace, uint64_t size)
{
    void *bytes = NULL;
    size = align_down(MIN(size, workspace->budget), native_page_bytes());
    if (size)
        error_destroy(workspace_allocate(workspace, size, &bytes));
    *staging = (struct staging){bytes, .size = bytes ? size : 0};
}

void staging_make_room(struct staging *staging, uint64_t size)
{
    if (size <= staging->size - staging->used_bytes)
        return;
    const uint8_t *from = staging->bytes;
    VECTOR_EACH (pages, &staging->list) {
        memcpy(pages->place, from, pages->size);
        from += pages->size;
    }
    staging->list.count = staging->used_bytes = 0;
}

uint8_t *staging_add(struct staging *staging, uint8_t *place, uint64_t size)
{
    if (size > staging->size - staging->used_bytes)
        return place;
    VECTOR_PUSH(&staging->list, (struct staged_pages){place, size});
    staging->used_bytes += size;
    return staging->bytes + staging->used_bytes - size;
}

void staging_end(struct staging *staging, struct workspace *workspace)
{
    staging_make_room(staging, UINT64_MAX);
    workspace_release(workspace, staging->bytes);
    VECTOR_DEINIT(&staging->list);
    *staging = (struct staging){0};
}
