/* The results that are a sentence and a table. */
#include "inspector/report/view.h"

/* Returns true if the heap could not be walked, in which case a warning has given the reason. */
static bool print_unknown(const struct output *output, const struct result *result)
{
    bool unknown =
        !is_known(result->total, "blocks") && !is_known(result->total, "unexplained_blocks");
    if (unknown)
        view_paragraph(output, 0,
                       "Unknown: the heap of this process (%s allocator) cannot be walked.",
                       get_text(result->extras, "allocator"));
    return unknown;
}

/* Returns true if the blocks look lost in a snapshot that cannot prove it. */
static bool print_unexplained(const struct output *output, const json_t *total)
{
    if (!is_known(total, "blocks"))
        view_paragraph(output, 0,
                       "No pointer was found to %s in %s. This memory is unexplained. It may not "
                       "be a leak: see the warning.",
                       get_size(total, "unexplained_bytes").text,
                       get_count(total, "unexplained_blocks", "block").text);
    return !is_known(total, "blocks");
}

static void print_maps(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"start", "START", CELL_ADDRESS, false},
        {"size_bytes", "SIZE", CELL_SIZE, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"swapped_bytes", "SWAPPED", CELL_SIZE, true},
        {"huge_bytes", "HUGE", CELL_SIZE, true},
        {"permissions", "PERM", CELL_TEXT, false},
        {"kind", "KIND", CELL_TEXT, false},
        {"label", "LABEL", CELL_TEXT, false},
        {0},
    };
    const json_t *total = result->total;
    view_paragraph(output, 0, "%s resident in %s, %s of it in huge pages; %s in swap.",
                   get_size(total, "bytes").text, get_count(total, "regions", "region").text,
                   get_size(total, "huge_bytes").text, get_size(total, "swapped_bytes").text);
    view_table(output, result, columns, "smaller region");
}

static void print_extra_table(const struct output *output, const struct result *result,
                              const char *key, const struct column *columns, size_t least_rows)
{
    struct result table = {.rows = json_object_get(result->extras, key)};
    if (json_array_size(table.rows) >= least_rows)
        view_table(output, &table, columns, "row");
}

static void print_heap(const struct output *output, const struct result *result)
{
    static const struct column parts[] = {
        {"bytes", "FREE", CELL_SIZE, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"name", "WHERE", CELL_TEXT, false},
        {0},
    };
    static const struct column sizes[] = {
        {"pinned_bytes", "FREE MEMORY PINNED", CELL_SIZE, false},
        {"blocks", "BY BLOCKS", CELL_COUNT, false},
        {"size", "OF SIZE", CELL_COUNT, false},
        {0},
    };
    static const struct column columns[] = {
        {"name", "ARENA", CELL_TEXT, false},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"bytes", "USED", CELL_SIZE, false},
        {"free_bytes", "FREE", CELL_SIZE, false},
        {"free_resident_bytes", "FREE RESIDENT", CELL_SIZE, false},
        {"trimmable_bytes", "TRIMMABLE", CELL_SIZE, true},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {0},
    };
    if (print_unknown(output, result))
        return;
    const json_t *total = result->total;
    const char *version = get_text(result->extras, "allocator_version");
    bool can_trim = get_flag(result->extras, "can_trim");
    AUTO_FREE char *trimming =
        can_trim || get_number(total, "trimmable_bytes")
            ? format_text("; %s would give back %s", can_trim ? "`trim`" : "trimming",
                          get_size(total, "trimmable_bytes").text)
            : xstrdup("");
    view_paragraph(output, 0, "%s%s%s: %s used in %s. %s is free, of which %s is resident%s.",
                   get_text(result->extras, "allocator"), version ? " " : "",
                   version ? version : "", get_size(total, "bytes").text,
                   get_count(total, "blocks", "block").text, get_size(total, "free_bytes").text,
                   get_size(total, "free_resident_bytes").text, trimming);
    view_table(output, result, columns, "arena");
    print_extra_table(output, result, "free_parts", parts, 2);
    print_extra_table(output, result, "pinning_sizes", sizes, 1);
    if (get_number(result->extras, "reclaimable_bytes"))
        view_paragraph(output, 0,
                       "%s of the free memory is marked MADV_FREE. The kernel takes it back when "
                       "memory is short.",
                       get_size(result->extras, "reclaimable_bytes").text);
}

