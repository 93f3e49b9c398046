#include "inspector/runtime/hotspot/findings.h"

#include "base/text.h"
#include "base/units.h"
#include "inspector/runtime/hotspot/heap/holders.h"
#include "inspector/runtime/hotspot/nmt.h"

/* An application server has a loader for each application. Far more than that is a leak. */
enum { MANY_LOADERS = 100, MANY_CLASSES = 10000 };

/* The loaders of one class. */
struct loader_group {
    const char *name;
    uint64_t loaders, classes, bytes;
    bool is_builtin;
};

static struct runtime_finding describe_loaders(const struct loader_group *group)
{
    return (struct runtime_finding){
        KIND_JVM_METASPACE,
        group->bytes,
        group->classes,
        xstrdup(group->name),
        format_text("held in the metaspace by the classes of %s", group->name),
        format_text("%s class%s%s%s. The share of the metaspace is an estimate.",
                    units_count(group->classes).text, group->classes == 1 ? "" : "es",
                    group->loaders ? ", defined by " : "",
                    group->loaders ? units_of(group->loaders, "loader").text : ""),
        copy_optional(
            group->loaders >= MANY_LOADERS && !group->is_builtin
                ? "A class is unloaded only together with its loader, when nothing refers to "
                  "either. Find what keeps these loaders alive, or create fewer of them. "
                  "-XX:MaxMetaspaceSize turns the growth into an OutOfMemoryError."
            : group->classes >= MANY_CLASSES
                ? "If their number keeps growing, look for code that generates classes: "
                  "proxies, scripts or serializers."
                : NULL)};
}

static void add_metaspace(const struct jvm *jvm, const struct runtime_usage *usage,
                          runtime_finding_list *findings)
{
    const struct holders *holders = (const struct holders *)usage->objects;
    CLEANUP(loaders_deinit) struct loaders loaders;
    loaders_init(&loaders, jvm);
    loaders_measure_metaspace(&loaders, usage->areas, usage->ledger[KIND_JVM_METASPACE]);
    AUTO_FREE struct loader_group *groups = xcalloc(loaders.types.list.count, sizeof *groups);
    for (uint32_t i = 0; i < loaders.list.count; i++) {
        const struct loader *loader = &loaders.list.items[i];
        struct loader_group *group = &groups[loader->type];
        if (holders && holders_has_charged(holders, i))
            continue;
        group->name = loaders_type(&loaders, loader);
        group->is_builtin |=
            !loader->type || (!loader->is_for_one_class && loaders_is_internal(&loaders, loader));
        group->loaders += loader->type && loader->classes.count && !loader->is_for_one_class;
        group->bytes += loader->metaspace_bytes;
        VECTOR_EACH (class, &loader->classes)
            group->classes += loaders_is_in_metaspace(usage->areas, *class);
    }
    for (size_t i = 0; i < loaders.types.list.count; i++)
        if (groups[i].classes)
            VECTOR_PUSH(findings, describe_loaders(&groups[i]));
}

static void add_nmt_note(const struct jvm *jvm, const struct heap *heap, string_list *notes)
{
    CLEANUP(nmt_deinit) struct nmt nmt;
    nmt_read(jvm, heap->singles.count, &nmt);
    uint64_t used = heap->totals.bytes, tracked = nmt.bytes + nmt.overhead_bytes;
    if (nmt.is_on && !nmt.categories.count)
        string_list_add(
            notes, "NMT is on, but its counters cannot be found without the symbols of " JVM_LIBRARY
                   ". Give the directory of its debug file with --debug-dir.");
    else if (nmt.is_on && heap->failure)
        string_list_add(notes, "NMT tracks %s of what the JVM has allocated from malloc.",
                        units_size(tracked).text);
    else if (nmt.is_on)
        string_list_add(
            notes,
            "Of the %s allocated from malloc, NMT tracks about %s. The other %s belongs to "
            "native libraries, such as zlib and JNI code, which NMT cannot see.",
            units_size(used).text, units_size(MIN(tracked, used)).text,
            units_size(used - MIN(tracked, used)).text);
}

void jvm_add_findings(const struct runtime_instance *instance, const struct runtime_usage *usage,
                      runtime_finding_list *findings, string_list *notes)
{
    const struct jvm *jvm = jvm_of(instance);
    add_metaspace(jvm, usage, findings);
    add_nmt_note(jvm, usage->heap, notes);
    if (usage->repeated_bytes)
        string_list_add(notes,
                        "ZGC maps its heap three times. whymem counts the heap once, so `ps` and "
                        "`top` show %s more than the process really uses.",
                        units_size(usage->repeated_bytes).text);
}

