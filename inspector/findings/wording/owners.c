/* The sentences of a finding on what one root holds: by which objects, how surely, and the cure. */
#include "base/text.h"
#include "base/units.h"
#include "inspector/findings/servers.h"
#include "inspector/findings/wording/wording.h"

static const char names_adder[] = "`record --for 60s` names the code that adds to it.";

static uint64_t weight_of(const struct ownership *ownership, const struct claim_step *step)
{
    const struct tally *total = &ownership->path_tree.list.items[step->path_step].total;
    return step->won ? 1 + total->resident_bytes - total->file_bytes : 0;
}

static uint32_t find_heaviest_step(const struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct claim_step *steps = ownership->claims->steps.items;
    uint32_t best = 0;
    for (uint32_t i = 1; i < ownership->claims->steps.count; i++)
        if (weight_of(ownership, &steps[i]) > weight_of(ownership, &steps[best]) &&
            findings_has_step(wording->findings, wording->finding, ownership, steps[i].path_step))
            best = i;
    return best;
}

static void say_how_sure(const struct ownership *ownership, uint32_t owner, uint32_t number,
                         string_list *sentences)
{
    const struct claim_step *step = &ownership->claims->steps.items[number];
    AUTO_FREE char *rivalry = ownership_describe_rivalry(ownership, owner);
    if (rivalry)
        string_list_add(sentences, "%s.", rivalry);
    if (references_step(&ownership->references, number)->kind == MANAGED_UNKNOWN)
        string_list_add(sentences, "This is approximate: the objects may be garbage.");
    else if (2 * step->won_though_flagged > step->won)
        string_list_add(sentences,
                        "Most of these objects look closed, by a flag. If that flag means "
                        "that their memory was freed, other code has lost these blocks.");
    else if (claims_dangle(step->counts[0]) && 2 * step->vouched < step->won)
        string_list_add(
            sentences,
            "Of such objects, %s point at freed memory or at another object's block. If they keep "
            "their address after they are closed, some of this memory belongs to other code.",
            units_count(step->counts[0].dangling).text);
}

/* STEP is that of the objects that hold most of it. */
static void write_managed(struct wording *wording, uint32_t owner, uint32_t step)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct references *references = &ownership->references;
    const struct runtime *runtime = references->regions->managed->runtime;
    CLEANUP(string_list_deinit) string_list classes = {0};
    for (uint32_t at = step; at; at = references_step(references, at)->parent)
        if (references_step(references, at)->holder)
            string_list_add(&classes, "%s", references_step(references, at)->holder);
    struct holder_advice advice =
        runtime->advise_on_holder ? runtime->advise_on_holder(&classes) : (struct holder_advice){0};
    advice.cure =
        advice.cure ? advice.cure : wording_cure_for_step(references_step(references, step));
    const char *type = references_step(references, step)->type;
    uint64_t objects = 0;
    for (uint32_t i = 1; type && i < ownership->claims->steps.count; i++)
        if (ownership->claims->steps.items[i].owner == owner &&
            references_step(references, i)->type == type)
            objects += ownership->claims->steps.items[i].won;
    if (type)
        string_list_add(&wording->detail, "%s in objects of %s lead%s to it.",
                        units_of(objects, "pointer").text, type, objects == 1 ? "s" : "");
    if (advice.fact)
        string_list_add(&wording->detail, "%s", advice.fact);
    say_how_sure(ownership, owner, step, &wording->detail);
    if (wording->finding->verdict == VERDICT_LOST) {
        string_list_add(&wording->advice, "%s", runtime->lost_advice);
        return;
    }
    if (wording->finding->allocated_bytes < MIB) {
        wording_say_harmless(wording, NULL);
        return;
    }
    if (wording->finding->verdict != VERDICT_AWAITING_GC) {
        string_list_add(&wording->advice, "If it keeps growing, %s", advice.cure);
        wording_suggest_recording(wording, names_adder);
        return;
    }
    if (references_step(references, step)->advice) {
        if (wording_is_usual_room(wording))
            wording_say_harmless(wording, "the next collections will free it");
        else
            string_list_add(&wording->advice, "%s %s", advice.cure, runtime->garbage_advice);
        return;
    }
    string_list_add(&wording->advice,
                    "These objects are garbage. They are so small on the %s heap that the "
                    "collection which frees their native memory may take long to come. To free it "
                    "at once, %s",
                    runtime->language, advice.fact ? advice.cure : "close each one.");
    wording_suggest_recording(wording, "`record --for 60s` names the code that creates them.");
    string_list_add(&wording->advice, "%s", runtime->garbage_advice);
}

