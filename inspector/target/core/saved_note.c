/* The note of a saved snapshot, written and read by the same code. */
#include <stdio.h>

#include "inspector/target/core/core.h"
#include "inspector/target/core/saved.h"
#include "inspector/target/modules.h"
#include "symbols/portable.h"
#include "symbols/types/debug_info.h"

/* For text that the snapshot does not own when it comes from a process. */
static void code_borrowed(struct codec *codec, struct snapshot *snapshot, const char **text)
{
    AUTO_FREE char *copy = copy_optional(*text);
    codec_text(codec, &copy, true);
    if (!codec->out)
        *text = names_keep(&snapshot->texts, copy);
}

static void code_pages(struct codec *codec, struct range *range, uint64_t *floor)
{
    codec_range(codec, range, floor);
    codec->failed |=
        !codec->out && ((range->start | range->end) % MIN_PAGE_BYTES || !range_size(*range));
}

static void code_page_list(struct codec *codec, range_list *list, uint64_t limit)
{
    uint64_t floor = 0;
    CODEC_LENGTH(codec, list);
    VECTOR_EACH (range, list)
        code_pages(codec, range, &floor);
    codec->failed |= !codec->out && floor > limit;
}

/* Encodes the flags as the bits of one number, with the first flag in the lowest bit. */
static void code_flags(struct codec *codec, bool *const *flags, size_t count)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= (uint64_t)*flags[i] << i;
    CODEC_FIELD(codec, bits);
    for (size_t i = 0; i < count; i++)
        *flags[i] = (bits >> i) & 1;
}

#define CODE_FLAGS(codec, ...)                      \
    code_flags(codec, (bool *const[]){__VA_ARGS__}, \
               sizeof((bool *const[]){__VA_ARGS__}) / sizeof(bool *))

/* The format stores the totals of the doubts, one remedy, and the warnings. */
static void code_doubts(struct codec *codec, struct snapshot *snapshot)
{
    doubt_list *doubts = &snapshot->doubts;
    bool is_torn = doubts_have(doubts, DOUBT_TORN);
    uint64_t missing = doubts_bytes(doubts, DOUBT_MISSING);
    uint64_t unsearched = doubts_bytes(doubts, DOUBT_UNSEARCHED);
    const char *remedy = doubts_remedy(doubts);
    CLEANUP(string_list_deinit) string_list warnings = {0};
    doubts_warn(doubts, TOPIC_SNAPSHOT, "", &warnings);
    CODE_FLAGS(codec, &snapshot->has_residency, &is_torn);
    CODEC_FIELD(codec, missing);
    CODEC_FIELD(codec, unsearched);
    code_borrowed(codec, snapshot, &remedy);
    codec_texts(codec, &warnings);
    codec->failed |= (is_torn || missing) && !remedy;
    if (codec->out || codec->failed)
        return;
    if (is_torn)
        doubts_add_silent(doubts, DOUBT_TORN)->remedy = remedy;
    if (missing)
        VECTOR_PUSH(doubts, (struct doubt){DOUBT_MISSING, .bytes = missing, .remedy = remedy});
    if (unsearched)
        doubts_add_silent(doubts, DOUBT_UNSEARCHED)->bytes = unsearched;
    VECTOR_EACH (warning, &warnings)
        VECTOR_PUSH(doubts, (struct doubt){DOUBT_SNAPSHOT_NOTE, TOPIC_SNAPSHOT,
                                           .warning = xstrdup(*warning)});
}

static void code_process(struct codec *codec, struct snapshot *snapshot)
{
    CODEC_FIELD(codec, snapshot->pid);
    codec_text(codec, &snapshot->name, false);
    codec_text(codec, &snapshot->executable_path, true);
    CODEC_FIELD(codec, snapshot->taken);
    CODEC_FIELD(codec, snapshot->pause);
    if (codec->version >= 4) {
        CODEC_FIELD(codec, snapshot->method);
        CODEC_FIELD(codec, snapshot->peak_bytes);
    }
    code_doubts(codec, snapshot);
    CODEC_FIELD(codec, snapshot->crash.signal);
    CODEC_FIELD(codec, snapshot->crash.code);
    CODEC_FIELD(codec, snapshot->crash.address);
    CODEC_FIELD(codec, snapshot->crash.tid);
    CODEC_FIELD(codec, snapshot->crash.sender);
}

