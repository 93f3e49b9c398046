#include "inspector/ownership/identity.h"

#include "base/units.h"

struct identity identity_copy(const struct identity *identity)
{
    return (struct identity){identity->kind, copy_optional(identity->module),
                             copy_optional(identity->name), identity->words,
                             copy_optional(identity->shown)};
}

void identity_deinit(struct identity *identity)
{
    free((char *)identity->module);
    free((char *)identity->name);
    free((char *)identity->shown);
}

static int compare_optional(const char *first, const char *second)
{
    return strcmp(first ? first : "", second ? second : "");
}

int identity_compare_names(const struct identity *first, const struct identity *second)
{
    int order = COMPARE(first->kind, second->kind);
    order = order ? order : compare_optional(first->module, second->module);
    return order ? order : compare_optional(first->name, second->name);
}

int identity_compare(const struct identity *first, const struct identity *second)
{
    int order = identity_compare_names(first, second);
    return order ? order : range_compare(&first->words, &second->words);
}

static char *name_words(const struct identity *identity)
{
    struct range words = identity->words;
    AUTO_FREE char *end =
        range_size(words) > 8 ? format_text("..0x%" PRIx64, words.end) : xstrdup("");
    return format_text("%s%s%s+0x%" PRIx64 "%s", identity->module, identity->name ? "!" : "",
                       identity->name ? identity->name : "", words.start, end);
}

char *identity_name(const struct identity *identity)
{
    static const struct {
        const char *before, *after;
    } forms[] = {
        [IDENTITY_GLOBAL] = {"!", ""},
        [IDENTITY_THREAD_LOCAL] = {"!", " (thread-local)"},
        [IDENTITY_FRAME] = {"a local of ", ""},
        [IDENTITY_STACKS] = {"stack of ", ""},
        [IDENTITY_THREAD_LOCALS] = {"thread-locals of ", ""},
        [IDENTITY_DELETED_FILES] = {"", " (deleted)"},
        [IDENTITY_FILES] = {"", ""},
        [IDENTITY_MANAGED] = {"", ""},
        [IDENTITY_OTHER_HEAP] = {"", ""},
        [IDENTITY_OUTSIDE] = {"", ""},
        [IDENTITY_DELETED_OUTSIDE] = {"", " (deleted)"},
        [IDENTITY_OUTSIDE_REST] = {"(", ")"},
        [IDENTITY_KERNEL] = {"epoll and timers", ""},
        [IDENTITY_PARENTS_STACKS] = {"stacks of the parent's threads", ""},
        [IDENTITY_EXITED_STACKS] = {"stacks of exited threads", ""},
        [IDENTITY_EXITED_RECORDS] = {"records of exited threads", ""},
        [IDENTITY_FIRST_THREAD_LOCALS] = {"the first thread's thread-locals", ""},
        [IDENTITY_UNRECORDED] = {"memory that was not recorded", ""},
        [IDENTITY_UNHELD_MAPPINGS] = {"mappings that nothing points to", ""},
        [IDENTITY_UNREAD_REGISTERS] = {"unread registers", ""},
        [IDENTITY_LOST] = {"(lost)", ""},
        [IDENTITY_UNKNOWN_BLOCKS] = {"(blocks with no known owner)", ""},
        [IDENTITY_CACHED_STACKS] = {"(stacks kept for reuse)", ""},
        [IDENTITY_FREE] = {"(retained by malloc)", ""},
        [IDENTITY_ANONYMOUS] = {"(anonymous mappings)", ""},
        [IDENTITY_GARBAGE] = {"(garbage)", ""},
        [IDENTITY_FREE_SPACE] = {"(free space in the heap)", ""},
        [IDENTITY_UNSHARED] = {"(copies of inherited pages)", ""},
        [IDENTITY_REST] = {"(the rest)", ""},
    };
    if (identity->shown)
        return xstrdup(identity->shown);
    if (identity->kind == IDENTITY_UNNAMED_WORDS)
        return name_words(identity);
    if (identity->kind == IDENTITY_LOCAL)
        return concat(identity->name, ", a local of ", identity->module, NULL);
    return concat(identity->module ? identity->module : "", forms[identity->kind].before,
                  identity->name ? identity->name : "", forms[identity->kind].after, NULL);
}

void thread_group_add(struct thread_group *group, const char *name)
{
    if (!group->count++)
        group->first_name = name;
    group->has_other_names |= strcmp(group->first_name, name) != 0;
}

char *identity_label(const struct identity *identity, const struct thread_group *threads)
{
    if (threads->has_other_names)
        return format_text("%s of %s named like %s",
                           identity->kind == IDENTITY_STACKS ? "stacks" : "thread-locals",
                           units_of(threads->count, "thread").text, threads->first_name);
    struct identity shown = *identity;
    shown.name = threads->count ? threads->first_name : shown.name;
    return identity_name(&shown);
}
