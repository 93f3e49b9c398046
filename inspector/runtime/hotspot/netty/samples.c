/*
 * Netty's leak detector tracks a sample of the buffers with weak references. Each tracker has a
 * Throwable from when its buffer was taken. Once a collection has cleared the reference, the
 * detector logs the stack and drops the tracker, but keeps one copy of each text that it has
 * logged.
 */
#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/heap/backtrace.h"
#include "inspector/runtime/hotspot/netty/netty.h"
#include "inspector/runtime/hotspot/netty/pool.h"

enum { MAX_STACKS = 4096, MAX_RECORDS = 256, MAX_REPORT_CHARACTERS = 1 << 18, MAX_FRAMES = 128 };

struct sampler {
    struct census *census;
    struct managed_pools *pools;
    struct backtrace_reader backtraces;
    struct map steps;           /* of the live buffers, by address */
    struct map stacks, samples; /* indexes: by a hash of the frames, and by step and stack */
};

static int rate_frame(const char *function)
{
    if (!function || netty_is_plumbing(function) || classes_is_of_jdk(function))
        return 0;
    return strstr(function, ".netty.") ? 1 : 2;
}

/* The detector also tracks timers, messages and views of other buffers. */
static bool allocates_from_pool(const struct pool_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames) {
        const char *name = frame->function;
        if (name && strstr(name, "netty.buffer.") &&
            (ends_with(name, ".directBuffer") || ends_with(name, ".heapBuffer")))
            return true;
        if (name && strstr(name, "netty.buffer.Unpooled"))
            return false;
    }
    return false;
}

/* Takes the stack's frames. Equal texts have equal addresses. */
static void add_sample(struct sampler *sampler, uint32_t step, struct pool_stack stack)
{
    struct managed_pools *pools = sampler->pools;
    uint64_t hash = 0;
    for (size_t i = 0; i < stack.frames.count; i++) {
        const struct source_frame *frame = &stack.frames.items[i];
        if (rate_frame(frame->function) > rate_frame(stack.frames.items[stack.leading].function))
            stack.leading = i;
        /* The text of a report leaves out some of Netty's own frames. */
        if (rate_frame(frame->function))
            hash = (hash + (uintptr_t)frame->function + ((uint64_t)frame->line << 48)) *
                   UINT64_C(0x9e3779b97f4a7c15);
    }
    uint32_t number = map_get(&sampler->stacks, hash);
    if (!allocates_from_pool(&stack) ||
        (number == MAP_ABSENT && pools->stacks.count == MAX_STACKS)) {
        VECTOR_DEINIT(&stack.frames);
        return;
    }
    if (number == MAP_ABSENT) {
        map_put(&sampler->stacks, hash, number = (uint32_t)pools->stacks.count);
        VECTOR_PUSH(&pools->stacks, stack);
    } else {
        VECTOR_DEINIT(&stack.frames);
    }
    uint64_t key = (uint64_t)step << 32 | number;
    if (map_get(&sampler->samples, key) == MAP_ABSENT) {
        map_put(&sampler->samples, key, (uint32_t)pools->samples.count);
        VECTOR_PUSH(&pools->samples, (struct pool_sample){step, number, 0});
    }
    pools->samples.items[map_get(&sampler->samples, key)].count++;
}

/* The records go from the latest use back to the first, whose position is 0. */
static struct instance find_first_record(struct instance tracker)
{
    struct instance record = instance_field(tracker, "head");
    for (int i = 0; i < MAX_RECORDS && instance_number(record, "pos") > 0; i++)
        record = instance_field(record, "next");
    return instance_number(record, "pos") ? instance_at(tracker.reader, 0) : record;
}

