#include "inspector/findings/family/wording.h"

#include "base/units.h"
#include "inspector/findings/outside/sentences.h"

static struct short_text count_processes(size_t count)
{
    return units_of(count, count == 1 ? "process" : "processe");
}

static int compare_copied(const void *left, const void *right)
{
    return COMPARE(((const struct summed_finding *)right)->copied_bytes,
                   ((const struct summed_finding *)left)->copied_bytes);
}

void family_list_copied(const struct family *family, summed_finding_list *out)
{
    VECTOR_EACH (sum, &family->findings.list)
        if (sum->copied_bytes)
            VECTOR_PUSH(out, *sum);
    VECTOR_SORT(out, compare_copied);
}

static void say_who_has_it(const struct family *family, const struct summed_finding *sum,
                           string_list *out)
{
    const portion_list *portions = &sum->portions;
    const struct portion *first = portions->items, *largest = portions_largest(portions);
    const struct member *parent = &family->members.items[first->member],
                        *member = &family->members.items[largest->member];
    const struct short_text count = count_processes(portions->count);
    uint64_t inherited = first->bytes - portion_weight(first);
    if (portions->count == 1) {
        string_list_add(out, "Only %s (pid %d) has it.", member->name, member->pid);
        return;
    }
    if (summed_finding_is_common(sum)) {
        string_list_add(out, "%s have it. Each shared page counts once.", count.text);
        return;
    }
    if (portions_outlier(portions))
        string_list_add(out, "%s have it, but %s (pid %d) stands out with %s. A usual one has %s.",
                        count.text, member->name, member->pid, units_size(largest->bytes).text,
                        units_size(portions_usual_bytes(portions)).text);
    else if (inherited < sum->bytes - sum->bytes / 10)
        string_list_add(out, "%s have it, with up to %s each.", count.text,
                        units_size(portion_weight(largest)).text);
    if (inherited && inherited >= sum->bytes / 10)
        string_list_add(out, "%s of it is inherited from %s (pid %d), and counts once.",
                        units_size(inherited).text, parent->name, parent->pid);
}

static char *name_data(const struct summed_finding *sum)
{
    if (sum->owner.kind == IDENTITY_FREE)
        return xstrdup("free memory that malloc keeps");
    if (sum->cause == CAUSE_REST)
        return format_text("other %s memory", memory_kind_name(sum->kind));
    /* One owner may have several findings, which only their first steps tell apart. */
    if (sum->is_part && sum->path.count > 1)
        return format_text("%s (%s)", sum->path.items[0], sum->path.items[1]);
    return sum->path.count ? xstrdup(sum->path.items[0]) : identity_name(&sum->owner);
}

static void write_copies(const struct family *family, const struct summed_finding *sum,
                         struct wording *wording)
{
    enum { MAX_NAMED = 3 };
    summed_finding_list copied = {0};
    CLEANUP(string_list_deinit) string_list parts = {0};
    family_list_copied(family, &copied);
    for (size_t i = 0; i < MIN(copied.count, MAX_NAMED); i++) {
        AUTO_FREE char *name = name_data(&copied.items[i]);
        if (!i || copied.items[i].copied_bytes >= sum->bytes / 20)
            string_list_add(&parts, "%s of %s", units_size(copied.items[i].copied_bytes).text,
                            name);
    }
    VECTOR_DEINIT(&copied);
    AUTO_FREE char *list = string_list_join(&parts, "; ");
    wording->summary = format_text("unshared: private copies of inherited pages, in %s",
                                   units_of(sum->portions.count, "forked worker").text);
    string_list_add(&wording->detail, "The copies hold %s.", list);
    string_list_add(&wording->detail,
                    "A worker shares its parent's pages until one of them writes to a page.");
    if (summed_finding_is_cost_of_fork(sum)) {
        wording_say_harmless(wording, "every fork copies a few pages");
        return;
    }
    string_list_add(&wording->advice,
                    "Each worker adds to it. Keep that data where no process writes after the "
                    "fork, or put it in shared memory, or run fewer workers.");
    if (family->fork_advice)
        string_list_add(&wording->advice, "%s", family->fork_advice);
}

static void rewrite_summary(const struct summed_finding *sum, struct wording *wording)
{
    char *summary = NULL;
    if (sum->cause == CAUSE_UNREACHED)
        summary = wording_summarize_unreached(sum->verdict, sum->count);
    else if (sum->cause == CAUSE_STACKS && sum->owner.kind == IDENTITY_STACKS)
        summary = format_text("held in the stacks of %s named %s",
                              units_of(sum->count, "thread").text, sum->owner.name);
    if (summary) {
        free(wording->summary);
        wording->summary = summary;
    }
}

static void prepend(string_list *list, string_list *first)
{
    VECTOR_EACH (sentence, list)
        VECTOR_PUSH(first, *sentence);
    VECTOR_DEINIT(list);
    *list = *first;
}

void family_word_finding(const struct family *family, const struct summed_finding *sum,
                         struct wording *wording)
{
    bool is_copies = sum->owner.kind == IDENTITY_UNSHARED;
    if (is_copies)
        write_copies(family, sum, wording);
    if (sum->outside) {
        struct outside_sentences sentences = {&family->outside.subject, sum->outside,
                                              &wording->detail, .advice = &wording->advice};
        outside_sentences_write(&sentences);
        wording->summary = sentences.summary;
        wording->is_harmless = sentences.is_harmless;
    }
    if (family->read_count == 1 || !sum->portions.count)
        return;
    pid_t example = family->members.items[sum->example].pid;
    string_list detail = {0};
    say_who_has_it(family, sum, is_copies ? &wording->detail : &detail);
    if (sum->portions.count > 1 && !is_copies) {
        rewrite_summary(sum, wording);
        if (wording->detail.count)
            string_list_add(&detail, "In pid %d:", example);
    }
    prepend(&wording->detail, &detail);
    if (!is_copies && !wording->is_harmless && !summed_finding_is_common(sum))
        string_list_add(&wording->advice, "Start with `whymem %d`.", example);
}
