#include "inspector/target/system/process.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "inspector/target/system/container.h"
#include "inspector/target/system/proc.h"

enum { STAT_FLAGS = 9, STAT_START_TIME = 22, STAT_PENDING_SIGNALS = 31 };
enum { EXITING_FLAG = 0x4, SIGNALED_FLAG = 0x400 };

static bool has_name(pid_t pid, const char *wanted)
{
    char name[64];
    proc_read_name(pid, sizeof name, name);
    /* The kernel keeps only 15 bytes of a name, so also compare the executable and argv[0]. */
    AUTO_FREE char *first_argument = file_read_text("/proc/%d/cmdline", pid);
    AUTO_FREE char *executable = file_read_link("/proc/%d/exe", pid);
    return strcmp(name, wanted) == 0 ||
           (first_argument && strcmp(lbasename(first_argument), wanted) == 0) ||
           (executable && strcmp(lbasename(executable), wanted) == 0);
}

static bool descends_from_match(pid_t pid, const pid_list *matches)
{
    enum { MAX_GENERATIONS = 64 };
    struct proc_stat stat = {.parent = pid};
    for (int i = 0; i < MAX_GENERATIONS && proc_read_stat(stat.parent, &stat); i++)
        VECTOR_EACH (match, matches)
            if (*match == stat.parent)
                return true;
    return false;
}

static struct error *find_by_name(const char *name, pid_t *pid, enum process_group *group)
{
    enum { MAX_LISTED = 12 };
    pid_list all = {0}, matches = {0};
    CLEANUP(string_list_deinit) string_list listed = {0};
    proc_list(0, &all);
    VECTOR_EACH (candidate, &all)
        if (*candidate != getpid() && has_name(*candidate, name))
            VECTOR_PUSH(&matches, *candidate);
    size_t count = matches.count, masters = 0;
    VECTOR_EACH (match, &matches) {
        if (descends_from_match(*match, &matches))
            continue;
        *pid = *match;
        if (masters++ < MAX_LISTED)
            string_list_add(&listed, "%d", *pid);
    }
    VECTOR_DEINIT(&all);
    VECTOR_DEINIT(&matches);
    if (!masters)
        return error_create(
            ERROR_NO_TARGET,
            "no process is named '%s', and there is no such file. Find the pid with `pgrep -af`",
            name);
    AUTO_FREE char *pids = string_list_join(&listed, ", ");
    if (masters > 1)
        return error_create(ERROR_NO_TARGET, "%zu processes are named '%s': %s%s%s. Give one pid",
                            count, name, pids, masters > MAX_LISTED ? ", ..." : "",
                            count > masters ? " and their workers" : "");
    *group = count > 1 ? GROUP_TREE : GROUP_ALONE;
    return NULL;
}

/* A program may be named like an id, and its name then wins. */
static struct error *find_by_id(const char *text, pid_t *pid, enum process_group *group)
{
    struct error *as_name = find_by_name(text, pid, group);
    if (!as_name)
        return NULL;
    error_destroy(as_name);
    TRY(container_find(container_id_in(text), pid));
    *group = GROUP_CONTAINER;
    return NULL;
}

static pid_t find_thread_once(pid_t pid)
{
    struct proc_status status;
    if (proc_read_status(pid, &status) && status.has_memory)
        return pid;
    pid_list threads = {0};
    pid_t found = 0;
    proc_list(pid, &threads);
    VECTOR_EACH (tid, &threads)
        if (!found && proc_read_status(*tid, &status) && status.has_memory)
            found = *tid;
    VECTOR_DEINIT(&threads);
    return found;
}

/* While a thread calls exec and takes over the main thread's id, no thread may show the memory. */
static pid_t find_thread_with_memory(pid_t pid)
{
    pid_t found = find_thread_once(pid);
    for (unsigned attempt = 0; !found && attempt < 5; attempt++) {
        clock_sleep(MILLISECOND << attempt);
        found = find_thread_once(pid);
    }
    return found;
}

/* If /proc belongs to another pid namespace, whymem would read one process and stop another. */
static struct error *check_proc(void)
{
    AUTO_FREE char *status = file_read_text("/proc/self/status");
    const char *ids = proc_field(status, "NSpid:");
    if (status && (!ids || ids[strcspn(ids, "\t\n")] != '\t'))
        return NULL;
    return error_create(ERROR_NO_TARGET,
                        "/proc is not mounted, or belongs to another pid namespace. Mount it with "
                        "`mount -t proc proc /proc`, or give nsenter both -m and -p");
}

