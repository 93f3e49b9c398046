/* The modules that the loader has in this process. */
#ifndef RECORDER_LOADED_H
#define RECORDER_LOADED_H

#include <link.h>

#include "recorder/system.h"

typedef struct dl_phdr_info loaded_module;

/* The module with the code at PC, which is on this thread's stack. It takes no lock of the
 * loader's. */
bool loaded_find(uint64_t pc, loaded_module *out);

/* Around each dlclose. */
void loaded_begin_closing(void);
void loaded_end_closing(void);
void loaded_reset_after_fork(void);

/* The first program header of this type that has ADDRESS, or any address if that is 0; or NULL. */
const Elf64_Phdr *loaded_segment(const loaded_module *module, uint32_t type, uint64_t address);

/* From its dynamic section; 0 if the tag is not there. */
uint64_t loaded_value(const loaded_module *module, int64_t tag);
uint64_t loaded_table(const loaded_module *module, int64_t tag);

/* Its next definition of NAME after PREVIOUS, which may be NULL. A name can have several versions.
 */
Elf64_Sym *loaded_definition(const loaded_module *module, const char *name,
                             const Elf64_Sym *previous);

/* Its record in the log, whose lock the caller holds. */
uint32_t loaded_intern(const loaded_module *module);

#endif
