#include "inspector/runtime/cpython/heap/classes.h"

#include "inspector/runtime/cpython/heap/builtins.h"
#include "inspector/runtime/cpython/heap/source.h"

enum { MAX_FIELDS = 256, MAX_BASES = 64, MAX_CLASSES = 1 << 19, COLLECTOR_HEADER = 16 };

/* A type's type is `type`, or a class that is derived from it. That may be the type itself. */
static bool is_type(const struct python *python, uint64_t type)
{
    enum { LARGEST_OBJECT = 1 << 26 };
    /* Some static types are used although they were never made ready. */
    if (type % 8 ||
        !(python_field(python, type, TYPE_FLAGS) & FLAG_READY ||
          module_at(&python->snapshot->modules, type)) ||
        python_field(python, type, CPYTHON_TYPE_BASIC_SIZE) - 16 > LARGEST_OBJECT)
        return false;
    uint64_t base = values_has_flag(python, type, FLAG_TYPE) ? python_type_of(python, type) : 0;
    for (int i = 0; i < MAX_BASES && base && base != python->vm.type_type; i++)
        base = python_field(python, base, TYPE_BASE);
    return base == python->vm.type_type;
}

static struct name read_c_name(const struct python *python, uint64_t address)
{
    struct name name;
    if (!memory_read_string(&python->snapshot->memory, address, sizeof name.text, name.text))
        strcpy(name.text, "?");
    return name;
}

/* Each word of an object, while its class is being read. */
struct draft {
    struct python_heap *heap;
    const struct builtin *builtin;
    uint64_t builtin_type, exact_bytes;
    struct class_field words[MAX_FIELDS];
    struct python_class class;
};

static void set_word(struct draft *draft, uint64_t offset, enum field_use use,
                     struct tracing_label label)
{
    if (offset % 8 || offset / 8 >= MAX_FIELDS)
        return;
    AUTO_FREE char *text =
        label.text ? concat(draft->class.short_name, ".", label.text, NULL) : NULL;
    label.way = text ? WAY_FIELD : WAY_PART;
    label.text = text;
    draft->words[offset / 8] = (struct class_field){
        (uint32_t)offset,
        text ? tracing_label(&draft->heap->tracing, label) : draft->heap->labels.part, use};
}

/* tp_members names the slots of a Python class, and many fields of a native one. */
static void read_members(struct draft *draft, uint64_t type)
{
    enum { RECORD = 40, KIND = 8, OFFSET = 16, OBJECT = 6, OBJECT_OR_ERROR = 16 };
    const struct python *python = draft->heap->python;
    uint64_t member = python_field(python, type, TYPE_MEMBERS);
    for (int i = 0; member && i < MAX_FIELDS && python_word(python, member);
         i++, member += RECORD) {
        uint64_t kind = reader_number(python->reader, member + KIND, 4);
        uint64_t offset = python_word(python, member + OFFSET);
        if ((kind == OBJECT || kind == OBJECT_OR_ERROR) && offset >= draft->exact_bytes)
            set_word(draft, offset, USE_REFERENCE,
                     (struct tracing_label){
                         .text = read_c_name(python, python_word(python, member)).text});
    }
}

/* A class statement can make a type with any name that has no dot. */
static void find_builtin(struct draft *draft)
{
    const struct python *python = draft->heap->python;
    uint64_t type = draft->class.layout.type;
    for (int i = 0; i < MAX_BASES && type && !draft->builtin; i++) {
        struct name name = read_c_name(python, python_field(python, type, TYPE_NAME));
        draft->class.is_event_loop |=
            strcmp(name.text, "BaseEventLoop") == 0 || strcmp(name.text, "uvloop.loop.Loop") == 0;
        if (!(python_field(python, type, TYPE_FLAGS) & FLAG_HEAP_TYPE) || strchr(name.text, '.'))
            draft->builtin = builtins_find(name.text, python->vm.minor);
        draft->builtin_type = type;
        type = python_field(python, type, TYPE_BASE);
    }
}

static void apply_builtin(struct draft *draft)
{
    const struct python *python = draft->heap->python;
    const struct builtin *builtin = draft->builtin;
    for (const struct builtin_field *field = builtin->fields; field->offset; field++)
        set_word(draft, cpython_field(&python->vm, 0, field->offset), field->use,
                 (struct tracing_label){.text = field->name, .advice = field->advice});
    uint64_t word = python_field(python, draft->builtin_type, TYPE_WEAK_LIST_OFFSET) / 8 + 1;
    if (builtin->has_thread_locals && word < MAX_FIELDS)
        draft->words[word].label = tracing_label(
            &draft->heap->tracing,
            (struct tracing_label){WAY_PART, "",
                                   .hint = classes_hint(draft->heap, PURPOSE_THREAD_LOCALS,
                                                        draft->class.layout.type)});
}