struct error *process_find(const char *text, string_list *warnings, struct process *out,
                           enum process_group *group)
{
    pid_t id = 0;
    if (!*text)
        return error_create(ERROR_USAGE, "the target is empty. Give a pid or a process's name");
    if (strchr(text, '/') && !container_id_in(text))
        return error_create(ERROR_NO_TARGET, "there is no file %s", text);
    TRY(check_proc());
    bool is_number = !text[strspn(text, "0123456789")];
    struct error *error = container_id_in(text) ? find_by_id(text, &id, group)
                          : is_number           ? NULL
                                                : find_by_name(text, &id, group);
    if (error && !is_number)
        return error;
    if (error || !id)
        id = (pid_t)MIN(strtoull(text, NULL, 10), INT_MAX);
    error_destroy(error);

    struct proc_status status;
    if (!proc_read_status(id, &status) &&
        (!find_thread_with_memory(id) || !proc_read_status(id, &status)))
        return error_create(ERROR_NO_TARGET,
                            "there is no process with pid %s. Check the pid with `ps`. A process "
                            "has different pids inside and outside its container",
                            text);
    if (status.process != id)
        string_list_add(warnings, "%d is a thread of process %d, so the whole process is read", id,
                        status.process);
    *out = (struct process){status.process, proc_read_stat_field(status.process, STAT_START_TIME)};
    return NULL;
}

bool process_is_whymem(pid_t pid)
{
    char name[64], own[64];
    proc_read_name(pid, sizeof name, name);
    proc_read_name(getpid(), sizeof own, own);
    /* A process without a name has just exited. */
    return !*name || strcmp(name, own) == 0;
}

static bool has_capability(int number)
{
    AUTO_FREE char *text = file_read_text("/proc/self/status");
    const char *mask = proc_field(text, "CapEff:");
    return mask && (strtoull(mask, NULL, 16) >> number) & 1;
}

static char *refusal_cause(pid_t pid, const struct proc_status *status)
{
    AUTO_FREE char *scope_text = file_read_text("/proc/sys/kernel/yama/ptrace_scope");
    long scope = scope_text ? strtol(scope_text, NULL, 10) : 0;
    if (scope == 3)
        return xstrdup("kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot");
    if (has_capability(CAP_SYS_PTRACE) && !has_capability(CAP_DAC_OVERRIDE) &&
        status->effective_user != geteuid())
        return xstrdup("it belongs to another user, so whymem needs CAP_DAC_OVERRIDE as well as "
                       "CAP_SYS_PTRACE. Add that capability (docker: --cap-add DAC_OVERRIDE)");
    if (has_capability(CAP_SYS_PTRACE))
        return xstrdup(
            "the kernel refuses access although whymem has CAP_SYS_PTRACE. Look for a seccomp, "
            "AppArmor or SELinux rule, or run whymem on the host");
    if (geteuid() == 0)
        return xstrdup("whymem is root but lacks CAP_SYS_PTRACE, as in most containers. Add it "
                       "(docker: --cap-add SYS_PTRACE), or run whymem on the host");
    uid_t owner = status->user != geteuid() ? status->user : status->effective_user;
    if (owner != geteuid()) {
        const struct passwd *user = getpwuid(owner);
        return format_text("it belongs to another user, %s (uid %u). Run whymem as that user, or "
                           "with sudo",
                           user ? user->pw_name : "unnamed", owner);
    }
    struct stat memory;
    AUTO_FREE char *path = format_text("/proc/%d/mem", pid);
    if (stat(path, &memory) == 0 && memory.st_uid != owner)
        return xstrdup("it is not dumpable, which happens after a change of user or a call of "
                       "prctl(PR_SET_DUMPABLE). Run whymem with sudo");
    if (scope > 0)
        return format_text("kernel.yama.ptrace_scope is %ld, which keeps users from attaching to "
                           "their own processes. Run whymem with sudo",
                           scope);
    return xstrdup("it has a group or a capability that whymem lacks, or a security rule forbids "
                   "ptrace. Run whymem with sudo");
}

