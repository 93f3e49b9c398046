/* What a plan consists of; see plan.h. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_SLOTS_H
#define INSPECTOR_OWNERSHIP_TYPED_SLOTS_H

#include "base/names.h"
#include "symbols/types/debug_info.h"

/* How firmly a pointer holds its target. A block belongs to the firmest. */
enum hold {
    HOLD_OWNING,   /* a container or a smart pointer */
    HOLD_PLAIN,    /* a raw pointer */
    HOLD_BACKWARD, /* one with a name such as `prev`, or one into the middle of a block */
    HOLD_UNTYPED,  /* `void *`, `char *`, or a word of a union */
    HOLD_BORROWED, /* a reference, a view or a weak pointer */
    HOLD_COUNT,
};

/* What a slot is. The comments say what its `others` are the offsets of. */
enum slot_kind {
    SLOT_POINTER,
    SLOT_WORD,
    SLOT_PART,       /* an object within the object */
    SLOT_VECTOR,     /* the pointers to the end of the elements, and of the block */
    SLOT_SLICE,      /* the length, the capacity and the index of the first element; or SLOT_NONE */
    SLOT_OLD_RING,   /* the index of the end, the capacity and the index of the first element */
    SLOT_BOOST_RING, /* the length; the pointers to the end of the block and to the first element */
    SLOT_GNU_DEQUE,  /* the iterators to its start and its end */
    SLOT_LLVM_DEQUE, /* the first used entry of the map, the first element's index, and the size */
    SLOT_TABLE,      /* hashbrown's control bytes, which follow the buckets; the bucket mask */
    SLOT_DYNAMIC,    /* Rust's `dyn`; the vtable */
    SLOT_CLOSURE,    /* libstdc++'s std::function; its manager function */
};

#define SLOT_NONE INT32_MIN
#define SLOT_TO_THE_END UINT32_MAX

/* A number within the object. */
struct plan_number {
    uint32_t offset, size; /* the size is 0 if there is none */
};

struct slot {
    enum slot_kind kind;
    enum hold hold;
    uint64_t offset;
    uint32_t type;      /* of what it leads to, or of a part */
    int32_t others[3];  /* counted from the slot's own offset */
    bool is_raw;        /* it may be stale, cast, or the start of an array */
    bool is_array;      /* it is known to be the start of one */
    bool is_text;       /* its elements are not worth counting */
    bool has_buffer;    /* a C++ string, which keeps a short text within itself */
    bool has_long_flag; /* a string of libc++, whose lowest bit says that it has a block */
    bool is_node;       /* it leads to the next node of a container */
    bool is_counted;    /* the object follows Rust's two reference counts */

    /* An array of such slots. `length` tells how many are in use, apart from `extra`. */
    uint32_t count, extra;
    uint64_t stride;
    struct plan_number length;

    /* It is there only if `tag` has this value; or with a CHOICE, none of its variants' values. */
    struct plan_number tag;
    uint64_t tag_value;
    const struct debug_type *choice;

    const char *field; /* ".stats.samples" */
    uint32_t declared; /* that field's type */

    /* These are filled in on first use. */
    struct plan *target;
    enum { RECURSION_UNKNOWN, RECURSION_NO, RECURSION_YES } recursion;
    uint32_t label, last_parent, last_step;
};

struct plan {
    const struct debug_type *type;
    const char *prefix; /* before its fields in a path. NULL if they have no names there */
    bool is_users;      /* a structure or an enum that is not a library's */
    bool has_vtable;
    bool is_rust_node; /* of a list, a B-tree or a channel */
    bool has_tail;     /* it ends with an array of no stated size */
    bool is_link; /* it has little but pointers to its own type, like the head of a kernel list */
    /* A bit for each of its first 64 words: those that are pointers, and those that may be. */
    uint64_t pointer_words, possible_words;
    VECTOR(struct slot) slots;
    uint32_t block_types[2]; /* for the walk: of a block with one, and with several */
};

struct plans {
    struct debug_info *info;
    struct names *names;
    VECTOR(struct plan *) by_type;
    size_t depth;
};

/* How far the making of a plan has come. */
struct position {
    struct plans *plans;
    struct plan *plan;
    uint64_t offset;
    const char *field, *member; /* the latter is the innermost member's name */
    uint32_t declared;
    enum hold hold;  /* no slot from here holds more firmly */
    bool is_library; /* it is within a library's type */
    bool owns;       /* that is a smart pointer */
    bool is_array;   /* a smart pointer to an array */
    bool is_set;     /* it is in a cell that is all zero until it gets its value */
    bool is_last;    /* nothing follows it in the object */
    uint32_t node;   /* the type of the container's nodes, or 0 */
    size_t depth;
};

/* OFFSET counts from the position's. The result is valid until the next call. */
static inline struct slot *slots_add(const struct position *at, enum slot_kind kind,
                                     uint64_t offset, uint32_t type)
{
    VECTOR_PUSH(&at->plan->slots, (struct slot){kind,
                                                at->hold,
                                                at->offset + offset,
                                                type,
                                                {SLOT_NONE, SLOT_NONE, SLOT_NONE},
                                                .count = 1,
                                                .field = at->field,
                                                .declared = at->declared});
    return VECTOR_LAST(&at->plan->slots);
}

#endif
