#include "inspector/target/trace/injection.h"

bool injection_reach_end(struct injection *injection)
{
    return injection_follow_to(injection, stub_unblocked) &&
           ptrace(PTRACE_INTERRUPT, injection->tracee->watch.tid, NULL, NULL) == 0;
}
