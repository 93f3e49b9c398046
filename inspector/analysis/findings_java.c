/* The words of a finding whose owner is Java's: which objects hold it, how surely, and the cure. */
#include "base/units.h"
#include "inspector/analysis/advice.h"
#include "inspector/analysis/findings.h"

static uint64_t weight_of(const struct ownership *ownership, const struct claim_step *step)
{
    const struct tally *total = &ownership->places.list.items[step->place].total;
    return step->won ? 1 + total->resident_bytes - total->file_bytes : 0;
}

static uint32_t find_heaviest_step(const struct ownership *ownership, uint32_t owner)
{
    const struct claim_step *steps = ownership->claims->steps.items;
    uint32_t best = 0;
    for (uint32_t i = 1; i < ownership->claims->steps.count; i++)
        if (steps[i].owner == owner &&
            weight_of(ownership, &steps[i]) > weight_of(ownership, &steps[best]))
            best = i;
    return best;
}

static void add_doubts(const struct ownership *ownership, uint32_t owner, uint32_t number,
                       string_list *sentences)
{
    const struct claims *claims = ownership->claims;
    const struct claim_step *step = &claims->steps.items[number];
    AUTO_FREE char *rivalry = ownership_describe_rivalry(ownership, owner);
    if (rivalry)
        string_list_add(sentences, "%s.", rivalry);
    if (claims->holders->steps.items[number].kind == HOLDER_UNKNOWN)
        string_list_add(sentences, "This is approximate: the objects may be garbage.");
    else if (2 * step->won_though_stale > step->won)
        string_list_add(sentences,
                        "Most of these objects look closed, so their addresses may be stale, and "
                        "the memory lost by other code.");
    else if (claims_is_suspect(step) && 2 * step->vouched < step->won)
        string_list_add(sentences,
                        "Of such objects, %s point at freed memory and %s at the block of another. "
                        "If they keep their address once closed, some of this is other code's.",
                        units_count(step->freed).text, units_count(step->repeated).text);
}

void findings_word_java(struct finding *finding, const struct model *model, uint32_t number)
{
    const struct ownership *ownership = model->ownership;
    const struct claims *claims = ownership->claims;
    const struct owner *owner = &ownership->roots.owners.items[number];
    uint32_t step = find_heaviest_step(ownership, number);
    if (!step)
        return;
    AUTO_FREE char *path = claims_describe(claims, step);
    const struct advice *advice = advice_find(path);
    const char *type = claims->holders->steps.items[step].type;
    CLEANUP(string_list_deinit) string_list sentences = {0};
    uint64_t objects = 0;
    for (size_t i = 1; type && i < claims->steps.count; i++)
        if (claims->steps.items[i].owner == number && claims->holders->steps.items[i].type == type)
            objects += claims->steps.items[i].won;
    string_list_add(&sentences, "%s", finding->detail);
    if (type)
        string_list_add(&sentences, "%s in objects of %s lead%s to it.",
                        units_of(objects, "pointer").text, type, objects == 1 ? "s" : "");
    if (advice->fact)
        string_list_add(&sentences, "%s", advice->fact);
    add_doubts(ownership, number, step, &sentences);
    free(finding->detail);
    free(finding->advice);
    finding->detail = string_list_join(&sentences, " ");
    if (owner->rank == RANK_AWAITING_GC)
        finding->advice = format_text(
            "These objects are garbage, but so small on the Java heap that the collection which "
            "frees their memory may be long in coming. To free it at once, %s `record --for 60s` "
            "names the code that creates "
            "them. If collections do run, see in `threads` whether the Finalizer is stuck.",
            advice->fact ? advice->cure : "close each one.");
    else
        finding->advice = format_text(
            "If it keeps growing, %s `record --for 60s` names the code that adds to it.",
            advice->cure);
}
