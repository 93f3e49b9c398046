/* The sentences that come from the DWARF: the fields on a finding's path, and cycles. */
#include "base/units.h"
#include "inspector/findings/wording/wording.h"
#include "inspector/ownership/typed/library.h"
#include "inspector/target/modules.h"
#include "symbols/symbols.h"

static const struct path_step *step_at(const struct wording *wording, uint32_t number)
{
    return &wording->model->ownership->path_tree.list.items[number];
}

static const char *field_of(const struct wording *wording, const struct path_step *step)
{
    return types_name(wording->model->types, step->key.type);
}

static char *name_type(const struct wording *wording, uint32_t number)
{
    struct debug_info *info = wording->model->snapshot->modules.debug_info;
    return library_name(info, debug_type_at(info, number));
}

/* The step above whose objects have this one's field, or NULL if a variable has it. */
static const struct path_step *holder_of(const struct wording *wording,
                                         const struct path_step *step)
{
    const struct path_step *above = step_at(wording, step->key.parent);
    return above->depth ? above : NULL;
}

static bool is_raw(const struct wording *wording, const struct path_step *step)
{
    enum debug_kind kind =
        debug_type_at(wording->model->snapshot->modules.debug_info, step->typed.declared)->kind;
    return step->is_typed && (kind == DEBUG_POINTER || kind == DEBUG_ARRAY);
}

static uint64_t count_elements(const struct wording *wording, const struct path_step *step)
{
    uint64_t count = path_step_object_count(step);
    /* One object's buffer grows with its bytes, however many of those it has. */
    if (!step->typed.is_collection || !(step->typed.objects || step->first_child))
        return MIN(step->own.blocks, count);
    /* The elements of a raw array may have no type. They are then in the step below it. */
    const struct path_step *below = step_at(wording, step->first_child);
    return is_raw(wording, step) && !step->typed.objects && !below->is_typed
               ? MAX(count, below->own.blocks)
               : count;
}

/* The collection on the path that has most elements for each of its holders, or else the last
 * field. NULL if the path has no field. */
static const struct path_step *find_collection(const struct wording *wording)
{
    const struct path_step *best = NULL;
    double most = 0;
    for (const struct path_step *step = step_at(wording, wording->finding->last_step); step->depth;
         step = step_at(wording, step->key.parent)) {
        const struct path_step *holder = holder_of(wording, step);
        double share = (double)count_elements(wording, step) /
                       (double)MAX(holder ? path_step_object_count(holder) : 1, 1);
        if (step->is_typed && (!best || share > MAX(most, 1))) {
            best = step;
            most = share;
        }
    }
    return best;
}

/* The one type that the step's objects have, or NULL. */
static char *name_objects(const struct wording *wording, const struct path_step *step)
{
    if (!step->is_typed)
        return copy_optional(field_of(wording, step));
    return step->typed.objects && !step->typed.has_several_types
               ? name_type(wording, step->typed.type)
               : NULL;
}

/* "24,576 Frame objects", or "12 elements". */
static char *count_contents(const struct wording *wording, const struct path_step *step)
{
    uint64_t count = path_step_object_count(step);
    AUTO_FREE char *type = name_objects(wording, step);
    return type ? concat(units_count(count).text, " ", type, count == 1 ? " object" : " objects",
                         NULL)
                : xstrdup(units_of(count, step->typed.is_collection ? "element" : "block").text);
}

static void describe_collection(struct wording *wording, const struct path_step *step)
{
    const struct path_step *holder = holder_of(wording, step);
    AUTO_FREE char *declared = name_type(wording, step->typed.declared);
    AUTO_FREE char *contents = count_contents(wording, step);
    AUTO_FREE char *holders =
        holder && path_step_object_count(holder) > 1 ? count_contents(wording, holder) : NULL;
    AUTO_FREE char *one = holders ? name_objects(wording, holder) : NULL;
    AUTO_FREE char *share =
        holders && step->typed.most_entries * 2 > step->typed.entries
            ? format_text("; one %s has %.0f%% of them", one ? one : "holder",
                          100 * (double)step->typed.most_entries / (double)step->typed.entries)
            : xstrdup("");
    bool is_counted = step->typed.objects || step->typed.entries || step->typed.nodes;
    if (step->typed.is_collection && is_counted)
        string_list_add(&wording->detail, "It has %s%s%s%s.", contents, holders ? " in " : "",
                        holders ? holders : "", share);
    string_list_add(&wording->detail, "The type of %s is %s.", field_of(wording, step), declared);
}

