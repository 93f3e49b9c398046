#include "inspector/runtime/hotspot/heap/marking/loaders.h"

#include "base/text.h"
#include "inspector/runtime/hotspot/class_names.h"
#include "symbols/hotspot/method.h"
#include "unwind/unwinder.h"

static const struct loader *loader_at(const struct marking *marking, uint64_t number)
{
    return &marking->holders->loaders.list.items[number];
}

/* Keeps the search out of an object that it has not reached yet. Returns whether it has done so. */
static bool hold_back(struct marking *marking, uint64_t object)
{
    return !marking_is_marked(marking, object) && marking_exclude(marking, object);
}

static void reach_own_objects(struct marking *marking, uint32_t number, uint32_t edge)
{
    uint64_t object = marking_follow(marking, loader_at(marking, number)->object);
    if (marking->loaders->marks[number].is_held_back)
        marking_enqueue(marking, (struct marked){object / 8, false, edge});
    else
        marking_reach(marking, object, edge);
    number_list handles = {0};
    loaders_list_handles(&marking->holders->loaders, loader_at(marking, number), &handles);
    VECTOR_EACH (handle, &handles)
        marking_reach(marking, *handle, edge);
    VECTOR_DEINIT(&handles);
}

static void note_in_use(struct marking *marking, uint32_t number)
{
    marking->loaders->marks[number].state = LOADER_IN_USE;
    VECTOR_PUSH(&marking->loaders->unfinished, number);
    /* A Class lives as long as its loader, so a field that refers to it is no owner of its parts.
     */
    VECTOR_EACH (class, &loader_at(marking, number)->classes) {
        uint64_t mirror = marking_mirror_of(marking, *class);
        if (hold_back(marking, mirror))
            VECTOR_PUSH(&marking->loaders->mirrors, mirror);
    }
}

static void use(struct marking *marking, uint32_t number)
{
    note_in_use(marking, number);
    marking_reach_statics(marking, &loader_at(marking, number)->classes, 0, 0);
}

/* Reaches all that a loader keeps from its own step. */
static void charge(struct marking *marking, uint32_t number)
{
    const struct loader_mark *mark = &marking->loaders->marks[number];
    const struct loader *loader = loader_at(marking, number);
    uint32_t edge = groups_add_edge(&marking->groups, mark->step, mark->group);
    marking_reach_statics(marking, &loader->classes, mark->step, mark->group);
    marking_reach_constants(marking, &loader->classes, edge);
    reach_own_objects(marking, number, edge);
}

/* Returns the mark of a suspect that now counts for STEP, and so needs its label. */
static struct loader_mark *reach(struct marking *marking, uint32_t number, uint32_t step,
                                 uint32_t group)
{
    struct marking_loaders *loaders = marking->loaders;
    struct loader_mark *mark = &loaders->marks[number];
    const struct managed_step *steps = marking->holders->base.steps.items;
    bool is_of_frame = loaders->is_in_frames && steps[step].kind == MANAGED_THREAD &&
                       !ends_with(steps[step].label, ".contextClassLoader");
    if (mark->state == LOADER_WAITING && mark->is_of_frame && !is_of_frame) {
        *mark = (struct loader_mark){LOADER_WAITING, .step = step, .group = group,
                                     .is_held_back = mark->is_held_back};
        return mark;
    }
    if (mark->state == LOADER_WAITING && !mark->second_root && !is_of_frame &&
        steps[step].root != steps[mark->step].root)
        mark->second_root = steps[step].root;
    if (mark->state != LOADER_UNREACHED)
        return NULL;
    suspects_note_alive(&loaders->suspects, number);
    if (!suspects_include(&loaders->suspects, number)) {
        use(marking, number);
        return NULL;
    }
    *mark = (struct loader_mark){LOADER_WAITING, .step = step, .group = group,
                                 .is_of_frame = is_of_frame};
    VECTOR_PUSH(&loaders->waiting, number);
    return mark;
}

static void set_label(struct marking *marking, struct loader_mark *mark, const char *prefix,
                      const char *class)
{
    AUTO_FREE char *label = format_text("%s%.*s", prefix, class_names_stable_length(class), class);
    mark->label = names_keep(&marking->holders->base.labels, label);
}

