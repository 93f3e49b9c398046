/* What whymem knows of the containers of C++ and Rust, beyond what their DWARF tells. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_LIBRARY_H
#define INSPECTOR_OWNERSHIP_TYPED_LIBRARY_H

#include "symbols/types/debug_info.h"

/* Whether the type is of a standard library, or of a well-known library of containers. */
bool library_has(const struct debug_type *type);

/* Whether it is an instance of the template NAME, or else has just that name. */
static inline bool library_is(const struct debug_type *type, const char *name)
{
    return starts_with(type->name, name) && strchr("<", type->name[strlen(name)]);
}

/* Whether it counts references to an object: the block of a shared_ptr, an Rc or an Arc. */
bool library_is_counted(const struct debug_type *type);

/* Whether its pointers own nothing. */
bool library_borrows(const struct debug_type *type);

/* Whether a member's name, such as `parent` or `prev`, suggests that something else owns its
 * target. */
bool library_points_back(const char *name);

/* Whether it owns what its pointer leads to, whatever that is. */
bool library_is_smart_pointer(const struct debug_type *type);

/* The name without default arguments and inner namespaces: "std::deque<Frame>". */
char *library_name(struct debug_info *info, const struct debug_type *type);

/* The name before a field: "Cache" for Cache<K, V>, "Message::Data", "main (closure)". */
char *library_prefix(const struct debug_type *type);

#endif
