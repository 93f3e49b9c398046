/* A call site is a place in code where frames stop. All frames there have the same layout. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_FRAMES_CALL_SITES_H
#define INSPECTOR_RUNTIME_HOTSPOT_FRAMES_CALL_SITES_H

#include "base/names.h"
#include "unwind/hotspot.h"

enum slot_place { SLOT_ON_STACK, SLOT_IN_REGISTER, SLOT_LOCAL };

enum slot_type {
    SLOT_REFERENCE,
    SLOT_NARROW_REFERENCE,
    SLOT_LONG,
    SLOT_SAVED_REGISTER, /* of the caller, in a stub's frame */
};

struct slot {
    enum slot_place place;
    enum slot_type type;
    uint32_t position; /* bytes above the stack pointer, a register, or the index of a local */
    uint32_t saved;    /* the register that it saves */
    uint32_t scope;    /* that has it */
    uint32_t local;    /* its index in that scope, or UINT32_MAX */
    const char *name;  /* NULL if unknown */
};

/* One of the methods that are inlined at a site. */
struct site_scope {
    uint64_t method;
    int32_t bytecode;
    const char *function; /* "a.Importer.run" */
    const char *located;  /* "a.Importer.run (Importer.java:42)" */
    bool is_of_jdk;
    bool is_application; /* neither the JDK's nor generated */
};

struct call_site {
    uint64_t pc, frame_bytes;
    uint32_t number;
    uint32_t parameter_words;
    uint32_t local_count; /* if it is interpreted */
    bool is_interpreted;
    bool has_map;                     /* so the slots have all of its references */
    VECTOR(struct site_scope) scopes; /* outermost first; a stub has none */
    VECTOR(struct slot) slots;        /* by scope, and then by local */
};

struct call_sites {
    const struct hotspot *vm;
    VECTOR(struct call_site *) list;
    struct map numbers; /* by the address of the instruction, or of the bytecode */
    struct names texts;
};

void call_sites_deinit(struct call_sites *sites);

const struct call_site *call_sites_of(struct call_sites *sites, const struct hotspot_frame *frame);

/* The site with this key, if it is known already. */
static inline const struct call_site *call_sites_find(const struct call_sites *sites, uint64_t key)
{
    uint32_t number = map_get(&sites->numbers, key);
    return number == MAP_ABSENT ? NULL : sites->list.items[number];
}

/* The next two are in compiled.c. */

/* Adds the slots that the compiler's oop map lists. Returns false if there is no map at that pc. */
bool call_site_read_map(const struct hotspot *vm, const struct hotspot_frame *frame,
                        struct call_site *site);

/* Gives the slots to the locals that are listed at ADDRESS, unless an outer scope has them. */
void call_site_read_locals(const struct hotspot *vm, uint64_t address, uint32_t scope,
                           struct call_site *site);

#endif
