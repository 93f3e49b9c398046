#include "inspector/runtime/go/roots/profile.h"

#include "inspector/runtime/go/heap/uses.h"
#include "inspector/runtime/go/program/references.h"
#include "symbols/symbols.h"

/* Without its symbol, MemProfileRate is the first initialized number that these functions read.
 * Each may have been inlined into the next. Go 1.19 sets it only when the program starts, so
 * there it is the first of the other numbers that is not 0. */
static uint64_t find_rate_variable(struct go_program *program)
{
    static const char *const readers[] = {"runtime.nextSample", "runtime.profilealloc"};
    const struct go_module *module = &program->modules.items[0];
    uint64_t found =
        go_has_symbols(module) ? symbols_lookup(module->module, "runtime.MemProfileRate") : 0;
    struct range numbers = program->release >= 20 ? module->plain_data : module->plain_bss;
    go_reference_list references = {0};
    struct go_function function;
    for (size_t i = 0; i < ARRAY_SIZE(readers) && !found; i++) {
        if (!go_function_named(program, readers[i], &function))
            continue;
        go_references_find(program, &function, &references);
        VECTOR_EACH (reference, &references)
            if (!found && reference->target % 8 == 0 &&
                range_contains(numbers, reference->target) &&
                (program->release >= 20 || go_word(program, reference->target)))
                found = reference->target;
    }
    VECTOR_DEINIT(&references);
    return found;
}

/* Each address stands for one function of the source, inlined or not. */
static struct stack read_stack(struct go_state *go, uint64_t bucket)
{
    enum { DEPTH = 40, ADDRESSES = 48, MAX_DEPTH = 1024, OLD_LIMIT = 32 };
    struct stack stack = {0};
    uint64_t depth = MIN(go_word(&go->program, bucket + DEPTH), MAX_DEPTH);
    const struct go_source *last = NULL;
    for (uint64_t i = 0; i < depth; i++) {
        uint64_t pc = go_word(&go->program, bucket + ADDRESSES + 8 * i);
        const struct go_site *site = go_site_at(&go->functions, pc - 1);
        last = site ? &site->sources.items[0] : NULL;
        /* The allocator's own frames say nothing. */
        if (last && (stack.frames.count || last->origin != GO_RUNTIME || i + 2 >= depth))
            VECTOR_PUSH(&stack.frames,
                        (struct frame){pc, .module = site->function.module->module,
                                       .is_return = true, .is_inlined = site->sources.count > 1,
                                       .bytecode = -1, .method = pc - 1});
    }
    if (depth >= OLD_LIMIT && last && strcmp(last->function, "runtime.goexit") != 0)
        stack.cut = "the profile keeps only the innermost frames";
    return stack;
}

/* The runtime has a bucket for each stack and size. */
static uint64_t hash_stack(const struct stack *stack)
{
    uint64_t hash = 0;
    VECTOR_EACH (frame, &stack->frames) {
        hash = (hash ^ frame->pc) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

void go_read_profile(struct go_heap *heap, const go_special_list *specials)
{
    enum { BUCKET_KIND = 16, OF_MEMORY = 1 };
    struct managed_profile *profile = &heap->tracing.base.profile;
    struct go_state *go = heap->go;
    CLEANUP(map_deinit) struct map by_bucket = {0}, by_hash = {0};
    uint64_t variable = find_rate_variable(&go->program),
             rate = variable ? go_heap_word(heap, variable) : 0;
    if (!rate || rate >> 40)
        return;
    profile->sample_bytes = rate;
    VECTOR_EACH (special, specials) {
        uint64_t bucket = go_heap_word(heap, special->data), start;
        const struct go_span *span = go_find_slot(go, special->object, &start);
        if (!span || special->kind != GO_SAMPLE ||
            go_heap_word(heap, bucket + BUCKET_KIND) != OF_MEMORY)
            continue;
        if (map_get(&by_bucket, bucket) == MAP_ABSENT) {
            struct stack stack = read_stack(go, bucket);
            uint64_t hash = hash_stack(&stack);
            if (map_get(&by_hash, hash) == MAP_ABSENT) {
                map_put(&by_hash, hash, (uint32_t)profile->stacks.count);
                VECTOR_PUSH(&profile->stacks, stack);
            } else {
                VECTOR_DEINIT(&stack.frames);
            }
            map_put(&by_bucket, bucket, map_get(&by_hash, hash));
        }
        map_put(&heap->sample_numbers, special->object, (uint32_t)profile->samples.count);
        VECTOR_PUSH(&profile->samples,
                    (struct managed_sample){{start, start + span->slot_bytes},
                                            .stack = map_get(&by_bucket, bucket)});
    }
}
