#include "inspector/ownership/typed/library.h"

#include <ctype.h>

static bool is_any(const struct debug_type *type, const char *const *names)
{
    while (*names && !library_is(type, *names))
        names++;
    return *names;
}

bool library_has(const struct debug_type *type)
{
    static const char *const spaces[] = {"std",
                                         "__gnu_cxx",
                                         "absl",
                                         "boost",
                                         "folly",
                                         "core",
                                         "alloc",
                                         "hashbrown",
                                         "tokio",
                                         "futures_core",
                                         "futures_util",
                                         "futures_channel",
                                         "lock_api",
                                         "bytes",
                                         "indexmap",
                                         "dashmap",
                                         "smallvec",
                                         "once_cell",
                                         "lazy_static",
                                         "slab",
                                         "crossbeam_channel",
                                         "crossbeam_utils",
                                         "crossbeam_queue"};
    size_t length = strcspn(type->scope, ":");
    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
        if (strlen(spaces[i]) == length && starts_with(type->scope, spaces[i]))
            return true;
    /* Rust's tuples, slices and wide pointers are structures in no scope. */
    return type->language == DEBUG_RUST && !*type->scope;
}

bool library_is_counted(const struct debug_type *type)
{
    return library_has(type) &&
           (is_any(type, (const char *[]){"ArcInner", "RcBox", "RcInner", NULL}) ||
            starts_with(type->name, "_Sp_counted_") || starts_with(type->name, "__shared_ptr_"));
}

bool library_borrows(const struct debug_type *type)
{
    return is_any(type,
                  (const char *[]){"weak_ptr", "Weak", "basic_string_view", "span",
                                   "reference_wrapper", "Iter", "IterMut", "__wrap_iter", NULL}) ||
           *type->name == '&' || memmem(type->name, strcspn(type->name, "<"), "iterator", 8);
}

bool library_points_back(const char *name)
{
    static const char *const parts[] = {"prev",  "parent", "tail", "last",      "back",
                                        "owner", "cur",    "most", "begin_node"};
    /* These only look like one of the parts. */
    static const char *const others[] = {"callback", "backlog", "backend", "backup",
                                         "detail",   "secur",   "elastic"};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (strcasestr(name, others[i]))
            return false;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    return false;
}

bool library_is_smart_pointer(const struct debug_type *type)
{
    return is_any(type, (const char *[]){"unique_ptr", "shared_ptr", "auto_ptr", "scoped_ptr",
                                         "intrusive_ptr", NULL});
}

/* The end of the template argument that begins at TEXT. */
static char *skip_argument(char *text)
{
    for (int depth = 0; *text && (depth || (*text != ',' && *text != '>')); text++)
        depth += (*text == '<') - (*text == '>');
    return text;
}

static void cut(char *start, const char *end)
{
    memmove(start, end, strlen(end) + 1);
}

static void drop_defaults(char *name)
{
    static const char *const inner[] = {"__cxx11::", "__1::", "(anonymous namespace)::"};
    static const char *const defaults[] = {", std::allocator<",
                                           ", std::less<",
                                           ", std::hash<",
                                           ", std::equal_to<",
                                           ", std::default_delete<",
                                           ", std::char_traits<",
                                           ", alloc::alloc::Global",
                                           ", std::hash::random::",
                                           ", std::collections::hash::map::Random"};
    for (size_t i = 0; i < ARRAY_SIZE(inner); i++)
        for (char *at; (at = strstr(name, inner[i]));)
            cut(at, at + strlen(inner[i]));
    for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
        for (char *at; (at = strstr(name, defaults[i]));)
            cut(at, skip_argument(at + 1));
    for (char *at; (at = strstr(name, " >"));)
        cut(at, at + 1);
    for (char *at; (at = strstr(name, "basic_string<char>"));) {
        cut(at, at + strlen("basic_"));
        cut(at + strlen("string"), at + strlen("string<char>"));
    }
}

/* Rust's DWARF has whole paths, and its source seldom does. */
static void drop_paths(char *name)
{
    for (char *at = name; (at = strstr(at, "::"));) {
        char *start = at;
        while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
            start--;
        if (start == at || at[2] == '{') {
            at += 2;
            continue;
        }
        cut(start, at + 2);
        at = start;
    }
}

char *library_name(struct debug_info *info, const struct debug_type *type)
{
    enum { MAX_LEVELS = 4 };
    if (type->language == DEBUG_RUST && *type->name == '{')
        return library_prefix(type);
    AUTO_FREE char *suffix = xstrdup("");
    for (size_t i = 0; i < MAX_LEVELS && !*type->name &&
                       (type->kind == DEBUG_POINTER || type->kind == DEBUG_ARRAY);
         i++) {
        suffix = reconcat(suffix,
                          type->kind == DEBUG_ARRAY ? "[]"
                          : type->is_reference      ? " &"
                                                    : " *",
                          suffix + (type->kind == DEBUG_POINTER && *suffix == ' '), NULL);
        type = debug_type_at(info, type->target);
    }
    bool has_scope = *type->scope && type->language != DEBUG_RUST;
    char *name =
        concat(has_scope ? type->scope : "", has_scope ? "::" : "",
               *type->name                                                    ? type->name
               : type->kind == DEBUG_UNKNOWN                                  ? "void"
               : type->language == DEBUG_CXX && type->kind == DEBUG_STRUCTURE ? "(lambda)"
                                                                              : "(unnamed)",
               suffix, NULL);
    drop_defaults(name);
    if (type->language == DEBUG_RUST)
        drop_paths(name);
    return name;
}

/* The last part of the scope that is a plain name, without its template arguments. */
static char *inner_scope(const char *scope)
{
    const char *best = "";
    int depth = 0;
    for (const char *at = scope; *at; at++) {
        if (!depth && *at != '{' && (at == scope || (at[-1] == ':' && *at != ':')))
            best = at;
        depth += (*at == '<') - (*at == '>');
    }
    return xstrndup(best, strcspn(best, "<:"));
}

char *library_prefix(const struct debug_type *type)
{
    AUTO_FREE char *outer = inner_scope(type->scope);
    AUTO_FREE char *name = xstrndup(type->name, strcspn(type->name, "<"));
    if (type->language != DEBUG_RUST)
        return xstrdup(*name ? name : type->language == DEBUG_CXX ? "(lambda)" : "(unnamed)");
    const char *last = strrchr(type->scope, '{');
    if (*name == '{' || (last && strstr(last, "_env#") && !strstr(last, "}::")))
        return concat(outer, starts_with(name, "{closure") ? " (closure)" : " (async)", NULL);
    /* Only an enum has a scope with a capital letter. */
    return isupper((unsigned char)*outer) ? concat(outer, "::", name, NULL) : xstrdup(name);
}
