#include "inspector/runtime/go/roots/tasks.h"

#include "inspector/runtime/go/heap/library.h"
#include "inspector/runtime/go/heap/views.h"
#include "inspector/runtime/go/heap/visit.h"
#include "inspector/runtime/go/roots/frames.h"
#include "inspector/runtime/go/roots/globals.h"
#include "inspector/runtime/go/waits.h"

/* Fewer goroutines than a crowd are named after their first function. That name stays the same
 * while they work. Stacks can differ without end, as those of a recursion do. */
enum { CROWD = 10, LARGE_CROWD = 200, MAX_STACKS = 1 << 14, MAX_KEPT_FRAMES = 1 << 20 };
enum { DEEP = 1000 }; /* frames */

/* Goroutines that wait at one line, or that have begun in one function. */
struct group {
    const struct go_source *source; /* NULL if no frame is known */
    bool is_by_line;
    enum go_task_rank rank;
    const char *reason;
    uint64_t count, first_id;
};

struct member {
    uint64_t record;
    uint32_t by_line, by_function; /* groups. The first is the same as the second if it runs */
    uint64_t order;
};

struct go_tasks {
    struct go_heap *heap;
    struct go_waits waits;
    struct go_frame_reader *reader;
    struct go_goroutine goroutine; /* the one in hand */
    VECTOR(struct member) members;
    VECTOR(struct group) groups;
    struct map group_numbers, stack_numbers;
    uint64_t incomplete, kept_frames;
    const struct traced_type *stack_type;
    uint32_t record_label;
};

struct places {
    const struct go_source *first; /* the function that it has begun in */
    const struct go_source *best;  /* the innermost of the program's, or else of a library's */
};

static struct places find_places(const struct go_goroutine *goroutine)
{
    struct places places = {0};
    VECTOR_EACH (frame, &goroutine->frames) {
        VECTOR_EACH (source, &frame->site->sources) {
            if (source->is_wrapper || source->origin == GO_RUNTIME)
                continue;
            places.first = source;
            if (!places.best || source->origin < places.best->origin ||
                places.best->origin == GO_STANDARD)
                places.best = source;
        }
    }
    return places;
}

static uint32_t find_group(struct go_tasks *tasks, struct group model)
{
    const struct go_source *source = model.source;
    uint64_t key = source ? (uintptr_t)source->function * UINT64_C(0x9e3779b97f4a7c15) : 0;
    key += 4 * (model.is_by_line && source ? (uint64_t)source->line + 1 : 0) + model.rank;
    uint32_t number = map_get(&tasks->group_numbers, key);
    if (number == MAP_ABSENT) {
        map_put(&tasks->group_numbers, key, number = (uint32_t)tasks->groups.count);
        VECTOR_PUSH(&tasks->groups, model);
    }
    return number;
}

static const char *find_reason(struct go_tasks *tasks)
{
    const struct go_goroutine *goroutine = &tasks->goroutine;
    bool is_in_c =
        goroutine->frames.count &&
        !strcmp(goroutine->frames.items[0].site->sources.items[0].function, "runtime.cgocall");
    return goroutine->status == GO_WAITING    ? go_wait_reason(&tasks->waits, goroutine->record)
           : goroutine->status == GO_RUNNABLE ? "runnable"
           : goroutine->status == GO_RUNNING  ? "running"
           : is_in_c                          ? "cgo call"
                                              : "syscall";
}

static void add_member(struct go_tasks *tasks)
{
    struct go_state *go = tasks->heap->go;
    const struct go_goroutine *goroutine = &tasks->goroutine;
    struct places places = find_places(goroutine);
    uint64_t id = go_read(go, goroutine->record, G_ID);
    const struct go_source *entry =
        go_source_of_entry(&go->functions, go_read(go, goroutine->record, G_ENTRY));
    if (!places.first || !goroutine->is_complete)
        places.first = entry && (entry->origin != GO_RUNTIME || id == 1) ? entry : places.first;
    struct group model = {places.first,
                          .rank = !places.first ? GO_RUNTIME_GOROUTINES
                                  : id == 1     ? GO_MAIN_GOROUTINE
                                                : GO_OTHER_GOROUTINES,
                          .reason = find_reason(tasks), .first_id = UINT64_MAX};
    struct member member = {goroutine->record, .by_function = find_group(tasks, model),
                            .order = id};
    model.is_by_line = goroutine->status != GO_RUNNING && model.rank == GO_OTHER_GOROUTINES;
    model.source = model.is_by_line && places.best ? places.best : model.source;
    member.by_line = find_group(tasks, model);
    tasks->groups.items[member.by_line].count += model.is_by_line;
    tasks->incomplete += !goroutine->is_complete && goroutine->status != GO_RUNNING;
    VECTOR_PUSH(&tasks->members, member);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *first = left, *second = right;
    int order = COMPARE(first->order, second->order);
    return order ? order : COMPARE(first->by_line, second->by_line);
}

