/* Findings on the heap: what is held, what is lost, and what the allocator merely keeps. */
#include "inspector/findings/findings.h"

static void add_held(struct findings *findings, const struct ownership *ownership, uint32_t number)
{
    const struct owner *owner = &ownership->roots.owners.items[number];
    const struct tally *total = ownership_total(ownership, number);
    /* Its files have findings of their own. */
    uint64_t resident = total->resident_bytes - total->file_bytes;
    if (!resident)
        return;
    struct finding finding = {CAUSE_OWNER,
                              verdict_of_owner(owner),
                              2 * total->mapped_resident_bytes > resident ? KIND_ANONYMOUS
                                                                          : KIND_MALLOC_USED,
                              resident,
                              total->bytes - total->file_bytes,
                              total->blocks,
                              identity_copy(&owner->identity),
                              .root = owner,
                              .mapped_bytes = total->mapped_resident_bytes};
    finding.has_weak_step = ownership_path(ownership, number, true, &finding.path);
    VECTOR_PUSH(&findings->list, finding);
}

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
            add_held(findings, ownership, owner);
    return model_counts_blocks(model) ? add_unreached(findings, model) : NULL;
}
