/* Prints the addresses of one thread's frames as libunwind-ptrace finds them, left to itself. */
#include <libunwind-ptrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    pid_t tid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    unw_cursor_t cursor;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0 ||
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0 || waitpid(tid, NULL, __WALL) != tid ||
        unw_init_remote(&cursor, unw_create_addr_space(&_UPT_accessors, 0), _UPT_create(tid)) != 0)
        return 1;
    do {
        unw_word_t pc;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        printf("%#lx\n", pc);
    } while (unw_step(&cursor) > 0);
    return 0;
}
