/* The sentences on what the kernel adds: memory outside the resident set, and huge pages. */
#include "base/units.h"
#include "inspector/findings/outside/sentences.h"
#include "inspector/findings/wording/wording.h"

void wording_write_outside(struct wording *wording)
{
    struct outside_sentences sentences = {&wording->findings->outside_subject,
                                          wording->finding->outside, &wording->detail,
                                          .advice = &wording->advice};
    outside_sentences_write(&sentences);
    wording->summary = sentences.summary;
    wording->is_harmless = sentences.is_harmless;
}

static void advise_on_huge_pages(const struct finding *finding, string_list *advice)
{
    if (!finding->asks_for_huge)
        string_list_add(advice,
                        "Set /sys/kernel/mm/transparent_hugepage/enabled to `madvise` on the host, "
                        "and restart the process. In the program, call madvise(MADV_NOHUGEPAGE) on "
                        "this memory, or prctl(PR_SET_THP_DISABLE) for all of it.");
    else
        string_list_add(advice,
                        "The program or its allocator asks for them with madvise(MADV_HUGEPAGE). "
                        "Remove that call, use MADV_NOHUGEPAGE, or start the process under "
                        "prctl(PR_SET_THP_DISABLE). For the whole machine, set "
                        "/sys/kernel/mm/transparent_hugepage/enabled to `never`.");
    if (finding->asks_for_huge && finding->kind <= KIND_MALLOC_FREE)
        string_list_add(advice, "The allocator's setting is glibc.malloc.hugetlb in "
                                "GLIBC_TUNABLES, or `thp` in jemalloc's MALLOC_CONF.");
    if (finding->cause == CAUSE_STACKS)
        string_list_add(advice, "A stack that is smaller than a huge page gets none.");
}

void wording_blame_huge_pages(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    if (finding->huge_zero_bytes < MAX(MIB, finding->bytes / 10))
        return;
    string_list_add(&wording->detail,
                    "%s of it is all zero, in transparent huge pages: the kernel supplies a whole "
                    "huge page when one byte of it is touched.",
                    units_size(finding->huge_zero_bytes).text);
    if (!finding_is_inflated(finding))
        return;
    AUTO_FREE char *plain = wording->summary;
    wording->summary = concat(plain, ", inflated by transparent huge pages", NULL);
    /* A leak needs its cure with or without huge pages. */
    if (finding->cause != CAUSE_UNREACHED)
        string_list_deinit(&wording->advice);
    wording->is_harmless = false;
    advise_on_huge_pages(finding, &wording->advice);
}
