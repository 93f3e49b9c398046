#include "inspector/runtime/go/program/types.h"

#include "symbols/types/debug_info.h"

enum { KIND_MASK = 31, KIND_IS_DIRECT = 32, KIND_HAS_PROGRAM = 64 };
enum { FLAG_EXTRA_STAR = 2, FLAG_MASK_ON_DEMAND = 16, FLAG_IS_DIRECT = 32 };
/* What follows the beginning of a descriptor, by its kind. */
enum { TARGET = 48, MAP_BUCKET = 64, LIST = 56, LIST_LENGTH = 64, FIELD_BYTES = 24 };
enum { MAX_FIELDS = 1 << 22 };

void go_types_init(struct go_types *types, struct go_program *program)
{
    *types = (struct go_types){program, .fields_left = MAX_FIELDS};
}

void go_types_deinit(struct go_types *types)
{
    VECTOR_EACH (type, &types->list) {
        VECTOR_DEINIT(&(*type)->fields);
        free(*type);
    }
    VECTOR_DEINIT(&types->list);
    map_deinit(&types->by_descriptor);
    map_deinit(&types->by_debug_type);
}

bool go_descriptor_is_plausible(const struct go_descriptor *descriptor)
{
    unsigned kind = descriptor->kind & KIND_MASK, alignment = descriptor->alignment;
    return kind && kind <= GO_UNSAFE_POINTER && descriptor->size >> 48 == 0 &&
           descriptor->pointer_bytes <= descriptor->size && descriptor->pointer_bytes % 8 == 0 &&
           alignment == descriptor->field_alignment && __builtin_popcount(alignment) == 1 &&
           (descriptor->pointer_bytes ? alignment == 8 && descriptor->size % 8 == 0
                                      : alignment <= 8) &&
           descriptor->name;
}

uint64_t go_descriptor_mask(struct go_program *program, const struct go_descriptor *descriptor)
{
    if (program->release < 24)
        return descriptor->kind & KIND_HAS_PROGRAM ? 0 : descriptor->mask;
    if (!(descriptor->flags & FLAG_MASK_ON_DEMAND))
        return descriptor->mask;
    /* While the mask is being built, this points at a global. */
    uint64_t built = go_word(program, descriptor->mask);
    return module_at(&program->reader.snapshot->modules, built) ? 0 : built;
}

uint64_t go_repeat_mask(struct go_program *program, const struct go_descriptor *descriptor)
{
    uint64_t address = go_descriptor_mask(program, descriptor),
             count = descriptor->pointer_bytes / 8;
    if (!address || !count)
        return 0;
    uint64_t mask = go_word(program, address);
    mask &= count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
    for (uint64_t shift = descriptor->size / 8; shift && shift < 64; shift *= 2)
        mask |= mask << shift;
    return mask;
}

/* A name has a byte of flags and a length before its text. The caller frees it. */
static char *read_name(struct go_program *program, uint64_t address)
{
    address++;
    uint32_t length = go_read_varint(program, &address);
    return go_read_text(program, address, length);
}

static char *read_type_name(struct go_program *program, const struct go_module *module,
                            const struct go_descriptor *descriptor)
{
    char *name = read_name(program, module->types.start + descriptor->name);
    if (descriptor->flags & FLAG_EXTRA_STAR && *name)
        memmove(name, name + 1, strlen(name));
    return name;
}

char *go_type_spelling(struct go_program *program, const struct go_type *type)
{
    const struct go_module *module = go_module_of_type(program, type->descriptor);
    struct go_descriptor descriptor;
    return module && memory_read(&program->reader.snapshot->memory, type->descriptor,
                                 sizeof descriptor, &descriptor)
               ? read_type_name(program, module, &descriptor)
               : xstrdup(type->name);
}

/* WANTED is no longer than FOUND. */
static void replace_all(char *text, const char *found, const char *wanted)
{
    for (size_t length = strlen(found); (text = strstr(text, found));) {
        text = mempcpy(text, wanted, strlen(wanted));
        const char *rest = text + length - strlen(wanted);
        memmove(text, rest, strlen(rest) + 1);
    }
}

/* Spells the name as people do in their source. */
static struct go_type *add_type(struct go_types *types, struct go_type type, const char *name)
{
    enum { LONGEST = 120 };
    AUTO_FREE char *text = xstrdup(name);
    replace_all(text, "interface {}", "any");
    replace_all(text, "]uint8", "]byte");
    replace_all(text, "struct {}", "struct{}");
    if (strlen(text) > LONGEST)
        memcpy(text + LONGEST - 3, "...", 4);
    type.name = names_keep(&types->program->texts, text);
    type.number = (uint32_t)types->list.count;
    VECTOR_PUSH(&types->list, xmemdup(&type, sizeof type, sizeof type));
    return types->list.items[type.number];
}