/* What this kind of root means for the reader, or NULL for an ordinary variable. */
static const char *explain_root(const struct wording *wording)
{
    const struct owner *owner = wording->finding->root;
    if (wording->finding->kind == KIND_ANONYMOUS && runtimes_advice(&wording->model->runtimes))
        return "The mappings are most likely the language runtime's own; see the note above.";
    switch (owner->rank) {
    case RANK_MANAGED_HEAP:
        return "Words in the runtime's heap point at this memory, but their objects were not "
               "found. They may be in an array of numbers.";
    case RANK_UNRECORDED:
        return "Either an older block holds this memory, or it is lost and only the allocator "
               "still points at it.";
    case RANK_UNREAD:
        return "No pointer to this memory was found, but a thread could not be stopped to read its "
               "registers. If it grows, it is a leak.";
    case RANK_KERNEL:
        return "Only the kernel has these pointers, as the data of epoll entries or timers. If "
               "their number keeps growing, look for connections that are never closed.";
    case RANK_STACK:
        return owner->identity.kind == IDENTITY_STACKS
                   ? "A local variable holds it. `threads` shows what each thread is doing."
                   : NULL;
    case RANK_MAPPING:
        return "Only memory outside malloc points at it, such as a garbage-collected heap.";
    default:
        return NULL;
    }
}

static void advise_on_native(struct wording *wording)
{
    const struct owner *owner = wording->finding->root;
    AUTO_FREE char *name = text_quote(owner->name);
    if (owner->rank == RANK_RUNTIME) {
        if (finding_is_runtimes_own(wording->finding, wording->model->regions->resident_bytes))
            wording_say_harmless(wording, NULL);
        else
            string_list_add(&wording->advice, "%s",
                            wording->model->regions->managed->runtime->own_advice);
    } else if (owner->is_whole_heap) {
        string_list_add(
            &wording->advice,
            "whymem cannot tell these objects apart. The note above names the tool that "
            "can. `blocks --owner %s` gives the sizes of their buffers.",
            name);
    } else if (owner->rank == RANK_OTHER_HEAP) {
        if (owner->allocator && owner->allocator->advice)
            string_list_add(&wording->advice, "whymem cannot look inside it; %s.",
                            owner->allocator->advice);
        else
            string_list_add(&wording->advice,
                            "Several globals point into these mappings, as into the heap of an "
                            "allocator that whymem does not know. `maps` lists the mappings, and "
                            "`who ADDRESS` lists the pointers into one.");
        wording_suggest_recording(wording, "`record --for 60s` names the code that makes it grow.");
    } else {
        bool has_fields = wording_write_fields(wording);
        string_list_add(&wording->advice, "`owners %s` shows what it holds.", name);
        if (!has_fields)
            wording_suggest_debug_file(wording);
        if (explain_root(wording))
            string_list_add(&wording->advice, "%s", explain_root(wording));
        else if (!has_fields)
            wording_suggest_recording(
                wording, "If it keeps growing, `record --for 60s` names the code that adds to it.");
        else if (2 * wording->finding->total.unused_bytes <= wording->finding->bytes)
            wording_suggest_recording(wording, names_adder);
        if (wording->finding->has_weak_step)
            string_list_add(
                &wording->advice,
                "An inner pointer leads into the middle of a block, and may be a chance match.");
    }
}