struct error *process_explain_exit(pid_t pid)
{
    return error_create(ERROR_NO_TARGET,
                        "process %d has exited. If it was OOM-killed, `dmesg` says so", pid);
}

/* A killed thread keeps its memory until it next runs, which can take long on a busy machine. */
static bool has_living_thread(pid_t pid)
{
    pid_list threads = {0};
    struct proc_status status;
    bool found = false;
    proc_list(pid, &threads);
    VECTOR_EACH (tid, &threads)
        found =
            found || (!(proc_read_stat_field(*tid, STAT_PENDING_SIGNALS) & 1U << (SIGKILL - 1)) &&
                      !(proc_read_stat_field(*tid, STAT_FLAGS) & (EXITING_FLAG | SIGNALED_FLAG)) &&
                      proc_read_status(*tid, &status) && status.has_memory);
    VECTOR_DEINIT(&threads);
    return found;
}

bool process_is_ending(pid_t pid)
{
    /* A single check can miss a thread that is calling exec, because its id changes. */
    for (unsigned attempt = 0; attempt < 5; clock_sleep(MILLISECOND << attempt++))
        if (has_living_thread(pid))
            return false;
    return true;
}

struct error *process_explain_loss(pid_t pid)
{
    /* A thread that has taken its SIGKILL but is not yet marked as exiting briefly looks alive. */
    clock_sleep(20 * MILLISECOND);
    if (process_is_ending(pid))
        return process_explain_exit(pid);
    /* whymem reads through the main thread while that lives. It also looks dead while another
     * thread calls exec, which can take any time on a busy machine. */
    struct proc_status status;
    if (proc_read_status(pid, &status) && !status.has_memory)
        return error_create(
            ERROR_NO_TARGET,
            "the thread through which whymem was reading process %d has exited, or another thread "
            "is executing another program. The process is still running, so run whymem again",
            pid);
    return error_create(
        ERROR_NO_TARGET,
        "process %d executed another program while whymem was reading it. Run whymem again", pid);
}

struct error *process_explain_refusal(pid_t pid)
{
    struct proc_status status;
    if (!proc_read_status(pid, &status))
        return process_explain_exit(pid);
    AUTO_FREE char *cause = refusal_cause(pid, &status);
    return error_create(ERROR_PERMISSION, "cannot read process %d: %s", pid, cause);
}

static bool is_32_bit(pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/exe", tid);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    unsigned char identity[EI_NIDENT];
    return fd >= 0 && read(fd, identity, sizeof identity) == sizeof identity &&
           identity[EI_CLASS] == ELFCLASS32;
}

struct error *process_open(const struct process *process, pid_t *reader_tid)
{
    pid_t pid = process->pid;
    struct proc_status status;
    uint64_t start_time = proc_read_stat_field(pid, STAT_START_TIME);
    if ((!start_time && process->start_time) || !proc_read_status(pid, &status))
        return process_explain_loss(pid);
    if (process->start_time && start_time != process->start_time)
        return process_explain_exit(pid);
    if (pid == getpid())
        return error_create(ERROR_UNSUPPORTED, "%d is whymem itself. Give another pid", pid);
    struct proc_stat stat;
    if (proc_read_stat(pid, &stat) && stat.is_kernel_thread)
        return error_create(ERROR_UNSUPPORTED,
                            "%d is a kernel thread, which has no memory of its own. For the "
                            "kernel's memory, see /proc/meminfo and `slabtop`",
                            pid);
    *reader_tid = find_thread_with_memory(pid);
    if (!*reader_tid)
        return error_create(ERROR_NO_TARGET,
                            "process %d is a zombie: it has exited and its memory is gone. It "
                            "stays listed until its parent, %d, waits for it",
                            pid, status.parent);

    AUTO_FREE char *path = format_text("/proc/%d/mem", *reader_tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == EACCES || errno == EPERM))
        return process_explain_refusal(pid);
    if (is_32_bit(*reader_tid))
        return error_create(
            ERROR_UNSUPPORTED,
            "process %d is a 32-bit program, and whymem reads only 64-bit programs. "
            "`pmap -X %d` shows its mappings",
            pid, pid);
    return NULL;
}

struct error *process_explain_failure(pid_t pid)
{
    return errno == EACCES || errno == EPERM ? process_explain_refusal(pid)
                                             : process_explain_loss(pid);
}
