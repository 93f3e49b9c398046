/* Stacks. Threads with equal stacks are shown together. */
#include "inspector/report/view.h"

enum { MAX_THREADS_NAMED = 6, MAX_CYCLE = 8, MIN_REPEATS = 4 };

const json_t *view_leading_frame(const json_t *row)
{
    return json_array_get(json_object_get(row, "frames"), get_number(row, "leading_frame"));
}

char *view_frame_name(const json_t *frame, bool with_line)
{
    const char *function = get_text(frame, "function"), *module = get_text(frame, "module");
    if (get_flag(frame, "signal"))
        return xstrdup("<signal handler called>");
    if (function && with_line && is_known(frame, "file") && is_known(frame, "line"))
        return format_text("%s at %s:%" PRIu64, function, get_text(frame, "file"),
                           get_number(frame, "line"));
    if (!function && module && is_known(frame, "offset"))
        return format_text("%s+%s%s", module, get_text(frame, "offset"),
                           get_flag(frame, "unloaded") ? " (unloaded)" : "");
    return xstrdup(function                     ? function
                   : is_known(frame, "address") ? get_text(frame, "address")
                                                : "(unknown code)");
}

char *view_site_name(const json_t *row)
{
    const json_t *frames = json_object_get(row, "frames"), *frame = view_leading_frame(row);
    AUTO_FREE char *name = view_frame_name(frame, true);
    for (size_t i = get_number(row, "leading_frame"); frame && !is_known(frame, "function");)
        frame = json_array_get(frames, ++i);
    /* A caller in another module is not shown: it is libc's code that starts the thread. */
    return frame && frame != view_leading_frame(row) &&
                   json_equal(json_object_get(frame, "module"),
                              json_object_get(view_leading_frame(row), "module"))
               ? format_text("%s, under %s", name, get_text(frame, "function"))
               : xstrdup(name);
}

static void print_frame(const struct output *output, size_t number, const json_t *frame)
{
    const char *function = get_text(frame, "function"), *module = get_text(frame, "module");
    const char *file = get_text(frame, "file");
    if (get_flag(frame, "after_gap"))
        view_print(output, STYLE_YELLOW, "      ... frames are missing here\n");
    if (get_flag(frame, "hidden") && !output->top_given)
        return;
    view_print(output, STYLE_FAINT, "  #%-3zu", number);
    AUTO_FREE char *name = view_frame_name(frame, false);
    view_print(output, STYLE_PLAIN, "%s", name);
    if (file && is_known(frame, "line"))
        view_print(output, STYLE_CYAN, " at %s:%" PRIu64, file, get_number(frame, "line"));
    else if (file)
        view_print(output, STYLE_CYAN, " in %s", file);
    if (get_flag(frame, "inlined"))
        view_print(output, STYLE_FAINT, " (inlined)");
    else if (strcmp(get_text(frame, "kind"), "native") != 0)
        view_print(output, STYLE_FAINT, " (%s)", get_text(frame, "kind"));
    else if (function && module)
        view_print(output, STYLE_FAINT, " (%s)", module);
    view_print(output, STYLE_FAINT, "%s\n", get_flag(frame, "inferred") ? " (inferred)" : "");
}

/* Counts the frames from FIRST on that repeat the previous *CYCLE frames; 0 if only a few do. */
static size_t count_repeated(const json_t *frames, size_t first, size_t *cycle)
{
    for (*cycle = 1; *cycle <= MIN(first, MAX_CYCLE); ++*cycle) {
        size_t count = 0;
        while (json_equal(json_array_get(frames, first + count),
                          json_array_get(frames, first + count - *cycle)))
            count++;
        if (count >= MIN_REPEATS * *cycle)
            return count - count % *cycle;
    }
    return 0;
}

static void print_frames(const struct output *output, const json_t *frames, size_t first,
                         size_t count)
{
    for (size_t i = first, cycle; i < MIN(count, json_array_size(frames));) {
        size_t repeated = count_repeated(frames, i, &cycle);
        if (repeated)
            view_print(output, STYLE_FAINT, "      ... the last %s again, %s\n",
                       cycle == 1 ? "frame" : units_of(cycle, "frame").text,
                       units_of(repeated / cycle, "time").text);
        else
            print_frame(output, i, json_array_get(frames, i));
        i += MAX(repeated, 1);
    }
}

void view_recorded_stack(const struct output *output, const json_t *row)
{
    enum { CALLERS_SHOWN = 4, CALLEES_SHOWN = 4, MAX_CALLEES = 8 };
    const json_t *frames = json_object_get(row, "frames");
    size_t leading = get_number(row, "leading_frame");
    size_t count = output->top_given ? SIZE_MAX : leading + 1 + CALLERS_SHOWN;
    size_t skipped = !output->top_given && leading > MAX_CALLEES ? leading - CALLEES_SHOWN : 0;
    if (skipped)
        view_print(output, STYLE_FAINT, "      ... %s\n", units_of(skipped, "inner frame").text);
    print_frames(output, frames, skipped, count);
    if (count < json_array_size(frames))
        view_print(output, STYLE_FAINT, "      ... %s more\n",
                   units_count(json_array_size(frames) - count).text);
    else if (!get_flag(row, "complete"))
        view_print(output, STYLE_YELLOW, "      (cut: the outer frames are missing)\n");
}