/* Says what the blocks are, if most have a size that the server is known to use. */
static void explain_blocks(struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    struct range sizes;
    uint64_t bytes = 0;
    const char *fact =
        wording->finding->bytes >= MIB ? servers_explain(wording->model->snapshot, &sizes) : NULL;
    if (!fact)
        return;
    VECTOR_EACH (step, &ownership->path_tree.list)
        if (range_contains(sizes, step->largest) &&
            findings_has_step(wording->findings, wording->finding, ownership,
                              (uint32_t)(step - ownership->path_tree.list.items)))
            bytes += step->own.bytes;
    if (2 * bytes > wording->finding->allocated_bytes)
        string_list_add(&wording->detail, "%s", fact);
}

static char *name_holder(const struct finding *finding)
{
    const struct owner *owner = finding->root;
    if (owner->identity.kind == IDENTITY_THREAD_LOCAL && owner->variable)
        return concat("`", owner->variable, "`, a thread-local variable", NULL);
    if (owner->identity.kind != IDENTITY_LOCAL)
        return xstrdup(finding->path.items[0]);
    AUTO_FREE char *place = owner->file ? format_text(" (%s:%d)", owner->file, owner->line) : NULL;
    return concat("`", owner->variable, "`, a local variable of ", owner->identity.module, place,
                  NULL);
}

/* A runtime's threads and libraries always hold a little native memory. */
static bool is_small_beside_runtime(const struct wording *wording)
{
    const struct regions *regions = wording->model->regions;
    return regions->managed && wording->finding->verdict == VERDICT_HELD &&
           wording->finding->allocated_bytes < MIN(4 * MIB, regions->resident_bytes / 20);
}

void wording_write_owner(struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct finding *finding = wording->finding;
    const struct owner *owner = finding->root;
    uint32_t number = (uint32_t)(owner - ownership->roots.owners.items);
    const struct tally *total = &finding->total;
    if (wording_write_pooled(wording, number))
        return;
    bool has_mappings = total->mapped_resident_bytes > finding->bytes / 100;
    AUTO_FREE char *name = name_holder(finding);
    wording->summary =
        finding->verdict == VERDICT_LOST ? concat("lost: ", owner->name, NULL)
        : owner->is_whole_heap ||
                (owner->rank == RANK_OTHER_HEAP && finding->kind == KIND_ANONYMOUS)
            ? concat("unexplained: ", owner->name, NULL)
            : format_text(
                  "%s by %s%s",
                  owner->rank == RANK_AWAITING_GC           ? "awaiting a GC, and held only"
                  : owner->rank == RANK_UNRECORDED          ? "allocated while recording, and held"
                  : finding->verdict == VERDICT_UNEXPLAINED ? "unexplained: either lost, or held"
                                                            : "held",
                  owner->threads.count ? "the "
                  : finding->is_part && !owner->variable && owner->identity.kind != IDENTITY_FRAME
                      ? "a part of "
                      : "",
                  name);
    if (has_mappings && owner->rank == RANK_OTHER_HEAP)
        string_list_add(&wording->detail, "%s is resident in its mappings.",
                        units_size(total->mapped_resident_bytes).text);
    else if (has_mappings)
        string_list_add(&wording->detail,
                        "%s is resident in anonymous mappings. The kernel merges neighbouring "
                        "mappings, so a part of that may belong to other code.",
                        units_size(total->mapped_resident_bytes).text);
    if (total->objects)
        wording_describe_tasks(wording, number);
    if (total->objects)
        wording_describe_objects(wording, number);
    if (total->blocks || (!has_mappings && !total->objects))
        string_list_add(
            &wording->detail,
            total->objects ? "%s is native memory, in %s." : "%s is allocated in %s.",
            units_size(total->bytes - total->file_bytes - total->mapped_bytes - total->object_bytes)
                .text,
            units_of(total->blocks, "block").text);
    if (total->buffers)
        wording_describe_buffers(wording, number);
    explain_blocks(wording);
    uint32_t step = owner->is_managed && !memory_kind_has_objects(finding->kind)
                        ? find_heaviest_step(wording)
                        : 0;
    if (memory_kind_has_objects(finding->kind))
        wording_advise_on_objects(wording);
    else if (is_small_beside_runtime(wording))
        wording_say_harmless(wording, NULL);
    else if (step)
        write_managed(wording, number, step);
    else
        advise_on_native(wording);
}
