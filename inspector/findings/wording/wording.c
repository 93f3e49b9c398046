#include "inspector/findings/wording/wording.h"

#include "base/units.h"

enum { MANY_THREADS = 100, DEEP_STACK_BYTES = 256 << 10 };

#define DETAIL(...) string_list_add(&wording->detail, __VA_ARGS__)
#define ADVICE(...) string_list_add(&wording->advice, __VA_ARGS__)

void wording_say_harmless(struct wording *wording, const char *reason)
{
    wording->is_harmless = true;
    ADVICE("Nothing to do%s%s.", reason ? ": " : "", reason ? reason : "");
}

static char *describe_groups(const struct block_groups *groups, const struct types *types)
{
    enum { MAX_GROUPS = 3 };
    CLEANUP(string_list_deinit) string_list parts = {0};
    struct block_group rest = {0};
    uint64_t smallest = UINT64_MAX, notable = groups->total.bytes / 20;
    VECTOR_EACH (group, &groups->groups) {
        const char *type = types_name(types, group->type);
        if (parts.count < MAX_GROUPS && group->bytes >= notable) {
            string_list_add(&parts, "%s in %s of %s%s%s%s", units_size(group->bytes).text,
                            units_of(group->blocks, "block").text,
                            units_of(group->size, "byte").text, type ? " (" : "", type ? type : "",
                            type ? ")" : "");
            continue;
        }
        rest.blocks += group->blocks;
        rest.bytes += group->bytes;
        rest.size = MAX(rest.size, group->size);
        smallest = MIN(smallest, group->size);
    }
    if (rest.blocks && rest.bytes >= notable)
        string_list_add(&parts, "%s in %s of %s to %s", units_size(rest.bytes).text,
                        units_of(rest.blocks, "block").text, units_count(smallest).text,
                        units_of(rest.size, "byte").text);
    return string_list_join(&parts, "; ");
}

/* The class of the blocks that nothing points to says more than the buffers below them do. */
static void name_first_lost(struct wording *wording, const struct block_groups *groups)
{
    const struct block_group *most = NULL;
    VECTOR_EACH (group, &groups->groups)
        if (group->type >= TYPE_FIRST_CLASS &&
            group->direct_blocks > (most ? most->direct_blocks : 0))
            most = group;
    if (most && most->direct_blocks >= groups->total.direct_blocks / 10)
        DETAIL("The leak most likely starts with %s of %s, which nothing points to.",
               units_of(most->direct_blocks, "object").text,
               types_name(wording->model->types, most->type));
}

char *wording_summarize_unreached(enum verdict verdict, uint64_t blocks)
{
    return format_text(verdict == VERDICT_LOST ? "lost: %s that the program can no longer reach"
                                               : "unexplained: %s to which no pointer was found",
                       units_of(blocks, "block").text);
}

static void write_unreached(struct wording *wording)
{
    const struct block_groups *groups = &wording->findings->unreached;
    const char *remedy = doubts_remedy(&wording->model->doubts);
    AUTO_FREE char *sizes = describe_groups(groups, wording->model->types);
    DETAIL("%s.", sizes);
    bool is_in_cycles = wording->finding->verdict == VERDICT_LOST && wording_write_cycles(wording);
    if (!is_in_cycles) {
        wording->summary =
            wording_summarize_unreached(wording->finding->verdict, wording->finding->count);
        name_first_lost(wording, groups);
    }
    if (wording->finding->verdict == VERDICT_LOST) {
        if (doubts_have(&wording->model->doubts, DOUBT_KERNEL_POINTERS))
            DETAIL("The pointers that the program has given to epoll are not known here, so blocks "
                   "that only epoll holds are counted too.");
        ADVICE("`leaks` lists them by size and type, and `dump 0x%" PRIx64
               "` shows what is in one.",
               groups->groups.items[0].example);
        wording_suggest_recording(
            wording,
            "If this keeps growing, `record --for 60s` names the code that allocates them.");
        return;
    }
    if (remedy)
        ADVICE("The snapshot is approximate, so it may lack the pointers. To be sure, %s.", remedy);
    else
        ADVICE("The heap is damaged, so these blocks may be free. Find the damage first, with "
               "AddressSanitizer or valgrind.");
}

