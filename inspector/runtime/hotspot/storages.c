#include "inspector/runtime/hotspot/storages.h"

enum { NEIGHBOURS = 8, STORAGE_WORDS = 24 };

/* One of a storage's first words points at its name. */
static bool is_strong(const struct memory *memory, uint64_t storage)
{
    static const char *const names[] = {"VM Global", "Thread OopStorage", "JVMTI OopStorage"};
    for (uint64_t word = 0; storage && word < STORAGE_WORDS; word++) {
        char name[32] = "";
        memory_read_string(memory, memory_word(memory, storage + 8 * word), sizeof name, name);
        for (size_t i = 0; i < ARRAY_SIZE(names); i++)
            if (strcmp(name, names[i]) == 0)
                return true;
        if (strstr(name, "Weak") || strstr(name, "weak"))
            break;
    }
    return false;
}

/* The table of all storages is not exported. It is a global array, and JNI's storage is in it. */
void storages_find_strong(const struct jvm *jvm, number_list *out)
{
    const struct memory *memory = jvm->vm.memory;
    uint64_t known = jvm->vm.release > 11 ? hotspot_read(&jvm->vm, 0, VM_GLOBAL_HANDLES) : 0;
    struct cursor cursor = {.snapshot = jvm->snapshot};
    VECTOR_EACH (segment, &jvm->base.module->segments) {
        struct range rest = known && segment->writable ? segment->range : (struct range){0};
        for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);) {
            for (uint64_t i = 0; word == known && i <= UINT64_C(2) * NEIGHBOURS; i++) {
                uint64_t storage = memory_word(memory, at + 8 * i - UINT64_C(8) * NEIGHBOURS);
                if (is_strong(memory, storage))
                    VECTOR_PUSH(out, storage);
            }
        }
    }
}
