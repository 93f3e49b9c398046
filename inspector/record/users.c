#include "inspector/record/users.h"

#include <fcntl.h>

#include "base/clock.h"
#include "inspector/target/system/proc.h"

/* The first byte of a target's range is its mutex. A user locks the byte at its end time. */
#define TIME_UNIT (20 * MILLISECOND)
#define BYTES_PER_PROCESS (UINT64_C(1) << 40)
#define LOCK_TIMEOUT (8 * SECOND)

void recording_users_init(struct recording_users *users, const struct process *process)
{
    struct proc_status status = {0};
    proc_read_status(process->pid, &status);
    AUTO_FREE char *path = format_text("/proc/%d/ns/pid", process->pid);
    *users = (struct recording_users){open(path, O_RDONLY | O_CLOEXEC),
                                      .first_byte = (uint64_t)status.own_id * BYTES_PER_PROCESS};
}

void recording_users_deinit(struct recording_users *users)
{
    cleanup_close(&users->fd);
}

/* The file can be opened only for reading, so all locks are shared locks. */
static void set_lock(const struct recording_users *users, short type, uint64_t from, uint64_t to)
{
    fcntl(
        users->fd, F_OFD_SETLK,
        &(struct flock){type, SEEK_SET, (off_t)(users->first_byte + from), (off_t)(to - from), 0});
}

/* Finds a lock of another whymem between FROM and TO, and stores its position in *OUT. */
static bool find_lock(const struct recording_users *users, uint64_t from, uint64_t to,
                      uint64_t *out)
{
    struct flock lock = {F_WRLCK, SEEK_SET, (off_t)(users->first_byte + from), (off_t)(to - from),
                         0};
    if (from >= to || fcntl(users->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
        return false;
    *out = (uint64_t)lock.l_start - users->first_byte;
    return lock.l_len == 1;
}

void recording_users_lock(const struct recording_users *users)
{
    /* If two whymems lock at the same time, both back off, each for a different time. */
    for (uint64_t deadline = clock_now() + LOCK_TIMEOUT, unused;;) {
        set_lock(users, F_RDLCK, 0, 1);
        if (!find_lock(users, 0, 1, &unused) || clock_now() > deadline)
            return;
        set_lock(users, F_UNLCK, 0, 1);
        clock_sleep(MILLISECOND + clock_now() % 4096 * MICROSECOND);
    }
}

void recording_users_unlock(const struct recording_users *users)
{
    set_lock(users, F_UNLCK, 0, 1);
}

void recording_users_set(struct recording_users *users, uint64_t duration)
{
    users->own_end = duration ? clock_calendar() + duration : 0;
    set_lock(users, F_UNLCK, 1, BYTES_PER_PROCESS);
    if (duration)
        set_lock(users, F_RDLCK, users->own_end / TIME_UNIT + 1, users->own_end / TIME_UNIT + 2);
}

uint64_t recording_users_time_left(const struct recording_users *users)
{
    uint64_t now = clock_calendar(), end = MAX(now, users->own_end);
    for (uint64_t byte; find_lock(users, end / TIME_UNIT + 1, BYTES_PER_PROCESS, &byte);)
        end = byte * TIME_UNIT;
    return end - now;
}
