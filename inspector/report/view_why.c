/* `why`. */
#include "inspector/report/view.h"

enum { BAR_WIDTH = 20, INDENT = 3 };

static void print_heading(const struct output *output, const struct result *result)
{
    const json_t *process = json_object_get(result->extras, "process");
    const char *version = get_text(process, "allocator_version");
    double pause = json_number_value(json_object_get(result->capture, "pause_ms"));
    view_print(output, STYLE_BOLD, "%s (pid %" PRIu64 ")", get_text(process, "name"),
               get_number(process, "pid"));
    const char *allocator = get_text(process, "allocator");
    const json_t *jvm = json_object_get(result->extras, "jvm");
    view_print(output, STYLE_PLAIN, ": ");
    if (is_known(jvm, "version"))
        view_print(output, STYLE_PLAIN, "HotSpot %s%s%s, ", get_text(jvm, "version"),
                   is_known(jvm, "collector") ? " with " : "",
                   is_known(jvm, "collector") ? get_text(jvm, "collector") : "");
    if (is_known(process, "runtime") && !is_known(jvm, "version"))
        view_print(output, STYLE_PLAIN, "%s, ", get_text(process, "runtime"));
    view_print(output, STYLE_PLAIN, "%s%s%s, %s. ",
               !strcmp(allocator, "unknown") ? "unknown allocator"
               : !strcmp(allocator, "go")    ? "no malloc"
                                             : allocator,
               version ? " " : "", version ? version : "",
               get_count(process, "threads", "thread").text);
    const char *source = get_text(process, "source");
    if (strcmp(source, "process") != 0)
        view_print(output, STYLE_PLAIN, "%s taken at %s.",
                   strcmp(source, "core") == 0 ? "A core" : "A snapshot",
                   get_text(process, "time"));
    else if (pause > 0)
        view_print(output, STYLE_PLAIN, "Paused for %s.",
                   units_duration((uint64_t)(pause * MILLISECOND)).text);
    else
        view_print(output, STYLE_PLAIN, "Not paused.");
    view_print(output, STYLE_YELLOW, "%s\n", result->approximate ? " Approximate." : "");
}

static void print_crash(const struct output *output, const json_t *crash)
{
    size_t index;
    const json_t *clue;
    view_print(output, STYLE_RED, "\nEnded by %s in thread %" PRIu64 "\n",
               get_text(crash, "signal"), get_number(crash, "tid"));
    if (is_known(crash, "address"))
        view_paragraph(output, 2, "The fault was at %s, %s.", get_text(crash, "address"),
                       get_text(crash, "description"));
    json_array_foreach (json_object_get(crash, "clues"), index, clue)
        view_paragraph(output, 2, "%s", json_string_value(clue));
    view_stack(output, crash);
}

static void print_bar(const struct output *output, double share)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    unsigned length = (unsigned)(share * BAR_WIDTH * 8 + 0.5);
    char bar[4 * BAR_WIDTH + 8] = "", *end = bar;
    for (unsigned i = 0; i < length / 8; i++)
        end = stpcpy(end, output->unicode ? "█" : "#");
    stpcpy(end, output->unicode ? eighths[length % 8] : "");
    view_print(output, STYLE_CYAN, "%s%s\n", *bar ? "  " : "", bar);
}

static void print_share(const struct output *output, const char *label, uint64_t bytes,
                        uint64_t whole)
{
    double share = (double)bytes / (double)MAX(whole, MAX(bytes, 1));
    view_print(output, STYLE_PLAIN, "  %-18s%11s %3.0f%%", label, units_size(bytes).text,
               100 * share);
    print_bar(output, share);
}

