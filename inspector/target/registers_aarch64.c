#include "base/registers_aarch64.h"
#include "inspector/target/registers.h"

extern const struct processor processor_aarch64;

/* The low words of v8 to v15 survive a call, and compilers keep pointers in them. */
enum { VECTOR_COUNT = 32, VECTOR_BYTES = 16, FIRST_PRESERVED = 8, PRESERVED_COUNT = 8 };

/* SVE makes the same registers longer. Without the flag, they follow in their short form. */
struct sve_header {
    uint32_t size, max_size;
    uint16_t vector_bytes, max_vector_bytes, flags, reserved;
};
enum { SVE_HAS_LONG_VECTORS = 1, SVE_MAX_VECTOR_BYTES = 256 };
/* The registers of SME's streaming mode have the same form. Older C libraries lack this name. */
enum { NOTE_STREAMING_SVE = 0x40b };

static void take_general(struct thread *thread, const uint8_t *general)
{
    memcpy(thread->registers.values, general, sizeof(uint64_t[REGISTER_COUNT]));
    thread->registers.known = registers_all(REGISTER_COUNT);
}

/* The preserved words come first, so that `settle` can drop the others. */
static void take_vectors(struct thread *thread, const uint8_t *vectors, size_t size, size_t each)
{
    if (each < VECTOR_BYTES || each > SVE_MAX_VECTOR_BYTES || size < VECTOR_COUNT * each)
        return;
    thread->other_words.count = 0;
    for (size_t i = FIRST_PRESERVED; i < FIRST_PRESERVED + PRESERVED_COUNT; i++)
        VECTOR_PUSH(&thread->other_words, load_word(vectors + i * each));
    for (size_t at = 0; !thread->in_syscall && at + 8 <= VECTOR_COUNT * each; at += 8) {
        bool is_taken = at % each == 0 && at / each - FIRST_PRESERVED < PRESERVED_COUNT;
        if (!is_taken && load_word(vectors + at))
            VECTOR_PUSH(&thread->other_words, load_word(vectors + at));
    }
}

static void take_set(struct thread *thread, uint32_t type, struct file_image set)
{
    struct sve_header sve;
    if (type == NT_ARM_TLS && set.size >= 8) {
        thread->thread_pointer = load_word(set.bytes);
    } else if (type == NT_PRFPREG) {
        take_vectors(thread, set.bytes, set.size, VECTOR_BYTES);
    } else if ((type == NT_ARM_SVE || type == NOTE_STREAMING_SVE) && set.size >= sizeof sve) {
        memcpy(&sve, set.bytes, sizeof sve);
        if (sve.size > sizeof sve)
            take_vectors(thread, set.bytes + sizeof sve, set.size - sizeof sve,
                         sve.flags & SVE_HAS_LONG_VECTORS ? sve.vector_bytes : VECTOR_BYTES);
    }
}

static bool is_syscall_at(const struct memory *memory, uint64_t address)
{
    uint32_t code;
    return memory_read(memory, address, sizeof code, &code) && code == INSTRUCTION_SVC;
}

/* Before a thread stops, the kernel forgets its call, and moves the pc back if it will restart. */
static void settle(const struct memory *memory, struct thread *thread)
{
    uint64_t pc = thread->registers.values[REGISTER_PC];
    thread->in_syscall = is_syscall_at(memory, pc) || is_syscall_at(memory, pc - 4);
    if (thread->in_syscall)
        thread->other_words.count = MIN(thread->other_words.count, PRESERVED_COUNT);
}

static void give_general(const struct thread *thread, uint64_t *general)
{
    memcpy(general, thread->registers.values, sizeof(uint64_t[REGISTER_COUNT]));
}

static void give_sets(const struct snapshot *snapshot, const struct thread *thread,
                      register_set_writer *put, void *context)
{
    enum { HAS_POINTER_AUTHENTICATION = 1 << 30, TOP_SIGNATURE_BIT = 54 };
    put(context, NT_ARM_TLS, &thread->thread_pointer, sizeof thread->thread_pointer);
    if (!(snapshot_auxiliary(snapshot, AT_HWCAP) & HAS_POINTER_AUTHENTICATION) ||
        !snapshot->mappings.count)
        return;
    /* A signature has only bits that are above every address. */
    uint64_t highest = snapshot->mappings.items[snapshot->mappings.count - 1].range.end - 1;
    uint64_t mask =
        (UINT64_MAX >> (63 - TOP_SIGNATURE_BIT)) & ~(UINT64_MAX >> __builtin_clzll(highest));
    put(context, NT_ARM_PAC_MASK, (uint64_t[]){mask, mask}, 2 * sizeof mask);
}

const struct register_form register_form_aarch64 = {
    .processor = &processor_aarch64,
    .general_bytes = sizeof(uint64_t[REGISTER_COUNT + 1]), /* the flags come last */
    .sets = {{NT_ARM_TLS, sizeof(uint64_t), true},
             {NT_PRFPREG, (size_t)VECTOR_COUNT *VECTOR_BYTES, true},
             {NT_ARM_SVE, sizeof(struct sve_header) + (size_t)VECTOR_COUNT *SVE_MAX_VECTOR_BYTES,
              false}},
    .take_general = take_general,
    .take_set = take_set,
    .settle = settle,
    .give_general = give_general,
    .give_sets = give_sets,
};
