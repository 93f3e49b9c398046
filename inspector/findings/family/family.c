#include "inspector/findings/family/family.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/ledger/quick_ledger.h"
#include "inspector/runtime/runtimes.h"
#include "inspector/target/outside/read.h"
#include "inspector/target/system/proc.h"
#include "symbols/cache.h"

struct reading {
    struct family *family;
    const struct family_request *request;
    uint32_t number; /* of the member */
    symbols_cache symbols;
    struct names notes;
};

/* --cgroup is about the target's own cgroup, even if one above it has a lower limit. */
static void read_cgroup(struct family *family)
{
    cgroup_read_binding("/proc", family->target, &family->cgroup);
    const char *path = family->relatives.cgroup;
    struct cgroup own = {0};
    if (path && family->cgroup.version && strlen(family->cgroup.path) < strlen(path))
        cgroup_read_named("/proc", family->target, path, &own);
    if (!own.version)
        return;
    string_list_add(&family->notes,
                    "The cgroup above it, %s, has a lower limit, and uses %s of that %s.",
                    family->cgroup.path, units_size(family->cgroup.bytes).text,
                    units_size(family->cgroup.limit_bytes).text);
    cgroup_deinit(&family->cgroup);
    family->cgroup = own;
}

static struct error *family_init(struct family *family, const struct process *target,
                                 enum process_group group)
{
    *family = (struct family){target->pid, .taken = clock_calendar()};
    TRY(relatives_find(target, group, &family->relatives));
    VECTOR_EACH (relative, &family->relatives.list)
        VECTOR_PUSH(&family->members,
                    (struct member){relative->process.pid, relative->name, MEMBER_LEFT_OUT,
                                    .reason = copy_optional(relative->exclusion)});
    read_cgroup(family);
    return NULL;
}

void family_deinit(struct family *family)
{
    VECTOR_EACH (member, &family->members) {
        free(member->reason);
        doubts_deinit(&member->doubts);
        inheritance_deinit(&member->inheritance);
    }
    VECTOR_DEINIT(&family->members);
    relatives_deinit(&family->relatives);
    cgroup_deinit(&family->cgroup);
    counted_pages_deinit(&family->pages);
    string_list_deinit(&family->notes);
    summed_findings_deinit(&family->findings);
    summed_paths_deinit(&family->paths);
    summed_leaks_deinit(&family->leaks);
    summed_outside_deinit(&family->outside);
}

static void add_ledger(struct family *family, const uint64_t ledger[KIND_COUNT])
{
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++) {
        family->ledger[kind] += ledger[kind];
        family->bytes += ledger[kind];
    }
}

static void add_findings(const struct reading *reading, struct model *model,
                         const struct findings *findings, const struct shares *shares)
{
    const struct family_witness *witness = &reading->request->witness;
    for (size_t i = 0; i < findings->list.count; i++) {
        const struct finding *finding = &findings->list.items[i];
        if (finding->outside)
            continue;
        const struct summed_finding *sum = summed_findings_add(
            &reading->family->findings, reading->number, model, finding, &shares->findings[i]);
        if (sum->example == reading->number)
            witness->see_finding(witness->context, sum->number, model, findings, finding);
    }
    VECTOR_EACH (instance, &model->runtimes.list)
        if ((*instance)->runtime->fork_advice && shares->is_fork)
            reading->family->fork_advice = (*instance)->runtime->fork_advice;
}

/* A note that several processes have is given once, for the first. */
static void add_notes(struct reading *reading, const string_list *notes)
{
    enum { MAX_NOTES = 8 };
    struct family *family = reading->family;
    const struct member *member = &family->members.items[reading->number];
    VECTOR_EACH (note, notes) {
        size_t known = reading->notes.list.count;
        if (known == MAX_NOTES || names_intern(&reading->notes, *note) < known)
            continue;
        if (member->pid == family->target)
            string_list_add(&family->notes, "%s", *note);
        else
            string_list_add(&family->notes, "On %s (pid %d): %s", member->name, member->pid, *note);
    }
}