/* An old goroutine is more likely to own what it shares with a young one. */
static void settle_groups(struct go_tasks *tasks)
{
    VECTOR_EACH (member, &tasks->members) {
        if (!tasks->groups.items[member->by_line].is_by_line ||
            tasks->groups.items[member->by_line].count < CROWD)
            member->by_line = member->by_function;
        struct group *group = &tasks->groups.items[member->by_line];
        group->count += !group->is_by_line;
        group->first_id = MIN(group->first_id, member->order);
    }
    VECTOR_EACH (member, &tasks->members)
        member->order = tasks->groups.items[member->by_line].first_id;
    VECTOR_SORT(&tasks->members, compare_members);
}

struct go_tasks *go_tasks_create(struct go_heap *heap)
{
    struct go_state *go = heap->go;
    struct go_tasks *tasks = xcalloc(1, sizeof *tasks);
    struct go_view *record = go_view(heap, VIEW_ONE, go_type_named(&go->types, "runtime.g"));
    tasks->heap = heap;
    tasks->reader = go_frame_reader_create(heap);
    tasks->stack_type = tracing_add_type(&heap->tracing, "goroutine stack", NULL);
    tasks->record_label = go_relabel(heap, &heap->direct_slot, record ? record->number : 0);
    go_waits_read(go, &tasks->waits);
    for (uint64_t i = 0; i < go_goroutine_count(go) && tracing_may_read(&heap->tracing, 64); i++) {
        uint64_t address = go_goroutine_at(go, i);
        if (go_goroutine_status(go, address) == GO_DEAD ||
            go_guess(&heap->tracing, address) != address || !tracing_mark(&heap->tracing, address))
            continue;
        go_goroutine_read(go, address, &tasks->goroutine);
        /* Damaged records may all name one vast stack. */
        if (!tracing_may_read(&heap->tracing, 4 * tasks->goroutine.frames.count))
            break;
        add_member(tasks);
    }
    settle_groups(tasks);
    return tasks;
}

void go_tasks_destroy(struct go_tasks *tasks)
{
    go_frame_reader_destroy(tasks->reader);
    VECTOR_DEINIT(&tasks->goroutine.frames);
    VECTOR_DEINIT(&tasks->members);
    VECTOR_DEINIT(&tasks->groups);
    map_deinit(&tasks->group_numbers);
    map_deinit(&tasks->stack_numbers);
    free(tasks);
}

uint64_t go_tasks_count(const struct go_tasks *tasks, uint64_t *incomplete)
{
    *incomplete = tasks->incomplete;
    return tasks->members.count;
}

struct census {
    struct map holders; /* from an object to the index of its one goroutine, or to SHARED */
    uint32_t index;
};

#define SHARED (MAP_ABSENT - 1)

static void count_holder(void *context, uint32_t label, uint64_t address, uint64_t target,
                         bool is_native)
{
    struct census *census = context;
    uint32_t known = map_get(&census->holders, target);
    (void)label;
    (void)address;
    if (!is_native)
        map_put(&census->holders, target,
                known == MAP_ABSENT || known == census->index ? census->index : SHARED);
}

void go_hold_back_for_crowds(struct go_tasks *tasks)
{
    struct tracing *tracing = &tasks->heap->tracing;
    struct census census = {0};
    bool has_crowd = false;
    VECTOR_EACH (group, &tasks->groups)
        has_crowd |= group->is_by_line && group->count >= LARGE_CROWD;
    tracing->observer = count_holder;
    tracing->observer_context = &census;
    for (; has_crowd && census.index < tasks->members.count; census.index++) {
        go_goroutine_read(tasks->heap->go, tasks->members.items[census.index].record,
                          &tasks->goroutine);
        go_follow_frames(tasks->reader, &tasks->goroutine);
    }
    tracing->observer = NULL;
    for (size_t i = 0; i < census.holders.capacity; i++) {
        struct map_slot *slot = &census.holders.slots[i];
        const struct group *group =
            slot->used && slot->value != SHARED
                ? &tasks->groups.items[tasks->members.items[slot->value].by_line]
                : NULL;
        slot->value = group && group->is_by_line && group->count >= LARGE_CROWD &&
                      tracing_mark(tracing, slot->key);
    }
    tasks->heap->held_back = census.holders;
}

static void begin_root(struct go_tasks *tasks, const struct group *group)
{
    struct go_heap *heap = tasks->heap;
    if (group->rank == GO_RUNTIME_GOROUTINES) {
        tracing_begin_root(&heap->tracing, MANAGED_RUNTIME, GO_RUNTIME_ROOT);
        return;
    }
    const char *function = group->rank == GO_MAIN_GOROUTINE ? "main.main" : group->source->function;
    AUTO_FREE char *place = go_source_describe(group->source);
    AUTO_FREE char *name = group->is_by_line ? concat("goroutines waiting in ", place, NULL)
                                             : concat("goroutine ", function, NULL);
    tracing_begin_root(&heap->tracing, MANAGED_THREAD, name);
    if (group->count > 1 && strcmp(group->reason, "running") != 0)
        go_note_container(heap, group->count, go_advise_on_wait(group->reason, function));
}

static const char *describe(struct go_tasks *tasks, const struct go_source *source)
{
    AUTO_FREE char *text = source ? go_source_describe(source) : NULL;
    return names_keep(&tasks->heap->tracing.base.labels, text);
}

