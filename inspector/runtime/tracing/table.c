/* The managed heap's table of functions, for a heap that is traced. */
#include "base/progress.h"
#include "inspector/runtime/managed_steps.h"
#include "inspector/runtime/tracing/groups.h"
#include "inspector/runtime/tracing/lookup.h"

static uint64_t find_marked(const void *context, uint32_t index, uint32_t *group)
{
    const struct traced_entry *entry = &((const struct tracing *)context)->queue.items[index];
    *group = entry->way;
    return (uint64_t)entry->word * 8;
}

static void publish(struct tracing *tracing)
{
    const struct marked_objects marked = {
        tracing->groups.items, tracing->groups.count, sizeof *tracing->groups.items,
        tracing->visited,      find_marked,           tracing};
    second_roots_find(&tracing->base, &marked, &tracing->repeats);
    traced_groups_publish(tracing);
}

/* Lookups need none of this. They use the queue and the groups. */
static void end_search(struct tracing *tracing)
{
    struct map *maps[] = {&tracing->chunks, &tracing->edge_numbers, &tracing->by_edge_and_type,
                          &tracing->by_step_and_type};
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        map_deinit(maps[i]);
    memset(tracing->recent_chunks, 0, sizeof tracing->recent_chunks);
    memset(tracing->recent_edges, 0, sizeof tracing->recent_edges);
    VECTOR_DEINIT(&tracing->marks);
}

void tracing_restart(struct tracing *tracing)
{
    end_search(tracing);
    map_deinit(&tracing->base.children);
    tracing->queue.count = tracing->visited = 0;
    tracing->repeats.count = tracing->root_references.count = 0;
    tracing->edges.count = tracing->groups.count = tracing->base.steps.count = 1;
    tracing->broken = tracing->position = 0;
}

static struct error *mark(struct managed_heap *heap, doubt_list *doubts,
                          struct marking_outcome *out)
{
    enum { USUAL_OBJECT_BYTES = 80 };
    struct tracing *tracing = (struct tracing *)heap;
    uint64_t copied_bytes = 0;
    VECTOR_EACH (extent, &tracing->reader.snapshot->extents)
        copied_bytes += range_size(extent->range);
    /* That is enough to read every word eight times. */
    tracing->words_left = copied_bytes;
    size_t bitmap_size = bitmap_words(heap->native->block_count + UINT64_C(1));
    tracing->own_blocks = xcalloc(bitmap_size, sizeof(uint64_t));
    tracing->passed_blocks = xcalloc(bitmap_size, sizeof(uint64_t));
    progress_begin(tracing->rules->task, copied_bytes / USUAL_OBJECT_BYTES);
    char *obstacle = tracing->rules->mark(tracing, doubts);
    struct error *error = progress_end();
    if (tracing->error) {
        error_destroy(error);
        error = tracing->error;
    }
    if (error) {
        free(obstacle);
        if (error->code != ERROR_NO_MEMORY)
            return error;
        obstacle = xstrdup(error->message);
        error_destroy(error);
    }
    *out = (struct marking_outcome){obstacle, obstacle != NULL};
    if (obstacle) {
        tracing->visited = 0;
        tracing->root_references.count = 0;
        heap->usage = (struct managed_usage){0};
        managed_steps_forget(heap);
    } else {
        publish(tracing);
    }
    VECTOR_DEINIT(&tracing->repeats);
    end_search(tracing);
    return NULL;
}

static void destroy(struct managed_heap *heap)
{
    struct tracing *tracing = (struct tracing *)heap;
    if (tracing->rules->deinit)
        tracing->rules->deinit(tracing);
    managed_steps_forget(heap);
    managed_steps_deinit(heap);
    VECTOR_EACH (type, &tracing->types) {
        free((*type)->layout);
        free(*type);
    }
    VECTOR_DEINIT(&tracing->types);
    VECTOR_DEINIT(&tracing->labels);
    VECTOR_DEINIT(&tracing->queue);
    VECTOR_DEINIT(&tracing->edges);
    VECTOR_DEINIT(&tracing->groups);
    VECTOR_DEINIT(&tracing->repeats);
    VECTOR_DEINIT(&tracing->root_references);
    VECTOR_DEINIT(&tracing->passages);
    VECTOR_DEINIT(&tracing->marks);
    names_deinit(&tracing->label_keys);
    map_deinit(&tracing->edge_numbers);
    map_deinit(&tracing->by_edge_and_type);
    map_deinit(&tracing->by_step_and_type);
    map_deinit(&tracing->chunks);
    free(tracing->own_blocks);
    free(tracing->passed_blocks);
    free(tracing);
}

struct tracing *tracing_create(size_t size, const struct tracing_rules *rules,
                               const struct runtime_instance *instance,
                               const struct snapshot *snapshot, struct reference_sink sink)
{
    static const struct managed_heap_functions functions = {.mark = mark,
                                                            .find_object = tracing_find_object,
                                                            .list_fields = tracing_list_fields,
                                                            .find_referrers =
                                                                tracing_find_referrers,
                                                            .destroy = destroy,
                                                            .list_ranges = tracing_list_ranges};
    struct tracing *tracing = xcalloc(1, size);
    tracing->base.functions = &functions;
    tracing->base.sink = sink;
    tracing->rules = rules;
    tracing->instance = instance;
    tracing->reader.snapshot = tracing->block_cursor.snapshot = snapshot;
    managed_steps_init(&tracing->base);
    tracing_label(tracing, (struct tracing_label){WAY_PART, .text = ""});
    VECTOR_PUSH(&tracing->edges, (struct traced_edge){.group = UINT32_MAX});
    VECTOR_PUSH(&tracing->groups, (struct traced_group){0});
    return tracing;
}
