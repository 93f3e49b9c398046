#include "inspector/runtime/v8/layout.h"

#include <ctype.h>

#include "symbols/dynamic.h"

static const struct v8_version versions[] = {
    {10,
     2,
     .release = 18,
     .page = {8, false, 0, 16, 24, 32, 40, 64, 5, 6, 19},
     .scope = {12, 32, 0, 1, 2, 3, 4, 8, false, false},
     .code = {16, 24, 40, 48, 11, 2, 6, 7},
     .function_shared = 24,
     .shared_name = 16,
     .shared_script = 32,
     .bytecode_positions = 32,
     .bytecode_pointers_end = 40,
     .bytecodes = 56,
     .feedback_slots = 48,
     .dictionary_items = 56,
     .weak_context_slots = 3,
     .handle_state_mask = 7,
     .buffer_length = 24,
     .buffer_store = 40,
     .view_buffer = 24,
     .view_length = 40,
     .extension_store = 8},
    {11,
     3,
     .release = 20,
     .page = {8, false, 0, 16, 24, 32, 40, 64, 7, 8, 19},
     .scope = {12, 32, 0, 1, 2, 3, 4, 8, false, false},
     .code = {16, 24, 56, 48, 11, 2, 6, 7},
     .function_shared = 24,
     .shared_name = 16,
     .shared_script = 32,
     .bytecode_positions = 32,
     .bytecode_pointers_end = 40,
     .bytecodes = 54,
     .feedback_slots = 56,
     .dictionary_items = 64,
     .weak_context_slots = 1,
     .handle_state_mask = 3,
     .buffer_length = 32,
     .buffer_store = 48,
     .view_buffer = 24,
     .view_length = 40,
     .extension_store = 8},
    {12,
     4,
     .release = 22,
     .page = {0, false, 16, 24, 32, 40, 48, 72, 7, 8, 16},
     .scope = {12, 32, 0, 1, 2, 3, 4, 8, true, false},
     .code = {8, 16, 52, 48, 10, 2, 6, 7},
     .function_shared = 32,
     .shared_name = 16,
     .shared_script = 32,
     .bytecode_positions = 24,
     .bytecode_pointers_end = 48,
     .bytecodes = 64,
     .feedback_slots = 56,
     .dictionary_items = 64,
     .weak_context_slots = 1,
     .handle_state_mask = 3,
     .buffer_length = 32,
     .buffer_store = 48,
     .view_buffer = 24,
     .view_length = 40,
     .extension_store = 8},
    {13,
     6,
     .release = 24,
     .page = {0, true, 48, 64, 72, 56, 24, 80, 10, 11, 19},
     .scope = {8, 48, 2, 3, 4, 5, 0, 9, true, true},
     .code = {8, 16, 56, 52, 10, 3, 7, 8},
     .function_shared = 32,
     .shared_name = 24,
     .shared_script = 40,
     .bytecode_positions = 24,
     .bytecode_pointers_end = 48,
     .bytecodes = 64,
     .feedback_slots = 48,
     .dictionary_items = 64,
     .weak_context_slots = 1,
     .handle_state_mask = 3,
     .buffer_length = 40,
     .buffer_store = 56,
     .view_buffer = 32,
     .view_length = 56,
     .extension_length_shift = 1,
     .has_dispatch_table = true},
};

/* A type that V8 does not export is given by its distance from one that it does. */
static const struct known_type {
    const char *name;
    enum v8_form form;
    int distance;
    uint8_t extra_slots;
    bool is_optional;
} known_types[] = {
    {"Symbol", .form = FORM_SYMBOL},
    {"Symbol", FORM_BIGINT, .distance = 1},
    {"HeapNumber", .form = FORM_NUMBER},
    {"ByteArray", .form = FORM_BYTES},
    {"TrustedByteArray", FORM_BYTES, .is_optional = true},
    {"FixedDoubleArray", .form = FORM_DOUBLES},
    {"PropertyArray", .form = FORM_PROPERTY_ARRAY},
    {"PropertyCell", .form = FORM_PROPERTY_CELL},
    {"DescriptorArray", .form = FORM_DESCRIPTORS},
    {"StrongDescriptorArray", .form = FORM_DESCRIPTORS},
    {"Map", .form = FORM_MAP},
    {"AllocationSite", .form = FORM_ALLOCATION_SITE},
    {"WeakCell", .form = FORM_WEAK_CELL},
    {"ScopeInfo", .form = FORM_SCOPE_INFO},
    {"SharedFunctionInfo", .form = FORM_SHARED},
    {"Script", .form = FORM_SCRIPT},
    {"BytecodeArray", .form = FORM_BYTECODE},
    {"PreparseData", .form = FORM_PREPARSE_DATA},
    {"FeedbackVector", .form = FORM_FEEDBACK_VECTOR},
    {"FeedbackVector", FORM_FEEDBACK_METADATA, .distance = -1},
    {"FeedbackVector", FORM_FILLER, .distance = 1},
    {"FeedbackVector", FORM_FILLER, .distance = 2},
    {"Code", .form = FORM_CODE},
    {"CodeDataContainer", FORM_CODE_CONTAINER, .is_optional = true},
    {"InstructionStream", FORM_INSTRUCTIONS, .is_optional = true},
    {"WeakArrayList", FORM_INTERNAL, .extra_slots = 1},
    {"SloppyArgumentsElements", FORM_INTERNAL, .extra_slots = 2},
    {"ArrayList", FORM_INTERNAL, .extra_slots = 1, .is_optional = true},
    {"ObjectBoilerplateDescription", FORM_INTERNAL, .extra_slots = 2, .is_optional = true},
    {"ScriptContextTable", FORM_INTERNAL, .extra_slots = 2, .is_optional = true},
    {"RegExpMatchInfo", FORM_INTERNAL, .extra_slots = 3, .is_optional = true},
    {"JSProxy", .form = FORM_PROXY},
    {"JSGlobalObject", .form = FORM_GLOBAL},
    {"JSBoundFunction", .form = FORM_BOUND_FUNCTION},
    {"JSArrayBuffer", .form = FORM_ARRAY_BUFFER},
    {"JSTypedArray", .form = FORM_VIEW},
    {"JSDataView", .form = FORM_VIEW},
    {"JSMap", .form = FORM_JS_MAP},
    {"JSSet", .form = FORM_JS_SET},
    {"JSWeakMap", .form = FORM_WEAK_COLLECTION},
    {"JSWeakSet", .form = FORM_WEAK_COLLECTION},
    {"JSWeakRef", .form = FORM_WEAK_REF},
    {"JSFinalizationRegistry", .form = FORM_FINALIZATION_REGISTRY},
    {"JSPromise", .form = FORM_PROMISE},
    {"JSAsyncFunctionObject", .form = FORM_GENERATOR},
    {"JSAsyncFunctionObject", FORM_GENERATOR, .distance = -1},
    {"JSAsyncGeneratorObject", .form = FORM_GENERATOR},
};