static struct managed_tasks describe_stack(struct go_tasks *tasks, const char *reason)
{
    struct go_state *go = tasks->heap->go;
    const struct go_goroutine *goroutine = &tasks->goroutine;
    const struct go_site *creator =
        go_site_at(&go->functions, go_read(go, goroutine->record, G_CREATOR) - 1);
    const struct go_source *source = creator ? &creator->sources.items[0] : NULL;
    struct managed_tasks out = {
        .wait = reason,
        .place = describe(tasks, find_places(goroutine).best),
        .creator = describe(tasks, source && source->origin != GO_RUNTIME ? source : NULL),
        .stack.cut = goroutine->is_complete ? NULL : "the runtime's tables do not give the caller"};
    for (size_t i = 0; i < MIN(goroutine->frames.count, UNWINDER_MAX_FRAMES + 1); i++)
        go_frame_append(&goroutine->frames.items[i], &out.stack);
    unwinder_limit(&out.stack);
    tasks->kept_frames += out.stack.frames.count;
    return out;
}

static void add_task(struct go_tasks *tasks, uint32_t root)
{
    struct managed_heap *base = &tasks->heap->tracing.base;
    const struct go_goroutine *goroutine = &tasks->goroutine;
    const char *reason = find_reason(tasks);
    uint64_t key =
        root + (uintptr_t)reason + (go_read(tasks->heap->go, goroutine->record, G_CREATOR) << 20);
    VECTOR_EACH (frame, &goroutine->frames) {
        key = (key ^ frame->pc) * UINT64_C(0x9e3779b97f4a7c15);
        key ^= key >> 32;
    }
    bool is_left_out = map_get(&tasks->stack_numbers, key) == MAP_ABSENT &&
                       (base->tasks.count >= MAX_STACKS || tasks->kept_frames >= MAX_KEPT_FRAMES);
    key = is_left_out ? ~(uint64_t)root : key;
    if (map_get(&tasks->stack_numbers, key) == MAP_ABSENT) {
        map_put(&tasks->stack_numbers, key, (uint32_t)base->tasks.count);
        VECTOR_PUSH(&base->tasks,
                    is_left_out
                        ? (struct managed_tasks){.stack.cut = "there are too many different "
                                                              "stacks to keep them all"}
                        : describe_stack(tasks, reason));
    }
    struct managed_tasks *group = &base->tasks.items[map_get(&tasks->stack_numbers, key)];
    group->root = root;
    group->count++;
    group->stack_bytes += range_size(goroutine->stack);
    if (goroutine->status != GO_RUNNABLE)
        group->longest_wait =
            MAX(group->longest_wait, go_wait_time(&tasks->waits, goroutine->record));
}

void go_mark_goroutines(struct go_tasks *tasks, enum go_task_rank rank)
{
    struct go_heap *heap = tasks->heap;
    struct tracing *tracing = &heap->tracing;
    const struct go_goroutine *goroutine = &tasks->goroutine;
    const struct group *last = NULL;
    VECTOR_EACH (member, &tasks->members) {
        const struct group *group = &tasks->groups.items[member->by_line];
        if (group->rank != rank)
            continue;
        if (group != last) {
            tracing_search(tracing);
            begin_root(tasks, last = group);
        }
        go_goroutine_read(heap->go, member->record, &tasks->goroutine);
        if (!tracing_may_read(tracing, range_size(goroutine->stack) / 4096))
            continue;
        if (rank != GO_RUNTIME_GOROUTINES && goroutine->status != GO_RUNNING)
            add_task(tasks, tracing_step(tracing));
        /* A goroutine that C has started for a call into Go has a stack in the heap too. */
        if (range_list_overlap(&heap->go->spans->other, goroutine->stack))
            tracing_count(tracing, tasks->stack_type, goroutine->stack, PLACE_HEAP);
        if (goroutine->frames.count >= DEEP)
            go_note_container(heap, goroutine->frames.count,
                              "look for a recursion that does not end. `threads` shows the stack.");
        go_follow_frames(tasks->reader, goroutine);
        tracing_release(tracing, tasks->record_label, member->record);
    }
    tracing_search(tracing);
}

void go_mark_ended_goroutines(struct go_tasks *tasks)
{
    struct go_heap *heap = tasks->heap;
    struct go_state *go = heap->go;
    tracing_begin_root(&heap->tracing, MANAGED_STATIC, "the records of goroutines that have ended");
    go_note_container(heap, UINT32_MAX,
                      "limit how many goroutines exist at once. The runtime keeps a record for "
                      "each one that there was at the peak. It reuses them, but never frees them.");
    for (uint64_t i = 0; i < go_goroutine_count(go) && tracing_may_read(&heap->tracing, 8); i++) {
        uint64_t address = go_goroutine_at(go, i);
        if (go_goroutine_status(go, address) == GO_DEAD &&
            go_guess(&heap->tracing, address) == address)
            tracing_follow(&heap->tracing, tasks->record_label, 0, address);
    }
    tracing_search(&heap->tracing);
}
