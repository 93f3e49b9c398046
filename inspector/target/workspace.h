/* Memory for data that grows with the target: the copy and the models' arrays. It stays within a
 * budget, so that whymem never causes the OOM kill. The rest goes to unlinked files on disk. */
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
    struct workspace *earlier; /* the previous workspace that is still open */
};

/* The budget comes from system/budget.h, and is at most MAX_MEMORY. Large vectors also draw on it.
 * Returns false if no memory is free for it at all, whatever MAX_MEMORY says. */
bool workspace_init(struct workspace *workspace, uint64_t max_memory, const char *spill_directory);

/* Why DIRECTORY cannot take SIZE more bytes, or NULL. ON_DISK rules out tmpfs and ramfs. */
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

/* Faults the pages in now, in parallel, so that the first write to them is fast. */
void workspace_prefault(void *bytes, uint64_t size);

void workspace_deinit(struct workspace *workspace);

#endif