void marking_loaders_visit(struct marking *marking, uint64_t object, const struct shape *shape,
                           uint32_t group)
{
    const struct holders *holders = marking->holders;
    uint32_t step = marking->groups.list.items[group].step;
    struct loader_mark *mark = reach(marking, shape->loader, step, group);
    if (mark)
        set_label(marking, mark, "class loader of ", shape->source_name);
    uint32_t number = shape->is_mirror
                          ? loaders_find(&holders->loaders, classes_of_mirror(holders->jvm, object))
                      : shape->is_loader ? map_get(&marking->loaders->by_object, object)
                                         : MAP_ABSENT;
    if (number == MAP_ABSENT || !(mark = reach(marking, number, step, group)))
        return;
    const struct loader *loader = loader_at(marking, number);
    set_label(marking, mark, "classes of ", loaders_type(&holders->loaders, loader));
    /* Otherwise the path would go on from this Class to its loader and all the others. */
    mark->is_held_back |=
        !loader->is_for_one_class && hold_back(marking, marking_follow(marking, loader->object));
}

/* The sooner the static fields of an application are marked, the less can other roots take. */
static void use_context_loaders(struct marking *marking, class_list *classes)
{
    struct marking_loaders *loaders = marking->loaders;
    const struct jvm *jvm = marking->holders->jvm;
    uint32_t offset = 0;
    VECTOR_EACH (thread, &jvm->threads) {
        uint64_t object = marking_follow(marking, thread->object);
        const struct shape *shape = object % 8 ? NULL : marking_shape_of(marking, object);
        if (shape && !offset)
            offset = classes_find_field(jvm, shape->class, "contextClassLoader");
        uint32_t number = shape && offset && offset % jvm_reference_size(jvm) == 0
                              ? map_get(&loaders->by_object, marking_read(marking, object + offset))
                              : MAP_ABSENT;
        if (number == MAP_ABSENT || loaders->marks[number].state != LOADER_UNREACHED ||
            suspects_include(&loaders->suspects, number))
            continue;
        suspects_note_alive(&loaders->suspects, number);
        note_in_use(marking, number);
        VECTOR_EACH (class, &loader_at(marking, number)->classes)
            VECTOR_PUSH(classes, *class);
    }
}

void marking_loaders_begin(struct marking *marking)
{
    const struct loaders *all = &marking->holders->loaders;
    struct marking_loaders *loaders = marking->loaders = xcalloc(1, sizeof *loaders);
    loaders->marks = xcalloc(all->list.count, sizeof *loaders->marks);
    suspects_init(&loaders->suspects, all);
    for (uint32_t i = 1; i < all->list.count; i++)
        if (!all->list.items[i].is_for_one_class)
            map_put(&loaders->by_object, marking_follow(marking, all->list.items[i].object), i);
    note_in_use(marking, LOADERS_BUILTIN);
    class_list classes = {0};
    VECTOR_EACH (class, &all->list.items[LOADERS_BUILTIN].classes)
        VECTOR_PUSH(&classes, *class);
    use_context_loaders(marking, &classes);
    marking_reach_statics(marking, &classes, 0, 0);
    VECTOR_DEINIT(&classes);
}

void marking_loaders_destroy(struct marking_loaders *loaders)
{
    if (!loaders)
        return;
    free(loaders->marks);
    suspects_deinit(&loaders->suspects);
    map_deinit(&loaders->by_object);
    VECTOR_DEINIT(&loaders->mirrors);
    VECTOR_DEINIT(&loaders->waiting);
    VECTOR_DEINIT(&loaders->unfinished);
    free(loaders);
}

static bool is_any_unreached(const struct marking *marking)
{
    const struct loaders *all = &marking->holders->loaders;
    for (size_t i = 1; i < all->list.count; i++)
        if (marking->loaders->marks[i].state == LOADER_UNREACHED &&
            all->list.items[i].classes.count && !loaders_is_internal(all, &all->list.items[i]))
            return true;
    return false;
}

