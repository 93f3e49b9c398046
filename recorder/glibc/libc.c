#include "recorder/libc.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "recorder/control.h"

/* Every symbol that only glibc has is weak, so that the library also loads with musl. */
#pragma weak _r_debug
extern void *first_stack_end __asm__("__libc_stack_end") __attribute__((weak));
extern const char *gnu_get_libc_version(void) __attribute__((weak));
/* pthread_atfork is not in libc.so. */
extern int register_fork_handlers(void (*)(void), void (*)(void), void (*)(void),
                                  void *) __asm__("__register_atfork") __attribute__((weak));

/* The inspector finds the header in the file by its magic, inverted until this copy is active. The
 * code for musl uses it too. */
struct recorder_header header
    __attribute__((aligned(PAGE_BYTES))) = {~RECORDER_MAGIC, .version = RECORDER_VERSION};
__thread struct thread_state this_thread;

bool libc_prepare(void (*before_fork)(void), void (*in_parent)(void), void (*in_child)(void))
{
    /* Before glibc 2.27, pthread_self gives 0 until libpthread has started. */
    uint64_t pointer = (uintptr_t)__builtin_thread_pointer();
    if (IS_RECORD_BELOW_POINTER)
        system_record_bytes = pthread_self() ? pointer - pthread_self() : OLD_GLIBC_RECORD_BYTES;
    register_fork_handlers(before_fork, in_parent, in_child, NULL);
    return true;
}

const struct link_map *libc_first_link(void)
{
    return _r_debug.r_map;
}

/* glibc's struct pthread is at the top of the stack. It holds the stack's start, then its size. */
OUT_OF_LINE void libc_find_stack(void)
{
    uint64_t thread = system_thread(), bytes = IS_RECORD_BELOW_POINTER ? system_record_bytes : 2048;
    const uint64_t *words = &AT(uint64_t, thread);
    for (size_t i = GLIBC_LEAST_STACK_OFFSET / 8; i < bytes / 8; i++) {
        uint64_t start = words[i], size = words[i + 1];
        if (start >= PAGE_BYTES && start < thread && size < start && size >= 2 * PAGE_BYTES &&
            start + size - thread - 1 < MAX_ABOVE_GLIBC_RECORD) {
            this_thread.stack_start = start;
            this_thread.stack_end = thread;
            return;
        }
    }
    this_thread.stack_end = (uintptr_t)first_stack_end + 16;
    this_thread.stack_start = this_thread.stack_end - FIRST_STACK_ROOM;
}

/* All of glibc has unwind tables, except the program's entry point in older releases for arm64. */
bool libc_make_rule(const struct dl_phdr_info *module, uint64_t return_address, struct rule *out)
{
    enum { ENTRY_BYTES = 64 };
    (void)module;
    if (return_address - getauxval(AT_ENTRY) > ENTRY_BYTES)
        return false;
    *out = (struct rule){.kind = RULE_FIRST};
    return true;
}

/* This runs first, even before libc's constructor, so it takes the environment as an argument. */
__attribute__((constructor)) static void initialize(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments;
    if (!&musl_debug && gnu_get_libc_version && register_fork_handlers)
        control_initialize(environment);
}
