#include "inspector/runtime/hotspot/heap/instances.h"

#include "inspector/runtime/hotspot/classes.h"

static struct space *space_of(struct instance object)
{
    return &object.reader->marking->holders->space;
}

struct instance instance_at(struct instance_reader *reader, uint64_t address)
{
    const struct shape *shape =
        address && address % 8 == 0 ? marking_shape_of(reader->marking, address) : NULL;
    return (struct instance){reader, shape ? address : 0, shape};
}

uint32_t instance_offset(struct instance object, const char *name)
{
    if (!object.shape || shape_is_array(object.shape))
        return 0;
    /* The literals of one program lie within 4 GiB. */
    uint64_t key = (uint64_t)object.shape->number << 32 | (uint32_t)(uintptr_t)name;
    uint32_t offset = map_get(&object.reader->offsets, key);
    if (offset == MAP_ABSENT) {
        offset =
            classes_find_field(object.reader->marking->holders->jvm, object.shape->class, name);
        map_put(&object.reader->offsets, key, offset = offset < object.shape->size ? offset : 0);
    }
    return offset;
}

static const struct shape_field *find_field(const shape_field_list *fields, uint32_t offset)
{
    VECTOR_EACH (field, fields)
        if (field->offset == offset)
            return field;
    return NULL;
}

static uint64_t read_number(struct space *space, uint64_t address, unsigned bytes)
{
    uint64_t word = space_word(space, align_down(address, 8)) >> address % 8 * 8;
    return bytes < 8 ? word & ((UINT64_C(1) << 8 * bytes) - 1) : word;
}

bool instance_has(struct instance object, const char *name)
{
    return instance_offset(object, name);
}

const struct shape_field *instance_find_reference(struct instance object, const char *name)
{
    uint32_t offset = instance_offset(object, name);
    return offset ? find_field(&object.shape->references, offset) : NULL;
}

struct instance instance_field(struct instance object, const char *name)
{
    const struct shape_field *field = instance_find_reference(object, name);
    return instance_at(object.reader,
                       field ? marking_read(object.reader->marking, object.address + field->offset)
                             : 0);
}

int64_t instance_number(struct instance object, const char *name)
{
    uint32_t offset = instance_offset(object, name);
    if (offset && find_field(&object.shape->ints, offset))
        return (int32_t)space_half(space_of(object), object.address + offset);
    return offset && find_field(&object.shape->longs, offset)
               ? (int64_t)space_word(space_of(object), object.address + offset)
               : 0;
}

bool instance_flag(struct instance object, const char *name)
{
    uint32_t offset = instance_offset(object, name);
    return offset && read_number(space_of(object), object.address + offset, 1);
}

uint32_t instance_length(struct instance array)
{
    return array.shape && shape_is_array(array.shape)
               ? (uint32_t)holders_length(array.reader->marking->holders, array.address,
                                          array.shape)
               : 0;
}

struct instance instance_element(struct instance array, uint64_t index)
{
    struct marking *marking = array.reader->marking;
    uint64_t size = jvm_reference_size(marking->holders->jvm);
    bool is_there = index < instance_length(array) && array.shape->kind == SHAPE_OBJECT_ARRAY &&
                    array.shape->size % size == 0;
    return instance_at(
        array.reader,
        is_there ? marking_read(marking, array.address + array.shape->size + index * size) : 0);
}

uint64_t instance_number_at(struct instance array, uint64_t index)
{
    return index < instance_length(array) ? read_number(space_of(array),
                                                        array.address + array.shape->size +
                                                            (index << array.shape->element_shift),
                                                        1U << array.shape->element_shift)
                                          : 0;
}
