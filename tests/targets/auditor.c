/* A library for LD_AUDIT. It calls libc, so the loader gives it a copy of its own. */
#include <unistd.h>

unsigned la_version(unsigned version)
{
    return getpid() ? version : 0;
}
