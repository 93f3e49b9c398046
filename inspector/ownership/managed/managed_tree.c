#include "inspector/ownership/managed/managed_tree.h"

#define NOTABLE_BYTES (16 * KIB)

static struct owner owner_of_root(const struct runtime *runtime, const struct managed_step *root)
{
    const char *const kinds[] = {[MANAGED_STATIC] = "static",
                                 [MANAGED_THREAD_LOCAL] = "thread-local",
                                 [MANAGED_HANDLE] = runtime->handles_key,
                                 [MANAGED_THREAD] = "stack",
                                 [MANAGED_RUNTIME] = runtime->language_key,
                                 [MANAGED_LOST] = "lost",
                                 [MANAGED_GARBAGE] = "awaiting-gc",
                                 [MANAGED_UNKNOWN] = runtime->language_key};
    /* Objects that were freed to malloc leave old pointers in the buffers that globals have. One of
     * those must not take a whole structure from the local that holds it. */
    bool is_like_global = runtime->has_objects_in_malloc &&
                          (root->kind == MANAGED_THREAD || root->kind == MANAGED_THREAD_LOCAL);
    enum rank rank = root->kind == MANAGED_STATIC || is_like_global ? RANK_GLOBAL
                     : root->kind == MANAGED_GARBAGE || root->kind == MANAGED_LOST
                         ? RANK_AWAITING_GC
                         : RANK_MANAGED;
    return (struct owner){{root->module ? IDENTITY_GLOBAL : IDENTITY_MANAGED, root->module,
                           .name = root->lasting_name ? root->lasting_name : root->label,
                           .shown = root->module ? NULL : root->label},
                          rank,
                          kinds[root->kind],
                          .is_managed = true,
                          .is_pool = root->is_of_pool,
                          .managed_root = root->kind};
}

static void choose_steps(struct claims *claims)
{
    const struct managed_heap *heap = claims->references->heap;
    while (claims->steps.count < heap->steps.count)
        VECTOR_PUSH(&claims->steps, (struct claim_step){0});
    AUTO_FREE uint64_t *below = xcalloc(heap->steps.count, sizeof *below);
    VECTOR_EACH (claim, &claims->list)
        below[claim->step] = NOTABLE_BYTES;
    VECTOR_EACH (part, &heap->pools.parts)
        below[part->step] = NOTABLE_BYTES;
    VECTOR_EACH (pin, &heap->pins)
        below[pin->step] += pin->loaders ? NOTABLE_BYTES : pin->metadata.bytes;
    for (size_t i = heap->steps.count - 1; i > 0; i--) {
        below[i] += heap->steps.items[i].bytes;
        below[heap->steps.items[i].parent] += below[i];
        claims->steps.items[i].is_kept =
            below[i] >= NOTABLE_BYTES ||
            (!heap->steps.items[i].parent && heap->steps.items[i].kind == MANAGED_LOST);
    }
}

void managed_tree_add_owners(struct claims *claims, struct roots *roots)
{
    const struct managed_step *steps = claims->references->heap->steps.items;
    const struct runtime *runtime = claims->references->regions->managed->runtime;
    AUTO_FREE char *label = format_text("small %s roots", runtime->language);
    /* Together they are a cost of the loaded code, and nothing that a user could act on. */
    struct owner of_small =
        owner_of_root(runtime, &(struct managed_step){label, .kind = MANAGED_RUNTIME});
    of_small.rank = RANK_RUNTIME;
    uint32_t small = roots_add_owner(roots, of_small);
    choose_steps(claims);
    for (size_t i = 1; i < claims->steps.count; i++) {
        struct owner owner = owner_of_root(runtime, &steps[i]);
        if (!steps[i].parent && strcmp(steps[i].label, runtime->own_owner) == 0)
            owner.rank = RANK_RUNTIME;
        /* After a scan, such a root at least names a class and a field. */
        if (steps[i].kind == MANAGED_UNKNOWN && !claims->references->has_scanned)
            owner.rank = RANK_OTHER_HEAP;
        claims->steps.items[i].owner = steps[i].parent ? claims->steps.items[steps[i].parent].owner
                                       : claims->steps.items[i].is_kept
                                           ? roots_add_owner(roots, owner)
                                           : small;
    }
}

void managed_tree_add_steps(struct claims *claims, struct path_tree *path_tree, struct types *types)
{
    const struct managed_step *steps = claims->references->heap->steps.items;
    for (size_t i = 1; i < claims->steps.count; i++) {
        struct claim_step *step = &claims->steps.items[i];
        step->path_step = steps[i].parent ? claims->steps.items[steps[i].parent].path_step
                                          : path_tree_root_of(step->owner);
        if (steps[i].parent && step->is_kept)
            step->path_step = path_tree_add_managed(
                path_tree, step->path_step, names_intern(&types->names, steps[i].label),
                steps[i].type ? names_intern(&types->names, steps[i].type) : TYPE_NONE);
        else if (steps[i].type && step->is_kept)
            path_tree->list.items[step->path_step].holder_type =
                names_intern(&types->names, steps[i].type);
        if (step->is_kept)
            path_tree->list.items[step->path_step].typed.objects = steps[i].objects;
        tally_add(&path_tree->list.items[step->path_step].own,
                  &(struct tally){.bytes = steps[i].bytes,
                                  .resident_bytes = steps[i].resident_bytes,
                                  .objects = steps[i].objects,
                                  .object_bytes = steps[i].bytes,
                                  .object_resident_bytes = steps[i].resident_bytes});
    }
}

static void take_from_chunk(struct tally *chunk, const struct tally *part)
{
    chunk->bytes -= MIN(chunk->bytes, part->bytes);
    chunk->resident_bytes -= MIN(chunk->resident_bytes, part->resident_bytes);
    chunk->object_bytes -= MIN(chunk->object_bytes, part->object_bytes);
    chunk->object_resident_bytes -= MIN(chunk->object_resident_bytes, part->object_resident_bytes);
}

void managed_tree_move_parts(struct ownership *ownership)
{
    struct claims *claims = ownership->claims;
    const struct pools *pools = &claims->pools;
    struct path_step *tree = ownership->path_tree.list.items;
    VECTOR_EACH (chunk, &pools->chunks) {
        struct graph_node node;
        uint32_t from = !chunk->is_object && graph_find(&claims->reader, chunk->range.start, &node)
                            ? ownership->links[node.number].path_step
                            : claims->steps.items[pools->managed->step].path_step;
        POOLS_EACH_PART (part, pools, chunk) {
            struct tally tally = pools_tally(ownership->graph.heap->snapshot, chunk, part);
            take_from_chunk(&tree[from].own, &tally);
            if (part->step)
                tally_add(&tree[claims->steps.items[part->step].path_step].own, &tally);
        }
    }
}
