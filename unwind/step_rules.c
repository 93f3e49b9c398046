/* Applies the call frame rules that libdw has decoded. */
#include <dwarf.h>

#include "base/registers_x86_64.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"
#include "unwind/step.h"

struct evaluation {
    const struct memory *memory;
    const struct registers *registers;
    uint64_t frame_address;
};

/* Compilers write each rule as a base followed by offsets and loads, so one value is enough. */
static bool apply(const struct evaluation *evaluation, const Dwarf_Op *operation, uint64_t *value)
{
    const struct registers *registers = evaluation->registers;
    unsigned number = (unsigned)operation->number;
    uint64_t offset = operation->number2;
    if (operation->atom >= DW_OP_breg0 && operation->atom <= DW_OP_breg31) {
        number = operation->atom - DW_OP_breg0;
        offset = operation->number;
    } else if (operation->atom == DW_OP_call_frame_cfa) {
        *value = evaluation->frame_address;
        return true;
    } else if (operation->atom == DW_OP_plus_uconst) {
        *value += operation->number;
        return true;
    } else if (operation->atom == DW_OP_deref) {
        return memory_read_word(evaluation->memory, *value, value);
    } else if (operation->atom == DW_OP_regx) {
        offset = 0;
    } else if (operation->atom != DW_OP_bregx) {
        return operation->atom == DW_OP_stack_value;
    }
    if (!registers_known(registers, number))
        return false;
    *value = registers->values[number] + offset;
    return true;
}

static bool evaluate(const struct evaluation *evaluation, const Dwarf_Op *operations, size_t count,
                     uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++)
        if (!apply(evaluation, &operations[i], value))
            return false;
    return true;
}

static Dwarf_Frame *find_rules(const struct frame *frame)
{
    Dwfl_Module *handle = symbols_open(frame->module)->handle;
    uint64_t address = frame_instruction(frame) - frame->module->bias;
    Dwarf_Addr bias;
    Dwarf_Frame *rules;
    if (handle && dwarf_cfi_addrframe(dwfl_module_eh_cfi(handle, &bias), address, &rules) == 0)
        return rules;
    Dwarf_CFI *table = dwarf_getcfi(dwarf_file_open(frame->module));
    return dwarf_cfi_addrframe(table, address, &rules) == 0 ? rules : NULL;
}

enum step step_by_rules(const struct frame *frame, struct registers *registers)
{
    AUTO_FREE Dwarf_Frame *rules = find_rules(frame);
    if (!rules)
        return STEP_NO_RULES;
    struct evaluation evaluation = {frame->module->memory, registers, 0};
    Dwarf_Op *operations, storage[3];
    size_t count;
    uint64_t value;
    if (dwarf_frame_cfa(rules, &operations, &count) != 0 || !count ||
        !evaluate(&evaluation, operations, count, &value))
        return STEP_FAILED;
    evaluation.frame_address = value;

    struct registers caller = *registers;
    caller.known &= REGISTERS_PRESERVED;
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (!((REGISTERS_PRESERVED >> number) & 1) || number == REGISTER_SP)
            continue;
        if (dwarf_frame_register(rules, (int)number, storage, &operations, &count) != 0)
            return STEP_FAILED;
        if (!count && number == REGISTER_PC)
            return STEP_END;
        if (!count)
            continue;
        unsigned last = operations[count - 1].atom;
        bool is_value = last == DW_OP_stack_value || last == DW_OP_regx;
        if (evaluate(&evaluation, operations, count, &value) &&
            (is_value || memory_read_word(evaluation.memory, value, &value)))
            registers_set(&caller, number, value);
        else
            registers_forget(&caller, number);
    }
    if (!registers_known(&caller, REGISTER_PC))
        return STEP_FAILED;
    registers_set(&caller, REGISTER_SP, evaluation.frame_address);
    *registers = caller;
    return STEP_MOVED;
}
