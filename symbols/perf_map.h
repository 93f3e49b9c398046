/* The names that a JIT gives its code, in perf's format: a line of "START SIZE name" for each. */
#ifndef SYMBOLS_PERF_MAP_H
#define SYMBOLS_PERF_MAP_H

#include "base/file.h"
#include "base/memory.h"
#include "base/range.h"
#include "base/string_list.h"

struct perf_map_entry {
    struct range range;
    const char *name; /* not terminated */
    size_t length;
};

/* A zeroed map is empty. The map is parsed on first use. */
struct perf_map {
    char *path;              /* NULL if there is no map */
    struct file_image image; /* the file, up to its size at the time of the snapshot */
    char *text;              /* or the lines that a saved snapshot has kept */
    bool is_parsed;
    VECTOR(struct perf_map_entry) entries; /* in address order, not overlapping */
    string_list warnings;
};

/* The functions above do this on first use. */
void perf_map_parse(struct perf_map *map);

void perf_map_deinit(struct perf_map *map);

/* The name in the last line that covers ADDRESS, or NULL. The caller frees it. */
char *perf_map_name(struct perf_map *map, uint64_t address);

/* The map without overridden lines and lines for unmapped code. The caller frees the text. */
char *perf_map_condense(struct perf_map *map, const struct memory *memory);

#endif
