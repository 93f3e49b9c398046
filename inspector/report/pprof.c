/* pprof's profile.proto, in gzip. */
#include <zlib.h>

#include "base/progress.h"
#include "base/text.h"
#include "inspector/report/profile.h"
#include "inspector/report/render.h"

/* The numbers of the fields, for each kind of message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_SAMPLE_TYPE,
};
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { MAPPING_ID = 1, MAPPING_NAME = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINED = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

typedef VECTOR(uint8_t) message;

static void add_varint(message *out, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        VECTOR_PUSH(out, (uint8_t)(value | 0x80));
    VECTOR_PUSH(out, (uint8_t)value);
}

static void add_number(message *out, unsigned field, uint64_t value)
{
    add_varint(out, field << 3 | WIRE_NUMBER);
    add_varint(out, value);
}

static void add_bytes(message *out, unsigned field, const void *bytes, size_t size)
{
    add_varint(out, field << 3 | WIRE_BYTES);
    add_varint(out, size);
    for (size_t i = 0; i < size; i++)
        VECTOR_PUSH(out, ((const uint8_t *)bytes)[i]);
}

/* Leaves PART empty. */
static void add_part(message *out, unsigned field, message *part)
{
    add_bytes(out, field, part->items, part->count);
    VECTOR_DEINIT(part);
}

static void add_value_type(message *out, unsigned field, struct names *texts, const char *type,
                           const char *unit)
{
    message part = {0};
    add_number(&part, VALUE_TYPE, names_intern(texts, type));
    add_number(&part, VALUE_UNIT, names_intern(texts, unit));
    add_part(out, field, &part);
}

/* Only live memory is known, so there is no alloc_objects or alloc_space. */
static void add_header(message *out, struct names *texts, const struct result *result)
{
    add_value_type(out, PROFILE_SAMPLE_TYPE, texts, "inuse_objects", "count");
    add_value_type(out, PROFILE_SAMPLE_TYPE, texts, "inuse_space", "bytes");
    add_number(out, PROFILE_DEFAULT_SAMPLE_TYPE, names_intern(texts, "inuse_space"));
    add_value_type(out, PROFILE_PERIOD_TYPE, texts, "space", "bytes");
    add_number(out, PROFILE_PERIOD, MAX(get_number(result->extras, "sample_bytes"), 1));
    add_number(out, PROFILE_TIME, result->taken);
    VECTOR_EACH (warning, &result->warnings) {
        AUTO_FREE char *printable = text_printable(*warning);
        add_number(out, PROFILE_COMMENT, names_intern(texts, printable));
    }
}

static void add_samples(message *out, const struct profile *profile)
{
    profile_stack stack = {0};
    VECTOR_EACH (sample, &profile->samples) {
        message part = {0}, list = {0};
        profile_stack_of(profile, sample->node, &stack);
        VECTOR_EACH (frame, &stack)
            add_varint(&list, *frame + 1);
        add_part(&part, SAMPLE_LOCATIONS, &list);
        add_varint(&list, sample->blocks);
        add_varint(&list, sample->bytes);
        add_part(&part, SAMPLE_VALUES, &list);
        add_part(out, PROFILE_SAMPLE, &part);
    }
    VECTOR_DEINIT(&stack);
}

/* Returns its id. It is marked as symbolized, so that no viewer looks for the file. */
static uint32_t add_mapping(message *out, struct map *ids, uint32_t name)
{
    if (map_get(ids, name) == MAP_ABSENT) {
        message part = {0};
        map_put(ids, name, (uint32_t)ids->count + 1);
        add_number(&part, MAPPING_ID, ids->count);
        add_number(&part, MAPPING_NAME, name);
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
            add_number(&part, field, true);
        add_part(out, PROFILE_MAPPING, &part);
    }
    return map_get(ids, name);
}

/* Each frame is one location and one function. Parca needs their ids to count up from 1. */
static void add_frames(message *out, struct profile *profile, const char *program)
{
    AUTO_FREE uint32_t *lines = xcalloc(profile->frames.count + 1, sizeof *lines);
    for (size_t i = 1; i < profile->nodes.count; i++)
        lines[profile->nodes.items[i].frame] = profile->nodes.items[i].line;
    /* The first mapping is assumed to be the program. */
    AUTO_FREE char *printable = text_printable(program);
    struct map mappings = {0};
    add_mapping(out, &mappings, names_intern(&profile->texts, printable));
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        message part = {0}, line = {0};
        add_number(&part, FUNCTION_ID, i + 1);
        add_number(&part, FUNCTION_NAME, frame->name);
        add_number(&part, FUNCTION_FILE, frame->file);
        add_part(out, PROFILE_FUNCTION, &part);
        add_number(&line, LINE_FUNCTION, i + 1);
        add_number(&line, LINE_NUMBER, lines[i]);
        add_number(&part, LOCATION_ID, i + 1);
        add_number(&part, LOCATION_MAPPING,
                   add_mapping(out, &mappings, frame->module ? frame->module : frame->kind));
        add_part(&part, LOCATION_LINE, &line);
        add_part(out, PROFILE_LOCATION, &part);
    }
    map_deinit(&mappings);
}

static void write_gzip(FILE *file, const message *bytes)
{
    enum { WINDOW_WITH_GZIP_HEADER = MAX_WBITS + 16, MEMORY_LEVEL = 8 };
    uint8_t piece[1 << 14];
    z_stream stream = {.next_in = bytes->items, .avail_in = (uInt)bytes->count};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WINDOW_WITH_GZIP_HEADER,
                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        xmalloc_failed(sizeof stream);
    for (int state = Z_OK; state == Z_OK;) {
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        state = deflate(&stream, Z_FINISH);
        fwrite(piece, 1, sizeof piece - stream.avail_out, file);
    }
    deflateEnd(&stream);
}

void render_pprof(const struct output *output, const struct result *result)
{
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile, result, output->top, true);
    message whole = {0};
    add_header(&whole, &profile.texts, result);
    add_samples(&whole, &profile);
    add_frames(&whole, &profile, result->program);
    VECTOR_EACH (text, &profile.texts.list)
        add_bytes(&whole, PROFILE_STRING, *text, strlen(*text));
    if (!progress_interrupted())
        write_gzip(output->file, &whole);
    VECTOR_DEINIT(&whole);
}
