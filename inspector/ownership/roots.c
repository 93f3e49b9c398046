#include "inspector/ownership/roots.h"

#include "base/text.h"
#include "inspector/ownership/frames.h"
#include "inspector/ownership/globals.h"
#include "inspector/ownership/structures.h"
#include "inspector/target/modules.h"

uint32_t roots_add_owner(struct roots *roots, struct owner owner)
{
    const struct identity *identity = &owner.identity;
    AUTO_FREE char *key =
        format_text("%d %" PRIx64 " %" PRIx64 " %s/%s", identity->kind, identity->words.start,
                    identity->words.end, identity->module ? identity->module : "",
                    identity->name ? identity->name : "");
    uint32_t number = names_intern(&roots->keys, key);
    if (number == roots->owners.count) {
        owner.identity = identity_copy(identity);
        owner.name = identity_name(&owner.identity);
        VECTOR_PUSH(&roots->owners, owner);
    }
    return number;
}

static struct owner *add_root(struct roots *roots, struct owner owner, struct range range,
                              const struct thread *thread)
{
    uint32_t number = roots_add_owner(roots, owner);
    VECTOR_PUSH(&roots->list, (struct root){range, thread, .owner = number});
    return &roots->owners.items[number];
}

/* VARIABLE may be NULL. */
static void describe(struct roots *roots, struct root *root, const struct debug_variable *variable)
{
    if (!variable)
        return;
    root->variable = *variable;
    root->object = root->range;
    roots->owners.items[root->owner].variable = variable->name;
}

static void describe_last(struct roots *roots, const struct debug_variable *variable)
{
    describe(roots, &roots->list.items[roots->list.count - 1], variable);
}

struct module_roots {
    struct roots *roots;
    struct module *module;
    enum rank rank;
};

static void add_global(void *context, struct identity identity, struct range range)
{
    const struct module_roots *of = context;
    add_root(of->roots, (struct owner){identity, of->rank, "global", .module = of->module}, range,
             NULL);
}

/* Only the DWARF of a module whose globals hold something is read. */
static void describe_globals(struct roots *roots, const struct graph *graph)
{
    struct debug_info *info = graph->heap->snapshot->modules.debug_info;
    VECTOR_EACH (owner, &roots->owners)
        if (owner->identity.kind == IDENTITY_GLOBAL)
            debug_info_want(info, owner->module);
    debug_info_index(info);
    VECTOR_EACH (root, &roots->list) {
        struct owner *owner = &roots->owners.items[root->owner];
        if (owner->identity.kind != IDENTITY_GLOBAL)
            continue;
        describe(roots, root, debug_global_at(info, root->range.start));
        owner->is_structure = !owner->variable && structures_has_fields(graph, root->range);
    }
}

struct thread_roots {
    struct roots *roots;
    const struct thread *thread;
    range_list taken; /* from its stack */
};

static void add_frame_root(void *context, const struct frame_root *found)
{
    struct thread_roots *of = context;
    struct roots *roots = of->roots;
    const struct debug_local *local = found->local;
    struct owner owner = {
        {IDENTITY_FRAME, .name = found->function}, RANK_STACK, "stack", .module = found->module};
    if (local) {
        owner.identity =
            (struct identity){IDENTITY_LOCAL, found->function, .name = local->variable.name};
        owner.file = local->file;
        owner.line = local->line;
    } else if (!found->words) {
        VECTOR_PUSH(&of->taken, found->range);
    }
    add_root(roots, owner, found->range, of->thread);
    describe_last(roots, local ? &local->variable : NULL);
    struct root *root = VECTOR_LAST(&roots->list);
    root->depth = found->depth + 1;
    if (!found->words)
        return;
    root->object.start = ROOTS_COPIES + 8 * roots->copies.count;
    VECTOR_EACH (word, found->words)
        VECTOR_PUSH(&roots->copies, *word);
    root->object.end = ROOTS_COPIES + 8 * roots->copies.count;
}

/*
 * The program's own thread-locals are next to the thread pointer, so their symbols can be placed.
 */
