#include "symbols/hotspot/layout.h"

#include <string.h>

enum { MAX_NAME = 128, MAX_TABLE_ENTRIES = 1 << 14, MAX_SPELLINGS = 4 };

#define CLASS_POINTERS(field)                                                          \
    "CompressedKlassPointers::" field "|CompressedKlassPointers::_narrow_klass." field \
    "|Universe::_narrow_klass." field
#define WELL_KNOWN(name)                                                     \
    "vmClasses::_klasses[static_cast<int>(vmClassID::" name "_klass_knum)]|" \
    "SystemDictionary::_well_known_klasses[SystemDictionary::" name "_klass_knum]"

/* The newest name comes first. A '?' marks an item that some releases or collectors lack. */
static const char *const spellings[VM_ITEM_COUNT] = {
    [VM_MAJOR_VERSION] = "Abstract_VM_Version::_vm_major_version",
    [VM_RELEASE] = "?Abstract_VM_Version::_s_vm_release",
    [VM_SYMBOL_LENGTH] = "Symbol::_length",
    [VM_SYMBOL_BODY] = "Symbol::_body",
    [VM_CLASS_NAME] = "Klass::_name",

    [VM_CODE_HEAPS] = "CodeCache::_heaps|CodeCache::_heap",
    [VM_LIST_LENGTH] = "GrowableArrayBase::_len|GenericGrowableArray::_len",
    [VM_LIST_DATA] = "GrowableArray<int>::_data",
    [VM_CODE_HEAP_MEMORY] = "CodeHeap::_memory",
    [VM_CODE_HEAP_SEGMENT_MAP] = "CodeHeap::_segmap",
    [VM_CODE_HEAP_SEGMENT_SHIFT] = "CodeHeap::_log2_segment_size",
    [VM_SPACE_START] = "VirtualSpace::_low_boundary",
    [VM_SPACE_END] = "VirtualSpace::_high_boundary",
    [VM_SPACE_COMMITTED_END] = "VirtualSpace::_high",
    [VM_CODE_BLOCK_SIZE] = "sizeof HeapBlock",
    [VM_CODE_BLOCK_USED] = "HeapBlock::Header::_used",
    [VM_BLOB_NAME] = "CodeBlob::_name",
    [VM_BLOB_SIZE] = "CodeBlob::_size",
    [VM_BLOB_CODE] = "CodeBlob::_code_offset|CodeBlob::_code_begin",
    [VM_BLOB_FRAME_WORDS] = "CodeBlob::_frame_size",
    [VM_BLOB_FRAME_COMPLETE] = "CodeBlob::_frame_complete_offset",
    [VM_BLOB_DATA] = "?CodeBlob::_data_offset",
    [VM_BLOB_MUTABLE_DATA] = "?CodeBlob::_mutable_data",
    [VM_BLOB_RELOCATION_SIZE] = "?CodeBlob::_relocation_size",
    [VM_COMPILED_METHOD] = "nmethod::_method|CompiledMethod::_method",
    [VM_COMPILED_ID] = "nmethod::_compile_id",
    [VM_COMPILED_IMMUTABLE_DATA] = "?nmethod::_immutable_data",
    [VM_COMPILED_PCS] = "nmethod::_scopes_pcs_offset",
    [VM_COMPILED_DEPENDENCIES] = "?nmethod::_dependencies_offset",
    [VM_COMPILED_SCOPES] = "nmethod::_scopes_data_offset|CompiledMethod::_scopes_data_begin",
    [VM_COMPILED_METADATA] = "CodeBlob::_mutable_data|nmethod::_metadata_offset",
    [VM_COMPILED_DEOPT_HANDLER] =
        ("nmethod::_deopt_handler_entry_offset|nmethod::_deopt_handler_offset|"
         "CompiledMethod::_deopt_handler_begin|nmethod::_deoptimize_offset"),
    [VM_COMPILED_DEOPT_HANDLE_HANDLER] =
        ("?nmethod::_deopt_mh_handler_offset|CompiledMethod::_deopt_mh_handler_begin|"
         "nmethod::_deoptimize_mh_offset"),
    [VM_COMPILED_ORIGINAL_PC] = "nmethod::_orig_pc_offset",
    [VM_PC_SIZE] = "sizeof PcDesc",
    [VM_PC_OFFSET] = "PcDesc::_pc_offset",
    [VM_PC_SCOPE] = "PcDesc::_scope_decode_offset",
    [VM_INTERPRETER] = "AbstractInterpreter::_code",
    [VM_QUEUE_BUFFER] = "StubQueue::_stub_buffer",
    [VM_QUEUE_LIMIT] = "StubQueue::_buffer_limit",
    [VM_CALL_STUB_RETURN] = "StubRoutines::_call_stub_return_address",
    [VM_METHOD_CONSTANT_PART] = "Method::_constMethod",
    [VM_METHOD_ACCESS] = "Method::_access_flags",
    [VM_CONST_METHOD_SIZE] = "sizeof ConstMethod",
    [VM_CONST_METHOD_POOL] = "ConstMethod::_constants",
    [VM_CONST_METHOD_FLAGS] = "ConstMethod::_flags._flags|ConstMethod::_flags",
    [VM_CONST_METHOD_CODE_SIZE] = "ConstMethod::_code_size",
    [VM_CONST_METHOD_NAME] = "ConstMethod::_name_index",
    [VM_POOL_SIZE] = "sizeof ConstantPool",
    [VM_POOL_LENGTH] = "ConstantPool::_length",
    [VM_POOL_CLASS] = "ConstantPool::_pool_holder",
    [VM_SOURCE_FILE] =
        "ConstantPool::_source_file_name_index|InstanceKlass::_source_file_name_index",
    [VM_THREADS] = "ThreadsSMRSupport::_java_thread_list|Threads::_thread_list",
    [VM_THREADS_LENGTH] = "?ThreadsList::_length",
    [VM_THREADS_DATA] = "?ThreadsList::_threads",
    [VM_THREAD_NEXT] = "?JavaThread::_next",
    [VM_THREAD_SYSTEM_THREAD] = "Thread::_osthread|JavaThread::_osthread",
    [VM_SYSTEM_THREAD_ID] = "OSThread::_thread_id",
    [VM_SYSTEM_THREAD_POINTER] = "OSThread::_pthread_id",
    [VM_THREAD_ANCHOR] = "JavaThread::_anchor",
    [VM_ANCHOR_SP] = "JavaFrameAnchor::_last_Java_sp",
    [VM_ANCHOR_PC] = "JavaFrameAnchor::_last_Java_pc",
    [VM_ANCHOR_FP] = "JavaFrameAnchor::_last_Java_fp",
    [VM_CALL_ANCHOR] = "JavaCallWrapper::_anchor",

    [VM_FLAGS] = "JVMFlag::flags|Flag::flags",
    [VM_FLAG_COUNT] = "JVMFlag::numFlags|Flag::numFlags",
    [VM_FLAG_SIZE] = "sizeof JVMFlag|sizeof Flag",
    [VM_FLAG_NAME] = "JVMFlag::_name|Flag::_name",
    [VM_FLAG_ADDRESS] = "JVMFlag::_addr|Flag::_addr",
    [VM_HEAP] = "Universe::_collectedHeap",
    [VM_HEAP_RESERVED] = "CollectedHeap::_reserved",
    [VM_HEAP_COLLECTING] = "?CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active",
    [VM_REFERENCE_BASE] =
        "CompressedOops::_base|CompressedOops::_narrow_oop._base|Universe::_narrow_oop._base",
    [VM_REFERENCE_SHIFT] =
        "CompressedOops::_shift|CompressedOops::_narrow_oop._shift|Universe::_narrow_oop._shift",
    [VM_CLASS_BASE] = CLASS_POINTERS("_base"),
    [VM_CLASS_SHIFT] = CLASS_POINTERS("_shift"),
    [VM_HEADER_CLASS_SHIFT] = "?markWord::klass_shift",
    [VM_OBJECT_CLASS] = WELL_KNOWN("Object"),
    [VM_STRING_CLASS] = WELL_KNOWN("String"),
    [VM_CLASS_LAYOUT] = "Klass::_layout_helper",
    [VM_CLASS_SUPER] = "Klass::_super",
    [VM_CLASS_SUBCLASS] = "Klass::_subklass",
    [VM_CLASS_SIBLING] = "Klass::_next_sibling",
    [VM_CLASS_LOADER_DATA] = "Klass::_class_loader_data|InstanceKlass::_class_loader_data",
    [VM_CLASS_POOL] = "InstanceKlass::_constants",
    [VM_CLASS_METHODS] = "InstanceKlass::_methods",
    [VM_CLASS_FIELDS] = "InstanceKlass::_fieldinfo_stream|InstanceKlass::_fields",
    [VM_CLASS_FIELD_COUNT] = "?InstanceKlass::_java_fields_count",
    [VM_CONST_METHOD_WORDS] = "?ConstMethod::_constMethod_size",
    [VM_CONST_METHOD_NUMBER] = "?ConstMethod::_method_idnum",
    [VM_THREAD_STATE] = "?JavaThread::_thread_state",
    [VM_LOADER_OBJECT] = "ClassLoaderData::_class_loader",
    [VM_NEWEST_LOADER] = "?ClassLoaderDataGraph::_head",
    [VM_LOADER_NEXT] = "?ClassLoaderData::_next",
    [VM_MIRROR_CLASS_OFFSET] = "java_lang_Class::_klass_offset",
    [VM_CLASS_ARRAY] = "?InstanceKlass::_array_klasses",
    [VM_ARRAY_CLASS_ARRAY] = "?ArrayKlass::_higher_dimension",
    [VM_POOL_CACHE] = "?ConstantPool::_cache",
    [VM_RESOLVED_REFERENCES] =
        "?ConstantPoolCache::_resolved_references|ConstantPool::_resolved_references",
    [VM_CODE_BLOCK_LENGTH] = "?HeapBlock::Header::_length",
    [VM_LOADER_SIZE] = "?sizeof ClassLoaderData",
    [VM_LOADER_IS_FOR_ONE_CLASS] =
        "?ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_anonymous",
    [VM_THREAD_OBJECT] = "JavaThread::_threadObj",
    [VM_THREAD_CLASS] = "?" WELL_KNOWN("Thread"),
    [VM_CONST_METHOD_SIGNATURE] = "ConstMethod::_signature_index",
    [VM_CONST_METHOD_LOCALS] = "ConstMethod::_max_locals",
    [VM_CONST_METHOD_PARAMETER_WORDS] = "ConstMethod::_size_of_parameters",
    [VM_BLOB_OOP_MAPS] = "?CodeBlob::_oop_maps",
    [VM_OOP_MAP_SIZE] = "?sizeof ImmutableOopMap",
    [VM_OOP_TYPE_BITS] = "?OopMapValue::type_bits",
    [VM_OOP_PLAIN] = "?OopMapValue::oop_value",
    [VM_OOP_NARROW] = "?OopMapValue::narrowoop_value",
    [VM_OOP_SAVED] = "?OopMapValue::callee_saved_value",
    [VM_OOP_DERIVED] = "?OopMapValue::derived_oop_value",
    [VM_REGISTER_COUNT] = "?ConcreteRegisterImpl::number_of_registers",
    [VM_FIRST_STACK_NUMBER] = "?VMRegImpl::stack0",
    [VM_CLASS_MIRROR] = "Klass::_java_mirror",
    [VM_GLOBAL_HANDLES] = "?JNIHandles::_global_handles",
    [VM_THREAD_HANDLES] = "?JavaThread::_active_handles|Thread::_active_handles",
    [VM_HANDLES] = "?JNIHandleBlock::_handles",
    [VM_HANDLES_COUNT] = "?JNIHandleBlock::_top",
    [VM_HANDLES_NEXT] = "?JNIHandleBlock::_next",

    [VM_BARRIERS] = "?BarrierSet::_barrier_set|CollectedHeap::_barrier_set",
    [VM_BARRIERS_CARDS] = "?CardTableBarrierSet::_card_table",
    [VM_CARDS_START] = "?CardTable::_byte_map|CardTableModRefBS::_byte_map",
    [VM_CARDS_SIZE] = "?CardTable::_byte_map_size|CardTableModRefBS::_byte_map_size",
    [VM_SHENANDOAH_REGIONS] = "?ShenandoahHeap::_regions",
    [VM_SHENANDOAH_REGION_COUNT] = "?ShenandoahHeap::_num_regions",
    [VM_THREAD_BUFFER] = "?Thread::_tlab",
    [VM_BUFFER_TOP] = "?ThreadLocalAllocBuffer::_top",
    [VM_BUFFER_END] = "?ThreadLocalAllocBuffer::_end",
    [VM_SPACE_BOTTOM] = "?ContiguousSpace::_bottom|Space::_bottom",
    [VM_SPACE_TOP] = "?ContiguousSpace::_top",
    [VM_SPACE_LIMIT] = "?Space::_end",
    [VM_EPSILON_SPACE] = "?EpsilonHeap::_space",
    [VM_SERIAL_YOUNG] =
        "?SerialHeap::_young_gen|GenCollectedHeap::_young_gen|GenCollectedHeap::_gens",
    [VM_SERIAL_OLD] = "?SerialHeap::_old_gen|GenCollectedHeap::_old_gen",
    [VM_SERIAL_EDEN] = "?DefNewGeneration::_eden_space",
    [VM_SERIAL_FROM] = "?DefNewGeneration::_from_space",
    [VM_SERIAL_TO] = "?DefNewGeneration::_to_space",
    [VM_SERIAL_OLD_SPACE] =
        "?TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space",
    [VM_PARALLEL_YOUNG] = "?ParallelScavengeHeap::_young_gen",
    [VM_PARALLEL_OLD] = "?ParallelScavengeHeap::_old_gen",
    [VM_PARALLEL_EDEN] = "?PSYoungGen::_eden_space",
    [VM_PARALLEL_FROM] = "?PSYoungGen::_from_space",
    [VM_PARALLEL_TO] = "?PSYoungGen::_to_space",
    [VM_PARALLEL_OLD_SPACE] = "?PSOldGen::_object_space",
    [VM_PARALLEL_BOTTOM] = "?MutableSpace::_bottom|ImmutableSpace::_bottom",
    [VM_PARALLEL_TOP] = "?MutableSpace::_top",
    [VM_CMS_SPACE] = "?ConcurrentMarkSweepGeneration::_cmsSpace",
    [VM_CMS_LISTS] = "?CompactibleFreeListSpace::_indexedFreeList[0]",
    [VM_CMS_LIST_SIZE] = "?sizeof AdaptiveFreeList<FreeChunk>",
    [VM_CMS_LIST_WORDS] = "?AdaptiveFreeList<FreeChunk>::_size",
    [VM_CMS_NEXT] = "?FreeChunk::_next",
    [VM_CMS_TREE] = "?CompactibleFreeListSpace::_dictionary",
    [VM_CMS_TREE_WORDS] = "?AFLBinaryTreeDictionary::_total_size",
    [VM_CMS_BLOCK] = "?CompactibleFreeListSpace::_smallLinearAllocBlock",
    [VM_CMS_BLOCK_WORDS] = "?LinearAllocBlock::_word_size",
    [VM_G1_MANAGER] = "?G1CollectedHeap::_hrm",
    [VM_G1_TABLE] = "?G1HeapRegionManager::_regions|HeapRegionManager::_regions",
    [VM_G1_REGIONS] = "?G1HeapRegionTable::_base",
    [VM_G1_REGION_COUNT] = "?G1HeapRegionTable::_length",
    [VM_G1_REGION_SHIFT] = "?G1HeapRegionTable::_shift_by",
    [VM_G1_BOTTOM] = "?G1HeapRegion::_bottom|HeapRegion::_bottom|Space::_bottom",
    [VM_G1_TOP] = ("?G1HeapRegion::_top|HeapRegion::_top|"
                   "G1ContiguousSpace::_top|G1OffsetTableContigSpace::_top"),
    [VM_SHENANDOAH_BOTTOM] = "?ShenandoahHeapRegion::_bottom",
    [VM_SHENANDOAH_TOP] = "?ShenandoahHeapRegion::_top",
    [VM_SHENANDOAH_STATE] = "?ShenandoahHeapRegion::_state",
    [VM_SHENANDOAH_TRASH] = "?ShenandoahHeapRegion::_trash",

    [VM_X_GLOBALS] = "?XGlobalsForVMStructs::_instance_p|ZGlobalsForVMStructs::_instance_p",
    [VM_X_OFFSET_MASK] = ("?XGlobalsForVMStructs::_XAddressOffsetMask|"
                          "ZGlobalsForVMStructs::_ZAddressOffsetMask"),
    [VM_X_STALE_COLOURS] = ("?XGlobalsForVMStructs::_XAddressWeakBadMask|"
                            "ZGlobalsForVMStructs::_ZAddressWeakBadMask"),
    [VM_X_HEAP] = "?XCollectedHeap::_heap|ZCollectedHeap::_heap",
    [VM_X_PAGE_TABLE] = "?XHeap::_page_table|ZHeap::_page_table|ZHeap::_pagetable",
    [VM_X_PAGE_START] = "?XPage::_virtual|ZPage::_virtual",
    [VM_X_PAGE_TOP] = "?XPage::_top|ZPage::_top",
    [VM_X_FORWARDING_SIZE] = "?sizeof XForwarding|sizeof ZForwarding",
    [VM_Z_GLOBALS] = "?ZGlobalsForVMStructs::_instance_p",
    [VM_Z_OFFSET_MASK] = "?ZGlobalsForVMStructs::_ZAddressOffsetMask",
    [VM_Z_STALE_COLOURS] = "?ZGlobalsForVMStructs::_ZPointerLoadBadMask",
    [VM_Z_HEAP] = "?ZCollectedHeap::_heap",
    [VM_Z_PAGE_TABLE] = "?ZHeap::_page_table",
    [VM_Z_PAGE_START] = "?ZPage::_virtual",
    [VM_Z_PAGE_TOP] = "?ZPage::_top",
    [VM_Z_FORWARDING_SIZE] = "?sizeof ZForwarding",

    [VM_X_FORWARDINGS] = "?XHeap::_forwarding_table|ZHeap::_forwarding_table",
    [VM_Z_HEAP_SIZE] = "?sizeof ZHeap",
    [VM_Z_ALLOCATOR] = "?ZHeap::_page_allocator",
    [VM_Z_MAP] = "?ZGranuleMapForPageTable::_map|ZAddressRangeMapForPageTable::_map",
    [VM_Z_FORWARDING_START] = "?ZForwarding::_virtual",
    [VM_Z_FORWARDING_SHIFT] = "?ZForwarding::_object_alignment_shift",
    [VM_Z_FORWARDING_ENTRIES] = "?ZForwarding::_entries",
    [VM_Z_PAGE_FORWARDING] = "?ZPage::_forwarding",
    [VM_Z_FIXED_BASE] = "?ZAddressSpaceStart",
    [VM_Z_SMALL_SHIFT] = "?ZGlobalsForVMStructs::_ZObjectAlignmentSmallShift",
    [VM_Z_MEDIUM_SHIFT] = "?ZObjectAlignmentMediumShift",

    [VM_ARCHIVE_START] = "?MetaspaceObj::_shared_metaspace_base|MetaspaceObj::_aot_metaspace_base",
    [VM_ARCHIVE_END] = "?MetaspaceObj::_shared_metaspace_top|MetaspaceObj::_aot_metaspace_top",
    [VM_COUNTERS_START] = "?PerfMemory::_start",
    [VM_COUNTERS_SIZE] = "?PerfMemory::_capacity",
};