static const char *kind_label(const char *kind)
{
    static const char *const labels[][2] = {
        {"malloc-used", "malloc, in use"},
        {"malloc-free", "malloc, free"},
        {"thread-stack", "thread stacks"},
        {"file", "mapped files"},
        {"shared", "shared memory"},
        {"anonymous", "other anonymous"},
        {"java-heap", "Java heap"},
        {"jvm-code", "JVM code cache"},
        {"jvm-metaspace", "JVM metaspace"},
        {"jvm-gc", "JVM GC tables"},
        {"jvm-other", "JVM, other"},
        {"python-heap", "Python heap"},
        {"go-heap", "Go heap"},
        {"go-runtime", "Go runtime"},
        {"js-heap", "JavaScript heap"},
        {"recorder", "whymem's recorder"},
        {"memfd", "memfds"},
        {"tmpfs-file", "tmpfs files"},
        {"sysv-segment", "System V segments"},
        {"shared-mapping", "shared mappings"},
        {"socket", "socket queues"},
        {"pipe", "pipes"},
        {"page-tables", "page tables"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (strcmp(labels[i][0], kind) == 0)
            return labels[i][1];
    return kind;
}

static void print_heap_usage(const struct output *output, const json_t *usage, uint64_t whole)
{
    const char *const parts[][2] = {
        {"live_bytes", "  live objects"},
        {"soft_bytes", "  softly held"},
        {"finalizable_bytes", "  finalizable"},
        {"weak_bytes", "  weakly held"},
        {"lost_bytes", "  lost"},
        {"garbage_bytes", is_known(usage, "free_bytes") ? "  garbage" : "  garbage or free"},
        {"free_bytes", "  free"}};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (!i || get_number(usage, parts[i][0]) > whole / 200)
            print_share(output, parts[i][1], get_number(usage, parts[i][0]), whole);
}

static void print_ledger(const struct output *output, const struct result *result)
{
    uint64_t total = get_number(result->total, "bytes");
    view_print(output, STYLE_BOLD, "\n%-20s%11s\n",
               get_flag(json_object_get(result->extras, "process"), "has_residency")
                   ? "Resident"
                   : "In the core",
               units_size(total).text);
    json_t *left = json_copy(json_object_get(result->extras, "ledger"));
    for (;;) {
        const char *kind, *largest = NULL;
        const json_t *value;
        json_object_foreach (left, kind, value)
            if (json_integer_value(value) &&
                (!largest || get_number(left, kind) > get_number(left, largest)))
                largest = kind;
        if (!largest)
            break;
        print_share(output, kind_label(largest), get_number(left, largest), total);
        const json_t *usage = json_object_get(result->extras, "heap_usage");
        if (is_known(usage, "kind") && strcmp(get_text(usage, "kind"), largest) == 0)
            print_heap_usage(output, usage, total);
        put_number(left, largest, 0);
    }
    json_decref(left);
    if (is_known(result->extras, "processes"))
        view_print(output, STYLE_FAINT, "A page that several processes share counts once.\n");
    else if (is_known(result->total, "private_bytes"))
        view_print(output, STYLE_PLAIN, "%-20s%11s  (proportional: %s)\n", "Private part",
                   get_size(result->total, "private_bytes").text,
                   get_size(result->total, "proportional_bytes").text);
    if (get_number(result->total, "huge_bytes"))
        view_print(output, STYLE_PLAIN, "%-20s%11s\n", "Part in huge pages",
                   get_size(result->total, "huge_bytes").text);
    if (get_number(result->total, "swapped_bytes"))
        view_print(output, STYLE_PLAIN, "%-20s%11s\n", "Also in swap",
                   get_size(result->total, "swapped_bytes").text);
}

/* Every process has a few page tables, which are not worth the lines. Swap has a line already. */
static void print_outside(const struct output *output, const struct result *result)
{
    json_auto_t *outside = json_copy(json_object_get(result->extras, "outside"));
    json_object_del(outside, "swap");
    const char *kind;
    const json_t *value;
    uint64_t total = 0;
    json_object_foreach (outside, kind, value)
        total += get_number(outside, kind);
    if (total < MAX(MIB, get_number(result->total, "bytes") / 50))
        return;
    view_print(output, STYLE_BOLD, "\n%-20s%11s\n", "Also, not resident", units_size(total).text);
    json_object_foreach (outside, kind, value)
        if (get_number(outside, kind) > total / 200)
            print_share(output, kind_label(kind), get_number(outside, kind), total);
}

/* The kinds of a part of the cgroup's memory, if that part is large. */
static void print_cgroup_kinds(const struct output *output, const json_t *cgroup, const char *part,
                               uint64_t limit)
{
    static const char *const kinds[][4] = {
        {"page_cache_bytes", "page_cache", "reclaimable_bytes", "  reclaimable"},
        {"page_cache_bytes", "page_cache", "unreclaimable_bytes", "  locked"},
        {"kernel_bytes", "kernel", "dentries-and-inodes", "  dentries, inodes"},
        {"kernel_bytes", "kernel", "socket", "  sockets"},
        {"kernel_bytes", "kernel", "page-tables", "  page tables"},
        {"kernel_bytes", "kernel", "kernel-stacks", "  kernel stacks"},
        {"kernel_bytes", "kernel", "other", "  other"}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds) && get_number(cgroup, part) > limit / 20; i++) {
        uint64_t bytes = get_number(json_object_get(cgroup, kinds[i][1]), kinds[i][2]);
        if (strcmp(kinds[i][0], part) == 0 && bytes > limit / 200)
            print_share(output, kinds[i][3], bytes, limit);
    }
}

/* Every process has a cgroup. Without a limit it kills nothing, and is not worth the lines. */
static void print_cgroup(const struct output *output, const json_t *cgroup, bool is_family)
{
    const char *const parts[][2] = {
        {"process_bytes", is_family ? "these processes" : "this process"},
        {"other_processes_bytes", "other processes"},
        {"tmpfs_bytes", "tmpfs and shared"},
        {"page_cache_bytes", "page cache"},
        {"kernel_bytes", "kernel"}};
    bool has_limit = is_known(cgroup, "limit_bytes");
    if (!has_limit && !is_known(cgroup, "throttle_bytes"))
        return;
    uint64_t limit = get_number(cgroup, has_limit ? "limit_bytes" : "throttle_bytes");
    view_print(output, STYLE_BOLD, "\n%-20s%11s of its %s of %s", "In its cgroup",
               get_size(cgroup, "bytes").text, has_limit ? "limit" : "memory.high",
               units_size(limit).text);
    if (get_number(cgroup, "oom_kills"))
        view_print(output, STYLE_RED, ", after %s",
                   get_count(cgroup, "oom_kills", "OOM kill").text);
    view_print(output, STYLE_PLAIN, "\n");
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (get_number(cgroup, parts[i][0]))
            print_share(output, parts[i][1], get_number(cgroup, parts[i][0]), limit);
        print_cgroup_kinds(output, cgroup, parts[i][0], limit);
    }
    view_paragraph(output, 2, "%s is left before the %s, counting what the kernel can reclaim.",
                   get_size(cgroup, "headroom_bytes").text, has_limit ? "limit" : "memory.high");
    if (get_number(cgroup, "page_cache_bytes") > limit / 5)
        view_paragraph(output, 2, "The kernel drops page cache before it kills a process.");
    if (is_known(cgroup, "advice"))
        view_paragraph(output, 2, "%s", get_text(cgroup, "advice"));
}

