/*
 * HotSpot's description of itself: the tables of fields, types and constants that it exports.
 * Nothing in this folder allocates, so that it can also run inside the target.
 */
#ifndef SYMBOLS_HOTSPOT_LAYOUT_H
#define SYMBOLS_HOTSPOT_LAYOUT_H

#include "base/memory.h"

/* The items that are looked up in those tables. layout.c lists their names in each release. */
enum hotspot_item {
    VM_MAJOR_VERSION,
    VM_RELEASE,
    VM_SYMBOL_LENGTH,
    VM_SYMBOL_BODY,
    VM_CLASS_NAME,

    VM_FIRST_FOR_STACKS,
    VM_CODE_HEAPS = VM_FIRST_FOR_STACKS,
    VM_LIST_LENGTH,
    VM_LIST_DATA,
    VM_CODE_HEAP_MEMORY,
    VM_CODE_HEAP_SEGMENT_MAP,
    VM_CODE_HEAP_SEGMENT_SHIFT,
    VM_SPACE_START,
    VM_SPACE_END,
    VM_SPACE_COMMITTED_END,
    VM_CODE_BLOCK_SIZE,
    VM_CODE_BLOCK_USED,
    VM_BLOB_NAME,
    VM_BLOB_SIZE,
    VM_BLOB_CODE,
    VM_BLOB_FRAME_WORDS,
    VM_BLOB_FRAME_COMPLETE,
    VM_BLOB_DATA,
    VM_BLOB_MUTABLE_DATA,
    VM_BLOB_RELOCATION_SIZE,
    VM_COMPILED_METHOD,
    VM_COMPILED_ID,
    VM_COMPILED_IMMUTABLE_DATA,
    VM_COMPILED_PCS,
    VM_COMPILED_DEPENDENCIES,
    VM_COMPILED_SCOPES,
    VM_COMPILED_METADATA,
    VM_COMPILED_DEOPT_HANDLER,
    VM_COMPILED_DEOPT_HANDLE_HANDLER,
    VM_COMPILED_ORIGINAL_PC,
    VM_PC_SIZE,
    VM_PC_OFFSET,
    VM_PC_SCOPE,
    VM_INTERPRETER,
    VM_QUEUE_BUFFER,
    VM_QUEUE_LIMIT,
    VM_CALL_STUB_RETURN,
    VM_METHOD_CONSTANT_PART,
    VM_METHOD_ACCESS,
    VM_CONST_METHOD_SIZE,
    VM_CONST_METHOD_POOL,
    VM_CONST_METHOD_FLAGS,
    VM_CONST_METHOD_CODE_SIZE,
    VM_CONST_METHOD_NAME,
    VM_POOL_SIZE,
    VM_POOL_LENGTH,
    VM_POOL_CLASS,
    VM_SOURCE_FILE,
    VM_THREADS,
    VM_THREADS_LENGTH,
    VM_THREADS_DATA,
    VM_THREAD_NEXT,
    VM_THREAD_SYSTEM_THREAD,
    VM_SYSTEM_THREAD_ID,
    VM_SYSTEM_THREAD_POINTER,
    VM_THREAD_ANCHOR,
    VM_ANCHOR_SP,
    VM_ANCHOR_PC,
    VM_ANCHOR_FP,
    VM_CALL_ANCHOR,