static void write_stacks(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    const struct short_text count = units_of(finding->count, "thread");
    DETAIL("Each stack has %s resident, out of %s.",
           units_size(finding->bytes / finding->count).text,
           units_size(finding->allocated_bytes / finding->count).text);
    switch (finding->owner.kind) {
    case IDENTITY_STACKS:
        wording->summary = format_text(
            "held in the stack%s of %s named %s%s", finding->count == 1 ? "" : "s", count.text,
            finding->threads.has_other_names ? "like " : "", finding->threads.first_name);
        if (finding->count < MANY_THREADS && finding->bytes / finding->count < DEEP_STACK_BYTES)
            wording_say_harmless(wording, NULL);
        else
            ADVICE("`threads` shows where they wait. A stack keeps every page that it has ever "
                   "touched until its thread ends.");
        if (finding->count >= MANY_THREADS)
            ADVICE("So many similar threads suggest a pool without a limit, or an executor that is "
                   "never shut down.");
        break;
    case IDENTITY_PARENTS_STACKS:
        wording->summary =
            format_text("held in the stacks of %s that a fork left behind", count.text);
        DETAIL("These pages are shared with the parent, and cost nothing until it changes them.");
        wording_say_harmless(wording, NULL);
        break;
    case IDENTITY_EXITED_STACKS:
        wording->summary =
            format_text("held in the stacks of %s that exited, never joined", count.text);
        ADVICE("Join each thread that the program starts, or detach it.");
        break;
    default:
        wording->summary = format_text("retained in the stacks of %s that exited", count.text);
        DETAIL("The C library keeps up to %s of them for new threads.",
               units_size(STACKS_CACHE_BYTES).text);
        wording_say_harmless(wording, NULL);
    }
}

static void write_files(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    const struct runtime_instance *managed = wording->model->regions->managed;
    bool is_file = finding->kind == KIND_FILE,
         is_deleted = finding->files.kind == IDENTITY_DELETED_FILES;
    /* The kernel's name for MAP_SHARED | MAP_ANONYMOUS. */
    bool is_anonymous = !is_file && strcmp(finding->files.name, "/dev/zero") == 0;
    const char *noun = is_anonymous ? "anonymous shared mapping"
                       : !is_file   ? "shared mapping"
                       : is_deleted ? "deleted mapped file"
                                    : "mapped file";
    wording->summary = format_text(
        "%s%s%s in %s%s%s",
        finding->verdict == VERDICT_AWAITING_GC ? "awaiting a GC, and held only" : "held",
        finding->root ? " by " : "", finding->root ? finding->root->name : "",
        units_of(finding->count, noun).text, is_anonymous ? "" : ": ",
        is_anonymous ? "" : finding->files.name);
    DETAIL("%s is mapped in all.", units_size(finding->allocated_bytes).text);
    /* A library that has only data, as ICU's does, is no module. */
    bool is_library = is_file && !is_deleted && finding->count == 1 &&
                      strstr(lbasename(finding->files.name), ".so.") &&
                      finding->private_bytes < MIB;
    if (is_library || finding_is_small_cache(finding, wording->model->regions->resident_bytes))
        wording_say_harmless(wording, "the kernel can drop these pages");
    else if (is_anonymous)
        ADVICE(
            "This memory is shared with the process's parent or children. It exists once, though "
            "`ps` counts it for each of them. It is freed when the last of them unmaps it.");
    else if (!is_file && starts_with(finding->files.name, "/SYSV"))
        ADVICE("This is System V shared memory. It is freed only when all processes have detached "
               "it and it is removed. `ipcs -m` lists the segments.");
    else if (!is_file)
        ADVICE(
            "Other processes may map this memory too. It is freed only when all have unmapped it "
            "and its name, if it has one, is removed.");
    else if (starts_with(finding->files.name, "anon_inode:") ||
             starts_with(finding->files.name, "/[aio]"))
        ADVICE("The kernel shares these pages with the program, as it does the rings of io_uring. "
               "They stay until the program unmaps them and closes their descriptor.");
    else if (is_deleted)
        ADVICE(
            "The files are deleted, but their pages and disk space stay until the program unmaps "
            "them. %s",
            managed && managed->runtime->mapped_file_advice ? managed->runtime->mapped_file_advice
                                                            : "Look for a missing munmap.");
    else if (finding->private_bytes > finding->bytes / 2)
        ADVICE("The program has written to its private copy of these pages, so the kernel cannot "
               "drop them.");
    else
        ADVICE("This is page cache. The kernel can drop it when memory is short, unless the files "
               "are on a tmpfs.");
}