static void print_blocks(const struct output *output, const struct result *result)
{
    static const struct column groups[] = {
        {"bytes", "BYTES", CELL_SIZE, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"size", "SIZE", CELL_COUNT, true},
        {"example", "EXAMPLE", CELL_ADDRESS, false},
        {"arena", "ARENA", CELL_TEXT, true},
        {"type", "TYPE", CELL_TEXT, true},
        {0},
    };
    static const struct column list[] = {
        {"address", "ADDRESS", CELL_ADDRESS, false},
        {"size", "SIZE", CELL_COUNT, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"arena", "ARENA", CELL_TEXT, false},
        {"type", "TYPE", CELL_TEXT, false},
        {0},
    };
    if (print_unknown(output, result))
        return;
    if (!print_unexplained(output, result->total))
        view_paragraph(output, 0, "%s in %s, %s of it resident.",
                       get_size(result->total, "bytes").text,
                       get_count(result->total, "blocks", "block").text,
                       get_size(result->total, "resident_bytes").text);
    view_table(output, result, result->source.make ? list : groups,
               result->source.make ? "block" : "group");
}

/* The caller frees it. */
static char *count_blocks_and_objects(const json_t *total)
{
    bool has_objects = get_number(total, "objects"),
         has_blocks = get_number(total, "blocks") || !has_objects;
    return concat(has_objects ? get_count(total, "objects", "object").text : "",
                  has_objects && has_blocks ? " and " : "",
                  has_blocks ? get_count(total, "blocks", "block").text : "", NULL);
}

static void print_owners(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"bytes", "BYTES", CELL_SIZE, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"objects", "OBJECTS", CELL_COUNT, true},
        {"pids", "IN", CELL_PIDS, true},
        {"owner", "OWNER", CELL_TEXT, false},
        {"path", "HEAVIEST PATH", CELL_PATH, false},
        {0},
    };
    if (print_unknown(output, result))
        return;
    const json_t *total = result->total;
    AUTO_FREE char *mapped =
        get_number(total, "mapped_bytes")
            ? format_text(", %s of it in anonymous mappings", get_size(total, "mapped_bytes").text)
            : xstrdup("");
    AUTO_FREE char *count = count_blocks_and_objects(total);
    view_paragraph(output, 0, "%s is held, in %s%s.", get_size(total, "bytes").text, count, mapped);
    if (get_number(total, "unshared_bytes"))
        view_paragraph(output, 0,
                       "Workers have another %s in private copies of inherited pages. `why` says "
                       "whose data is on them.",
                       get_size(total, "unshared_bytes").text);
    view_table(output, result, columns, "smaller owner");
}

static void print_owner_tree(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"bytes", "BYTES", CELL_SIZE, false},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"objects", "OBJECTS", CELL_COUNT, true},
        {"own_bytes", "OWN BYTES", CELL_SIZE, false},
        {"own_blocks", "OWN BLOCKS", CELL_COUNT, false},
        {"step", "HOLDS", CELL_TEXT, false},
        {0},
    };
    const char *owner = get_text(result->extras, "owner"), *step = get_text(result->extras, "step");
    if (is_known(result->extras, "see")) {
        view_paragraph(output, 0, "%s has %s resident, and no tree of pointers. `%s` shows more.",
                       owner, get_size(result->total, "resident_bytes").text,
                       get_text(result->extras, "see"));
        return;
    }
    struct result indented = *result;
    indented.rows = json_deep_copy(result->rows);
    size_t index;
    json_t *row;
    json_array_foreach (indented.rows, index, row) {
        const json_t *path = json_object_get(row, "path");
        size_t depth = json_array_size(path) - 1;
        json_object_set_new(row, "step",
                            json_sprintf("%*s%s", 2 * (int)depth, "",
                                         json_string_value(json_array_get(path, depth))));
    }
    AUTO_FREE char *count = count_blocks_and_objects(result->total);
    view_paragraph(output, 0, "%s holds %s in %s%s%s, %s of it resident.", owner,
                   get_size(result->total, "bytes").text, count, step ? " through " : "",
                   step ? step : "", get_size(result->total, "resident_bytes").text);
    view_table(output, &indented, columns, "smaller step");
    json_decref(indented.rows);
}

static void print_objects(const struct output *output, const struct result *result)
{
    const char *type = get_text(result->extras, "type");
    const struct column columns[] = {
        {"bytes", "BYTES", CELL_SIZE, false},
        {"objects", "OBJECTS", CELL_COUNT, false},
        {type ? "owner" : "type", type ? "OWNER" : "TYPE", CELL_TEXT, false},
        {type ? "path" : NULL, "HEAVIEST PATH", CELL_PATH, false},
        {0},
    };
    const json_t *total = result->total;
    if (!is_known(total, "objects"))
        view_paragraph(output, 0, "Unknown: the objects could not be followed from their roots.");
    else if (type)
        view_paragraph(output, 0, "%s in %s of %s.", get_size(total, "bytes").text,
                       get_count(total, "objects", "live object").text, type);
    else
        view_paragraph(output, 0, "%s in %s. %s more is garbage.", get_size(total, "bytes").text,
                       get_count(total, "objects", "live object").text,
                       get_size(total, "garbage_bytes").text);
    view_table(output, result, columns, type ? "smaller owner" : "smaller type");
}

