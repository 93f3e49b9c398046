#include "symbols/perf_map.h"

#include <ctype.h>
#include <stdio.h>

#include "base/units.h"

/* A long-running JIT never stops appending. The end of the file has the code that is in use. */
#define MAX_READ (128 * MIB)
enum { MAX_NAME = 4096 };

typedef VECTOR(struct perf_map_entry) entry_list;

static bool take_number(const char **at, const char *end, uint64_t *out)
{
    while (*at < end && isblank((unsigned char)**at))
        ++*at;
    if (end - *at > 2 && strncasecmp(*at, "0x", 2) == 0)
        *at += 2;
    const char *start = *at;
    for (*out = 0; *at < end && isxdigit((unsigned char)**at) && !(*out >> 60); ++*at)
        *out = *out << 4 | (uint64_t)(isdigit((unsigned char)**at) ? **at - '0' : (**at & 7) + 9);
    return *at > start && *at < end && isblank((unsigned char)**at);
}

static bool parse_line(const char *at, const char *end, struct perf_map_entry *out)
{
    uint64_t start, size;
    if (!take_number(&at, end, &start) || !take_number(&at, end, &size) || start + size < start)
        return false;
    while (at < end && isblank((unsigned char)*at))
        at++;
    *out = (struct perf_map_entry){{start, start + size}, at, MIN((size_t)(end - at), MAX_NAME)};
    return !memchr(at, 0, out->length);
}

/* Returns the lines in order of priority: the last line comes first. */
static void parse_lines(struct perf_map *map, const char *text, const char *end, entry_list *out)
{
    struct perf_map_entry entry, unfinished = {0};
    size_t damaged = 0;
    for (const char *last = end, *first; last > text; last = first - 1) {
        const char *newline = memrchr(text, '\n', (size_t)(last - text));
        bool is_finished = last < end;
        first = newline ? newline + 1 : text;
        while (last > first && isspace((unsigned char)last[-1]))
            last--;
        if (!parse_line(first, last, &entry))
            damaged += last > first;
        else if (is_finished)
            VECTOR_PUSH(out, entry);
        else
            unfinished = entry;
        if (!newline)
            break;
    }
    /* The JIT may still be writing the unterminated last line, so it has the lowest priority. */
    VECTOR_PUSH(out, unfinished);
    if (damaged)
        string_list_add(
            &map->warnings,
            "ignored %s of the perf map %s: torn, or not in the form \"START SIZE name\"",
            units_of(damaged, "line").text, map->path);
}

static size_t next_unclaimed(size_t *next, size_t index)
{
    while (next[index] != index)
        index = next[index] = next[next[index]];
    return index;
}

/* Splits addresses at every line's start and end. Each piece goes to the first line covering it. */
static void claim_pieces(struct perf_map *map, const entry_list *lines)
{
    range_list ends = {0};
    VECTOR_EACH (line, lines) {
        VECTOR_PUSH(&ends, (struct range){line->range.start, 0});
        VECTOR_PUSH(&ends, (struct range){line->range.end, 0});
    }
    VECTOR_SORT(&ends, range_compare);
    range_list pieces = {0};
    for (size_t i = 1; i < ends.count; i++)
        if (ends.items[i - 1].start < ends.items[i].start)
            VECTOR_PUSH(&pieces, (struct range){ends.items[i - 1].start, ends.items[i].start});
    VECTOR_DEINIT(&ends);
    AUTO_FREE size_t *next = xcalloc(pieces.count + 1, sizeof *next);
    for (size_t i = 0; i <= pieces.count; i++)
        next[i] = i;
    VECTOR_EACH (line, lines) {
        for (size_t i = next_unclaimed(next, RANGE_SEARCH(&pieces, line->range.start));
             i < pieces.count && pieces.items[i].start < line->range.end;
             i = next_unclaimed(next, i)) {
            VECTOR_PUSH(&map->entries,
                        (struct perf_map_entry){pieces.items[i], line->name, line->length});
            next[i] = i + 1;
        }
    }
    VECTOR_SORT(&map->entries, range_compare);
    VECTOR_DEINIT(&pieces);
}

void perf_map_parse(struct perf_map *map)
{
    const char *text = map->text ? map->text : (const char *)map->image.bytes;
    uint64_t size = map->text ? strlen(text) : map->image.size;
    if (map->is_parsed || !text)
        return;
    map->is_parsed = true;
    const char *end = text + size;
    if (size > MAX_READ) {
        const char *newline = memchr(end - MAX_READ, '\n', MAX_READ);
        text = newline ? newline : end;
        string_list_add(&map->warnings,
                        "the perf map %s is %s, and only the last %s are read, so older code has "
                        "no names. Put the lines you need in a file and pass it with --perf-map",
                        map->path, units_size(size).text, units_size(MAX_READ).text);
    } else if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
    }
    entry_list lines = {0};
    parse_lines(map, text, end, &lines);
    claim_pieces(map, &lines);
    VECTOR_DEINIT(&lines);
}

char *perf_map_name(struct perf_map *map, uint64_t address)
{
    perf_map_parse(map);
    const struct perf_map_entry *entry = RANGE_FIND(&map->entries, address);
    return entry ? format_text("%.*s", (int)entry->length, entry->name) : NULL;
}

char *perf_map_condense(struct perf_map *map, const struct memory *memory)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    perf_map_parse(map);
    VECTOR_EACH (entry, &map->entries)
        if (memory->is_executable(memory, entry->range.start))
            fprintf(stream, "%" PRIx64 " %" PRIx64 " %.*s\n", entry->range.start,
                    range_size(entry->range), (int)entry->length, entry->name);
    fclose(stream);
    return text;
}

void perf_map_deinit(struct perf_map *map)
{
    free(map->path);
    free(map->text);
    file_image_unmap(map->image);
    VECTOR_DEINIT(&map->entries);
    string_list_deinit(&map->warnings);
    *map = (struct perf_map){0};
}