/* A container of C whose elements have no type serves the whole program, so its own field does not
 * tell which one this is. The fields that lead to it do: "server.clients > list.head". */
static char *name_place(const struct wording *wording, const struct path_step *step)
{
    enum { MAX_FIELDS = 3 };
    char *name = xstrdup(field_of(wording, step));
    if (step_at(wording, wording->finding->last_step)->is_typed || !is_raw(wording, step))
        return name;
    for (int i = 1; i < MAX_FIELDS; i++) {
        step = holder_of(wording, step);
        if (!step || !step->is_typed || (step->typed.is_collection))
            break;
        name = reconcat(name, field_of(wording, step), " > ", name, NULL);
    }
    return name;
}

/* The step of the finding with most unused capacity. */
static const struct path_step *find_unused(const struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    const struct path_step *most = NULL;
    VECTOR_EACH (step, &ownership->path_tree.list)
        if (step->own.unused_bytes && (!most || step->own.unused_bytes > most->own.unused_bytes) &&
            findings_has_step(wording->findings, wording->finding, ownership,
                              (uint32_t)(step - ownership->path_tree.list.items)))
            most = step;
    return most;
}

bool wording_write_fields(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    const struct path_step *step = find_collection(wording);
    uint64_t unused = finding->total.unused_bytes;
    const struct path_step *idle =
        unused >= MAX(finding->bytes / 4, 64 * KIB) ? find_unused(wording) : NULL;
    if (!step)
        return false;
    uint64_t on_path = path_step_resident_bytes(step_at(wording, finding->last_step));
    if (8 * on_path <= finding->bytes) {
        string_list_add(&wording->detail, "It is spread over many fields. The largest, %s, has %s.",
                        field_of(wording, step), units_size(on_path).text);
        string_list_add(&wording->advice, "`diff --for 1m` shows whether it grows.");
        return true;
    }
    describe_collection(wording, step);
    if (step->typed.is_borrowed)
        string_list_add(&wording->detail, "Only weak or borrowed pointers lead to some of it.");
    if (idle && idle == step && 10 * unused >= 9 * finding->bytes)
        string_list_add(&wording->detail, "%s is unused capacity.", units_size(unused).text);
    else if (idle)
        string_list_add(&wording->detail, "%s is unused capacity, most of it in %s.",
                        units_size(unused).text, field_of(wording, idle));
    AUTO_FREE char *place = name_place(wording, step);
    if (idle && 2 * unused > finding->bytes)
        string_list_add(&wording->advice,
                        "A container keeps its buffer when it is emptied. Call shrink_to_fit on %s "
                        "after it has drained, or replace it with a new one.",
                        field_of(wording, idle));
    else
        string_list_add(
            &wording->advice,
            step->typed.is_collection
                ? "Check what removes from %s. `diff --for 1m` shows whether it still grows."
                : "Check what frees %s. `diff --for 1m` shows whether it still grows.",
            place);
    return true;
}

/* A stripped program's frames have no names, so its locals count as the stack. In a runtime, the
 * stacks and thread-locals are seldom the program's own. */
static struct module *module_of(const struct wording *wording, const struct owner *owner)
{
    enum identity_kind kind = owner->identity.kind;
    bool is_of_thread =
        kind == IDENTITY_STACKS || kind == IDENTITY_THREAD_LOCAL || kind == IDENTITY_THREAD_LOCALS;
    return !owner->module && is_of_thread && !wording->model->runtimes.list.count
               ? modules_executable(wording->model->snapshot)
               : owner->module;
}

