#include "inspector/target/live/copier.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/uio.h>

#include "base/parallel.h"
#include "base/progress.h"
#include "inspector/target/system/pages.h"
#include "inspector/target/system/proc.h"

#define JOB_BYTES (PAGES_MAX_CHECKED * native_page_bytes())
/* Below this size, one pread is faster than a pagemap check and process_vm_readv. */
#define SMALL_JOB_BYTES (32 * KIB)

struct job {
    struct copy copy;
    uint8_t *place; /* NULL if there is no room */
    uint8_t *bytes; /* the place, or where they are staged */
    bool is_new;    /* the place is */
    struct range failed;
};

struct batch {
    const struct copier *copier;
    VECTOR(struct job) jobs;
    uint64_t wanted; /* the bytes that still need room */
    bool is_full;
};

void copier_init(struct copier *copier, struct snapshot *snapshot)
{
    *copier = (struct copier){.snapshot = snapshot, .memory_fd = -1, .pagemap_fd = -1};
}

void copier_deinit(struct copier *copier)
{
    cleanup_close(&copier->memory_fd);
    cleanup_close(&copier->pagemap_fd);
    VECTOR_DEINIT(&copier->room);
    VECTOR_DEINIT(&copier->ahead);
    VECTOR_DEINIT(&copier->staging.list);
}

static struct error *add_room(struct copier *copier, uint64_t size)
{
    struct workspace *workspace = copier->snapshot->workspace;
    void *bytes;
    if (!size)
        return NULL;
    TRY(workspace_allocate(workspace, size, &bytes));
    VECTOR_PUSH(&copier->room, workspace->areas.items[workspace->areas.count - 1]);
    return NULL;
}

struct error *copier_reserve(struct copier *copier, uint64_t size, bool faults_in)
{
    /* The analysis reads its arrays in random order, so keep some memory for them. */
    struct workspace *workspace = copier->snapshot->workspace;
    uint64_t for_copy = workspace->budget - MIN(workspace->budget, size / 6);
    uint64_t in_memory =
        size <= workspace->budget ? size : align_down(for_copy, native_page_bytes());
    struct error *error = add_room(copier, in_memory);
    if (!error)
        error = add_room(copier, size - in_memory);
    if (error) {
        while (copier->room.count)
            workspace_release(workspace, copier->room.items[--copier->room.count].bytes);
        return error;
    }
    if (!faults_in)
        return NULL;
    progress_begin("Preparing", in_memory);
    VECTOR_EACH (area, &copier->room)
        if (!area->on_disk)
            workspace_prefault(area->bytes, area->size);
    return progress_end();
}

void copier_prepare(struct copier *copier, uint64_t size)
{
    uint64_t room = 0, wanted = align_up(copier->used_bytes + size, native_page_bytes());
    VECTOR_EACH (area, &copier->room)
        room += area->size;
    error_destroy(add_room(copier, wanted - MIN(wanted, room)));
    VECTOR_EACH (area, &copier->room)
        if (area->on_disk && !copier->staging.size)
            staging_reserve(&copier->staging, copier->snapshot->workspace, room / 4);
    staging_make_room(&copier->staging, size);
}

struct error *copier_check_kernel(const struct snapshot *snapshot)
{
    if (!proc_lacks_file(snapshot->reader_tid, "pagemap"))
        return NULL;
    return error_create(ERROR_UNSUPPORTED,
                        "cannot read process %d: this kernel has no /proc/PID/pagemap, as under "
                        "gVisor. Without it, a copy could make the process use more memory. "
                        "`whymem %d watch --count 1` still shows its memory by kind. For more, "
                        "give whymem a core file, or run the program on an ordinary kernel",
                        snapshot->pid, snapshot->pid);
}

bool copier_is_open(const struct copier *copier)
{
    uint64_t entry;
    return pread(copier->pagemap_fd, &entry, sizeof entry, 0) == sizeof entry;
}

bool copier_open(struct copier *copier, pid_t tid)
{
    cleanup_close(&copier->memory_fd);
    cleanup_close(&copier->pagemap_fd);
    copier->pagemap_fd = -1;
    copier->tid = tid;
    AUTO_FREE char *memory = format_text("/proc/%d/mem", tid);
    AUTO_FREE char *pagemap = format_text("/proc/%d/pagemap", tid);
    return (copier->memory_fd = open(memory, O_RDONLY | O_CLOEXEC)) >= 0 &&
           (copier->pagemap_fd = open(pagemap, O_RDONLY | O_CLOEXEC)) >= 0;
}

