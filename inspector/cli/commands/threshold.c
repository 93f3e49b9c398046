#include "inspector/cli/commands/threshold.h"

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/target/system/proc.h"

/* The kernel's running count is cheap to read. */
#define CHECK_INTERVAL (5 * MILLISECOND)
#define IDLE_INTERVAL (50 * MILLISECOND)

struct error *threshold_update(struct threshold *threshold, uint64_t resident_bytes,
                               const struct cgroup_sample *cgroup)
{
    const struct options *options = threshold->options;
    threshold->bytes = options_has(options, OPTION_ABOVE) ? options->above : UINT64_MAX;
    if (options->above_share <= 0)
        return NULL;
    if (!cgroup->is_known || cgroup->ceiling == CGROUP_NONE)
        return error_create(ERROR_FAILED,
                            "--above: a percentage needs a memory limit, and the process's cgroup "
                            "has none that whymem can see. Give a size, such as --above 2G");
    uint64_t allowed = (uint64_t)(options->above_share * (double)cgroup->ceiling) + resident_bytes;
    threshold->bytes = allowed - MIN(allowed, cgroup->unreclaimable_bytes);
    return NULL;
}

bool threshold_wait(const struct threshold *threshold)
{
    /* No counter has a family's shared pages once, so only its ticks check the threshold. */
    bool is_checked = threshold->tid && threshold->bytes != UINT64_MAX;
    for (uint64_t now;;
         clock_sleep(MIN(threshold->deadline - now, is_checked ? CHECK_INTERVAL : IDLE_INTERVAL))) {
        uint64_t resident = threshold->tid ? proc_read_resident_bytes(threshold->tid) : 0;
        if (resident > threshold->bytes)
            return true;
        if ((threshold->tid && !resident) || (now = clock_now()) >= threshold->deadline ||
            progress_interrupted())
            return false;
    }
}

uint64_t threshold_take_peak(struct threshold *threshold)
{
    uint64_t before = threshold->peak_bytes;
    threshold->peak_bytes = threshold->tid ? proc_read_peak_bytes(threshold->tid) : 0;
    return before && threshold->peak_bytes > MAX(before, threshold->bytes) ? threshold->peak_bytes
                                                                           : 0;
}

/* The running count can be a little off. */
bool threshold_is_caught(const struct threshold *threshold, uint64_t resident_bytes)
{
    return resident_bytes + MAX(threshold->bytes / 32, MIB) >= threshold->bytes;
}
