/*
 * Every function leads to its module's globals, and every instance to its class. So modules and
 * their classes are held back, and each of their variables is a root of its own. What is left of
 * them at the end is the imported code.
 */
#include "inspector/runtime/cpython/heap/roots.h"

#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/classes.h"
#include "inspector/runtime/cpython/heap/coroutines.h"
#include "inspector/runtime/cpython/heap/frames.h"
#include "inspector/runtime/cpython/heap/source.h"
#include "inspector/runtime/cpython/threads.h"

/* A module, a class, or the globals of code that is run with exec(). */
struct namespace
{
    uint64_t object, dict; /* either is 0 unless this has held it back */
    const char *name;
    enum code_origin origin;
};

struct rooting {
    struct python_heap *heap;
    const struct python *python;
    VECTOR(struct namespace) namespaces;
    python_frame_list frames; /* those that run; the outermost first */
    number_list tables, loops;
    struct names files; /* that modules were loaded from */
    number_list loads;  /* by the number of the file */
    number_list copies; /* the entries of sys.modules that are the program's data */
};

static uint64_t hold_back(struct python_heap *heap, uint64_t object)
{
    return object && tracing_mark(&heap->tracing, object) ? object : 0;
}

static void add_module(struct rooting *rooting, uint64_t module, uint64_t dict)
{
    struct python_heap *heap = rooting->heap;
    const struct python *python = rooting->python;
    if (!values_has_flag(python, dict, FLAG_DICT) || !hold_back(heap, dict))
        return;
    struct name name = values_name(python, values_lookup(python, dict, "__name__"));
    struct name file = values_name(python, values_lookup(python, dict, "__file__"));
    enum code_origin origin = !*file.text && (!module || strcmp(name.text, "__main__") == 0)
                                  ? CODE_OWN
                                  : heap->python->base.runtime->judge_file(file.text);
    if (module)
        source_add_module(heap, name.text, origin);
    VECTOR_PUSH(&rooting->namespaces,
                (struct namespace){hold_back(heap, module), dict,
                                   names_keep(&heap->tracing.base.labels,
                                              *name.text ? name.text : "(unnamed module)"),
                                   origin});
}

/* A program that loads one file under ever new names, or makes modules from text, uses sys.modules
 * as a map. The built-in modules have no file either. */
static bool is_copy(struct rooting *rooting, uint64_t module)
{
    enum { MAX_OF_ONE_FILE = 16, MAX_WITHOUT_FILE = 400 };
    const struct python *python = rooting->python;
    uint64_t dict = python_field(python, module, MODULE_DICT);
    if (tracing_is_marked(&rooting->heap->tracing, dict))
        return false;
    struct name file = values_name(python, values_lookup(python, dict, "__file__"));
    uint32_t number = names_intern(&rooting->files, file.text);
    if (number == rooting->loads.count)
        VECTOR_PUSH(&rooting->loads, 0);
    return ++rooting->loads.items[number] > (*file.text ? MAX_OF_ONE_FILE : MAX_WITHOUT_FILE);
}

/* A module goes to the end of sys.modules when its import is done. So the one that defines a
 * variable comes before those that import it, except for __main__. */
static void add_modules(struct rooting *rooting, uint64_t table)
{
    const struct python *python = rooting->python;
    struct entries entries = values_dict_entries(python, table);
    uint64_t main = values_lookup(python, table, "__main__");
    if (!entries.count || !tracing_may_read(&rooting->heap->tracing, entries.count))
        return;
    rooting->loads.count = 0;
    while (rooting->loads.count < rooting->files.list.count)
        VECTOR_PUSH(&rooting->loads, 0);
    VECTOR_PUSH(&rooting->tables, hold_back(rooting->heap, table));
    for (uint64_t i = 0; i <= entries.count; i++) {
        uint64_t module =
            i < entries.count ? python_word(python, entries_value(&entries, i)) : main;
        /* A class is read only when the origins of all modules are known. */
        uint64_t type = python_type_of(python, module);
        for (int depth = 0; depth < 8 && type && type != rooting->heap->module_type; depth++)
            type = python_field(python, type, TYPE_BASE);
        if (type != rooting->heap->module_type || (module == main && i < entries.count))
            continue;
        if (module != main && is_copy(rooting, module))
            VECTOR_PUSH(&rooting->copies, entries_value(&entries, i));
        else
            add_module(rooting, module, python_field(python, module, MODULE_DICT));
    }
}