    VM_FIRST_FOR_OBJECTS,
    VM_FLAGS = VM_FIRST_FOR_OBJECTS,
    VM_FLAG_COUNT,
    VM_FLAG_SIZE,
    VM_FLAG_NAME,
    VM_FLAG_ADDRESS,
    VM_HEAP,
    VM_HEAP_RESERVED,
    VM_HEAP_COLLECTING,
    VM_REFERENCE_BASE,
    VM_REFERENCE_SHIFT,
    VM_CLASS_BASE,
    VM_CLASS_SHIFT,
    VM_HEADER_CLASS_SHIFT,
    VM_OBJECT_CLASS,
    VM_STRING_CLASS,
    VM_CLASS_LAYOUT,
    VM_CLASS_SUPER,
    VM_CLASS_SUBCLASS,
    VM_CLASS_SIBLING,
    VM_CLASS_LOADER_DATA,
    VM_CLASS_POOL,
    VM_CLASS_METHODS,
    VM_CLASS_FIELDS,
    VM_CLASS_FIELD_COUNT,
    VM_CONST_METHOD_WORDS,
    VM_CONST_METHOD_NUMBER,
    VM_THREAD_STATE,
    VM_LOADER_OBJECT,
    VM_NEWEST_LOADER,
    VM_LOADER_NEXT,
    VM_MIRROR_CLASS_OFFSET,
    VM_CLASS_ARRAY,
    VM_ARRAY_CLASS_ARRAY,
    VM_POOL_CACHE,
    VM_RESOLVED_REFERENCES,
    VM_CODE_BLOCK_LENGTH,
    VM_LOADER_SIZE,
    VM_LOADER_IS_FOR_ONE_CLASS,
    VM_THREAD_OBJECT,
    VM_THREAD_CLASS,
    VM_CONST_METHOD_SIGNATURE,
    VM_CONST_METHOD_LOCALS,
    VM_CONST_METHOD_PARAMETER_WORDS,
    VM_BLOB_OOP_MAPS,
    VM_OOP_MAP_SIZE,
    VM_OOP_TYPE_BITS,
    VM_OOP_PLAIN,
    VM_OOP_NARROW,
    VM_OOP_SAVED,
    VM_OOP_DERIVED,
    VM_REGISTER_COUNT,
    VM_FIRST_STACK_NUMBER,
    VM_CLASS_MIRROR,
    VM_GLOBAL_HANDLES,
    VM_THREAD_HANDLES,
    VM_HANDLES,
    VM_HANDLES_COUNT,
    VM_HANDLES_NEXT,

    VM_FIRST_FOR_REGIONS,
    VM_BARRIERS = VM_FIRST_FOR_REGIONS,
    VM_BARRIERS_CARDS,
    VM_CARDS_START,
    VM_CARDS_SIZE,
    VM_SHENANDOAH_REGIONS,
    VM_SHENANDOAH_REGION_COUNT,
    VM_THREAD_BUFFER,
    VM_BUFFER_TOP,
    VM_BUFFER_END,
    VM_SPACE_BOTTOM,
    VM_SPACE_TOP,
    VM_SPACE_LIMIT,
    VM_EPSILON_SPACE,
    VM_SERIAL_YOUNG,
    VM_SERIAL_OLD,
    VM_SERIAL_EDEN,
    VM_SERIAL_FROM,
    VM_SERIAL_TO,
    VM_SERIAL_OLD_SPACE,
    VM_PARALLEL_YOUNG,
    VM_PARALLEL_OLD,
    VM_PARALLEL_EDEN,
    VM_PARALLEL_FROM,
    VM_PARALLEL_TO,
    VM_PARALLEL_OLD_SPACE,
    VM_PARALLEL_BOTTOM,
    VM_PARALLEL_TOP,
    VM_CMS_SPACE,
    VM_CMS_LISTS,
    VM_CMS_LIST_SIZE,
    VM_CMS_LIST_WORDS,
    VM_CMS_NEXT,
    VM_CMS_TREE,
    VM_CMS_TREE_WORDS,
    VM_CMS_BLOCK,
    VM_CMS_BLOCK_WORDS,
    VM_G1_MANAGER,
    VM_G1_TABLE,
    VM_G1_REGIONS,
    VM_G1_REGION_COUNT,
    VM_G1_REGION_SHIFT,
    VM_G1_BOTTOM,
    VM_G1_TOP,
    VM_SHENANDOAH_BOTTOM,
    VM_SHENANDOAH_TOP,
    VM_SHENANDOAH_STATE,
    VM_SHENANDOAH_TRASH,

