#include "inspector/record/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/temporary.h"
#include "inspector/target/recorder_image.h"

/* LD_PRELOAD cannot quote a space or a colon in a path. */
static bool is_usable(const char *path)
{
    AUTO_CLOSE int fd = strpbrk(path, " :") ? -1 : file_open_regular(AT_FDCWD, path);
    struct file_image ours = recorder_image(), found = file_image_map(fd);
    bool same = found.size == ours.size && memcmp(found.bytes, ours.bytes, ours.size) == 0;
    file_image_unmap(found);
    return same;
}

/* Child processes load the copy from the same path later, so it stays, readable by all users. */
static char *write_copy(const char *parent)
{
    AUTO_FREE char *directory = format_text("%s/whymem-%u", parent, geteuid());
    AUTO_FREE char *build_id = module_build_id_of_image(recorder_image());
    AUTO_FREE char *path = format_text("%s/%.12s-" RECORDER_FILE, directory, build_id);
    CLEANUP(temporary_remove) char *temporary = NULL;
    struct stat status;
    if (mkdir(directory, 0755) == 0)
        chmod(directory, 0755);
    if (lstat(directory, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return NULL;
    AUTO_CLOSE int fd = is_usable(path) ? -1 : temporary_create(path, &temporary);
    if (fd >= 0 && recorder_image_write(fd, NULL, false) && fchmod(fd, 0755) == 0)
        temporary_rename(&temporary, path);
    /* access fails on a file system that is mounted noexec. */
    return is_usable(path) && access(path, X_OK) == 0 ? xstrdup(path) : NULL;
}

static char *find_library(void)
{
    static const char *const beside[] = {RECORDER_FILE, "../lib/whymem/" RECORDER_FILE};
    static const char *const parents[] = {"/var/tmp", "/tmp", "/dev/shm"};
    AUTO_FREE char *own = file_read_link("/proc/self/exe");
    char *path = NULL;
    for (size_t i = 0; own && i < ARRAY_SIZE(beside); i++) {
        path = format_text("%.*s%s", (int)(lbasename(own) - own), own, beside[i]);
        if (is_usable(path))
            return path;
        free(path);
    }
    path = NULL;
    for (size_t i = 0; !path && i < ARRAY_SIZE(parents); i++)
        path = write_copy(parents[i]);
    return path;
}

static void set_size(const char *name, uint64_t bytes)
{
    AUTO_FREE char *text = format_text("%" PRIu64, bytes);
    if (bytes)
        setenv(name, text, true);
}

static char *search_path(const char *program)
{
    AUTO_FREE char *directories = xstrdup(getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin");
    for (char *rest = directories, *directory;
         !strchr(program, '/') && (directory = strsep(&rest, ":"));) {
        char *path = concat(*directory ? directory : ".", "/", program, NULL);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return xstrdup(program);
}

/* The names of a program's imports and exports are near its start. */
static bool has_sanitizer(int fd)
{
    struct file_image image = file_image_map(fd);
    bool found = false;
    for (const char *letter = "atml"; image.size && *letter; letter++) {
        AUTO_FREE char *name = format_text("__%csan_init", *letter);
        /* whymem itself contains these names in its copy of the recorder, after its own code. */
        found |= memmem(image.bytes, MIN(image.size, 256 * KIB), name, strlen(name) + 1) != NULL;
    }
    file_image_unmap(image);
    return found;
}

struct error *launch_prepare(const char *program, uint64_t sample_bytes, uint64_t cap_bytes)
{
    /* A program with AddressSanitizer exits at once if any library is preloaded. */
    AUTO_FREE char *file = search_path(program);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, file);
    if (has_sanitizer(fd))
        return NULL;
    AUTO_FREE char *path = find_library();
    if (!path)
        return error_create(
            ERROR_FAILED, RECORDER_FILE
            " is not installed next to whymem, and cannot be copied to /var/tmp, /tmp or /dev/shm. "
            "Start the program as usual, then use `whymem PID record start`, which needs no file");
    const char *others = getenv("LD_PRELOAD");
    AUTO_FREE char *list = others && *others ? concat(others, ":", path, NULL) : xstrdup(path);
    setenv("LD_PRELOAD", list, true);
    set_size(RECORDER_SAMPLE_VARIABLE, sample_bytes);
    set_size(RECORDER_CAP_VARIABLE, cap_bytes);
    return NULL;
}

static const char *check_elf(int fd)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    if (pread(fd, &file, sizeof file, 0) != sizeof file ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (file.e_machine != processor_native()->elf_machine)
        return "is built for another processor";
    for (size_t i = 0;
         i < file.e_phnum && pread(fd, &segment, sizeof segment,
                                   (off_t)(file.e_phoff + i * sizeof segment)) == sizeof segment;
         i++)
        if (segment.p_type == PT_INTERP)
            return NULL;
    return "is linked statically and cannot load the recorder";
}

char *launch_foresee_loss(const char *program)
{
    static const char *const privilege_tools[] = {"sudo", "doas", "su", "pkexec"};
    AUTO_FREE char *path = search_path(program);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    struct stat status;
    for (size_t i = 0; i < ARRAY_SIZE(privilege_tools); i++)
        if (strcmp(lbasename(program), privilege_tools[i]) == 0)
            return format_text("%s drops LD_PRELOAD, so nothing will be recorded. Use `%s whymem "
                               "run -- PROGRAM` instead",
                               privilege_tools[i], privilege_tools[i]);
    if (stat(path, &status) == 0 &&
        ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
         (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
         (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)))
        return format_text(
            "%s is setuid, setgid or has capabilities, so the loader ignores "
            "LD_PRELOAD and nothing will be recorded. Once it runs, use `sudo whymem "
            "PID record start`",
            program);
    const char *fault =
        has_sanitizer(fd) ? "uses a sanitizer, which has its own allocator" : check_elf(fd);
    /* The dynamic loader can be run as a program. It has no PT_INTERP, so it looks static. */
    return fault && !starts_with(lbasename(path), "ld-")
               ? format_text("%s %s, so it will not be recorded", program, fault)
               : NULL;
}