static uint64_t read_directly(pid_t pid, struct range range, void *out)
{
    struct iovec local = {out, range_size(range)};
    struct iovec remote = {(void *)(uintptr_t)range.start, range_size(range)};
    ssize_t size = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return (uint64_t)MAX(size, 0);
}

static void run_job(void *context, size_t index)
{
    const struct batch *batch = context;
    const struct copier *copier = batch->copier;
    struct job *job = &batch->jobs.items[index];
    struct range range = job->copy.range;
    if (!job->place || job->copy.is_unchanged || (copier->is_abandoned && *copier->is_abandoned) ||
        !progress_advance(range_size(range)))
        return;
    /*
     * process_vm_readv is twice as fast as /proc/PID/mem, but it pins pages, and since Linux 5.19
     * that gives the target its own copy of each page that it shares with a parent or a child.
     * Reading a forked worker that way would double the memory that the two need.
     */
    uint64_t at = range.start;
    if (range_size(range) > SMALL_JOB_BYTES && pages_are_exclusive(copier->pagemap_fd, range))
        at += read_directly(copier->tid, range, job->bytes);
    while (at < range.end) {
        ssize_t size =
            pread(copier->memory_fd, job->bytes + (at - range.start), range.end - at, (off_t)at);
        if (size > 0) {
            at += (uint64_t)size;
            continue;
        }
        /* The end of the file means that the address space is gone. */
        uint64_t end = size ? align_up(at + 1, native_page_bytes()) : range.end;
        job->failed = (struct range){job->failed.end ? job->failed.start : at, end};
        memset(job->bytes + (at - range.start), 0, end - at);
        at = end;
    }
}

static void add_extent(struct copier *copier, struct range range, const uint8_t *bytes,
                       bool resident)
{
    snapshot_add_extent(copier->snapshot, (struct extent){range, bytes, resident});
    copier->failed_bytes += bytes ? 0 : range_size(range);
}

static void finish_job(struct copier *copier, const struct job *job)
{
    struct range range = job->copy.range, failed = job->failed;
    if (job->copy.optional || !range_size(failed))
        failed = (struct range){range.end, range.end};
    bool resident = job->copy.resident;
    add_extent(copier, (struct range){range.start, failed.start}, job->place, resident);
    add_extent(copier, failed, NULL, resident);
    if (job->place)
        add_extent(copier, (struct range){failed.end, range.end},
                   job->place + (failed.end - range.start), resident);
}

/* Takes up to *SIZE bytes of room, or returns NULL. WANTED is the total still to be copied. */
static uint8_t *take_room(struct copier *copier, uint64_t wanted, uint64_t *size)
{
    uint64_t offset = copier->used_bytes;
    size_t index = 0;
    for (; index < copier->room.count && offset >= copier->room.items[index].size; index++)
        offset -= copier->room.items[index].size;
    if (index == copier->room.count)
        error_destroy(add_room(copier, wanted));
    if (index == copier->room.count)
        return NULL;
    const struct workspace_area *area = &copier->room.items[index];
    *size = MIN(*size, area->size - offset);
    copier->used_bytes += *size;
    return (uint8_t *)area->bytes + offset;
}

void copier_rewind(struct copier *copier)
{
    copier->snapshot->extents.count = copier->failed_bytes = 0;
    copier->used_bytes = copier->ahead_bytes;
}

static bool is_on_disk(const struct copier *copier, const uint8_t *place)
{
    VECTOR_EACH (area, &copier->room)
        if ((uintptr_t)place - (uintptr_t)area->bytes < area->size)
            return area->on_disk;
    return false;
}

