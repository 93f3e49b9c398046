/* Findings on malloc's memory: what is held, what is lost, and what malloc merely keeps. */
#include "base/units.h"
#include "inspector/analysis/census.h"
#include "inspector/analysis/findings.h"

static char *held_detail(const struct tally *total)
{
    uint64_t in_blocks = total->bytes - total->mapped_bytes;
    AUTO_FREE char *blocks = format_text("%s allocated in %s", units_size(in_blocks).text,
                                         units_of(total->blocks, "block").text);
    if (total->mapped_resident_bytes <= total->resident_bytes / 100)
        return format_text("%s.", blocks);
    return format_text(
        "%s resident in anonymous mappings%s%s. The kernel merges neighbouring mappings, "
        "so some may be another's.",
        units_size(total->mapped_resident_bytes).text, total->blocks ? ", and " : "",
        total->blocks ? blocks : "");
}

static char *held_advice(const struct owner *owner, const struct finding *finding, bool in_runtime)
{
    if (owner->rank == RANK_JVM)
        return xstrdup("Nothing to do: this is the JVM's own working memory, for its compilers, "
                       "collectors and classes. Should it keep growing, `record --for 60s` shows "
                       "which part does.");
    if (owner->is_runtime_heap)
        return format_text("whymem cannot tell these objects apart; the note above names the tool "
                           "that can. `blocks --owner '%s'` gives the sizes of their buffers.",
                           owner->name);
    bool is_weak = false;
    VECTOR_EACH (step, &finding->path)
        is_weak |= step != finding->path.items && **step == '~';
    const char *question =
        in_runtime && finding->kind == KIND_ANONYMOUS
            ? "The mappings are most likely the language runtime's own, for which see the note "
              "above."
        : owner->is_unnamed
            ? "The module has no symbol there; with its debug file (--debug-dir) this "
              "gets a name."

        : owner->rank == RANK_JAVA_HEAP
            ? "Words in the Java heap point at it whose object was not found, as in a long[]."
        : owner->rank == RANK_UNRECORDED
            ? "An older block holds it, or it is lost and only the allocator still points at it."
        : owner->rank == RANK_UNREAD ? "No pointer to it was found, but a thread could not be "
                                       "stopped to read its registers. If it grows, it is a leak."
        : owner->rank == RANK_STACK
            ? "A local variable holds it; `threads` shows what they are doing."
        : owner->rank == RANK_MAPPING
            ? "Only memory outside malloc points at it, such as a "
              "garbage-collected heap."
            : "If it keeps growing, `record --for 60s` names the code that adds to it.";
    /* Single quotes suit the prompt and a shell alike, where ! and * have a meaning. */
    return format_text(
        "`owners '%s'` shows what it holds. %s%s", owner->name, question,
        is_weak ? " A step marked ~ points into the middle of its target, and may be chance." : "");
}

static void add_held(struct findings *findings, const struct model *model, uint32_t number)
{
    const struct ownership *ownership = model->ownership;
    const struct owner *owner = &ownership->roots.owners.items[number];
    /* Its files have findings of their own. */
    struct tally rest = *ownership_total(ownership, number), *total = &rest;
    rest.bytes -= rest.file_bytes;
    rest.resident_bytes -= rest.file_bytes;
    if (!total->resident_bytes)
        return;
    struct finding finding = {
        verdict_of_owner(owner),
        2 * total->mapped_resident_bytes > total->resident_bytes ? KIND_ANONYMOUS
                                                                 : KIND_MALLOC_USED,
        total->resident_bytes,
        total->bytes,
        total->blocks,
        xstrdup(owner->name),
        .summary =
            format_text("%s by %s",
                        owner->rank == RANK_AWAITING_GC  ? "awaiting a GC, and held only"
                        : owner->rank == RANK_UNRECORDED ? "allocated while recording, and held"
                        : owner->rank == RANK_UNREAD     ? "unexplained: either lost, or held"
                                                         : "held",
                        owner->name),
        .detail = held_detail(total),
        .subject = SUBJECT_OWNER(number)};
    ownership_path(ownership, number, true, &finding.path);
    finding.advice = held_advice(owner, &finding, findings->runtime_advice);
    if (owner->is_java)
        findings_word_java(&finding, model, number);
    VECTOR_PUSH(&findings->list, finding);
}

/* The class that most of the directly lost blocks have says more than the buffers below them. */
static char *describe_direct(const struct census *census, const struct types *types)
{
    const struct block_group *most = NULL;
    VECTOR_EACH (group, &census->groups)
        if (group->type >= TYPE_FIRST_CLASS &&
            group->direct_blocks > (most ? most->direct_blocks : 0))
            most = group;
    if (!most || most->direct_blocks < census->total.direct_blocks / 10)
        return xstrdup("");
    return format_text(" Lost directly: %s of %s.", units_of(most->direct_blocks, "object").text,
                       types_name(types, most->type));
}