static void read_fields(struct draft *draft)
{
    const struct python *python = draft->heap->python;
    struct python_class *class = &draft->class;
    const struct attribute_layout *layout = &class->layout;
    bool is_exact = draft->builtin && draft->builtin->is_exact;
    draft->exact_bytes = is_exact
                             ? python_field(python, draft->builtin_type, CPYTHON_TYPE_BASIC_SIZE)
                             : cpython_field(&python->vm, 0, CPYTHON_OBJECT_SIZE);
    /* A subclass of a type with items has no more fields, although it may have a larger size. */
    bool has_fields = !is_exact || !layout->item_size || class->form == FORM_TYPE;
    class->guessed_from = has_fields ? 8 * MAX_FIELDS : UINT32_MAX;
    class->has_guessed_items = layout->item_size && !is_exact;
    for (uint64_t at = align_up(draft->exact_bytes, 8);
         has_fields && at + 8 <= MIN(layout->basic_size, class->guessed_from); at += 8)
        set_word(draft, at, USE_GUESSED, (struct tracing_label){0});
    uint64_t type = layout->type;
    for (int i = 0; i < MAX_BASES && type; i++, type = python_field(python, type, TYPE_BASE))
        read_members(draft, type);
    if (draft->builtin)
        apply_builtin(draft);
    set_word(draft, python_field(python, layout->type, TYPE_WEAK_LIST_OFFSET), USE_NONE,
             (struct tracing_label){0});
    set_word(draft, (uint64_t)layout->dict_offset, USE_NONE, (struct tracing_label){0});
}

/* The caller frees it. */
static char *read_names(struct python_heap *heap, struct python_class *class)
{
    const struct python *python = heap->python;
    uint64_t type = class->layout.type;
    struct name name = read_c_name(python, python_field(python, type, TYPE_NAME));
    const char *dot = strrchr(name.text, '.');
    bool is_lru_cache = strcmp(name.text, "functools._lru_cache_wrapper") == 0;
    class->short_name = names_keep(&heap->tracing.base.labels, is_lru_cache ? "lru_cache"
                                                               : dot        ? dot + 1
                                                                            : name.text);
    class->origin = CODE_STANDARD;
    if (dot || !(class->layout.flags & FLAG_HEAP_TYPE))
        return xstrdup(name.text);
    struct name module = values_name(
        python, values_lookup(python, python_field(python, type, TYPE_DICT), "__module__"));
    struct name full = values_name(
        python, python_word(python, values_heap_type_field(python, type, HEAP_TYPE_FULL_NAME)));
    class->origin = source_origin_of_module(heap, module.text);
    bool has_module = *module.text && strcmp(module.text, "builtins") != 0;
    return concat(has_module ? module.text : "", has_module ? "." : "",
                  *full.text ? full.text : name.text, NULL);
}

static struct traced_type *add_class(struct python_heap *heap, const char *name,
                                     struct python_class *class)
{
    struct traced_type *traced = tracing_add_type(&heap->tracing, name, class);
    class->traced = traced;
    VECTOR_PUSH(&heap->classes, class);
    return traced;
}

static void read_class(struct python_heap *heap, uint64_t type)
{
    const struct python *python = heap->python;
    struct draft draft = {heap, .class = {.layout = values_attribute_layout(python, type)}};
    const struct attribute_layout *layout = &draft.class.layout;
    AUTO_FREE char *name = read_names(heap, &draft.class);
    find_builtin(&draft);
    draft.class.form = draft.builtin ? draft.builtin->form : FORM_FIELDS;
    draft.class.header_bytes =
        ((layout->flags & FLAG_COLLECTED) && !python->vm.header_extra ? COLLECTOR_HEADER : 0) +
        (layout->flags & (FLAG_MANAGED_DICT | FLAG_MANAGED_WEAK_LIST) ? 16 : 0);
    draft.class.has_attributes = (layout->dict_offset || (layout->flags & FLAG_MANAGED_DICT)) &&
                                 draft.class.form != FORM_TYPE;
    read_fields(&draft);
    for (size_t i = 0; i < MAX_FIELDS; i++)
        if (draft.words[i].use != USE_NONE)
            draft.words[draft.class.field_count++] = draft.words[i];
    size_t field_bytes = draft.class.field_count * sizeof *draft.words;
    struct python_class *class = xmemdup(&draft.class, sizeof *class, sizeof *class + field_bytes);
    class->fields = memcpy(class + 1, draft.words, field_bytes);
    map_put(&heap->class_numbers, type, (uint32_t)heap->classes.count);
    struct traced_type *traced = add_class(heap, name, class);
    traced->advice = draft.builtin ? draft.builtin->advice : NULL;
    traced->is_generic = class->form != FORM_FIELDS;
}