struct go_type *go_type_at(struct go_types *types, uint64_t address)
{
    struct go_program *program = types->program;
    uint32_t number = map_get(&types->by_descriptor, address);
    if (number != MAP_ABSENT)
        return types->list.items[number];
    const struct go_module *module = go_module_of_type(program, address);
    struct go_descriptor descriptor;
    if (!module || address % 8 ||
        !memory_read(&program->reader.snapshot->memory, address, sizeof descriptor, &descriptor) ||
        !go_descriptor_is_plausible(&descriptor) || descriptor.name >= range_size(module->types))
        return NULL;
    AUTO_FREE char *name = read_type_name(program, module, &descriptor);
    enum go_kind kind = descriptor.kind & KIND_MASK;
    map_put(&types->by_descriptor, address, (uint32_t)types->list.count);
    return add_type(types,
                    (struct go_type){.kind = kind < GO_ARRAY ? GO_NUMBER : kind,
                                     .descriptor = address,
                                     .size = descriptor.size,
                                     .pointer_bytes = descriptor.pointer_bytes,
                                     .has_methods = kind == GO_INTERFACE &&
                                                    go_word(program, address + LIST_LENGTH),
                                     .is_direct = program->release >= 26
                                                      ? descriptor.flags & FLAG_IS_DIRECT
                                                      : descriptor.kind & KIND_IS_DIRECT},
                    name);
}

/* The linker lists the types that have no name of their own, such as pointers, sorted by text. */
struct go_type *go_type_named(struct go_types *types, const char *name)
{
    struct go_program *program = types->program;
    const struct go_module *module = &program->modules.items[0];
    AUTO_FREE char *wanted = concat("*", name, NULL);
    for (uint64_t low = 0, high = module->type_link_count; low < high;) {
        uint64_t middle = (low + high) / 2;
        uint64_t address =
            module->types.start + go_number(program, module->type_links + 4 * middle, 4);
        struct go_descriptor descriptor;
        if (!memory_read(&program->reader.snapshot->memory, address, sizeof descriptor,
                         &descriptor))
            break;
        AUTO_FREE char *found = read_type_name(program, module, &descriptor);
        int order = strcmp(found, wanted);
        if (!order)
            return go_type_at(types, go_word(program, address + TARGET));
        low = order < 0 ? middle + 1 : low;
        high = order < 0 ? high : middle;
    }
    return NULL;
}

static enum go_kind kind_of_debug_type(const struct debug_type *type)
{
    const char *first = type->members.count ? type->members.items[0].name : "";
    if (type->kind == DEBUG_POINTER)
        return starts_with(type->name, "*hchan<") ? GO_CHANNEL
               : strchr(type->name, '<')          ? GO_MAP
               : type->target                     ? GO_POINTER
                                                  : GO_UNSAFE_POINTER;
    if (type->kind == DEBUG_ARRAY)
        return GO_ARRAY;
    if (type->kind != DEBUG_STRUCTURE)
        return type->kind == DEBUG_UNKNOWN && type->size == 8 ? GO_FUNCTION : GO_NUMBER;
    if (!strcmp(type->name, "runtime.iface") || !strcmp(type->name, "runtime.eface"))
        return GO_INTERFACE;
    if (type->size == 24 && !strcmp(first, "array"))
        return GO_SLICE;
    return type->size == 16 && !strcmp(first, "str") ? GO_STRING : GO_STRUCT;
}

/* The DWARF has the whole path of each package, and reflection only its last part. */
static char *drop_paths(const char *name)
{
    char *text = xstrdup(name), *out = text, *word = text;
    for (; *name; name++) {
        *out++ = *name;
        out = *name == '/' ? word : out;
        word = strchr("*[] (,", *name) ? out : word;
    }
    *out = '\0';
    return text;
}

