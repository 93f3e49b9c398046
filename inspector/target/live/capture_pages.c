#include "inspector/target/live/capture_pages.h"

#include "base/units.h"
#include "inspector/target/kernel_pointers.h"
#include "inspector/target/live/heap_views.h"
#include "inspector/target/system/pages.h"
#include "inspector/target/system/proc.h"
#include "inspector/target/system/process.h"

static void inherit_sizes(struct mapping *mapping, const mapping_list *before)
{
    for (size_t i = RANGE_SEARCH(before, mapping->range.start);
         i < before->count && before->items[i].range.start < mapping->range.end; i++) {
        const struct mapping *old = &before->items[i];
        if (old->inode != mapping->inode)
            continue;
        mapping->resident_bytes += old->resident_bytes;
        mapping->anonymous_bytes += old->anonymous_bytes;
        mapping->shared_bytes += old->shared_bytes;
        mapping->proportional_bytes += old->proportional_bytes;
        mapping->swapped_bytes += old->swapped_bytes;
        mapping->huge_bytes += old->huge_bytes;
        mapping->lazily_freed_bytes += old->lazily_freed_bytes;
        mapping->hugetlb |= old->hugetlb;
        mapping->asks_for_huge |= old->asks_for_huge;
        mapping->not_forked |= old->not_forked;
        if (old->type == MAPPING_SPECIAL)
            mapping->type = MAPPING_SPECIAL;
    }
}

struct error *capture_read_layout(struct capture *capture, pid_t frozen_fork)
{
    struct snapshot *snapshot = capture->snapshot;
    /* The chosen thread may have exited since. The listed threads are stopped, so they cannot
     * exit. */
    bool listed = false;
    VECTOR_EACH (thread, &snapshot->threads)
        listed |= thread->tid == snapshot->reader_tid;
    if (!listed && snapshot->threads.count)
        snapshot->reader_tid = snapshot->threads.items[0].tid;
    if (!copier_open(&capture->copier, snapshot->reader_tid) ||
        !proc_read_mappings(snapshot->reader_tid, false, &snapshot->mappings))
        return process_explain_failure(snapshot->pid);
    /* If forking used up the pause, the target is running again. Read the fork's mappings
     * instead. */
    if (frozen_fork && !stop_holds(&capture->stop)) {
        mapping_list_deinit(&snapshot->mappings);
        if (!proc_read_mappings(frozen_fork, false, &snapshot->mappings))
            return process_explain_failure(snapshot->pid);
    }
    mapping_list_deinit(&capture->current);
    VECTOR_EACH (mapping, &snapshot->mappings)
        inherit_sizes(mapping, &capture->before);
    free(snapshot->executable_path);
    snapshot->executable_path = proc_read_executable(snapshot->reader_tid);
    snapshot->has_kernel_pointers = kernel_pointers_read(
        snapshot->reader_tid, &capture->epoll_descriptors, &snapshot->kernel_pointers);
    const struct capture_guide *guide = capture->options->guide;
    range_list urgent = {0};
    if (guide && !frozen_fork)
        guide->find_urgent(guide->context, &snapshot->threads, &urgent);
    plan_build(&snapshot->mappings, &snapshot->threads, &urgent,
               guide ? guide->bulk : (struct range){0}, &capture->plan);
    VECTOR_DEINIT(&urgent);
    return NULL;
}

static void take_run(struct capture *capture, const struct plan_part *part,
                     const struct page_run *run, copy_list *copies)
{
    struct snapshot *snapshot = capture->snapshot;
    bool resident = run->state == PAGE_PRIVATE || run->state == PAGE_FILE;
    if (resident)
        VECTOR_PUSH(&capture->resident, run->range);
    else if (run->state == PAGE_SWAPPED)
        VECTOR_PUSH(&snapshot->swapped, run->range);
    else if (run->state == PAGE_SHARED_OR_ZERO)
        VECTOR_PUSH(&capture->shared_or_zero, run->range);
    if (part->need == NEED_UNSEARCHED)
        doubts_add_silent(&snapshot->doubts, DOUBT_UNSEARCHED)->bytes += range_size(run->range);
    if (part->need > NEED_SHARED || (run->state == PAGE_FILE && !part->mapping->shared))
        return;

    bool wanted = (int)part->need <= plan_last_need(snapshot->scope);
    if (wanted && (run->state != PAGE_SWAPPED || capture->options->swapped)) {
        bool optional = run->state == PAGE_DOUBTFUL || !part->mapping->readable;
        VECTOR_PUSH(copies, (struct copy){run->range, resident, .optional = optional});
        return;
    }
    VECTOR_PUSH(&snapshot->extents, (struct extent){run->range, NULL, resident});
    capture->swapped_bytes += wanted ? range_size(run->range) : 0;
}

