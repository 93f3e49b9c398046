/* Gathers the claims, by marking the Java heap or else by scanning it. */
#include "inspector/analysis/claims.h"

#include "base/units.h"

/* A pool's chunk has any number of views. Cleaners come last, and have places kept for them. */
enum { MAX_CLAIMS_ON_NODE = 12, MAX_WITH_CLEANERS = 16 };
/* A thread may be stopped between two stores. A heap that has moved has hundreds. */
enum { TOLERATED_BROKEN = 8 };
enum { MAX_CUTS = 1 << 16 };

static bool is_in_graph(void *context, uint64_t value)
{
    return graph_zone(&((struct claims *)context)->reader, value);
}

/* malloc rounds up to 16 bytes, or to a page. NMT adds a few, and an aligned buffer up to a page.
 */
static bool fits(struct claims *claims, const struct sighting *sighting, struct range node)
{
    uint64_t room = node.end - sighting->value;
    uint64_t slack = room >= 128 * KIB || node.end % PAGE_BYTES == 0 ? PAGE_BYTES + 48 : 48;
    return holders_has_number(claims->holders, sighting, room - MIN(room / 2, slack), room);
}

static int merit(const struct claim *claim)
{
    return 4 * (CLOSING_SURE - (int)claim->closing) + 2 * claim->is_head + claim->fits;
}

/* Finds the node, and counts what the step points at. */
static bool examine(struct claims *claims, const struct sighting *sighting, struct claim *out)
{
    const struct jvm *jvm = claims->holders->jvm;
    while (claims->steps.count < claims->holders->steps.count)
        VECTOR_PUSH(&claims->steps, (struct claim_step){0});
    struct claim_step *step = &claims->steps.items[sighting->step];
    struct graph_node node;
    enum closing closing = holders_closing(claims->holders, sighting);
    if (!graph_find(&claims->reader, sighting->value, &node)) {
        step->freed += !closing && sighting->value % 8 == 0;
        return false;
    }
    /* The JVM's own objects have its vtables. A Thread points at one. */
    if (range_contains(jvm->module->range, memory_word(jvm->vm.memory, node.range.start)) &&
        sighting->value == node.range.start)
        return false;
    *out = (struct claim){sighting->address,
                          sighting->value,
                          node.number,
                          sighting->step,
                          claims->latest[node.number],
                          sighting->value - node.range.start < GRAPH_STRONG_BYTES,
                          fits(claims, sighting, node.range),
                          .closing = closing};
    const struct graph_mapping *mapping = graph_mapping(claims->reader.graph, node.number);
    if (mapping && mapping->region->kind == KIND_ANONYMOUS && !out->is_head && !closing &&
        sighting->value % PAGE_BYTES == 0 && claims->cuts.count < MAX_CUTS)
        VECTOR_PUSH(&claims->cuts, (struct range){sighting->value, sighting->value});
    step->heads += out->is_head;
    step->inner += !out->is_head;
    step->fitting += out->is_head && out->fits;
    return true;
}

static void take_claim(void *context, const struct sighting *sighting)
{
    struct claims *claims = context;
    struct claim claim;
    if (!examine(claims, sighting, &claim))
        return;
    size_t count = 0;
    for (uint32_t at = claim.earlier; at; at = claims->list.items[at - 1].earlier, count++) {
        struct claim *other = &claims->list.items[at - 1];
        if (other->step != claim.step)
            continue;
        claims->steps.items[claim.step].repeated += claim.is_head && !claim.closing;
        claim.earlier = other->earlier;
        *other = merit(&claim) > merit(other) ? claim : *other;
        return;
    }
    if (count >= (claims->holders->steps.items[claim.step].is_cleaner ? MAX_WITH_CLEANERS
                                                                      : MAX_CLAIMS_ON_NODE) ||
        claims->list.count == UINT32_MAX)
        return;
    VECTOR_PUSH(&claims->list, claim);
    claims->latest[claim.node] = (uint32_t)claims->list.count;
}

static void forget(struct claims *claims)
{
    VECTOR_EACH (claim, &claims->list)
        claims->latest[claim->node] = 0;
    claims->list.count = claims->steps.count = 0;
}

