#include "inspector/record/control.h"

#include <elf.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "inspector/heap/allocators.h"
#include "inspector/record/recorder_task.h"
#include "inspector/record/recording.h"
#include "inspector/target/live/preview.h"
#include "inspector/target/system/proc.h"
#include "recorder/machine.h"

/* The thread may have to wait for another thread's dlopen. */
#define ANSWER_TIMEOUT (20 * SECOND)

struct error *control_status_of(const struct snapshot *snapshot, uint64_t now,
                                struct recorder_status *out)
{
    *out = (struct recorder_status){0};
    if (!(out->is_loaded = recorder_find(snapshot, &out->header))) {
        out->header = (struct recorder_header){0};
        return NULL;
    }
    if (out->header.version != RECORDER_VERSION)
        return error_create(ERROR_FAILED,
                            "process %d has recorder version %" PRIu64
                            ", but this whymem needs version %d. Nothing was changed. Use the "
                            "whymem that loaded the recorder, or restart the process",
                            snapshot->pid, out->header.version, RECORDER_VERSION);
    if (recording_is_live(&out->header, now))
        out->blocks = recording_count(&snapshot->memory, &out->header);
    else
        out->header.state = RECORDER_STOPPED;
    return NULL;
}

struct error *control_status(const struct process *process, const struct capture_options *options,
                             struct recorder_status *out)
{
    struct snapshot *preview;
    TRY(preview_open_with_swapped(process, options, &preview));
    struct error *error = control_status_of(preview, clock_calendar(), out);
    snapshot_destroy(preview);
    return error;
}

/* An exec maps the program, then its loader, and then writes the auxiliary vector. libc comes
 * later. */
static bool is_loading(const struct snapshot *preview, const struct malloc_provider *provider)
{
    struct snapshot now = {0};
    proc_read_auxiliary_vector(preview->reader_tid, &now.auxiliary_vector);
    bool has_loader = snapshot_auxiliary(&now, AT_BASE) || !snapshot_auxiliary(&now, AT_ENTRY);
    VECTOR_DEINIT(&now.auxiliary_vector);
    VECTOR_EACH (module, &preview->modules)
        has_loader |= starts_with(module->name, "ld-");
    return has_loader && !provider->has_musl && (!provider->libc || provider->libc->is_executable);
}

static const char *find_obstacle(const struct snapshot *preview, bool is_loaded)
{
    const char *blocker = remote_call_find_blocker(preview->reader_tid);
    if (blocker || is_loaded)
        return blocker;
    struct malloc_provider provider;
    allocators_find_provider(preview, NULL, &provider);
    if (is_loading(preview, &provider))
        return "its dynamic loader has not loaded a C library. If the program has only just been "
               "started, try again";
    if ((!provider.libc || provider.libc->is_executable) && !remote_call_find_musl(preview))
        return "it is linked statically or with neither glibc nor musl, so it cannot load the "
               "recorder. `why` "
               "still works";
    struct stat entry;
    AUTO_FREE char *path = format_text("/proc/%d/root/proc/self", preview->reader_tid);
    AUTO_FREE char *root = format_text("/proc/%d/root", preview->reader_tid);
    /* A thread that has just exited has no root at all. */
    return lstat(path, &entry) != 0 && stat(root, &entry) == 0
               ? "it has no /proc, which it needs to load the recorder. Mount /proc in its root "
                 "directory, or start it with `whymem run`"
               : NULL;
}

static bool has_library_open(const struct remote_call *remote_call)
{
    AUTO_FREE char *link = file_read_link("/proc/%d/fd/%d", remote_call->tid, remote_call->fd);
    return link && starts_with(link, "/memfd:" RECORDER_MEMFD_NAME);
}