static void read_tracker(struct sampler *sampler, struct instance tracker)
{
    struct instance_reader *reader = tracker.reader;
    struct instance buffer =
        instance_at(reader, marking_read(reader->marking,
                                         tracker.address + tracker.shape->roles[FIELD_REFERENT]));
    uint32_t step = map_get(&sampler->steps, buffer.address);
    /* A buffer without a chunk was released, or is not from a pool. */
    if (step == MAP_ABSENT && buffer.shape && !instance_field(buffer, "chunk").shape)
        return;
    number_list frames = {0};
    struct pool_stack stack = {0};
    backtrace_read(&sampler->backtraces, find_first_record(tracker), &frames);
    VECTOR_EACH (frame, &frames)
        VECTOR_PUSH(&stack.frames, sampler->backtraces.frames.items[*frame]);
    VECTOR_DEINIT(&frames);
    add_sample(sampler, step == MAP_ABSENT ? 0 : step, stack);
}

/* Characters beyond ASCII become question marks. The caller frees it. */
static char *read_report(struct instance string)
{
    struct instance units = instance_field(string, "value");
    size_t stride = instance_flag(string, "coder") ? 2 : 1;
    size_t length = MIN(instance_length(units) / stride, MAX_REPORT_CHARACTERS);
    char *text = xcalloc(length + 1, 1);
    for (size_t i = 0; i < length; i++) {
        uint64_t unit = instance_number_at(units, i * stride) |
                        (stride == 2 ? instance_number_at(units, 2 * i + 1) << 8 : 0);
        text[i] = (char)(unit && unit < 0x80 ? unit : '?');
    }
    return text;
}

/* The last section has a line such as "\tjava.base/a.B.run(B.java:12)" for each frame. */
static void parse_report(struct sampler *sampler, char *text)
{
    struct names *labels = &sampler->census->reader.marking->holders->base.labels;
    struct pool_stack stack = {0};
    char *rest = strstr(text, "\nCreated at:");
    for (char *line; (line = strsep(&rest, "\n")) && stack.frames.count < MAX_FRAMES;) {
        char *place = strchr(line, '(');
        if (*line != '\t' || !place || starts_with(line, "\tHint:"))
            continue;
        *place++ = '\0';
        char *function = strrchr(line, '/') ? strrchr(line, '/') + 1 : line + 1;
        char *colon = strchr(place, ':');
        if (colon)
            *colon = '\0';
        VECTOR_PUSH(&stack.frames,
                    (struct source_frame){names_keep(labels, function),
                                          names_keep(labels, colon ? place : NULL),
                                          colon ? (uint16_t)strtol(colon + 1, NULL, 10) : 0});
    }
    add_sample(sampler, 0, stack);
}

/* The texts are the keys of a ConcurrentHashMap, which later releases wrap in a set. */
static void read_reports(struct sampler *sampler, struct instance detector)
{
    struct instance map = instance_field(detector, "reportedLeaks");
    if (!instance_has(map, "table"))
        map = instance_has(map, "m") ? instance_field(map, "m") : instance_field(map, "map");
    struct instance table = instance_field(map, "table");
    size_t left = MAX_STACKS;
    for (uint32_t i = 0; i < MIN(instance_length(table), 4 * MAX_STACKS); i++) {
        for (struct instance node = instance_element(table, i); node.shape && left;
             node = instance_field(node, "next"), left--) {
            AUTO_FREE char *text = read_report(instance_field(node, "key"));
            parse_report(sampler, text);
        }
    }
}

void netty_add_samples(struct census *census, struct managed_pools *pools)
{
    struct sampler sampler = {census, .pools = pools};
    for (size_t i = 0; census->trackers.count && i < census->users.count; i++)
        map_put(&sampler.steps, census->users.items[i].object, census->users.items[i].step);
    VECTOR_EACH (tracker, &census->trackers)
        read_tracker(&sampler, instance_at(&census->reader, *tracker));
    VECTOR_EACH (detector, &census->detectors)
        read_reports(&sampler, instance_at(&census->reader, *detector));
    backtrace_reader_deinit(&sampler.backtraces);
    map_deinit(&sampler.steps);
    map_deinit(&sampler.stacks);
    map_deinit(&sampler.samples);
}
