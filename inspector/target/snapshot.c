#include "inspector/target/snapshot.h"

#include <fcntl.h>

#include "inspector/target/system/budget.h"
#include "symbols/types/debug_info.h"

/* Reads from one page that is in no extent: unwritten memory, or a file's own contents. */
static bool read_uncopied(const struct snapshot *snapshot, uint64_t address, size_t size, void *out)
{
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, address);
    if (!mapping || !mapping->readable)
        return false;
    memset(out, 0, size);
    if (mapping->type == MAPPING_ANONYMOUS)
        return true;
    struct file_image image = mapping->file.image;
    uint64_t offset = mapping->file_offset + (address - mapping->range.start);
    if (offset < image.size)
        memcpy(out, image.bytes + offset, MIN(size, image.size - offset));
    return offset < align_up(image.size, snapshot->memory.page_bytes);
}

static bool read_missing(const struct snapshot *snapshot, uint64_t address, size_t size, void *out)
{
    const struct mapping *mapping =
        snapshot->live ? RANGE_FIND(&snapshot->mappings, address) : NULL;
    bool is_unwritten = false;
    const uint8_t *page =
        mapping ? live_page(snapshot->live, align_down(address, snapshot->memory.page_bytes),
                            !mapping->file.image.bytes, &is_unwritten)
                : NULL;
    if (page)
        memcpy(out, page + address % snapshot->memory.page_bytes, size);
    return page || (is_unwritten && read_uncopied(snapshot, address, size, out));
}

/* ZGC may map its heap three times, each view at twice the address of the one before. A page is in
 * the snapshot under only some of its addresses. */
static bool read_other_view(const struct snapshot *snapshot, uint64_t address, size_t size,
                            void *out)
{
    if (!mapping_is_java_heap(RANGE_FIND(&snapshot->mappings, address)))
        return false;
    uint64_t view = mapping_view_of(address);
    for (uint64_t other = view / 4; other && other / 4 <= view; other *= 2) {
        uint64_t at = address - view + other;
        const struct extent *extent = RANGE_FIND(&snapshot->extents, at);
        if (!extent || !mapping_is_java_heap(RANGE_FIND(&snapshot->mappings, at)))
            continue;
        if (!extent->bytes && read_missing(snapshot, at, size, out))
            return true;
        if (extent->bytes && size <= extent->range.end - at) {
            memcpy(out, extent->bytes + (at - extent->range.start), size);
            return true;
        }
    }
    return false;
}

static bool read_snapshot(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    const struct snapshot *snapshot = (const struct snapshot *)memory;
    for (uint8_t *next = out; size;) {
        const struct extent *extent = RANGE_FIND(&snapshot->extents, address);
        bool is_copied = extent && extent->bytes;
        size_t length = MIN(size, is_copied ? extent->range.end - address
                                            : snapshot->memory.page_bytes -
                                                  address % snapshot->memory.page_bytes);
        if (is_copied)
            memcpy(next, extent->bytes + (address - extent->range.start), length);
        else if (!(extent ? read_missing : read_uncopied)(snapshot, address, length, next) &&
                 !read_other_view(snapshot, address, length, next))
            return false;
        address += length;
        next += length;
        size -= length;
    }
    return true;
}

static bool is_executable(const struct memory *memory, uint64_t address)
{
    const struct mapping *mapping =
        RANGE_FIND(&((const struct snapshot *)memory)->mappings, address);
    return mapping && mapping->executable;
}

struct snapshot *snapshot_create(void)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->memory =
        (struct memory){read_snapshot, is_executable, native_page_bytes(), native_elf_machine()};
    snapshot->processor = processor_native();
    snapshot->workspace = xcalloc(1, sizeof *snapshot->workspace);
    snapshot->debug_search.root = AT_FDCWD;
    return snapshot;
}

int thread_compare(const void *left, const void *right)
{
    return COMPARE(((const struct thread *)left)->tid, ((const struct thread *)right)->tid);
}

void thread_list_deinit(thread_list *threads)
{
    VECTOR_EACH (thread, threads) {
        VECTOR_DEINIT(&thread->other_words);
        free(thread->kernel_stack);
        VECTOR_DEINIT(&thread->saved_stack.frames);
    }
    VECTOR_DEINIT(threads);
}