static struct error *add_leaks(const struct reading *reading, struct model *model,
                               const struct shares *shares)
{
    const struct family_witness *witness = &reading->request->witness;
    struct summed_leaks *sums = &reading->family->leaks;
    struct block_filter filter = reading->request->leaks;
    filter.owner = model->ownership->lost_owner;
    filter.skipped = shares->inherited.items;
    CLEANUP(block_groups_deinit) struct block_groups groups;
    TRY(block_groups_count(model, &filter, GROUP_BY_STACK | GROUP_BY_TYPE | GROUP_BY_SIZE,
                           &groups));
    objects_add_lost(model, &filter, &groups);
    VECTOR_EACH (group, &groups.groups) {
        const struct summed_leak *sum = summed_leaks_add(sums, reading->number, model, group);
        if (sum->example == reading->number)
            witness->see_leak(witness->context, (uint32_t)(sum - sums->list.items), model, group);
    }
    summed_leaks_add_total(sums, model, &groups.total);
    return NULL;
}

static const struct inheritance *find_parent(const struct reading *reading,
                                             const struct snapshot *snapshot)
{
    const struct family *family = reading->family;
    /* The parent may have been left out, or may have exited. */
    for (uint32_t at = family->relatives.list.items[reading->number].parent; at != NO_RELATIVE;
         at = family->relatives.list.items[at].parent)
        if (inheritance_applies(&family->members.items[at].inheritance, snapshot))
            return &family->members.items[at].inheritance;
    return NULL;
}

static void add_objects(struct family *family, const struct model *model,
                        const struct shares *shares)
{
    struct objects_usage usage = shares_count_objects(shares, model);
    family->has_unfollowed_objects |= model->regions->managed && !usage.is_known;
    if (family->has_unfollowed_objects)
        family->objects = (struct objects_usage){0};
    else if (usage.is_known)
        objects_usage_add(&family->objects, usage);
}

static void range_list_deinit(range_list *list)
{
    VECTOR_DEINIT(list);
}

static struct error *add_model(struct reading *reading, struct model *model)
{
    struct family *family = reading->family;
    struct member *member = &family->members.items[reading->number];
    const struct snapshot *snapshot = model->snapshot;
    CLEANUP(range_list_deinit) range_list repeated = {0};
    if (!counted_pages_add(&family->pages, snapshot, &repeated))
        return process_explain_failure(member->pid);
    TRY(model_require(model, MODEL_HEAP));
    /* With no room to follow pointers, the ledger is still worth having. */
    struct error *error = model_require(model, MODEL_OWNERSHIP);
    if (error && error->code != ERROR_NO_MEMORY)
        return error;
    if (error)
        doubts_add(&model->doubts, DOUBT_MISSING, "owners were not searched for: %s",
                   error->message);
    error_destroy(error);

    CLEANUP(findings_deinit) struct findings findings;
    TRY(findings_init(&findings, model));
    CLEANUP(shares_deinit) struct shares shares;
    shares_init(&shares, model, &findings, &repeated, find_parent(reading, snapshot));
    if (model->ownership) {
        TRY(add_leaks(reading, model, &shares));
        summed_paths_add(&family->paths, reading->number, model->ownership, &shares);
    }
    family->has_owners |= model->ownership != NULL;
    family->leaks.is_unproven |= !model->ownership;
    add_findings(reading, model, &findings, &shares);
    add_notes(reading, &findings.notes);
    summed_outside_add(&family->outside, reading->number, &snapshot->outside, &snapshot->mappings,
                       &repeated);
    add_ledger(family, shares.ledger);
    add_objects(family, model, &shares);
    family->huge_bytes += shares.huge_bytes;
    family->method = snapshot->pause >= family->longest_pause ? snapshot->method : family->method;
    family->longest_pause = MAX(family->longest_pause, snapshot->pause);
    member->footprint = mapping_list_footprint(&snapshot->mappings);
    member->footprint.resident_bytes = model->regions->resident_bytes;
    member->threads = snapshot->threads.count;
    doubts_copy(&member->doubts, &model->doubts);
    if (family->relatives.list.items[reading->number].has_children)
        inheritance_init(&member->inheritance, model);
    reading->request->witness.see_process(reading->request->witness.context, model);
    return NULL;
}