static void reach_frames(struct marking *marking, const struct stack *stack, const char *thread)
{
    struct holders *holders = marking->holders;
    VECTOR_EACH (frame, &stack->frames) {
        struct hotspot_method method;
        if (!frame->method || !hotspot_read_method(&holders->jvm->vm, frame->method, &method))
            continue;
        uint32_t number = loaders_find(&holders->loaders, method.holder);
        if (marking->loaders->marks[number].state != LOADER_UNREACHED)
            continue;
        AUTO_FREE char *pattern = text_pattern(thread);
        AUTO_FREE char *class = classes_name(holders->jvm, method.holder);
        uint32_t root =
            holders_root(holders, MANAGED_THREAD, concat("Java thread ", pattern, NULL));
        struct loader_mark *mark = reach(marking, number, root, 0);
        if (mark)
            set_label(marking, mark, "class loader of the running code of ", class ? class : "?");
    }
}

/* A compiled frame of a static method has no reference to its class. */
static void reach_running(struct marking *marking)
{
    const struct jvm *jvm = marking->holders->jvm;
    if (!jvm->base.has_stacks || !is_any_unreached(marking))
        return;
    /* The unwinder only adds to what the modules have cached. */
    struct unwinder *unwinder =
        unwinder_create(jvm->vm.memory, (module_list *)&jvm->snapshot->modules, &jvm->vm,
                        jvm->snapshot->reader_tid);
    struct stack stack = {0};
    for (size_t i = 0; i < jvm->threads.count; i++) {
        const struct thread_area *area = &marking->holders->threads->items[i];
        if (!jvm->threads.items[i].record)
            continue;
        unwinder_walk(unwinder, &area->thread->registers, jvm->threads.items[i].record, &stack);
        reach_frames(marking, &stack, area->name);
    }
    VECTOR_DEINIT(&stack.frames);
    unwinder_destroy(unwinder);
}

void marking_loaders_reach_running(struct marking *marking)
{
    reach_running(marking);
    marking_visit_queued(marking);
}

static void judge(struct marking *marking, uint32_t number, bool is_soft)
{
    struct loader_mark *mark = &marking->loaders->marks[number];
    mark->suspicion = suspects_judge(&marking->loaders->suspects, number);
    if (!mark->suspicion) {
        use(marking, number);
        return;
    }
    mark->state = LOADER_PINNED;
    mark->is_soft = is_soft;
    mark->step = holders_named_step(marking->holders, mark->step, xstrdup(mark->label));
    charge(marking, number);
}

void marking_loaders_settle(struct marking *marking, bool is_soft)
{
    struct marking_loaders *loaders = marking->loaders;
    marking_visit_queued(marking);
    while ((loaders->unfinished.count || loaders->waiting.count) && !marking->error) {
        uint32_t root = marking_add_root(marking, MANAGED_RUNTIME, xstrdup("Java classes"));
        VECTOR_EACH (number, &loaders->unfinished) {
            marking_reach_constants(marking, &loader_at(marking, *number)->classes, root);
            reach_own_objects(marking, (uint32_t)*number, root);
        }
        VECTOR_EACH (mirror, &loaders->mirrors)
            marking_enqueue(marking, (struct marked){*mirror / 8, false, root});
        loaders->mirrors.count = 0;
        /* The suspects come last, so that they get only what nothing else keeps. */
        bool is_their_turn = !loaders->unfinished.count;
        loaders->unfinished.count = 0;
        while (is_their_turn && loaders->waiting.count)
            judge(marking, (uint32_t)loaders->waiting.items[--loaders->waiting.count], is_soft);
        marking_visit_queued(marking);
    }
}

bool marking_loaders_reach_dead(struct marking *marking)
{
    struct marking_loaders *loaders = marking->loaders;
    uint32_t count = marking->count;
    for (uint32_t i = 1; i < marking->holders->loaders.list.count; i++) {
        const struct loader *loader = loader_at(marking, i);
        if (loaders->marks[i].state != LOADER_UNREACHED || !loader->classes.count)
            continue;
        /* A concurrent collector may have freed some of their objects already. */
        marking->is_guessing = true;
        loaders->marks[i] = (struct loader_mark){
            LOADER_DEAD, .step = holders_root(marking->holders, MANAGED_GARBAGE,
                                              xstrdup("Java class loaders (garbage)"))};
        charge(marking, i);
    }
    return marking->count > count;
}