const char *jvm_explain_kind(const struct runtime_instance *instance, enum memory_kind kind,
                             string_list *advice)
{
    static const char *const places[KIND_COUNT] = {
        [KIND_JAVA_HEAP] = "the Java heap, by live objects or by garbage",
        [KIND_JVM_CODE] = "the JVM's code cache",
        [KIND_JVM_METASPACE] = "the metaspace",
        [KIND_JVM_GC] = "the tables of the JVM's garbage collector",
        [KIND_JVM_OTHER] = "the JVM's shared classes and other tables"};
    const struct jvm *jvm = jvm_of(instance);
    if (kind != KIND_JAVA_HEAP)
        return places[kind];
    if (jvm->snapshot->source == SOURCE_PROCESS)
        string_list_add(advice, "`jcmd %d GC.class_histogram` or a heap dump shows what fills it.",
                        jvm->snapshot->pid);
    else
        string_list_add(advice, "A heap dump shows what fills it.");
    string_list_add(advice, "It may grow to %s (-Xmx).",
                    units_size(jvm_flag(jvm, "MaxHeapSize", 8)).text);
    return places[kind];
}

/* How each collector can be made to give unused heap back. */
static const char *advise_on_shrinking(const struct jvm *jvm)
{
    if (strcmp(jvm->collector, "ZGC") == 0)
        return "-XX:SoftMaxHeapSize and -XX:ZUncommitDelay=30 make ZGC keep less";
    if (strcmp(jvm->collector, "Shenandoah") == 0)
        return "-XX:ShenandoahGCHeuristics=compact makes Shenandoah keep less";
    if (strcmp(jvm->collector, "G1") == 0 && jvm->vm.release >= 12)
        return "-XX:G1PeriodicGCInterval=60000 makes G1 give memory back while the program is idle";
    return "-XX:MinHeapFreeRatio=10 -XX:MaxHeapFreeRatio=30 make the heap shrink after a full "
           "collection";
}

char *jvm_advise_on_heap_size(const struct runtime_instance *instance, uint64_t live_bytes)
{
    enum { ROOM_FACTOR = 3 };
    const struct jvm *jvm = jvm_of(instance);
    uint64_t limit = jvm_flag(jvm, "MaxHeapSize", 8),
             enough = align_up(MAX(ROOM_FACTOR * live_bytes, 64 * MIB), 32 * MIB);
    AUTO_FREE char *smaller =
        enough < limit
            ? format_text(" If the live part is typical, -Xmx%" PRIu64 "m would do.", enough / MIB)
            : xstrdup("");
    return format_text(
        "The JVM fills its heap before it collects, up to %s (-Xmx).%s With a small -Xms, %s.",
        units_size(limit).text, smaller, advise_on_shrinking(jvm));
}

static json_t *describe_nmt(const struct jvm *jvm, const struct heap *heap)
{
    CLEANUP(nmt_deinit) struct nmt nmt = {0};
    if (jvm->base.has_objects)
        nmt_read(jvm, heap->singles.count, &nmt);
    if (!nmt.categories.count)
        return json_null();
    json_t *categories = json_object();
    VECTOR_EACH (category, &nmt.categories)
        if (category->bytes)
            json_object_set_new(categories, category->name,
                                json_integer((json_int_t)category->bytes));
    uint64_t used = heap->totals.bytes, tracked = MIN(nmt.bytes + nmt.overhead_bytes, used);
    return json_pack("{s:I, s:I, s:o, s:o}", "tracked_bytes", (json_int_t)nmt.bytes,
                     "overhead_bytes", (json_int_t)nmt.overhead_bytes, "untracked_bytes",
                     heap->failure ? json_null() : json_integer((json_int_t)(used - tracked)),
                     "categories", categories);
}

json_t *jvm_describe(const struct runtime_instance *instance, const struct heap *heap)
{
    const struct jvm *jvm = jvm_of(instance);
    if (!jvm->version)
        return json_null();
    AUTO_FREE char *version = text_valid(jvm->version);
    return json_pack("{s:s, s:s?, s:o}", "version", version, "collector", jvm->collector, "nmt",
                     describe_nmt(jvm, heap));
}
