/* C++ and Rust names as their authors wrote them. The caller frees each result. */
#ifndef SYMBOLS_DEMANGLE_H
#define SYMBOLS_DEMANGLE_H

/* The name without parameters, symbol version or compiler suffix (".cold"). Never NULL. */
char *demangle_symbol(const char *name);

/* The class that a type_info's name stands for, or NULL if NAME is not a mangled class name. */
char *demangle_class(const char *name);

#endif
