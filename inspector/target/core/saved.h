/* Saved snapshots: ELF cores with one more note. docs/snapshots.md has the format. */
#ifndef INSPECTOR_TARGET_CORE_SAVED_H
#define INSPECTOR_TARGET_CORE_SAVED_H

#include "base/codec.h"
#include "inspector/target/snapshot.h"

#define SAVED_NOTE_NAME "WHYMEM"
#define SAVED_NOTE_TYPE 0x574d454d
/* The version that is written, and the oldest that was released. All between them are read. */
#define SAVED_VERSION 4
#define SAVED_OLDEST_VERSION 3

/* Writes the file with mode 0600, completely or not at all. STACKS has one stack for each thread,
 * with its source frames already looked up. *SIZE gets the bytes used on disk. */
struct error *saved_write(struct snapshot *original, const stack_list *stacks, const char *path,
                          uint64_t *size);

/* Checks that a snapshot of SIZE bytes can be saved at PATH. */
struct error *saved_check_place(const char *path, uint64_t size);

void saved_write_note(struct codec *codec, struct snapshot *snapshot);

#endif
