/* The findings on what one root holds. They split where its tree does. */
#include "inspector/findings/findings.h"
#include "inspector/ownership/referrers.h"

/* The fields of more objects than this are the parts of one collection, and so of one finding. */
enum { FEW_OBJECTS = 64 };

struct part {
    number_list tops; /* the steps that it begins at; none for the root's own part */
    struct tally total;
};

struct splitter {
    const struct ownership *ownership;
    const struct path_step *steps;
    uint64_t notable_bytes;
    VECTOR(struct part) parts;
};

/* Several fields can lead into one container, as a tree's root, first and last node do. */
static bool are_of_one_container(const struct splitter *splitter, uint32_t first, uint32_t second)
{
    const struct tally *one = &splitter->steps[first].total,
                       *other = &splitter->steps[second].total;
    uint64_t first_mean = one->bytes / MAX(one->blocks, 1);
    uint64_t second_mean = other->bytes / MAX(other->blocks, 1);
    return first_mean < 3 * second_mean && second_mean < 3 * first_mean &&
           referrers_join_steps(splitter->ownership, first, second);
}

/* For each of the SIBLINGS, finds the earliest that it goes with; itself if it is a finding of its
 * own. */
static void find_partners(const struct splitter *splitter, const number_list *siblings,
                          number_list *out)
{
    const struct path_step *steps = splitter->steps;
    size_t first_unnamed = SIZE_MAX;
    for (size_t i = 0; i < siblings->count; i++) {
        uint32_t child = (uint32_t)siblings->items[i];
        bool is_field =
            steps[steps[child].key.parent].keeps_fields_apart && steps[child].native_depth;
        bool is_named = is_field || steps[child].is_typed || !steps[child].native_depth;
        first_unnamed = is_named ? first_unnamed : MIN(first_unnamed, i);
        VECTOR_PUSH(out, is_named ? i : first_unnamed);
        for (size_t earlier = 0; is_field && earlier < i; earlier++) {
            uint64_t kept = MIN(out->items[earlier], out->items[i]),
                     dropped = MAX(out->items[earlier], out->items[i]);
            if (kept != dropped &&
                are_of_one_container(splitter, (uint32_t)siblings->items[earlier], child))
                VECTOR_EACH (partner, out)
                    *partner = *partner == dropped ? kept : *partner;
        }
    }
}

static int compare_resident(const void *left, const void *right, void *context)
{
    const struct path_step *steps = context;
    uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
    int order =
        COMPARE(path_step_resident_bytes(&steps[second]), path_step_resident_bytes(&steps[first]));
    return order ? order : COMPARE(first, second);
}

/* STEP counts for the part with this NUMBER so far. */
// NOLINTNEXTLINE(misc-no-recursion): the path tree's depth is limited
static void split(struct splitter *splitter, uint32_t step, size_t number)
{
    const struct path_step *steps = splitter->steps;
    number_list children = {0}, partners = {0}, part_numbers = {0};
    for (uint32_t at = steps[step].first_child; at; at = steps[at].next_sibling)
        if (path_step_resident_bytes(&steps[at]) >= splitter->notable_bytes)
            VECTOR_PUSH(&children, at);
    if (!children.count || path_step_object_count(&steps[step]) > FEW_OBJECTS) {
        VECTOR_DEINIT(&children);
        return;
    }
    qsort_r(children.items, children.count, sizeof *children.items, compare_resident,
            (void *)steps);
    find_partners(splitter, &children, &partners);
    for (size_t i = 0; i < children.count; i++) {
        uint32_t child = (uint32_t)children.items[i];
        size_t partner = partners.items[i];
        size_t own = partner < i ? part_numbers.items[partner] : i ? splitter->parts.count : number;
        VECTOR_PUSH(&part_numbers, own);
        if (own == splitter->parts.count)
            VECTOR_PUSH(&splitter->parts, (struct part){0});
        if (own != number) {
            VECTOR_PUSH(&splitter->parts.items[own].tops, child);
            tally_add(&splitter->parts.items[own].total, &steps[child].total);
            tally_subtract(&splitter->parts.items[number].total, &steps[child].total);
        }
        if (partner == i)
            split(splitter, child, own);
    }
    VECTOR_DEINIT(&children);
    VECTOR_DEINIT(&partners);
    VECTOR_DEINIT(&part_numbers);
}

struct finding findings_describe_held(const struct ownership *ownership, const struct owner *owner,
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
                            2 * total->buffer_bytes > total->bytes ? total->buffers
                            : are_objects                          ? total->objects
                                                                   : total->blocks,
                            identity_copy(&owner->identity),
                            .root = owner,
                            .total = *total};
}

static struct finding describe_part(const struct ownership *ownership, uint32_t number,
                                    const struct part *part)
{
    struct finding finding =
        findings_describe_held(ownership, &ownership->roots.owners.items[number], &part->total);
    finding.field_steps = part->tops;
    uint32_t top = part->tops.count ? (uint32_t)part->tops.items[0] : path_tree_root_of(number);
    finding.last_step = path_tree_follow_heaviest(&ownership->path_tree, top, true, finding.bytes);
    finding.has_weak_step = ownership_path_to(ownership, finding.last_step, &finding.path);
    return finding;
}

/* A runtime's own memory has no fields that a user could act on. Pinned loaders and the buffers of
 * a pool are told of for their whole root. */
static bool may_split(const struct ownership *ownership, uint32_t number)
{
    enum rank rank = ownership->roots.owners.items[number].rank;
    if (ownership->claims)
        VECTOR_EACH (pin, &ownership->references.heap->pins)
            if (ownership->claims->steps.items[pin->step].owner == number)
                return false;
    return !ownership_total(ownership, number)->buffers &&
           (rank == RANK_GLOBAL || rank == RANK_MANAGED || rank == RANK_THREAD_LOCAL ||
            rank == RANK_STACK);
}

void findings_add_owner(struct findings *findings, const struct model *model, uint32_t number)
{
    const struct ownership *ownership = model->ownership;
    const struct tally *total = ownership_total(ownership, number);
    uint64_t resident = total->resident_bytes - total->file_bytes;
    if (!resident)
        return;
    struct splitter splitter = {ownership, ownership->path_tree.list.items,
                                .notable_bytes = MAX(resident / 16, MIB)};
    VECTOR_PUSH(&splitter.parts, (struct part){.total = *total});
    if (resident >= 2 * splitter.notable_bytes && may_split(ownership, number))
        split(&splitter, path_tree_root_of(number), 0);
    VECTOR_EACH (part, &splitter.parts) {
        struct finding finding = describe_part(ownership, number, part);
        finding.is_part = splitter.parts.count > 1;
        VECTOR_EACH (top, &part->tops)
            map_put(&findings->split_steps, *top, 0);
        VECTOR_PUSH(&findings->list, finding);
    }
    VECTOR_DEINIT(&splitter.parts);
}

uint32_t findings_top_of(const struct findings *findings, const struct ownership *ownership,
                         uint32_t step)
{
    while (step && map_get(&findings->split_steps, step) == MAP_ABSENT)
        step = ownership->path_tree.list.items[step].key.parent;
    return step;
}

bool findings_has_step(const struct findings *findings, const struct finding *finding,
                       const struct ownership *ownership, uint32_t step)
{
    if (&ownership->roots.owners.items[ownership->path_tree.list.items[step].owner] !=
        finding->root)
        return false;
    uint32_t top = findings_top_of(findings, ownership, step);
    VECTOR_EACH (own, &finding->field_steps)
        if (*own == top)
            return true;
    return !top && !finding->field_steps.count;
}
