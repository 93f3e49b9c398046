#include "recorder/java.h"

#include "recorder/log.h"
#include "symbols/hotspot/method.h"

struct hotspot java_vm;
static loaded_module library;
static bool is_ready, is_unknown;
/* The ClassLoaderData of two loaders that are never unloaded. Each is 0 until it is seen. */
static uint64_t boot_loader, class_path_loader;

void java_check_module(const loaded_module *module)
{
    if (!library.dlpi_phdr && loaded_definition(module, "gHotSpotVMStructs", NULL))
        library = *module;
}

static uint64_t find_export(const void *unused, const char *name)
{
    (void)unused;
    const Elf64_Sym *symbol = loaded_definition(&library, name, NULL);
    return symbol ? library.dlpi_addr + symbol->st_value : 0;
}

/* A preloaded recorder starts before the JVM, which runs stubs before it has an interpreter. */
static bool prepare(void)
{
    if (is_ready || is_unknown || !library.dlpi_phdr)
        return is_ready;
    is_unknown = !hotspot_init(&java_vm, &checked_memory, find_export, NULL) ||
                 hotspot_missing(&java_vm, VM_FIRST_FOR_STACKS, VM_FIRST_FOR_OBJECTS);
    is_ready = !is_unknown && java_vm.interpreter_start && java_vm.call_stub_return;
    return is_ready;
}

/* Logs the methods that are inlined at the frame. Returns the outermost method's record, or 0. */
static uint32_t name_frame(const struct hotspot_frame *frame, bool *has_no_room)
{
    static struct hotspot_source source;
    uint32_t inner = 0;
    for (struct hotspot_scope scope = frame->scope;
         hotspot_describe(&java_vm, scope.method, scope.bytecode, &source);) {
        struct recorder_managed_frame record = {log_text(source.function), log_text(source.file),
                                                (uint32_t)source.line, inner};
        inner = record.function && record.file
                    ? log_intern(RECORD_JAVA_FRAME, &record, sizeof record)
                    : 0;
        *has_no_room = !inner;
        if (!inner || !scope.outer)
            return inner;
        if (!hotspot_outer_scope(&java_vm, &frame->blob, &scope))
            break;
    }
    return 0;
}

static struct rule make_compiled(const struct hotspot_frame *frame, uint64_t return_address)
{
    const struct hotspot_blob *blob = &frame->blob;
    struct rule rule = {.signature = hotspot_read(&java_vm, blob->address, VM_COMPILED_ID) << 32 |
                                     (return_address - blob->address)};
    bool has_no_room = false;
    if (hotspot_is_deopt_handler(&java_vm, blob, return_address)) {
        rule.kind = RULE_DEOPTIMIZED;
        rule.offset = hotspot_read(&java_vm, blob->address, VM_COMPILED_ORIGINAL_PC);
        return rule;
    }
    /* At a call with no debug record, such as a GC barrier, the code may have pushed more. */
    if (!frame->is_exact || !(rule.frame = name_frame(frame, &has_no_room)))
        return (struct rule){.kind = has_no_room ? RULE_NO_ROOM : RULE_COMPILED,
                             .signature = rule.signature};
    /* A native method's wrapper pushes its arguments to take a lock, but keeps a frame pointer. */
    bool is_wrapper = strcmp(blob->name, "native nmethod") == 0;
    rule.kind = is_wrapper ? RULE_WRAPPER : RULE_COMPILED;
    rule.offset = is_wrapper ? 16 : blob->frame_bytes;
    rule.saved = 2;
    return rule;
}

