/*
 * What differs between glibc and musl, apart from `this_thread` in system.h. The library holds the
 * recorder's code twice, once with each of the two folders. So no hook has to test which C library
 * it runs on. Each copy has a constructor, and only the right one starts. They share the header and
 * the large tables.
 */
#ifndef RECORDER_LIBC_H
#define RECORDER_LIBC_H

#include <link.h>

#include "recorder/rule_cache.h"

/* The kernel keeps other mappings at least this far below the main thread's stack. */
enum { FIRST_STACK_ROOM = 100 << 20 };

/* Only musl has this. glibc's own symbols prove nothing, since gcompat adds them to musl. */
extern struct r_debug *musl_debug __asm__("_dl_debug_addr") __attribute__((weak));

/* Makes `this_thread` usable, and registers the handlers as pthread_atfork does. */
bool libc_prepare(void (*before_fork)(void), void (*in_parent)(void), void (*in_child)(void));

/* The program's own entry in the loader's list of modules. */
const struct link_map *libc_first_link(void);

/* Sets the bounds of this thread's stack in `this_thread`. */
void libc_find_stack(void);

/* Makes the rule for code that has no unwind table. The caller holds the log's lock. */
bool libc_make_rule(const struct dl_phdr_info *module, uint64_t return_address, struct rule *out);

#endif
