/* Findings and notes on what a JVM has mapped for itself. */
#include "base/units.h"
#include "inspector/analysis/findings.h"
#include "inspector/jvm/loaders.h"

/* An application server has a loader for each application. Far more than that is a leak. */
enum { MANY_LOADERS = 100 };

static void add_loaders(struct findings *findings, const struct loader_group *group, double share,
                        uint64_t metaspace)
{
    uint64_t bytes = (uint64_t)(share * (double)metaspace);
    struct finding finding = {
        VERDICT_HELD,
        KIND_JVM_METASPACE,
        bytes,
        bytes,
        group->classes,
        xstrdup(group->name),
        .summary = format_text("held in the metaspace by the classes of %s", group->name),
        .detail = format_text("%s class%s, defined by %s. Its share of the metaspace is estimated.",
                              units_count(group->classes).text, group->classes == 1 ? "" : "es",
                              units_of(group->loaders, "loader").text),
        .advice = xstrdup(
            group->loaders >= MANY_LOADERS && !group->is_builtin
                ? "A class is unloaded only with its loader, once nothing refers to either. Look "
                  "for "
                  "what keeps these loaders, or make fewer. -XX:MaxMetaspaceSize turns the growth "
                  "into an OutOfMemoryError."
                : "Every program has these. If the count keeps growing, look for what generates "
                  "classes: proxies, scripts or serializers.")};
    string_list_add(&finding.path, "%s", group->name);
    VECTOR_PUSH(&findings->list, finding);
}

static void add_metaspace(struct findings *findings, const struct model *model)
{
    const struct regions *regions = model->regions;
    CLEANUP(loaders_deinit) struct loader_census census;
    loaders_count(regions->jvm, &model->classes, &regions->jvm_areas, &census);
    struct loader_group builtin = {.name = "the JDK and the class path", .is_builtin = true};
    uint64_t total = 0, metaspace = regions->ledger[KIND_JVM_METASPACE];
    VECTOR_EACH (group, &census.groups)
        total += group->bytes;
    VECTOR_EACH (group, &census.groups) {
        if (!group->is_builtin) {
            add_loaders(findings, group, (double)group->bytes / (double)total, metaspace);
            continue;
        }
        builtin.loaders += group->loaders;
        builtin.classes += group->classes;
        builtin.bytes += group->bytes;
    }
    if (builtin.classes)
        add_loaders(findings, &builtin, (double)builtin.bytes / (double)total, metaspace);
}

static void add_tracking(struct findings *findings, const struct model *model)
{
    const struct tracking *tracking = &findings->tracking;
    uint64_t used = model->heap->totals.bytes, tracked = tracking->bytes + tracking->overhead_bytes;
    if (tracking->is_on && !tracking->categories.count)
        string_list_add(
            &findings->notes,
            "NMT is on, but its counters cannot be found without the symbols of " JVM_LIBRARY
            ". Give its debug file with --debug-dir.");
    else if (tracking->is_on && model->heap->unreadable)
        string_list_add(&findings->notes, "NMT tracks %s of what the JVM has from malloc.",
                        units_size(tracked).text);
    else if (tracking->is_on)
        string_list_add(
            &findings->notes,
            "Of the %s allocated from malloc, NMT tracks about %s. The other %s belongs to "
            "native libraries, such as zlib and JNI code, which NMT cannot see.",
            units_size(used).text, units_size(MIN(tracked, used)).text,
            units_size(used - MIN(tracked, used)).text);
}

void findings_add_jvm(struct findings *findings, const struct model *model)
{
    const struct regions *regions = model->regions;
    const struct jvm *jvm = regions->jvm;
    if (!jvm)
        return;
    add_metaspace(findings, model);
    tracking_read(jvm, model->heap->mapped_totals.blocks, &findings->tracking);
    add_tracking(findings, model);
    uint64_t heap = regions->ledger[KIND_JAVA_HEAP];
    if (heap > regions->resident_bytes / 2)
        string_list_add(&findings->notes,
                        "Most of it is the Java heap: %s, which may grow to %s (-Xmx). `jcmd %d "
                        "GC.class_histogram` or a heap dump shows what fills it.",
                        units_size(heap).text, units_size(jvm_flag(jvm, "MaxHeapSize", 8)).text,
                        model->snapshot->pid);
    if (regions->repeated_bytes)
        string_list_add(&findings->notes,
                        "ZGC maps its heap three times. It is counted once here, so `ps` and `top` "
                        "show %s more than the process really uses.",
                        units_size(regions->repeated_bytes).text);
}
