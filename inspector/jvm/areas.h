/* The parts of the address space that a JVM has mapped for itself. */
#ifndef INSPECTOR_JVM_AREAS_H
#define INSPECTOR_JVM_AREAS_H

#include "inspector/jvm/classes.h"

enum jvm_purpose { JVM_HEAP, JVM_CODE, JVM_METASPACE, JVM_COLLECTOR, JVM_OTHER };

struct jvm_area {
    struct range range;
    enum jvm_purpose purpose;
    const char *label;
    bool is_inferred; /* the JVM's tables do not give it */
    bool is_guessed;  /* it is a whole mapping, which the kernel may have merged with another's */
};

typedef VECTOR(struct jvm_area) jvm_area_list;

/* The heap, the code, the metaspace and the small ones, in address order. */
void jvm_areas_find(const struct jvm *jvm, const class_list *classes, jvm_area_list *out);

/* Adds the collector's tables, which are known less surely. None is put where FOREIGN is. */
void jvm_areas_add_tables(const struct jvm *jvm, const range_list *foreign, jvm_area_list *areas);

/* Appends the resident pages of ZGC's heap that an earlier view of it has too. Normalizes OUT. */
void jvm_areas_find_repeats(const struct snapshot *snapshot, range_list *out);

#endif
