#include "inspector/ownership/managed/pools.h"

/* A block that is much larger than the chunk has been freed and reused. */
static bool find_block(struct graph_reader *reader, struct range chunk, struct graph_node *out)
{
    return graph_find(reader, chunk.start, out) && !graph_mapping(reader->graph, out->number) &&
           chunk.end <= out->range.end && range_size(out->range) < 2 * range_size(chunk);
}

void pools_init(struct pools *pools, const struct graph *graph, const struct managed_pools *managed)
{
    struct graph_reader reader = graph_reader_begin(graph);
    *pools = (struct pools){0};
    VECTOR_EACH (chunk, &managed->chunks) {
        struct graph_node node;
        if (!chunk->is_object) {
            if (!find_block(&reader, chunk->range, &node) ||
                map_get(&pools->nodes, node.number) != MAP_ABSENT)
                continue;
            map_put(&pools->nodes, node.number, (uint32_t)pools->chunks.count);
        }
        pools->managed = managed;
        VECTOR_PUSH(&pools->chunks, *chunk);
        POOLS_EACH_PART (part, pools, chunk) {
            struct tally tally = pools_tally(graph->heap->snapshot, chunk, part);
            tally_add(&pools->totals[part->state], &tally);
        }
    }
}

void pools_deinit(struct pools *pools)
{
    VECTOR_DEINIT(&pools->chunks);
    map_deinit(&pools->nodes);
}

struct tally pools_tally(const struct snapshot *snapshot, const struct pool_chunk *chunk,
                         const struct pool_part *part)
{
    uint64_t bytes = range_size(part->range),
             resident = snapshot_resident_bytes(snapshot, part->range);
    return (struct tally){.bytes = bytes,
                          .resident_bytes = resident,
                          .object_bytes = chunk->is_object ? bytes : 0,
                          .object_resident_bytes = chunk->is_object ? resident : 0,
                          .buffers = part->buffers,
                          .buffer_bytes = bytes};
}

const struct pool_part *pools_find_part(const struct pools *pools, uint64_t address)
{
    const struct pool_chunk *chunk = RANGE_FIND(&pools->chunks, address);
    return chunk ? range_find(pools->managed->parts.items + chunk->first_part, chunk->part_count,
                              sizeof(struct pool_part), address)
                 : NULL;
}