void wording_suggest_debug_file(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    struct module *module = module_of(wording, finding->root);
    if (!module || finding->bytes < MIB || symbols_is_standard_module(module) ||
        symbols_origin(module).has_lines)
        return;
    bool is_stripped = symbols_are_stripped((struct symbols_origin[]){symbols_origin(module)});
    string_list_add(&wording->advice,
                    "With the debug information of %s, the path would name %s: %s.", module->name,
                    finding->root->identity.kind == IDENTITY_GLOBAL ? "its fields and their types"
                                                                    : "the variable and its fields",
                    is_stripped && module->build_id
                        ? "install its debug package (-dbgsym, -debuginfo), point --debug-dir at "
                          "its debug file, or set DEBUGINFOD_URLS"
                        : "build it with -g, which does not change its code");
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* "Connection.on_close", or "Child.parent and Parent.child". A lambda's captures are left out. */
static char *name_fields(const struct wording *wording, const struct cycle *cycle)
{
    CLEANUP(string_list_deinit) string_list fields = {0};
    for (const struct path_step *step = step_at(wording, cycle->step); step->depth;
         step = step_at(wording, step->key.parent))
        if (!step->typed.is_capture || (!fields.count && step->depth == 1))
            string_list_add(&fields, "%s", field_of(wording, step));
    /* A cycle can be entered anywhere, and its name must not depend on that. */
    VECTOR_SORT(&fields, compare_texts);
    return string_list_join(&fields, " and ");
}

/* A pointer back to a parent is seldom in a collection, and often has a telling name. */
static const struct path_step *find_back_pointer(const struct wording *wording,
                                                 const struct cycle *cycle)
{
    const struct path_step *best = NULL;
    int most = -1;
    for (const struct path_step *step = step_at(wording, cycle->step); step->depth;
         step = step_at(wording, step->key.parent)) {
        const char *field = strrchr(field_of(wording, step), '.');
        int points = 4 * step->typed.is_capture + 2 * (field && library_points_back(field)) +
                     !step->typed.is_collection;
        best = points > most ? step : best;
        most = MAX(most, points);
    }
    return best;
}

static void advise_on_cycle(struct wording *wording, const struct cycle *cycle)
{
    const struct path_step *back = find_back_pointer(wording, cycle);
    const char *weak = cycle->is_rust ? "Weak" : "std::weak_ptr";
    const char *place = !back || back->typed.is_capture ? "the callback" : field_of(wording, back);
    if (cycle == wording->model->ownership->cycles.items)
        string_list_add(
            &wording->advice,
            "Break the cycle: keep a %s in %s, or clear that field when the object is done.", weak,
            place);
    else
        string_list_add(&wording->advice, "Likewise, keep a %s in %s.", weak, place);
}

bool wording_write_cycles(struct wording *wording)
{
    const struct ownership *ownership = wording->model->ownership;
    uint64_t lost = wording->finding->allocated_bytes, bytes = 0, count = 0;
    CLEANUP(string_list_deinit) string_list ways = {0};
    VECTOR_EACH (cycle, &ownership->cycles) {
        if (10 * cycle->bytes < lost)
            break;
        VECTOR_PUSH(&ways, name_fields(wording, cycle));
        bytes += cycle->bytes;
        count += cycle->count;
        if (100 * cycle->bytes > 99 * lost)
            string_list_add(&wording->detail, "The objects of each cycle keep each other alive.");
        else
            string_list_add(&wording->detail,
                            "%s is in %s of objects that keep each other alive through %s.",
                            units_size(cycle->bytes).text, units_of(cycle->count, "cycle").text,
                            *VECTOR_LAST(&ways));
        advise_on_cycle(wording, cycle);
    }
    if (!count && 2 * ownership->ring_blocks > wording->finding->count)
        string_list_add(&wording->detail,
                        "Most are in %s of blocks that point at each other. If those count "
                        "their references, as shared_ptr and Rc do, make one pointer of the "
                        "cycle weak.",
                        units_of(ownership->ring_count, "cycle").text);
    if (2 * bytes <= lost)
        return false;
    AUTO_FREE char *fields = string_list_join(&ways, ", or through ");
    wording->summary =
        format_text("lost%s in %s, through %s", 10 * bytes > 9 * lost ? "" : ", mostly",
                    units_of(count, "cycle").text, fields);
    return true;
}
