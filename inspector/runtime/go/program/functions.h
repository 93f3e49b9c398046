/* From an address of code to its function, line and frame, by the `pclntab`. */
#ifndef INSPECTOR_RUNTIME_GO_PROGRAM_FUNCTIONS_H
#define INSPECTOR_RUNTIME_GO_PROGRAM_FUNCTIONS_H

#include "inspector/runtime/go/program/program.h"

struct go_function {
    const struct go_module *module;
    struct range code;
    uint64_t record;
};

/* One function as the source has it, at one line. */
struct go_source {
    const char *function, *file; /* never NULL */
    int line;
    uint64_t pc; /* at which this is the innermost function */
    enum go_origin origin;
    bool is_wrapper; /* the compiler has made it */
};

/* The collector's map of pointers: COUNT bits at an address. */
struct go_bits {
    uint64_t address;
    uint32_t count;
};

enum go_frame_role {
    GO_FRAME_PLAIN,
    GO_FRAME_TOP,
    GO_FRAME_SWITCH,    /* it changes stacks, so its caller cannot be found from it */
    GO_FRAME_INTERRUPT, /* a signal handler has made up the call to it */
    GO_FRAME_SIGNAL,    /* the kernel has called it */
    GO_FRAME_CALLBACK,  /* C has called Go through it */
};

/* All that is known of one instruction. */
struct go_site {
    struct go_function function;
    enum go_frame_role role;
    uint32_t frame_bytes, argument_bytes; /* the first is without a pushed return address */
    bool has_maps;
    struct go_bits locals, arguments;
    uint64_t stack_objects;           /* the table of variables whose address is taken, or 0 */
    VECTOR(struct go_source) sources; /* the inlined ones first. There is at least one */
};

struct go_functions {
    struct go_program *program;
    VECTOR(struct go_site *) sites;
    struct map site_numbers;
    uint64_t wrapper_id;
    uint64_t steps_left; /* in the tables, whose lengths come from the target */
};

void go_functions_init(struct go_functions *functions, struct go_program *program);
void go_functions_deinit(struct go_functions *functions);

struct go_function go_function_numbered(struct go_program *program, const struct go_module *module,
                                        uint64_t number);
bool go_function_at(struct go_program *program, uint64_t pc, struct go_function *out);
/* This is quick only for the runtime's functions, which come first. */
bool go_function_named(struct go_program *program, const char *name, struct go_function *out);
/* It lives as long as the program. Type arguments are left out. */
const char *go_function_name(struct go_program *program, const struct go_function *function);

/* NULL if no Go function has this instruction. It lives as long as FUNCTIONS. */
const struct go_site *go_site_at(struct go_functions *functions, uint64_t pc);

/* The function that begins at PC, or the one that it wraps for a go statement; or NULL. */
const struct go_source *go_source_of_entry(struct go_functions *functions, uint64_t pc);

/* "main.serve (main.go:42)". The caller frees it. */
char *go_source_describe(const struct go_source *source);

#endif
