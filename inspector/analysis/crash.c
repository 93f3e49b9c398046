#include "inspector/analysis/crash.h"

#include <signal.h>

#include "base/units.h"
#include "inspector/analysis/address.h"
#include "symbols/dynamic.h"

/* Nothing is mapped below this, and a guard or an overrun is no wider. */
#define NEARBY (64 * KIB)

const struct thread *crash_thread(const struct snapshot *snapshot)
{
    VECTOR_EACH (thread, &snapshot->threads)
        if (thread->tid == snapshot->crash.tid)
            return thread;
    return NULL;
}

bool crash_has_address(const struct crash *crash)
{
    return (crash->signal == SIGSEGV || crash->signal == SIGBUS || crash->signal == SIGILL) &&
           crash->code > 0 && crash->code != SI_KERNEL;
}

static char *describe_overflow(const struct model *model, uint64_t address)
{
    VECTOR_EACH (area, &model->threads) {
        const struct thread *thread = area->thread;
        uint64_t sp = thread ? thread->registers.values[REGISTER_SP] : 0;
        if (thread && address - (sp - NEARBY) < 2 * NEARBY && sp < area->stack.start + 2 * NEARBY)
            return format_text("just below the stack of thread %d, which has %s: a stack overflow",
                               thread->tid, units_size(range_size(area->stack)).text);
    }
    return NULL;
}

/* The used block that ends nearest below ADDRESS. */
static char *describe_overrun(struct model *model, uint64_t address)
{
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    for (uint64_t back = 1; back <= PAGE_BYTES; back += 8) {
        if (heap_find(model->heap, &cursor, address - back, &block)) {
            AUTO_FREE char *what = address_describe(model, block.range.start);
            return format_text("just past a block: %s beyond the end of the %s at 0x%" PRIx64,
                               units_of(address - block.range.end, "byte").text, what,
                               block.range.start);
        }
    }
    return NULL;
}

char *crash_describe_address(struct model *model, uint64_t address)
{
    const struct mapping *mapping = RANGE_FIND(&model->snapshot->mappings, address);
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    struct range chunk;
    if (!mapping && address < NEARBY)
        return address ? format_text("a null pointer plus %" PRIu64, address)
                       : xstrdup("a null pointer");
    if (heap_find(model->heap, &cursor, address, &block))
        return address_describe(model, address);
    if (heap_find_free(model->heap, address, &chunk) &&
        (address >= chunk.start + HEAP_GRANULE || mapping->readable))
        return format_text("in a freed block: the free chunk of %s at 0x%" PRIx64,
                           units_of(range_size(chunk) - 8, "byte").text,
                           chunk.start + HEAP_GRANULE);
    char *text = mapping && mapping->writable ? NULL : describe_overflow(model, address);
    /* A large block begins 16 bytes into its mapping, which often lies right above another's. */
    if (!text && !mapping && address % PAGE_BYTES == HEAP_GRANULE)
        return xstrdup("not mapped, and where a large block begins: most likely a freed block, "
                       "which malloc has unmapped");
    if (!text)
        text = describe_overrun(model, address);
    const struct region *below =
        mapping && mapping->writable
            ? NULL
            : RANGE_FIND(&model->regions->list, align_down(address, PAGE_BYTES) - 1);
    if (!text && below && below->role == ROLE_ARENA && below->mapping->writable)
        text = xstrdup("just past the end of a heap, as when a loop runs on beyond its block");
    if (!text)
        text = address_describe(model, address);
    return text ? text
                : xstrdup("not mapped: a wild pointer, or one into a large freed block, which "
                          "malloc unmaps");
}

/* glibc keeps the message of a failed assertion or a malloc check for debuggers, after its size. */
static void add_abort_message(const struct model *model, string_list *clues)
{
    const struct memory *memory = &model->snapshot->memory;
    const struct module *libc = model->heap->allocator.libc;
    uint64_t variable = libc ? dynamic_export(libc, "__abort_msg") : 0,
             record = memory_word(memory, variable);
    char message[1024];
    if (record && memory_read_string(memory, record + sizeof(uint32_t), sizeof message, message))
        string_list_add(clues, "libc's last message: %.*s", (int)strcspn(message, "\n"), message);
}

void crash_find_clues(struct model *model, string_list *clues)
{
    static const char *const names[] = {REGISTER_NAMES};
    const struct snapshot *snapshot = model->snapshot;
    const struct crash *crash = &snapshot->crash;
    const struct thread *thread = crash_thread(snapshot);
    if (crash->code <= 0 && crash->sender != snapshot->pid)
        string_list_add(clues, "Process %d sent the signal.", crash->sender);
    if (crash->signal == SIGSEGV && crash->code == SI_KERNEL)
        string_list_add(clues, "The kernel gives no address. That is usual for a pointer that is "
                               "garbage, as one read from a freed block is.");
    add_abort_message(model, clues);
    for (unsigned number = 0; thread && !thread->in_syscall && number < REGISTER_PC; number++) {
        uint64_t value = thread->registers.values[number];
        struct range chunk;
        if (heap_find_free(model->heap, value, &chunk) && value >= chunk.start + HEAP_GRANULE)
            string_list_add(clues, "The register %s, 0x%" PRIx64 ", points into a freed block.",
                            names[number], value);
    }
}
