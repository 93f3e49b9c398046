/*
 * Picks the winner among the claims on each node.
 *
 * 1. A closed object holds nothing. An object is closed if its runtime is sure of that, or if it is
 *    flagged as closed and many flagged objects on the same path have dangling addresses.
 * 2. A claim is firm if its runtime is sure of it, or a cleaner has yet to run for it. It is also
 *    firm if it points at the node's start, its object is not flagged, and most addresses on its
 *    path do not dangle. Any other claim yields to a native pointer.
 * 3. The winner has the best evidence; see `score`.
 */
#include "inspector/ownership/managed/claims.h"

static const struct managed_step *step_of(const struct claims *claims, const struct claim *claim)
{
    return references_step(claims->references, claim->step);
}

static struct claim *claim_at(const struct claims *claims, uint32_t number)
{
    return number ? &claims->list.items[number - 1] : NULL;
}

#define EACH_CLAIM_ON(node, each)                                           \
    for (struct claim *each = claim_at(claims, claims->latest[node]); each; \
         (each) = claim_at(claims, (each)->earlier))

/* A cleaner that has yet to run proves that its object has not been closed. */
static bool is_vouched(const struct claims *claims, const struct claim *claim)
{
    EACH_CLAIM_ON (claim->node, other)
        if (step_of(claims, other)->is_cleaner && other->is_head &&
            step_of(claims, other)->root == step_of(claims, claim)->root)
            return true;
    return false;
}

static bool is_closed(const struct claims *claims, const struct claim *claim)
{
    return claim->is_flagged && claims_dangle(claims->steps.items[claim->step].counts[1]);
}

static bool is_firm(const struct claims *claims, const struct claim *claim)
{
    struct claim_counts counts = claims->steps.items[claim->step].counts[0];
    return claim->is_sure || is_vouched(claims, claim) ||
           (claim->is_head && !claim->is_flagged && 2 * counts.dangling <= counts.all);
}

/* The evidence, strongest first. After it comes the rank of the root. */
static unsigned score(const struct claims *claims, const struct claim *claim)
{
    const struct managed_step *step = step_of(claims, claim);
    bool evidence[] = {is_firm(claims, claim),
                       is_vouched(claims, claim),
                       step->kind < MANAGED_GARBAGE,
                       !step->is_boxed && !step->is_cleaner, /* these only copy an address */
                       claim->fits,
                       !claims_dangle(claims->steps.items[claim->step].counts[0])};
    unsigned total = 1;
    for (size_t i = 0; i < ARRAY_SIZE(evidence); i++)
        total = 2 * total + evidence[i];
    return is_closed(claims, claim) ? 0 : 8 * total + MANAGED_UNKNOWN - step->kind;
}

/* The earlier claim is the nearer. A scan has no order, so there the plainer name wins. */
static bool wins_tie(const struct claims *claims, const struct claim *earlier,
                     const struct claim *later)
{
    const char *first = step_of(claims, earlier)->label, *second = step_of(claims, later)->label;
    int order = COMPARE(strlen(first), strlen(second));
    return step_of(claims, earlier)->kind != MANAGED_UNKNOWN ||
           (order ? order : strcmp(first, second)) < 0;
}

/* Whether the runtime itself has said who holds NODE. */
static bool is_settled(const struct claims *claims, uint32_t node)
{
    if (claims->latest[node] == CLAIMS_IS_OBJECT)
        return true;
    EACH_CLAIM_ON (node, claim)
        if (claim->has_won && claim->is_sure)
            return true;
    return false;
}

void claims_add_rival(struct claims *claims, uint32_t node, uint32_t owner, uint32_t rival)
{
    if (is_settled(claims, node))
        return;
    uint64_t key = (uint64_t)owner << 32 | rival;
    uint32_t index = map_get(&claims->rivalry_indexes, key);
    if (index == MAP_ABSENT) {
        map_put(&claims->rivalry_indexes, key, index = (uint32_t)claims->rivalries.count);
        VECTOR_PUSH(&claims->rivalries, (struct rivalry){owner, rival, 0, UINT32_MAX});
    }
    struct rivalry *rivalry = &claims->rivalries.items[index];
    rivalry->nodes += rivalry->node != node;
    rivalry->node = node;
}

static void judge(struct claims *claims, uint32_t node)
{
    struct claim *winner = claim_at(claims, claims->latest[node]);
    unsigned best = 0;
    EACH_CLAIM_ON (node, claim) {
        unsigned own = score(claims, claim);
        winner = own > best || (own == best && wins_tie(claims, claim, winner)) ? claim : winner;
        best = MAX(best, own);
    }
    if (!best)
        return;
    winner->has_won = true;
    winner->is_weak = !is_firm(claims, winner);
    struct claim_step *step = &claims->steps.items[winner->step];
    step->won++;
    step->won_though_flagged += winner->is_flagged;
    step->vouched += is_vouched(claims, winner);
    /* An object on a thread's stack is mostly a short-lived view of another owner's buffer. */
    enum managed_root end = is_vouched(claims, winner) ? MANAGED_THREAD : MANAGED_GARBAGE;
    EACH_CLAIM_ON (node, claim)
        if (claims_owner(claims, claim) != claims_owner(claims, winner) &&
            claim->is_head >= winner->is_head && claim->fits >= winner->fits &&
            !claim->is_flagged && !step_of(claims, claim)->is_boxed &&
            step_of(claims, claim)->kind < end)
            claims_add_rival(claims, node, claims_owner(claims, winner),
                             claims_owner(claims, claim));
}

void claims_judge(struct claims *claims)
{
    for (uint32_t i = 0; i < claims->list.count; i++)
        if (claims->latest[claims->list.items[i].node] == i + 1)
            judge(claims, claims->list.items[i].node);
}