/* Makes a job of the start of COPY. */
static struct job plan_job(struct copier *copier, struct batch *batch, struct copy copy)
{
    uint64_t start = copy.range.start, size = range_size(copy.range);
    size_t index = RANGE_SEARCH(&copier->ahead, start);
    const struct extent *next = index < copier->ahead.count ? &copier->ahead.items[index] : NULL;
    struct job job = {copy, .is_new = !next || next->range.start > start};
    if (next)
        size = MIN(size, (job.is_new ? next->range.start : next->range.end) - start);
    if (!copy.is_unchanged && !(job.is_new && batch->is_full))
        size = MIN(size, JOB_BYTES);
    if (!job.is_new)
        job.place = (uint8_t *)next->bytes + (start - next->range.start);
    else if (!batch->is_full)
        batch->is_full = !(job.place = take_room(copier, batch->wanted, &size));
    job.copy.range.end = start + size;
    if (!copy.is_unchanged) {
        job.bytes = is_on_disk(copier, job.place) ? staging_add(&copier->staging, job.place, size)
                                                  : job.place;
        batch->wanted -= size;
    }
    return job;
}

static void run_batch(struct copier *copier, const copy_list *copies, struct batch *batch)
{
    VECTOR_EACH (copy, copies)
        batch->wanted += copy->is_unchanged ? 0 : range_size(copy->range);
    /* An older copy must not wait there while a newer one goes straight to its place. */
    staging_make_room(&copier->staging, batch->wanted);
    /* Starting a thread takes longer than copying a few pages. */
    bool is_small = batch->wanted <= 256 * KIB;
    VECTOR_EACH (copy, copies) {
        for (struct copy rest = *copy; range_size(rest.range);) {
            struct job job = plan_job(copier, batch, rest);
            VECTOR_PUSH(&batch->jobs, job);
            rest.range.start = job.copy.range.end;
        }
    }
    for (size_t i = 0; is_small && i < batch->jobs.count; i++)
        run_job(batch, i);
    if (!is_small)
        parallel_for(batch->jobs.count, run_job, batch);
}

void copier_copy(struct copier *copier, copy_list *copies)
{
    struct batch batch = {.copier = copier};
    run_batch(copier, copies, &batch);
    VECTOR_EACH (job, &batch.jobs)
        finish_job(copier, job);
    VECTOR_DEINIT(&batch.jobs);
    VECTOR_DEINIT(copies);
}

static void add_ahead(struct copier *copier, struct range range, const uint8_t *place)
{
    struct extent *last = VECTOR_LAST(&copier->ahead);
    if (last && last->range.end == range.start && last->bytes + range_size(last->range) == place)
        last->range.end = range.end;
    else
        VECTOR_PUSH(&copier->ahead, (struct extent){range, place, true});
}

void copier_copy_ahead(struct copier *copier, const range_list *pages, range_list *failed)
{
    struct batch batch = {.copier = copier};
    copy_list copies = {0};
    VECTOR_EACH (range, pages)
        VECTOR_PUSH(&copies, (struct copy){*range, .resident = true});
    run_batch(copier, &copies, &batch);
    VECTOR_EACH (job, &batch.jobs) {
        range_list_append(failed, job->place ? job->failed : job->copy.range);
        if (job->place && job->is_new)
            add_ahead(copier, job->copy.range, job->place);
    }
    VECTOR_SORT(&copier->ahead, range_compare);
    copier->ahead_bytes = copier->used_bytes;
    VECTOR_DEINIT(&batch.jobs);
    VECTOR_DEINIT(&copies);
}

void copier_copy_vdso(struct copier *copier, struct range range)
{
    uint64_t own = getauxval(AT_SYSINFO_EHDR), size = range_size(range);
    void *bytes;
    struct error *error = workspace_allocate(copier->snapshot->workspace, size, &bytes);
    if (!error && read_directly(getpid(), (struct range){own, own + size}, bytes) == size)
        add_extent(copier, range, bytes, false);
    error_destroy(error);
}

void copier_publish(struct copier *copier)
{
    struct snapshot *snapshot = copier->snapshot;
    staging_end(&copier->staging, snapshot->workspace);
    VECTOR_SORT(&snapshot->extents, range_compare);
    /* Copies overlap only if the target changed a mapping between two of them. */
    size_t kept = 0;
    uint64_t covered = 0;
    VECTOR_EACH (extent, &snapshot->extents) {
        if (extent->range.end <= covered)
            continue;
        uint64_t overlap = covered - MIN(covered, extent->range.start);
        extent->range.start += overlap;
        if (extent->bytes)
            extent->bytes += overlap;
        covered = extent->range.end;
        snapshot->extents.items[kept++] = *extent;
    }
    snapshot->extents.count = kept;
}