static struct error *await_answer(const struct remote_call *remote_call,
                                  const struct snapshot *before, struct recorder_header header)
{
    const struct recorder_call *call = remote_call->context;
    for (uint64_t started = clock_now(), waited = 0; waited < ANSWER_TIMEOUT;
         waited = clock_now() - started) {
        struct proc_status status;
        live_forget(before->live, NULL);
        /* Another whymem's request may have been answered since. Serials are timestamps. */
        if (call->control ? memory_word(&before->memory,
                                        header.self + offsetof(struct recorder_header, answered)) >=
                                call->request.serial
                          : !has_library_open(remote_call))
            return NULL;
        if (!live_is_open(before->live))
            return process_explain_loss(before->pid);
        if (proc_read_status(remote_call->tid, &status) && status.state == 'T')
            return error_create(ERROR_FAILED,
                                "process %d was stopped by a signal. It will carry out the request "
                                "after `kill -CONT`. `record status` will show the result",
                                before->pid);
        clock_sleep(200 * MICROSECOND + waited / 16);
    }
    return error_create(
        ERROR_FAILED,
        "thread %d is still waiting for the dynamic loader's lock. It will carry out the request "
        "when it has the lock. `record status` will show the result",
        remote_call->tid);
}

static struct error *send(struct remote_call *remote_call, struct recorder_call *call,
                          const struct snapshot *preview, struct recorder_status *out)
{
    struct recorder_status status;
    TRY(control_status_of(preview, clock_calendar(), &status));
    if (!status.is_loaded && call->request.state != RECORDER_RECORDING)
        return process_explain_loss(preview->pid);
    const char *obstacle = find_obstacle(preview, status.is_loaded);
    if (obstacle)
        return error_create(ERROR_FAILED, "process %d is unchanged: %s", preview->pid, obstacle);
    call->control = status.header.control;
    TRY(remote_call_send(remote_call));
    TRY(await_answer(remote_call, preview, status.header));
    return control_status(remote_call->process, remote_call->options, out);
}

struct error *control_open_when_started(const struct process *process,
                                        const struct capture_options *options,
                                        struct snapshot **preview)
{
    for (int checks = 0;; checks++, clock_sleep(REMOTE_CALL_START_INTERVAL)) {
        struct malloc_provider provider;
        TRY(preview_open_with_swapped(process, options, preview));
        allocators_find_provider(*preview, NULL, &provider);
        if ((provider.libc && !is_loading(*preview, &provider)) ||
            remote_call_find_musl(*preview) || checks == REMOTE_CALL_START_CHECKS)
            return NULL;
        snapshot_destroy(*preview);
    }
}

struct error *control_request(const struct process *process, const struct capture_options *options,
                              struct recorder_request request, struct recorder_status *out)
{
    struct snapshot *preview;
    struct recorder_call call = {.request = request};
    struct remote_call remote_call = {process, options, &recorder_task, .context = &call};
    call.request.serial = clock_now();
    TRY(control_open_when_started(process, options, &preview));
    struct error *error = send(&remote_call, &call, preview, out);
    if ((error || !out->is_loaded) && remote_call_has_lost_target(preview)) {
        error_destroy(error);
        error = process_explain_loss(process->pid);
    }
    snapshot_destroy(preview);
    TRY(error);
    out->held = remote_call.held;
    if (!out->is_loaded)
        return error_create(ERROR_FAILED,
                            "process %d could not load the recorder, and is running as before. The "
                            "cause may be SELinux, vm.memfd_noexec, or too little space for "
                            "thread-local variables. Start it with `whymem run` instead",
                            process->pid);
    return NULL;
}

void control_set_deadline(const struct process *process, const struct recorder_header *header,
                          uint32_t deadline, uint32_t standing_order)
{
    pid_t tid = 0;
    error_destroy(process_open(process, &tid));
    AUTO_FREE char *path = format_text("/proc/%d/mem", tid);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    /* After an exec, something else is at that address. */
    struct recorder_header now;
    if (pread(fd, &now, sizeof now, (off_t)header->self) != sizeof now ||
        now.magic != RECORDER_MAGIC || now.started != header->started)
        return;
    (void)!pwrite(fd, &standing_order, sizeof standing_order,
                  (off_t)(header->self + offsetof(struct recorder_header, request.standing_order)));
    (void)!pwrite(fd, &deadline, sizeof deadline,
                  (off_t)(header->self + offsetof(struct recorder_header, deadline)));
}