static void print_finding(const struct output *output, size_t number, const json_t *row)
{
    const char *verdict = get_text(row, "verdict");
    const json_t *steps = json_object_get(row, "path");
    enum style style = strcmp(verdict, "lost") == 0          ? STYLE_RED
                       : strcmp(verdict, "unexplained") == 0 ? STYLE_YELLOW
                                                             : STYLE_BOLD;
    view_print(output, style, "\n%zu. %s %s\n", number, get_size(row, "bytes").text,
               get_text(row, "summary"));
    if (json_array_size(steps) > 1) {
        AUTO_FREE char *path = view_path(steps, is_known(row, "variable"), false);
        view_paragraph(output, INDENT, "%s", path);
    }
    if (get_text(row, "detail"))
        view_paragraph(output, INDENT, "%s", get_text(row, "detail"));
    if (is_known(row, "frames")) {
        AUTO_FREE char *name = view_site_name(row);
        view_paragraph(output, INDENT,
                       get_flag(row, "site_is_sampled")
                           ? "By the heap profile, about %s of it was allocated by %s."
                           : "The recorder saw %s of it allocated by %s.",
                       get_size(row, "site_bytes").text, name);
    }
    view_paragraph(output, INDENT, "%s%s", get_flag(row, "needs_action") ? "Next: " : "",
                   get_text(row, "advice"));
}

static void print_why(const struct output *output, const struct result *result)
{
    bool is_family = is_known(result->extras, "processes");
    (is_family ? view_family_heading : print_heading)(output, result);
    if (is_known(result->extras, "crash"))
        print_crash(output, json_object_get(result->extras, "crash"));
    print_ledger(output, result);
    print_outside(output, result);
    if (is_family)
        view_family_processes(output, result);
    print_cgroup(output, json_object_get(result->extras, "cgroup"), is_family);
    size_t index, shown = 0;
    const json_t *item;
    json_array_foreach (json_object_get(result->extras, "notes"), index, item) {
        view_print(output, STYLE_PLAIN, "\n");
        view_paragraph(output, 0, "%s", json_string_value(item));
    }
    uint64_t least = output->top_given ? 0 : get_number(result->total, "bytes") / 100, rest = 0;
    json_array_foreach (result->rows, index, item) {
        /* A leak is worth showing even while it is small, and a fixed cost only if it is large. */
        uint64_t wanted = strcmp(get_text(item, "verdict"), "lost") == 0 ? MIN(least, MIB)
                          : get_flag(item, "needs_action")               ? least
                                                                         : 10 * least;
        if (shown < output->top && (!index || get_number(item, "bytes") >= wanted)) {
            print_finding(output, index + 1, item);
            shown++;
        } else {
            rest += get_number(item, "bytes");
        }
    }
    if (shown < json_array_size(result->rows))
        view_print(output, STYLE_FAINT, "\n%s (%s in total) left out; --top 0 shows all.\n",
                   units_of(json_array_size(result->rows) - shown, "smaller finding").text,
                   units_size(rest).text);
}

const struct view view_why = {print_why};