static void add_named_locals(struct roots *roots, const struct graph *graph,
                             const struct thread_area *area, bool with_types)
{
    const struct snapshot *snapshot = graph->heap->snapshot;
    struct module *program = modules_executable(snapshot);
    if (!program || program->tls_size > range_size(stacks_variables(snapshot, area)))
        return;
    struct graph_reader reader = graph_reader_begin(graph);
    struct cursor cursor = {.snapshot = snapshot};
    struct graph_node node;
    uint64_t base = processor_locals_start(snapshot->processor, area->thread_pointer,
                                           program->tls_size, program->tls_alignment);
    struct range rest = {base, base + program->tls_size};
    for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
        if (!graph_find(&reader, value, &node))
            continue;
        const struct symbol *symbol = symbols_thread_local_at(program, at - base);
        if (!symbol || symbol->range.end > program->tls_size)
            continue;
        struct range range = {base + symbol->range.start, base + symbol->range.end};
        if (RANGE_OVERLAPS(&graph->heap->keys, range))
            continue;
        AUTO_FREE char *name = symbols_variable_name(program, symbol);
        /* Rust's thread_local! has its variable in scopes of its own, below the user's name. */
        char *inner = strstr(name, "::{");
        if (inner && (strstr(inner, "::__RUST_STD") || ends_with(inner, "::VAL")))
            *inner = '\0';
        add_root(roots,
                 (struct owner){{IDENTITY_THREAD_LOCAL, program->name, .name = name},
                                RANK_THREAD_LOCAL,
                                .root_kind = "thread-local"},
                 range, area->thread);
        if (with_types)
            describe_last(roots, debug_thread_local_at(snapshot->modules.debug_info, program,
                                                       symbol->range.start));
        rest.start = range.end;
    }
}

static void add_thread(struct roots *roots, const struct graph *graph,
                       const struct thread_area *area, const struct roots_request *request)
{
    const struct thread *thread = area->thread;
    AUTO_FREE char *pattern = thread ? text_pattern(area->name) : NULL;
    struct owner stack = {{IDENTITY_STACKS, .name = pattern}, RANK_STACK, .root_kind = "stack"};
    struct owner locals = {
        {IDENTITY_THREAD_LOCALS, .name = pattern}, RANK_THREAD_LOCAL, .root_kind = "thread-local"};
    if (area->inherited) {
        stack.identity.kind = IDENTITY_PARENTS_STACKS;
        add_root(roots, stack, area->stack, NULL);
        return;
    }
    if (!thread) {
        /* Its stack and thread-locals are dead. The C library still uses its record. */
        locals.identity.kind = IDENTITY_EXITED_RECORDS;
        add_root(roots, locals, stacks_record(graph->heap->snapshot, area), NULL);
        return;
    }
    if (range_size(area->locals)) {
        add_named_locals(roots, graph, area, request->with_types);
        range_list parts = {0};
        range_subtract(area->locals, &graph->heap->keys, &parts);
        VECTOR_EACH (part, &parts)
            add_root(roots, locals, *part, thread);
        VECTOR_DEINIT(&parts);
        uint32_t number = roots_add_owner(roots, locals);
        thread_group_add(&roots->owners.items[number].threads, area->name);
    }
    struct range live = stacks_live_part(graph->heap->snapshot, area);
    struct thread_roots frames = {roots, .thread = thread};
    size_t index = (size_t)(area - request->known->regions->threads->items);
    range_list rest = {0};
    if (index < request->stacks->count)
        frames_find_roots(graph, &request->stacks->items[index], live, add_frame_root, &frames);
    range_list_normalize(&frames.taken);
    range_subtract(live, &frames.taken, &rest);
    VECTOR_EACH (range, &rest)
        add_root(roots, stack, *range, thread);
    VECTOR_DEINIT(&rest);
    VECTOR_DEINIT(&frames.taken);
    thread_group_add(&add_root(roots, stack, (struct range){0}, thread)->threads, area->name);
}

static void add_runtime(struct roots *roots, const struct regions *regions, bool with_managed_heap)
{
    const struct runtime_instance *managed = regions->managed;
    const struct runtime *runtime = managed->runtime;
    const struct owner own = {
        {IDENTITY_MANAGED, .name = runtime->own_owner}, RANK_RUNTIME, .root_kind = runtime->key};
    const struct owner objects = {{IDENTITY_MANAGED, .name = runtime->objects_owner},
                                  RANK_MANAGED_HEAP,
                                  .root_kind = runtime->language_key};
    /* The runtime's own objects join this owner, even if it has no other root. */
    roots_add_owner(roots, own);
    VECTOR_EACH (region, &regions->list) {
        bool has_objects = memory_kind_has_objects(region->kind);
        if (region->role == ROLE_RUNTIME && (!has_objects || with_managed_heap) &&
            (!memory_kind_is_collectors(region->kind) || managed->collector_has_pointers))
            add_root(roots, has_objects ? objects : own, region->range, NULL);
    }
    range_list parts = {0};
    VECTOR_EACH (segment, &managed->module->segments)
        if (segment->writable && !runtime->shares_module)
            range_subtract(segment->pages, &regions->heap->metadata, &parts);
    VECTOR_EACH (part, &parts)
        add_root(roots, own, *part, NULL);
    VECTOR_DEINIT(&parts);
}

