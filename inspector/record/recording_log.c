/* Reads the recorder's log: the sites, stacks, frames and names that blocks refer to. */
#include <stdio.h>

#include "inspector/record/recording.h"
#include "inspector/runtime/runtimes.h"
#include "symbols/symbols.h"

enum { CHUNK_UNITS = RECORDER_CHUNK_BYTES / RECORDER_UNIT, MAX_INLINED = 64 };

static uint64_t chunk_at(const struct recording *recording, uint64_t index)
{
    return index < RECORDER_CHUNKS
               ? memory_word(&recording->snapshot->memory, recording->header.chunks + 8 * index)
               : 0;
}

/* Returns the size of the record, or 0 if it has another type or exceeds CAPACITY. */
static size_t read_record(const struct recording *recording, uint32_t reference,
                          enum recorder_type type, size_t capacity, void *out)
{
    const struct memory *memory = &recording->snapshot->memory;
    uint64_t chunk = chunk_at(recording, reference / CHUNK_UNITS);
    uint64_t address = chunk + (uint64_t)reference % CHUNK_UNITS * RECORDER_UNIT;
    struct recorder_record record;
    memset(out, 0, capacity);
    return reference && chunk && memory_read(memory, address, sizeof record, &record) &&
                   record.type == type && record.size <= capacity &&
                   memory_read(memory, address + sizeof record, record.size, out)
               ? record.size
               : 0;
}

/* Returns NULL for an empty text. */
static const char *read_text(struct recording *recording, uint32_t reference)
{
    char text[1100] = "";
    read_record(recording, reference, RECORD_TEXT, sizeof text - 1, text);
    return names_keep(&recording->texts, *text ? text : NULL);
}

/* A library may have been unloaded since, and another loaded in its place. */
static void find_frame_module(struct recording *recording, uint32_t reference,
                              struct recorded_frame *frame)
{
    struct recorder_module then;
    if (!read_record(recording, reference, RECORD_MODULE, sizeof then, &then))
        return;
    struct module *now = module_at(&recording->snapshot->modules, frame->return_address - 1);
    const char *build_id = read_text(recording, then.build_id),
               *path = read_text(recording, then.name);
    if (now && now->bias == then.bias && now->eh_frame_header.start == then.eh_frame_header &&
        (!build_id || !now->build_id || strcmp(build_id, now->build_id) == 0)) {
        frame->module = now;
        return;
    }
    frame->gone_module = path ? lbasename(path) : recording->snapshot->name;
    frame->offset = frame->return_address - then.bias;
}

static bool add_managed(struct recording *recording, const struct runtime *runtime,
                        uint32_t reference, struct recorded_stack *stack)
{
    struct recorder_managed_frame chain[MAX_INLINED];
    /* The JVM adds up the steps of a line table in 16 bits. */
    uint32_t line_mask = runtime->recorded_frame == RECORD_JAVA_FRAME ? UINT16_MAX : INT32_MAX;
    size_t count = 0;
    for (; count < MAX_INLINED &&
           read_record(recording, reference, runtime->recorded_frame, sizeof *chain, &chain[count]);
         count++)
        reference = chain[count].inner;
    for (size_t i = count; i-- > 0;)
        VECTOR_PUSH(&stack->frames,
                    (struct recorded_frame){.function = read_text(recording, chain[i].function),
                                            .file = read_text(recording, chain[i].file),
                                            .runtime = runtime,
                                            .line = (int)(chain[i].line & line_mask),
                                            .is_inlined = i > 0});
    return count;
}

static void read_frames(struct recording *recording, const uint32_t *references, size_t count,
                        struct recorded_stack *stack)
{
    const struct memory *memory = &recording->snapshot->memory;
    struct recorder_native_frame native = {0};
    for (size_t i = 0; i < count; i++) {
        bool inferred = native.has_no_rules && native.module;
        if (!read_record(recording, references[i], RECORD_NATIVE_FRAME, sizeof native, &native)) {
            const struct runtime *const *runtime = runtimes_known;
            while (*runtime && !((*runtime)->recorded_frame &&
                                 add_managed(recording, *runtime, references[i], stack)))
                runtime++;
            if (*runtime)
                continue;
            stack->is_cut = true;
            return;
        }
        /* An invalid frame pointer leads to return addresses that are not in code. */
        if (!native.module && !memory->is_executable(memory, native.return_address)) {
            stack->is_cut = true;
            return;
        }
        struct recorded_frame frame = {native.return_address, .inferred = inferred};
        find_frame_module(recording, native.module, &frame);
        VECTOR_PUSH(&stack->frames, frame);
    }
}

