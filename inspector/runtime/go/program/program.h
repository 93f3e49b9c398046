/* The tables that Go's linker puts into every program, and that strip leaves alone. */
#ifndef INSPECTOR_RUNTIME_GO_PROGRAM_PROGRAM_H
#define INSPECTOR_RUNTIME_GO_PROGRAM_PROGRAM_H

#include "base/names.h"
#include "inspector/runtime/tracing/reader.h"

enum { GO_OLDEST_RELEASE = 19, GO_NEWEST_RELEASE = 26 };

/* Globals that may have pointers. The mask has a bit for each word. */
struct go_data {
    struct range range;
    uint64_t mask;
};

/* The runtime's `moduledata`. A program has one, and each plugin another. */
struct go_module {
    struct module *module;
    struct range text, types, plain_data, plain_bss;
    struct go_data data[2]; /* initialized, and zeroed */
    uint64_t names, units, files, values, records, function_table, function_count;
    uint64_t constants, function_data, type_links, type_link_count;
};

/* Who has written a function or a variable. */
enum go_origin { GO_PROGRAM, GO_LIBRARY, GO_STANDARD, GO_RUNTIME };

struct go_program {
    struct reader reader;
    struct module *module;
    char version[64];  /* "go1.22.3" */
    unsigned release;  /* 22 */
    char *module_path; /* of the main module; may be empty */
    bool has_link_register;
    VECTOR(struct go_module) modules;
    struct names texts;
};

/* Finds the module that Go has built, and its version. The program must be zeroed. */
bool go_program_detect(struct go_program *program, const struct snapshot *snapshot);
/* Returns false if the tables are not in the snapshot, or are not as expected. */
bool go_program_read_modules(struct go_program *program);
void go_program_deinit(struct go_program *program);

static inline uint64_t go_word(struct go_program *program, uint64_t address)
{
    return reader_word(&program->reader, address);
}

static inline uint64_t go_number(struct go_program *program, uint64_t address, size_t size)
{
    return reader_number(&program->reader, address, size);
}

static inline bool go_bit(struct go_program *program, uint64_t bitmap, uint64_t bit)
{
    return go_number(program, bitmap + bit / 8, 1) >> bit % 8 & 1;
}

/* Reads a number with seven bits to a byte, and moves *ADDRESS past it. */
uint32_t go_read_varint(struct go_program *program, uint64_t *address);

/* The caller frees it. It is empty if it cannot be read, and cut if it is very long. */
char *go_read_text(struct go_program *program, uint64_t address, uint64_t length);

/* These return NULL if no module has the address in that part. */
const struct go_module *go_module_of_code(const struct go_program *program, uint64_t address);
const struct go_module *go_module_of_type(const struct go_program *program, uint64_t address);

/* NAME begins with the path of its package. */
bool go_is_standard(const char *name);
enum go_origin go_origin_of(const struct go_program *program, const char *name);

/* Calls MATCHES for each word of the runtime's zeroed globals that is not 0. Returns the address of
 * the first for which it returns true, or 0. */
uint64_t go_find_global(struct go_program *program,
                        bool (*matches)(void *context, uint64_t address, uint64_t value),
                        void *context);

#endif
