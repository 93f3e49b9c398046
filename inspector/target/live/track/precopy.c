#include "inspector/target/live/track/precopy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/target/live/track/hazards.h"
#include "inspector/target/live/track/pieces.h"
#include "inspector/target/live/track/soft_dirty.h"
#include "inspector/target/system/pages.h"
#include "inspector/target/system/proc.h"

/* A stop can copy this much in about a millisecond. */
#define FEW_BYTES (4 * MIB)
/* A read from a disk that began before a page was protected is taken to end within this time. */
#define DIRECT_IO_TIME (100 * MILLISECOND)
enum { MAX_PASSES = 16, MAX_SETBACKS = 3 };

void precopy_init(struct precopy *precopy, struct copier *copier, struct stop *stop,
                  const struct capture_options *options)
{
    *precopy = (struct precopy){copier, stop, options, .faults.fd = -1, .lock_fd = -1};
}

/* Sets *IS_HELD to whether the process stands still. Call end_stop in either case. */
static struct error *begin_stop(struct precopy *precopy, pid_t injected_tid, bool *is_held)
{
    const struct tracer_request request = {precopy->hold, .force = precopy->options->force,
                                           .faults_reader_tid = injected_tid};
    TRY(stop_begin(precopy->stop, &request));
    *is_held = stop_holds(precopy->stop);
    return NULL;
}

static void end_stop(struct precopy *precopy)
{
    struct snapshot *snapshot = precopy->copier->snapshot;
    stop_cancel(precopy->stop);
    precopy->longest_pause = MAX(precopy->longest_pause, snapshot->pause);
    snapshot->pause = 0;
}

static void register_mappings(struct precopy *precopy)
{
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    if (proc_read_mappings(precopy->copier->tid, false, &mappings))
        faults_register(&precopy->faults, precopy->copier->pagemap_fd, &mappings);
}

static uint64_t count_unregistered(const struct precopy *precopy)
{
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    proc_read_mappings(precopy->copier->tid, false, &mappings);
    return faults_count_unregistered(precopy->copier->pagemap_fd, &mappings);
}

static struct error *begin_with_faults(struct precopy *precopy, const char **obstacle)
{
    *obstacle = "userfaultfd can follow writes only from Linux 6.7";
    if (!faults_are_supported(precopy->copier->pagemap_fd))
        return NULL;
    bool is_held;
    TRY(begin_stop(precopy, precopy->copier->tid, &is_held));
    int fd = tracer_fault_descriptor(&precopy->stop->tracer, obstacle);
    if (fd >= 0 && faults_begin(&precopy->faults, fd)) {
        precopy->writes = WRITES_BY_FAULTS;
        if (is_held)
            register_mappings(precopy);
    } else if (fd >= 0) {
        *obstacle = "this kernel's userfaultfd cannot protect pages from writes";
    }
    end_stop(precopy);
    return NULL;
}

/* A new mapping is not registered, and nor is one that mremap has moved. */
static struct error *find_by_faults(struct precopy *precopy, range_list *changed)
{
    if (count_unregistered(precopy) > precopy->unregistered_bytes + FEW_BYTES) {
        bool is_held;
        TRY(begin_stop(precopy, 0, &is_held));
        if (is_held)
            register_mappings(precopy);
        end_stop(precopy);
        precopy->unregistered_bytes = is_held ? count_unregistered(precopy) : 0;
    }
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    proc_read_mappings(precopy->copier->tid, false, &mappings);
    faults_protect(precopy->copier->pagemap_fd, &mappings, changed);
    return NULL;
}

/* The resident pages that have no right copy. */
static void find_uncopied(const struct precopy *precopy, const mapping_list *mappings,
                          range_list *out)
{
    page_run_list runs = {0};
    VECTOR_EACH (mapping, mappings)
        if (mapping->type == MAPPING_ANONYMOUS && mapping->resident_bytes)
            pages_scan(precopy->copier->pagemap_fd, mapping, mapping->range, &runs);
    VECTOR_EACH (run, &runs)
        if (run->state == PAGE_PRIVATE)
            range_subtract(run->range, &precopy->copied, out);
    VECTOR_DEINIT(&runs);
}

static void list_fixed(const struct precopy *precopy, const mapping_list *mappings, range_list *out)
{
    const struct capture_guide *guide = precopy->options->guide;
    pieces_list_fixed(mappings, guide ? guide->bulk : (struct range){0}, out);
}

/* No copy counts as right afterwards. */
static bool clear_bits(struct precopy *precopy, const mapping_list *mappings)
{
    range_list fixed = {0};
    list_fixed(precopy, mappings, &fixed);
    moves_take_fingerprints(precopy->copier, &precopy->copied, &fixed, &precopy->fingerprints);
    VECTOR_DEINIT(&fixed);
    precopy->copied.count = 0;
    return soft_dirty_clear(precopy->copier->tid);
}

/* The bits stay as they are if the process cannot be held. */
static struct error *read_and_clear_bits(struct precopy *precopy)
{
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    bool is_held;
    TRY(begin_stop(precopy, 0, &is_held));
    if (is_held && proc_read_mappings(precopy->copier->tid, false, &mappings)) {
        precopy_find_unchanged(precopy, &mappings);
        if (clear_bits(precopy, &mappings) && stop_holds(precopy->stop))
            range_list_join(&precopy->copied, &precopy->unchanged);
    }
    end_stop(precopy);
    return NULL;
}

static struct error *find_by_soft_dirty(struct precopy *precopy, range_list *changed)
{
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    if (precopy->copied.count)
        TRY(read_and_clear_bits(precopy));
    if (proc_read_mappings(precopy->copier->tid, true, &mappings))
        find_uncopied(precopy, &mappings, changed);
    return NULL;
}

