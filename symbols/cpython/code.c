#include "symbols/cpython/code.h"

/* Reads the bytes of a table or a text in pieces. */
struct stream {
    const struct memory *memory;
    uint64_t at, end;
    uint8_t piece[64];
    unsigned used, count;
};

/* The next byte, or -1. */
static int next_byte(struct stream *stream)
{
    if (stream->used == stream->count) {
        uint64_t left = stream->end - stream->at;
        unsigned count = left < sizeof stream->piece ? (unsigned)left : sizeof stream->piece;
        if (!count || !memory_read(stream->memory, stream->at, count, stream->piece))
            return -1;
        stream->at += count;
        stream->count = count;
        stream->used = 0;
    }
    return stream->piece[stream->used++];
}

bool cpython_read_string(const struct cpython *python, uint64_t address, struct cpython_string *out)
{
    enum { STATE = 32, TYPE_FLAGS = 168, IS_STRING = 1 << 28, COMPACT = 8, ASCII = 16 };
    uint64_t type = cpython_word(python, address, CPYTHON_OBJECT_TYPE);
    if (!(cpython_word(python, type, TYPE_FLAGS) & IS_STRING))
        return false;
    uint64_t state = cpython_word(python, address, STATE);
    uint64_t form = state >> (python->minor >= 14 && python->header_extra ? 8 : 2);
    uint64_t offset = python->minor >= 12 ? 56 : 72;
    if ((form & COMPACT) && (form & ASCII))
        offset = python->minor >= 12 ? 40 : 48;
    *out = (struct cpython_string){form & COMPACT ? cpython_field(python, address, offset)
                                                  : cpython_word(python, address, offset),
                                   cpython_word(python, address, CPYTHON_OBJECT_SIZE),
                                   form % 8,
                                   state % 4 != 0,
                                   (form & ASCII) != 0,
                                   (form & COMPACT) != 0};
    return out->width == 1 || out->width == 2 || out->width == 4;
}

/* Returns the number of bytes. A file name's undecodable bytes are kept as U+DC80 to U+DCFF. */
static unsigned encode(uint32_t point, char out[4])
{
    if (point < 0x80 || point - 0xdc80 < 0x80) {
        out[0] = (char)(point ? point : '?');
        return 1;
    }
    unsigned size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (unsigned i = size - 1; i; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(0xf00 >> size | point);
    return size;
}

bool cpython_text(const struct cpython *python, uint64_t address, size_t capacity, char *out)
{
    struct cpython_string string;
    *out = '\0';
    if (!cpython_read_string(python, address, &string))
        return false;
    uint64_t length = string.length < capacity ? string.length : capacity;
    struct stream stream = {python->memory, string.characters,
                            .end = string.characters + length * string.width};
    for (size_t used = 0; length--;) {
        uint32_t point = 0;
        char bytes[4];
        for (unsigned i = 0; i < string.width; i++) {
            int byte = next_byte(&stream);
            if (byte < 0)
                return used > 0;
            point |= (uint32_t)byte << 8 * i;
        }
        unsigned size = encode(point, bytes);
        if (used + size >= capacity)
            break;
        for (unsigned i = 0; i < size; i++)
            out[used++] = bytes[i];
        out[used] = '\0';
    }
    return true;
}

/* 3.9 has pairs of bytes: how far the next line's code is, and how the line changes there. */
static int64_t search_starts(struct stream *table, int64_t line, int64_t offset)
{
    for (int step; (step = next_byte(table)) >= 0 && (offset -= step) >= 0;)
        line += (int8_t)next_byte(table);
    return line;
}

/* 3.10 has pairs too: the length of a range of code, and how its line differs from the last. */
static int64_t search_ranges(struct stream *table, int64_t line, int64_t offset)
{
    for (int length; (length = next_byte(table)) >= 0;) {
        int8_t change = (int8_t)next_byte(table);
        line += change == INT8_MIN ? 0 : change;
        if ((offset -= length) < 0)
            return change == INT8_MIN ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, the lowest first. The very lowest is the sign. */
static int64_t read_change(struct stream *table)
{
    int64_t number = 0;
    for (int shift = 0, byte = 64; (byte & 64) && shift < 36; shift += 6) {
        byte = next_byte(table);
        number |= (int64_t)(byte & 63) << shift;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* From 3.11, each entry begins with the only byte that has its top bit set. That byte gives the
 * entry's form, and the length of its code in units of two bytes. */
static int64_t search_locations(struct stream *table, int64_t line, int64_t offset)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (int byte; (byte = next_byte(table)) >= 0;) {
        if (byte < 0x80)
            continue;
        int form = byte >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_change(table);
        else if (form >= ONE_LINE && form != NO_LINE)
            line += form - ONE_LINE;
        if ((offset -= INT64_C(2) * (byte % 8 + 1)) < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

int cpython_line(const struct cpython *python, uint64_t code, int32_t offset)
{
    enum { LONGEST_TABLE = 1 << 22 };
    int64_t line = (int32_t)cpython_word(python, code, python->layout.code.first_line);
    uint64_t bytes = cpython_word(python, code, python->layout.code.lines);
    uint64_t start = cpython_field(python, bytes, CPYTHON_BYTES_DATA);
    uint64_t size = cpython_word(python, bytes, CPYTHON_OBJECT_SIZE);
    struct stream table = {python->memory, start,
                           .end = start + (size < LONGEST_TABLE ? size : LONGEST_TABLE)};
    if (offset >= 0)
        line = python->minor == 9    ? search_starts(&table, line, offset)
               : python->minor == 10 ? search_ranges(&table, line, offset)
                                     : search_locations(&table, line, offset);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}

bool cpython_describe(const struct cpython *python, uint64_t code, int32_t offset,
                      struct cpython_source *out)
{
    const struct cpython_layout *layout = &python->layout;
    if (cpython_word(python, code, CPYTHON_OBJECT_TYPE) != python->code_type)
        return false;
    out->line = cpython_line(python, code, offset);
    cpython_text(python, cpython_word(python, code, layout->code.file), sizeof out->file,
                 out->file);
    return cpython_text(python, cpython_word(python, code, layout->code.name), sizeof out->function,
                        out->function);
}
