/* C++ and Rust names as their authors wrote them. The caller frees each result. */
#ifndef SYMBOLS_DEMANGLE_H
#define SYMBOLS_DEMANGLE_H

/* Without parameters, symbol version or the compiler's suffix (".cold"). Never NULL. */
char *demangle_symbol(const char *name);

/* The class that a type_info's name stands for, or NULL if NAME is no mangled class. */
char *demangle_class(const char *name);

#endif
