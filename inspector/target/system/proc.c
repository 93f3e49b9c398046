#include "inspector/target/system/proc.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/progress.h"

const char *proc_field(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0 && isblank((unsigned char)line[length]))
            return line + length + strspn(line + length, " \t");
    }
    return NULL;
}

uint64_t proc_field_number(const char *text, const char *key)
{
    const char *value = proc_field(text, key);
    return value ? strtoull(value, NULL, 10) : 0;
}

/* The number at INDEX on the line of KEY, or the last number if the line has fewer. */
static uint64_t nth_number(const char *text, const char *key, size_t index)
{
    const char *next = proc_field(text, key);
    uint64_t number = 0;
    for (size_t i = 0; next && *next && *next != '\n' && i <= index; i++) {
        char *end;
        number = strtoull(next, &end, 10);
        next = end == next ? NULL : end;
    }
    return number;
}

static uint64_t signal_set(const char *text, const char *key)
{
    const char *value = proc_field(text, key);
    return value ? strtoull(value, NULL, 16) : 0;
}

bool proc_read_status(pid_t id, struct proc_status *out)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/status", id);
    const char *state = proc_field(text, "State:");
    if (!state)
        return false;
    *out = (struct proc_status){
        .state = *state,
        .process = (pid_t)proc_field_number(text, "Tgid:"),
        .parent = (pid_t)proc_field_number(text, "PPid:"),
        .tracer = (pid_t)proc_field_number(text, "TracerPid:"),
        .own_id = proc_field(text, "NSpid:") ? (pid_t)nth_number(text, "NSpid:", SIZE_MAX) : id,
        .user = (uid_t)nth_number(text, "Uid:", 0),
        .effective_user = (uid_t)nth_number(text, "Uid:", 1),
        .has_memory = proc_field(text, "VmSize:"),
        .switches = proc_field_number(text, "voluntary_ctxt_switches:"),
        .has_seccomp = proc_field_number(text, "Seccomp:"),
        .has_blocked_signal = (signal_set(text, "SigPnd:") | signal_set(text, "ShdPnd:")) &
                              signal_set(text, "SigBlk:"),
        .has_process_signal = signal_set(text, "ShdPnd:") & ~signal_set(text, "SigBlk:"),
        .caught_signals = signal_set(text, "SigCgt:"),
    };
    out->due_signals =
        (signal_set(text, "SigPnd:") | (out->process == id ? signal_set(text, "ShdPnd:") : 0)) &
        ~signal_set(text, "SigBlk:");
    return true;
}

/* The text from field FIELD on, or "". The second field is the name, which may hold anything. */
static const char *find_stat_field(const char *text, int field)
{
    const char *at = text ? strrchr(text, ')') : NULL;
    for (int i = 2; at && i < field; i++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

uint64_t proc_read_stat_field(pid_t id, int field)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/task/%d/stat", id, id);
    return strtoull(find_stat_field(text, field), NULL, 10);
}

bool proc_read_stat(pid_t pid, struct proc_stat *out)
{
    enum { STATE = 3, PARENT = 4, FLAGS = 9, THREADS = 20, START_TIME = 22 };
    enum { KERNEL_THREAD_FLAG = 0x00200000 };
    AUTO_FREE char *text = file_read_text("/proc/%d/task/%d/stat", pid, pid);
    *out = (struct proc_stat){
        *find_stat_field(text, STATE), (pid_t)strtol(find_stat_field(text, PARENT), NULL, 10),
        strtoull(find_stat_field(text, THREADS), NULL, 10),
        strtoull(find_stat_field(text, START_TIME), NULL, 10),
        strtoull(find_stat_field(text, FLAGS), NULL, 10) & KERNEL_THREAD_FLAG};
    return out->state;
}

bool proc_lacks_file(pid_t id, const char *name)
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", id, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct proc_status status;
    return fd < 0 && errno == ENOENT && proc_read_status(id, &status) && status.has_memory;
}

const char *proc_own_directory(void)
{
    return access("/proc/thread-self", F_OK) == 0 ? "/proc/thread-self" : "/proc/self";
}

void proc_read_name(pid_t id, size_t capacity, char *out)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/comm", id);
    snprintf(out, capacity, "%.*s", text && *text ? (int)strlen(text) - 1 : 0, text ? text : "");
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const pid_t *)left, *(const pid_t *)right);
}