static void code_mappings(struct codec *codec, mapping_list *mappings, uint64_t limit)
{
    uint64_t floor = 0;
    CODEC_LENGTH(codec, mappings);
    VECTOR_EACH (mapping, mappings) {
        code_pages(codec, &mapping->range, &floor);
        CODEC_FIELD(codec, mapping->type);
        CODE_FLAGS(codec, &mapping->readable, &mapping->writable, &mapping->executable,
                   &mapping->shared, &mapping->deleted, &mapping->hugetlb, &mapping->asks_for_huge);
        CODEC_FIELD(codec, mapping->file_offset);
        CODEC_FIELD(codec, mapping->device);
        CODEC_FIELD(codec, mapping->inode);
        codec_text(codec, &mapping->path, false);
        CODEC_FIELD(codec, mapping->resident_bytes);
        CODEC_FIELD(codec, mapping->anonymous_bytes);
        CODEC_FIELD(codec, mapping->shared_bytes);
        if (codec->version >= 4)
            CODEC_FIELD(codec, mapping->proportional_bytes);
        CODEC_FIELD(codec, mapping->swapped_bytes);
        CODEC_FIELD(codec, mapping->huge_bytes);
        if (codec->version >= 4)
            CODEC_FIELD(codec, mapping->lazily_freed_bytes);
        /* Only the vsyscall page lies beyond the limit. */
        codec->failed |=
            mapping->type > MAPPING_SPECIAL || (mapping->type != MAPPING_SPECIAL && floor > limit);
    }
}

static void code_thread(struct codec *codec, struct snapshot *snapshot, struct thread *thread)
{
    AUTO_FREE char *name = xstrdup(thread->name);
    CODEC_FIELD(codec, thread->tid);
    CODEC_FIELD(codec, thread->own_tid);
    codec_text(codec, &name, false);
    snprintf(thread->name, sizeof thread->name, "%s", name);
    CODEC_FIELD(codec, thread->registers.known);
    for (size_t i = 0; i < snapshot->processor->register_count; i++)
        CODEC_FIELD(codec, thread->registers.values[i]);
    CODEC_FIELD(codec, thread->thread_pointer);
    CODE_FLAGS(codec, &thread->in_syscall);
    CODEC_LENGTH(codec, &thread->other_words);
    VECTOR_EACH (word, &thread->other_words)
        CODEC_FIELD(codec, *word);
    codec_text(codec, &thread->kernel_stack, true);
    code_borrowed(codec, snapshot, &thread->saved_stack.cut);
    CODEC_LENGTH(codec, &thread->saved_stack.frames);
    VECTOR_EACH (frame, &thread->saved_stack.frames) {
        CODEC_FIELD(codec, frame->pc);
        CODEC_FIELD(codec, frame->sp);
        CODE_FLAGS(codec, &frame->is_return, &frame->is_signal, &frame->inferred, &frame->after_gap,
                   &frame->is_inlined);
        CODEC_FIELD(codec, frame->method);
        CODEC_FIELD(codec, frame->bytecode);
        if (codec->version >= 4)
            CODEC_FIELD(codec, frame->registers.known);
        for (unsigned i = 0; i < snapshot->processor->register_count; i++)
            if (registers_known(&frame->registers, i))
                CODEC_FIELD(codec, frame->registers.values[i]);
    }
}

static void code_perf_map(struct codec *codec, struct snapshot *snapshot)
{
    struct perf_map *map = &snapshot->perf_map;
    AUTO_FREE char *condensed = codec->out ? perf_map_condense(map, &snapshot->memory) : NULL;
    codec_text(codec, &map->path, true);
    codec_text(codec, codec->out ? &condensed : &map->text, false);
    codec_texts(codec, &map->warnings);
    codec->failed |= !codec->out && *map->text && !map->path;
}

