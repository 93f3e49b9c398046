/* Applies the call frame rules that libdw has decoded. */
#include <dwarf.h>

#include "symbols/module_symbols.h"
#include "symbols/symbols.h"
#include "unwind/step.h"

enum { MAX_DEPTH = 8 };

struct evaluation {
    const struct memory *memory;
    const struct registers *registers;
    uint64_t frame_address;
    uint64_t stack[MAX_DEPTH];
    size_t depth;
};

static bool push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == MAX_DEPTH)
        return false;
    evaluation->stack[evaluation->depth++] = value;
    return true;
}

static bool push_register(struct evaluation *evaluation, uint64_t number, uint64_t offset)
{
    return number < MAX_REGISTERS && registers_known(evaluation->registers, (unsigned)number) &&
           push(evaluation, evaluation->registers->values[number] + offset);
}

/* Compilers write a base followed by offsets and loads. The rest is for PLTs and for assembly. */
static bool combine(unsigned atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

static bool apply(struct evaluation *evaluation, const Dwarf_Op *operation)
{
    unsigned atom = operation->atom;
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        return push_register(evaluation, atom - DW_OP_breg0, operation->number);
    if (atom == DW_OP_bregx || atom == DW_OP_regx)
        return push_register(evaluation, operation->number,
                             atom == DW_OP_bregx ? operation->number2 : 0);
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return push(evaluation, atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return push(evaluation, operation->number);
    if (atom == DW_OP_call_frame_cfa)
        return push(evaluation, evaluation->frame_address);
    if (!evaluation->depth)
        return false;
    uint64_t *top = &evaluation->stack[evaluation->depth - 1];
    if (atom == DW_OP_plus_uconst)
        return combine(DW_OP_plus, top, operation->number);
    if (atom == DW_OP_deref)
        return memory_read_word(evaluation->memory, *top, top);
    return atom == DW_OP_stack_value || (--evaluation->depth && combine(atom, top - 1, *top));
}

static bool evaluate(struct evaluation *evaluation, const Dwarf_Op *operations, size_t count,
                     uint64_t *value)
{
    evaluation->depth = 0;
    for (size_t i = 0; i < count; i++)
        if (!apply(evaluation, &operations[i]))
            return false;
    *value = evaluation->depth ? evaluation->stack[evaluation->depth - 1] : 0;
    return evaluation->depth;
}

static Dwarf_Frame *find_rules(const struct frame *frame)
{
    uint64_t address = frame_instruction(frame) - frame->module->bias;
    Dwarf_Frame *rules;
    if (dwarf_cfi_addrframe(symbols_unwind_table(frame->module), address, &rules) == 0)
        return rules;
    Dwarf_CFI *table = dwarf_getcfi(dwarf_file_open(frame->module));
    return dwarf_cfi_addrframe(table, address, &rules) == 0 ? rules : NULL;
}

static bool find_frame_address(Dwarf_Frame *rules, struct evaluation *evaluation)
{
    Dwarf_Op *operations;
    size_t count;
    return dwarf_frame_cfa(rules, &operations, &count) == 0 &&
           evaluate(evaluation, operations, count, &evaluation->frame_address);
}

enum rule { RULE_FAILED, RULE_UNDEFINED, RULE_SAME, RULE_VALUE, RULE_ADDRESS };

static enum rule apply_rule(Dwarf_Frame *rules, struct evaluation *evaluation, unsigned number,
                            uint64_t *result)
{
    Dwarf_Op *operations, storage[3];
    size_t count;
    if (dwarf_frame_register(rules, (int)number, storage, &operations, &count) != 0)
        return RULE_FAILED;
    if (!count)
        return operations ? RULE_UNDEFINED : RULE_SAME;
    if (!evaluate(evaluation, operations, count, result))
        return RULE_FAILED;
    unsigned last = operations[count - 1].atom;
    return last == DW_OP_stack_value || last == DW_OP_regx ? RULE_VALUE : RULE_ADDRESS;
}

/* libdw's table for x86-64 calls some preserved registers undefined, so those stay as they are. */
static enum rule restore(Dwarf_Frame *rules, struct evaluation *evaluation, unsigned number,
                         struct registers *caller)
{
    uint64_t value = 0;
    enum rule rule = apply_rule(rules, evaluation, number, &value);
    if (rule == RULE_VALUE ||
        (rule == RULE_ADDRESS && memory_read_word(evaluation->memory, value, &value)))
        registers_set(caller, number, value);
    else if (rule == RULE_FAILED || rule == RULE_ADDRESS)
        registers_forget(caller, number);
    return rule;
}

enum step step_by_rules(const struct frame *frame, struct registers *registers)
{
    AUTO_FREE Dwarf_Frame *rules = find_rules(frame);
    if (!rules)
        return STEP_NO_RULES;
    const struct memory *memory = frame->module->memory;
    const struct processor *processor = processor_of(memory);
    struct evaluation evaluation = {memory, .registers = registers};
    /* Assembly may keep its return address in another register than the link register. */
    unsigned column = (unsigned)dwarf_frame_info(rules, NULL, NULL, NULL);
    if (column >= processor->register_count || !find_frame_address(rules, &evaluation))
        return STEP_FAILED;
    struct registers caller = *registers;
    enum rule rule = restore(rules, &evaluation, column, &caller);
    if (rule == RULE_UNDEFINED || (rule == RULE_SAME && column == processor->program_counter))
        return STEP_END;
    if (!registers_known(&caller, column))
        return STEP_FAILED;
    step_return_to(memory, caller.values[column], &caller);
    for (unsigned number = 0; number < processor->register_count; number++) {
        if (!((processor->preserved_registers >> number) & 1))
            registers_forget(&caller, number);
        else if (number != processor->stack_pointer && number != processor->program_counter)
            restore(rules, &evaluation, number, &caller);
    }
    registers_set(&caller, processor->stack_pointer, evaluation.frame_address);
    *registers = caller;
    return STEP_MOVED;
}

void step_rules_correct_sp(const struct frame *frame, struct registers *registers)
{
    AUTO_FREE Dwarf_Frame *rules = find_rules(frame);
    const struct processor *processor = processor_of(frame->module->memory);
    struct evaluation evaluation = {frame->module->memory, .registers = registers};
    /* The frame pointer points at the slot where the function has saved its caller's. */
    uint64_t slot, fp = registers->values[processor->frame_pointer];
    if (rules && find_frame_address(rules, &evaluation) &&
        apply_rule(rules, &evaluation, processor->frame_pointer, &slot) == RULE_ADDRESS &&
        fp - slot < MIB)
        registers->values[processor->stack_pointer] += fp - slot;
}
