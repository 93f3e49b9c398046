/* The recorder's library, which whymem carries inside itself; and any recorder in a snapshot. */
#ifndef INSPECTOR_TARGET_RECORDER_IMAGE_H
#define INSPECTOR_TARGET_RECORDER_IMAGE_H

#include "inspector/target/snapshot.h"
#include "recorder/format.h"

/* What an injected copy is called in /proc, after "/memfd:". */
#define RECORDER_MEMFD_NAME RECORDER_FILE

struct file_image recorder_image(void);

/* Writes the library to FD. With a REQUEST, that is what it starts with. Returns false with errno.
 */
bool recorder_image_write(int fd, const struct recorder_request *request);

/* Whether there is a recorder. Of a header of another version, only the version is of use. */
bool recorder_find(const struct snapshot *snapshot, struct recorder_header *out);

#endif
