/* Which loaders look as if the program were done with them, so that it is a leak if they live. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_LOADERS_SUSPECTS_H
#define INSPECTOR_RUNTIME_HOTSPOT_LOADERS_SUSPECTS_H

#include "inspector/runtime/hotspot/loaders/loaders.h"

enum suspicion {
    SUSPICION_NONE,
    SUSPICION_STOPPED,    /* its server says so */
    SUSPICION_SUPERSEDED, /* a newer loader that is alive defines the same classes */
    SUSPICION_ONE_OF_MANY /* a great many live loaders of its type have a few classes each */
};

struct suspect {
    uint32_t leader; /* the loader that it is judged with: itself, or a suspect parent or host */
    uint32_t family; /* the newest loader that defines the same classes, which may be itself */
    uint32_t newest_alive; /* of the family that it is the newest of, or 0 */
    bool is_stopped, is_one_of_many;
};

struct suspects {
    const struct loaders *loaders;
    struct suspect *list;  /* by loader */
    uint32_t *small_alive; /* by type: how many of its loaders with few classes are alive */
};

void suspects_init(struct suspects *suspects, const struct loaders *loaders);
void suspects_deinit(struct suspects *suspects);

/* Whether suspects_judge can ever hold anything against the loader. */
bool suspects_include(const struct suspects *suspects, uint32_t loader);

/* Call this once for each loader that is found to be alive. */
void suspects_note_alive(struct suspects *suspects, uint32_t loader);

/* The answer rests on the loaders that are known to be alive so far. */
enum suspicion suspects_judge(const struct suspects *suspects, uint32_t loader);

#endif
