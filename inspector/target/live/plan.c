#include "inspector/target/live/plan.h"

#include "inspector/target/live/heap_views.h"

/* A stack is found by a pointer into it, and may be one small part of a merged mapping. */
#define STACK_WINDOW (8 * MIB)
/* A database's shared buffers would use up the pause, and seldom point at private memory. */
#define SHARED_LIMIT (256 * MIB)

static enum need need_of(const struct mapping *mapping, const struct mapping *previous,
                         uint64_t *shared_left)
{
    if (mapping->type == MAPPING_SPECIAL)
        return NEED_NOTHING;
    if (mapping->shared) {
        if (!mapping->writable)
            return NEED_NOTHING;
        if (mapping_is_java_heap(mapping))
            return NEED_BULK;
        if (mapping->resident_bytes > *shared_left)
            return NEED_UNSEARCHED;
        *shared_left -= mapping->resident_bytes;
        return NEED_SHARED;
    }
    if (mapping->type == MAPPING_FILE)
        return mapping->writable || mapping->anonymous_bytes || mapping->swapped_bytes
                   ? NEED_MODULE_DATA
                   : NEED_NOTHING;
    if (starts_with(mapping->path, "[stack"))
        return NEED_STACKS;
    bool is_bss = previous && previous->type == MAPPING_FILE && previous->writable &&
                  previous->range.end == mapping->range.start;
    bool is_heap =
        starts_with(mapping->path, "[heap]") || mapping->range.start % ARENA_HEAP_ALIGNMENT == 0;
    return is_bss || is_heap ? NEED_HEAPS : NEED_OTHER_PRIVATE;
}

static void add_window(const mapping_list *mappings, uint64_t inside, struct range window,
                       range_list *windows)
{
    const struct mapping *mapping = RANGE_FIND(mappings, inside);
    window = (struct range){align_down(window.start, native_page_bytes()),
                            align_up(window.end, native_page_bytes())};
    if (mapping && mapping->type == MAPPING_ANONYMOUS)
        VECTOR_PUSH(windows, range_intersect(window, mapping->range));
}

static void find_stack_windows(const mapping_list *mappings, const thread_list *threads,
                               range_list *windows)
{
    const struct processor *processor = processor_native();
    VECTOR_EACH (thread, threads) {
        uint64_t sp = thread->registers.values[processor->stack_pointer],
                 pointer = thread->thread_pointer;
        /* A thread's own stack ends just above its thread pointer. */
        bool own = pointer - sp < STACK_WINDOW;
        uint64_t top = own ? pointer + native_page_bytes() : sp + STACK_WINDOW;
        add_window(mappings, sp, (struct range){sp - processor->red_zone_bytes, top}, windows);
        /* If the thread is on another stack, as in a signal handler, its own has the older
         * frames. */
        if (!own)
            add_window(mappings, pointer,
                       (struct range){pointer - MIN(pointer, MIB), pointer + native_page_bytes()},
                       windows);
    }
    range_list_normalize(windows);
}

void plan_build(const mapping_list *mappings, const thread_list *threads, range_list *urgent,
                struct range bulk, capture_plan *out)
{
    find_stack_windows(mappings, threads, urgent);
    uint64_t shared_left = SHARED_LIMIT;
    VECTOR_EACH (mapping, mappings) {
        enum need need =
            need_of(mapping, mapping == mappings->items ? NULL : mapping - 1, &shared_left);
        /* With -XX:AllocateHeapAt, the Java heap is a shared mapping of a file. */
        if ((mapping->type == MAPPING_ANONYMOUS || (mapping->shared && mapping->writable)) &&
            range_contains(bulk, mapping->range.start))
            need = NEED_BULK;
        for (struct range rest = mapping->range, part; range_size(rest); rest.start = part.end) {
            size_t index = RANGE_SEARCH(urgent, rest.start);
            part = index < urgent->count ? range_intersect(rest, urgent->items[index])
                                         : (struct range){0};
            bool in_window = range_contains(part, rest.start);
            if (!in_window)
                part = (struct range){rest.start, range_size(part) ? part.start : rest.end};
            VECTOR_PUSH(out, (struct plan_part){part, mapping, in_window ? NEED_STACKS : need});
        }
    }
}

int plan_last_need(enum snapshot_scope scope)
{
    return scope == SCOPE_ALL ? NEED_SHARED : scope == SCOPE_STACKS ? NEED_MODULE_DATA : -1;
}

uint64_t plan_estimate(const mapping_list *mappings, size_t thread_count, enum snapshot_scope scope,
                       bool with_swapped)
{
    enum { USUAL_STACK_BYTES = 16 << 10 };
    capture_plan plan = {0};
    plan_build(mappings, &(thread_list){0}, &(range_list){0}, (struct range){0}, &plan);
    uint64_t total = scope == SCOPE_STACKS ? thread_count * USUAL_STACK_BYTES : 0;
    VECTOR_EACH (part, &plan) {
        const struct mapping *mapping = part->mapping;
        if ((int)part->need <= plan_last_need(scope))
            total +=
                (part->need == NEED_MODULE_DATA ? mapping->anonymous_bytes + native_page_bytes()
                                                : mapping->resident_bytes) +
                (with_swapped ? mapping->swapped_bytes : 0);
    }
    VECTOR_DEINIT(&plan);
    return total - (scope == SCOPE_ALL ? heap_views_repeated_bytes(mappings) : 0);
}
