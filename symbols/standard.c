/* Tells the code of the languages' own libraries from the code that users write. */
#include "symbols/symbols.h"

static bool has_prefix(const char *text, const char *const *prefixes)
{
    while (text && *prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return text && *prefixes;
}

/* An inlined frame has a bare name, so its file is what shows that it is a library's. */
bool symbols_is_standard(const char *function, const char *file)
{
    static const char *const names[] = {"std::",       "__gnu_cxx::", "operator new", "alloc::",
                                        "core::",      "__rust",      "__rdl",        "__rg_",
                                        "hashbrown::", NULL};
    static const char *const folders[] = {"/rustc/", "/rust/deps/", "/usr/include/", NULL};
    return (function && has_prefix(function + strspn(function, "<&"), names)) ||
           has_prefix(file, folders) ||
           (file && (strstr(file, "/include/c++/") || strstr(file, "/rustlib/src/") ||
                     strstr(file, "/hashbrown-") || strstr(file, "/src/rustc-")));
}

bool symbols_is_standard_module(const struct module *module)
{
    static const char *const names[] = {"ld-",      "libpthread", "libstdc++", "libc++",
                                        "libgcc_s", "libm.so",    "libm-2",    "libc.musl",
                                        "libstd-",  "[vdso]",     "libwhymem", NULL};
    return module_is_libc_name(module->name) || has_prefix(module->name, names);
}