void snapshot_destroy(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    debug_info_destroy(snapshot->modules.debug_info);
    VECTOR_EACH (module, &snapshot->modules)
        module_deinit(module);
    VECTOR_DEINIT(&snapshot->modules);
    VECTOR_DEINIT(&snapshot->modules.parts);
    VECTOR_EACH (file, &snapshot->files) {
        file_image_unmap(file->image);
        close(file->fd);
    }
    VECTOR_DEINIT(&snapshot->files);
    cleanup_close(&snapshot->debug_search.root);
    mapping_list_deinit(&snapshot->mappings);
    thread_list_deinit(&snapshot->threads);
    VECTOR_DEINIT(&snapshot->extents);
    live_destroy(snapshot->live);
    perf_map_deinit(&snapshot->perf_map);
    VECTOR_DEINIT(&snapshot->resident);
    VECTOR_DEINIT(&snapshot->swapped);
    doubts_deinit(&snapshot->doubts);
    VECTOR_DEINIT(&snapshot->auxiliary_vector);
    VECTOR_DEINIT(&snapshot->kernel_pointers);
    names_deinit(&snapshot->texts);
    workspace_deinit(snapshot->workspace);
    free(snapshot->workspace);
    cgroup_deinit(&snapshot->cgroup);
    outside_deinit(&snapshot->outside);
    free(snapshot->name);
    free(snapshot->executable_path);
    free(snapshot->scope_reason);
    free(snapshot);
}

uint64_t snapshot_auxiliary(const struct snapshot *snapshot, uint64_t type)
{
    for (size_t i = 0; i + 1 < snapshot->auxiliary_vector.count; i += 2)
        if (snapshot->auxiliary_vector.items[i] == type)
            return snapshot->auxiliary_vector.items[i + 1];
    return 0;
}

void snapshot_read_cgroup(struct snapshot *snapshot)
{
    cgroup_read_binding("/proc", snapshot->reader_tid, &snapshot->cgroup);
    /* A debug container cannot see the limit of its pod, so use the target's limit instead. */
    if (snapshot->cgroup.is_foreign) {
        uint64_t available = budget_available("/proc", snapshot->reader_tid);
        snapshot->workspace->budget = MIN(snapshot->workspace->budget, available);
    }
}

void snapshot_add_extent(struct snapshot *snapshot, struct extent extent)
{
    struct extent *last = VECTOR_LAST(&snapshot->extents);
    if (last && last->bytes && last->range.end == extent.range.start &&
        last->resident == extent.resident && last->bytes + range_size(last->range) == extent.bytes)
        last->range.end = extent.range.end;
    else if (range_size(extent.range))
        VECTOR_PUSH(&snapshot->extents, extent);
}

void snapshot_set_resident(struct snapshot *snapshot, range_list *pages)
{
    range_list_normalize(pages);
    uint64_t total = 0;
    VECTOR_EACH (run, pages) {
        VECTOR_PUSH(&snapshot->resident, (struct resident_run){*run, total});
        total += range_size(*run);
    }
    VECTOR_DEINIT(pages);
}

struct snapshot *snapshot_create_view(const struct snapshot *snapshot, range_list *pages)
{
    struct snapshot *view = xmemdup(snapshot, sizeof *view, sizeof *view);
    VECTOR_EACH (run, &snapshot->resident)
        VECTOR_PUSH(pages, run->range);
    memset(&view->resident, 0, sizeof view->resident);
    snapshot_set_resident(view, pages);
    return view;
}

void snapshot_destroy_view(struct snapshot *view)
{
    if (view)
        VECTOR_DEINIT(&view->resident);
    free(view);
}

static uint64_t resident_below(const struct snapshot *snapshot, uint64_t address)
{
    if (!snapshot->resident.count)
        return 0;
    size_t index = MIN(RANGE_SEARCH(&snapshot->resident, address), snapshot->resident.count - 1);
    const struct resident_run *run = &snapshot->resident.items[index];
    return run->bytes_before + range_size(range_intersect(run->range, (struct range){0, address}));
}

uint64_t snapshot_resident_bytes(const struct snapshot *snapshot, struct range range)
{
    if (range.start >= range.end)
        return 0;
    return resident_below(snapshot, range.end) - resident_below(snapshot, range.start);
}

struct range cursor_seek(struct cursor *cursor, struct range range)
{
    const struct snapshot *snapshot = cursor->snapshot;
    for (size_t i = RANGE_SEARCH(&snapshot->extents, range.start);
         i < snapshot->extents.count && snapshot->extents.items[i].range.start < range.end; i++) {
        if (snapshot->extents.items[i].bytes) {
            cursor->extent = snapshot->extents.items[i];
            return range_intersect(range, cursor->extent.range);
        }
    }
    return (struct range){range.end, range.end};
}

const char *capture_method_name(enum capture_method method)
{
    static const char *const names[METHOD_COUNT] = {"stopped", "running", "fork", "track"};
    return names[method % METHOD_COUNT];
}