bool java_make_rule(uint64_t return_address, struct rule *out)
{
    if (!prepare() || !hotspot_code_heap_at(&java_vm, return_address))
        return false;
    struct hotspot_frame frame;
    *out = (struct rule){.kind = RULE_INTERPRETED};
    if (hotspot_is_interpreter(&java_vm, return_address))
        return true;
    /* Without a stack to read, this returns only what is true of every frame at that address. */
    *out = (struct rule){.kind = RULE_CUT};
    if (!hotspot_read_frame(&java_vm, (struct hotspot_position){return_address, 0, 0}, &frame))
        return true;
    if (frame.kind == HOTSPOT_COMPILED)
        *out = make_compiled(&frame, return_address);
    else if (frame.kind == HOTSPOT_ENTRY)
        *out = (struct rule){.kind = RULE_FP, .offset = 16, .saved = 2};
    /* The frames below a deoptimization stub are being rewritten. */
    else if (frame.blob.frame_bytes && !strstr(frame.blob.name, "Deopt") &&
             !strstr(frame.blob.name, "Uncommon"))
        *out = (struct rule){.kind = RULE_SP, .offset = frame.blob.frame_bytes, .saved = 2};
    return true;
}

static uint64_t loader_of(uint64_t method)
{
    uint64_t pool = java_field(java_field(method, VM_METHOD_CONSTANT_PART), VM_CONST_METHOD_POOL);
    return java_field(java_field(pool, VM_POOL_CLASS), VM_CLASS_LOADER_DATA);
}

/*
 * Since JDK 11, ClassLoaderData holds its loader's class in a field that the tables do not list. A
 * hidden class can have its own ClassLoaderData with the same loader, which is unloaded with it.
 */
static bool is_of_class_path(uint64_t loader)
{
    if (!hotspot_has(&java_vm, VM_LOADER_IS_FOR_ONE_CLASS) ||
        hotspot_read(&java_vm, loader, VM_LOADER_IS_FOR_ONE_CLASS))
        return false;
    char name[64];
    for (uint64_t offset = 0; offset < hotspot_value(&java_vm, VM_LOADER_SIZE); offset += 8)
        if (hotspot_class_name(&java_vm, memory_word(&checked_memory, loader + offset), sizeof name,
                               name) &&
            strcmp(name, "jdk.internal.loader.ClassLoaders$AppClassLoader") == 0)
            return true;
    return false;
}

static void notice_loader(uint64_t method)
{
    if (!hotspot_has(&java_vm, VM_CLASS_LOADER_DATA))
        return;
    uint64_t loader = loader_of(method), object = hotspot_read(&java_vm, 0, VM_OBJECT_CLASS);
    STORE(boot_loader, hotspot_read(&java_vm, object, VM_CLASS_LOADER_DATA));
    if (!class_path_loader && loader != boot_loader && is_of_class_path(loader))
        STORE(class_path_loader, loader);
}

OUT_OF_LINE static struct rule make_interpreted(struct hotspot_position at, uint64_t key,
                                                uint32_t recording)
{
    struct rule rule = {.kind = RULE_NO_ROOM};
    struct hotspot_frame frame;
    bool has_no_room = false;
    if (!log_begin(recording))
        return rule;
    if (hotspot_read_frame(&java_vm, at, &frame) && frame.is_exact)
        rule.frame = name_frame(&frame, &has_no_room);
    if (rule.frame) {
        notice_loader(frame.scope.method);
        rule.kind = RULE_INTERPRETED;
        rule.signature = java_fingerprint(frame.scope.method);
        rule_cache_store(key, rule);
    } else if (!has_no_room) {
        rule.kind = RULE_CUT;
    }
    log_end();
    return rule;
}

struct rule java_interpreted_rule(struct hotspot_position at, uint32_t recording)
{
    uint64_t method = AT(uint64_t, hotspot_slot(at.fp, HOTSPOT_SLOT_METHOD));
    uint64_t bytecode = AT(uint64_t, hotspot_slot(at.fp, hotspot_bytecode_slot(&java_vm)));
    uint64_t key = (method * HASH_FACTOR + bytecode) | UINT64_C(1) << 63;
    struct rule rule;
    return rule_cache_look_up(key, &rule) && rule.signature == java_fingerprint(method)
               ? rule
               : make_interpreted(at, key, recording);
}

bool java_may_be_unloaded(uint64_t method)
{
    uint64_t boot = LOAD(boot_loader), loader = loader_of(method);
    return !boot || (loader != boot && loader != LOAD(class_path_loader));
}