static struct error *read_member(struct reading *reading, const struct process *process)
{
    struct snapshot *snapshot;
    struct capture_options options = *reading->request->options;
    options.family_cgroup = &reading->family->cgroup;
    TRY(runtimes_capture(process, &options, &snapshot));
    symbols_cache_lend(&reading->symbols, &snapshot->modules);
    struct model *model = model_create(snapshot);
    struct error *error = add_model(reading, model);
    symbols_cache_collect(&reading->symbols, &snapshot->modules);
    model_destroy(model);
    return error;
}

static struct error *glance_at_member(struct reading *reading, const struct process *process)
{
    struct family *family = reading->family;
    pid_t tid;
    TRY(process_open(process, &tid));
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    if (!proc_read_mappings(tid, true, &mappings))
        return process_explain_failure(process->pid);
    family->members.items[reading->number].footprint = mapping_list_footprint(&mappings);
    if (!counted_pages_add_mappings(&family->pages, tid, &mappings))
        return process_explain_failure(process->pid);
    struct quick_ledger ledger;
    TRY(quick_ledger_read(process, tid, reading->request->options, &mappings, &ledger));
    add_ledger(family, ledger.ledger);
    CLEANUP(outside_deinit) struct outside outside;
    outside_read_own(process->pid, tid, &mappings, NULL, &outside);
    summed_outside_add(&family->outside, reading->number, &outside, &mappings, &(range_list){0});
    return NULL;
}

typedef struct error *member_reader(struct reading *reading, const struct process *process);

/* Returns the first failure if no member can be read. */
static struct error *read_members(struct reading *reading, member_reader *read_one)
{
    struct family *family = reading->family;
    struct error *first = NULL;
    for (; reading->number < family->members.count; reading->number++) {
        struct member *member = &family->members.items[reading->number];
        if (member->reason)
            continue;
        struct error *error = progress_end();
        error = error ? error
                      : read_one(reading, &family->relatives.list.items[reading->number].process);
        if (error && error->code == ERROR_INTERRUPTED) {
            error_destroy(first);
            return error;
        }
        member->state = !error ? MEMBER_READ
                        : error->code == ERROR_NO_TARGET && process_is_ending(member->pid)
                            ? MEMBER_EXITED
                            : MEMBER_FAILED;
        member->reason = error ? xstrdup(error->message) : NULL;
        family->read_count += !error;
        family->swapped_bytes += error ? 0 : member->footprint.swapped_bytes;
        error_destroy(first ? error : NULL);
        first = first ? first : error;
    }
    if (!family->read_count)
        return first ? first : process_explain_exit(family->target);
    error_destroy(first);
    outside_normalize(&family->outside.all);
    outside_read_loose(family->target, family->pages.anonymous_bytes, &family->cgroup,
                       &family->outside.all);
    return NULL;
}

struct error *family_read(struct family *family, const struct family_request *request)
{
    TRY(family_init(family, request->target, request->group));
    struct reading reading = {family, .request = request};
    struct error *error = read_members(&reading, read_member);
    symbols_cache_deinit(&reading.symbols);
    names_deinit(&reading.notes);
    counted_pages_deinit(&family->pages);
    VECTOR_EACH (member, &family->members)
        inheritance_deinit(&member->inheritance);
    if (error)
        return error;
    family->outside.subject = (struct outside_subject){
        &family->outside.all,          &family->cgroup,           family->bytes,
        family->pages.anonymous_bytes, family->ledger[KIND_FILE], family->ledger[KIND_JS_HEAP]};
    summed_outside_finish(&family->outside, &family->findings);
    summed_findings_finish(&family->findings);
    summed_paths_finish(&family->paths);
    return NULL;
}

struct error *family_glance(struct family *family, const struct family_request *request)
{
    TRY(family_init(family, request->target, request->group));
    return read_members(&(struct reading){family, .request = request}, glance_at_member);
}