static void write_anonymous(struct wording *wording)
{
    const struct model *model = wording->model;
    const struct finding *finding = wording->finding;
    const struct malloc_provider *provider = &model->heap->provider;
    const struct allocator *unwalked = model->heap->failure ? provider->allocator
                                       : model->ownership   ? NULL
                                                            : provider->second;
    struct short_text count = units_of(finding->count, "anonymous mapping");
    if (model->snapshot->scope != SCOPE_ALL)
        wording->summary = format_text("unexplained: %s, including malloc's", count.text);
    else if (model->heap->failure)
        wording->summary = format_text("unexplained: %s, including the heap of the %s allocator",
                                       count.text, allocator_name(provider->allocator));
    else
        wording->summary = format_text("unexplained: %s outside malloc, with no owner", count.text);
    DETAIL("The largest has %s resident, at 0x%" PRIx64 ".",
           units_size(finding->largest_bytes).text, finding->largest_address);
    if (unwalked && unwalked->advice) {
        AUTO_FREE char *name = allocator_heap_name(unwalked);
        ADVICE("whymem cannot look inside %s; %s.", name, unwalked->advice);
        wording_suggest_recording(wording, "`record --for 60s` shows what is added to it.");
    } else if (model->heap->failure) {
        ADVICE("`maps` lists them. The warning says why whymem cannot tell more.");
    } else if (runtimes_advice(&model->runtimes)) {
        ADVICE("`maps` lists them. They are most likely the language runtime's own.");
    } else {
        ADVICE(
            "`maps` lists them, and `dump 0x%" PRIx64 "` shows what is in one. Look for an mmap "
            "with no munmap or with one of the wrong length, or for a pool of the program's own.",
            finding->largest_address);
    }
}

static void write_rest(struct wording *wording)
{
    static const char *const places[KIND_COUNT] = {
        [KIND_MALLOC_USED] = "malloc's own headers and records",
        [KIND_THREAD_STACK] = "thread stacks",
        [KIND_FILE] = "the program and its libraries",
        [KIND_SHARED] = "shared memory",
        [KIND_ANONYMOUS] = "static data and thread-locals",
        [KIND_RECORDER] = "the tables of whymem's recorder"};
    const struct regions *regions = wording->model->regions;
    const struct finding *finding = wording->finding;
    const char *place = places[finding->kind];
    if (finding->verdict == VERDICT_UNEXPLAINED && !regions->managed->runtime->explain_kind) {
        wording->summary =
            format_text("unexplained: the %s heap", regions->managed->runtime->language);
        ADVICE("The warning says why whymem could not follow its objects.");
        return;
    }
    if (!place && regions->managed && regions->managed->runtime->explain_kind)
        place = regions->managed->runtime->explain_kind(regions->managed, finding->kind,
                                                        &wording->advice);
    wording->summary = finding->owner.name
                           ? concat("held in the code and constants of ", finding->owner.name, NULL)
                           : concat("held in ", place ? place : "other memory", NULL);
    if (finding->kind == KIND_RECORDER)
        ADVICE("`record stop` gives this back.");
    else if (finding->kind == KIND_MALLOC_USED &&
             finding->bytes > MAX(regions->resident_bytes / 10, 16 * MIB))
        ADVICE("This grows with the number of blocks. `blocks` shows which sizes are most common.");
    else if (!wording->advice.count)
        wording_say_harmless(wording,
                             finding->kind == KIND_FILE ? "the kernel can drop these pages" : NULL);
}

void wording_write(struct wording *wording)
{
    const struct finding *finding = wording->finding;
    switch (finding->cause) {
    case CAUSE_OWNER:
        (finding->pinned.heaviest ? wording_write_pins : wording_write_owner)(wording);
        break;
    case CAUSE_FILES:
        write_files(wording);
        break;
    case CAUSE_RUNTIME:
        wording->summary = xstrdup(finding->of_runtime->summary);
        DETAIL("%s", finding->of_runtime->detail);
        if (finding->of_runtime->advice)
            ADVICE("%s", finding->of_runtime->advice);
        else
            wording_say_harmless(wording, NULL);
        break;
    case CAUSE_FREE:
        wording_write_free(wording);
        break;
    case CAUSE_STACKS:
        write_stacks(wording);
        break;
    case CAUSE_STATIC_DATA:
        wording->summary = concat("held in the static data of ", finding->path.items[0], NULL);
        ADVICE("Its size is fixed, so it can grow to %s and no further.",
               units_size(finding->allocated_bytes).text);
        break;
    case CAUSE_UNREACHED:
        write_unreached(wording);
        break;
    case CAUSE_LOST_BUFFERS:
        wording_write_lost_buffers(wording);
        break;
    case CAUSE_ANONYMOUS:
        write_anonymous(wording);
        break;
    case CAUSE_GARBAGE:
    case CAUSE_FREE_SPACE:
        wording_write_unused_heap(wording);
        break;
    case CAUSE_REST:
        write_rest(wording);
        break;
    case CAUSE_OUTSIDE:
        wording_write_outside(wording);
        break;
    case CAUSE_NO_SEARCH:
        wording->summary = xstrdup("unexplained: blocks whose owners were not searched for");
        ADVICE("Give whymem room with --spill-dir.");
    }
    wording_blame_huge_pages(wording);
    if (finding->stack_bytes && !wording->is_harmless)
        ADVICE("`sites` shows that stack, and any others.");
}

void wording_deinit(struct wording *wording)
{
    free(wording->summary);
    string_list_deinit(&wording->detail);
    string_list_deinit(&wording->advice);
}
