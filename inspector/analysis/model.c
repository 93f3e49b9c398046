#include "inspector/analysis/model.h"

#include "base/progress.h"
#include "inspector/analysis/sites.h"
#include "inspector/analysis/stated.h"
#include "symbols/symbols.h"

struct model *model_create(struct snapshot *snapshot)
{
    struct model *model = xcalloc(1, sizeof *model);
    model->snapshot = snapshot;
    model->types = types_create(snapshot);
    stacks_find(snapshot, &model->threads);
    model->jvm = snapshot->scope == SCOPE_NONE ? NULL : jvm_create(snapshot);
    java_threads_find(model->jvm, &snapshot->threads, &model->java_threads);
    for (size_t i = 0; i < model->java_threads.count; i++)
        if (model->java_threads.items[i].name)
            model->threads.items[i].name = model->java_threads.items[i].name;
    return model;
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    ownership_destroy(model->ownership);
    regions_destroy(model->regions);
    heap_destroy(model->heap);
    recording_destroy(model->recording);
    unwinder_destroy(model->unwinder);
    types_destroy(model->types);
    VECTOR_DEINIT(&model->threads);
    java_threads_deinit(&model->java_threads);
    VECTOR_DEINIT(&model->classes);
    VECTOR_DEINIT(&model->jvm_areas);
    jvm_destroy(model->jvm);
    snapshot_destroy(model->snapshot);
    free(model);
}

/* A sample says nothing of the blocks around it. */
static void adopt_recorded_blocks(struct heap *heap, const struct recording *recording)
{
    if (!heap->unreadable || recording->header.state == RECORDER_STOPPED ||
        recording->header.sample_bytes ||
        (heap->allocator.module && heap->allocator.module->is_executable))
        return;
    heap->is_recorded = true;
    heap->mapped.count = 0;
    VECTOR_EACH (block, &recording->blocks) {
        struct range range = {block->range.start, MAX(block->range.end, block->range.start + 1)};
        VECTOR_PUSH(&heap->mapped, (struct heap_mapped){range, range});
    }
    heap->block_count = heap->span_block_count + (uint32_t)heap->mapped.count;
}

/*
 * In a core, a page of zeros passes for one that was never touched. But the JDK zeroes each direct
 * buffer, so in a JVM's all used blocks count. The heap's totals are then taken again.
 */
static struct error *count_zeroed_blocks(struct model *model, const range_list *foreign)
{
    struct snapshot *snapshot = model->snapshot;
    struct heap_iterator iterator = heap_iterate(model->heap);
    range_list pages = {0};
    VECTOR_EACH (run, &snapshot->resident)
        VECTOR_PUSH(&pages, run->range);
    for (uint32_t number = 0; number < model->heap->block_count; number++) {
        struct range block = heap_advance(&iterator, number).range;
        struct range whole = {align_down(block.start, PAGE_BYTES), align_up(block.end, PAGE_BYTES)};
        if (range_size(block) > PAGE_BYTES)
            VECTOR_PUSH(&pages, whole);
    }
    snapshot->resident.count = 0;
    snapshot_set_resident(snapshot, &pages);
    heap_destroy(model->heap);
    model->heap = NULL;
    return heap_create(snapshot, &model->threads, foreign, &model->heap);
}

static struct error *build_heap(struct model *model)
{
    const struct jvm *jvm = model->jvm && model->jvm->has_objects ? model->jvm : NULL;
    range_list foreign = {0};
    if (!model->recording)
        TRY(recording_create(model->snapshot, &model->recording));
    if (model->recording)
        VECTOR_EACH (range, &model->recording->own)
            VECTOR_PUSH(&foreign, *range);
    if (jvm && !model->classes.count) {
        classes_list(jvm, &model->classes);
        jvm_areas_find(jvm, &model->classes, &model->jvm_areas);
    }
    VECTOR_EACH (area, &model->jvm_areas)
        if (!area->is_guessed)
            VECTOR_PUSH(&foreign, area->range);
    struct error *error = heap_create(model->snapshot, &model->threads, &foreign, &model->heap);
    if (model->heap && jvm && !model->snapshot->has_residency)
        error = count_zeroed_blocks(model, &foreign);
    if (model->heap)
        model->regions =
            regions_create(model->heap, &model->threads, jvm, &model->jvm_areas, model->recording);
    if (model->heap && model->recording) {
        sites_settle(model->recording, model->regions);
        adopt_recorded_blocks(model->heap, model->recording);
    }
    VECTOR_DEINIT(&foreign);
    return error;
}

static struct error *adopt_stated_blocks(struct model *model, const struct holder_roots *roots)
{
    struct heap *heap = model->heap;
    range_list blocks = {0};
    struct error *error = stated_find(model->regions, roots, &model->snapshot->workspace, &blocks);
    if (!heap->is_recorded)
        heap->mapped.count = 0;
    VECTOR_EACH (block, &blocks)
        VECTOR_PUSH(&heap->mapped, (struct heap_mapped){*block, *block});
    VECTOR_SORT(&heap->mapped, range_compare);
    heap->block_count = heap->span_block_count + (uint32_t)heap->mapped.count;
    VECTOR_DEINIT(&blocks);
    return error;
}

static struct error *build_ownership(struct model *model, enum model_part part)
{
    struct holder_roots roots = {&model->classes, &model->java_threads, &model->threads};
    if (model_states_blocks(model))
        TRY(adopt_stated_blocks(model, &roots));
    else if (model->heap->unreadable && !model->heap->is_recorded)
        return NULL;
    /* In a JVM, who holds a block decides what else is reached. */
    return ownership_create(model->regions, &roots, model->types,
                            part == MODEL_LOSS && !model->regions->jvm, &model->snapshot->workspace,
                            &model->ownership);
}

struct error *model_require(struct model *model, enum model_part part)
{
    if (part == MODEL_SNAPSHOT)
        return NULL;
    if (!model->heap)
        TRY(build_heap(model));
    if (part == MODEL_OWNERSHIP && model->ownership && model->ownership->is_only_loss) {
        workspace_release(&model->snapshot->workspace, model->ownership->links);
        ownership_destroy(model->ownership);
        model->ownership = NULL;
    }
    if (part >= MODEL_LOSS && model->heap && !model->ownership)
        TRY(build_ownership(model, part));
    return NULL;
}

const struct stack *model_stack(struct model *model, const struct thread *thread,
                                struct stack *scratch)
{
    struct snapshot *snapshot = model->snapshot;
    if (thread->saved_stack.frames.count)
        return &thread->saved_stack;
    if (!model->unwinder)
        model->unwinder = unwinder_create(&snapshot->memory, &snapshot->modules,
                                          model_hotspot(model), snapshot->reader_tid);
    unwinder_walk(model->unwinder, &thread->registers,
                  model->java_threads.items[thread - snapshot->threads.items].record, scratch);
    return scratch;
}

struct error *model_keep_stacks(struct model *model)
{
    const struct source_frame *unused;
    /* Reading the recorded stacks looks their names up. */
    if (!model->recording)
        TRY(recording_create(model->snapshot, &model->recording));
    progress_begin("Unwinding", model->snapshot->threads.count);
    VECTOR_EACH (thread, &model->snapshot->threads) {
        if (!progress_advance(1))
            break;
        model_stack(model, thread, &thread->saved_stack);
        VECTOR_EACH (frame, &thread->saved_stack.frames)
            if (frame->module)
                symbols_source_frames(frame->module, frame_instruction(frame), &unused);
    }
    return progress_end();
}
