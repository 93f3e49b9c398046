/* Findings on the heap: what is held, what is lost, and what the allocator merely keeps. */
#include "inspector/findings/findings.h"
#include "inspector/findings/pools.h"

static struct error *add_unreached(struct findings *findings, struct model *model)
{
    const struct ownership *ownership = model->ownership;
    struct block_filter filter = ALL_BLOCKS;
    filter.owner = ownership->lost_owner;
    TRY(block_groups_count(model, &filter, GROUP_BY_TYPE | GROUP_BY_SIZE, &findings->unreached));
    const struct block_group *total = &findings->unreached.total;
    bool is_lost = ownership_proves_loss(ownership);
    VECTOR_PUSH(&findings->list,
                (struct finding){CAUSE_UNREACHED,
                                 is_lost ? VERDICT_LOST : VERDICT_UNEXPLAINED,
                                 KIND_MALLOC_USED,
                                 total->resident_bytes,
                                 total->bytes,
                                 total->blocks,
                                 {.kind = is_lost ? IDENTITY_LOST : IDENTITY_UNKNOWN_BLOCKS},
                                 .root = &ownership->roots.owners.items[filter.owner]});
    return NULL;
}

static void add_lost_buffers(struct findings *findings, const struct model *model)
{
    const struct ownership *ownership = model->ownership;
    bool is_lost = ownership_proves_loss(ownership);
    struct finding finding =
        findings_describe_held(ownership, &ownership->roots.owners.items[ownership->lost_owner],
                               &model_pools(model)->totals[PART_LOST]);
    finding.cause = CAUSE_LOST_BUFFERS;
    finding.verdict = is_lost ? VERDICT_LOST : VERDICT_UNEXPLAINED;
    finding.owner.kind = is_lost ? IDENTITY_LOST : IDENTITY_UNKNOWN_BLOCKS;
    VECTOR_PUSH(&findings->list, finding);
}

struct error *findings_add_heap(struct findings *findings, struct model *model)
{
    const struct heap_totals *totals = &model->heap->totals;
    const struct ownership *ownership = model->ownership;
    VECTOR_PUSH(&findings->list,
                (struct finding){CAUSE_FREE, VERDICT_RETAINED, KIND_MALLOC_FREE,
                                 totals->free_resident_bytes, totals->free_bytes,
                                 totals->free_blocks, .owner.kind = IDENTITY_FREE});
    pinning_init(&findings->pinning, model, ownership);
    if (!ownership) {
        VECTOR_PUSH(&findings->list,
                    (struct finding){CAUSE_NO_SEARCH, VERDICT_UNEXPLAINED, KIND_MALLOC_USED,
                                     model->regions->ledger[KIND_MALLOC_USED], totals->bytes,
                                     totals->blocks, .owner.kind = IDENTITY_UNKNOWN_BLOCKS});
        return NULL;
    }
    for (uint32_t owner = 0; owner < ownership->roots.owners.count; owner++)
        if (owner != ownership->lost_owner)
            findings_add_owner(findings, model, owner);
    if (model_pools(model))
        add_lost_buffers(findings, model);
    return model_counts_blocks(model) ? add_unreached(findings, model) : NULL;
}
