/*
 * Where V8 keeps things. Node.js fixes V8's version for each of its own major versions, and builds
 * it without pointer compression. The numbers of the instance types come from the v8dbg_ constants
 * that it exports for debuggers.
 */
#ifndef INSPECTOR_RUNTIME_V8_LAYOUT_H
#define INSPECTOR_RUNTIME_V8_LAYOUT_H

#include "symbols/module.h"

/* The instance types that need rules of their own. */
enum v8_form {
    FORM_NONE,     /* it is no object */
    FORM_INTERNAL, /* any other record or array of V8's own */
    FORM_FILLER,

    FORM_STRING,
    FORM_CONS_STRING,
    FORM_SLICED_STRING,
    FORM_THIN_STRING,
    FORM_EXTERNAL_STRING,
    FORM_SYMBOL,
    FORM_NUMBER,
    FORM_BIGINT,

    FORM_BYTES,
    FORM_DOUBLES,
    FORM_PROPERTY_ARRAY,
    FORM_PROPERTY_CELL,
    FORM_DESCRIPTORS,
    FORM_MAP, /* a hidden class */
    FORM_ALLOCATION_SITE,
    FORM_WEAK_CELL,
    FORM_CONTEXT,
    FORM_NATIVE_CONTEXT,

    FORM_SCOPE_INFO,
    FORM_SHARED, /* a SharedFunctionInfo, which all closures of a function have in common */
    FORM_SCRIPT,
    FORM_BYTECODE,
    FORM_PREPARSE_DATA,
    FORM_FEEDBACK_VECTOR,
    FORM_FEEDBACK_METADATA,
    FORM_CODE,
    FORM_CODE_CONTAINER,
    FORM_INSTRUCTIONS,

    /* JavaScript's objects come last. */
    FORM_PROXY,
    FORM_OBJECT,
    FORM_GLOBAL,
    FORM_FUNCTION,
    FORM_BOUND_FUNCTION,
    FORM_ARRAY_BUFFER,
    FORM_VIEW,
    FORM_JS_MAP,
    FORM_JS_SET,
    FORM_WEAK_COLLECTION,
    FORM_WEAK_REF,
    FORM_FINALIZATION_REGISTRY,
    FORM_PROMISE,
    FORM_GENERATOR,
};

/* The offsets that no version has changed. */
enum {
    V8_LENGTH = 8,
    V8_ITEMS = 16,
    V8_HASH_TABLE_ITEMS = 40,
    V8_PROPERTIES = 8,
    V8_ELEMENTS = 16,
    V8_OBJECT_HEADER = 24,
    V8_MAP_SIZE = 8,
    V8_MAP_FIRST_FIELD = 9,
    V8_MAP_TYPE = 12,
    V8_MAP_FLAGS = 14,
    V8_MAP_MORE_FLAGS = 16,
    V8_MAP_PROTOTYPE = 24,
    V8_MAP_CONSTRUCTOR = 32, /* or the previous map; a context's map has its native context */
    V8_MAP_DESCRIPTORS = 40,
    V8_CONTEXT_SCOPE = 16,
    V8_CONTEXT_PREVIOUS = 24,
    V8_CONTEXT_EXTENSION = 32,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_FIRST_LINE = 24,
    V8_SCRIPT_ID = 64,
    V8_SHARED_DATA = 8,
    V8_CELL_NAME = 8,
    V8_CELL_DETAILS = 16,
    V8_CELL_VALUE = 24,
    V8_SYMBOL_DESCRIPTION = 16,
    V8_STRING_RESOURCE = 16,
    V8_STRING_DATA = 24,
};

struct v8_page_layout {
    uint8_t flags; /* in the page itself */
    bool is_apart; /* the page's second word points at a record with the rest */
    uint8_t size, heap, start, end, allocated, owner;
    uint8_t large_bit, evacuated_bit, unregistered_bit;
};

struct v8_scope_layout {
    uint8_t flags, first_part;
    uint8_t class_type, eval_type, function_type, module_type, script_type, shadow_type;
    bool has_early_module_count, has_early_position;
};

struct v8_code_layout {
    uint8_t data, positions, size, flags, baseline_kind;
    uint8_t literals, shared, inlinings; /* indexes in the deoptimization data */
};

struct v8_version {
    int major, minor;
    int release; /* of Node.js */
    struct v8_page_layout page;
    struct v8_scope_layout scope;
    struct v8_code_layout code;
    uint8_t function_shared; /* its context follows */
    uint8_t shared_name, shared_script;
    uint8_t bytecode_positions, bytecode_pointers_end, bytecodes;
    uint8_t feedback_slots, dictionary_items, weak_context_slots, handle_state_mask;
    uint8_t buffer_length, buffer_store; /* the extension follows the store */
    uint8_t view_buffer, view_length;
    uint8_t extension_store, extension_length_shift;
    bool has_dispatch_table;
};

enum { V8_TYPE_COUNT = 4096, V8_FIRST_NONSTRING = 128 };

struct v8_layout {
    int major, minor;
    const struct v8_version *version; /* NULL if it is unknown */
    const char *problem;              /* why there is none, as a clause */
    unsigned code_header;             /* where a Code object has its instructions itself; else 0 */
    uint8_t forms[V8_TYPE_COUNT];
    uint8_t extra_slots[V8_TYPE_COUNT]; /* of an array, before those that its length counts */
};

/* Returns false if the module has no V8. */
bool v8_layout_read(const struct module *module, struct v8_layout *out);

static inline bool v8_is_string(enum v8_form form)
{
    return form >= FORM_STRING && form <= FORM_EXTERNAL_STRING;
}

#endif
