#include "symbols/demangle.h"

#include "base/common.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* Back references let a short name expand without limit, so the demangler is stopped here. */
enum { MAX_NAME = 4096 };

struct output {
    char text[MAX_NAME];
    size_t length;
    jmp_buf full;
};

static void append(const char *text, size_t length, void *argument)
{
    struct output *output = argument;
    size_t room = sizeof output->text - sizeof "..." - output->length;
    memcpy(output->text + output->length, text, MIN(length, room));
    output->length += MIN(length, room);
    if (length > room)
        longjmp(output->full, 1);
}

typedef int demangler(const char *name, int options, demangle_callbackref callback, void *argument);

static bool fill(struct output *output, demangler *demangle, const char *name, int options)
{
    if (setjmp(output->full)) {
        memcpy(output->text + output->length, "...", sizeof "...");
        return true;
    }
    return demangle(name, options, append, output);
}

/* Removes tags like "[abi:cxx11]", which std::string adds to many names and nobody types. */
static char *without_tags(char *text)
{
    for (char *tag, *end; (tag = strstr(text, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
    return text;
}

static char *run(demangler *demangle, const char *name, int options)
{
    AUTO_FREE struct output *output = xcalloc(1, sizeof *output);
    return fill(output, demangle, name, options) ? xstrdup(without_tags(output->text)) : NULL;
}

static void cut_suffix(char *name)
{
    static const char *const suffixes[] = {".cold",  ".part.",     ".isra.", ".constprop.",
                                           ".llvm.", ".lto_priv.", "@"};
    /* Rust's older scheme writes "::" as "..", and ends each name with 17h, a hash and E. */
    char *from = name;
    for (char *hash = name; starts_with(name, "_ZN") && (hash = strstr(hash + 1, "17h"));)
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            from = hash;
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        char *found = strstr(from, suffixes[i]);
        if (found && found != name)
            *found = '\0';
    }
}

char *demangle_symbol(const char *name)
{
    AUTO_FREE char *bare = xstrdup(name);
    cut_suffix(bare);
    /* Rust's older scheme is also valid C++ mangling, so Rust is tried first. */
    char *text = run(rust_demangle_callback, bare, DMGL_ANSI);
    if (!text)
        text = run(cplus_demangle_v3_callback, bare, DMGL_ANSI);
    return text ? text : xstrdup(bare);
}

char *demangle_class(const char *name)
{
    /* GCC puts a star before types that are local to one translation unit. */
    name += *name == '*';
    if (!isdigit((unsigned char)*name) && *name != 'N' && *name != 'S' && *name != 'Z')
        return NULL;
    return run(cplus_demangle_v3_callback, name, DMGL_ANSI | DMGL_TYPES | DMGL_PARAMS);
}
