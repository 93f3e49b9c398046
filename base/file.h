/* Files that whymem does not control: those in /proc, and those that the target names. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/common.h"

/* The contents of the file that FORMAT names, terminated, or NULL with errno set. */
char *file_read_text(const char *format, ...) PRINTF_LIKE(1, 2);

/* Where the link that FORMAT names leads, or NULL with errno set. */
char *file_read_link(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Opens PATH for reading as a process whose root is the directory ROOT would see it: no link or
 * ".." leads out. AT_FDCWD as ROOT is whymem's own view. Returns -1 unless it is a regular file;
 * a device or a FIFO is never opened, as that alone can block or have an effect.
 */
int file_open_regular(int root, const char *path);

/* Whether PATH leads to a file that file_open_regular has opened, which must not be written over.
 */
bool file_is_input(const char *path);

/* Whether both lead to the same regular file. Either may be NULL. */
bool file_is_same(const char *left, const char *right);

/* Writes at OFFSET, but leaves a hole for each page of zeros. Returns the bytes written, or -1. */
ssize_t file_write_sparse(int fd, const void *bytes, uint64_t size, uint64_t offset);

struct file_image {
    const uint8_t *bytes; /* NULL if there is no image */
    uint64_t size;
};

/* Maps the file. What is later cut off it reads as zeros, in any mapping of this process. */
struct file_image file_image_map(int fd);
void file_image_unmap(struct file_image image);

#endif