/* This appends to the list that it goes through, and so finds nested classes too. */
static void add_classes(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    const struct python *python = rooting->python;
    for (size_t done = 0; done < rooting->namespaces.count; done++) {
        struct entries entries = values_dict_entries(python, rooting->namespaces.items[done].dict);
        for (uint64_t i = 0; i < entries.count && tracing_may_read(&heap->tracing, 1); i++) {
            uint64_t type = python_word(python, entries_value(&entries, i));
            const struct python_class *class =
                values_has_flag(python, type, FLAG_TYPE) ? classes_find(heap, type) : NULL;
            if (class && hold_back(heap, type))
                VECTOR_PUSH(
                    &rooting->namespaces,
                    (struct namespace){type, hold_back(heap, python_field(python, type, TYPE_DICT)),
                                       class->traced->name, class->origin});
        }
    }
}

/* Nearly every task and future leads to its event loop, which leads to all the others. */
static void hold_back_loop(struct rooting *rooting, uint64_t object)
{
    const struct python_class *class = blocks_class(rooting->heap, object);
    if (class && class->is_event_loop && hold_back(rooting->heap, object))
        VECTOR_PUSH(&rooting->loops, object);
}

static void add_running_frames(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    const struct python *python = rooting->python;
    python_frame_list frames = {0};
    VECTOR_EACH (state, &python->states) {
        frames.count = 0;
        python_list_frames(python, state->address, &frames);
        if (!tracing_may_read(&heap->tracing, 8 * frames.count))
            break;
        for (size_t i = frames.count; i--;) {
            const struct cpython_frame *frame = &frames.items[i];
            VECTOR_PUSH(&rooting->frames, *frame);
            map_put(&heap->running_frames, frame->address, 0);
            add_module(rooting, 0, frames_globals(heap, frame->address));
            if (source_origin_of_code(heap, frame->code) == CODE_OWN ||
                !source_count_variables(heap, frame->code))
                continue;
            uint64_t self =
                cpython_untag(python_word(python, frames_local(heap, frame->address, 0)));
            hold_back_loop(rooting, self);
            if (blocks_class(heap, self))
                hold_back_loop(rooting, values_attribute(python, self, "_loop"));
        }
    }
    VECTOR_DEINIT(&frames);
}

/* Whether the value is only code or a small constant, which needs no root of its own. */
static bool is_definition(struct python_heap *heap, const struct namespace *namespace,
                          uint64_t value)
{
    enum { SMALL = 1024, BOUND_OBJECT = 24 };
    const struct python *python = heap->python;
    const struct python_class *class = blocks_class(heap, value);
    if (!class || module_at(&python->snapshot->modules, value))
        return true;
    switch (class->form) {
    case FORM_MODULE:
    case FORM_TYPE:
        return tracing_is_marked(&heap->tracing, value);
    case FORM_DESCRIPTOR:
        return true;
    case FORM_BUILTIN_FUNCTION:
        value = python_field(python, value, BOUND_OBJECT);
        return !value || tracing_is_marked(&heap->tracing, value);
    case FORM_FUNCTION:
        return !frames_function_has_state(heap, value);
    case FORM_LEAF:
    case FORM_STRING:
        return namespace->origin != CODE_OWN &&
               (python_field(python, value, CPYTHON_OBJECT_SIZE) < SMALL ||
                (class->form == FORM_LEAF && !class->layout.item_size));
    default:
        return false;
    }
}

