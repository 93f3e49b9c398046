#include "inspector/findings/model.h"

#include "base/progress.h"
#include "inspector/heap/allocators.h"
#include "symbols/types/debug_info.h"

static struct runtime_thread runtime_thread_of(const struct model *model, size_t index)
{
    const struct runtime_instance *unwound = model->runtimes.unwound;
    return unwound && unwound->runtime->thread ? unwound->runtime->thread(unwound, index)
                                               : (struct runtime_thread){0};
}

struct model *model_create(struct snapshot *snapshot)
{
    struct model *model = xcalloc(1, sizeof *model);
    model->snapshot = snapshot;
    doubts_copy(&model->doubts, &snapshot->doubts);
    model->types = types_create(snapshot);
    runtimes_open(snapshot, &model->doubts, &model->runtimes);
    stacks_find(snapshot, &model->threads);
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (runtime_thread_of(model, i).name)
            model->threads.items[i].name = runtime_thread_of(model, i).name;
    return model;
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    ownership_destroy(model->ownership);
    if (model->blocks != model->heap)
        heap_destroy(model->blocks);
    allocations_deinit(&model->allocations);
    regions_destroy(model->regions);
    heap_destroy(model->heap);
    snapshot_destroy_view(model->recounted);
    recording_destroy(model->recording);
    unwinder_destroy(model->unwinder);
    types_destroy(model->types);
    VECTOR_DEINIT(&model->threads);
    runtimes_close(&model->runtimes);
    doubts_deinit(&model->doubts);
    snapshot_destroy(model->snapshot);
    free(model);
}

/*
 * In a core, a page of zeros passes for one that was never touched. Some runtimes zero the buffers
 * that they allocate, so there all pages of used blocks count as resident.
 */
static struct snapshot *recount_used_blocks(const struct heap *heap,
                                            const struct runtime_instance *managed)
{
    const struct snapshot *snapshot = heap->snapshot;
    struct heap_iterator iterator = heap_iterate(heap);
    range_list pages = {0};
    if (managed->runtime->find_used && managed->runtime->find_used(managed, &pages))
        VECTOR_EACH (range, &pages)
            *range = snapshot_pages_of(snapshot, *range);
    for (uint32_t number = 0; number < heap->block_count; number++) {
        struct range block = heap_advance(&iterator, number).range;
        if (range_size(block) > snapshot->memory.page_bytes)
            VECTOR_PUSH(&pages, snapshot_pages_of(snapshot, block));
    }
    return snapshot_create_view(snapshot, &pages);
}

static struct error *walk_heap(struct model *model, const runtime_area_list *areas)
{
    const struct snapshot *snapshot = model->snapshot;
    const struct runtime_instance *managed = model->runtimes.managed;
    range_list foreign = {0};
    if (model->recording)
        VECTOR_EACH (range, &model->recording->own)
            VECTOR_PUSH(&foreign, *range);
    VECTOR_EACH (area, areas)
        if (!area->is_guessed)
            VECTOR_PUSH(&foreign, area->range);
    struct malloc_provider provider = {.allocator = &allocator_none};
    if (!managed || !managed->lacks_malloc)
        allocators_find_provider(snapshot, runtimes_allocators(managed), &provider);
    const struct heap_request request = {&model->threads, &foreign, &model->doubts};
    struct error *error = allocators_walk(snapshot, &provider, &request, &model->heap);
    if (model->heap && managed && managed->runtime->zeroes_blocks && !snapshot->has_residency) {
        snapshot_destroy_view(model->recounted);
        model->recounted = recount_used_blocks(model->heap, managed);
        heap_destroy(model->heap);
        error = allocators_walk(model->recounted, &provider, &request, &model->heap);
    }
    VECTOR_DEINIT(&foreign);
    return error;
}

static struct error *require_recording(struct model *model)
{
    return model->recording ? NULL
                            : recording_create(model->snapshot, &model->doubts, &model->recording);
}

static struct error *build_regions(struct model *model)
{
    struct runtime_instance *managed = model->runtimes.managed;
    runtime_area_list areas = {0};
    TRY(require_recording(model));
    if (model->recording)
        TRY(workspace_check(model->snapshot->workspace,
                            model->recording->blocks.count * sizeof(struct allocation)));
    if (managed)
        managed->runtime->find_areas(managed, &areas);
    struct error *error = walk_heap(model, &areas);
    if (model->heap) {
        model->regions =
            regions_create(model->heap, &model->threads, managed, &areas, model->recording);
        allocations_init(&model->allocations, model->regions, &model->doubts);
        model->known = known_blocks_find(model->regions, &model->allocations, &model->doubts);
    }
    VECTOR_DEINIT(&areas);
    return error;
}