    /* X is non-generational ZGC, as JDK 21 calls it. These two runs must have the same order. */
    VM_X_GLOBALS,
    VM_X_OFFSET_MASK,
    VM_X_STALE_COLOURS,
    VM_X_HEAP,
    VM_X_PAGE_TABLE,
    VM_X_PAGE_START,
    VM_X_PAGE_TOP,
    VM_X_FORWARDING_SIZE,
    VM_Z_GLOBALS,
    VM_Z_OFFSET_MASK,
    VM_Z_STALE_COLOURS,
    VM_Z_HEAP,
    VM_Z_PAGE_TABLE,
    VM_Z_PAGE_START,
    VM_Z_PAGE_TOP,
    VM_Z_FORWARDING_SIZE,

    VM_X_FORWARDINGS,
    VM_Z_HEAP_SIZE,
    VM_Z_ALLOCATOR,
    VM_Z_MAP,
    VM_Z_FORWARDING_START,
    VM_Z_FORWARDING_SHIFT,
    VM_Z_FORWARDING_ENTRIES,
    VM_Z_PAGE_FORWARDING,
    VM_Z_FIXED_BASE,
    VM_Z_SMALL_SHIFT,
    VM_Z_MEDIUM_SHIFT,

    VM_ARCHIVE_START,
    VM_ARCHIVE_END,
    VM_COUNTERS_START,
    VM_COUNTERS_SIZE,
    VM_ITEM_COUNT
};

enum { HOTSPOT_MAX_CODE_HEAPS = 4 };

struct hotspot_code_heap {
    uint64_t address;     /* of HotSpot's CodeHeap object */
    uint64_t start, end;  /* as reserved */
    uint64_t segment_map; /* one byte per segment: how far to step back toward its block's start */
    unsigned segment_shift;
};

struct hotspot {
    const struct memory *memory;
    struct hotspot_entry {
        uint64_t value; /* a field's offset or address, a type's size, or a constant */
        uint64_t type;  /* the hash of a field's type's name */
        uint8_t width;
        uint8_t spelling; /* which of its names this JVM uses, from 1; 0 if it is missing */
        bool is_static;
    } entries[VM_ITEM_COUNT];
    unsigned release; /* 8, 11, 17 ... */
    uint16_t elf_machine;

    /* A JVM sets these up once, early during startup. */
    struct hotspot_code_heap code_heaps[HOTSPOT_MAX_CODE_HEAPS];
    unsigned code_heap_count;
    uint64_t interpreter_start, interpreter_end, call_stub_return;
};

/* The address at which libjvm.so exports NAME, or 0. */
typedef uint64_t hotspot_export_finder(const void *context, const char *name);

/* Returns false if the JVM has no tables, or has not set them up yet. */
bool hotspot_init(struct hotspot *vm, const struct memory *memory, hotspot_export_finder *find,
                  const void *context);

/* The names, joined by '|', of the first required item in [FIRST, END) that this JVM lacks. */
const char *hotspot_missing(const struct hotspot *vm, enum hotspot_item first,
                            enum hotspot_item end);

static inline bool hotspot_has(const struct hotspot *vm, enum hotspot_item item)
{
    return vm->entries[item].spelling;
}

/* A size, a constant or an offset. */
static inline uint64_t hotspot_value(const struct hotspot *vm, enum hotspot_item item)
{
    return vm->entries[item].value;
}

/* Reads a field of OBJECT, or a static field, as unsigned. 0 if it is missing or unreadable. */
uint64_t hotspot_read(const struct hotspot *vm, uint64_t object, enum hotspot_item item);

/* Reads an address. Some releases store it as a pointer, and others as an offset from BASE. */
uint64_t hotspot_read_address(const struct hotspot *vm, uint64_t object, enum hotspot_item item,
                              uint64_t base);

bool hotspot_type_is(const struct hotspot *vm, enum hotspot_item item, const char *type);

/* Reads a number in HotSpot's variable-length encoding at *ADDRESS, and advances *ADDRESS. */
bool hotspot_unpack(const struct hotspot *vm, uint64_t *address, uint32_t *out);

/* The address of the value of a -XX flag, or 0 if this JVM has no such flag. */
uint64_t hotspot_find_flag(const struct hotspot *vm, const char *name);

#endif