/* Gives why marking cannot be trusted, or NULL. Keeps what it has found if that is still of use. */
static struct error *try_marking(struct claims *claims, const struct holder_roots *roots,
                                 char **obstacle)
{
    const struct jvm *jvm = claims->holders->jvm;
    if (jvm->references >= JVM_COLOURED_ABOVE) {
        *obstacle = xstrdup("ZGC's references are not decoded");
        return NULL;
    }
    if (jvm->is_collecting) {
        *obstacle = xstrdup("a garbage collection was moving them; run again");
        return NULL;
    }
    struct marking_counts counts;
    struct error *error = holders_mark(claims->holders, roots, claims->workspace, &counts);
    if (error && error->code != ERROR_NO_MEMORY)
        return error;
    bool is_approximate = snapshot_is_approximate(jvm->snapshot);
    /* In a torn copy, the objects that are newer than their page are missing. */
    if (error || counts.broken > TOLERATED_BROKEN + (is_approximate ? counts.objects / 1000 : 0))
        forget(claims);
    if (error)
        *obstacle = xstrdup(error->message);
    else if (is_approximate)
        *obstacle = format_text(
            "the Java heap was not all copied at one moment; %s%s",
            jvm->snapshot->remedy ? jvm->snapshot->remedy : "run again",
            jvm->snapshot->torn && jvm->snapshot->source == SOURCE_PROCESS ? " or `--fork`" : "");
    else if (counts.broken > TOLERATED_BROKEN)
        *obstacle = format_text("%s lead to no object", units_of(counts.broken, "reference").text);
    error_destroy(error);
    return NULL;
}

static struct error *gather(struct claims *claims, const struct holder_roots *roots)
{
    AUTO_FREE char *obstacle = NULL;
    void *latest;
    TRY(workspace_allocate(claims->workspace,
                           (claims->reader.graph->node_count + UINT64_C(1)) * sizeof(uint32_t),
                           &latest));
    claims->latest = latest;
    TRY(try_marking(claims, roots, &obstacle));
    if (!hotspot_has(&claims->holders->jvm->vm, VM_GLOBAL_HANDLES))
        string_list_add(&claims->warnings,
                        "the tables of this JVM lack JNIHandles::_global_handles, so what only JNI "
                        "code refers to looks lost");
    if (!obstacle)
        return NULL;
    claims->has_scanned = true;
    string_list_add(&claims->warnings,
                    "Java owners are approximate: %s is known by its class and field alone, and "
                    "may be garbage. Objects could not be followed from their roots, since %s",
                    claims->list.count ? "a holder with no path" : "each holder", obstacle);
    return holders_scan(claims->holders);
}

struct error *claims_create(const struct graph *graph, const struct regions *regions,
                            const struct holder_roots *roots, struct workspace *workspace,
                            struct claims **out)
{
    struct claims *claims = *out = xcalloc(1, sizeof *claims);
    claims->reader = graph_reader_begin(graph);
    claims->workspace = workspace;
    claims->holders =
        holders_create(regions->jvm, &regions->jvm_areas,
                       (struct holder_sink){graph->bounds, is_in_graph, take_claim, claims});
    return gather(claims, roots);
}

void claims_destroy(struct claims *claims)
{
    if (!claims)
        return;
    holders_destroy(claims->holders);
    workspace_release(claims->workspace, claims->latest);
    VECTOR_DEINIT(&claims->list);
    VECTOR_DEINIT(&claims->steps);
    VECTOR_DEINIT(&claims->rivalries);
    VECTOR_DEINIT(&claims->cuts);
    map_deinit(&claims->rivalry_indexes);
    map_deinit(&claims->dropped);
    string_list_deinit(&claims->warnings);
    free(claims);
}

static void take_dropped(void *context, const struct sighting *sighting)
{
    struct claims *claims = context;
    struct claim claim;
    if (!examine(claims, sighting, &claim) || !claim.is_head || claim.closing || claim.earlier)
        return;
    uint32_t known = map_get(&claims->dropped, claim.node);
    /* Two objects with one address cannot both have leaked it. */
    claims->steps.items[claim.step].repeated += known == claim.step;
    if (known == MAP_ABSENT)
        map_put(&claims->dropped, claim.node, claim.step);
}

struct error *claims_find_dropped(struct claims *claims, struct types *types)
{
    claims->holders->sink.take = take_dropped;
    struct error *error = holders_scan(claims->holders);
    for (size_t i = 0; i < claims->dropped.capacity; i++) {
        struct map_slot *slot = &claims->dropped.slots[i];
        if (!slot->used)
            continue;
        const struct claim_step *step = &claims->steps.items[slot->value];
        AUTO_FREE char *name =
            concat("dropped ", claims->holders->steps.items[slot->value].type, NULL);
        slot->value = step->freed + step->inner + step->repeated > step->heads - step->repeated
                          ? TYPE_NONE
                          : names_intern(&types->names, name);
    }
    return error;
}

char *claims_describe(const struct claims *claims, uint32_t step)
{
    const struct holder_step *steps = claims->holders->steps.items;
    char *text = xstrdup(steps[step].label);
    for (uint32_t at = steps[step].parent; at; at = steps[at].parent)
        text = reconcat(text, steps[at].label, " > ", text, NULL);
    return text;
}
