#include "inspector/runtime/cpython/values.h"

#include "symbols/cpython/code.h"

static struct entries read_keys(const struct python *python, uint64_t keys)
{
    if (python->vm.minor <= 10) {
        uint64_t slots = python_word(python, keys + 8), count = python_word(python, keys + 32);
        uint64_t first = keys + 40 + slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
        return (struct entries){count <= slots && slots <= UINT32_MAX ? count : 0, first + 8,
                                first + 16, 24, 24};
    }
    /* Three bytes give the number of slots, the size of their indexes, and the kind of entry. */
    uint64_t form = python_word(python, keys + 8), count = python_word(python, keys + 24);
    uint64_t first = keys + 32 + (UINT64_C(1) << (form >> 8 & 63));
    uint32_t hash = form >> 16 & 0xff ? 0 : 8;
    return (struct entries){count <= UINT64_C(1) << (form & 31) ? count : 0, first + hash,
                            first + hash + 8, 16 + hash, 16 + hash};
}

struct entries values_entries(const struct python *python, uint64_t keys, uint64_t values)
{
    struct entries entries = read_keys(python, keys);
    if (!values)
        return entries;
    entries.first_value = values;
    entries.value_stride = 8;
    if (python->vm.minor >= 13) {
        uint64_t capacity = reader_number(python->reader, values, 1);
        entries.first_value += 8;
        entries.count = MIN(entries.count, capacity);
    }
    return entries;
}

struct entries values_dict_entries(const struct python *python, uint64_t dict)
{
    if (!values_has_flag(python, dict, FLAG_DICT))
        return (struct entries){0};
    return values_entries(python, python_field(python, dict, DICT_KEYS),
                          python_field(python, dict, DICT_VALUES));
}

struct attribute_layout values_attribute_layout(const struct python *python, uint64_t type)
{
    unsigned minor = python->vm.minor;
    uint64_t unused = (minor < 13 ? FLAG_INLINE_VALUES : 0) |
                      (minor < 12 ? FLAG_MANAGED_WEAK_LIST : 0) |
                      (minor < 11 ? FLAG_MANAGED_DICT : 0);
    return (struct attribute_layout){type, python_field(python, type, TYPE_FLAGS) & ~unused,
                                     python_field(python, type, CPYTHON_TYPE_BASIC_SIZE),
                                     python_field(python, type, TYPE_ITEM_SIZE),
                                     (int64_t)python_field(python, type, TYPE_DICT_OFFSET)};
}

/* A managed dict is before the object, and before the collector's header if there is one. */
static struct attributes find_managed(const struct python *python,
                                      const struct attribute_layout *layout, uint64_t object)
{
    enum { VALUES_ARE_VALID = 3 };
    uint64_t field = object - (python->vm.header_extra ? 8 : 24), dict = python_word(python, field);
    if (python->vm.minor == 11)
        return (struct attributes){field, dict, python_word(python, field - 8)};
    if (python->vm.minor == 12)
        return dict % 2 ? (struct attributes){field, 0, dict + 1}
                        : (struct attributes){field, dict, 0};
    uint64_t values = object + layout->basic_size;
    bool has_values = (layout->flags & FLAG_INLINE_VALUES) &&
                      reader_number(python->reader, values + VALUES_ARE_VALID, 1);
    return (struct attributes){field, dict, has_values ? values : 0};
}

struct attributes values_attributes(const struct python *python,
                                    const struct attribute_layout *layout, uint64_t object)
{
    if (layout->flags & FLAG_MANAGED_DICT)
        return find_managed(python, layout, object);
    if (!layout->dict_offset)
        return (struct attributes){0};
    uint64_t field = object + (uint64_t)layout->dict_offset;
    /* Such an offset counts from the end of the items. A negative int has a negative size. */
    if (layout->dict_offset < 0) {
        uint64_t size = python_field(python, object, CPYTHON_OBJECT_SIZE);
        field += align_up(layout->basic_size + MIN(size, -size) * layout->item_size, 8);
    }
    return (struct attributes){field, python_word(python, field), 0};
}

static uint64_t find_entry(const struct python *python, struct entries entries, const char *name)
{
    enum { MAX_TRIED = 1 << 13 };
    size_t length = strlen(name);
    for (uint64_t i = 0; i < MIN(entries.count, MAX_TRIED); i++) {
        uint64_t key = python_word(python, entries_key(&entries, i));
        if (python_field(python, key, CPYTHON_OBJECT_SIZE) == length &&
            strcmp(values_name(python, key).text, name) == 0)
            return python_word(python, entries_value(&entries, i));
    }
    return 0;
}

uint64_t values_lookup(const struct python *python, uint64_t dict, const char *key)
{
    return find_entry(python, values_dict_entries(python, dict), key);
}

uint64_t values_attribute(const struct python *python, uint64_t object, const char *name)
{
    struct attribute_layout layout =
        values_attribute_layout(python, python_type_of(python, object));
    struct attributes attributes = values_attributes(python, &layout, object);
    if (!attributes.values)
        return values_lookup(python, attributes.dict, name);
    uint64_t keys =
        python_word(python, values_heap_type_field(python, layout.type, HEAP_TYPE_KEYS));
    return find_entry(python, values_entries(python, keys, attributes.values), name);
}

struct name values_name(const struct python *python, uint64_t string)
{
    struct name name;
    cpython_text(&python->vm, string, sizeof name.text, name.text);
    return name;
}

uint64_t values_number(const struct python *python, uint64_t object)
{
    enum { DIGITS = 24, DIGIT_BITS = 30, MAX_DIGITS = 2, NEGATIVE = 2 };
    uint64_t count = python_field(python, object, CPYTHON_OBJECT_SIZE), number = 0;
    if (python->vm.minor >= 12)
        count = count & NEGATIVE ? 0 : count >> 3;
    if (!values_has_flag(python, object, FLAG_INT) || count > MAX_DIGITS)
        return 0;
    while (count--)
        number = number << DIGIT_BITS |
                 reader_number(python->reader,
                               cpython_field(&python->vm, object, DIGITS) + 4 * count, 4);
    return number;
}
