/* A write to a mapped file may wait for the disk. So pages whose place is on a disk can wait in
 * memory, until there is time to move them. */
#ifndef INSPECTOR_TARGET_LIVE_STAGING_H
#define INSPECTOR_TARGET_LIVE_STAGING_H

#include "inspector/target/workspace.h"

struct staged_pages {
    uint8_t *place;
    uint64_t size;
};

/* All zero has no room. */
struct staging {
    uint8_t *bytes;
    uint64_t size, used_bytes;
    VECTOR(struct staged_pages) list; /* in the order of their bytes, which is that of their age */
};

/* Takes up to SIZE bytes of the workspace's memory. */
void staging_reserve(struct staging *staging, struct workspace *workspace, uint64_t size);

/* Moves all that is staged to its place, unless there is room for SIZE bytes more. */
void staging_make_room(struct staging *staging, uint64_t size);

/* Where to write the bytes that belong at PLACE. That is PLACE itself if there is no room. */
uint8_t *staging_add(struct staging *staging, uint8_t *place, uint64_t size);

/* Moves the rest, and gives the memory back. */
void staging_end(struct staging *staging, struct workspace *workspace);

#endif
