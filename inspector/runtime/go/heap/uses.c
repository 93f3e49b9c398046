#include "inspector/runtime/go/heap/uses.h"

#include "inspector/runtime/go/program/references.h"
#include "symbols/symbols.h"

/* The code that passes a type to the allocator or to a map is this close to the rest. */
enum { NEARBY_BYTES = 96, NEARBY_MAP_BYTES = 24 };

struct go_uses {
    VECTOR(struct go_use) list;
    struct map by_address;
    number_list closure_types;
    struct map by_closure;
};

struct reading {
    struct go_heap *heap;
    struct go_function function;
    go_reference_list references;
    const char *name; /* NULL until it is needed */
    enum go_origin origin;
};

bool go_has_symbols(const struct go_module *module)
{
    return !symbols_are_stripped((struct symbols_origin[]){symbols_origin(module->module)}) &&
           symbols_at(module->module,
                      module->data[1].range.start + range_size(module->data[1].range) / 2);
}

static bool is_type_reference(const struct reading *reading, const struct go_reference *reference)
{
    return reference->access == GO_TAKES_ADDRESS && reference->target % 8 == 0 &&
           range_contains(reading->function.module->types, reference->target);
}

/* A map is read just before or after its type is named. A new object or a larger array is written
 * some time after. */
static uint64_t find_type_near(const struct reading *reading, const struct go_reference *reference)
{
    const go_reference_list *all = &reading->references;
    struct go_types *types = &reading->heap->go->types;
    const struct go_reference *before = reference - 1, *after = reference + 1;
    if (reference->access == GO_READS) {
        const struct go_reference *sides[] = {reference > all->items ? before : NULL,
                                              after < all->items + all->count ? after : NULL};
        for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
            const struct go_type *type =
                sides[i] && is_type_reference(reading, sides[i]) &&
                        sides[i]->pc - reference->pc + NEARBY_MAP_BYTES <= 2UL * NEARBY_MAP_BYTES
                    ? go_type_at(types, sides[i]->target)
                    : NULL;
            if (type && type->kind == GO_MAP)
                return type->descriptor;
        }
        return 0;
    }
    for (size_t i = (size_t)(reference - all->items);
         reference->access == GO_WRITES && i-- > 0 &&
         reference->pc - all->items[i].pc <= NEARBY_BYTES;)
        if (is_type_reference(reading, &all->items[i]))
            return go_type_at(types, all->items[i].target) ? all->items[i].target : 0;
    return 0;
}

/* The majority wins, if there is one. */
static void vote(struct go_use *use, uint64_t descriptor)
{
    if (!descriptor)
        return;
    use->descriptor = use->votes ? use->descriptor : descriptor;
    use->votes += use->descriptor == descriptor ? 1 : UINT32_MAX;
}

/* A program may use a library's globals, but never the other way round. */
static void add_use(struct reading *reading, const struct go_reference *reference)
{
    struct go_uses *uses = reading->heap->uses;
    struct go_program *program = &reading->heap->go->program;
    uint64_t address = align_down(reference->target, 8);
    if (!reading->name) {
        reading->name = go_function_name(program, &reading->function);
        reading->origin = go_origin_of(program, reading->name);
    }
    uint32_t number = map_get(&uses->by_address, address);
    if (number == MAP_ABSENT) {
        map_put(&uses->by_address, address, number = (uint32_t)uses->list.count);
        VECTOR_PUSH(&uses->list, (struct go_use){.address = address});
    }
    struct go_use *use = &uses->list.items[number];
    if (reading->origin == GO_RUNTIME || use->origin == GO_RUNTIME) {
        use->origin = GO_RUNTIME;
        return;
    }
    uint64_t descriptor = find_type_near(reading, reference);
    vote(use, descriptor);
    use->origin = MAX(use->origin, reading->origin);
    bool is_initializer = ends_with(reading->name, ".init") || strstr(reading->name, ".map.init.");
    if (is_initializer) {
        use->declaration =
            reference->access == GO_WRITES && !use->declaration ? reference->pc : use->declaration;
        if (reference->access == GO_WRITES)
            return;
    }
    int rank = 1 + 8 * (int)reading->origin + 4 * !is_initializer +
               (descriptor ? 2 : reference->access == GO_WRITES);
    use->user = rank > use->user_rank ? reference->pc : use->user;
    use->user_rank = MAX(rank, use->user_rank);
}

/* A closure is allocated with its type, and then gets the address of its code. */
static void add_closure(struct reading *reading, const struct go_reference *reference)
{
    struct go_uses *uses = reading->heap->uses;
    if (reference == reading->references.items || !is_type_reference(reading, reference - 1) ||
        reference->pc - reference[-1].pc > NEARBY_BYTES)
        return;
    map_put(&uses->by_closure, reference->target, (uint32_t)uses->closure_types.count);
    VECTOR_PUSH(&uses->closure_types, reference[-1].target);
}

static void read_module(struct go_heap *heap, const struct go_module *module)
{
    struct reading reading = {.heap = heap};
    bool needs_globals = !go_has_symbols(module);
    for (uint64_t i = 0, end = 0; i < module->function_count; i++) {
        reading.function = go_function_numbered(&heap->go->program, module, i);
        reading.name = NULL;
        if (reading.function.code.start < end)
            break;
        end = reading.function.code.end;
        go_references_find(&heap->go->program, &reading.function, &reading.references);
        VECTOR_EACH (reference, &reading.references) {
            if (range_contains(module->text, reference->target))
                add_closure(&reading, reference);
            else if (needs_globals && (range_contains(module->data[0].range, reference->target) ||
                                       range_contains(module->data[1].range, reference->target)))
                add_use(&reading, reference);
        }
    }
    VECTOR_DEINIT(&reading.references);
}

static struct go_uses *get_uses(struct go_heap *heap)
{
    if (!heap->uses) {
        heap->uses = xcalloc(1, sizeof *heap->uses);
        VECTOR_EACH (module, &heap->go->program.modules)
            read_module(heap, module);
    }
    return heap->uses;
}

const struct go_use *go_find_use(struct go_heap *heap, uint64_t address)
{
    const struct go_uses *uses = get_uses(heap);
    uint32_t number = map_get(&uses->by_address, address);
    return number == MAP_ABSENT ? NULL : &uses->list.items[number];
}

struct go_type *go_find_captured(struct go_heap *heap, uint64_t code)
{
    struct go_state *go = heap->go;
    /* From Go 1.23, the DWARF has the names that the descriptors have lost in 1.21. */
    struct go_type *type =
        go->program.release >= 23
            ? go_type_of_closure(&go->types, go_module_of_code(&go->program, code), code)
            : NULL;
    if (type)
        return type;
    const struct go_uses *uses = get_uses(heap);
    uint32_t number = map_get(&uses->by_closure, code);
    type = number == MAP_ABSENT ? NULL : go_type_at(&go->types, uses->closure_types.items[number]);
    return go_type_field(&go->types, type, "F") || go_type_field(&go->types, type, ".F") ? type
                                                                                         : NULL;
}

void go_uses_destroy(struct go_uses *uses)
{
    if (!uses)
        return;
    VECTOR_DEINIT(&uses->list);
    VECTOR_DEINIT(&uses->closure_types);
    map_deinit(&uses->by_address);
    map_deinit(&uses->by_closure);
    free(uses);
}
