/* The addresses that the machine code names. They tell what a stripped program's globals are. */
#ifndef INSPECTOR_RUNTIME_GO_PROGRAM_REFERENCES_H
#define INSPECTOR_RUNTIME_GO_PROGRAM_REFERENCES_H

#include "inspector/runtime/go/program/functions.h"

enum go_access { GO_TAKES_ADDRESS, GO_READS, GO_WRITES };

struct go_reference {
    uint64_t pc, target;
    enum go_access access;
};

typedef VECTOR(struct go_reference) go_reference_list;

/* Replaces the contents of OUT with the function's references into its module, in their order. */
void go_references_find(struct go_program *program, const struct go_function *function,
                        go_reference_list *out);

#endif
