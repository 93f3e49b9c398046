/*
 * libunwind's remote interface, reading from the snapshot. Each frame gets a new cursor, so that
 * other methods can unwind some of the frames. libunwind's cache of rules keeps that cheap.
 */
#include <elf.h>
#include <libunwind-ptrace.h>

#include "unwind/step.h"

/* Exported by libunwind, though in none of its headers. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                                       unw_proc_info_t *out, int need_unwind_info, void *context);

enum { RULE_CACHE_ENTRIES = 4096 };

struct eh_stepper {
    void *ptrace_context;
    const struct memory *memory;
    const struct processor *processor;
    unw_addr_space_t space;
    const struct frame *frame;
    const struct registers *registers;
    bool no_rules;
};

/* libunwind-ptrace passes its own context to the accessors, so they find the stepper here. */
static _Thread_local struct eh_stepper *active;

/* The form of .eh_frame_hdr that every linker writes: a sorted table of 32-bit offsets. */
struct eh_frame_header {
    uint8_t version, frame_encoding, count_encoding, table_encoding;
    int32_t frame;
    uint32_t count;
};

static bool read_header(const struct module *module, struct eh_frame_header *header)
{
    enum { UDATA4 = 0x03, PCREL_SDATA4 = 0x1b, DATAREL_SDATA4 = 0x3b };
    return memory_read(module->memory, module->eh_frame_header.start, sizeof *header, header) &&
           header->version == 1 && header->frame_encoding == PCREL_SDATA4 &&
           header->count_encoding == UDATA4 && header->table_encoding == DATAREL_SDATA4 &&
           sizeof *header + header->count * UINT64_C(8) <= range_size(module->eh_frame_header);
}

static int search_table(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *out, int need_info)
{
    const struct module *module = active->frame->module;
    struct eh_frame_header header;
    if (!read_header(module, &header))
        return -UNW_ENOINFO;
    /*
     * If the program headers are gone from memory, libunwind-ptrace finds the table in the file. It
     * aborts on any other form of table, so the form was checked above.
     */
    if (!module->header_in_memory && !module->deleted && active->ptrace_context &&
        _UPT_find_proc_info(space, pc, out, need_info, active->ptrace_context) == 0)
        return 0;
    unw_dyn_info_t table = {
        .start_ip = module->range.start,
        .end_ip = module->range.end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = module->eh_frame_header.start,
                  .table_data = module->eh_frame_header.start + sizeof header,
                  .table_len = header.count * UINT64_C(8) / sizeof(unw_word_t)},
    };
    return UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, out, need_info, NULL);
}

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *out,
                          int need_info, void *context)
{
    (void)context;
    int status = search_table(space, pc, out, need_info);
    active->no_rules |= status < 0;
    return status;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *context)
{
    (void)space, (void)info, (void)context;
}

static int get_dynamic_list(unw_addr_space_t space, unw_word_t *out, void *context)
{
    (void)space, (void)context;
    *out = 0;
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context)
{
    (void)space, (void)context;
    return !write && memory_read_word(active->memory, address, value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context)
{
    (void)space, (void)context;
    if (write || !registers_known(active->registers, (unsigned)number))
        return -UNW_EBADREG;
    *value = (unsigned)number == active->processor->program_counter
                 ? frame_instruction(active->frame)
                 : active->registers->values[number];
    return 0;
}

struct eh_stepper *eh_stepper_create(const struct memory *memory, pid_t pid)
{
    /* libunwind is built for one processor. On arm64, 1.6 does not know the rule that says that a
     * return address is signed, and then guesses the caller without saying so. */
    const struct processor *processor = processor_of(memory);
    if (processor != processor_native() || processor->strip_signature)
        return NULL;
    unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                                 .put_unwind_info = put_unwind_info,
                                 .get_dyn_info_list_addr = get_dynamic_list,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    struct eh_stepper *stepper = xmalloc(sizeof *stepper);
    *stepper = (struct eh_stepper){.ptrace_context = pid ? _UPT_create(pid) : NULL,
                                   .memory = memory,
                                   .processor = processor,
                                   .space = unw_create_addr_space(&accessors, 0)};
    unw_set_caching_policy(stepper->space, UNW_CACHE_GLOBAL);
    unw_set_cache_size(stepper->space, RULE_CACHE_ENTRIES, 0);
    return stepper;
}

void eh_stepper_destroy(struct eh_stepper *stepper)
{
    if (!stepper)
        return;
    if (stepper->ptrace_context)
        _UPT_destroy(stepper->ptrace_context);
    unw_destroy_addr_space(stepper->space);
    free(stepper);
}

enum step eh_stepper_step(struct eh_stepper *stepper, const struct frame *frame,
                          struct registers *registers)
{
    if (!stepper)
        return STEP_NO_RULES;
    const struct processor *processor = stepper->processor;
    active = stepper;
    stepper->frame = frame;
    stepper->registers = registers;
    stepper->no_rules = false;
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, stepper->space, stepper) < 0)
        return STEP_FAILED;
    int status = unw_step(&cursor);
    /* With no rules, unw_step guesses from the frame pointer. That guess is ignored. */
    if (stepper->no_rules)
        return STEP_NO_RULES;
    unw_save_loc_t saved;
    if (status < 0 || unw_get_save_loc(&cursor, (int)processor->program_counter, &saved) < 0)
        return STEP_FAILED;
    /* unw_step also returns 0 for a zeroed stack. At the true end, no return address is saved. */
    if (status == 0 && saved.type != UNW_SLT_MEMORY)
        return STEP_END;

    struct registers caller = {0};
    for (unsigned number = 0; number < processor->register_count; number++) {
        unw_word_t value;
        if ((processor->preserved_registers >> number) & 1 &&
            unw_get_reg(&cursor, (int)number, &value) == 0)
            registers_set(&caller, number, value);
    }
    *registers = caller;
    return STEP_MOVED;
}

uint64_t eh_stepper_find_function(struct eh_stepper *stepper, const struct frame *frame)
{
    unw_proc_info_t function;
    if (!stepper)
        return 0;
    active = stepper;
    stepper->frame = frame;
    return search_table(stepper->space, frame_instruction(frame), &function, 0) == 0
               ? function.start_ip
               : 0;
}
