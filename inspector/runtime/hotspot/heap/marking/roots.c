/* What keeps Java objects alive: static fields, threads, JNI handles, frames and classes. */
#include "inspector/runtime/hotspot/heap/marking/loaders.h"
#include "inspector/runtime/hotspot/heap/marking/threads.h"
#include "inspector/runtime/hotspot/storages.h"
#include "symbols/hotspot/method.h"

enum { MAX_HANDLE_BLOCKS = 1 << 22 };

void marking_from_handle_blocks(struct marking *marking, uint64_t block, uint32_t root)
{
    enum { MAX_HANDLES = 64 };
    const struct hotspot *vm = &marking->holders->jvm->vm;
    CLEANUP(map_deinit) struct map seen = {0};
    while (block && seen.count < MAX_HANDLE_BLOCKS && map_get(&seen, block) == MAP_ABSENT) {
        map_put(&seen, block, 0);
        uint64_t first = block + hotspot_value(vm, VM_HANDLES);
        uint64_t count = MIN(hotspot_read(vm, block, VM_HANDLES_COUNT), MAX_HANDLES);
        marking_guess(marking, (struct range){first, first + 8 * count}, root);
        block = count ? hotspot_read(vm, block, VM_HANDLES_NEXT) : 0;
    }
}

/* The layout of OopStorage (since JDK 11) is not exported. One of its first words points to an
 * array of blocks. Each block has 64 slots, a bitmap, and the address of the storage. */
static void mark_storage(struct marking *marking, uint64_t storage, uint32_t root)
{
    enum { STORAGE_WORDS = 8, COUNT = 8, BLOCKS = 24, SLOTS_END = 512, OWNER = 520 };
    const struct memory *memory = marking->holders->jvm->vm.memory;
    for (uint64_t word = 0; storage && word < STORAGE_WORDS; word++) {
        uint64_t array = memory_word(memory, storage + 8 * word), block;
        uint64_t count = MIN(memory_word(memory, array + COUNT), MAX_HANDLE_BLOCKS);
        for (uint64_t i = 0; i < count && (block = memory_word(memory, array + BLOCKS + 8 * i)) &&
                             memory_word(memory, block + OWNER) == storage;
             i++)
            for (uint64_t slot = block; slot < block + SLOTS_END; slot += 8)
                marking_reach(marking, memory_word(memory, slot), root);
    }
}

static void mark_global_handles(struct marking *marking)
{
    const struct hotspot *vm = &marking->holders->jvm->vm;
    uint32_t root = marking_add_root(marking, MANAGED_HANDLE, xstrdup("JNI global references"));
    (hotspot_type_is(vm, VM_GLOBAL_HANDLES, "JNIHandleBlock*")
         ? marking_from_handle_blocks
         : mark_storage)(marking, hotspot_read(vm, 0, VM_GLOBAL_HANDLES), root);
}

static void mark_own_handles(struct marking *marking)
{
    uint32_t root = marking_add_root(marking, MANAGED_RUNTIME, xstrdup("the JVM's own references"));
    number_list storages = {0};
    storages_find_strong(marking->holders->jvm, &storages);
    VECTOR_EACH (storage, &storages)
        mark_storage(marking, *storage, root);
    VECTOR_DEINIT(&storages);
}

void marking_from_roots(struct marking *marking)
{
    marking_block_threads(marking);
    marking_loaders_begin(marking);
    marking_visit_queued(marking);
    marking_from_thread_locals(marking);
    mark_global_handles(marking);
    marking_visit_queued(marking);
    marking_loaders_reach_running(marking);
    marking_from_threads(marking);
    mark_own_handles(marking);
    marking_loaders_settle(marking, false);
}
