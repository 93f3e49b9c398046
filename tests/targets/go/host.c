/* A C program with a Go library in it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    void *library = count > 1 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!library)
        return 1;
    ((void (*)(void))dlsym(library, "prepare"))();
    return getchar() == EOF;
}
