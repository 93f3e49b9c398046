#include "inspector/runtime/v8/objects.h"

#include "inspector/runtime/v8/scopes.h"

enum { STRING_LENGTH = 12, ONE_BYTE = 8, UNCACHED = 16, LONGEST_NAME = 1024 };

static enum v8_form form_in_map(struct v8 *vm, uint64_t map)
{
    uint32_t type = v8_number(vm, map + V8_MAP_TYPE, 2);
    return map && type < V8_TYPE_COUNT ? vm->layout.forms[type] : FORM_NONE;
}

struct v8_kind v8_kind_of_map(struct v8 *vm, uint64_t map)
{
    if (form_in_map(vm, v8_field(vm, map, 0)) != FORM_MAP)
        return (struct v8_kind){FORM_NONE, 0, 0};
    return (struct v8_kind){form_in_map(vm, map), (uint16_t)v8_number(vm, map + V8_MAP_TYPE, 2),
                            (uint16_t)(8 * v8_number(vm, map + V8_MAP_SIZE, 1))};
}

static uint64_t size_of_code_body(struct v8 *vm, uint64_t code)
{
    uint64_t sizes = v8_word(vm, code + vm->version->code.size);
    return (uint32_t)sizes + (sizes >> 32);
}

uint64_t v8_variable_size(struct v8 *vm, uint64_t object, struct v8_kind kind)
{
    enum { CODE_ALIGNMENT = 32, SLOTS_IN_WORD = 6, PROPERTY_LENGTH_MASK = 1023 };
    uint64_t word = v8_word(vm, object + V8_LENGTH), low = (uint32_t)word, high = word >> 32;
    switch (kind.form) {
    case FORM_STRING:
        return align_up(V8_ITEMS + (kind.type & ONE_BYTE ? high : 2 * high), 8);
    case FORM_BYTES:
        return align_up(V8_ITEMS + high, 8);
    case FORM_BIGINT:
        return V8_ITEMS + low / 2 * 8;
    case FORM_PROPERTY_ARRAY:
        return V8_ITEMS + 8 * (high & PROPERTY_LENGTH_MASK);
    case FORM_DESCRIPTORS:
        return 24 + 24 * (low & UINT16_MAX);
    case FORM_NATIVE_CONTEXT:
        return V8_ITEMS + 8 * high + 8;
    case FORM_SCOPE_INFO:
        return v8_scope_read(vm, object).end - object;
    case FORM_BYTECODE:
        return align_up(vm->version->bytecodes + high, 8);
    case FORM_PREPARSE_DATA:
        return align_up(16 + low, 8) + 8 * high;
    case FORM_FEEDBACK_VECTOR:
        return vm->version->feedback_slots + 8 * low;
    case FORM_FEEDBACK_METADATA:
        return align_up(16 + (low + SLOTS_IN_WORD - 1) / SLOTS_IN_WORD * 4 +
                            (vm->version->has_dispatch_table ? 2 * high : 0),
                        8);
    case FORM_CODE:
        return align_up(vm->layout.code_header + size_of_code_body(vm, object), CODE_ALIGNMENT);
    case FORM_INSTRUCTIONS: {
        uint64_t code = v8_field(vm, object, 8);
        return align_up(16 + (code ? size_of_code_body(vm, code) : 0), CODE_ALIGNMENT);
    }
    default:
        /* The few types without a length here belong to WebAssembly and to the debugger. */
        return low ? V8_ITEMS : V8_ITEMS + 8 * (high + vm->layout.extra_slots[kind.type]);
    }
}

struct v8_text v8_text_of(struct v8 *vm, uint64_t string)
{
    enum { MAX_DEPTH = 32, FIRST_PART = 16, SLICE_OFFSET = 24 };
    uint64_t offset = 0, length = UINT32_MAX;
    for (int depth = 0; depth < MAX_DEPTH; depth++, string = v8_field(vm, string, FIRST_PART)) {
        struct v8_kind kind = v8_kind_of(vm, string);
        uint64_t own_length = v8_number(vm, string + STRING_LENGTH, 4);
        if (!v8_is_string(kind.form) || offset > own_length ||
            (kind.form == FORM_EXTERNAL_STRING && kind.type & UNCACHED))
            break;
        length = MIN(length, own_length - offset);
        bool is_wide = !(kind.type & ONE_BYTE);
        if (kind.form == FORM_SLICED_STRING)
            offset += v8_smi(vm, string + SLICE_OFFSET);
        if (kind.form == FORM_STRING || kind.form == FORM_EXTERNAL_STRING)
            return (struct v8_text){(kind.form == FORM_STRING
                                         ? string + V8_ITEMS
                                         : v8_word(vm, string + V8_STRING_DATA)) +
                                        (offset << is_wide),
                                    (uint32_t)length, is_wide};
    }
    return (struct v8_text){0};
}

