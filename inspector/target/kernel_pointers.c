#include "inspector/target/kernel_pointers.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"

void kernel_pointers_find_sources(pid_t tid, number_list *descriptors)
{
    static const char epoll[] = "anon_inode:[eventpoll]";
    AUTO_FREE char *path = format_text("/proc/%d/fd", tid);
    DIR *directory = opendir(path);
    char link[sizeof epoll];
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (readlinkat(dirfd(directory), entry->d_name, link, sizeof link) == sizeof epoll - 1 &&
            memcmp(link, epoll, sizeof epoll - 1) == 0)
            VECTOR_PUSH(descriptors, strtoull(entry->d_name, NULL, 10));
    if (directory)
        closedir(directory);
}

/* Takes the hex number after MARK, in each line that begins with KEY. */
static bool read_values(const char *path, const char *key, const char *mark, number_list *out)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        const char *found = starts_with(line, key) ? strstr(line, mark) : NULL;
        uint64_t value = found ? strtoull(found + strlen(mark), NULL, 16) : 0;
        if (value >= MIN_PAGE_BYTES)
            VECTOR_PUSH(out, value);
    }
    fclose(file);
    return true;
}

bool kernel_pointers_read(pid_t tid, const number_list *descriptors, number_list *out)
{
    out->count = 0;
    AUTO_FREE char *timers = format_text("/proc/%d/timers", tid);
    bool is_complete = read_values(timers, "signal:", "/", out);
    VECTOR_EACH (descriptor, descriptors) {
        AUTO_FREE char *path = format_text("/proc/%d/fdinfo/%" PRIu64, tid, *descriptor);
        is_complete &= read_values(path, "tfd:", "data:", out);
    }
    return is_complete;
}