static char *describe_groups(const struct census *census, const struct types *types)
{
    enum { MAX_GROUPS = 3 };
    CLEANUP(string_list_deinit) string_list parts = {0};
    struct block_group rest = {0};
    uint64_t smallest = UINT64_MAX, notable = census->total.bytes / 20;
    VECTOR_EACH (group, &census->groups) {
        const char *type = types_name(types, group->type);
        if (parts.count < MAX_GROUPS && group->bytes >= notable) {
            string_list_add(&parts, "%s in %s of %s%s%s%s", units_size(group->bytes).text,
                            units_of(group->blocks, "block").text,
                            units_of(group->size, "byte").text, type ? " (" : "", type ? type : "",
                            type ? ")" : "");
            continue;
        }
        rest.blocks += group->blocks;
        rest.bytes += group->bytes;
        rest.size = MAX(rest.size, group->size);
        smallest = MIN(smallest, group->size);
    }
    if (rest.blocks && rest.bytes >= notable)
        string_list_add(&parts, "%s in %s of %s to %s", units_size(rest.bytes).text,
                        units_of(rest.blocks, "block").text, units_count(smallest).text,
                        units_of(rest.size, "byte").text);
    AUTO_FREE char *list = string_list_join(&parts, "; "), *direct = describe_direct(census, types);
    return format_text("%s.%s", list, direct);
}

static struct error *add_unreached(struct findings *findings, struct model *model)
{
    struct block_filter filter = ALL_BLOCKS;
    filter.owner = model->ownership->lost_owner;
    CLEANUP(census_deinit) struct census census;
    TRY(census_take(model, &filter, GROUP_BY_TYPE | GROUP_BY_SIZE, &census));
    const struct block_group *total = &census.total;
    if (!total->blocks)
        return NULL;
    struct finding finding = {VERDICT_LOST,
                              KIND_MALLOC_USED,
                              total->resident_bytes,
                              total->bytes,
                              total->blocks,
                              .detail = describe_groups(&census, model->types),
                              .subject = SUBJECT_OWNER(filter.owner)};
    if (ownership_proves_loss(model->ownership)) {
        finding.summary = format_text("lost: %s that the program can no longer reach",
                                      units_of(total->blocks, "block").text);
        finding.advice =
            format_text("`leaks` lists the groups, and `dump 0x%" PRIx64 "` shows one of the "
                        "largest. If it keeps growing, `record --for 60s` names the code that "
                        "forgets to free them.",
                        census.groups.items[0].example);
    } else {
        const char *remedy = model->snapshot->remedy;
        finding.verdict = VERDICT_UNEXPLAINED;
        finding.summary = format_text("unexplained: %s to which no pointer was found",
                                      units_of(total->blocks, "block").text);
        finding.advice =
            remedy ? format_text("The snapshot is approximate and may lack the pointers. To "
                                 "settle it, %s.",
                                 remedy)
                   : xstrdup("The heap is damaged, so these may be free. Find the damage "
                             "first, with AddressSanitizer or valgrind.");
    }
    VECTOR_PUSH(&findings->list, finding);
    return NULL;
}

static char *retained_advice(const struct model *model)
{
    const struct heap *heap = model->heap;
    const struct heap_totals *totals = &heap->totals;
    const struct jvm *jvm = model->regions->jvm;
    if (jvm && totals->free_resident_bytes < MAX(64 * MIB, model->regions->resident_bytes / 10))
        return xstrdup("Nothing to do: a JVM's compilers work in bursts and leave this much, and "
                       "malloc will use it again.");
    return format_text(
        "%s%s `heap` shows each arena.",
        totals->trimmable_bytes < totals->free_resident_bytes / 2
            ? "Trimming helps little, since most of it shares pages with live blocks. malloc will "
              "use it again."
        : jvm && hotspot_find_flag(&jvm->vm, "TrimNativeHeapInterval")
            ? "`jcmd PID System.trim_native_heap` gives it back now, and "
              "-XX:TrimNativeHeapInterval=60000 every minute."
        : jvm ? "This JVM cannot trim by itself, as later ones can. MALLOC_TRIM_THRESHOLD_=131072 "
                "makes malloc give more back."
              : "Have the program call malloc_trim(0) after a burst, or now and then.",
        heap->arenas.count > 2 ? " With MALLOC_ARENA_MAX=2, threads reuse each other's free memory."
                               : "");
}

static void add_retained(struct findings *findings, const struct model *model)
{
    const struct heap *heap = model->heap;
    const struct heap_totals *totals = &heap->totals;
    VECTOR_PUSH(&findings->list,
                (struct finding){
                    VERDICT_RETAINED, KIND_MALLOC_FREE, totals->free_resident_bytes,
                    totals->free_bytes, totals->free_blocks,
                    .summary = xstrdup("retained by malloc: freed by the program, and no leak"),
                    .detail = format_text("%s in %s. malloc_trim would give back %s.",
                                          units_of(totals->free_blocks, "free chunk").text,
                                          units_of(heap->arenas.count, "arena").text,
                                          units_size(totals->trimmable_bytes).text),
                    .advice = retained_advice(model)});
}

struct error *findings_add_heap(struct findings *findings, struct model *model)
{
    const struct heap *heap = model->heap;
    const struct ownership *ownership = model->ownership;
    if (heap->unreadable && !ownership)
        return NULL;
    if (!heap->unreadable)
        add_retained(findings, model);
    if (!ownership) {
        VECTOR_PUSH(
            &findings->list,
            (struct finding){VERDICT_UNEXPLAINED, KIND_MALLOC_USED,
                             model->regions->ledger[KIND_MALLOC_USED], heap->totals.bytes,
                             heap->totals.blocks,
                             .summary = xstrdup("unexplained: blocks whose owners were not sought"),
                             .advice = xstrdup("Give whymem room with --spill-dir.")});
        return NULL;
    }
    for (uint32_t owner = 0; owner < ownership->roots.owners.count; owner++)
        if (owner != ownership->lost_owner)
            add_held(findings, model, owner);
    return heap->unreadable && !heap->is_recorded ? NULL : add_unreached(findings, model);
}
