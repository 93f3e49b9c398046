#include "inspector/runtime/hotspot/objects.h"

#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/collectors/zgc.h"

enum { MAX_CHARACTERS = 1024 };

/* The current address of the object, which the collector may have moved. */
static uint64_t follow(const struct jvm *jvm, uint64_t reference)
{
    if (jvm->zgc)
        return zgc_follow(jvm->zgc, reference);
    return jvm->has_forwarded_headers
               ? jvm_forward(jvm, reference, memory_word(jvm->vm.memory, reference))
               : reference;
}

uint64_t objects_read_reference(const struct jvm *jvm, uint64_t address)
{
    uint32_t narrow;
    if (jvm->references != JVM_COMPRESSED)
        return follow(jvm, memory_word(jvm->vm.memory, address));
    return memory_read(jvm->vm.memory, address, sizeof narrow, &narrow)
               ? follow(jvm, jvm_widen(jvm, narrow))
               : 0;
}

uint64_t objects_read_root(const struct jvm *jvm, uint64_t record, enum hotspot_item field)
{
    uint64_t value = hotspot_read(&jvm->vm, record, field);
    return follow(jvm, hotspot_type_is(&jvm->vm, field, "OopHandle")
                           ? memory_word(jvm->vm.memory, value)
                           : value);
}

uint64_t objects_class(const struct jvm *jvm, uint64_t object)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t class = jvm_class_of_header(jvm, memory_word(vm->memory, object),
                                         memory_word(vm->memory, object + 8));
    uint64_t name = hotspot_read(vm, class, VM_CLASS_NAME);
    return object && class % 8 == 0 && hotspot_read(vm, name, VM_SYMBOL_LENGTH) ? class : 0;
}

struct string_layout objects_string_layout(const struct jvm *jvm)
{
    uint64_t string = hotspot_read(&jvm->vm, 0, VM_STRING_CLASS);
    return (struct string_layout){classes_find_field(jvm, string, "value"),
                                  classes_find_field(jvm, string, "coder")};
}

static char *put_character(char *out, uint32_t point)
{
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(more ? 0xff80U >> more | point >> (6 * more) : point);
    while (more--)
        *out++ = (char)(0x80 | ((point >> (6 * more)) & 0x3f));
    return out;
}

static char *decode_characters(const uint16_t *units, size_t count, bool are_bytes)
{
    char *text = xmalloc(3 * count + 1), *end = text;
    for (size_t i = 0; i < count; i++) {
        uint32_t point = are_bytes ? ((const uint8_t *)units)[i] : units[i];
        if (point >> 10 == 0x36 && i + 1 < count && units[i + 1] >> 10 == 0x37)
            point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ffU));
        end = put_character(end, point && point >> 11 != 0x1b ? point : 0xfffd);
    }
    *end = '\0';
    return text;
}

char *objects_read_text(const struct jvm *jvm, struct string_layout layout, uint64_t object)
{
    const struct hotspot *vm = &jvm->vm;
    uint8_t is_wide = false;
    if (objects_class(jvm, object) == hotspot_read(vm, 0, VM_STRING_CLASS)) {
        if (layout.coder && !memory_read(vm->memory, object + layout.coder, 1, &is_wide))
            return NULL;
        object = objects_read_reference(jvm, object + layout.value);
    }
    uint64_t class = objects_class(jvm, object);
    AUTO_FREE char *type = classes_name(jvm, class);
    if (!type || (strcmp(type, "[B") != 0 && strcmp(type, "[C") != 0))
        return NULL;
    /* An array's layout word holds the offset of its first element. */
    uint64_t header = jvm_length_offset(jvm);
    uint64_t first = object + (uint8_t)(hotspot_read(vm, class, VM_CLASS_LAYOUT) >> 16);
    uint64_t size = (uint32_t)memory_word(vm->memory, object + header) * (type[1] == 'C' ? 2UL : 1);
    uint16_t units[MAX_CHARACTERS];
    is_wide |= type[1] == 'C';
    size = MIN(size, is_wide ? sizeof units : MAX_CHARACTERS);
    return memory_read(vm->memory, first, size, units)
               ? decode_characters(units, is_wide ? size / 2 : size, !is_wide)
               : NULL;
}