/* The memory between recorded blocks has older blocks, free ones and the allocator's records. */
static void add_unrecorded(struct roots *roots, const struct graph *graph,
                           const struct regions *regions)
{
    enum { SMALLEST_GAP = 16 };
    uint32_t owner = roots_add_owner(
        roots,
        (struct owner){{.kind = IDENTITY_UNRECORDED}, RANK_UNRECORDED, .root_kind = "mapping"});
    VECTOR_EACH (region, &regions->list) {
        struct range rest = region->role == ROLE_MAPPING && region->kind == KIND_ANONYMOUS
                                ? region->range
                                : (struct range){0};
        for (size_t i = RANGE_SEARCH(&graph->zones, rest.start); rest.start < rest.end; i++) {
            struct range next = i < graph->zones.count ? graph->zones.items[i].range
                                                       : (struct range){rest.end, rest.end};
            struct range gap = range_intersect(rest, (struct range){0, next.start});
            if (range_size(gap) >= SMALLEST_GAP)
                VECTOR_PUSH(&roots->list, (struct root){gap, NULL, .owner = owner});
            rest.start = next.end;
        }
    }
}

/*
 * Within a rank, the program comes before libraries and symbols before unnamed words. A function
 * comes before those that it has called, and its larger variables before the rest of its frame.
 */
static bool is_unnamed(const struct owner *owner)
{
    return owner->identity.kind == IDENTITY_UNNAMED_WORDS ||
           owner->identity.kind == IDENTITY_THREAD_LOCALS;
}

static int compare_roots(const void *left, const void *right, void *context)
{
    const struct root *left_root = left, *right_root = right;
    const struct owner *owners = context;
    const struct owner *first = &owners[left_root->owner], *second = &owners[right_root->owner];
    int order = COMPARE(first->rank, second->rank);
    if (!order)
        order = COMPARE(left_root->depth - 1, right_root->depth - 1);
    if (!order && left_root->depth)
        order = COMPARE(right_root->variable.type ? range_size(right_root->object) : 0,
                        left_root->variable.type ? range_size(left_root->object) : 0);
    if (!order && left_root->depth)
        order = COMPARE(first->line, second->line);
    if (!order && first->module && second->module)
        order = COMPARE(second->module->is_executable, first->module->is_executable);
    if (!order)
        order = COMPARE(is_unnamed(first), is_unnamed(second));
    if (!order)
        order = strcmp(first->name, second->name);
    return order ? order : range_compare(left, right);
}

void roots_init(struct roots *roots, const struct graph *graph, const struct roots_request *request)
{
    const struct known_blocks *known = request->known;
    const struct regions *regions = known->regions;
    const struct recording *recording = regions->recording;
    *roots = (struct roots){0};
    VECTOR_EACH (module, &graph->heap->snapshot->modules) {
        bool is_libc = module_is_libc_name(module->name) || starts_with(module->name, "ld-");
        if ((!regions->managed || module != regions->managed->module ||
             regions->managed->runtime->shares_module) &&
            !(recording && range_contains(module->range, recording->header.self)))
            globals_find(graph, module, add_global,
                         &(struct module_roots){roots, module, is_libc ? RANK_LIBC : RANK_GLOBAL});
    }
    if (request->with_types)
        describe_globals(roots, graph);
    if (regions->managed)
        add_runtime(roots, regions, request->with_managed_heap);
    if (graph->heap->snapshot->kernel_pointers.count)
        add_root(roots,
                 (struct owner){{.kind = IDENTITY_KERNEL}, RANK_KERNEL, .root_kind = "kernel"},
                 (struct range){0}, NULL);
    VECTOR_EACH (area, regions->threads)
        add_thread(roots, graph, area, request);
    if (roots->list.count)
        qsort_r(roots->list.items, roots->list.count, sizeof *roots->list.items, compare_roots,
                roots->owners.items);
    /* These come last by their rank, and are too many to sort. */
    if (known->has_recorded && recording->header.gaps)
        add_unrecorded(roots, graph, regions);
}

void roots_deinit(struct roots *roots)
{
    VECTOR_EACH (owner, &roots->owners) {
        identity_deinit(&owner->identity);
        free(owner->name);
    }
    VECTOR_DEINIT(&roots->owners);
    VECTOR_DEINIT(&roots->list);
    VECTOR_DEINIT(&roots->heap_nodes);
    VECTOR_DEINIT(&roots->copies);
    names_deinit(&roots->keys);
}