static struct error *unwind_all(struct model *model, stack_list *out)
{
    progress_begin("Unwinding", model->snapshot->threads.count);
    VECTOR_EACH (thread, &model->snapshot->threads) {
        if (!progress_advance(1))
            break;
        struct stack scratch = {0};
        const struct stack *stack = model_stack(model, thread, &scratch);
        struct stack copy = {.cut = stack->cut};
        VECTOR_RESERVE(&copy.frames, stack->frames.count);
        VECTOR_EACH (frame, &stack->frames)
            VECTOR_PUSH(&copy.frames, *frame);
        VECTOR_PUSH(out, copy);
        VECTOR_DEINIT(&scratch.frames);
    }
    return progress_end();
}

static struct error *build_ownership(struct model *model, enum model_part part)
{
    if (!model_counts_blocks(model))
        return NULL;
    /* With managed objects, who holds a block decides what else is reached. */
    const struct runtime_instance *managed = model->runtimes.managed;
    bool is_only_loss = part == MODEL_LOSS && !managed;
    CLEANUP(stack_list_deinit) stack_list stacks = {0};
    if (!is_only_loss && !(managed && managed->runtime->names_frame_roots))
        TRY(unwind_all(model, &stacks));
    const struct ownership_request request = {&model->known, model->blocks,  &model->runtimes,
                                              model->types,  &model->doubts, &stacks,
                                              is_only_loss};
    return ownership_create(&request, &model->ownership);
}

struct error *model_require(struct model *model, enum model_part part)
{
    if (part == MODEL_SNAPSHOT)
        return NULL;
    if (!model->heap)
        TRY(build_regions(model));
    if (model->heap && !model->heap->failure)
        model->blocks = model->heap;
    else if (model->heap && !model->blocks)
        TRY(known_blocks_index(&model->known, &model->blocks));
    if (part == MODEL_OWNERSHIP && model->ownership && model->ownership->is_only_loss) {
        ownership_destroy(model->ownership);
        model->ownership = NULL;
    }
    if (part >= MODEL_LOSS && model->heap && !model->ownership)
        TRY(build_ownership(model, part));
    return NULL;
}

void model_ledger(const struct model *model, uint64_t out[KIND_COUNT])
{
    memcpy(out, model->regions->ledger, sizeof model->regions->ledger);
    const struct managed_heap *heap = model->ownership ? model->ownership->references.heap : NULL;
    if (!heap)
        return;
    uint64_t moved = MIN(heap->usage.block_bytes, out[KIND_MALLOC_USED]);
    out[KIND_MALLOC_USED] -= moved;
    out[model->regions->managed->runtime->objects_kind] += moved;
}

static bool has_dwarf(const struct snapshot *snapshot)
{
    VECTOR_EACH (module, &snapshot->modules)
        if (debug_info_covers(snapshot->modules.debug_info, module) &&
            symbols_origin(module).has_lines)
            return true;
    return false;
}

bool model_has_types(const struct model *model)
{
    return model->runtimes.managed || has_dwarf(model->snapshot);
}

const struct stack *model_stack(struct model *model, const struct thread *thread,
                                struct stack *scratch)
{
    struct snapshot *snapshot = model->snapshot;
    if (thread->saved_stack.frames.count)
        return &thread->saved_stack;
    if (!model->unwinder)
        model->unwinder =
            runtimes_create_unwinder(&model->runtimes, snapshot, snapshot->reader_tid);
    const struct runtime_instance *unwound = model->runtimes.unwound;
    size_t index = (size_t)(thread - snapshot->threads.items);
    unwinder_walk(model->unwinder, &thread->registers, runtime_thread_of(model, index).record,
                  scratch);
    if (unwound && unwound->runtime->complete_stack)
        unwound->runtime->complete_stack(unwound, index, scratch);
    return scratch;
}

struct error *model_prepare_saving(struct model *model, stack_list *out)
{
    const struct source_frame *unused;
    /* Reading the recorded stacks looks their names up, so that those are saved too. */
    TRY(require_recording(model));
    TRY(unwind_all(model, out));
    VECTOR_EACH (stack, out)
        VECTOR_EACH (frame, &stack->frames)
            if (frame->module)
                symbols_source_frames(frame->module, frame_instruction(frame), &unused);
    /* So does following the pointers for their types. Without room for that, the rest is saved. */
    struct error *error = has_dwarf(model->snapshot) ? model_require(model, MODEL_OWNERSHIP) : NULL;
    if (error && error->code == ERROR_INTERRUPTED)
        return error;
    error_destroy(error);
    return NULL;
}
