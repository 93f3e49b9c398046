/* The doubts of a family's members, and the members that were not read, as warnings. */
#include "base/units.h"
#include "inspector/findings/family/family.h"

struct subject {
    const struct member *first;
    uint64_t count;
};

/* Many workers with one doubt would bury the other warnings. */
static void warn_of_doubts(const struct family *family, unsigned topics, string_list *warnings)
{
    enum { MAX_WARNINGS = 10 };
    CLEANUP(names_deinit) struct names texts = {0};
    VECTOR(struct subject) subjects = {0};
    VECTOR_EACH (member, &family->members) {
        CLEANUP(string_list_deinit) string_list own = {0};
        doubts_warn(&member->doubts, topics, "", &own);
        VECTOR_EACH (text, &own) {
            uint32_t number = names_intern(&texts, *text);
            if (number >= subjects.count)
                VECTOR_PUSH(&subjects, (struct subject){member, 0});
            subjects.items[number].count++;
        }
    }
    for (size_t i = 0; i < MIN(subjects.count, MAX_WARNINGS); i++) {
        const struct subject *subject = &subjects.items[i];
        string_list_add(warnings, "in %s (pid %d)%s%s: %s", subject->first->name,
                        subject->first->pid, subject->count > 1 ? " and " : "",
                        subject->count > 1 ? units_of(subject->count - 1, "other").text : "",
                        texts.list.items[i]);
    }
    if (subjects.count > MAX_WARNINGS)
        string_list_add(warnings, "%s left out. `whymem PID why` shows those of one process",
                        units_of(subjects.count - MAX_WARNINGS, "more warning").text);
    VECTOR_DEINIT(&subjects);
}

bool family_warn(const struct family *family, unsigned topics, string_list *warnings)
{
    enum { MAX_UNREAD = 8 };
    bool is_approximate = false;
    size_t unread = 0;
    VECTOR_EACH (member, &family->members) {
        is_approximate |=
            member->state == MEMBER_FAILED || doubts_make_approximate(&member->doubts, topics);
        if (member->state != MEMBER_READ && unread++ < MAX_UNREAD)
            string_list_add(warnings, "%s (pid %d) is left out: %s", member->name, member->pid,
                            member->state == MEMBER_EXITED ? "it has exited" : member->reason);
    }
    if (unread > MAX_UNREAD)
        string_list_add(warnings, "more processes are left out, %zu in all. --json lists them",
                        unread);
    warn_of_doubts(family, topics, warnings);
    return is_approximate;
}