/* Names are compared by their FNV-1a hashes, so that one pass over each table finds them all. */
#define HASH_START UINT64_C(0xcbf29ce484222325)

static uint64_t hash_more(uint64_t hash, const char *text)
{
    for (; *text && *text != '|'; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

struct loader {
    struct hotspot *vm;
    hotspot_export_finder *find;
    const void *context;
    uint64_t wanted[VM_ITEM_COUNT][MAX_SPELLINGS];
};

/* The value of the exported variable whose name is "gHotSpotVM" + TABLE + WHAT. */
static uint64_t exported(const struct loader *loader, const char *table, const char *what)
{
    char name[MAX_NAME];
    stpcpy(stpcpy(stpcpy(name, "gHotSpotVM"), table), what);
    return memory_word(loader->vm->memory, loader->find(loader->context, name));
}

/* Continues HASH with the string that the word at ADDRESS points to. Returns 0 if there is none. */
static uint64_t hash_at(const struct loader *loader, uint64_t hash, uint64_t address)
{
    const struct memory *memory = loader->vm->memory;
    char text[MAX_NAME];
    uint64_t start = memory_word(memory, address);
    if (!start || !memory_read_string(memory, start, sizeof text, text))
        return 0;
    const char *bare = text;
    for (const char *space; (space = strchr(bare, ' ')) &&
                            (!strncmp(bare, "const ", 6) || !strncmp(bare, "volatile ", 9));)
        bare = space + 1;
    return hash_more(hash, bare);
}

/* Sets each item that has this name, unless the item was already found under a newer name. */
static void assign(struct loader *loader, uint64_t name, struct hotspot_entry entry)
{
    for (size_t item = 0; name && item < VM_ITEM_COUNT; item++) {
        struct hotspot_entry *known = &loader->vm->entries[item];
        for (uint8_t i = 0; i < MAX_SPELLINGS && loader->wanted[item][i]; i++) {
            entry.spelling = i + 1;
            if (loader->wanted[item][i] == name && (!known->spelling || i < known->spelling))
                *known = entry;
        }
    }
}

struct table {
    uint64_t next, stride, name_offset, left;
};

static struct table table_begin(const struct loader *loader, const char *table, const char *name)
{
    return (struct table){exported(loader, table, "s"), exported(loader, table, "EntryArrayStride"),
                          exported(loader, table, name), MAX_TABLE_ENTRIES};
}

/* The address of the next entry, or 0 at the end. The last entry has no name. */
static uint64_t table_next(const struct loader *loader, struct table *table)
{
    uint64_t entry = table->next;
    table->next += table->stride;
    return table->stride && table->left-- &&
                   memory_word(loader->vm->memory, entry + table->name_offset)
               ? entry
               : 0;
}

static bool load_fields(struct loader *loader)
{
    const struct memory *memory = loader->vm->memory;
    struct table table = table_begin(loader, "Struct", "EntryTypeNameOffset");
    uint64_t field = exported(loader, "Struct", "EntryFieldNameOffset");
    uint64_t type = exported(loader, "Struct", "EntryTypeStringOffset");
    uint64_t is_static = exported(loader, "Struct", "EntryIsStaticOffset");
    uint64_t offset = exported(loader, "Struct", "EntryOffsetOffset");
    uint64_t address = exported(loader, "Struct", "EntryAddressOffset");
    bool found = false;
    for (uint64_t at; (at = table_next(loader, &table)); found = true) {
        struct hotspot_entry entry = {.type = hash_at(loader, HASH_START, at + type),
                                      .width = sizeof(uint64_t),
                                      .is_static = (uint32_t)memory_word(memory, at + is_static)};
        entry.value = memory_word(memory, at + (entry.is_static ? address : offset));
        uint64_t owner = hash_at(loader, HASH_START, at + table.name_offset);
        assign(loader, hash_at(loader, hash_more(owner, "::"), at + field), entry);
    }
    return found;
}

/* Widths change from release to release. A type that is not listed is a pointer. */
static void load_types(struct loader *loader)
{
    struct hotspot *vm = loader->vm;
    struct table table = table_begin(loader, "Type", "EntryTypeNameOffset");
    uint64_t size_offset = exported(loader, "Type", "EntrySizeOffset");
    for (uint64_t at; (at = table_next(loader, &table));) {
        uint64_t size = memory_word(vm->memory, at + size_offset);
        uint64_t type = hash_at(loader, HASH_START, at + table.name_offset);
        assign(loader, hash_at(loader, hash_more(HASH_START, "sizeof "), at + table.name_offset),
               (struct hotspot_entry){.value = size});
        for (size_t item = 0; type && size < sizeof size && item < VM_ITEM_COUNT; item++)
            if (vm->entries[item].type == type)
                vm->entries[item].width = (uint8_t)size;
    }
}

static void load_constants(struct loader *loader, const char *name, uint64_t mask)
{
    struct table table = table_begin(loader, name, "EntryNameOffset");
    uint64_t value = exported(loader, name, "EntryValueOffset");
    for (uint64_t at; (at = table_next(loader, &table));)
        assign(loader, hash_at(loader, HASH_START, at + table.name_offset),
               (struct hotspot_entry){.value = memory_word(loader->vm->memory, at + value) & mask});
}

static void find_code(struct hotspot *vm)
{
    uint64_t heaps = hotspot_read(vm, 0, VM_CODE_HEAPS);
    uint64_t count = vm->release == 8 ? 1 : hotspot_read(vm, heaps, VM_LIST_LENGTH);
    for (uint64_t i = 0; heaps && i < count && i < HOTSPOT_MAX_CODE_HEAPS; i++) {
        uint64_t heap =
            vm->release == 8
                ? heaps
                : memory_word(vm->memory, hotspot_read(vm, heaps, VM_LIST_DATA) + 8 * i);
        uint64_t space = heap + hotspot_value(vm, VM_CODE_HEAP_MEMORY);
        vm->code_heaps[vm->code_heap_count++] = (struct hotspot_code_heap){
            heap, hotspot_read(vm, space, VM_SPACE_START), hotspot_read(vm, space, VM_SPACE_END),
            hotspot_read(vm, heap + hotspot_value(vm, VM_CODE_HEAP_SEGMENT_MAP), VM_SPACE_START),
            hotspot_read(vm, heap, VM_CODE_HEAP_SEGMENT_SHIFT) % 32};
    }
    uint64_t queue = hotspot_read(vm, 0, VM_INTERPRETER);
    vm->interpreter_start = hotspot_read(vm, queue, VM_QUEUE_BUFFER);
    vm->interpreter_end = vm->interpreter_start + hotspot_read(vm, queue, VM_QUEUE_LIMIT);
    vm->call_stub_return = hotspot_read(vm, 0, VM_CALL_STUB_RETURN);
}

bool hotspot_init(struct hotspot *vm, const struct memory *memory, hotspot_export_finder *find,
                  const void *context)
{
    *vm = (struct hotspot){.memory = memory, .elf_machine = memory_elf_machine(memory)};
    struct loader loader = {vm, find, context, {{0}}};
    for (size_t item = 0; item < VM_ITEM_COUNT; item++) {
        const char *name = spellings[item] + (spellings[item][0] == '?');
        for (size_t i = 0; name; i++, name = strchr(name, '|'), name += name != NULL)
            loader.wanted[item][i] = hash_more(HASH_START, name);
    }
    if (!load_fields(&loader))
        return false;
    load_types(&loader);
    load_constants(&loader, "IntConstant", UINT32_MAX);
    load_constants(&loader, "LongConstant", UINT64_MAX);
    /* Up to JDK 8 the VM's version differed from the JDK's, and there was only one code heap. */
    vm->release = vm->entries[VM_CODE_HEAPS].spelling == 2
                      ? 8
                      : (unsigned)hotspot_read(vm, 0, VM_MAJOR_VERSION);
    find_code(vm);
    return true;
}

const char *hotspot_missing(const struct hotspot *vm, enum hotspot_item first,
                            enum hotspot_item end)
{
    for (enum hotspot_item item = 0; item < end; item++)
        if ((item >= first || item < VM_FIRST_FOR_STACKS) && !hotspot_has(vm, item) &&
            spellings[item][0] != '?')
            return spellings[item];
    return NULL;
}

uint64_t hotspot_read(const struct hotspot *vm, uint64_t object, enum hotspot_item item)
{
    const struct hotspot_entry *entry = &vm->entries[item];
    uint64_t value = 0;
    return entry->spelling && (entry->is_static || object >= MIN_PAGE_BYTES) &&
                   memory_read(vm->memory, entry->value + (entry->is_static ? 0 : object),
                               entry->width, &value)
               ? value
               : 0;
}

uint64_t hotspot_read_address(const struct hotspot *vm, uint64_t object, enum hotspot_item item,
                              uint64_t base)
{
    uint64_t value = hotspot_read(vm, object, item);
    return vm->entries[item].width == sizeof value ? value : base + value;
}

bool hotspot_type_is(const struct hotspot *vm, enum hotspot_item item, const char *type)
{
    return vm->entries[item].type == hash_more(HASH_START, type);
}

bool hotspot_unpack(const struct hotspot *vm, uint64_t *address, uint32_t *out)
{
    enum { MAX_BYTES = 5, FIRST_CONTINUED = 192 };
    /* Since JDK 20, the encoding contains no zero bytes. */
    unsigned bias = vm->release >= 20;
    uint8_t byte = FIRST_CONTINUED;
    *out = 0;
    for (unsigned i = 0; i < MAX_BYTES && byte >= FIRST_CONTINUED; i++) {
        if (!memory_read(vm->memory, (*address)++, 1, &byte) || byte < bias)
            return false;
        *out += (byte - bias) << (6 * i);
    }
    return true;
}

uint64_t hotspot_find_flag(const struct hotspot *vm, const char *name)
{
    uint64_t flag = hotspot_read(vm, 0, VM_FLAGS), count = hotspot_read(vm, 0, VM_FLAG_COUNT);
    char text[MAX_NAME];
    size_t size = strlen(name) + 1;
    for (uint64_t i = 0; i < count && i < MAX_TABLE_ENTRIES && size <= sizeof text;
         i++, flag += hotspot_value(vm, VM_FLAG_SIZE))
        if (memory_read(vm->memory, hotspot_read(vm, flag, VM_FLAG_NAME), size, text) &&
            memcmp(text, name, size) == 0)
            return hotspot_read(vm, flag, VM_FLAG_ADDRESS);
    return 0;
}
