#include "inspector/target/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/temporary.h"
#include "base/units.h"
#include "inspector/target/system/budget.h"

#define HUGE_PAGE_BYTES (2 * MIB)
/* The target may need the disk as well. */
#define DISK_RESERVE (256 * MIB)

static void *map_memory(uint64_t size)
{
    /* Huge pages make the copy more than twice as fast, and need an aligned start. */
    uint64_t slack = size >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0;
    char *mapped = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED || !slack)
        return mapped;
    uint64_t before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + size, slack - before);
    madvise(mapped + before, size, MADV_HUGEPAGE);
    return mapped + before;
}

/* Vectors and maps take from the newest workspace, and may outlive it. */
static struct workspace *current;
static struct workspace arrays;
static pthread_mutex_t arrays_lock = PTHREAD_MUTEX_INITIALIZER;

static void *allocate_array(size_t size)
{
    void *bytes = NULL;
    pthread_mutex_lock(&arrays_lock);
    if (current)
        error_destroy(workspace_allocate(current, size, &bytes));
    if (bytes) {
        struct workspace_area area = current->areas.items[--current->areas.count];
        /* The tracer is a fork, and reads some of them. */
        madvise(bytes, area.size, MADV_DOFORK);
        VECTOR_PUSH(&arrays.areas, area);
    }
    pthread_mutex_unlock(&arrays_lock);
    return bytes;
}

static bool release_array(void *bytes)
{
    pthread_mutex_lock(&arrays_lock);
    size_t count = arrays.areas.count;
    arrays.budget = 0;
    workspace_release(&arrays, bytes);
    if (current)
        current->budget += arrays.budget;
    bool is_released = arrays.areas.count < count;
    pthread_mutex_unlock(&arrays_lock);
    return is_released;
}

static uint64_t room_for_arrays(void)
{
    pthread_mutex_lock(&arrays_lock);
    uint64_t room = current ? current->budget : UINT64_MAX;
    pthread_mutex_unlock(&arrays_lock);
    return room;
}

bool workspace_init(struct workspace *workspace, uint64_t max_memory, const char *spill_directory)
{
    uint64_t available = budget_available("/proc", 0);
    *workspace = (struct workspace){MIN(available, max_memory), spill_directory, {0}, NULL};
    static const struct budgeted_source source = {allocate_array, release_array, room_for_arrays};
    budgeted_set_source(&source);
    workspace->earlier = current;
    current = workspace;
    return available;
}

const char *workspace_check_room(const char *directory, uint64_t size, bool on_disk)
{
    struct statfs disk;
    if (statfs(directory, &disk) != 0)
        return strerror(errno);
    bool in_memory = disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC;
    if (in_memory && (on_disk || size > budget_available("/proc", 0)))
        return on_disk ? "it is itself in memory" : "it is in memory, of which too little is free";
    if (disk.f_blocks && disk.f_bavail * (uint64_t)disk.f_bsize < size)
        return "its disk has too little free space";
    return NULL;
}

int workspace_open_spill(const struct workspace *workspace, uint64_t size, const char **obstacle)
{
    if ((*obstacle = workspace_check_room(workspace->spill_directory, size + DISK_RESERVE, true)))
        return -1;
    AUTO_FREE char *path = format_text("%s/whymem", workspace->spill_directory);
    CLEANUP(temporary_remove) char *name = NULL;
    int fd = temporary_create(path, &name);
    if (fd < 0)
        *obstacle = strerror(errno);
    return fd;
}

/* Returns NULL, or why it cannot be done. */
static const char *map_disk(const struct workspace *workspace, uint64_t size, void **out)
{
    const char *obstacle;
    AUTO_CLOSE int fd = workspace_open_spill(workspace, size, &obstacle);
    if (fd < 0)
        return obstacle;
    if ((errno = posix_fallocate(fd, 0, (off_t)size)) != 0)
        return strerror(errno);
    *out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return *out == MAP_FAILED ? strerror(errno) : NULL;
}

struct error *workspace_allocate(struct workspace *workspace, uint64_t size, void **out)
{
    size = align_up(MAX(size, 1), native_page_bytes());
    struct workspace_area area = {size <= workspace->budget ? map_memory(size) : MAP_FAILED, size,
                                  false};
    if (area.bytes == MAP_FAILED) {
        const char *obstacle = map_disk(workspace, size, &area.bytes);
        if (obstacle)
            return error_create(ERROR_NO_MEMORY,
                                "whymem needs %s and may take only %s of memory here, and it "
                                "cannot use %s: %s. Name a directory on a disk with --spill-dir",
                                units_size(size).text, units_size(workspace->budget).text,
                                workspace->spill_directory, obstacle);
        area.on_disk = true;
    } else {
        workspace->budget -= size;
    }
    /* The tracer is a fork, and sharing these pages with it would slow every write. */
    madvise(area.bytes, size, MADV_DONTFORK);
    madvise(area.bytes, size, MADV_DONTDUMP);
    VECTOR_PUSH(&workspace->areas, area);
    *out = area.bytes;
    return NULL;
}

struct error *workspace_check(struct workspace *workspace, uint64_t size)
{
    void *bytes = NULL;
    if (size > MAX(workspace->budget, MIB))
        TRY(workspace_allocate(workspace, size, &bytes));
    workspace_release(workspace, bytes);
    return NULL;
}

void workspace_release(struct workspace *workspace, void *bytes)
{
    VECTOR_EACH (area, &workspace->areas) {
        if (area->bytes == bytes) {
            munmap(area->bytes, area->size);
            workspace->budget += area->on_disk ? 0 : area->size;
            *area = workspace->areas.items[--workspace->areas.count];
            return;
        }
    }
}

#define PREFAULT_STEP (8 * HUGE_PAGE_BYTES)

static void prefault_part(void *context, size_t index)
{
    const struct workspace_area *area = context;
    uint64_t start = index * PREFAULT_STEP, end = MIN(start + PREFAULT_STEP, area->size);
    if (progress_advance(end - start))
        for (uint64_t at = start; at < end; at += MIN_PAGE_BYTES)
            ((volatile char *)area->bytes)[at] = 0;
}

void workspace_prefault(void *bytes, uint64_t size)
{
    struct workspace_area area = {bytes, size, false};
    parallel_for(align_up(size, PREFAULT_STEP) / PREFAULT_STEP, prefault_part, &area);
}

/* A file system takes about a second to free each GiB, so that is done in steps that show. */
static void empty_spill(const struct workspace_area *area)
{
    const uint64_t step = 128 * MIB;
    progress_begin("Removing the spill file", area->size);
    for (uint64_t at = 0; at + step <= area->size && progress_advance(step); at += step)
        madvise((char *)area->bytes + at, step, MADV_REMOVE);
    error_destroy(progress_end());
}

void workspace_deinit(struct workspace *workspace)
{
    for (struct workspace **link = &current; *link; link = &(*link)->earlier) {
        if (*link == workspace) {
            *link = workspace->earlier;
            break;
        }
    }
    VECTOR_EACH (area, &workspace->areas)
        if (area->on_disk)
            empty_spill(area);
    while (workspace->areas.count)
        workspace_release(workspace, workspace->areas.items[0].bytes);
    VECTOR_DEINIT(&workspace->areas);
}