/* Adds the pages of a part that are as they were copied ahead. Only the REST needs a search. */
static void take_unchanged(struct capture *capture, struct range part, range_list *rest,
                           copy_list *copies)
{
    range_list unchanged = {0};
    range_list_select(&capture->precopy.unchanged, part, &unchanged);
    VECTOR_EACH (range, &unchanged) {
        VECTOR_PUSH(&capture->resident, *range);
        VECTOR_PUSH(copies, (struct copy){*range, .resident = true, .is_unchanged = true});
    }
    range_subtract(part, &unchanged, rest);
    VECTOR_DEINIT(&unchanged);
}

/* A fork lacks some mappings, and its shared ones go on changing with the target's. */
static bool is_frozen_by_fork(const struct mapping *mapping)
{
    return !mapping->not_forked && !mapping->shared;
}

void capture_take_parts(struct capture *capture, enum need need, enum parts which)
{
    const struct copier *copier = &capture->copier;
    bool is_wanted = (int)need <= plan_last_need(capture->snapshot->scope);
    page_run_list runs = {0};
    range_list rest = {0};
    copy_list copies = {0};
    VECTOR_EACH (part, &capture->plan) {
        const struct mapping *mapping = part->mapping;
        if (part->need != need ||
            (which != ALL_PARTS && is_frozen_by_fork(mapping) != (which == FORKED_PARTS)) ||
            (mapping->type == MAPPING_SPECIAL && !mapping->resident_bytes))
            continue;
        runs.count = rest.count = 0;
        take_unchanged(capture, part->range, &rest, &copies);
        /* The ioctl checks for huge zero pages only if it finds more than is resident. */
        struct mapping searched = *mapping;
        if (capture->precopy.writes == WRITES_BY_FAULTS)
            searched.resident_bytes -=
                MIN(searched.resident_bytes,
                    range_list_overlap(&capture->precopy.copied, mapping->range));
        VECTOR_EACH (range, &rest) {
            if (is_wanted)
                pages_scan_stopped(copier->pagemap_fd, copier->tid, &capture->current, &searched,
                                   *range, &runs);
            else
                pages_scan(copier->pagemap_fd, mapping, *range, &runs);
        }
        if (mapping->shared && mapping->swapped_bytes &&
            !pages_add_swapped_shared(copier->tid, mapping, &runs) && is_wanted)
            capture->swapped_shared_bytes += mapping->swapped_bytes;
        VECTOR_EACH (run, &runs)
            take_run(capture, part, run, &copies);
    }
    VECTOR_DEINIT(&runs);
    VECTOR_DEINIT(&rest);
    if (capture->precopy.unchanged.count)
        VECTOR_SORT(&copies, range_compare);
    if (need == NEED_BULK)
        heap_views_drop_repeats(capture->snapshot, &copies);
    copier_copy(&capture->copier, &copies);
}

static void add_missing(struct snapshot *snapshot, uint64_t bytes, const char *what,
                        const char *remedy)
{
    if (!bytes)
        return;
    struct doubt *doubt = doubts_add(&snapshot->doubts, DOUBT_MISSING,
                                     "%s %s. The results are approximate. For exact ones, %s",
                                     units_size(bytes).text, what, remedy);
    doubt->bytes = bytes;
    doubt->remedy = remedy;
}

void capture_explain_missing(const struct capture *capture, uint64_t failed_bytes)
{
    struct snapshot *snapshot = capture->snapshot;
    add_missing(snapshot, capture->swapped_shared_bytes,
                "of the process's shared memory is in swap and was not read",
                "run whymem as root with `--swapped`");
    add_missing(snapshot, capture->swapped_bytes,
                "of the process's memory is in swap and was not read",
                "run again with `--swapped`, which brings it back into memory");
    /* A process that runs during the copy may unmap memory. That needs no separate warning. */
    if (failed_bytes && capture->is_torn)
        doubts_add_silent(&snapshot->doubts, DOUBT_MISSING)->bytes = failed_bytes;
    else
        add_missing(snapshot, failed_bytes, "of memory could not be copied", "run again");
}
