#include "inspector/runtime/hotspot/class_names.h"

#include <ctype.h>

int class_names_stable_length(const char *name)
{
    const char *lambda = strstr(name, "$$Lambda");
    return (int)(lambda ? (size_t)(lambda - name) + strlen("$$Lambda") : strcspn(name, "/+"));
}

size_t class_names_package_length(const char *name)
{
    const char *dot = memrchr(name, '.', (size_t)class_names_stable_length(name));
    return dot ? (size_t)(dot + 1 - name) : 0;
}

char *class_names_as_in_source(const char *name)
{
    static const char letters[] = "ZBCSIJFD";
    static const char *const primitives[] = {"boolean", "byte", "char",  "short",
                                             "int",     "long", "float", "double"};
    size_t dimensions = strspn(name, "[");
    const char *element = name + dimensions, *letter = *element ? strchr(letters, *element) : NULL;
    char *text = !dimensions ? xstrdup(name)
                 : letter    ? xstrdup(primitives[letter - letters])
                             : xstrndup(element + !!*element, strcspn(element + !!*element, ";"));
    while (dimensions--)
        text = reconcat(text, text, "[]", NULL);
    return text;
}

char *class_names_short(const char *name)
{
    AUTO_FREE char *whole = class_names_as_in_source(name);
    whole[class_names_stable_length(whole)] = '\0';
    const char *start = whole + class_names_package_length(whole);
    for (const char *at = start; *at && !starts_with(at, "$$"); at++)
        if (at > start && *at == '$' && isalpha((unsigned char)at[1]))
            start = at + 1;
    return xstrdup(start);
}

bool class_names_is_collection(const char *name)
{
    static const char *const packages[] = {"java.util.", "java.util.concurrent.",
                                           "java.util.concurrent.atomic."};
    static const char *const endings[] = {
        "Map",       "List",           "Set",      "Queue",           "Deque",
        "Hashtable", "Properties",     "Vector",   "Stack",           "Collections",
        "Arrays",    "KeyValueHolder", "Optional", "AtomicReference", "AtomicReferenceArray"};
    AUTO_FREE char *outer = xstrndup(name, strcspn(name, "$"));
    bool is_of_package = false;
    for (size_t i = 0; i < ARRAY_SIZE(packages); i++)
        is_of_package |= starts_with(name, packages[i]) &&
                         class_names_package_length(name) == strlen(packages[i]);
    for (size_t i = 0; is_of_package && i < ARRAY_SIZE(endings); i++)
        if (ends_with(outer, endings[i]))
            return true;
    return starts_with(name, "java.lang.ThreadLocal$ThreadLocalMap");
}

bool class_names_is_text(const char *name)
{
    static const char *const names[] = {"java.lang.String", "java.lang.AbstractStringBuilder",
                                        "java.util.BitSet", "java.math.BigInteger"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* The fields that the JVM adds to classes, such as vmtarget and loader_data, are never read. */
bool class_names_is_jvms_field(const char *class, const char *field)
{
    /* NULL stands for all fields. */
    static const struct {
        const char *class, *field;
    } fields[] = {
        {"java.lang.Thread", "eetop"},
        {"java.lang.Thread", "nativeParkEventPointer"},
        {"java.lang.Throwable", "backtrace"},
        {"java.lang.ClassLoader$NativeLibrary", "handle"},
        {"jdk.internal.loader.NativeLibraries$NativeLibraryImpl", "handle"},
        {"jdk.internal.jimage.BasicImageReader", "memoryMap"},
        {"jdk.internal.jimage.BasicImageReader", "redirect"},
        {"jdk.internal.jimage.BasicImageReader", "offsets"},
        {"jdk.internal.jimage.BasicImageReader", "locations"},
        {"jdk.internal.jimage.BasicImageReader", "strings"},
        {"sun.misc.PerfCounter", "lb"},
        {"jdk.internal.perf.PerfCounter", "lb"},
        {"sun.management.counter.perf.PerfInstrumentation", NULL},
        {"sun.instrument.InstrumentationImpl", "mNativeAgent"},
        {"jdk.jfr.internal.EventWriter", NULL},
        {"jdk.jfr.internal.event.EventWriter", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (strcmp(class, fields[i].class) == 0 &&
            (!fields[i].field || strcmp(field, fields[i].field) == 0))
            return true;
    return false;
}
