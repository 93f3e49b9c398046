#include "inspector/analysis/model.h"

struct model *model_create(struct snapshot *snapshot)
{
    struct model *model = xcalloc(1, sizeof *model);
    model->snapshot = snapshot;
    model->types = types_create(snapshot);
    stacks_find(snapshot, &model->threads);
    return model;
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    ownership_destroy(model->ownership);
    regions_destroy(model->regions);
    heap_destroy(model->heap);
    types_destroy(model->types);
    VECTOR_DEINIT(&model->threads);
    snapshot_destroy(model->snapshot);
    free(model);
}

struct error *model_require(struct model *model, enum model_part part)
{
    if (part == MODEL_SNAPSHOT)
        return NULL;
    if (!model->heap) {
        TRY(heap_create(model->snapshot, &model->threads, &model->heap));
        model->regions = regions_create(model->heap, &model->threads);
    }
    if (part >= MODEL_OWNERSHIP && !model->ownership && !model->heap->unreadable)
        TRY(ownership_create(model->regions, model->types, &model->snapshot->workspace,
                             &model->ownership));
    return NULL;
}
