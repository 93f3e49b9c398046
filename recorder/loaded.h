/* The modules that are loaded in this process. */
#ifndef RECORDER_LOADED_H
#define RECORDER_LOADED_H

#include <link.h>

#include "recorder/system.h"

typedef struct dl_phdr_info loaded_module;

/* Finds the module for PC, which comes from this thread's stack. Takes no loader lock. */
bool loaded_find(uint64_t pc, loaded_module *out);

void loaded_begin_closing(void);
void loaded_end_closing(void);
bool loaded_is_closing(void);
void loaded_reset_after_fork(void);

/* The first program header of this type that contains ADDRESS, or NULL. 0 matches any address. */
const Elf64_Phdr *loaded_segment(const loaded_module *module, uint32_t type, uint64_t address);

/* These read an entry of the dynamic section. They return 0 if the tag is missing. */
uint64_t loaded_value(const loaded_module *module, int64_t tag);
uint64_t loaded_table(const loaded_module *module, int64_t tag);

/* The next definition of NAME after PREVIOUS, which may be NULL. A name can have many versions. */
Elf64_Sym *loaded_definition(const loaded_module *module, const char *name,
                             const Elf64_Sym *previous);

/* Returns the module's record in the log. The caller holds the log's lock. */
uint32_t loaded_intern(const loaded_module *module);

#endif
