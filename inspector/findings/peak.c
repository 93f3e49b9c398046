#include "inspector/findings/peak.h"

#include "base/units.h"

static bool is_well_above(uint64_t peak, uint64_t now)
{
    return peak != CGROUP_NONE && peak > now + MAX(now / 4, 32 * MIB);
}

/* High enough to pass over the usual swings, and low enough for a smaller spike. */
static uint64_t choose_threshold(uint64_t peak, uint64_t now)
{
    return now + (peak - now) / 3 * 2;
}

void peak_add_note(const struct model *model, string_list *notes)
{
    const struct snapshot *snapshot = model->snapshot;
    const struct cgroup *cgroup = &snapshot->cgroup;
    uint64_t resident = model->regions->resident_bytes, ceiling = cgroup_ceiling(cgroup);
    /* The kernel's peak counts a page once for each address that it is mapped at. */
    uint64_t peak = snapshot->peak_bytes;
    if (peak != CGROUP_NONE)
        peak -= MIN(peak, model->regions->repeated_bytes);
    /* The peak of a cgroup without a limit is mostly that of a whole host. */
    bool has_cgroup_peak = cgroup->version && is_well_above(cgroup->peak_bytes, cgroup->bytes) &&
                           ceiling && ceiling != CGROUP_NONE && cgroup->peak_bytes >= ceiling / 2;
    AUTO_FREE char *of_cgroup =
        has_cgroup_peak
            ? format_text("Its cgroup has had a peak of %s, page cache included, and has %s now. ",
                          units_size(cgroup->peak_bytes).text, units_size(cgroup->bytes).text)
            : xstrdup("");
    if (is_well_above(peak, resident))
        string_list_add(notes,
                        "The process has had a peak of %s resident. %sTo catch the next spike: "
                        "`whymem %d watch "
                        "--above %" PRIu64 "M --then 'save spike.core'`.",
                        units_size(peak).text, of_cgroup, snapshot->pid,
                        choose_threshold(peak, resident) / MIB);
    else if (has_cgroup_peak)
        string_list_add(
            notes,
            "%sThat was not this process's resident memory. To catch the next spike: `whymem %d "
            "--cgroup watch "
            "--every 100ms --above %" PRIu64 "%% --then why`.",
            of_cgroup, snapshot->pid,
            MIN(100 * choose_threshold(cgroup->peak_bytes, cgroup->bytes) / ceiling, 95));
}
