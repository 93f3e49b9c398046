/* Files that whymem does not control: those in /proc, and those that the target names. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/common.h"

/* Returns the contents of the file that FORMAT names as a string, or NULL with errno set. */
char *file_read_text(const char *format, ...) PRINTF_LIKE(1, 2);

/* Returns the target of the link that FORMAT names, or NULL with errno set. */
char *file_read_link(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Opens PATH for reading, with the directory ROOT as "/". Links and ".." cannot leave ROOT. Pass
 * AT_FDCWD to use whymem's own root. Returns -1 unless PATH is a regular file. Devices and FIFOs
 * are never opened, because opening one can block or have side effects.
 */
int file_open_regular(int root, const char *path);

/* Finds PATH in the same way, but gives an O_PATH descriptor, for a file of any type. */
int file_open_path(int root, const char *path);

/* Whether file_open_regular has opened the file at PATH. Such a file must not be overwritten. */
bool file_is_input(const char *path);

/* Whether both paths lead to the same regular file. Either may be NULL. */
bool file_is_same(const char *left, const char *right);

/* Writes at OFFSET, but leaves a hole for each page of zeros. Returns the bytes written, or -1. */
ssize_t file_write_sparse(int fd, const void *bytes, uint64_t size, uint64_t offset);

struct file_image {
    const uint8_t *bytes; /* NULL if there is no image */
    uint64_t size;
};

/* Maps the file. From then on, the lost pages of any truncated mapped file read as zeros. */
struct file_image file_image_map(int fd);
void file_image_unmap(struct file_image image);

#endif