void proc_list(pid_t pid, pid_list *out)
{
    out->count = 0;
    AUTO_FREE char *path = pid ? format_text("/proc/%d/task", pid) : xstrdup("/proc");
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            VECTOR_PUSH(out, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(directory);
    VECTOR_SORT(out, compare_ids);
}

/* "start-end permissions offset major:minor inode path" */
static struct mapping parse_mapping(pid_t id, char *line)
{
    struct mapping mapping = {0};
    mapping.range.start = strtoull(line, &line, 16);
    mapping.range.end = strtoull(line + 1, &line, 16);
    mapping.readable = line[1] == 'r';
    mapping.writable = line[2] == 'w';
    mapping.executable = line[3] == 'x';
    mapping.shared = line[4] == 's';
    mapping.file_offset = strtoull(line + 5, &line, 16);
    unsigned long major = strtoul(line, &line, 16);
    mapping.device = makedev(major, strtoul(line + 1, &line, 16));
    mapping.inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    /* maps prints a newline in a path as \012, and does not escape a literal \012. */
    AUTO_FREE char *exact = strstr(line, "\\012")
                                ? file_read_link("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, id,
                                                 mapping.range.start, mapping.range.end)
                                : NULL;
    mapping_set_path(&mapping, exact ? exact : line, exact ? strlen(exact) : strcspn(line, "\n"));
    return mapping;
}

static void parse_detail(const char *line, struct mapping *mapping)
{
    if (starts_with(line, "VmFlags:")) {
        mapping->hugetlb = strstr(line, " ht");
        mapping->asks_for_huge = strstr(line, " hg");
        mapping->unreserved = strstr(line, " nr");
        mapping->not_forked = strstr(line, " dc") || strstr(line, " wf");
        mapping->fault_handled = strstr(line, " um") || strstr(line, " uw") || strstr(line, " ui");
        if (strstr(line, " io") || strstr(line, " pf"))
            mapping->type = MAPPING_SPECIAL;
        return;
    }
    const char *colon = strchr(line, ':');
    uint64_t bytes = colon ? KIB * strtoull(colon + 1, NULL, 10) : 0;
    if (!bytes)
        return;
    /* The kernel leaves hugetlb pages out of Rss, although they are resident. */
    bool hugetlb = strstr(line, "_Hugetlb:");
    if (starts_with(line, "Rss:") || hugetlb) {
        mapping->resident_bytes += bytes;
        progress_advance(bytes);
    }
    if (starts_with(line, "LazyFree:"))
        mapping->lazily_freed_bytes = bytes;
    if (starts_with(line, "Anonymous:"))
        mapping->anonymous_bytes = bytes;
    if (starts_with(line, "Shared_"))
        mapping->shared_bytes += bytes;
    if (starts_with(line, "Pss:"))
        mapping->proportional_bytes = bytes;
    if (starts_with(line, "Swap:"))
        mapping->swapped_bytes = bytes;
    if (starts_with(line, "AnonHugePages:") || strstr(line, "PmdMapped:") || hugetlb)
        mapping->huge_bytes += bytes;
}

bool proc_read_mappings(pid_t id, bool with_sizes, mapping_list *out)
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", id, with_sizes ? "smaps" : "maps");
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        if (isupper((unsigned char)*line)) {
            if (out->count)
                parse_detail(line, VECTOR_LAST(out));
            continue;
        }
        /* The file is read in parts, between which a running target can change its mappings. */
        struct mapping mapping = parse_mapping(id, line);
        while (out->count && out->items[out->count - 1].range.end > mapping.range.start)
            free(out->items[--out->count].path);
        VECTOR_PUSH(out, mapping);
    }
    fclose(file);
    errno = ESRCH;
    return out->count > 0;
}

uint64_t proc_read_resident_bytes(pid_t id)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/status", id);
    return KIB * (proc_field_number(text, "VmRSS:") + proc_field_number(text, "HugetlbPages:"));
}

char *proc_read_executable(pid_t tid)
{
    char *path = file_read_link("/proc/%d/exe", tid);
    if (path)
        path_strip_deleted(path);
    return path;
}

void proc_read_auxiliary_vector(pid_t tid, number_list *out)
{
    AUTO_FREE char *path = format_text("/proc/%d/auxv", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t words[128];
    ssize_t size = read(fd, words, sizeof words);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *words; i++)
        VECTOR_PUSH(out, words[i]);
}

bool proc_parse_call(const char *text, struct system_call *out)
{
    /* "number, six arguments, sp, pc" in a system call; "-1, sp, pc" outside one; or "running". */
    uint64_t words[9];
    size_t count = 0;
    for (char *end; text && count < ARRAY_SIZE(words); text = end, count++) {
        words[count] = strtoull(text, &end, 0);
        if (end == text)
            break;
    }
    if (count < 3 || !words[count - 2])
        return false;
    *out = (struct system_call){(int64_t)words[0], .sp = words[count - 2], .pc = words[count - 1]};
    memcpy(out->arguments, words + 1, (count - 3) * sizeof *words);
    return true;
}

uint64_t proc_read_peak_bytes(pid_t id)
{
    AUTO_FREE char *status = file_read_text("/proc/%d/status", id);
    return status ? proc_field_number(status, "VmHWM:") * KIB : 0;
}

void proc_unescape_path(char *path)
{
    for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

int proc_open_root(pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/root", tid);
    AUTO_FREE char *mounts = file_read_link("/proc/%d/ns/mnt", tid);
    AUTO_FREE char *own_mounts = file_read_link("/proc/self/ns/mnt");
    struct stat root, own;
    if (mounts && own_mounts && strcmp(mounts, own_mounts) == 0 && stat(path, &root) == 0 &&
        stat("/", &own) == 0 && root.st_dev == own.st_dev && root.st_ino == own.st_ino)
        return AT_FDCWD;
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}
