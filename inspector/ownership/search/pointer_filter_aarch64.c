#include "inspector/ownership/search/pointer_filter.h"

/* The plain filter compiles to code without branches, and NEON compares only two words at once. */
pointer_filter *pointer_filter_choose(void)
{
    return pointer_filter_plain;
}
