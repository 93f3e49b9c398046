/* Decodes V8's tables from a place in a function's code to a place in its source. */
#ifndef INSPECTOR_RUNTIME_V8_POSITIONS_H
#define INSPECTOR_RUNTIME_V8_POSITIONS_H

#include "inspector/runtime/v8/vm.h"

/* Each is -1 if there is none. */
struct v8_position {
    int32_t in_script, inlining;
};

struct v8_position v8_position_decode(uint64_t packed);

/* OFFSET is in the bytecode or machine code that TABLE is for. It is -1 at a function's entry. */
struct v8_position v8_position_at(struct v8 *vm, uint64_t table, int64_t offset);

/* The offset of the bytecode that baseline code runs at PC_OFFSET, or less than -1 if unknown. */
int64_t v8_baseline_offset(struct v8 *vm, uint64_t table, uint64_t bytecode, uint64_t pc_offset);

#endif