static struct error *copy_pages(struct precopy *precopy, const range_list *pages)
{
    range_list failed = {0};
    precopy->last_bytes = range_list_size(pages);
    progress_begin("Copying ahead", precopy->last_bytes);
    copier_copy_ahead(precopy->copier, pages, &failed);
    range_list_join(&precopy->copied, pages);
    range_list_remove(&precopy->copied, &failed);
    VECTOR_DEINIT(&failed);
    return progress_end();
}

static struct error *begin_with_soft_dirty(struct precopy *precopy, const mapping_list *mappings,
                                           const char **obstacle)
{
    *obstacle = "this kernel has no soft-dirty bits";
    if (!soft_dirty_is_supported())
        return NULL;
    range_list pages = {0};
    find_uncopied(precopy, mappings, &pages);
    struct error *error = copy_pages(precopy, &pages);
    VECTOR_DEINIT(&pages);
    *obstacle = "it may use the soft-dirty bits itself";
    if (error || soft_dirty_may_be_used(precopy->copier, mappings))
        return error;
    *obstacle = "the kernel did not let whymem clear its soft-dirty bits";
    precopy->writes = clear_bits(precopy, mappings) ? WRITES_BY_SOFT_DIRTY : WRITES_UNSEEN;
    return NULL;
}

/* Two whymems would each take the other's marks away. */
static bool lock(struct precopy *precopy)
{
    AUTO_FREE char *path = format_text("/proc/%d/pagemap", precopy->hold.pid);
    precopy->lock_fd = open(path, O_RDONLY | O_CLOEXEC);
    return flock(precopy->lock_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static struct error *begin(struct precopy *precopy, const mapping_list *mappings)
{
    const struct tracking_hazards hazards = tracking_hazards_find(precopy->copier->tid, mappings);
    const char *obstacle =
        !lock(precopy) ? "another whymem is following its writes" : hazards.obstacle;
    precopy->has_direct_io = hazards.has_direct_io;
    if (obstacle) {
        precopy->obstacle = xstrdup(obstacle);
        return NULL;
    }
    const char *second = NULL;
    TRY(begin_with_faults(precopy, &obstacle));
    if (!precopy->writes)
        TRY(begin_with_soft_dirty(precopy, mappings, &second));
    if (!precopy->writes)
        precopy->obstacle = format_text("%s. Also, %s", obstacle, second);
    return NULL;
}

static struct error *run_pass(struct precopy *precopy)
{
    range_list changed = {0};
    struct error *error = precopy->writes == WRITES_BY_FAULTS
                              ? find_by_faults(precopy, &changed)
                              : find_by_soft_dirty(precopy, &changed);
    if (precopy->has_direct_io)
        clock_sleep(DIRECT_IO_TIME);
    if (!error)
        error = copy_pages(precopy, &changed);
    VECTOR_DEINIT(&changed);
    return error;
}

static bool is_enough(const struct precopy *precopy)
{
    const struct capture_guide *guide = precopy->options->guide;
    /* Each further pass with soft-dirty bits costs a stop that reads all of them. */
    uint64_t few = precopy->writes == WRITES_BY_SOFT_DIRTY
                       ? MAX(FEW_BYTES, range_list_size(&precopy->copied) / 16)
                       : FEW_BYTES;
    return precopy->last_bytes <= few && !(guide && guide->is_unsettled(guide->context));
}

struct error *precopy_run(struct precopy *precopy, const struct hold_request *hold,
                          const mapping_list *mappings)
{
    precopy->hold = *hold;
    precopy->hold.avoids_libc = false;
    TRY(begin(precopy, mappings));
    precopy->last_bytes = UINT64_MAX;
    for (int pass = 0, setbacks = 0;
         precopy->writes && pass < MAX_PASSES && setbacks < MAX_SETBACKS && !is_enough(precopy);
         pass++) {
        uint64_t before = precopy->last_bytes;
        TRY(run_pass(precopy));
        copier_prepare(precopy->copier, 0);
        setbacks += precopy->last_bytes > before - before / 8;
    }
    return NULL;
}

void precopy_find_unchanged(struct precopy *precopy, const mapping_list *mappings)
{
    range_list clean = {0}, fixed = {0};
    int fd = precopy->copier->pagemap_fd;
    if (precopy->writes == WRITES_BY_FAULTS) {
        faults_find_unchanged(fd, &precopy->copied, &clean);
    } else if (precopy->writes == WRITES_BY_SOFT_DIRTY) {
        soft_dirty_find_unchanged(fd, &precopy->copied, &clean);
        list_fixed(precopy, mappings, &fixed);
        moves_remove(precopy->copier, &precopy->fingerprints, &fixed, &clean);
    }
    VECTOR_DEINIT(&fixed);
    precopy->unchanged.count = 0;
    VECTOR_EACH (range, &clean)
        range_list_select(&precopy->copied, *range, &precopy->unchanged);
    VECTOR_DEINIT(&clean);
}

void precopy_end(struct precopy *precopy)
{
    range_list fixed = {0};
    if (precopy->writes == WRITES_BY_FAULTS)
        list_fixed(precopy, &precopy->copier->snapshot->mappings, &fixed);
    faults_end(&precopy->faults, &precopy->copied, &fixed);
    VECTOR_DEINIT(&fixed);
    cleanup_close(&precopy->lock_fd);
    precopy->lock_fd = -1;
}

void precopy_deinit(struct precopy *precopy)
{
    precopy_end(precopy);
    free(precopy->obstacle);
    VECTOR_DEINIT(&precopy->fingerprints);
    VECTOR_DEINIT(&precopy->copied);
    VECTOR_DEINIT(&precopy->unchanged);
}