const struct python_class *classes_find_slowly(struct python_heap *heap, uint64_t type)
{
    if (map_get(&heap->class_numbers, type) == MAP_ABSENT) {
        if (!is_type(heap->python, type))
            return NULL;
        if (heap->classes.count >= MAX_CLASSES) {
            if (!heap->tracing.error)
                heap->tracing.error = error_create(ERROR_NO_MEMORY, "it has too many classes");
            return NULL;
        }
        read_class(heap, type);
    }
    return heap->recent_classes[type / 16 % RECENT_CLASSES] =
               heap->classes.items[map_get(&heap->class_numbers, type)];
}

uint64_t classes_hint(struct python_heap *heap, enum purpose purpose, uint64_t subject)
{
    uint64_t key = subject << 4 | purpose;
    if (map_get(&heap->purposes, key) == MAP_ABSENT) {
        /* There is one class for a dict and one for a tuple, of which `identify` picks one. */
        map_put(&heap->purposes, key, (uint32_t)heap->classes.count);
        for (int is_tuple = 0; is_tuple <= 1; is_tuple++) {
            struct python_class class = {
                values_attribute_layout(heap->python,
                                        is_tuple ? heap->tuple_type : heap->dict_type),
                .form = is_tuple ? FORM_TUPLE : FORM_DICT,
                .origin = CODE_STANDARD,
                .purpose = purpose,
                .subject = subject,
                .guessed_from = UINT32_MAX};
            add_class(heap, is_tuple ? "tuple" : "dict",
                      xmemdup(&class, sizeof class, sizeof class))
                ->is_generic = true;
        }
    }
    return map_get(&heap->purposes, key);
}

uint32_t classes_dict_label(struct python_heap *heap, const struct python_class *class)
{
    struct python_class *own = class->traced->layout;
    if (!own->dict_label)
        own->dict_label = tracing_label(
            &heap->tracing, (struct tracing_label){WAY_PART, "__dict__",
                                                   .hint = classes_hint(heap, PURPOSE_ATTRIBUTES,
                                                                        class->layout.type)});
    return own->dict_label;
}

uint32_t classes_attribute_label(struct python_heap *heap, const struct python_class *class,
                                 uint64_t key)
{
    uint64_t pair = (uint64_t) class->traced->number << 45 ^ key / 8;
    uint32_t label = map_get(&heap->attribute_labels, pair);
    if (label != MAP_ABSENT)
        return label;
    if (!source_has_name(heap, key))
        return heap->labels.attribute;
    AUTO_FREE char *text =
        concat(class->short_name, ".", values_name(heap->python, key).text, NULL);
    label = tracing_label(&heap->tracing,
                          (struct tracing_label){WAY_FIELD, text, .advice = class->traced->advice});
    map_put(&heap->attribute_labels, pair, label);
    return label;
}

static uint32_t add_element_label(struct python_heap *heap, const char *noun)
{
    return tracing_label(&heap->tracing, (struct tracing_label){WAY_ELEMENT, .text = noun});
}

void classes_init(struct python_heap *heap)
{
    /* This one comes first, so that no hint is 0. */
    struct python_class raw = {
        .form = FORM_RAW, .origin = CODE_STANDARD, .guessed_from = UINT32_MAX};
    heap->raw_class = add_class(heap, "PyMem block", xmemdup(&raw, sizeof raw, sizeof raw))->layout;
    heap->labels.part = tracing_label(&heap->tracing, (struct tracing_label){WAY_PART, .text = ""});
    heap->labels.internal = tracing_label(
        &heap->tracing,
        (struct tracing_label){WAY_PART, "", .hint = classes_hint(heap, PURPOSE_INTERNAL, 0)});
    heap->labels.class =
        tracing_label(&heap->tracing, (struct tracing_label){WAY_PART, .text = "__class__"});
    heap->labels.object = add_element_label(heap, "object");
    heap->labels.item = add_element_label(heap, "item");
    heap->labels.key = add_element_label(heap, "key");
    heap->labels.value = add_element_label(heap, "value");
    heap->labels.attribute = add_element_label(heap, "attribute");
    heap->labels.keyword_defaults =
        tracing_label(&heap->tracing, (struct tracing_label){WAY_FIELD, "function.__kwdefaults__",
                                                             .advice = source_default_advice});
    heap->labels.array_data =
        tracing_label(&heap->tracing, (struct tracing_label){WAY_FIELD, .text = "ndarray.data"});
}