size_t v8_text_read(struct v8 *vm, struct v8_text text, size_t from, size_t capacity, uint16_t *out)
{
    size_t count = from < text.length ? MIN(capacity, text.length - from) : 0;
    uint64_t start = text.data + (from << text.is_wide);
    const uint8_t *bytes = reader_bytes(&vm->reader, start, count << text.is_wide);
    if (bytes && text.is_wide)
        memcpy(out, bytes, 2 * count);
    if (!bytes && !memory_read(&vm->reader.snapshot->memory, start, count << text.is_wide, out))
        return 0;
    bytes = bytes ? bytes : (const uint8_t *)out;
    for (size_t i = text.is_wide ? 0 : count; i--;)
        out[i] = bytes[i];
    return count;
}

static char *put_utf8(char *end, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *end++ = (char)(leads[more] | code >> 6 * more);
    while (more--)
        *end++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return end;
}

char *v8_string(struct v8 *vm, uint64_t string)
{
    uint16_t units[LONGEST_NAME];
    char text[3 * LONGEST_NAME + 1], *end = text;
    size_t count = v8_text_read(vm, v8_text_of(vm, string), 0, LONGEST_NAME, units);
    for (size_t i = 0; i < count; i++) {
        uint32_t code = units[i];
        if (code >> 10 == 0x36 && i + 1 < count && units[i + 1] >> 10 == 0x37)
            code = 0x10000 + (code % 1024 << 10) + units[++i] % 1024;
        end = put_utf8(end, code ? code : '?');
    }
    *end = '\0';
    return count ? xstrdup(text) : NULL;
}

bool v8_string_is(struct v8 *vm, uint64_t string, const char *wanted)
{
    size_t length = strlen(wanted);
    if (!string || v8_number(vm, string + STRING_LENGTH, 4) != length)
        return false;
    struct v8_text text = v8_text_of(vm, string);
    for (size_t i = 0; i < length; i++)
        if (v8_number(vm, text.data + (i << text.is_wide), 1U + text.is_wide) != (uint8_t)wanted[i])
            return false;
    return text.length == length;
}

struct v8_descriptor v8_map_descriptor(struct v8 *vm, uint64_t map, uint32_t index)
{
    enum { IN_DESCRIPTOR = 32, FIELD_SHIFT = 19 };
    uint64_t entry = v8_field(vm, map, V8_MAP_DESCRIPTORS) + 24 + 24 * (uint64_t)index;
    uint32_t details = v8_smi(vm, entry + 8);
    return (struct v8_descriptor){
        v8_field(vm, entry, 0),
        details & IN_DESCRIPTOR ? -1 : (int)((details >> FIELD_SHIFT) % V8_MAX_DESCRIPTORS)};
}

static uint64_t find_in_dictionary(struct v8 *vm, uint64_t table, const char *name)
{
    enum { MAX_SLOTS = 3 * 2048 };
    uint64_t end = table + V8_ITEMS + 8 * (uint64_t)MIN(v8_smi(vm, table + V8_LENGTH), MAX_SLOTS);
    for (uint64_t at = table + vm->version->dictionary_items; table && at < end; at += 24)
        if (v8_string_is(vm, v8_field(vm, at, 0), name))
            return at + 8;
    return 0;
}

uint64_t v8_property_slot(struct v8 *vm, uint64_t object, const char *name)
{
    uint64_t map = v8_field(vm, object, 0), properties = v8_field(vm, object, V8_PROPERTIES);
    struct v8_kind kind = v8_kind_of_map(vm, map);
    if (kind.form < FORM_OBJECT || kind.form == FORM_GLOBAL)
        return 0;
    if (v8_map_is_dictionary(vm, map))
        return find_in_dictionary(vm, properties, name);
    for (uint32_t i = 0, count = v8_map_descriptor_count(vm, map); i < count; i++) {
        struct v8_descriptor descriptor = v8_map_descriptor(vm, map, i);
        if (descriptor.field < 0 || !v8_string_is(vm, descriptor.key, name))
            continue;
        uint64_t offset =
            8 * (v8_number(vm, map + V8_MAP_FIRST_FIELD, 1) + (uint64_t)descriptor.field);
        return offset < kind.size ? object + offset
               : properties       ? properties + V8_ITEMS + offset - kind.size
                                  : 0;
    }
    return 0;
}