static void print_samples(const struct output *output, const json_t *extras)
{
    const json_t *stacks = json_object_get(extras, "sampled_stacks"), *stack;
    size_t index;
    if (!stacks)
        return;
    view_print(output, STYLE_PLAIN, "\n");
    view_paragraph(output, 0,
                   "%s has kept the stacks that took some of the lost buffers. This is only a "
                   "sample, so other code may have taken the rest.",
                   get_text(extras, "sampler"));
    json_array_foreach (stacks, index, stack) {
        AUTO_FREE char *name = view_site_name(stack);
        view_print(output, STYLE_BOLD, "\n%s from %s\n", get_count(stack, "samples", "sample").text,
                   name);
        view_recorded_stack(output, stack);
    }
}

static void print_leaks(const struct output *output, const struct result *result)
{
    static const struct column groups[] = {
        {"bytes", "BYTES", CELL_SIZE, false},
        {"blocks", "BLOCKS", CELL_COUNT, false},
        {"direct_blocks", "DIRECT", CELL_COUNT, false},
        {"indirect_blocks", "INDIRECT", CELL_COUNT, false},
        {"size", "SIZE", CELL_COUNT, false},
        {"example", "EXAMPLE", CELL_ADDRESS, true},
        {"address", "ADDRESS", CELL_ADDRESS, true},
        {"example_pid", "OF PID", CELL_ID, true},
        {"pids", "IN", CELL_PIDS, true},
        {"type", "TYPE", CELL_TEXT, true},
        {"frames", "ALLOCATED BY", CELL_SITE, true},
        {0},
    };
    const json_t *total = result->total;
    if (print_unknown(output, result))
        return;
    bool is_proven = !print_unexplained(output, total);
    if (is_proven && !get_number(total, "blocks") &&
        (get_number(total, "unexplained_blocks") || get_number(total, "unwalked_bytes")))
        view_paragraph(
            output, 0,
            "whymem found no lost block, but cannot rule out a leak. The warning says why.");
    else if (is_proven && !get_number(total, "blocks"))
        view_paragraph(output, 0, "No block is lost. `owners` shows what holds the blocks.");
    else if (is_proven)
        view_paragraph(output, 0,
                       "%s lost in %s. Nothing points to %s of it (DIRECT). Only other lost blocks "
                       "point to the other %s (INDIRECT).",
                       get_size(total, "bytes").text, get_count(total, "blocks", "block").text,
                       get_size(total, "direct_bytes").text,
                       get_size(total, "indirect_bytes").text);
    view_table(output, result, groups, result->source.make ? "block" : "group");
    print_samples(output, result->extras);
}

static void print_modules(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"start", "START", CELL_ADDRESS, false},
        {"resident_bytes", "RESIDENT", CELL_SIZE, false},
        {"build_id", "BUILD ID", CELL_TEXT, false},
        {"symbols", "SYMBOLS", CELL_TEXT, false},
        {"has_lines", "LINES", CELL_TEXT, false},
        {"path", "PATH", CELL_TEXT, false},
        {0},
    };
    view_paragraph(output, 0, "%s, with %s resident.",
                   get_count(result->total, "modules", "module").text,
                   get_size(result->total, "bytes").text);
    view_table(output, result, columns, "smaller module");

    /* Most modules need the same thing, so each piece of advice is given once. */
    json_t *by_advice = json_object();
    size_t index;
    const char *advice;
    json_t *item;
    json_array_foreach (result->rows, index, item) {
        if (index >= output->top || !(advice = get_text(item, "advice")))
            continue;
        const char *others = get_text(by_advice, advice);
        json_object_set_new(by_advice, advice,
                            json_sprintf("%s%s%s", others ? others : "", others ? ", " : "",
                                         get_text(item, "name")));
    }
    json_object_foreach (by_advice, advice, item) {
        view_print(output, STYLE_PLAIN, "\n");
        view_paragraph(output, 0, "%s:", json_string_value(item));
        view_paragraph(output, 2, "%s", advice);
    }
    json_decref(by_advice);
}

const struct view view_maps = {print_maps};
const struct view view_heap = {print_heap};
const struct view view_blocks = {print_blocks};
const struct view view_owners = {print_owners};
const struct view view_owner_tree = {print_owner_tree};
const struct view view_objects = {print_objects};
const struct view view_leaks = {print_leaks};
const struct view view_modules = {print_modules};