static bool describes_code(const char *name)
{
    static const char *const names[] = {"__doc__",      "__spec__",        "__loader__",
                                        "__builtins__", "__annotations__", "__dataclass_fields__",
                                        "__all__",      "__slots__",       "_abc_impl"};
    for (size_t i = 0; *name == '_' && i < ARRAY_SIZE(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* A module's own code is freed once it has run, and with it the proof that a name is in the source.
 * A few such names are normal. Many mean that the program uses the namespace as a map. */
static bool is_used_as_map(struct python_heap *heap, const struct namespace *namespace,
                           const struct entries *entries)
{
    enum { FEW = 64 };
    uint64_t unknown = 0;
    for (uint64_t i = 0; entries->count > FEW && i < entries->count && unknown <= FEW; i++)
        unknown +=
            !is_definition(heap, namespace, python_word(heap->python, entries_value(entries, i))) &&
            !source_has_name(heap, python_word(heap->python, entries_key(entries, i)));
    return unknown > FEW;
}

static void add_variables(struct python_heap *heap, const struct namespace *namespace)
{
    const struct python *python = heap->python;
    struct entries entries = values_dict_entries(python, namespace->dict);
    if (!tracing_may_read(&heap->tracing, entries.count))
        return;
    bool is_map = is_used_as_map(heap, namespace, &entries);
    uint32_t rest = 0;
    for (uint64_t i = 0; i < entries.count; i++) {
        uint64_t key = python_word(python, entries_key(&entries, i));
        if (is_definition(heap, namespace, python_word(python, entries_value(&entries, i))))
            continue;
        if (is_map ? source_has_name(heap, key) : source_may_have_name(heap, key)) {
            struct name name = values_name(python, key);
            if (describes_code(name.text))
                continue;
            AUTO_FREE char *root = concat(namespace->name, ".", name.text, NULL);
            tracing_begin_root(&heap->tracing, MANAGED_STATIC, root);
            follow_at(heap, LABEL_DIRECT, entries_value(&entries, i));
            continue;
        }
        if (!rest) {
            AUTO_FREE char *root = concat(namespace->name, ".__dict__", NULL);
            tracing_begin_root(&heap->tracing, MANAGED_STATIC, root);
            rest = heap->tracing.position;
        }
        heap->tracing.position = rest;
        follow_at(heap, heap->labels.key, entries_key(&entries, i));
        follow_at(heap, heap->labels.value, entries_value(&entries, i));
    }
}

static void search_namespaces(struct rooting *rooting, enum code_origin origin)
{
    VECTOR_EACH (namespace, &rooting->namespaces)
        if (namespace->origin == origin)
            add_variables(rooting->heap, namespace);
    tracing_search(&rooting->heap->tracing);
}

static void search_locals(struct rooting *rooting, enum code_origin origin)
{
    VECTOR_EACH (frame, &rooting->frames)
        if (source_origin_of_code(rooting->heap, frame->code) == origin)
            frames_add_roots(rooting->heap, frame->address,
                             "check what that function adds to it. A local lives until its "
                             "function returns, and `threads` shows the calls that are running.");
    tracing_search(&rooting->heap->tracing);
}

static void search_copies(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    tracing_begin_root(&heap->tracing, MANAGED_STATIC, "sys.modules")->advice =
        "look for code that loads or creates modules under ever new names, and remove each one "
        "from "
        "sys.modules when it is done.";
    VECTOR_EACH (entry, &rooting->copies)
        follow_at(heap, heap->labels.value, *entry);
    tracing_search(&heap->tracing);
}

static void search_contexts(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    tracing_begin_root(&heap->tracing, MANAGED_THREAD_LOCAL, "the context variables of threads");
    VECTOR_EACH (state, &rooting->python->states)
        follow_at(heap, LABEL_DIRECT, state->address + rooting->python->vm.layout.thread.context);
    tracing_search(&heap->tracing);
}

static void search_coroutines(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    number_list starts = {0};
    VECTOR_EACH (frame, &rooting->frames) {
        uint64_t count = source_count_variables(heap, frame->code);
        for (uint64_t i = 0; i < count && tracing_may_read(&heap->tracing, 1); i++) {
            uint64_t local =
                cpython_untag(python_word(heap->python, frames_local(heap, frame->address, i)));
            if (local && !tracing_is_marked(&heap->tracing, local))
                VECTOR_PUSH(&starts, local);
        }
    }
    VECTOR_EACH (loop, &rooting->loops)
        VECTOR_PUSH(&starts, *loop);
    heap->roots_waiting = true;
    tracing_begin_root(&heap->tracing, MANAGED_THREAD, "the program's waiting coroutines")->advice =
        "look for tasks that wait forever. Cancel them, or give them a timeout.";
    coroutines_follow_near(heap, &starts);
    VECTOR_DEINIT(&starts);
    tracing_search(&heap->tracing);
}

static void search_loops(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    tracing_begin_root(&heap->tracing, MANAGED_THREAD, "the asyncio event loop")->advice =
        "look for timers and tasks that are started and never end, or are never cancelled.";
    VECTOR_EACH (loop, &rooting->loops)
        tracing_release(&heap->tracing, LABEL_DIRECT, *loop);
    tracing_search(&heap->tracing);
}

void roots_begin_own(struct python_heap *heap, const char *part)
{
    struct tracing *tracing = &heap->tracing;
    tracing_begin_root(tracing, MANAGED_RUNTIME, tracing->instance->runtime->own_owner);
    tracing_descend(tracing,
                    tracing_label(tracing, (struct tracing_label){WAY_FIELD, .text = part}));
}

static void release(struct python_heap *heap, uint64_t object)
{
    if (object)
        tracing_release(&heap->tracing, heap->labels.internal, object);
}

static void search_code(struct rooting *rooting)
{
    struct python_heap *heap = rooting->heap;
    const struct python *python = rooting->python;
    VECTOR_EACH (namespace, &rooting->namespaces) {
        if (!namespace->object || values_has_flag(python, namespace->object, FLAG_TYPE) ||
            !python_field(python, namespace->object, MODULE_STATE))
            continue;
        AUTO_FREE char *name = concat("the native state of the module ", namespace->name, NULL);
        tracing_begin_root(&heap->tracing, MANAGED_HANDLE, name);
        release(heap, namespace->object);
        namespace->object = 0;
    }
    roots_begin_own(heap, "imported code");
    VECTOR_EACH (table, &rooting->tables)
        release(heap, *table);
    VECTOR_EACH (namespace, &rooting->namespaces) {
        release(heap, namespace->object);
        release(heap, namespace->dict);
    }
    tracing_search(&heap->tracing);
    tracing_begin_root(&heap->tracing, MANAGED_THREAD, "the frames that are running");
    VECTOR_EACH (frame, &rooting->frames)
        frames_follow_rest(heap, frame->address);
    tracing_search(&heap->tracing);
}

void roots_search_variables(struct python_heap *heap)
{
    struct rooting rooting = {heap, .python = heap->python};
    VECTOR_EACH (interpreter, &heap->python->interpreters)
        add_modules(&rooting, python_modules(heap->python, *interpreter));
    add_running_frames(&rooting);
    add_classes(&rooting);
    search_namespaces(&rooting, CODE_OWN);
    search_locals(&rooting, CODE_OWN);
    search_copies(&rooting);
    search_contexts(&rooting);
    search_coroutines(&rooting);
    search_namespaces(&rooting, CODE_DEPENDENCY);
    /* A framework's locals have the application, and the loop's paths to that say little. Without a
     * loop, they would only take what has a better name, such as the loggers. */
    if (rooting.loops.count)
        search_locals(&rooting, CODE_DEPENDENCY);
    search_loops(&rooting);
    search_namespaces(&rooting, CODE_STANDARD);
    if (!rooting.loops.count)
        search_locals(&rooting, CODE_DEPENDENCY);
    search_locals(&rooting, CODE_STANDARD);
    search_code(&rooting);
    VECTOR_DEINIT(&rooting.namespaces);
    VECTOR_DEINIT(&rooting.frames);
    VECTOR_DEINIT(&rooting.tables);
    VECTOR_DEINIT(&rooting.loops);
    VECTOR_DEINIT(&rooting.loads);
    VECTOR_DEINIT(&rooting.copies);
    names_deinit(&rooting.files);
}
