/* Findings on the heap: what is held, what is lost, and what the allocator merely keeps. */
#include "inspector/findings/findings.h"

static struct finding describe_held(const struct ownership *ownership, const struct owner *owner,
                                    const struct tally *total)
{
    /* Its files have findings of their own. */
    uint64_t resident = total->resident_bytes - total->file_bytes;
    bool are_objects = 2 * total->object_resident_bytes > resident;
    return (struct finding){CAUSE_OWNER,
                            verdict_of_owner(owner),
                            are_objects
                                ? ownership->references.regions->managed->runtime->objects_kind
                            : 2 * total->mapped_resident_bytes > resident ? KIND_ANONYMOUS
                                                                          : KIND_MALLOC_USED,
                            resident,
                            total->bytes - total->file_bytes,
                            are_objects ? total->objects : total->blocks,
                            identity_copy(&owner->identity),
                            .root = owner,
                            .total = *total};
}

/* Several fields lead into one container, as a tree's root, first and last node do. */
static bool hold_alike(const struct path_step *first, const struct path_step *second)
{
    uint64_t first_mean = first->total.bytes / MAX(first->total.blocks, 1);
    uint64_t second_mean = second->total.bytes / MAX(second->total.blocks, 1);
    return first_mean < 3 * second_mean && second_mean < 3 * first_mean;
}

/* Moves the first field, and the later fields that hold similar blocks, from FIELDS to a list of
 * their own. */
static number_list take_alike(const struct path_step *steps, number_list *fields,
                              struct tally *total)
{
    number_list taken = {0};
    size_t kept = 0;
    VECTOR_EACH (field, fields) {
        if (!taken.count || hold_alike(&steps[taken.items[0]], &steps[*field])) {
            tally_add(total, &steps[*field].total);
            VECTOR_PUSH(&taken, *field);
        } else {
            fields->items[kept++] = *field;
        }
    }
    fields->count = kept;
    return taken;
}

static void add_fields(struct findings *findings, const struct ownership *ownership,
                       const struct owner *owner, number_list fields, const struct tally *total)
{
    struct finding finding = describe_held(ownership, owner, total);
    const struct path_step *first = &ownership->path_tree.list.items[fields.items[0]];
    finding.field_steps = fields;
    string_list_add(&finding.path, "%s", owner->name);
    VECTOR_PUSH(&finding.path, path_tree_label(first, ownership->types));
    finding.has_weak_step =
        path_tree_heaviest_path(&ownership->path_tree, ownership->types, (uint32_t)fields.items[0],
                                true, &finding.path) ||
        first->key.weak;
    VECTOR_PUSH(&findings->list, finding);
}

/* Fields of a large structure that each hold much, and of different things, are separate findings.
 */
static bool split_structure(struct findings *findings, const struct ownership *ownership,
                            uint32_t number)
{
    const struct owner *owner = &ownership->roots.owners.items[number];
    const struct path_step *steps = ownership->path_tree.list.items,
                           *root = &steps[path_tree_root_of(number)];
    uint64_t left = path_step_resident_bytes(root), notable = MAX(left / 5, MIB);
    number_list fields = {0};
    for (uint32_t at = root->first_child; at && owner->is_structure; at = steps[at].next_sibling)
        VECTOR_PUSH(&fields, at);
    bool is_split = false;
    while (fields.count) {
        struct tally total = {0};
        number_list taken = take_alike(steps, &fields, &total);
        left -= total.resident_bytes - total.file_bytes;
        bool is_last = !fields.count || left < notable ||
                       path_step_resident_bytes(&steps[fields.items[0]]) < notable / 2;
        if (is_last && !is_split) {
            VECTOR_DEINIT(&taken);
            break;
        }
        for (size_t i = 0; is_last && i < fields.count; i++) {
            tally_add(&total, &steps[fields.items[i]].total);
            VECTOR_PUSH(&taken, fields.items[i]);
        }
        fields.count = is_last ? 0 : fields.count;
        add_fields(findings, ownership, owner, taken, &total);
        is_split = true;
    }
    VECTOR_DEINIT(&fields);
    return is_split;
}

static void add_held(struct findings *findings, const struct ownership *ownership, uint32_t number)
{
    const struct tally *total = ownership_total(ownership, number);
    if (total->resident_bytes == total->file_bytes || split_structure(findings, ownership, number))
        return;
    struct finding finding =
        describe_held(ownership, &ownership->roots.owners.items[number], total);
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
