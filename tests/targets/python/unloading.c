/* With -DPLUGIN, a library that ends Python in its destructor. Otherwise, a program that loads and
 * closes that library for each line, and then allocates. */
#ifdef PLUGIN
#include <Python.h>

__attribute__((constructor)) static void begin(void)
{
    Py_Initialize();
}

__attribute__((destructor)) static void end(void)
{
    PyRun_SimpleString("last = bytes(100000)");
    Py_Finalize();
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

void *volatile g_kept;

int main(int count, char **arguments)
{
    setlinebuf(stdout);
    puts("ready");
    for (char line[16]; count > 1 && fgets(line, sizeof line, stdin);) {
        dlclose(dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL));
        g_kept = malloc(100);
        puts(dlsym(RTLD_DEFAULT, "Py_Initialize") ? "still loaded" : "unloaded");
    }
}
#endif
