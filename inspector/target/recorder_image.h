/* The copy of the recorder library that is embedded in whymem, and finding a loaded recorder. */
#ifndef INSPECTOR_TARGET_RECORDER_IMAGE_H
#define INSPECTOR_TARGET_RECORDER_IMAGE_H

#include "inspector/target/snapshot.h"
#include "recorder/format.h"

/* What an injected copy is called in /proc, after "/memfd:". */
#define RECORDER_MEMFD_NAME RECORDER_FILE

struct file_image recorder_image(void);

/* Writes the library to FD, with REQUEST as its first request if given. IS_FOR_MUSL makes a copy
 * that musl's dlopen accepts. Sets errno on failure. */
bool recorder_image_write(int fd, const struct recorder_request *request, bool is_for_musl);

/* Whether there is a recorder. If its version differs, only the header's version field is valid. */
bool recorder_find(const struct snapshot *snapshot, struct recorder_header *out);

#endif