/* Texts are interned, so their addresses identify them. */
static void write_key(FILE *stream, const struct recorded_frame *frame)
{
    const struct source_frame *sources = &(struct source_frame){frame->function, NULL, frame->line};
    size_t count = frame->module
                       ? symbols_source_frames(frame->module, frame->return_address - 1, &sources)
                       : 1;
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "%p %d ", (const void *)sources[i].function, sources[i].line);
    fprintf(stream, "%" PRIx64 " %p %p,", sources->function ? 0 : frame->return_address,
            (const void *)frame->gone_module, (const void *)frame->file);
}

/* Without line numbers, only KIND tells one function's malloc calls from its mmap calls. */
static uint32_t read_stack(struct recording *recording, uint32_t reference, uint64_t kind)
{
    uint32_t number = map_get(&recording->stack_numbers, kind << 32 | reference);
    struct recorder_stack record;
    size_t size = number == MAP_ABSENT
                      ? read_record(recording, reference, RECORD_STACK, sizeof record, &record)
                      : 0;
    if (size < sizeof record.is_cut)
        return number;
    struct recorded_stack stack = {.is_cut = record.is_cut};
    read_frames(recording, record.frames, (size - sizeof record.is_cut) / sizeof *record.frames,
                &stack);

    AUTO_FREE char *key = NULL;
    FILE *stream = open_memstream(&key, &size);
    fputc('0' + (int)kind, stream);
    VECTOR_EACH (frame, &stack.frames)
        write_key(stream, frame);
    fclose(stream);
    number = names_intern(&recording->stack_keys, key);
    if (number == recording->stacks.count)
        VECTOR_PUSH(&recording->stacks, stack);
    else
        VECTOR_DEINIT(&stack.frames);
    map_put(&recording->stack_numbers, kind << 32 | reference, number);
    return number;
}

/* Before 2.34, glibc stores thread ids only with libpthread. Without it there is one thread. */
static pid_t find_lone_thread(const struct snapshot *snapshot)
{
    enum { ID_OFFSET = 720 };
    const struct thread *thread = snapshot->threads.items;
    pid_t kept;
    return snapshot->threads.count == 1 &&
                   memory_read(&snapshot->memory, thread->thread_pointer + ID_OFFSET, sizeof kept,
                               &kept) &&
                   !kept
               ? thread->own_tid
               : 0;
}

uint32_t recording_read_site(struct recording *recording, uint32_t reference)
{
    uint32_t number = map_get(&recording->site_numbers, reference), stack;
    struct recorder_site site;
    if (number != MAP_ABSENT ||
        !read_record(recording, reference, RECORD_SITE, sizeof site, &site) ||
        site.kind > RECORDER_THREAD ||
        (stack = read_stack(recording, site.stack, site.kind)) == MAP_ABSENT)
        return number;
    map_put(&recording->site_numbers, reference, number = (uint32_t)recording->sites.count);
    pid_t tid = site.tid ? (pid_t)site.tid : find_lone_thread(recording->snapshot);
    VECTOR_PUSH(&recording->sites, (struct recorded_site){stack, tid, site.kind});
    return number;
}

void recording_read_thread_names(struct recording *recording)
{
    struct recorder_record record;
    struct recorder_thread_name thread;
    for (uint64_t i = 0, chunk;
         (chunk = chunk_at(recording, i)) && RANGE_FIND(&recording->own, chunk); i++) {
        for (uint64_t unit = 1; unit < CHUNK_UNITS &&
                                memory_read(&recording->snapshot->memory,
                                            chunk + unit * RECORDER_UNIT, sizeof record, &record) &&
                                record.type;
             unit += (sizeof record + record.size + RECORDER_UNIT - 1) / RECORDER_UNIT) {
            if (record.type != RECORD_THREAD_NAME ||
                !read_record(recording, (uint32_t)(i * CHUNK_UNITS + unit), RECORD_THREAD_NAME,
                             sizeof thread, &thread))
                continue;
            thread.name[sizeof thread.name - 1] = '\0';
            map_put(&recording->thread_names, thread.tid,
                    names_intern(&recording->texts, thread.name));
        }
    }
}
