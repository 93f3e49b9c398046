/* Findings on what is left of each kind of memory, so that all findings add up to the ledger. */
#include "inspector/findings/findings.h"
#include "inspector/findings/objects.h"

/* A module with less than this resident counts together with the others. */
#define NOTABLE_MODULE_BYTES (4 * MIB)

static void add_modules(struct findings *findings, const struct model *model)
{
    const module_list *modules = &model->snapshot->modules;
    AUTO_FREE uint64_t *bytes = xcalloc(modules->count, sizeof *bytes);
    /* Their large writable data has findings of its own. */
    VECTOR_EACH (region, &model->regions->list)
        if (region->role == ROLE_MODULE && region->kind == KIND_FILE && !region->mapping->writable)
            bytes[region->index] += region->resident_bytes;
    for (size_t i = 0; i < modules->count; i++)
        if (bytes[i] >= NOTABLE_MODULE_BYTES)
            VECTOR_PUSH(&findings->list,
                        (struct finding){
                            CAUSE_REST, VERDICT_HELD, KIND_FILE, bytes[i], bytes[i], 1,
                            .owner = {IDENTITY_REST, .name = xstrdup(modules->items[i].name)}});
}

static void add_unused_heap(struct findings *findings, const struct model *model)
{
    struct objects_usage usage = objects_usage(model->ownership);
    if (!usage.is_known)
        return;
    enum memory_kind kind = model->regions->managed->runtime->objects_kind;
    uint64_t garbage = usage.garbage_bytes - usage.owned_garbage_bytes + usage.weak_bytes;
    VECTOR_PUSH(&findings->list, (struct finding){CAUSE_GARBAGE, VERDICT_AWAITING_GC, kind, garbage,
                                                  garbage, 1, .owner.kind = IDENTITY_GARBAGE});
    VECTOR_PUSH(&findings->list,
                (struct finding){CAUSE_FREE_SPACE, VERDICT_RETAINED, kind, usage.free_bytes,
                                 usage.free_bytes, 1, .owner.kind = IDENTITY_FREE_SPACE});
}

static void subtract(uint64_t *left, uint64_t bytes)
{
    *left -= MIN(*left, bytes);
}

void findings_add_rest(struct findings *findings, const struct model *model)
{
    add_modules(findings, model);
    add_unused_heap(findings, model);
    uint64_t left[KIND_COUNT];
    model_ledger(model, left);
    /* The ledger counts a heap that was not walked as anonymous memory. */
    enum memory_kind of_blocks = model->heap->failure ? KIND_ANONYMOUS : KIND_MALLOC_USED;
    VECTOR_EACH (finding, &findings->list) {
        bool has_blocks = finding->cause == CAUSE_OWNER || finding->cause == CAUSE_UNREACHED;
        subtract(&left[KIND_ANONYMOUS], finding->total.mapped_resident_bytes);
        subtract(&left[has_blocks ? of_blocks : finding->kind],
                 finding->bytes - finding->total.mapped_resident_bytes -
                     finding->total.object_resident_bytes);
        if (finding->total.object_bytes)
            subtract(&left[model->regions->managed->runtime->objects_kind],
                     finding->total.object_resident_bytes);
    }
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++)
        VECTOR_PUSH(&findings->list,
                    (struct finding){CAUSE_REST,
                                     memory_kind_has_objects(kind) &&
                                             !objects_usage(model->ownership).is_known
                                         ? VERDICT_UNEXPLAINED
                                         : VERDICT_HELD,
                                     kind, left[kind], left[kind], 1, .owner.kind = IDENTITY_REST});
}
