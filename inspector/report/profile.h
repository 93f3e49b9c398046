/* A result as weighted stacks, merged into one tree: what flame graphs and profiles are made of. */
#ifndef INSPECTOR_REPORT_PROFILE_H
#define INSPECTOR_REPORT_PROFILE_H

#include "base/names.h"
#include "inspector/report/result.h"

/* A function, or a step of an owner's path. Its texts are numbers in the profile's table. */
struct profile_frame {
    uint32_t name, file, module;
    uint32_t kind; /* the kind of the frame or step, "owner", or "label" for anything else */
};

struct profile_node {
    uint32_t parent, frame; /* the parent comes before it */
    uint32_t line;          /* 0 if it is unknown, or if the node stands for several */
    uint32_t sample;        /* of the stack that ends here, or MAP_ABSENT */
};

struct profile_sample {
    uint32_t node;
    uint64_t blocks, bytes, resident_bytes;
};

typedef VECTOR(uint32_t) profile_stack;

struct profile {
    struct names texts; /* printable; the first is empty, and stands for unknown */
    VECTOR(struct profile_frame) frames;
    VECTOR(struct profile_node) nodes; /* the first is the root, which has no frame */
    VECTOR(struct profile_sample) samples;
};

/*
 * Takes the first TOP rows of `sites`, `leaks` or owners' trees. What is left out becomes one
 * stack, so the sum is the result's total. With BY_LINE, each source line is a separate frame.
 */
void profile_init(struct profile *profile, const struct result *result, size_t top, bool by_line);
void profile_deinit(struct profile *profile);

/* Replaces OUT with the frames of the stack that ends at NODE, innermost first. */
void profile_stack_of(const struct profile *profile, uint32_t node, profile_stack *out);

static inline const char *profile_text(const struct profile *profile, uint32_t number)
{
    return profile->texts.list.items[number];
}

#endif
