/* The sentences on a runtime's own heap: the objects that one root holds, garbage and free space.
 */
#include "inspector/findings/objects.h"
#include "base/text.h"
#include "base/units.h"
#include "inspector/findings/wording/wording.h"

static void describe_types(struct wording *wording)
{
    enum { MAX_TYPES = 3 };
    const struct tally *total = &wording->finding->total;
    CLEANUP(string_list_deinit) string_list parts = {0};
    object_group_list types = {0};
    const struct ownership *ownership = wording->model->ownership;
    AUTO_FREE uint8_t *steps = xcalloc(ownership->path_tree.list.count, 1);
    for (uint32_t at = 1; at < ownership->path_tree.list.count; at++)
        steps[at] = findings_has_step(wording->findings, wording->finding, ownership, at);
    objects_count_types(ownership, steps, &types);
    VECTOR_EACH (type, &types)
        if (parts.count < MAX_TYPES && type->bytes >= total->object_bytes / 20)
            string_list_add(&parts, "%s in %s of %s", units_size(type->bytes).text,
                            units_count(type->objects).text, type->type);
    AUTO_FREE char *list = string_list_join(&parts, "; ");
    string_list_add(&wording->detail, "%s is in %s of the %s heap%s%s.",
                    units_size(total->object_bytes).text, units_of(total->objects, "object").text,
                    wording->model->regions->managed->runtime->language, parts.count ? ": " : "",
                    list);
    VECTOR_DEINIT(&types);
}

void wording_describe_objects(struct wording *wording, uint32_t owner)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct managed_heap *heap = ownership->references.heap;
    /* Most findings are too small to be worth a pass over all groups. */
    if (wording->finding->total.object_bytes < MIB) {
        string_list_add(&wording->detail, "%s is in %s.",
                        units_size(wording->finding->total.object_bytes).text,
                        units_of(wording->finding->total.objects, "object").text);
        return;
    }
    describe_types(wording);
    VECTOR_EACH (found, &heap->second_roots)
        if (ownership->claims->steps.items[found->root].owner == owner &&
            !wording->finding->field_steps.count)
            string_list_add(&wording->detail,
                            "%s also reaches about %s of %s, so clearing only one of the two would "
                            "not free that.",
                            heap->steps.items[found->second].label, units_size(found->bytes).text,
                            wording->finding->is_part ? "what this root holds" : "it");
}

const char *wording_cure_for_step(const struct managed_step *step)
{
    if (step->advice)
        return step->advice;
    switch (step->kind) {
    case MANAGED_THREAD_LOCAL:
        return "remove each value when its task is done, since a pool's threads never end.";
    case MANAGED_HANDLE:
        return "look for native code that makes such references and never deletes them.";
    case MANAGED_THREAD:
        return "check what that code keeps while it runs.";
    default:
        return "look for code that adds to it and never removes, or give it a size limit.";
    }
}

void wording_advise_on_objects(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    const struct regions *regions = wording->model->regions;
    const struct runtime *runtime = regions->managed->runtime;
    AUTO_FREE char *name = text_quote(finding->root->name);
    const char *advice = wording_runtime_advice(wording);
    if (finding->verdict == VERDICT_LOST) {
        string_list_add(&wording->advice, "%s", runtime->lost_advice);
    } else if (finding->verdict == VERDICT_AWAITING_GC && finding->bytes >= MIB) {
        string_list_add(
            &wording->advice, "%s %s",
            advice ? advice
                   : "These objects are garbage, and wait for their finalizers or cleaners.",
            runtime->garbage_advice);
    } else if (finding->bytes < MAX(MIB, regions->resident_bytes / 33) ||
               finding_is_runtimes_own(finding, regions->resident_bytes)) {
        wording_say_harmless(wording, NULL);
    } else if (finding->root->rank == RANK_RUNTIME) {
        string_list_add(&wording->advice, "%s", runtime->own_advice);
    } else {
        string_list_add(
            &wording->advice,
            "`diff --for 1m` shows whether it still grows. If so, %s `owners %s` shows what it "
            "holds.",
            wording_cure_for_step(
                &(struct managed_step){.advice = advice, .kind = finding->root->managed_root}),
            name);
    }
}

bool wording_is_usual_room(const struct wording *wording)
{
    return wording->finding->bytes <
           MAX(32 * MIB, wording->model->regions->resident_bytes / 5) +
               wording->model->ownership->references.heap->usage.young_bytes;
}

void wording_write_unused_heap(struct wording *wording)
{
    const struct regions *regions = wording->model->regions;
    const struct runtime *runtime = regions->managed->runtime;
    const struct finding *finding = wording->finding;
    struct objects_usage usage = objects_usage(wording->model->ownership);
    uint64_t ledger[KIND_COUNT];
    model_ledger(wording->model, ledger);
    wording->summary =
        finding->cause == CAUSE_FREE_SPACE
            ? format_text("retained in the %s heap: free space, and no leak", runtime->language)
        : usage.has_free
            ? format_text("awaiting a GC: garbage in the %s heap, and no leak", runtime->language)
            : format_text("awaiting a GC: garbage or free space in the %s heap, and no leak",
                          runtime->language);
    string_list_add(&wording->detail, "%s of this %s heap is live.",
                    units_size(usage.live_bytes + usage.soft_bytes).text,
                    units_size(ledger[runtime->objects_kind]).text);
    if (finding->cause == CAUSE_FREE_SPACE && runtime->explain_free_space)
        runtime->explain_free_space(wording->model->ownership->references.heap, &wording->detail);
    if (wording_is_usual_room(wording))
        wording_say_harmless(wording, NULL);
    else
        VECTOR_PUSH(&wording->advice, runtime->advise_on_heap_size(
                                          regions->managed, usage.live_bytes + usage.soft_bytes));
}
