#include "inspector/target/live/track/hazards.h"

#include <dirent.h>
#include <fcntl.h>

#include "inspector/target/system/proc.h"

static bool is_direct(pid_t tid, const char *number)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/fdinfo/%s", tid, number);
    const char *flags = text ? proc_field(text, "flags:") : NULL;
    return flags && (strtoul(flags, NULL, 8) & O_DIRECT);
}

static void read_descriptors(pid_t tid, struct tracking_hazards *hazards)
{
    AUTO_FREE char *path = format_text("/proc/%d/fd", tid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char name[256] = "";
        if (readlinkat(dirfd(directory), entry->d_name, name, sizeof name - 1) < 0)
            continue;
        if (strcmp(name, "anon_inode:[userfaultfd]") == 0)
            hazards->obstacle = "it uses userfaultfd itself";
        else if (*name == '/' && !hazards->has_direct_io)
            hazards->has_direct_io = is_direct(tid, entry->d_name);
    }
    closedir(directory);
}

struct tracking_hazards tracking_hazards_find(pid_t tid, const mapping_list *mappings)
{
    struct tracking_hazards hazards = {0};
    AUTO_FREE char *status = file_read_text("/proc/%d/status", tid);
    if (status && proc_field_number(status, "VmPin:"))
        hazards.obstacle =
            "it has pinned pages, as for io_uring or RDMA, whose changes do not show";
    VECTOR_EACH (mapping, mappings)
        if (mapping->fault_handled)
            hazards.obstacle = "it uses userfaultfd itself";
    read_descriptors(tid, &hazards);
    return hazards;
}