struct go_type *go_type_from_debug(struct go_types *types, const struct go_module *module,
                                   uint32_t number)
{
    const struct debug_type *type =
        debug_type_at(types->program->reader.snapshot->modules.debug_info, number);
    uint32_t known = map_get(&types->by_debug_type, type->number);
    if (known != MAP_ABSENT || !type->number)
        return type->number ? types->list.items[known] : NULL;
    /* It is an offset or an address, by the release and the linker. */
    const uint64_t bases[] = {module->types.start, module->module->bias};
    struct go_type *found = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(bases) && type->descriptor && !found; i++) {
        found = go_type_at(types, bases[i] + type->descriptor);
        found = found && (type->kind == DEBUG_UNKNOWN || found->size == type->size) ? found : NULL;
    }
    enum go_kind kind = kind_of_debug_type(type);
    AUTO_FREE char *name = drop_paths(type->name);
    if (!found)
        found = add_type(types,
                         (struct go_type){.kind = kind,
                                          .size = type->size,
                                          .pointer_bytes = kind == GO_NUMBER ? 0 : type->size,
                                          .has_methods = !strcmp(type->name, "runtime.iface"),
                                          .debug_type = type->number},
                         name);
    map_put(&types->by_debug_type, type->number, found->number);
    return found;
}

static int compare_fields(const void *left, const void *right)
{
    return COMPARE(((const struct go_field *)left)->offset,
                   ((const struct go_field *)right)->offset);
}

struct go_type *go_type_of_closure(struct go_types *types, const struct go_module *module,
                                   uint64_t code)
{
    struct debug_info *info = types->program->reader.snapshot->modules.debug_info;
    const struct debug_type *source = debug_type_at(info, debug_class_of_function(info, code));
    if (source->kind != DEBUG_STRUCTURE)
        return NULL;
    struct go_type *type =
        add_type(types, (struct go_type){.kind = GO_STRUCT, .is_expanded = true}, source->name);
    VECTOR_EACH (member, &source->members) {
        struct go_field field = {member->name, member->offset,
                                 go_type_from_debug(types, module, member->type)};
        if (!field.type || (field.offset | field.type->size) >> 32)
            continue;
        VECTOR_PUSH(&type->fields, field);
        type->pointer_bytes = type->size =
            MAX(type->size, align_up(field.offset + field.type->size, 8));
    }
    VECTOR_SORT(&type->fields, compare_fields);
    return type->size ? type : NULL;
}

static void add_field(struct go_types *types, struct go_type *type, struct go_field field)
{
    const struct go_field *last = VECTOR_LAST(&type->fields);
    if (field.type && field.offset <= type->size && field.type->size <= type->size - field.offset &&
        (!last || last->offset + last->type->size <= field.offset))
        VECTOR_PUSH(&type->fields, (struct go_field){names_keep(&types->program->texts, field.name),
                                                     field.offset, field.type});
}

static void expand_debug_type(struct go_types *types, struct go_type *type)
{
    struct debug_info *info = types->program->reader.snapshot->modules.debug_info;
    const struct go_module *module = &types->program->modules.items[0];
    const struct debug_type *source = debug_type_at(info, type->debug_type);
    if (type->kind == GO_SLICE)
        source = debug_type_at(info, source->members.items[0].type);
    if (type->kind == GO_SLICE || type->kind == GO_POINTER || type->kind == GO_ARRAY)
        type->target = go_type_from_debug(types, module, source->target);
    else if (type->kind == GO_STRUCT)
        VECTOR_EACH (member, &source->members)
            add_field(types, type,
                      (struct go_field){member->name, member->offset,
                                        go_type_from_debug(types, module, member->type)});
}

void go_type_expand(struct go_types *types, struct go_type *type)
{
    struct go_program *program = types->program;
    if (type->is_expanded)
        return;
    type->is_expanded = true;
    if (type->debug_type) {
        expand_debug_type(types, type);
    } else if (type->kind == GO_STRUCT) {
        uint64_t at = go_word(program, type->descriptor + LIST),
                 count = go_word(program, type->descriptor + LIST_LENGTH);
        for (; count && count <= types->fields_left; count--, at += FIELD_BYTES) {
            AUTO_FREE char *name = read_name(program, go_word(program, at));
            add_field(types, type,
                      (struct go_field){name, go_word(program, at + 16),
                                        go_type_at(types, go_word(program, at + 8))});
            types->fields_left--;
        }
    } else if (type->kind == GO_MAP) {
        type->target = go_type_at(types, go_word(program, type->descriptor + MAP_BUCKET));
    } else if (type->kind == GO_ARRAY || type->kind == GO_CHANNEL || type->kind == GO_POINTER ||
               type->kind == GO_SLICE) {
        type->target = go_type_at(types, go_word(program, type->descriptor + TARGET));
    }
}

struct go_type *go_type_target(struct go_types *types, struct go_type *type)
{
    if (type)
        go_type_expand(types, type);
    return type ? type->target : NULL;
}

const struct go_field *go_type_field(struct go_types *types, struct go_type *type, const char *name)
{
    if (!type)
        return NULL;
    go_type_expand(types, type);
    VECTOR_EACH (field, &type->fields)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}