/* Returns -1 if the module does not export it. */
static int read_constant(const struct module *module, const char *name)
{
    uint64_t address = dynamic_export(module, name);
    int32_t value;
    return address && memory_read(module->memory, address, sizeof value, &value) ? value : -1;
}

/* The number of JSWeakRef is in v8dbg_type_JSWeakRef__JS_WEAK_REF_TYPE. Returns 0 without one. */
static int read_type(const struct module *module, const char *name)
{
    enum { MARGIN = 32 };
    char capitals[64], *end = capitals;
    for (const char *at = name; *at; at++) {
        if (at > name && isupper(*at) && islower(at[1]))
            *end++ = '_';
        *end++ = (char)toupper(*at);
    }
    *end = '\0';
    AUTO_FREE char *symbol = concat("v8dbg_type_", name, "__", capitals, "_TYPE", NULL);
    int type = read_constant(module, symbol);
    return type >= V8_FIRST_NONSTRING && type < V8_TYPE_COUNT - MARGIN ? type : 0;
}

static bool read_forms(const struct module *module, struct v8_layout *out)
{
    enum { CONTEXT_TYPES = 10, NATIVE_CONTEXT = 7 };
    static const uint8_t strings[8] = {FORM_STRING,        FORM_CONS_STRING, FORM_EXTERNAL_STRING,
                                       FORM_SLICED_STRING, FORM_NONE,        FORM_THIN_STRING};
    int proxy = read_type(module, "JSProxy"), function = read_type(module, "JSFunction");
    int context = read_constant(module, "v8dbg_FirstContextType");
    if (!proxy || !function || context < V8_FIRST_NONSTRING || context >= proxy)
        return false;
    for (int type = 0; type < V8_TYPE_COUNT; type++)
        out->forms[type] = type < V8_FIRST_NONSTRING ? strings[type % 8]
                           : type < proxy            ? FORM_INTERNAL
                                                     : FORM_OBJECT;
    memset(out->forms + context, FORM_CONTEXT, CONTEXT_TYPES);
    out->forms[context + NATIVE_CONTEXT] = FORM_NATIVE_CONTEXT;
    /* Classes and some built-in constructors have types of their own. V8 12 added Float16Array. */
    memset(out->forms + function, FORM_FUNCTION, out->major < 12 ? 16 : 17);
    for (size_t i = 0; i < ARRAY_SIZE(known_types); i++) {
        const struct known_type *known = &known_types[i];
        int type = read_type(module, known->name);
        if (!type && !known->is_optional)
            return false;
        if (type) {
            out->forms[type + known->distance] = (uint8_t)known->form;
            out->extra_slots[type] = known->extra_slots;
        }
    }
    return true;
}

bool v8_layout_read(const struct module *module, struct v8_layout *out)
{
    *out =
        (struct v8_layout){read_constant(module, "_ZN2v88internal7Version6major_E"),
                           read_constant(module, "_ZN2v88internal7Version6minor_E"),
                           .problem = "whymem knows only Node.js 18 (from 18.3 on), 20, 22 and 24"};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        if (versions[i].major != out->major || versions[i].minor != out->minor)
            continue;
        if (read_constant(module, "v8dbg_TaggedSize") == 4)
            out->problem = "this build compresses its pointers";
        else if (!read_forms(module, out))
            out->problem = "this build lacks V8's constants for debuggers";
        else
            out->version = &versions[i];
    }
    if (out->major == 10)
        out->code_header =
            (uint8_t)read_constant(module, "v8dbg_class_Code__instruction_start__uintptr_t");
    return out->major > 0;
}
