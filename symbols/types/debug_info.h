/*
 * The types and variables that the modules' DWARF describes. Each is read when it is first asked
 * for, and is kept, so that a saved snapshot can give the same answers without the DWARF.
 */
#ifndef SYMBOLS_TYPES_DEBUG_INFO_H
#define SYMBOLS_TYPES_DEBUG_INFO_H

#include "base/codec.h"
#include "symbols/module.h"

enum debug_kind {
    DEBUG_UNKNOWN, /* void, a function, or a structure that is only declared */
    DEBUG_NUMBER,
    DEBUG_POINTER,
    DEBUG_ARRAY,
    DEBUG_STRUCTURE,
    DEBUG_UNION,
    DEBUG_CHOICE, /* a Rust enum. Its members are its variants */
    DEBUG_KIND_COUNT,
};

enum debug_language { DEBUG_C, DEBUG_CXX, DEBUG_RUST };

/* Types are referred to by number. Number 0 is an unknown type. */
struct debug_member {
    const char *name; /* empty for a base class and for an anonymous member */
    uint64_t offset;
    uint32_t type;
    bool is_base;
    bool has_tag; /* a variant without one is meant by any value that no other variant has */
    uint64_t tag;
};

/* Typedefs and qualifiers are gone. */
struct debug_type {
    uint32_t number; /* equal types have the same, even if they were asked for by different ones */
    enum debug_kind kind;
    enum debug_language language;
    const char *scope, *name; /* "std", "vector<int>"; either may be empty */
    uint64_t size;
    uint32_t target; /* of a pointer; an array's element; the type that a Rust vtable is for */
    uint64_t count;  /* of an array; 0 if it is not stated */
    bool is_reference;
    uint64_t tag_offset, tag_size; /* of a choice; the size is 0 if it has one variant */
    uint64_t descriptor;           /* where Go's own record of it is; else 0 */
    VECTOR(struct debug_member) members;
    number_list parameters; /* the types among a template's arguments */
};

struct debug_variable {
    const char *name;
    uint32_t type;
};

enum { DEBUG_BASE_CFA = 255 };

/* Where a part of a local variable is. */
struct debug_piece {
    uint64_t start, size; /* within the variable. The size is 0 if this is all of it */
    uint32_t base;        /* a register's number, or DEBUG_BASE_CFA */
    uint64_t offset;
    bool is_indirect; /* the word at base + offset is the address */
    bool is_value;    /* that address is the contents, and not their place */
};

struct debug_local {
    struct debug_variable variable;
    const char *function, *file;
    int line; /* of its declaration */
    VECTOR(struct debug_piece) pieces;
};

typedef VECTOR(struct debug_local) debug_local_list;

struct debug_info *debug_info_create(const module_list *modules);
void debug_info_destroy(struct debug_info *info);

/* Writes what has been asked for so far, or reads that back. */
void debug_info_code(struct codec *codec, struct debug_info *info);

/* Whether the module is one whose types are read. */
bool debug_info_covers(const struct debug_info *info, const struct module *module);

/* These only save time: the wanted modules are opened and indexed side by side. */
void debug_info_want(struct debug_info *info, struct module *module);
void debug_info_index(struct debug_info *info);

/* Whether PROGRAM, which may be NULL, or any module that has been asked about has types. */
bool debug_info_has_any(struct debug_info *info, struct module *program);

/* Never NULL. It lives as long as INFO. */
const struct debug_type *debug_type_at(struct debug_info *info, uint32_t number);

/* These return NULL or 0 if the DWARF does not tell. */
const struct debug_variable *debug_global_at(struct debug_info *info, uint64_t address);
const struct debug_variable *debug_thread_local_at(struct debug_info *info, struct module *module,
                                                   uint64_t offset);
/* The class that has the function at ADDRESS as a member. For a closure in Go, it is a
 * structure of the variables that it has captured. */
uint32_t debug_class_of_function(struct debug_info *info, uint64_t address);
/* NAME is qualified. MODULE is searched first. */
uint32_t debug_class_named(struct debug_info *info, struct module *module, const char *name);
/* The only structure with a size in SIZES that has a member of the type MEMBER at OFFSET. */
uint32_t debug_find_container(struct debug_info *info, uint32_t member, uint64_t offset,
                              struct range sizes);
/* The types of the blocks of Rust's Rc and Arc, by an INDEX from 0 on, in the modules that have
 * been asked about. */
uint32_t debug_counted_type(struct debug_info *info, uint32_t index);

/* The variables that have a value at PC, outermost first, except those of standard libraries. Go's
 * are there even without a place, and then have no pieces. The list is valid until the next call.
 */
const debug_local_list *debug_locals_at(struct debug_info *info, uint64_t pc);

#endif
