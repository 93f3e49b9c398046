/* A library whose constructor, which is called NAME, allocates. */
#include <stdlib.h>

#ifndef NAME
#define NAME construct
#endif

void *g_constructed;

#ifndef WHEN
#define WHEN constructor
#endif

__attribute__((WHEN, noipa)) static void NAME(void)
{
    g_constructed = malloc(1234);
}
