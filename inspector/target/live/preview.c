#include "inspector/target/live/preview.h"

#include "inspector/target/live/code_files.h"
#include "inspector/target/modules.h"
#include "inspector/target/system/proc.h"

/* What is missing from a snapshot is read live. */
static void leave_the_rest_missing(struct copier *copier)
{
    struct snapshot *snapshot = copier->snapshot;
    range_list copied = {0}, rest = {0};
    VECTOR_EACH (extent, &snapshot->extents)
        range_list_append(&copied, extent->range);
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (mapping->readable && mapping->type != MAPPING_SPECIAL)
            range_subtract(mapping->range, &copied, &rest);
    VECTOR_EACH (range, &rest)
        VECTOR_PUSH(&snapshot->extents, (struct extent){*range, NULL, false});
    copier_publish(copier);
    VECTOR_DEINIT(&copied);
    VECTOR_DEINIT(&rest);
}

static struct error *open_memory(struct snapshot *snapshot, const struct capture_options *options,
                                 bool with_swapped)
{
    CLEANUP(copier_deinit) struct copier copier;
    copier_init(&copier, snapshot);
    TRY(copier_check_kernel(snapshot));
    if (!copier_open(&copier, snapshot->reader_tid))
        return process_explain_failure(snapshot->pid);
    snapshot->debug_search =
        (struct debug_search){proc_open_root(snapshot->reader_tid), options->debug_directories};
    workspace_init(snapshot->workspace, options->max_memory, options->spill_directory);
    code_files_open(&copier, options->swapped);
    leave_the_rest_missing(&copier);
    snapshot->live = live_create(copier.memory_fd, copier.pagemap_fd, with_swapped);
    snapshot->executable_path = proc_read_executable(snapshot->reader_tid);
    modules_find(snapshot);
    return NULL;
}

struct snapshot *preview_open_anonymous(pid_t tid, const mapping_list *mappings)
{
    struct snapshot *snapshot = snapshot_create();
    CLEANUP(copier_deinit) struct copier copier;
    copier_init(&copier, snapshot);
    if (!copier_open(&copier, tid)) {
        snapshot_destroy(snapshot);
        return NULL;
    }
    VECTOR_EACH (mapping, mappings) {
        if (mapping->type != MAPPING_ANONYMOUS)
            continue;
        struct mapping copy = *mapping;
        copy.path = xstrdup(mapping->path);
        VECTOR_PUSH(&snapshot->mappings, copy);
    }
    leave_the_rest_missing(&copier);
    snapshot->live = live_create(copier.memory_fd, copier.pagemap_fd, false);
    return snapshot;
}

static struct error *open_if_wanted(const struct process *process,
                                    const struct capture_options *options, bool with_swapped,
                                    bool (*is_wanted)(const mapping_list *), struct snapshot **out)
{
    struct snapshot *snapshot = snapshot_create();
    snapshot->pid = process->pid;
    snapshot->scope = SCOPE_STACKS;
    struct error *error = process_open(process, &snapshot->reader_tid);
    if (!error && !proc_read_mappings(snapshot->reader_tid, false, &snapshot->mappings))
        error = process_explain_failure(process->pid);
    bool opens = !error && (!is_wanted || is_wanted(&snapshot->mappings));
    if (opens)
        error = open_memory(snapshot, options, with_swapped);
    *out = opens && !error ? snapshot : NULL;
    if (!*out)
        snapshot_destroy(snapshot);
    return error;
}

struct error *preview_open(const struct process *process, const struct capture_options *options,
                           bool (*is_wanted)(const mapping_list *), struct snapshot **out)
{
    return open_if_wanted(process, options, options->swapped, is_wanted, out);
}

struct error *preview_open_with_swapped(const struct process *process,
                                        const struct capture_options *options,
                                        struct snapshot **out)
{
    return open_if_wanted(process, options, true, NULL, out);
}
