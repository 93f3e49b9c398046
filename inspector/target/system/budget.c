#include "inspector/target/system/budget.h"

#include <stdio.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "inspector/target/system/cgroup.h"
#include "inspector/target/system/proc.h"

/* Set aside for symbols, results and other memory that the budget does not count. */
#define UNCOUNTED (24 * MIB)

static uint64_t room_in(const struct cgroup *cgroup)
{
    uint64_t limit = MIN(cgroup->limit_bytes, cgroup->throttle_bytes);
    return limit - MIN(limit, cgroup->bytes - MIN(cgroup->bytes, cgroup->inactive_bytes));
}

uint64_t budget_available(const char *proc, pid_t pid)
{
    AUTO_FREE char *machine = file_read_text("%s/meminfo", proc);
    /* Linux before 3.14 lacks this line, and /proc may not be mounted. */
    uint64_t room = proc_field(machine, "MemAvailable:")
                        ? KIB * proc_field_number(machine, "MemAvailable:")
                        : (uint64_t)get_avphys_pages() * native_page_bytes();
    CLEANUP(cgroup_list_deinit) cgroup_list cgroups;
    cgroup_read_all(proc, pid, &cgroups);
    VECTOR_EACH (cgroup, &cgroups)
        room = MIN(room, room_in(cgroup));
    return (room - MIN(room, UNCOUNTED)) / 2;
}

void budget_volunteer(pid_t pid)
{
    AUTO_FREE char *path = format_text("/proc/%d/oom_score_adj", pid);
    FILE *file = fopen(path, "we");
    if (file) {
        fputs("1000", file);
        fclose(file);
    }
}