void view_stack(const struct output *output, const json_t *thread)
{
    print_frames(output, json_object_get(thread, "frames"), 0, SIZE_MAX);
    if (!get_flag(thread, "complete"))
        view_print(output, STYLE_YELLOW, "      (cut: %s)\n", get_text(thread, "cut_reason"));
}

static void print_group(const struct output *output, const json_t *threads)
{
    CLEANUP(string_list_deinit) string_list names = {0};
    size_t index, count = json_array_size(threads);
    uint64_t bytes = 0;
    const json_t *thread;
    json_array_foreach (threads, index, thread) {
        bytes += get_number(thread, "stack_resident_bytes");
        if (index < MAX_THREADS_NAMED || output->top_given)
            string_list_add(&names, "%" PRIu64 " \"%s\"", get_number(thread, "tid"),
                            get_text(thread, "name"));
    }
    if (names.count < count)
        string_list_add(&names, "and %s more", units_count(count - names.count).text);
    AUTO_FREE char *list = string_list_join(&names, ", ");
    if (count == 1) {
        view_print(output, STYLE_BOLD, "\nThread %s, %s of stack resident\n", list,
                   units_size(bytes).text);
    } else {
        view_print(output, STYLE_BOLD, "\n%s, %s of stack resident\n",
                   units_of(count, "thread").text, units_size(bytes).text);
        view_paragraph(output, 2, "%s", list);
    }
    view_stack(output, json_array_get(threads, 0));
}

static void print_tasks(const struct output *output, const json_t *groups)
{
    size_t index, count = json_array_size(groups);
    uint64_t tasks = 0, bytes = 0;
    const json_t *group;
    json_array_foreach (groups, index, group) {
        tasks += get_number(group, "count");
        bytes += get_number(group, "stack_bytes");
    }
    if (!count)
        return;
    const char *kind = get_text(json_array_get(groups, 0), "kind");
    view_paragraph(output, 0, "%s waiting, with %s; %s of stack in the heap.",
                   units_of(tasks, kind).text, units_of(count, "distinct stack").text,
                   units_size(bytes).text);
    for (index = 0; index < MIN(count, output->top); index++) {
        group = json_array_get(groups, index);
        double waited = json_number_value(json_object_get(group, "waited_seconds"));
        view_print(output, STYLE_BOLD, "\n%s, %s of stack", get_count(group, "count", kind).text,
                   get_size(group, "stack_bytes").text);
        if (is_known(group, "state"))
            view_print(output, STYLE_BOLD, ": %s", get_text(group, "state"));
        if (waited > 0)
            view_print(output, STYLE_BOLD, ", %sfor at least %s",
                       get_number(group, "count") > 1 ? "the oldest " : "",
                       units_duration((uint64_t)(waited * 1e9)).text);
        view_print(output, STYLE_BOLD, "\n");
        if (get_number(group, "stack_bytes"))
            view_stack(output, group);
        else
            view_print(output, STYLE_FAINT, "      (not run yet)\n");
        if (is_known(group, "created_by"))
            view_print(output, STYLE_FAINT, "      created by %s\n", get_text(group, "created_by"));
    }
    view_omitted(output, count - index, "stack");
}

static void print_threads(const struct output *output, const struct result *result)
{
    struct result groups;
    result_init(&groups, result->command);
    size_t index;
    json_t *item;
    json_array_foreach (result->rows, index, item) {
        /* Stacks are numbered in the order in which they first appear. */
        json_t *group = json_array_get(groups.rows, get_number(item, "stack"));
        if (!group)
            json_object_set_new(group = result_add_row(&groups), "threads", json_array());
        json_array_append(json_object_get(group, "threads"), item);
        put_number(group, "count", get_number(group, "count") + 1);
    }
    result_sort_rows(&groups, "count");
    size_t count = json_array_size(groups.rows);
    view_paragraph(output, 0, "%s with %s; %s of stack resident.",
                   get_count(result->total, "threads", "thread").text,
                   units_of(count, "distinct stack").text, get_size(result->total, "bytes").text);
    print_tasks(output, json_object_get(result->extras, "tasks"));
    for (index = 0; index < MIN(count, output->top); index++)
        print_group(output, json_object_get(json_array_get(groups.rows, index), "threads"));
    view_omitted(output, count - index, "stack");
    result_deinit(&groups);
}

const struct view view_threads = {print_threads};
