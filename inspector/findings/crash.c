#include "inspector/findings/crash.h"

#include <signal.h>

#include "base/units.h"
#include "inspector/findings/address.h"
#include "symbols/dynamic.h"

/* Nothing is mapped below this address. A stack's guard or an overrun is at most this wide. */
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
        uint64_t sp = thread ? thread_sp(model->snapshot, thread) : 0;
        /* The stack's range includes its guard, which a program can make as large as it likes. */
        if (thread && address - (sp - NEARBY) < 2 * NEARBY &&
            (sp < area->stack.start + 2 * NEARBY || range_contains(area->stack, address)))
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
    for (uint64_t back = 1; back <= model->snapshot->memory.page_bytes; back += 8) {
        if (heap_find(model->blocks, &cursor, address - back, &block)) {
            AUTO_FREE char *what = address_describe(model, block.range.start);
            return format_text("just past a block: %s beyond the end of the %s at 0x%" PRIx64,
                               units_of(address - block.range.end, "byte").text, what,
                               block.range.start);
        }
    }
    return NULL;
}

char *crash_describe_nearby(struct model *model, uint64_t address)
{
    const struct mapping *mapping = RANGE_FIND(&model->snapshot->mappings, address);
    bool is_writable = mapping && mapping->writable;
    /* From glibc 2.42, a stack's guard is part of its writable mapping. Only a fault shows it. */
    const struct crash *crash = &model->snapshot->crash;
    bool is_hole =
        crash->signal == SIGSEGV && crash->code == SEGV_MAPERR && crash->address == address;
    char *text = is_writable && !is_hole ? NULL : describe_overflow(model, address);
    /* A large block often lies right above another one's mapping, and is no overrun of that. */
    if (text || (!mapping && heap_was_large_block(model->heap, address)))
        return text;
    text = describe_overrun(model, address);
    const struct region *below = RANGE_FIND(
        &model->regions->list, align_down(address, model->snapshot->memory.page_bytes) - 1);
    if (!text && !is_writable && below && below->role == ROLE_ARENA && below->mapping->writable)
        return xstrdup("just past the end of a heap, as when a loop runs on beyond its block");
    return text;
}

char *crash_describe_address(struct model *model, uint64_t address)
{
    const struct mapping *mapping = RANGE_FIND(&model->snapshot->mappings, address);
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    struct free_block freed;
    if (!mapping && address < NEARBY)
        return address ? format_text("a null pointer plus %" PRIu64, address)
                       : xstrdup("a null pointer");
    if (heap_find(model->blocks, &cursor, address, &block))
        return address_describe(model, address);
    if (heap_find_free(model->blocks, address, &freed) &&
        (address >= freed.block.start || mapping->readable))
        return format_text("in a freed block: the free chunk of %s at 0x%" PRIx64,
                           units_of(range_size(freed.block), "byte").text, freed.block.start);
    char *text = crash_describe_nearby(model, address);
    if (text || mapping)
        return text ? text : address_describe(model, address);
    return xstrdup(
        heap_was_large_block(model->heap, address)
            ? "not mapped, and where a large block begins: most likely a freed block, "
              "which malloc has unmapped"
            : "not mapped: a wild pointer, or one into a large freed block, which malloc unmaps");
}

/* glibc keeps the message of a failed assertion or a malloc check for debuggers, after its size. */
static void add_abort_message(const struct model *model, string_list *clues)
{
    const struct memory *memory = &model->snapshot->memory;
    const struct module *libc = model->blocks->provider.libc;
    uint64_t variable = libc ? dynamic_export(libc, "__abort_msg") : 0,
             record = memory_word(memory, variable);
    char message[1024];
    if (record && memory_read_string(memory, record + sizeof(uint32_t), sizeof message, message))
        string_list_add(clues, "libc's last message: %.*s", (int)strcspn(message, "\n"), message);
}

void crash_find_clues(struct model *model, string_list *clues)
{
    const struct snapshot *snapshot = model->snapshot;
    const struct crash *crash = &snapshot->crash;
    const struct thread *thread = crash_thread(snapshot);
    if (crash->code <= 0 && crash->sender != snapshot->pid)
        string_list_add(clues, "Process %d sent the signal.", crash->sender);
    if (crash->signal == SIGSEGV && crash->code == SI_KERNEL)
        string_list_add(clues, "The kernel gives no address. That is usual for a pointer that is "
                               "garbage, as one read from a freed block is.");
    add_abort_message(model, clues);
    for (unsigned number = 0;
         thread && !thread->in_syscall && number < snapshot->processor->register_count; number++) {
        uint64_t value = processor_untag(snapshot->processor, thread->registers.values[number]);
        struct free_block freed;
        if (heap_find_free(model->blocks, value, &freed) && value >= freed.block.start)
            string_list_add(clues, "The register %s, 0x%" PRIx64 ", points into a freed block.",
                            snapshot->processor->register_names[number], value);
    }
    VECTOR_EACH (doubt, &model->doubts)
        if (doubt->cause == DOUBT_DAMAGE)
            string_list_add(clues, "There is %s.", doubt->warning);
}
