/* What the files of this folder share. */
#ifndef SYMBOLS_TYPES_TABLES_H
#define SYMBOLS_TYPES_TABLES_H

#include <dwarf.h>

#include "symbols/module_symbols.h"
#include "symbols/types/debug_info.h"

struct definition {
    Dwarf_Die entry;
    uint64_t size;
    bool is_ambiguous; /* another of this name has another size */
};

/* One module's DWARF. The index is built on first use. */
struct source {
    struct module *module;
    Dwarf *dwarf; /* NULL if it has none */
    Dwarf_Addr bias;
    bool is_wanted, is_open, is_indexed;
    VECTOR(Dwarf_Die) variables;
    struct map variable_indexes; /* by the address in the file, or a thread-local's key */
    VECTOR(struct definition) definitions;
    struct map definition_indexes; /* by the hash of the qualified name */
    struct map seen;               /* while the index is built */
    struct map child_lists;        /* from the address of an entry; see scopes.c */
    number_list children;
};

#define THREAD_LOCAL_KEY (UINT64_C(1) << 63)

struct type_slot {
    Dwarf_Die entry;
    struct source *source;   /* NULL if it came with a saved snapshot */
    struct debug_type *type; /* NULL until it is read. The slot of the type's own number owns it */
};

enum question { ASK_VARIABLE, ASK_FUNCTION, ASK_NAME, ASK_CONTAINER, ASK_LOCALS, ASK_COUNT };

struct debug_info {
    const module_list *modules;
    char *jdk_home;         /* with its last slash, or NULL */
    struct source *sources; /* by module */
    struct names names;
    VECTOR(struct type_slot) slots;
    struct map slot_numbers;       /* by the address of the entry */
    struct map equal_types;        /* by a hash of the name, the size and the line */
    struct map answers[ASK_COUNT]; /* a type's number, or an index into one of these two */
    VECTOR(struct debug_variable *) variables;
    VECTOR(debug_local_list) locals;
};

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* 0 if the entry lacks it. */
static inline uint64_t entry_number(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &value) == 0 ? value : 0;
}

/* Go's linker still writes expressions as plain blocks, which libdw refuses from DWARF 4 on. A
 * short block has the same bytes as an expression. */
static inline bool entry_location(Dwarf_Die *entry, unsigned name, Dwarf_Attribute *out)
{
    Dwarf_Block block;
    if (!dwarf_attr(entry, name, out))
        return false;
    if (out->form == DW_FORM_block1 && dwarf_formblock(out, &block) == 0 && block.length < 128)
        out->form = DW_FORM_exprloc;
    return true;
}

static inline bool entry_follow(Dwarf_Die *entry, unsigned name, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(entry, name, &attribute), out) != NULL;
}

#define EACH_CHILD(child, parent)                                                           \
    for (Dwarf_Die child, *child##_valid = dwarf_child(parent, &(child)) ? NULL : &(child); \
         child##_valid; child##_valid = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))

/* index.c. The first returns NULL for a module without DWARF, and accepts NULL. */
struct source *index_open(struct debug_info *info, struct module *module);
void index_close(struct source *source);
bool index_find_variable(struct source *source, uint64_t key, Dwarf_Die *out);
/* NULL if the module has no structure of this qualified name, or several that differ. */
const struct definition *index_find_definition(struct source *source, const char *name);
bool index_is_structure(int tag);
bool index_is_c(Dwarf_Die *unit);

/* scopes.c. The namespaces and classes around a type or a variable, as in "std::chrono". */
const char *index_scope_of(struct debug_info *info, struct source *source, Dwarf_Die *entry);

/* read.c */
uint32_t read_add_slot(struct debug_info *info, struct source *source, Dwarf_Die *entry);
/* The number for the entry's DW_AT_type. */
uint32_t read_type_of(struct debug_info *info, struct source *source, Dwarf_Die *entry);
uint32_t read_find_definition(struct debug_info *info, struct source *first, const char *name);
struct debug_type *read_type(struct debug_info *info, uint32_t number);

/* locals.c */
void locals_read(struct debug_info *info, struct source *source, uint64_t pc,
                 debug_local_list *out);

#endif