static void code_cgroup(struct codec *codec, struct cgroup *cgroup)
{
    CODEC_FIELD(codec, cgroup->version);
    codec_text(codec, &cgroup->path, !cgroup->version);
    CODEC_FIELD(codec, cgroup->limit_bytes);
    CODEC_FIELD(codec, cgroup->throttle_bytes);
    CODEC_FIELD(codec, cgroup->peak_bytes);
    CODEC_FIELD(codec, cgroup->oom_kills);
    CODEC_FIELD(codec, cgroup->bytes);
    CODEC_FIELD(codec, cgroup->anonymous_bytes);
    CODEC_FIELD(codec, cgroup->page_cache_bytes);
    CODEC_FIELD(codec, cgroup->tmpfs_bytes);
    CODEC_FIELD(codec, cgroup->inactive_bytes);
    if (codec->version < 4)
        return;
    CODE_FLAGS(codec, &cgroup->has_details);
    uint64_t *const details[] = {
        &cgroup->locked_bytes,   &cgroup->dirty_bytes,      &cgroup->swapped_bytes,
        &cgroup->observer_bytes, &cgroup->kernel_bytes,     &cgroup->dentry_bytes,
        &cgroup->socket_bytes,   &cgroup->page_table_bytes, &cgroup->kernel_stack_bytes};
    for (size_t i = 0; i < ARRAY_SIZE(details); i++)
        CODEC_FIELD(codec, *details[i]);
}

static void code_name(struct codec *codec, struct outside *outside, const char **name)
{
    AUTO_FREE char *copy = copy_optional(*name);
    codec_text(codec, &copy, false);
    *name = names_keep(&outside->names, copy);
}

static void code_files(struct codec *codec, struct outside *outside, outside_file_list *files)
{
    CODEC_LENGTH(codec, files);
    VECTOR_EACH (file, files) {
        code_name(codec, outside, &file->name);
        CODEC_FIELD(codec, file->descriptor);
        CODEC_FIELD(codec, file->bytes);
        CODE_FLAGS(codec, &file->is_cached);
    }
}

static void code_outside(struct codec *codec, struct outside *outside)
{
    CODE_FLAGS(codec, &outside->is_known);
    CODEC_FIELD(codec, outside->descriptor_count);
    CODEC_FIELD(codec, outside->unmeasured_sockets);
    CODEC_FIELD(codec, outside->unmeasured_pipes);
    CODEC_LENGTH(codec, &outside->objects);
    VECTOR_EACH (object, &outside->objects) {
        CODEC_FIELD(codec, object->kind);
        CODEC_FIELD(codec, object->device);
        CODEC_FIELD(codec, object->inode);
        code_name(codec, outside, &object->name);
        CODEC_FIELD(codec, object->bytes);
        CODEC_FIELD(codec, object->mapped_bytes);
        CODEC_FIELD(codec, object->descriptor);
        CODE_FLAGS(codec, &object->is_deleted, &object->is_mapped, &object->is_loose,
                   &object->is_network, &object->is_unsent);
        codec->failed |= object->kind >= OUTSIDE_OBJECT_KINDS;
    }
    code_files(codec, outside, &outside->open_files);
    code_files(codec, outside, &outside->shared_files);
}

static void code_snapshot(struct codec *codec, struct snapshot *snapshot, range_list *resident,
                          range_list *missing)
{
    uint64_t limit = processor_address_limit(snapshot->processor);
    code_process(codec, snapshot);
    code_mappings(codec, &snapshot->mappings, limit);
    code_page_list(codec, resident, limit);
    code_page_list(codec, &snapshot->swapped, limit);
    code_page_list(codec, missing, limit);
    CODEC_LENGTH(codec, &snapshot->threads);
    VECTOR_EACH (thread, &snapshot->threads)
        code_thread(codec, snapshot, thread);
    code_perf_map(codec, snapshot);
    code_cgroup(codec, &snapshot->cgroup);
    if (codec->version < 4)
        return;
    CODE_FLAGS(codec, &snapshot->has_kernel_pointers);
    CODEC_LENGTH(codec, &snapshot->kernel_pointers);
    VECTOR_EACH (pointer, &snapshot->kernel_pointers)
        CODEC_FIELD(codec, *pointer);
    code_outside(codec, &snapshot->outside);
}

