/* Reads CPython's basic objects: dicts, tuples, names, and the attributes of an instance. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_VALUES_H
#define INSPECTOR_RUNTIME_CPYTHON_VALUES_H

#include "inspector/runtime/cpython/python.h"

/* Offsets in a type. */
enum {
    TYPE_NAME = 24,
    TYPE_ITEM_SIZE = 40,
    TYPE_FLAGS = 168,
    TYPE_WEAK_LIST_OFFSET = 208,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_DICT_OFFSET = 288,
};

/* Offsets after the start of a heap type's own fields; see values_heap_type_field. */
enum { HEAP_TYPE_NAME = 0, HEAP_TYPE_FULL_NAME = 16, HEAP_TYPE_KEYS = 24 };

enum { DICT_KEYS = 32, DICT_VALUES = 40, MODULE_DICT = 16, MODULE_STATE = 32 };

/* Bits of a type's flags. */
#define FLAG_INLINE_VALUES (UINT64_C(1) << 2)     /* from 3.13 */
#define FLAG_MANAGED_WEAK_LIST (UINT64_C(1) << 3) /* from 3.12 */
#define FLAG_MANAGED_DICT (UINT64_C(1) << 4)      /* from 3.11 */
#define FLAG_HEAP_TYPE (UINT64_C(1) << 9)
#define FLAG_READY (UINT64_C(1) << 12)
#define FLAG_COLLECTED (UINT64_C(1) << 14)
#define FLAG_INT (UINT64_C(1) << 24)
#define FLAG_LIST (UINT64_C(1) << 25)
#define FLAG_TUPLE (UINT64_C(1) << 26)
#define FLAG_STRING (UINT64_C(1) << 28)
#define FLAG_DICT (UINT64_C(1) << 29)
#define FLAG_TYPE (UINT64_C(1) << 31)

static inline bool values_has_flag(const struct python *python, uint64_t object, uint64_t flag)
{
    return object && python_field(python, python_type_of(python, object), TYPE_FLAGS) & flag;
}

static inline uint64_t values_heap_type_field(const struct python *python, uint64_t type,
                                              uint64_t offset)
{
    unsigned minor = python->vm.minor;
    return cpython_field(&python->vm, type, (minor == 9 ? 840 : minor <= 11 ? 848 : 856) + offset);
}

/* The address of a tuple's item. */
static inline uint64_t values_tuple_item(const struct python *python, uint64_t tuple,
                                         uint64_t index)
{
    return cpython_field(&python->vm, tuple, python->vm.minor >= 14 ? 32 : 24) + 8 * index;
}

/* It is 0 for anything else than a tuple. */
static inline uint64_t values_tuple_size(const struct python *python, uint64_t tuple)
{
    return values_has_flag(python, tuple, FLAG_TUPLE)
               ? python_field(python, tuple, CPYTHON_OBJECT_SIZE)
               : 0;
}

/* The entries of a dict, or the attributes of an instance. A deleted entry has no value. */
struct entries {
    uint64_t count;
    uint64_t first_key, first_value; /* addresses */
    uint32_t key_stride, value_stride;
};

/* VALUES is 0 unless the keys are shared, and the values are in an array of their own. */
struct entries values_entries(const struct python *python, uint64_t keys, uint64_t values);

/* There are none if DICT is no dict. */
struct entries values_dict_entries(const struct python *python, uint64_t dict);

static inline uint64_t entries_key(const struct entries *entries, uint64_t index)
{
    return entries->first_key + index * entries->key_stride;
}

static inline uint64_t entries_value(const struct entries *entries, uint64_t index)
{
    return entries->first_value + index * entries->value_stride;
}

/* What a type says about where its instances have their attributes. */
struct attribute_layout {
    uint64_t type, flags, basic_size, item_size;
    int64_t dict_offset;
};

struct attribute_layout values_attribute_layout(const struct python *python, uint64_t type);

/* An instance may have a dict, an array of values for its type's keys, or both. */
struct attributes {
    uint64_t dict_field, dict, values;
};

struct attributes values_attributes(const struct python *python,
                                    const struct attribute_layout *layout, uint64_t object);

/* These give an object, or 0. They try only the first few thousand entries. */
uint64_t values_lookup(const struct python *python, uint64_t dict, const char *key);
uint64_t values_attribute(const struct python *python, uint64_t object, const char *name);

/* The start of a str. It is empty for any other object. */
struct name {
    char text[256];
};

struct name values_name(const struct python *python, uint64_t string);

/* The value of an int that is not negative and fits; otherwise 0. */
uint64_t values_number(const struct python *python, uint64_t object);

#endif
