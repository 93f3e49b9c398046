/*
 * Memory for what grows with the target: the copy and the models' arrays. It keeps to a budget, so
 * that whymem never causes the OOM kill, and puts the rest in unlinked files on a disk.
 */
#ifndef INSPECTOR_TARGET_WORKSPACE_H
#define INSPECTOR_TARGET_WORKSPACE_H

#include "base/error.h"
#include "base/vector.h"

struct workspace_area {
    void *bytes;
    uint64_t size;
    bool on_disk;
};

struct workspace {
    uint64_t budget; /* bytes of memory that may still be taken */
    const char *spill_directory;
    VECTOR(struct workspace_area) areas;
    struct workspace *earlier; /* that is still open */
};

/* The budget is what budget.h allows, and at most MAX_MEMORY. Large vectors take from it too. */
void workspace_init(struct workspace *workspace, uint64_t max_memory, const char *spill_directory);

/* Why DIRECTORY cannot take SIZE more bytes, or NULL. With ON_DISK, one in memory cannot. */
const char *workspace_check_room(const char *directory, uint64_t size, bool on_disk);

/* An unlinked file on a disk with room for SIZE bytes, or -1 with *OBSTACLE set. */
int workspace_open_spill(const struct workspace *workspace, uint64_t size, const char **obstacle);

/* Zeroed, and kept until it is released or the workspace ends. */
struct error *workspace_allocate(struct workspace *workspace, uint64_t size, void **out);

/* Fails as workspace_allocate would. A vector cannot fail, so a stage checks before it fills one.
 */
struct error *workspace_check(struct workspace *workspace, uint64_t size);

/* Accepts NULL. */
void workspace_release(struct workspace *workspace, void *bytes);

/* Takes the page faults now, on every core, that a first write would take later. */
void workspace_prefault(void *bytes, uint64_t size);

void workspace_deinit(struct workspace *workspace);

#endif