void saved_write_note(struct codec *codec, struct snapshot *snapshot)
{
    range_list resident = {0}, missing = {0};
    VECTOR_EACH (run, &snapshot->resident)
        VECTOR_PUSH(&resident, run->range);
    VECTOR_EACH (extent, &snapshot->extents)
        if (!extent->bytes)
            range_list_append(&missing, extent->range);
    codec->version = codec_number(codec, SAVED_VERSION);
    code_snapshot(codec, snapshot, &resident, &missing);
    codec_count(codec, snapshot->modules.count);
    VECTOR_EACH (module, &snapshot->modules) {
        codec_number(codec, module->range.start);
        portable_write(codec, module);
    }
    debug_info_code(codec, snapshot->modules.debug_info);
    VECTOR_DEINIT(&resident);
    VECTOR_DEINIT(&missing);
}

static void add_extents(struct core *core, const range_list *missing)
{
    struct snapshot *snapshot = core->snapshot;
    range_list held = {0}, rest = {0};
    VECTOR_EACH (segment, &core->segments) {
        struct range present = core_segment_present(core, segment);
        struct range cut = {present.end,
                            segment->range.start + align_down(segment->size, MIN_PAGE_BYTES)};
        if (range_size(present))
            VECTOR_PUSH(
                &snapshot->extents,
                (struct extent){present, core->file.image.bytes + segment->offset,
                                snapshot_resident_bytes(snapshot, present) == range_size(present)});
        if (range_size(cut))
            VECTOR_PUSH(&snapshot->extents, (struct extent){cut, NULL, false});
        core->missing_bytes += range_size(cut);
        range_list_append(&held, (struct range){present.start, cut.end});
    }
    VECTOR_EACH (range, missing)
        range_subtract(*range, &held, &rest);
    VECTOR_EACH (range, &rest)
        VECTOR_PUSH(&snapshot->extents, (struct extent){*range, NULL, false});
    VECTOR_SORT(&snapshot->extents, range_compare);
    VECTOR_DEINIT(&held);
    VECTOR_DEINIT(&rest);
}

static void read_modules(struct codec *codec, struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    bool want_better = core->options->debug_directories->count || core->options->sysroot;
    modules_find(snapshot);
    for (size_t count = codec_count(codec, 0); count && !codec->failed; count--) {
        uint64_t start = codec_number(codec, 0);
        struct module *module = module_at(&snapshot->modules, start);
        portable_read(codec, module && module->range.start == start ? module : NULL, want_better);
    }
    if (codec->version >= 4)
        debug_info_code(codec, snapshot->modules.debug_info);
    VECTOR_EACH (thread, &snapshot->threads)
        VECTOR_EACH (frame, &thread->saved_stack.frames)
            frame->module = module_at(&snapshot->modules, frame_instruction(frame));
}

struct error *core_read_saved(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    struct codec codec = {.in = core->saved_note.bytes, .left = core->saved_note.size};
    uint64_t version = codec.version = codec_number(&codec, 0);
    if (version > SAVED_VERSION)
        return error_create(ERROR_UNSUPPORTED,
                            "%s was saved by a newer whymem, in format %" PRIu64
                            ", but this whymem reads up to format %d. Upgrade whymem",
                            core->path, version, SAVED_VERSION);
    range_list resident = {0}, missing = {0};
    snapshot->source = SOURCE_SAVED;
    thread_list_deinit(&snapshot->threads);
    code_snapshot(&codec, snapshot, &resident, &missing);
    if (!codec.failed) {
        snapshot_set_resident(snapshot, &resident);
        outside_add_doubts(&snapshot->outside, &snapshot->doubts);
        add_extents(core, &missing);
        read_modules(&codec, core);
    }
    VECTOR_DEINIT(&resident);
    VECTOR_DEINIT(&missing);
    if (codec.failed || version < SAVED_OLDEST_VERSION)
        return error_create(ERROR_UNSUPPORTED,
                            "%s is a saved snapshot whose note is damaged. Copy the file again. "
                            "gdb may still be able to open it",
                            core->path);
    return NULL;
}
